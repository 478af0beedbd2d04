import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from widemargin.operators.features.gram import gram_of_rows
from widemargin.operators.features.storage import prepare
from widemargin.runtime.threads import Threads


def data(storage):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, 40))
    if storage in ("mostly zeros", "sparse"):
        X *= rng.random(X.shape) < 0.1
    X[:, 3] += 1e4
    return {"float32": X.astype(np.float32), "sparse": sparse.csr_array(X)}.get(storage, X)


def products(features, w, factors):
    lower = np.tril(features.gram(factors))
    return features.scores(w), features.combine(factors), lower, features.squared_norms, features.squares(factors)


@pytest.mark.parametrize("storage", ["float64", "float32", "mostly zeros", "sparse"])
def test_products_match_numpy_and_ignore_the_thread_count(storage):
    X, rng = data(storage), np.random.default_rng(1)
    rows = rng.permutation(X.shape[0])[:25_000]
    w, factors = rng.normal(size=41), rng.normal(size=len(rows)) * (rng.random(len(rows)) < 0.9)
    with Threads(1) as one, Threads(3) as three:
        features = prepare(X, one, 2.0, True, rows)
        serial, threaded = products(features, w, factors), products(prepare(X, three, 2.0, True, rows), w, factors)
    assert features.is_sparse == (storage in ("mostly zeros", "sparse"))
    assert features.centre[3] == pytest.approx(1e4, abs=1)
    given = (X.toarray() if sparse.issparse(X) else X.astype(np.float64))[rows]
    A = np.column_stack([given - features.centre, np.full(len(rows), 2.0)])
    expected = A @ w, factors @ A, np.tril(A.T * factors @ A), (A[:, :-1] ** 2).sum(axis=1), factors @ A**2
    for ours, again, theirs in zip(serial, threaded, expected, strict=True):
        assert_allclose(ours, theirs, atol=1e-9)
        assert_array_equal(ours, again)
    weights, intercept = features.to_model(w)
    assert_allclose(given @ weights + intercept, A @ w, atol=1e-9)
    assert_allclose(features.from_model(weights, intercept), w, atol=1e-9)


def test_dense_rows_are_not_copied():
    X = data("float32")
    assert np.shares_memory(prepare(X, Threads(), 1.0, True).storage[0], X)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.float32, np.float64])
@pytest.mark.parametrize("values", [(1,), (1, 2, 100)])
@pytest.mark.parametrize("density", [0.05, 0.6])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_every_type_of_row_gives_the_same_products(dtype, values, density, storage):
    rng = np.random.default_rng(0)
    X = (rng.choice(values, (700, 77)) * (rng.random((700, 77)) < density)).astype(dtype)
    features = prepare(storage(X), Threads(), 1.0, True)
    A = np.column_stack([X - features.centre, np.ones(700)])
    W, factors = rng.normal(size=(7, 78)), rng.normal(size=700)
    assert_allclose(features.scores_on_planes(W), W @ A.T, atol=1e-9)
    assert_allclose(features.combine(factors), factors @ A, atol=1e-9)
    assert_allclose(np.tril(features.gram(factors)), np.tril(A.T * factors @ A), atol=1e-7)
    assert_allclose(gram_of_rows(features), A[:, :-1] @ A[:, :-1].T)
    assert (len(features.storage[0]) == 0) == (values == (1,) and features.is_sparse)
