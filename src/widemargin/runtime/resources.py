"""How many cores and how much memory this process may use."""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import joblib
import psutil
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks for libraries)
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

MEGABYTE = 2**20
_LARGEST_DEFAULT_CACHE = 4096 * MEGABYTE
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@functools.cache
def _machine_cores() -> int:
    return int(joblib.cpu_count())


def _usable_cores() -> int:
    # joblib gives each worker process its share of the cores through this variable, as users do by hand.
    share = os.environ.get("OMP_NUM_THREADS", "")
    if share.isdigit() and int(share) > 0:
        return min(_machine_cores(), int(share))
    return 1 if _in_worker() else _machine_cores()  # A worker thread is not told its share.


def _in_worker() -> bool:
    return bool(get_active_backend()[0].nesting_level)


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None is every usable core, and negative values count back from there."""
    if n_jobs is None:
        return _usable_cores()
    return int(n_jobs) if n_jobs > 0 else max(1, _usable_cores() + 1 + int(n_jobs))


@functools.cache
def _memory_limit() -> int:
    limit = int(psutil.virtual_memory().total)
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # No container, or "max".
            limit = min(limit, int(Path(path).read_text()))
    return limit


def cache_bytes(cache_size: float | None) -> int:
    """Resolve `cache_size` (MB): None is a quarter of the memory, at most 4 GB, divided among joblib workers."""
    if cache_size is not None:
        return int(cache_size * MEGABYTE)
    siblings = _machine_cores() // _usable_cores() if _in_worker() else 1
    return min(_LARGEST_DEFAULT_CACHE, _memory_limit() // 4) // siblings


class _SerialBlas:
    """BLAS on one thread while any fit runs. The limit is process-wide, so the last fit to end restores it."""

    def __init__(self) -> None:
        self._libraries: Any = None
        self._restore: list[tuple[Any, int]] = []
        self._forget_users()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_users)

    def _forget_users(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self._libraries is None:
                self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
            if not self._users:
                self._restore = [(library, library.get_num_threads()) for library in self._libraries]
                for library in self._libraries:
                    library.set_num_threads(1)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    for library, threads in self._restore:
                        library.set_num_threads(threads)


serial_blas = _SerialBlas()
