"""How many threads and how much memory a fit takes when `n_jobs` and `cache_size` leave that open."""

import functools
import math
import os
import sys

import joblib
import numba
from joblib.parallel import get_active_backend

from widemargin.runtime.memory import control_groups, dask_worker, memory_limit, spare_address_space, spare_memory
from widemargin.runtime.native_pools import native_pools

MEGABYTE = 2**20
_LARGEST_DEFAULT_CACHE = 4096 * MEGABYTE
_LEAST_CACHE = 16 * MEGABYTE  # For data whose whole Gram matrix is a small part of that.
# The whole kernel matrix of this many rows is 32 MB, and such a fit is too short to measure the memory for.
_FEW_ROWS = 2000
# A thread reserves about half of this for its stack, its malloc arena and its BLAS buffer.
_ADDRESS_SPACE_A_THREAD = 256 * MEGABYTE
_ENVIRONMENT_AT_IMPORT = dict(os.environ)
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OMP_THREAD_LIMIT",
    "NUMBA_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


@functools.cache
def _machine_cores() -> int:
    return math.ceil(min(int(joblib.cpu_count()), control_groups().cores))


def _threads_in(variable: str) -> float:
    """OpenMP allows a list, whose first count is for the outermost loop. Anything but a count is no limit."""
    # Dask sets these to 1 in the process that starts local workers. They are meant for the workers alone.
    environment = _ENVIRONMENT_AT_IMPORT if "distributed.nanny" in sys.modules else os.environ
    count = environment.get(variable, "").partition(",")[0].strip()
    return int(count) if count.isdecimal() and int(count) > 0 else math.inf


def _siblings() -> int:
    """How many fits may be running beside each other, in the workers of joblib or the threads of a Dask worker."""
    if (worker := dask_worker()) is not None:
        return int(worker.state.nthreads)
    if not get_active_backend()[0].nesting_level:
        return 1
    # joblib gives each worker process its share of the cores through this variable. A thread is not told its share.
    share = _threads_in("OMP_NUM_THREADS")
    return max(1, _machine_cores() // (int(share) if share < math.inf else 1))


def _numba_threads() -> int:
    try:
        numba.threading_layer()
    except ValueError:  # `set_num_threads` has not been called, and `get_num_threads` would start Numba's pool.
        return int(numba.config.NUMBA_NUM_THREADS)
    return int(numba.get_num_threads())


def _limit_unknown_to_blas() -> int:
    return max(1, min(_machine_cores() // _siblings(), _numba_threads()))


def _usable_cores() -> int:
    limits = [_limit_unknown_to_blas(), *map(_threads_in, _THREAD_VARIABLES)]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    if min(limits) > 1:
        limits += [native_pools.limit(), spare_address_space() / _ADDRESS_SPACE_A_THREAD]
    return max(1, int(min(limits)))


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None is every core that no limit rules out, and negative values count back from there."""
    if n_jobs is None:
        return _usable_cores()
    return int(n_jobs) if n_jobs > 0 else max(1, _usable_cores() + 1 + int(n_jobs))


def blas_is_within(n_jobs: int | None) -> bool:
    """Whether BLAS, left as it is, uses no more threads than `n_jobs` allows. It keeps to its own limits itself."""
    return native_pools.blas_threads() <= (_limit_unknown_to_blas() if n_jobs is None else thread_count(n_jobs))


def cache_bytes(cache_size: float | None, rows: float = math.inf) -> int:
    """Resolve `cache_size` (MB): None is a quarter of the memory limit, at most 4 GB, divided among workers."""
    if cache_size is not None:
        return int(cache_size * MEGABYTE)
    if 8 * rows**2 <= _LEAST_CACHE / 8:  # Asking for the limits would take a twentieth of such a fit.
        return _LEAST_CACHE
    size = int(min(_LARGEST_DEFAULT_CACHE, memory_limit() / 4))
    # Halved, not cut to fit, so that runs with slightly different room get the same cache, and so the same model.
    room = max(spare_memory() / 3, MEGABYTE) if rows > _FEW_ROWS else math.inf
    while size > room:
        size //= 2
    return size // _siblings()
