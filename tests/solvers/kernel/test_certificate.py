"""The report describes the model that the caller holds."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

import widemargin
from tests.oracles.objective import assert_report_is_the_models, objectives
from tests.samples import assert_certified, blob, clusters, may_be_degenerate, wave
from widemargin import SVC, SVR, BudgetSVC, MaxMarginClassifier, NuSVR
from widemargin.training.thresholds import Thresholds, using


@pytest.mark.parametrize("rows", [40, 400, 1797])
@pytest.mark.parametrize("C", [1e2, 1e6, 1e14, np.inf])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_large_C_leaves_no_hinge_on_the_margin(rows, C, fit_intercept):
    X, y = load_digits(return_X_y=True)
    X, y = X[:rows], y[:rows] == 8
    model = SVC(C=C, fit_intercept=fit_intercept).fit(X, y)
    assert_certified(model, X, y)
    assert np.abs(model.dual_coef_).max() <= C
    assert objectives(model, X, y)[0].primal == pytest.approx(model.report_.primal, rel=1e-4)


def test_the_objective_of_digits_at_a_large_C():
    X, y = load_digits(return_X_y=True)
    assert objectives(SVC(C=1e6).fit(X, y == 8), X, y == 8)[0].primal == pytest.approx(263.5, rel=1e-3)


@pytest.mark.parametrize("rows", [150, 900])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
@pytest.mark.parametrize("name", ["SVC", "NuSVC", "BudgetSVC", "SVR", "NuSVR", "OneClassSVM"])
def test_every_estimator_reports_its_own_objective(name, kernel, rows):
    X, y = wave(rows) if name.endswith("R") else clusters(rows)
    X, weights = X + 2 * (name == "OneClassSVM"), 1.0 + np.arange(rows) % 3
    model = getattr(widemargin, name)(kernel=kernel, gamma=0.02, coef0=0.2)
    model.set_params(**{"NuSVC": {"nu": 0.7}, "BudgetSVC": {"budget": 0.8 * rows}}.get(name, {}))
    assert model.fit(X, y, weights).report_.status == "converged"
    assert_report_is_the_models(model, X, y, weights)


@pytest.mark.parametrize("rows", [100, 900])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_hard_margin_has_no_row_inside_it(rows, kernel, fit_intercept):
    X, y = blob(rows, 5)
    X[:, 0] = y * (0.1 + np.abs(X[:, 0]))
    for model in MaxMarginClassifier(), BudgetSVC(0):
        model.set_params(kernel=kernel, fit_intercept=fit_intercept).fit(X, y)
        assert (model.report_.status, model.report_.loss) == ("converged", 0)
        assert objectives(model, X, y)[0].norm == pytest.approx(model.report_.primal, rel=1e-4)
        assert (y * model.decision_function(X)).min() >= 1 - 1e-9


@pytest.mark.parametrize("rows", [60, 700])
@pytest.mark.parametrize("model", [SVR(C=1e9), SVR(C=np.inf)], ids=repr)
def test_a_tube_that_holds_every_row_has_no_loss(model, rows):
    X, y = wave(rows, 10)
    assert model.fit(X, y).report_.status == "converged"
    assert model.report_.loss == 0
    assert np.abs(model.predict(X) - y).max() <= 0.1


@pytest.mark.parametrize("rows", [60, 700])
def test_a_nu_tube_that_closes_is_certified(rows):
    X, y = wave(rows, 10)
    model = NuSVR(C=1e6).fit(X, y)
    assert_certified(model, X, y)
    assert model.epsilon_ < model.tol


@may_be_degenerate
def test_a_line_with_a_negative_constant_is_indefinite():
    X, y = blob(10)
    assert SVC(kernel="poly", degree=1, gamma=1, coef0=-1, fit_intercept=False).fit(X, y).report_.gap is None


@pytest.mark.parametrize("C", [100, 800])
def test_the_margin_is_exact_where_the_loss_dwarfs_the_norm(C):
    X, y = blob(900, 3)
    model = SVC(kernel="poly", gamma=0.5, C=C)
    with using(Thresholds(low_rank_scaled_C=np.inf)):
        model.fit(X, y)
    assert model.margin_[0] == pytest.approx((2 * objectives(model, X, y)[0].norm) ** -0.5, rel=1e-4)
