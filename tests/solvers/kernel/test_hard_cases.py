"""Inputs on which a float32 solver, or scikit-learn, hangs or is silently wrong."""

import warnings

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

from benchmarks.datasets import load
from tests.oracles.kernel_check import check
from tests.samples import assert_certified, blob, may_be_degenerate, needs_shared_data
from widemargin import SVC, SVR, OneClassSVM


def with_outlier(n):
    X, y = blob(n)
    X[0, 0] = 999999
    return X, y


def far_apart(n, distance=1e4):
    X, y = blob(n)
    X[n // 2 :, 1] += distance
    return X, y


@pytest.mark.parametrize(
    ("data", "parameters"),
    [
        (with_outlier(20), {}),
        (with_outlier(400), {}),
        (with_outlier(2500), {}),
        (far_apart(400), {}),
        (far_apart(2500, 300), {}),
        (far_apart(2500, 1e9), {}),
        (blob(100), {"C": 1e5}),
        (blob(500), {"C": 1e8}),
        (blob(2500), {"C": 1e6}),
        (blob(20), {"gamma": 1e-9, "C": 1e8}),
        (blob(900), {"gamma": 1e-9, "C": 1e8}),
        (blob(500), {"gamma": 1e6}),
        (blob(900), {"gamma": 1e6}),
        (blob(500), {"tol": 1e-8}),
        (blob(2500), {"tol": 1e-8}),
        (blob(2500), {"C": 1e-6}),
        (load_breast_cancer(return_X_y=True), {"kernel": "poly", "gamma": "auto"}),
    ],
)
def test_certified(data, parameters):
    assert_certified(SVC(**{"C": 1, "gamma": 0.5} | parameters).fit(*data), *data)


@pytest.mark.parametrize("n", [100, 700])
@may_be_degenerate
def test_every_row_under_both_labels(n):
    X, y = blob(n)
    X, y = np.r_[X, X], np.r_[y, -y]
    model = SVC(C=1e6, gamma=0.5).fit(X, y)
    assert_certified(model, X, y)
    assert np.ptp(model.decision_function(X)) < 1e-6


def test_tiny_penalty_is_solved_relative_to_its_scores():
    X, y = blob(900)
    y[:200] = 1
    rough, fine = (SVC(C=1e-6, gamma=0.5, tol=tol).fit(X, y).decision_function(X) for tol in (1e-3, 1e-12))
    assert np.abs(rough - fine).max() < 1e-2 * np.ptp(fine)


@needs_shared_data
def test_unscaled_polynomial_ends_certified_or_says_to_scale():
    data = load("spambase")
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = SVC(kernel="poly", gamma="auto", max_time=120).fit(data.X, data.y)
    if model.report_.status == "converged":
        assert_certified(model, data.X, data.y)
    else:
        assert model.report_.status == "stalled"
        assert "Scale the features" in str(caught[0].message)


@pytest.mark.parametrize("n", [300, 2500])
@may_be_degenerate
def test_indefinite_kernel_ends_at_a_kkt_point_and_claims_no_gap(n):
    X, y = blob(n)
    model = SVC(kernel="sigmoid", gamma=0.5).fit(X, y)
    assert_certified(model, X, y)
    assert model.report_.gap is None


def test_a_tolerance_below_float64_is_not_claimed():
    X, y = blob(200)
    with pytest.warns(ConvergenceWarning, match="Scale the features"):
        model = SVC(C=1e8, gamma=0.5, tol=1e-12).fit(X, y)
    assert model.report_.status == "stalled"
    assert check(model, X, y).violation < 1e-4


@pytest.mark.parametrize("kernel", ["linear", "precomputed", lambda a, b: a @ b.T])
def test_rows_of_no_weight_keep_their_numbers(kernel):
    X = np.array([[50.0], [60], [-2], [-1], [1], [2]])
    X = X @ X.T if kernel == "precomputed" else X
    model = SVC(kernel=kernel).fit(X, [0, 0, 0, 0, 1, 1], [0, 0, 1, 1, 1, 1])
    assert model.support_.tolist() == [3, 4]
    np.testing.assert_allclose(model.decision_function(X)[2:], [-2, -1, 1, 2], atol=1e-9)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_class_of_no_weight(kernel):
    X = np.array([[0.0], [1], [5], [6], [10], [11]])
    model = SVC(kernel=kernel, gamma=0.5, probability=True).fit(X, [0, 0, 1, 1, 2, 2], [0, 0, 1, 1, 1, 1])
    assert model.predict(X)[2:].tolist() == [1, 1, 2, 2]
    assert model.decision_function(X).argmax(axis=1).tolist() == model.predict(X).tolist()
    assert model.predict_proba(X)[:, 0].max() < 1e-6


@pytest.mark.parametrize("n", [100, 3000])
@pytest.mark.parametrize("nu", [1e-5, 0.01, 0.05, 1])
def test_one_class_flags_at_most_its_share(nu, n):
    X = np.random.default_rng(0).normal(size=(n, 5))
    model = OneClassSVM(nu=nu).fit(X)
    assert_certified(model, X)
    assert np.mean(model.predict(X) == -1) <= nu
    assert model.dual_coef_.sum() == pytest.approx(nu * n)


def test_one_class_on_identical_rows():
    X = np.full((10, 3), 0.7)
    assert (OneClassSVM().fit_predict(X) == 1).all()


@needs_shared_data
def test_regression_on_dollars():
    data = load("cadata").standardised()
    assert_certified(SVR(C=1e6).fit(data.X, data.y), data.X, data.y)
