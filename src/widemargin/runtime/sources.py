"""Which of the package's source files a module depends on, read from its import statements.

Parsing the files would add a fifth of a second to start-up. A pattern is enough, because a false match does no harm.
"""

import functools
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# The names run to the closing bracket, or else to the end of the line.
_IMPORTED_NAMES = re.compile(r"import\b[ \t]*(\((?:#.*|[^)#]+)*|[^\n;#]*)")
_FROM = re.compile(r"\bfrom\b\s*(\.*)\s*([\w.]*)\s*$")
_NAME = re.compile(r"[\w.]+")


def fingerprint(source: Path) -> bytes:
    """It changes when `source` does, or any file of ours that it imports, however indirectly."""
    return b"".join(sorted(_read(path)[0] for path in dependencies(source)))


def dependencies(source: Path) -> set[str]:
    """The paths of those files, and its own."""
    found = pending = {str(source)}
    while pending := set().union(*(_read(path)[1] for path in pending)) - found:
        found = found | pending
    return found


@functools.cache
def _read(path: str) -> tuple[bytes, set[str]]:
    """A file's hash, and the files that it imports itself."""
    content = Path(path).read_bytes()
    text = re.sub(r"\\\r?\n", " ", content.decode(errors="replace"))
    files = (_file_of(*module) for module in _imported_modules(text, path))
    return hashlib.sha256(content).digest(), {file for file in files if file is not None}


def _imported_modules(text: str, path: str) -> Iterator[tuple[Path, str]]:
    """Each as a folder, and a dotted name from there."""
    for statement in _IMPORTED_NAMES.finditer(text):
        line_start = text.rfind("\n", 0, statement.start()) + 1
        if origin := _FROM.search(text, line_start, statement.start()):
            dots, module = origin.groups()
            if dots or _is_ours(module):
                folder = Path(path, *[".."] * len(dots)) if dots else _PACKAGE.parent
                yield folder, module
                if not (file := _file_of(folder, module)) or file.endswith("__init__.py"):
                    yield from ((folder, f"{module}.{name}") for name in _NAME.findall(statement[1]))
        else:
            for module in filter(_is_ours, _NAME.findall(statement[1])):
                parts = module.split(".")  # `import a.b` gives the names of `a` too.
                yield from ((_PACKAGE.parent, ".".join(parts[:depth])) for depth in range(1, len(parts) + 1))


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] == _PACKAGE.name


@functools.cache
def _file_of(folder: Path, module: str) -> str | None:
    stem = os.path.normpath(folder.joinpath(*module.split(".")))
    return next((file for file in (f"{stem}{os.sep}__init__.py", f"{stem}.py") if Path(file).is_file()), None)
