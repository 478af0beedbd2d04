"""Each route is reached by passing thresholds, gives a certified model, and obeys `max_iter` and `shrinking`."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from tests.samples import assert_certified, blob, clusters, wave
from widemargin import SVC, SVCCV, SVR, BudgetSVC, MaxMarginClassifier, NuSVC, NuSVR, svc_path
from widemargin.solvers.kernel.problem import BlockSizes
from widemargin.training.routes import DECOMPOSITION, LOW_RANK, NU_SEARCH, PRIMAL, TRIAL, Facts, choose
from widemargin.training.thresholds import Thresholds, using

DEFAULTS, NO_BATCHES = Thresholds(), Thresholds(batched_rows=0)
SMALL_BLOCKS = Thresholds(blocks=BlockSizes(one_block=200, on_demand=0))


def separable(rows):
    X, y = blob(rows, 5)
    X[:, 0] = y * (0.05 + np.abs(X[:, 0]))
    return X, y


def mostly_noise(rows, columns):
    X, y = blob(rows, columns)
    return X / np.sqrt(columns), y


ROUTES = {
    "batch": (SVC(), clusters(600, classes=5), DEFAULTS),
    "batch, nu": (NuSVC(nu=0.7), clusters(600, classes=5), DEFAULTS),
    "one block": (SVC(), clusters(600, classes=5), NO_BATCHES),
    "shrinking": (SVC(C=10), blob(1200), DEFAULTS),
    "rows on demand": (SVC(C=10), mostly_noise(900, 150), DEFAULTS),
    "working sets": (SVR(C=10), wave(1500), SMALL_BLOCKS),
    "low rank": (SVC(C=1e5, gamma=0.5), blob(700), DEFAULTS),
    "primal": (SVC(kernel="linear"), blob(900, 5), DEFAULTS),
    "primal, after a trial": (SVR(kernel="linear", C=300, epsilon=0), wave(100, 60), Thresholds(trial_steps_a_row=1)),
    "nu search": (NuSVR(kernel="linear"), wave(900), DEFAULTS),
    "separation": (MaxMarginClassifier(), separable(900), DEFAULTS),
    "one block, budget": (BudgetSVC(200, kernel="rbf"), blob(300), DEFAULTS),
}
every_route = pytest.mark.parametrize("name", ROUTES)


def fitted(name, **parameters):
    model, data, thresholds = ROUTES[name]
    with using(thresholds):
        return clone(model).set_params(**parameters).fit(*data)


@every_route
def test_each_route_is_taken_and_certified(name):
    model = fitted(name)
    assert name.split(",")[0] in model.report_.route
    assert_certified(model, *ROUTES[name][1])


@every_route
def test_a_limit_that_is_not_reached_changes_nothing(name):
    free, limited = fitted(name), fitted(name, max_iter=10**9, max_time=1e6)
    assert (limited.report_.route, limited.report_.iterations) == (free.report_.route, free.report_.iterations)
    assert np.array_equal(limited.dual_coef_, free.dual_coef_)


@every_route
@pytest.mark.parametrize("share", [0.1, 0.5])
def test_max_iter_is_one_budget_for_all_the_routes(name, share):
    steps = max(1, int(share * np.max(fitted(name).n_iter_)))
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        model = fitted(name, max_iter=steps)
    assert (model.report_.status, np.max(model.n_iter_)) == ("max_iter", steps)


@every_route
def test_no_route_shrinks_when_told_not_to(name):
    model = fitted(name, shrinking=False)
    assert not {"shrinking", "rows on demand", "sweeps"} & set(model.report_.route)
    assert model.report_.dual == pytest.approx(fitted(name).report_.dual, rel=1e-3)


def test_one_large_class_leaves_the_other_pairs_in_their_batch():
    X, y = clusters(1000, classes=10)
    with using(Thresholds(many_classes_factor=1)):
        pairs = SVC().fit(X, np.where(y < 6, 0, y)).report_.pairs
    assert [pair.route[0] for pair in pairs] == ["decomposition"] * 4 + ["batch"] * 6


def test_a_path_and_a_calibrated_fit_take_the_routes_of_a_plain_one():
    X, y = clusters(300)
    for model in SVC(probability=True).fit(X, y), *svc_path(X, y, [0.5, 1]):
        assert model.report_.route == ("batch",)
    calibrated = svc_path(X, y, [0.5, 1], probability=True)[1]
    np.testing.assert_allclose(calibrated.probA_, SVC(probability=True).fit(X, y).probA_, rtol=1e-6)


@pytest.mark.parametrize("parameters", [{}, {"shrinking": False}, {"max_iter": 10**9}])
def test_folds_on_one_gram_matrix_score_as_folds_solved_one_by_one(parameters):
    search, data = SVCCV(Cs=[1, 8], gammas=[0.3], scoring="roc_auc", **parameters), blob(700)
    with using(Thresholds(path_variables=0, short_path_variables=0)):
        one_by_one = clone(search).fit(*data).cv_results_["mean_test_score"]
    np.testing.assert_allclose(search.fit(*data).cv_results_["mean_test_score"], one_by_one, atol=1e-3)


def test_folds_on_one_gram_matrix_obey_max_iter():
    with pytest.warns(ConvergenceWarning) as caught:
        SVCCV(Cs=[1], gammas=[0.3], max_iter=5).fit(*blob(300))
    assert any("max_iter=5" in str(each.message) and "The search" in str(each.message) for each in caught)


@pytest.mark.parametrize(
    ("facts", "routes"),
    [
        (Facts("C", 10_000, scaled_C=1), (DECOMPOSITION,)),
        (Facts("C", 10_000, scaled_C=1e6), (LOW_RANK, DECOMPOSITION)),
        (Facts("C", 10_000, scaled_C=1e6, nearly_solved=True), (DECOMPOSITION,)),
        (Facts("C", 10_000, features=20), (PRIMAL,)),
        (Facts("C", 100, features=20), (PRIMAL,)),
        (Facts("C", 100, features=200), (TRIAL, PRIMAL)),
        (Facts("nu", 100, features=20), (TRIAL, NU_SEARCH)),
        (Facts("C", 1000, features=5000), (DECOMPOSITION, PRIMAL)),
        (Facts("C", 10_000, features=50_000, is_sparse=True), (PRIMAL,)),
        (Facts("nu", 10_000, features=20), (NU_SEARCH,)),
        (Facts("nu", 10_000, features=50_000, is_sparse=True), (DECOMPOSITION,)),
        (Facts("other", 10_000, features=20), (DECOMPOSITION,)),
    ],
)
def test_the_table(facts, routes):
    assert choose(facts, DEFAULTS) == routes
