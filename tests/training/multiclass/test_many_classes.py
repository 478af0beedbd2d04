"""Thousands of class pairs, whose models, reports and scores stay in arrays."""

import dataclasses
import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.model_selection import GridSearchCV

import widemargin
from tests.oracles.kernel_check import gram
from tests.samples import assert_certified, clusters, may_be_degenerate
from widemargin import SVC, SVCCV, NuSVC, Report
from widemargin.solvers.kernel import audit
from widemargin.training.multiclass import batched
from widemargin.training.thresholds import Thresholds, using

ONE_BY_ONE = Thresholds(batched_rows=0)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_matrix])
def test_scores_and_votes_are_scikit_learn_s(kernel, store):
    X, y = clusters(600, d=40, classes=120)
    X = gram(X, X, "rbf", 0.02) if kernel == "precomputed" else store(X)
    ours, theirs = (kind(kernel=kernel, tol=1e-8).fit(X[:480, :480], y[:480]) for kind in (SVC, svm.SVC))
    new = X[480:, :480]
    assert np.array_equal(ours.predict(new), theirs.predict(new))
    assert np.mean(np.abs(ours.decision_function(new) - theirs.decision_function(new)) < 1e-4) > 0.999
    by_pair = [model.set_params(decision_function_shape="ovo").decision_function(new) for model in (ours, theirs)]
    np.testing.assert_allclose(*by_pair, atol=1e-5)
    assert np.array_equal(ours.decision_function(new[7:8]), by_pair[0][7:8])
    if kernel == "linear":
        assert "coef_" not in vars(ours)
        assert abs(ours.coef_ - theirs.coef_).max() < 1e-5


def test_far_from_the_origin_a_linear_model_keeps_its_weights():
    X, y = clusters(300, d=40, classes=100)
    near, far = (SVC(kernel="linear", decision_function_shape="ovo").fit(X + shift, y) for shift in (0, 1e7))
    np.testing.assert_allclose(far.decision_function(X + 1e7), near.decision_function(X), atol=1e-5)


@pytest.mark.parametrize(
    "model", [SVC(C=1000), SVC(C=0.01), NuSVC(), SVC(kernel="poly", coef0=1), SVC(tol=1e-7)], ids=repr
)
def test_large_pairs_with_copies_and_weights_are_certified(model):
    X, y = clusters(2400, d=30, classes=8)
    X, y = np.r_[X, X[:300]], np.r_[y, y[:200], y[:100]]
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    assert_certified(model.fit(X, y, weights), X, y, weights)
    assert model.report_.route[0] == "batch"


def test_a_failed_audit_sends_the_pairs_to_float64(monkeypatch):
    X, y = clusters(2400, d=30, classes=8)
    assert SVC().fit(X, y).report_.verified == "audit"
    monkeypatch.setattr(batched, "measured_rounding", lambda *given: 1e3 * audit.measured_rounding(*given))
    model = SVC().fit(X, y)
    assert (model.report_.verified, model.report_.route) == ("float64", ("batch",))
    assert_certified(model, X, y)


@may_be_degenerate
def test_a_batch_finds_the_degenerate_pairs_that_the_general_solver_does():
    X, y = np.random.default_rng(0).integers(2, size=(100, 2)), np.arange(100) % 20
    together = SVC().fit(X, y).report_
    with using(ONE_BY_ONE):
        alone = SVC().fit(X, y).report_
    assert together.degenerate
    assert together.route == ("batch",)
    assert [pair.degenerate for pair in together.pairs] == [pair.degenerate for pair in alone.pairs]


@pytest.mark.parametrize(
    "model", [SVC(probability=True), NuSVC(probability=True), SVC(kernel="linear", probability=True)]
)
def test_sigmoids_from_a_batch_are_those_of_separate_folds(model):
    X, y = clusters(160, d=12, classes=8)
    together = np.array([model.fit(X, y).probA_, model.probB_])
    with using(ONE_BY_ONE):
        np.testing.assert_allclose([model.fit(X, y).probA_, model.probB_], together, atol=1e-4)


def test_coupled_probabilities_solve_their_linear_system():
    X, y = clusters(600, d=10, classes=60)
    model = SVC(probability=True, decision_function_shape="ovo").fit(X, y)
    wins, pairs = np.zeros((60, 60)), np.triu_indices(60, 1)
    for scores, shares in zip(model.decision_function(X[:5]), model.predict_proba(X[:5]), strict=True):
        wins[pairs] = 1 / (1 + np.exp(model.probA_ * scores + model.probB_))
        wins.T[pairs] = 1 - wins[pairs]
        exact = np.linalg.solve(np.diag((wins**2).sum(axis=0)) - wins * wins.T + 1, np.ones(60))
        np.testing.assert_allclose(shares, exact / exact.sum(), rtol=1e-9)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_search_scores_as_grid_search_does(kernel):
    X, y = clusters(480, d=10, classes=60)
    ours = SVCCV(kernel=kernel, Cs=[0.5, 4], gammas=[0.1], cv=2).fit(X + 50, y)
    theirs = GridSearchCV(svm.SVC(kernel=kernel, gamma=0.1, tol=1e-9), {"C": [0.5, 4]}, cv=2).fit(X, y)
    np.testing.assert_allclose(*(each.cv_results_["mean_test_score"] for each in (ours, theirs)), atol=1 / 400)


def test_pairs_read_as_a_tuple_of_reports():
    report = SVC().fit(*clusters(90)).report_
    assert type(report.pairs) is tuple
    assert [type(pair) for pair in report.pairs] == [Report] * 3
    assert dataclasses.asdict(report)["pairs"][2]["iterations"] == report.pairs[2].iterations
    assert pickle.loads(pickle.dumps(report)) == report == dataclasses.replace(report)
    assert report.dual == pytest.approx(sum(pair.dual for pair in report.pairs))


@pytest.mark.parametrize(("kernel", "features"), [("rbf", 8), ("linear", 64)])
def test_a_thousand_classes_take_little_room(tmp_path, kernel, features):
    X, y = clusters(3000, d=features, classes=1000)
    ours, theirs = (kind(kernel=kernel).fit(X, y) for kind in (SVC, svm.SVC))
    widemargin.save(ours, path := tmp_path / "model.wm")
    assert max(path.stat().st_size, len(pickle.dumps(ours))) < 2 * len(pickle.dumps(theirs))
    ours = widemargin.load(path).set_params(n_jobs=2)
    assert np.mean(ours.predict(X[:100]) == theirs.predict(X[:100])) > 0.95
    tracemalloc.start()
    ours.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 * 2**20
