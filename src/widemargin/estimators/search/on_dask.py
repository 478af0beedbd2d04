"""A search's gammas as tasks of joblib's Dask back end."""

import pickle
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from typing import Any, TypeVar

import joblib
import numpy as np
from joblib.parallel import get_active_backend

from widemargin.runtime.arrays import Array

Result = TypeVar("Result")
_ATTEMPTS = 4


def on_dask_back_end() -> bool:
    return type(get_active_backend()[0]).__name__ == "DaskDistributedBackend"


def map_on_workers(method: Callable[..., Result], owner: Any, items: Sequence[Any], *given: Any) -> list[Result]:
    """`method(owner, item, *given)` for each item, on a copy of `owner` that reaches each worker once."""
    import cloudpickle

    from widemargin.operators.cluster.clients import check_workers

    check_workers(get_active_backend()[0].client)
    # joblib scatters an array that tasks share, but would put any other object into each task.
    packed = np.frombuffer(cloudpickle.dumps(owner), np.uint8)

    def run() -> list[Result]:
        tasks = (joblib.delayed(_call)(method, packed, pickle.dumps((item, *given))) for item in items)
        return list(map(pickle.loads, joblib.Parallel(n_jobs=-1, batch_size=1)(tasks)))

    for _ in range(_ATTEMPTS - 1):
        try:
            return run()
        except CancelledError:  # What was scattered to a lost worker cannot be computed again.
            continue
    return run()


def _call(method: Callable[..., Any], packed: Array, given: bytes) -> bytes:
    """Arguments and result travel pickled, because Dask would turn their named tuples into plain ones."""
    return pickle.dumps(method(pickle.loads(packed.data), *pickle.loads(given)))
