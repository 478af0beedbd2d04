"""Once a fit is overdue no phase begins another problem, and the model is still usable and honestly reported."""

import signal
import time

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from tests.oracles.kernel_check import gram
from tests.oracles.objective import assert_report_is_the_models
from widemargin import SVC, SVCCV, SVRCV, BudgetSVC, LinearSVC, NuSVC, svc_path
from widemargin.runtime import job
from widemargin.solvers.kernel import refinement
from widemargin.training import linear
from widemargin.training.multiclass import batches
from widemargin.training.selection import fold_path


def many_classes(classes, rows_each):
    rng = np.random.default_rng(0)
    y = np.arange(classes * rows_each) % classes
    return rng.normal(size=(classes, 8))[y] + 0.2 * rng.normal(size=(len(y), 8)), y


@pytest.fixture
def overdue(monkeypatch):
    """Any limit is long past, and a solver that starts all the same fails the test."""
    monkeypatch.setattr(job, "_GRACE", -1e6)
    for module, name in (
        (refinement, "solve"),
        (batches, "solve_pairs"),
        (fold_path, "solve_path"),
        (linear, "run_routes"),
    ):
        monkeypatch.setattr(module, name, lambda *_: pytest.fail("a problem was begun"))


@pytest.mark.parametrize(("classes", "rows_each"), [(70, 3), (4, 400)])
@pytest.mark.parametrize(
    "model",
    [
        SVC(class_weight={0: 0, 1: 3}),
        SVC(kernel="linear", C=0.01),
        SVC(kernel="laplacian", fit_intercept=False),
        SVC(probability=True),
        NuSVC(),
    ],
    ids=repr,
)
def test_pairs_that_were_never_begun_get_a_model_with_true_bounds(overdue, model, classes, rows_each):
    X, y = many_classes(classes, rows_each)
    with pytest.warns(ConvergenceWarning, match="raise max_time"):
        model.set_params(max_time=1e-9).fit(X, y)
    assert model.report_.status == "max_time"
    assert model.score(X[y > 0], y[y > 0]) > 0.8
    assert_report_is_the_models(model, X, y)
    assert all(pair.dual <= pair.primal * (1 + 1e-12) for pair in model.report_.pairs)
    if model.probability:
        assert np.mean(model.predict_proba(X[:50]).argmax(axis=1) == y[:50]) > 0.8


@pytest.mark.filterwarnings("ignore:.*raise max_time")
def test_every_kind_of_fit_and_input_ends_with_a_usable_model(overdue):
    X, y = many_classes(12, 60)
    limit, matrix = {"max_time": 1e-9}, gram(X, X, "rbf", 0.1)
    assert SVC(kernel="precomputed", **limit).fit(matrix, y).score(matrix, y) > 0.9
    assert SVC(kernel=lambda a, b: a @ b.T, **limit).fit(X, y).score(X, y) > 0.9
    assert SVC(kernel="linear", **limit).fit(sparse.csr_array(X), y).score(X, y) > 0.9
    assert BudgetSVC(**limit).fit(X, y).score(X, y) > 0.9
    assert svc_path(X, y, [1, 10], **limit)[1].score(X, y) > 0.9
    assert LinearSVC(**limit).fit(X, y).report_.status == "max_time"
    search = SVCCV(**limit).fit(X, y)
    assert np.isnan(search.best_score_)
    assert search.cv_results_["params"] == [search.best_params_]
    assert search.score(X, y) > 0.9


def test_a_search_with_no_time_fits_the_middle_of_its_grid(monkeypatch):
    monkeypatch.setattr(job, "_GRACE", -1e6)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        search = SVRCV(Cs=[9, 1, 3], gammas=[0.5], max_time=1e-9).fit(*many_classes(5, 20))
    assert search.best_params_ == {"C": 3, "epsilon": 0.1, "gamma": 0.5}


def test_ctrl_c_is_seen_between_batches_of_small_pairs(monkeypatch):
    solve, sizes = batches.solve_pairs, []

    def interrupting(blocks, pairs, *others):
        sizes.append(others[-1] - others[-2])
        if len(sizes) == 1:
            signal.raise_signal(signal.SIGINT)
        time.sleep(0.02)  # The signal is seen within a tenth of a second.
        return solve(blocks, pairs, *others)

    monkeypatch.setattr(batches, "solve_pairs", interrupting)
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            SVC(n_jobs=2).fit(*many_classes(600, 3))
    finally:
        signal.signal(signal.SIGINT, inherited)
    assert sum(sizes) < 600 * 599 / 2 / 4
