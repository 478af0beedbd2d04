"""Limits, interruption, threads and processes."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from tests.oracles.kernel_check import check
from tests.samples import blob, clusters
from widemargin import SVC, SVCCV
from widemargin.solvers.kernel.block import Block


@pytest.mark.parametrize(("limit", "value"), [("max_iter", 300), ("max_time", 1e-9)])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_limit_warns_and_leaves_a_usable_model_with_an_honest_report(limit, value, classes):
    X, y = clusters(6000, classes=classes)
    with pytest.warns(ConvergenceWarning, match=f"raise {limit}"):
        model = SVC(C=10, **{limit: value}).fit(X, y)
    assert (model.report_.status, model.fit_status_) == (limit, 1)
    assert model.report_.violation == pytest.approx(check(model, X, y).violation, abs=1e-3)
    assert model.score(X, y) > 0.6


@pytest.mark.parametrize("classes", [2, 5])
def test_ctrl_c_stops_every_thread_and_leaves_the_estimator_as_it_was(classes, monkeypatch):
    X, y = clusters(9000, classes=classes)
    model = SVC(C=100, n_jobs=2).fit(X[:50], y[:50])
    before, advance, bursts = dict(vars(model)), Block.advance, []

    def interrupting(*arguments):
        bursts.append(None)
        if len(bursts) == 2:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)  # Where a terminal's would arrive.
        return advance(*arguments)

    monkeypatch.setattr(Block, "advance", interrupting)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    interrupted = len(bursts)
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is before[name] for name in before)
    assert len(model.fit(X, y).support_) > 50
    assert interrupted < len(bursts) - interrupted


def test_verbose_draws_a_bar_on_standard_error(capsys):
    SVC(verbose=True).fit(*blob(50))
    SVCCV(verbose=True).fit(*blob(50))
    output = capsys.readouterr()
    assert output.err.count("100%") == 2
    assert not output.out


def _coefficients(_=None):
    return SVC(n_jobs=2).fit(*clusters(4000)).dual_coef_


def test_fits_from_several_threads_equal_the_serial_one():
    with ThreadPoolExecutor(3) as pool:
        assert all(np.array_equal(each, _coefficients()) for each in pool.map(_coefficients, range(3)))


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_after_a_fit_can_fit():
    expected, (receiver, sender) = _coefficients(), multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=lambda: sender.send(_coefficients()))
    child.start()
    assert receiver.poll(120)
    assert np.array_equal(receiver.recv(), expected)
    child.join()


def test_a_parallel_grid_search_on_a_cold_compile_cache(tmp_path):
    script = (
        "from sklearn.datasets import load_iris; from sklearn.model_selection import GridSearchCV;"
        "from widemargin import SVC;"
        "search = GridSearchCV(SVC(), {'C': [1, 4]}, n_jobs=2, error_score='raise').fit(*load_iris(return_X_y=True));"
        "print(search.best_score_)"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    assert float(subprocess.check_output([sys.executable, "-c", script], env=environment)) > 0.95
    assert list(tmp_path.rglob("*.nbc"))
