"""The ν models where LIBSVM's way of solving them fails."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog
from sklearn import svm
from sklearn.datasets import load_iris, make_moons
from sklearn.exceptions import ConvergenceWarning

from tests.oracles.objective import assert_report_is_the_models
from tests.samples import assert_certified, blob, wave
from widemargin import SVC, SVR, NuSVC, NuSVR


def customers(rows):
    """Age, income and a Unix time, and an amount that follows the first two."""
    rng = np.random.default_rng(0)
    X = np.c_[rng.uniform(18, 80, rows), rng.lognormal(10.5, 0.5, rows), 1.7e9 + rng.uniform(0, 3e7, rows)]
    return X, 0.05 * X[:, 0] + 2e-5 * X[:, 1] + 0.4 * rng.normal(size=rows)


def test_a_negative_margin_does_not_reverse_the_model():
    X, y = load_iris(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="indefinite on classes 0 and 1"):
        model = NuSVC(kernel="sigmoid").fit(X, y)
    assert model.score(X, y) == pytest.approx(svm.NuSVC(kernel="sigmoid").fit(X, y).score(X, y), abs=0.02)
    assert model.score(X, y) > 0.7
    assert_report_is_the_models(model, X, y)


def test_too_small_a_nu_is_raised_to_near_the_least_that_has_a_solution():
    X, y = make_moons(1000, noise=0.4, random_state=0)
    with pytest.warns(ConvergenceWarning, match=r"nu=0.1 leaves no margin.*see nu_"):
        model = NuSVC(nu=0.1).fit(X, y)
    assert 0.1 < model.nu_[0] < 0.3
    assert NuSVC(nu=model.nu_[0]).fit(X, y).report_.status == "converged"
    with pytest.warns(ConvergenceWarning):
        NuSVC(nu=model.nu_[0] / 1.1).fit(X, y)
    assert_report_is_the_models(model, X, y)


@pytest.mark.parametrize("rows", [100, 900])
def test_the_least_nu_of_a_hyperplane_is_the_linear_programmes(rows):
    X, y = blob(rows, 3)
    constraints = sparse.hstack([-y[:, None] * np.c_[X, np.ones(rows)], -sparse.eye_array(rows)])
    limits = [(None, None)] * 4 + [(0, None)] * rows
    least = linprog(np.r_[np.zeros(4), np.ones(rows)], constraints, -np.ones(rows), bounds=limits).fun / rows
    with pytest.warns(ConvergenceWarning, match="Raise nu"):
        model = NuSVC(nu=0.05, kernel="linear").fit(X, y)
    assert least < model.nu_[0] < 1.1 * least


@pytest.mark.parametrize("rows", [300, 3000])
@pytest.mark.parametrize("columns", [2, 3])
@pytest.mark.parametrize("nu", [0.3, 0.5, 1.0])
def test_linear_nu_models_are_certified_on_unscaled_columns(rows, columns, nu):
    X, y = customers(rows)
    X, labels = X[:, :columns], y > np.median(y)
    regression = NuSVR(kernel="linear", nu=nu).fit(X, y)
    assert_certified(regression, X, y)
    assert regression.score(X, y) > 0.84
    assert np.abs(regression.dual_coef_).sum() == pytest.approx(nu * rows, rel=1e-2 if nu == 1 else 1e-6)
    assert_certified(NuSVC(kernel="linear", nu=nu).fit(X, labels), X, labels)


@pytest.mark.parametrize("rows", [120, 900])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_recorded_C_and_epsilon_give_the_same_model(rows, kernel):
    shared = {"kernel": kernel, "tol": 1e-6}
    X, y = blob(rows, 3)
    model = NuSVC(nu=0.81, **shared).fit(X, y)
    assert model.nu_.tolist() == [0.81]
    expected = SVC(C=model.C_[0], **shared).fit(X, y).decision_function(X)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-4)
    np.testing.assert_allclose(expected, svm.NuSVC(nu=0.81, **shared).fit(X, y).decision_function(X), atol=2e-3)
    X, y = wave(rows)
    tube = NuSVR(nu=0.41, **shared).fit(X, y)
    np.testing.assert_allclose(tube.predict(X), SVR(epsilon=tube.epsilon_, **shared).fit(X, y).predict(X), atol=1e-4)


@pytest.mark.parametrize(("limit", "value"), [("max_iter", 3), ("max_time", 1e-9)])
@pytest.mark.parametrize("kind", [NuSVC, NuSVR])
def test_a_limit_ends_the_search_for_C_or_epsilon(kind, limit, value):
    X, y = blob(900, 3)
    with pytest.warns(ConvergenceWarning, match=f"raise {limit}"):
        model = kind(kernel="linear", nu=0.8, **{limit: value}).fit(X, y)
    assert model.report_.status == limit
    assert_report_is_the_models(model, X, y)
