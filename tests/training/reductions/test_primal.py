"""Kernel estimators whose problems go to the linear solvers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog
from sklearn.datasets import load_breast_cancer

from tests.oracles.kernel_check import check
from tests.oracles.linear import blob
from widemargin import SVC, SVR, MaxMarginClassifier, NotSeparableError


def assert_certified(model, X, y):
    verdict = check(model, X, y)
    assert verdict.violation <= model.tol
    assert verdict.gap <= 1e-3
    assert model.report_.dual == pytest.approx(verdict.objective, rel=1e-6)


def shaped(shape):
    rng = np.random.default_rng(0)
    X = {
        "tall": lambda: rng.normal(size=(4000, 30)) + 50,
        "binary": lambda: 1.0 * (rng.random((4000, 30)) < 0.1),
        "wide": lambda: rng.normal(size=(600, 700)) / 10,
        "sparse": lambda: sparse.random_array((1500, 5000), density=0.004, rng=rng, format="csr"),
    }[shape]()
    scores = X @ rng.normal(size=X.shape[1])
    return X, (scores - scores.mean()) / scores.std() + rng.normal(size=X.shape[0]) / 2


@pytest.mark.parametrize("shape", ["tall", "binary", "wide", "sparse"])
@pytest.mark.parametrize("C", [1e-4, 1, 100])
@pytest.mark.parametrize("form", ["SVC", "no intercept", "SVR"])
def test_a_linear_kernel_is_certified_from_its_dual_coefficients(shape, C, form):
    X, y = shaped(shape)
    model = SVR(kernel="linear", C=C) if form == "SVR" else SVC(kernel="linear", C=C, fit_intercept=form == "SVC")
    model.fit(X, y := y if form == "SVR" else y > 0.3)
    assert_certified(model, X, y)
    assert abs(model.coef_ - model.dual_coef_ @ model.support_vectors_).max() < 1e-6


@pytest.mark.parametrize("estimator", [SVC, SVR])
def test_a_warm_start_is_right_whatever_changed(estimator):
    X, y = shaped("tall")
    y = y if estimator is SVR else y > 0
    model = estimator(kernel="linear", warm_start=True).fit(X, y)
    for rows, C in [(X, 2), (X, 0.01), (X[::-1] * 3, 1)]:
        assert_certified(model.set_params(C=C).fit(rows, y), rows, y)


@pytest.mark.parametrize("model", [SVC(C=1e8, gamma=0.5), SVC(C=1e4, kernel="poly"), SVR(C=1e5, gamma=0.5)])
def test_a_kernel_of_low_rank_at_a_huge_C(model):
    X, y = blob(1500)
    assert_certified(model.fit(X, y), X, y)
    assert model.report_.route[0] == "low rank"
    assert model.report_.iterations < 100_000


def test_the_hard_margin_on_a_line():
    model = MaxMarginClassifier().fit([[0], [1], [3], [4]], [0, 0, 1, 1])
    assert_allclose([model.coef_[0, 0], model.intercept_[0]], [1, -2])


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_hard_margin_a_hundred_million_times_narrower_than_the_data(fit_intercept):
    X, y = load_breast_cancer(return_X_y=True)
    model, signs = MaxMarginClassifier(fit_intercept=fit_intercept).fit(X, y), 2 * y - 1
    assert (signs * model.decision_function(X)).min() == pytest.approx(1, abs=model.tol)
    # Any such combination of rows bounds the margin from above.
    beta = model.dual_coef_[0].astype(np.longdouble)
    widest = np.sqrt(np.sum((beta @ model.support_vectors_) ** 2)) / np.abs(beta).sum()
    assert model.margin_[0] == pytest.approx(widest, rel=model.tol)
    assert 4e-5 < widest < 4.2e-5


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("case", ["line", "blob", "one row astray", "rescaled"])
def test_the_witness_proves_inseparability(case, fit_intercept):
    X, y = (np.array([[0.5], [1], [3], [4]]), np.array([-1, 1, -1, 1])) if case == "line" else blob(5000, 4)
    if case == "one row astray":
        y = np.where(X[:, 0] > 0, 1, -1)
        y[np.abs(X[:, 0] - 0.3).argmin()] = -1
    with pytest.raises(NotSeparableError, match="soft margin") as error:
        MaxMarginClassifier(fit_intercept=fit_intercept).fit(X * [1e-6, 1, 1e3, 1e9] if case == "rescaled" else X, y)
    rows = error.value.rows
    signed = y[rows, None] * np.c_[X[rows], np.full(len(rows), fit_intercept)]
    assert len(rows) < 100
    assert linprog(np.zeros(signed.shape[1]), -signed, -np.ones(len(rows)), bounds=(None, None)).status == 2


def test_a_kernel_of_low_rank_is_found_inseparable():
    with pytest.raises(NotSeparableError):
        MaxMarginClassifier(kernel="poly", coef0=1).fit(*blob(2000))
