import os
import signal
from unittest import mock

import pytest


@pytest.fixture(autouse=True)
def ctrl_c_interrupts():
    """A process started in the background inherits an ignored SIGINT."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.fixture(scope="module")
def client():
    """Two one-thread worker processes on loopback."""
    import dask
    import distributed

    quiet = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}, "silence_logs": 50}
    with (
        mock.patch.dict(os.environ),  # Dask leaves its workers' variables behind.
        # Or the cluster retires a worker that is down at a fixed time after an earlier loss.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **quiet) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client
