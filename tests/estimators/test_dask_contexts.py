"""Fits inside Dask's tasks, and Dask set-ups that a fit cannot use."""

import importlib
import os
import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

import dask.array as da
import distributed
import joblib
import pytest
from sklearn.base import clone

import widemargin
from tests.estimators.test_on_cluster import TOL, assert_same_optimum
from tests.samples import blob
from widemargin import SVC, SVCCV, LinearSVC
from widemargin.runtime.resources import cache_bytes, thread_count

pytestmark = pytest.mark.xdist_group("cluster")
THREADS_BEFORE_ANY_CLUSTER = thread_count(None)


@pytest.mark.parametrize("model", [LinearSVC(tol=TOL), SVC(tol=TOL)], ids=repr)
def test_fits_inside_tasks_that_take_every_thread(client, model):
    X, y = blob(600, 4)

    def task():
        rows = da.from_array(X, chunks=(200, 4))
        fitted = clone(model).fit(rows, y)
        return fitted, fitted.score(rows, y)

    for future in [client.submit(task, pure=False) for _ in range(3)]:
        fitted, score = future.result(timeout=120)
        assert_same_optimum(fitted, X, y)
        assert score == fitted.score(X, y)


def test_a_local_fit_inside_a_task_keeps_within_the_workers_memory_limit(client):
    def task():
        manager = distributed.get_worker().memory_manager
        with mock.patch.object(manager, "memory_limit", 2**31):
            return cache_bytes(None, rows=1000)

    assert client.submit(task).result() == 2**29


@pytest.mark.parametrize("fault", ["has widemargin 0.0.1", "cannot import widemargin"])
def test_a_worker_with_another_version_or_none_is_named(client, fault):
    def change(absent):
        stand_in = None if absent else SimpleNamespace(__version__="0.0.1")
        distributed.kept, sys.modules["widemargin"] = importlib.import_module("widemargin"), stand_in

    (X, y), worker = blob(60), min(client.nthreads())
    client.run(change, fault.startswith("cannot"), workers=[worker])
    try:
        message = f"{worker} {fault}.* has {widemargin.__version__}"
        with pytest.raises(ValueError, match=message):
            LinearSVC().fit(da.from_array(X), y)
        with pytest.raises(ValueError, match=message), joblib.parallel_config(backend="dask"):
            SVCCV(Cs=[1], gammas=[0.1, 1]).fit(X, y)
    finally:
        client.run(lambda: sys.modules.update(widemargin=distributed.kept), workers=[worker])


def test_query_planning_is_refused_by_name(client):
    script = f"""
import dask.array as da, distributed, pytest, widemargin
X, y = da.ones((4, 2)), [0, 1, 0, 1]
model = widemargin.LinearSVC().fit(X.compute(), y)
with distributed.Client({client.scheduler.address!r}):
    for call in lambda: model.fit(X, y), lambda: model.predict(X):
        with pytest.raises(ValueError, match="'array.query-planning'.*Set it to False"):
            call()
"""
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"DASK_ARRAY__QUERY_PLANNING": "True"}, check=True)


def test_starting_local_workers_leaves_a_local_fit_its_threads(client):
    assert os.environ["OMP_NUM_THREADS"] == "1"
    assert thread_count(None) == THREADS_BEFORE_ANY_CLUSTER
