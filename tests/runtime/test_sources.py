"""The imports that the compile cache follows."""

import ast
import importlib.util
from pathlib import Path

import pytest

from widemargin.runtime import sources


@pytest.mark.parametrize(
    "statement",
    [
        "from widemargin.inner.helper import value",
        "from widemargin.inner import helper",
        "from widemargin.inner import (  # Two (of them).\n    other,\n    helper as renamed,\n)",
        "from widemargin.inner import other, \\\n    helper",
        "from widemargin.exporter import value",
        "from widemargin.exporter import *",
        "from .helper import value",
        "from . import helper",
        "from ..exporter import value",
        "import widemargin.inner.helper",
        "import os, widemargin.inner.helper as helper",
        "try:\n    from widemargin.inner.helper import value\nfinally:\n    pass",
        "import os; from .helper import value",
    ],
)
def test_every_form_of_import_is_followed(statement, tmp_path, monkeypatch):
    package = tmp_path / "widemargin"
    monkeypatch.setattr(sources, "_PACKAGE", package)
    files = {
        "inner/user.py": statement,
        "inner/helper.py": "from . import user",
        "inner/unrelated.py": "",
        "exporter/__init__.py": "from ..inner.helper import value",
    }
    for name, text in files.items():
        (package / name).parent.mkdir(parents=True, exist_ok=True)
        (package / name).write_text(text)
    found = {Path(path).stem for path in sources.dependencies(package / "inner/user.py")}
    assert found - {"__init__"} == {"user", "helper"}


def test_nothing_that_pythons_parser_finds_in_the_package_is_missed():
    for path in Path(sources.__file__).parents[1].rglob("*.py"):
        statements = [node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.ImportFrom)]
        modules = {node.module for node in statements if node.module.startswith("widemargin")}
        assert {importlib.util.find_spec(module).origin for module in modules} <= sources.dependencies(path)
