"""scikit-learn's estimator checks, for every kernel estimator."""

import functools
from itertools import combinations

import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.utils.estimator_checks import estimator_checks_generator, parametrize_with_checks

from tests.oracles.kernel_check import dense
from widemargin import (
    SVC,
    SVCCV,
    SVR,
    SVRCV,
    BudgetSVC,
    MaxMarginClassifier,
    NotSeparableError,
    NuSVC,
    NuSVR,
    OneClassSVM,
)

GRID = {"Cs": [0.5, 8], "gammas": ["scale"], "cv": 3}


@parametrize_with_checks(
    [
        SVC(),
        SVC(probability=True, class_weight="balanced"),
        SVC(kernel="precomputed"),
        SVR(),
        NuSVR(),
        OneClassSVM(),
        SVCCV(**GRID),
        SVRCV(**GRID),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@parametrize_with_checks([NuSVC(), MaxMarginClassifier(), BudgetSVC()])
def test_estimator_checks_where_a_model_may_not_exist(estimator, check, monkeypatch):
    """A check passes, or stops at the documented error on data for which the model truly does not exist."""
    fit, calls = type(estimator).fit, []

    @functools.wraps(fit)
    def recording_fit(model, X, y, sample_weight=None):
        calls.append((model, X, y, sample_weight))
        return fit(model, X, y, sample_weight)

    monkeypatch.setattr(type(estimator), "fit", recording_fit)
    try:
        check(estimator)
    except (ValueError, AssertionError) as failure:
        error = failure.__cause__ or failure.__context__ or failure  # Some checks wrap the error.
        model, X, y, weights = calls[-1]
        y, weights = np.asarray(y).ravel(), None if weights is None else np.asarray(weights)
        if isinstance(error, NotSeparableError):
            _assert_proof(X, y, error.rows)
        elif "nu is infeasible" in str(error):
            _assert_nu_too_large(model, y, weights)
        elif "solvable range is empty" in str(error):
            _assert_nothing_beats_a_constant(model, X, y, weights)
        else:
            raise


def _least_slack(X, signs, weights):
    constraints = np.c_[-signs[:, None] * np.c_[X, np.ones(len(X))], -np.eye(len(X))]
    bounds = [(None, None)] * (X.shape[1] + 1) + [(0, None)] * len(X)
    return linprog(np.r_[np.zeros(X.shape[1] + 1), weights], constraints, -np.ones(len(X)), bounds=bounds).fun


def _assert_proof(X, y, rows):
    signs = np.where(y[rows] == y[rows[0]], 1.0, -1.0)
    assert _least_slack(dense(X).astype(float)[rows], signs, np.ones(len(rows))) > 1  # Two rows in conflict cost 2.


def _row_weights(model, y, weights):
    return np.array([(model.class_weight or {}).get(label, 1) for label in y.tolist()]) * (
        1 if weights is None else weights
    )


def _assert_nothing_beats_a_constant(model, X, y, weights):
    X, weights, shares = dense(X).astype(float), _row_weights(model, y, weights), []
    for first, second in combinations(np.unique(y[weights > 0]), 2):
        rows = (y == first) | (y == second)
        constant = 2 * min(weights[y == first].sum(), weights[y == second].sum())
        shares.append(_least_slack(X[rows], np.where(y[rows] == first, 1.0, -1.0), weights[rows] / constant))
    assert max(shares) == pytest.approx(1, abs=1e-5)


def _assert_nu_too_large(model, y, weights):
    totals = np.bincount(np.unique(y, return_inverse=True)[1], _row_weights(model, y, weights))
    totals = totals[totals > 0]
    assert model.nu > 2 * totals.min() / (totals.min() + totals.max())


def test_a_search_with_no_grid_passes_the_weight_checks():
    checks = [pair for pair in estimator_checks_generator(SVCCV()) if "equivalence" in pair[1].func.__name__]
    assert checks
    for estimator, check in checks:
        check(estimator)
