"""scikit-learn's estimator checks, for every kernel estimator."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog
from sklearn.utils.estimator_checks import estimator_checks_generator, parametrize_with_checks

from widemargin import SVC, SVCCV, SVR, SVRCV, MaxMarginClassifier, NotSeparableError, NuSVC, NuSVR, OneClassSVM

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


# One check sets max_iter=1000, which a hard margin on overlapping blobs rightly reports as too few.
@pytest.mark.filterwarnings("ignore:Solver terminated early")
@parametrize_with_checks([NuSVC(), MaxMarginClassifier(), MaxMarginClassifier(kernel="rbf")])
def test_estimator_checks_where_a_model_may_not_exist(estimator, check, monkeypatch):
    """A check passes, or stops at the documented error on data for which the model truly does not exist."""
    fit, calls = type(estimator)._prepare, []
    monkeypatch.setattr(type(estimator), "_prepare", lambda *given: (calls.append(given), fit(*given))[1])
    try:
        check(estimator)
    except (ValueError, AssertionError) as failure:
        error = failure.__cause__ or failure.__context__ or failure  # Some checks wrap the error.
        model, X, y, weights, _ = calls[-1]
        y, weights = np.asarray(y).ravel(), None if weights is None else np.asarray(weights)
        if isinstance(error, NotSeparableError):
            _assert_proof(model, X, y, error.rows)
        elif "nu is infeasible" in str(error):
            _assert_nu_too_large(model, y, weights)
        else:
            raise


def _assert_proof(model, X, y, rows):
    X = (X.toarray() if sparse.issparse(X) else np.asarray(X, dtype=float))[rows]
    signs = np.where(y[rows] == y[rows[0]], 1.0, -1.0)
    if model.kernel == "linear":
        assert (
            linprog(
                np.zeros(X.shape[1] + 1),
                -signs[:, None] * np.c_[X, np.ones(len(X))],
                -np.ones(len(X)),
                bounds=(None, None),
            ).status
            == 2
        )
    else:  # Rows that the kernel cannot tell apart in float64.
        matrix = np.exp(-((X[:, None] - X) ** 2).sum(axis=2) / (X.shape[1] * X.var() or 1))
        assert np.linalg.eigvalsh(matrix)[0] < 1e-12


def _assert_nu_too_large(model, y, weights):
    classes, labels = np.unique(y, return_inverse=True)
    factors = [(model.class_weight or {}).get(label, 1) for label in classes.tolist()]
    totals = np.bincount(labels, weights) * factors
    totals = totals[totals > 0]
    assert model.nu > 2 * totals.min() / (totals.min() + totals.max())


def test_a_search_with_no_grid_passes_the_weight_checks():
    checks = [pair for pair in estimator_checks_generator(SVCCV()) if "equivalence" in pair[1].func.__name__]
    assert checks
    for estimator, check in checks:
        check(estimator)
