"""The one way to compile a function, with a disk cache that survives upgrades, damage and concurrent writers."""

import contextlib
import functools
import hashlib
import pickle
import sys
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.extending import register_jitable

from widemargin.runtime.collector import collector_paused
from widemargin.runtime.sources import fingerprint

if numba.config.DISABLE_JIT:
    raise ImportError(
        "widemargin cannot run while Numba's compiler is turned off, because its solvers exist only as compiled code. "
        "Unset NUMBA_DISABLE_JIT, or set it to 0."
    )

Function = TypeVar("Function", bound=Callable[..., Any])

# A callee inherits these, so `nnan` and `ninf` are never allowed: bounds are infinite and results are checked.
# `reassoc` can fold away `isfinite`, which Numba writes as x − x: compare with infinity instead.
_FASTMATH = {"contract", "reassoc", "nsz"}
_CHECKSUM_BYTES = 32
# Code that was compiled for debugging must not be loaded by an ordinary run, nor the other way round.
_SETTINGS_IN_CODE = "BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT", "DEBUG_NRT"


def jit(function: Function) -> Function:
    """Compile on first call, without the GIL."""
    dispatcher = numba.njit(nogil=True, error_model="numpy", fastmath=_FASTMATH, no_cfunc_wrapper=True)(function)
    dispatcher.compile = collector_paused()(dispatcher.compile)
    if Path(function.__code__.co_filename).is_file():  # Without the source, nothing says when a cache is stale.
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Compile a helper of an inner loop into its callers. It may not allocate or return an array.

    Passing arrays to a `jit` helper costs some 30 ns a call in reference counts, as much as reading a whole row.
    """
    options = {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(error_model="numpy", fastmath=_FASTMATH, **options)(function))


def linked(function: Function) -> Function:
    """A `jit` function for compiled callers alone. With no entry from Python it compiles a third sooner."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(error_model="numpy", fastmath=_FASTMATH, **options)(cast(Any, function).py_func))


def specialised(function: Function) -> Function:
    """Copy a function into each compiled caller, where branches that constant arguments rule out are not compiled."""
    return cast(Function, numba.njit(inline="always")(function))


def also_compiled(function: Function) -> Function:
    """Leave a function of numbers as it is for Python, and let compiled code call it too."""
    return cast(Function, register_jitable(error_model="numpy")(function))


def cache_folder() -> Path | None:
    """Where newly compiled code is kept, in a folder for each package. None if it is compiled in each process."""
    return next(filter(_is_writable, _folders(Path(__file__))), None)


def _folders(source: Path) -> list[Path]:
    """Numba's places for a file's compiled code, up to the first writable one. Those before it are only read."""
    first = caching.UserProvidedCacheLocator if numba.config.CACHE_DIR else caching.InTreeCacheLocator
    folders = [Path(kind(jit, str(source)).get_cache_path()) for kind in (first, caching.UserWideCacheLocator)]
    return folders[:1] if _is_writable(folders[0]) else folders


@functools.cache
def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


@functools.cache
def _stamp(source: Path) -> str:
    """A hash of a module and of all of ours that it imports: Numba's own stamp misses changes to helpers."""
    return _short_hash((fingerprint(source), numba.__version__))


def _short_hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:20]


@functools.cache
def _remove_stale(folder: Path, package: Path) -> None:
    """Delete what other versions of a package compiled, so that upgrades leave nothing behind."""
    current = tuple(f"{source.stem}.{_stamp(source)}." for source in package.glob("*.py"))
    for path in [*folder.glob("*.nbc"), *folder.glob("*.tmp")]:
        if not path.name.startswith(current):
            with contextlib.suppress(OSError):
                path.unlink()


class _Cache(caching.NullCache):
    """One file for each signature. Numba's shared index can pair a signature with another process's code."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._source = Path(function.__code__.co_filename)
        self._name = f"{self._source.stem}.{_stamp(self._source)}.{function.__name__}"
        self._line = function.__code__.co_firstlineno

    def _file_name(self, signature: object, codegen: Any) -> str:
        settings = [getattr(numba.config, name) for name in _SETTINGS_IN_CODE]
        build = sys.implementation.cache_tag, getattr(sys, "abiflags", ""), settings
        return f"{self._name}.{_short_hash((self._line, signature, codegen.magic_tuple(), build))}.nbc"

    def load_overload(self, signature: object, context: Any) -> object:
        for folder in _folders(self._source):
            try:
                content = (folder / self._file_name(signature, context.codegen())).read_bytes()
            except OSError:
                continue
            checksum, compiled = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if hashlib.sha256(compiled).digest() == checksum:
                # Numba's own cache loads the whole compiler here, in 0.3 s. Running code needs only its allocator.
                rtsys.initialize(context)
                return CompileResult._rebuild(context, *pickle.loads(compiled))
        return None

    def save_overload(self, signature: object, result: Any) -> None:
        folder = _folders(self._source)[-1]
        if not _is_writable(folder) or result.library.has_dynamic_globals:  # Those are this process's addresses.
            return
        compiled, partial = dumps(result._reduce()), folder / f"{self._name}.{uuid.uuid4().hex}.tmp"
        try:
            _remove_stale(folder, self._source.parent)
            partial.write_bytes(hashlib.sha256(compiled).digest() + compiled)
            partial.replace(folder / self._file_name(signature, result.codegen))
        except OSError:  # A full disk costs a compilation next time, not this fit.
            with contextlib.suppress(OSError):
                partial.unlink()
