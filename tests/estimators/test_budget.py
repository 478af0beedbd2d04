import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog
from sklearn.datasets import load_iris

from tests.oracles.kernel_check import check
from tests.oracles.linear import blob
from widemargin import SVC, BudgetSVC, MaxMarginClassifier, NotSeparableError


def stated_range(X, y, sample_weight=None, **parameters):
    with pytest.raises(ValueError, match="solvable range is") as error:
        BudgetSVC(1e12, **parameters).fit(X, y, sample_weight)
    return tuple(map(float, re.search(r"is (\S+) <= budget < (\S+):", str(error.value)).groups()))


def total_slack(model, X, y, weights=1.0):
    return np.sum(weights * np.maximum(1 - y * model.decision_function(X), 0))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
@pytest.mark.parametrize("C", [0.01, 0.3, 20])
@pytest.mark.parametrize(("rows", "accuracy"), [(100, 1e-6), (900, 2e-2)])
def test_the_slack_at_some_C_gives_that_Cs_model(fit_intercept, kernel, C, rows, accuracy):
    X, y = blob(rows, 3)
    shared = {"kernel": kernel, "gamma": 0.5, "class_weight": {1: 1.25}, "fit_intercept": fit_intercept}
    weights = np.where(y == 1, 1.25, 1)
    penalised = SVC(C=C, tol=1e-7, **shared).fit(X, y)
    budget = total_slack(penalised, X, y, weights)
    model = BudgetSVC(budget, **shared).fit(X, y)
    assert total_slack(model, X, y, weights) == pytest.approx(budget, rel=accuracy / 20)
    assert_allclose(model.margin_, penalised.margin_, rtol=accuracy / 10)
    assert_allclose(model.decision_function(X), penalised.decision_function(X), atol=accuracy)
    assert check(model, X, y).violation <= model.tol


@pytest.mark.parametrize("rows", [60, 800])
@pytest.mark.parametrize("scales", [1.0, np.array([1e-5, 1, 1e6])])
def test_the_range_is_the_linear_programmes(rows, scales):
    X, y = blob(rows, 3)
    weights = np.random.default_rng(0).integers(1, 4, rows)
    constraints = sparse.hstack([-y[:, None] * np.c_[X, np.ones(rows)], -sparse.eye_array(rows)])
    limits = [(None, None)] * 4 + [(0, None)] * rows
    least = linprog(np.r_[np.zeros(4), weights], constraints, -np.ones(rows), bounds=limits).fun
    most = 2 * min(weights[y == 1].sum(), weights[y == -1].sum())
    assert_allclose(stated_range(X := X * scales, y, weights), (least, most), rtol=1e-6)
    model = BudgetSVC().fit(X, y, weights)
    assert_allclose([total_slack(model, X, y, weights), *model.budget_], (least + most) / 2, rtol=3e-4)
    for budget in (0.99 * least, most):
        with pytest.raises(ValueError, match="solvable range"):
            BudgetSVC(budget).fit(X, y, weights)


def test_the_least_budget_as_it_is_printed_is_solvable():
    X, y = blob(60)
    least, _ = stated_range(X, y)
    assert total_slack(BudgetSVC(least).fit(X, y), X, y) == pytest.approx(least)


@pytest.mark.parametrize("rows", [40, 600])
def test_opposite_copies_are_all_that_bounds_an_rbf_budget(rows):
    X, y = blob(rows, 8)
    X, y = np.r_[X, X[:4]], np.r_[y, -y[:4]]
    assert_allclose(stated_range(X, y, kernel="rbf"), (8, rows + 4), rtol=1e-3)
    assert_allclose(BudgetSVC(kernel="rbf").fit(X, y).budget_, (rows + 12) / 2, rtol=1e-6)


def test_an_empty_range_is_explained():
    with pytest.raises(ValueError, match="range is empty"):
        BudgetSVC().fit([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1])


def test_no_budget_is_the_hard_margin():
    X, y = load_iris(return_X_y=True)
    model, hard = BudgetSVC(0).fit(X[:100], y[:100]), MaxMarginClassifier().fit(X[:100], y[:100])
    assert_allclose(model.coef_, hard.coef_)
    assert_allclose(SVC(kernel="linear", C=model.C_[0]).fit(X[:100], y[:100]).coef_, hard.coef_, atol=1e-7)
    with pytest.raises(NotSeparableError, match=r"classes 1 and 2.*5\.6 <= budget < 100"):
        BudgetSVC(0).fit(X, y)


def test_each_pair_has_the_budget():
    X, y = load_iris(return_X_y=True)
    model = BudgetSVC(10, decision_function_shape="ovo").fit(X, y)
    for pair, (first, second) in enumerate([(0, 1), (0, 2), (1, 2)]):
        rows, signs = np.isin(y, (first, second)), np.where(y == first, 1, -1)
        assert np.maximum(1 - signs * model.decision_function(X)[:, pair], 0)[rows].sum() == pytest.approx(10)
        same = SVC(kernel="linear", C=model.C_[pair]).fit(X[rows], y[rows])
        assert_allclose(-same.coef_[0], model.coef_[pair], atol=1e-7)


def test_a_larger_budget_widens_the_margin():
    X, y = blob(100)
    model = BudgetSVC(warm_start=True)
    margins = [
        model.set_params(budget=budget).fit(X, y).margin_[0] for budget in np.linspace(*stated_range(X, y), 8)[1:-1]
    ]
    assert np.all(np.diff(margins) > 0)
