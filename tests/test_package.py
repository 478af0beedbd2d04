import ast
import gc
import inspect

import pytest

import widemargin


@pytest.mark.parametrize("collecting", [False, True])
def test_loading_a_name_leaves_the_collector_as_it_was(collecting):
    (gc.enable if collecting else gc.disable)()
    try:
        assert widemargin.__getattr__("SVC").__name__ == "SVC"
        assert gc.isenabled() == collecting
    finally:
        gc.enable()


def test_type_checkers_see_the_names_that_load_on_first_use():
    tree = ast.parse(inspect.getsource(widemargin))
    (declared,) = (node for node in tree.body if isinstance(node, ast.If))
    homes = {name.name: statement.module for statement in declared.body for name in statement.names}
    assert homes == {name: getattr(widemargin, name).__module__ for name in widemargin.__all__}
