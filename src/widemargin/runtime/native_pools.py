"""The thread pools of BLAS and OpenMP: the limit that the user has put on them, and ours on BLAS while a fit runs."""

import math
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks for libraries)
from threadpoolctl import ThreadpoolController

# Each library that was held to one thread, and the count that it had.
Held = list[tuple[Any, int]]


class _Libraries(NamedTuple):
    shared_blas: list[Any]
    """With one thread count for the whole process."""
    local_blas: list[Any]
    """With a count for each thread that calls it."""
    threaded_blas: list[Any]
    """Those of either kind that take every core unless they are told otherwise."""
    openmp: list[Any]

    @staticmethod
    def among(loaded: Sequence[Any]) -> "_Libraries":
        blas = [library for library in loaded if library.user_api == "blas"]
        on_openmp = [library for library in blas if _threading(library) == ("openblas", "openmp")]
        local = [library for library in blas if library in on_openmp or library.internal_api == "mkl"]
        return _Libraries(
            [library for library in blas if library not in local],
            local,
            [library for library in blas if _threading(library) in _THREADED_BY_DEFAULT],
            # Holding a BLAS that runs on OpenMP lowers OpenMP's own count.
            [] if on_openmp else [library for library in loaded if library.user_api == "openmp"],
        )


# BLIS, and builds without threads, report one thread although nobody has asked for that.
_THREADED_BY_DEFAULT = {("openblas", "pthreads"), ("openblas", "openmp"), ("mkl", "intel"), ("mkl", "gnu")}


def _threading(library: Any) -> tuple[str, str]:
    return library.internal_api, getattr(library, "threading_layer", "")


class NativePools:
    """`loaded` stands in for the threadpoolctl controllers of this process's libraries."""

    def __init__(self, loaded: Sequence[Any] | None = None) -> None:
        self._loaded = loaded
        self._held: Held | None = None
        self._users_blas_limit = math.inf
        self._forget_fits()

    def _forget_fits(self) -> None:
        """A forked child has none of its parent's fits. Its own first fit restores what they held."""
        self._lock, self._fits = threading.Lock(), 0

    @cached_property
    def _libraries(self) -> _Libraries:
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_fits)
        return _Libraries.among(ThreadpoolController().lib_controllers if self._loaded is None else self._loaded)

    def limit(self) -> float:
        """The fewest threads that any pool is allowed, as by `threadpool_limits`. Our own hold does not count."""
        libraries = self._libraries
        with self._lock:
            blas = _fewest_threads(libraries.threaded_blas) if self._held is None else self._users_blas_limit
        return min(blas, _fewest_threads(libraries.openmp))

    def blas_threads(self) -> int:
        """The most threads that a product would run on now."""
        libraries = self._libraries
        return max((each.get_num_threads() or 1 for each in libraries.shared_blas + libraries.local_blas), default=1)

    def hold_this_thread(self) -> Held:
        """Hold the libraries that count for each thread. One that ends with its fit need not restore them."""
        return _hold(self._libraries.local_blas)

    @contextmanager
    def serial_blas(self) -> Iterator[None]:
        """BLAS on one thread while any fit runs. The limit is process-wide, so the last fit to end restores it."""
        libraries = self._libraries
        with self._lock:
            if self._held is None:
                self._users_blas_limit = _fewest_threads(libraries.threaded_blas)
                self._held = _hold(libraries.shared_blas)
            held_here = self.hold_this_thread()
            self._fits += 1
        try:
            yield
        finally:
            with self._lock:
                _restore(held_here)
                self._fits -= 1
                if not self._fits:
                    _restore(self._held or [])
                    self._held = None


def _fewest_threads(libraries: Sequence[Any]) -> float:
    return min([library.get_num_threads() or math.inf for library in libraries], default=math.inf)


def _hold(libraries: Sequence[Any]) -> Held:
    held = [(library, count) for library in libraries if (count := library.get_num_threads() or 1) > 1]
    for library, _ in held:
        _set_threads(library, 1)
    return held


def _restore(held: Held) -> None:
    for library, count in held:
        _set_threads(library, count)


def _set_threads(library: Any, count: int) -> None:
    # threadpoolctl 3.8 lets only the first thread that set OpenBLAS's count set it again. That would leave BLAS on
    # one thread after fits that overlap, and make `threadpool_limits` do nothing on other threads.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


native_pools = NativePools()
serial_blas = native_pools.serial_blas
