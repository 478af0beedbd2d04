import gc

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
