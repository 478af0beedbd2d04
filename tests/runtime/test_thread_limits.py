"""The limits that users put on threads, and ours on BLAS."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

from tests.samples import clusters
from widemargin import SVC, LinearSVC
from widemargin.runtime import native_pools, resources
from widemargin.runtime.native_pools import NativePools, serial_blas
from widemargin.runtime.resources import thread_count

needs_two_cores = pytest.mark.skipif(thread_count(None) < 2, reason="needs two cores")


def threads_started(monkeypatch, **parameters):
    """By fits and predictions that are large enough to share out."""
    started, start = [], threading.Thread.start
    X, y = clusters(3000, 20)
    with monkeypatch.context() as patched:
        patched.setattr(threading.Thread, "start", lambda thread: (started.append(thread), start(thread)))
        for kind in SVC, LinearSVC:
            kind(**parameters).fit(X, y).predict(X)
    return len(started)


def blas_threads():
    return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]


@needs_two_cores
@pytest.mark.parametrize("user_api", [None, "blas", "openmp"])
def test_the_default_obeys_threadpoolctl_and_a_given_count_does_not(user_api, monkeypatch):
    with threadpool_limits(1, user_api):
        assert threads_started(monkeypatch) == threads_started(monkeypatch, n_jobs=-1) == 0
        assert threads_started(monkeypatch, n_jobs=2) > 0
    assert threads_started(monkeypatch) > 0


@needs_two_cores
@pytest.mark.parametrize("variable", ["NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"])
def test_the_default_obeys_the_variables(variable, monkeypatch):
    monkeypatch.delitem(sys.modules, "distributed.nanny", raising=False)  # As in a process that uses no Dask.
    cores = thread_count(None)
    with monkeypatch.context() as patched:  # Numba reads its variable again when it compiles, so nothing is fitted.
        for value, count in {"1": 1, "1,4": 1, "100000": cores, "0": cores, "": cores, "many": cores}.items():
            patched.setenv(variable, value)
            assert thread_count(None) == count


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_the_default_follows_a_change_of_affinity():
    cores = os.sched_getaffinity(0)
    thread_count(None)
    os.sched_setaffinity(0, {min(cores)})
    try:
        assert thread_count(None) == 1
    finally:
        os.sched_setaffinity(0, cores)


@needs_two_cores
@pytest.mark.parametrize("model", [SVC(kernel="linear"), LinearSVC()], ids=repr)
@pytest.mark.parametrize(
    ("n_jobs", "numba_threads", "is_held"), [(1, 1024, True), (None, 1, True), (None, 1024, False)]
)
def test_a_linear_prediction_holds_blas_only_to_a_limit(model, n_jobs, numba_threads, is_held, monkeypatch):
    X, y = clusters(200, 100)
    model, counts = clone(model).set_params(n_jobs=n_jobs).fit(X, y), []
    monkeypatch.setattr(resources, "_numba_threads", lambda: numba_threads)
    with threadpool_limits(2, "blas"):
        monkeypatch.setattr(native_pools, "_set_threads", lambda library, count: counts.append(count))
        model.predict(np.tile(X, (50, 1)))
    assert set(counts) == ({1, 2} if is_held else set())


def test_our_hold_on_blas_lasts_until_the_last_fit_ends_and_is_no_limit_on_the_fits():
    cores, before, first, second = thread_count(None), blas_threads(), serial_blas(), serial_blas()
    first.__enter__()
    with ThreadPoolExecutor(1) as other:
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert set(blas_threads()) <= {1}
        assert thread_count(None) == cores
        other.submit(second.__exit__, None, None, None).result()
    assert blas_threads() == before


class Blas:
    user_api = "blas"

    def __init__(self, internal_api, threading_layer, threads):
        self.internal_api, self.threading_layer, self.threads = internal_api, threading_layer, threads

    def get_num_threads(self):
        return self.threads

    def set_num_threads(self, threads):
        self.threads = threads


@pytest.mark.parametrize("build", [("blis", "pthreads"), ("openblas", "disabled"), ("mkl", "sequential")])
def test_a_blas_that_has_one_thread_by_itself_is_no_limit(build):
    assert NativePools([Blas(*build, 1), Blas("openblas", "pthreads", 8)]).limit() == 8


@pytest.mark.parametrize("build", [("mkl", "intel"), ("openblas", "openmp")])
def test_a_blas_that_counts_for_each_thread_is_held_and_restored(build):
    pools = NativePools([blas := Blas(*build, 6)])
    with pools.serial_blas():
        assert (blas.threads, pools.limit()) == (1, 6)
    assert blas.threads == 6
