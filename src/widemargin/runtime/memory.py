"""The limits on this process's memory, and how much of them is left."""

import functools
import math
import sys
from typing import Any

import psutil

from widemargin.runtime.cgroups import ControlGroups

if sys.platform == "linux":  # Elsewhere these limits do not exist, or are not enforced.
    import resource

    # Each limit, and psutil's name for what counts against it.
    _PROCESS_LIMITS = {resource.RLIMIT_AS: "vms", resource.RLIMIT_DATA: "data"}

    def _process_limits() -> dict[str, int]:
        limits = {usage: resource.getrlimit(kind)[0] for kind, usage in _PROCESS_LIMITS.items()}
        return {usage: limit for usage, limit in limits.items() if limit != resource.RLIM_INFINITY}
else:

    def _process_limits() -> dict[str, int]:
        return {}


control_groups = functools.cache(ControlGroups)


@functools.cache
def _installed_memory() -> int:
    return int(psutil.virtual_memory().total)


def dask_worker() -> Any:
    """The Dask worker whose task this thread is running, or None. Asking does not import Dask."""
    try:
        return sys.modules["distributed"].get_worker() if "distributed" in sys.modules else None
    except (ValueError, AttributeError):  # The second is while another thread imports it.
        return None


def _worker_limit() -> float:
    """Dask pauses a worker that nears its limit, and then kills it."""
    worker = dask_worker()
    return (worker is not None and worker.memory_manager.memory_limit) or math.inf


def memory_limit() -> float:
    """The most bytes that this process could ever hold."""
    return min(_installed_memory(), control_groups().memory_limit, _worker_limit(), *_process_limits().values())


def spare_address_space() -> float:
    """The bytes that `ulimit -v` and `ulimit -d` leave. They count memory that is reserved and never touched."""
    if not (limits := _process_limits()):
        return math.inf
    used = psutil.Process().memory_info()
    return float(min(limit - getattr(used, usage) for usage, limit in limits.items()))


def spare_memory() -> float:
    """The bytes that can be taken now before a limit is reached. Other programs on the machine are not a limit."""
    spare = min(spare_address_space(), control_groups().spare_memory())
    if (limit := _worker_limit()) < math.inf:
        spare = min(spare, limit - psutil.Process().memory_info().rss)
    return spare
