import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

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
