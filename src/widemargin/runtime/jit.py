"""The one way to compile a function, with a disk cache that survives upgrades and concurrent writers."""

import contextlib
import functools
import hashlib
import pickle
import re
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

Function = TypeVar("Function", bound=Callable[..., Any])

# A callee inherits these, so `nnan` and `ninf` are never allowed: bounds are infinite and results are checked.
# `reassoc` can fold away `isfinite`, which Numba writes as x − x: compare with infinity instead.
_FASTMATH = {"contract", "reassoc", "nsz"}
_SOURCES = Path(__file__).parents[2]
_OWN_IMPORT = re.compile(rb"^from (widemargin\.[\w.]+) import", re.MULTILINE)


def jit(function: Function) -> Function:
    """Compile on first call, without the GIL. Import compiled helpers as `from widemargin.x.y import name`."""
    dispatcher = numba.njit(nogil=True, error_model="numpy", fastmath=_FASTMATH, no_cfunc_wrapper=True)(function)
    with contextlib.suppress(RuntimeError):  # No writable folder: compile in each process.
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Compile a helper of an inner loop into its callers. It may not allocate or return an array.

    Passing arrays to a `jit` helper costs some 30 ns a call in reference counts, as much as reading a whole row.
    """
    options = {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(error_model="numpy", fastmath=_FASTMATH, **options)(function))


@functools.cache
def _source_digest(module: str) -> bytes:
    """A hash of a module and of all of ours that it imports: Numba's own stamp misses changes to helpers."""
    path = _SOURCES.joinpath(*module.split(".")).with_suffix(".py")
    source = path.read_bytes() if path.exists() else uuid.uuid4().bytes
    imported = [_source_digest(name.decode()) for name in _OWN_IMPORT.findall(source)]
    return hashlib.sha256(source + b"".join(imported)).digest()


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode() + _source_digest(function.__module__)
        self._cache_file = _Entries(Path(self.cache_path), self._impl.filename_base, stamp)


class _Entries:
    """One file for each signature. Numba's shared index can pair a signature with another process's code."""

    def __init__(self, folder: Path, name: str, stamp: bytes) -> None:
        self._folder, self._name, self._stamp = folder, name, hashlib.sha256(stamp).digest()

    def _path(self, key: object) -> Path:
        return self._folder / f"{self._name}.{hashlib.sha256(repr(key).encode()).hexdigest()[:20]}.nbc"

    def load(self, key: object) -> object:
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        return pickle.loads(content[len(self._stamp) :]) if content.startswith(self._stamp) else None

    def save(self, key: object, compiled: object) -> None:
        partial = self._folder / f"{self._name}.{uuid.uuid4().hex}.tmp"
        try:
            partial.write_bytes(self._stamp + dumps(compiled))
            partial.replace(self._path(key))
        except OSError:  # A full disk costs a compilation next time, not this fit.
            with contextlib.suppress(OSError):
                partial.unlink()
