"""Cross-validated search and the path, against separate fits."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.datasets import make_circles
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit

from tests.oracles.kernel_check import gram
from tests.samples import assert_certified, blob, clusters, wave
from widemargin import SVC, SVCCV, SVR, SVRCV, svc_path

CS, GAMMAS = [8.0, 0.5, 2.0], [0.5, 0.05]


def assert_same_search(ours, theirs, atol):
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for name in ("mean_test_score", "std_test_score"):
        np.testing.assert_allclose(ours.cv_results_[name], theirs.cv_results_[name], atol=atol)
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=atol)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (clusters(150), {}),
        (clusters(150), {"scoring": make_scorer(f1_score, average="macro"), "class_weight": "balanced"}),
        (clusters(900, classes=4), {"cv": ShuffleSplit(3, test_size=0.3, random_state=0), "break_ties": True}),
        (blob(150), {"scoring": "roc_auc", "kernel": "poly"}),
        (blob(6500), {"cv": 3}),
        (blob(2500, 120), {"cv": 3, "cache_size": 30}),
        ((sparse.csr_array(blob(700)[0].round()), blob(700)[1]), {}),
    ],
)
def test_a_grid_scores_as_libsvms_separate_fits(data, options):
    options = {"cv": 5} | options
    search = {name: value for name, value in options.items() if name in ("cv", "scoring")}
    gammas = [gamma * 2 / data[0].shape[1] for gamma in GAMMAS]
    model = svm.SVC(**{name: value for name, value in options.items() if name not in search})
    theirs = GridSearchCV(model, {"C": CS, "gamma": gammas}, **search).fit(*data)
    ours = SVCCV(Cs=CS, gammas=gammas, **options).fit(*data)
    assert_same_search(ours, theirs, 2e-3)
    assert (ours.C_, ours.gamma_) == (ours.best_estimator_.C, ours.best_estimator_.gamma)
    assert_certified(ours.best_estimator_, *data)


@pytest.mark.parametrize("n", [100, 2700])
def test_a_regression_grid_scores_as_separate_fits(n):
    X, y = wave(n)
    theirs = GridSearchCV(SVR(), {"C": CS, "epsilon": [0.05, 0.3], "gamma": [0.5]}, cv=3).fit(X, y)
    ours = SVRCV(Cs=CS, gammas=[0.5], epsilons=[0.05, 0.3], cv=3).fit(X, y)
    assert_same_search(ours, theirs, 1e-4)
    assert ours.epsilon_ == theirs.best_params_["epsilon"]


@pytest.mark.parametrize("kernel", ["linear", "sparse linear", "precomputed", lambda a, b: gram(a, b, "rbf", 0.3)])
def test_kernels_without_gamma_with_groups_and_weights(kernel):
    X, y = clusters(120)
    X = gram(X, X, "rbf", 0.3) if kernel == "precomputed" else X
    if kernel == "sparse linear":
        (X, y), kernel = clusters(600), "linear"
        X = sparse.csr_array(X)
    given = {"groups": np.arange(len(y)) // 7, "sample_weight": 1.0 + np.arange(len(y)) % 3}
    theirs = GridSearchCV(SVC(kernel=kernel), {"C": CS}, cv=GroupKFold(3)).fit(X, y, **given)
    assert_same_search(SVCCV(Cs=CS, kernel=kernel, cv=GroupKFold(3)).fit(X, y, **given), theirs, 1e-9)


@pytest.mark.parametrize(
    ("scoring", "probability"),
    [("neg_log_loss", True), (lambda model, X, y: -len(model.support_) + model.score(X[:5], y[:5]), False)],
)
def test_a_scorer_may_ask_for_anything(scoring, probability):
    X, y = clusters(90)
    theirs = GridSearchCV(SVC(probability=probability), {"C": CS, "gamma": [0.3]}, scoring=scoring).fit(X, y)
    ours = SVCCV(Cs=CS, gammas=[0.3], cv=5, scoring=scoring, probability=probability).fit(X, y)
    assert_same_search(ours, theirs, 1e-9)


def test_a_fold_that_lacks_a_class():
    X, y = clusters(60)
    splits = [(np.flatnonzero(y > 0), np.arange(60))]
    theirs = GridSearchCV(svm.SVC(), {"C": CS, "gamma": [0.3]}, cv=splits).fit(X, y)
    assert_same_search(SVCCV(Cs=CS, gammas=[0.3], cv=splits).fit(X, y), theirs, 1e-9)


@pytest.mark.parametrize("n", [400, 6000])
def test_random_labels_score_at_chance(n):
    X, y = blob(n, 5)[0], np.random.default_rng(3).permutation(n) % 2
    search = SVCCV(Cs=[1, 10], gammas=[3, 30], cv=3).fit(X, y)
    assert search.score(X, y) > 0.9
    assert np.abs(search.cv_results_["mean_test_score"] - 0.5).max() < 2 / np.sqrt(n)


def test_ties_go_to_the_simpler_model():
    X, y = blob(60)
    X[:, 0] += 20 * y
    assert SVCCV(Cs=[100, 10], gammas=[0.01, 0.001]).fit(X, y).best_params_ == {"C": 10, "gamma": 0.001}


def test_the_default_search_follows_the_scale_of_rows_and_targets():
    X, y = wave(200)
    plain, scaled = SVRCV().fit(X, y), SVRCV().fit(1000 * X + 5e4, 1e4 * y)
    assert plain.best_score_ > 0.85
    assert scaled.best_score_ == pytest.approx(plain.best_score_, abs=1e-4)
    assert (scaled.C_, scaled.gamma_) == pytest.approx((1e4 * plain.C_, plain.gamma_ / 1e6))


def test_the_default_search_walks_past_its_first_grid():
    X = np.random.default_rng(0).uniform(size=(900, 1))
    search = SVCCV().fit(X, np.sin(45 * X[:, 0]) > 0)
    assert search.gamma_ > 4 / X.var()
    assert search.best_score_ > 0.95


def test_a_search_out_of_time_says_so_and_still_predicts():
    X, y = make_circles(200, noise=0.05, factor=0.5, random_state=0)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        search = SVCCV(max_time=1e-9).fit(X, y)
    assert len(set(search.cv_results_["param_gamma"])) == 1
    assert search.predict(X).shape == y.shape


@pytest.mark.parametrize("parameters", [{"Cs": []}, {"Cs": [0]}, {"gammas": [-1]}, {"Cs": 1.5}])
def test_a_bad_grid_is_named(parameters):
    with pytest.raises(ValueError, match=f"'{next(iter(parameters))}' parameter"):
        SVCCV(**parameters).fit(*blob(30))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_path_holds_each_separate_fit_in_the_given_order(kernel):
    X, y = blob(200)
    path = svc_path(X, y, CS, kernel=kernel)
    for C, model, margin, slack, count in zip(CS, path, path.margins, path.slacks, path.n_support, strict=True):
        alone = SVC(C=C, kernel=kernel).fit(X, y)
        np.testing.assert_allclose(model.decision_function(X), alone.decision_function(X), atol=1e-7)
        assert (margin, count) == pytest.approx((alone.margin_[0], len(alone.support_)))
        assert slack == pytest.approx(np.maximum(0, 1 - y * alone.decision_function(X)).sum())
