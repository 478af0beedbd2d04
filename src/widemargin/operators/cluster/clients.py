"""The Dask client that a fit works through, and whether its workers can run the fit."""

import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import distributed

from widemargin.runtime.memory import dask_worker

_VERSION = "widemargin:__version__"


@contextmanager
def current_client() -> Iterator[Any]:
    """Inside a task, the task also gives its thread back to the worker, which needs it to compute the chunks."""
    if dask_worker() is not None:
        with distributed.worker_client() as client:
            yield client
        return
    try:
        client = distributed.get_client()
    except ValueError:
        raise ValueError(
            "X is a Dask collection, but there is no Dask client. Start one with `dask.distributed.Client()`, "
            "or fit on one machine with `X.compute()`."
        ) from None
    yield client


def check_workers(client: Any) -> set[str]:
    """Refuse workers with another widemargin, as a fit calls its private functions there. Returns those asked."""
    # A function of Python's own, which a worker without widemargin can still unpickle.
    version, answers = pkgutil.resolve_name(_VERSION), client.run(pkgutil.resolve_name, _VERSION, on_error="return")
    for worker, answer in answers.items():
        if isinstance(answer, ImportError):
            found = f"cannot import widemargin ({answer})"
        elif isinstance(answer, str) and answer != version:
            found = f"has widemargin {answer}"
        else:  # A worker that was lost meanwhile is left to the fit.
            continue
        raise ValueError(
            f"The Dask worker at {worker} {found}, and this process has {version}. "
            "Install the same version on every worker, and restart them."
        )
    return set(answers)
