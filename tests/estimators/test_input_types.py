"""Rows of small types give the models that their float64 values do, without such a copy."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import widemargin
from widemargin import SVC, SVCCV, SVR, BudgetSVC, LinearSVC, LinearSVR, NuSVC, OneClassSVM

TYPES = bool, np.uint8, np.int8, np.int16, np.float16, np.float32


def rows_of(dtype, rows, features):
    rng = np.random.default_rng(0)
    low, high = {bool: (0, 2), np.uint8: (0, 256)}.get(dtype, (-128, 128))
    X = rng.integers(low, high, (rows, features)).astype(dtype)
    scores = X[:, :5].astype(float) @ rng.normal(size=5)
    return X, (scores + 0.3 * scores.std() * rng.normal(size=rows) > np.median(scores)).astype(int)


def scores_of(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    "model",
    [
        SVC(probability=True),
        SVC(kernel="linear", C=0.01),
        SVC(kernel="laplacian"),
        NuSVC(kernel="linear", nu=0.7),
        SVR(kernel="tanimoto"),
        OneClassSVM(),
        BudgetSVC(budget=150),
        SVCCV(Cs=[1], gammas=1, cv=2),
        LinearSVC(),
        LinearSVR(C=0.01),
    ],
    ids=repr,
)
def test_the_type_of_the_rows_changes_no_model(model, dtype):
    X, y = rows_of(dtype, 300, 12)
    expected = scores_of(clone(model).fit(X.astype(np.float64), y), X.astype(np.float64))
    np.testing.assert_allclose(scores_of(model.fit(X, y), X), expected, atol=1e-5)
    frame = pd.DataFrame(X).add_prefix("x")
    np.testing.assert_allclose(scores_of(model.fit(frame, y), frame), expected, atol=1e-5)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int8, np.float32])
@pytest.mark.parametrize("model", [SVC(cache_size=1, n_jobs=1), SVC(kernel="linear", n_jobs=1), LinearSVC()], ids=repr)
def test_no_float64_copy_is_made(model, dtype):
    X, y = rows_of(dtype, 40_000, 300)
    X[:, 5:150] = X[:, :1]  # Few support vectors, so that the model itself is small.
    y = X[:, 0] > np.mean(X[:, 0])
    model.fit(X, y).predict(X)  # Compiling takes memory too.
    tracemalloc.start()
    model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * X.size


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32])
def test_support_vectors_read_as_float64_and_are_saved_as_given(dtype, tmp_path):
    X, y = rows_of(dtype, 300, 200)
    model = SVC().fit(X, y)
    assert model.support_vectors_.dtype == np.float64
    assert np.array_equal(model.support_vectors_, X[model.support_])
    widemargin.save(model, path := tmp_path / "model.wm")
    assert path.stat().st_size < 0.6 * model.support_vectors_.nbytes
    for copy in widemargin.load(path), pickle.loads(pickle.dumps(model)):
        assert np.array_equal(copy.decision_function(X), model.decision_function(X))
    model.support_vectors_ = 0 * model.support_vectors_
    assert np.ptp(model.decision_function(np.eye(200))) < 1e-9


def test_a_precomputed_matrix_of_bytes():
    X, y = rows_of(bool, 100, 12)
    matrix = X.astype(np.uint8) @ X.T
    expected = SVC(kernel="linear").fit(X, y).decision_function(X)
    np.testing.assert_allclose(SVC(kernel="precomputed").fit(matrix, y).decision_function(matrix), expected, atol=1e-6)
