"""Rows of small counts, which are read as lists, against the float64 matrix."""

import numpy as np
import pytest
from scipy import sparse

from tests.operators.kernel.test_kernel import assert_matches
from tests.oracles.kernel_check import gram
from tests.samples import assert_certified
from widemargin import SVC, SVR, OneClassSVM
from widemargin.operators.compression import compressed
from widemargin.operators.kernel.computed import ComputedKernel
from widemargin.operators.kernel.functions import FUNCTIONS
from widemargin.operators.kernel.prepared import Prepared
from widemargin.runtime.threads import Threads


def bits(rows=300, features=700, share=0.03):
    X = (np.random.default_rng(0).random((rows, features)) < share).astype(np.uint8)
    X[[3, 4]] = 0
    return X


def prepared(X, name, gamma=0.002):
    return Prepared(X, FUNCTIONS[name](gamma, 0.5, 3), Threads(), allow_counts=True)


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("share", [0.03, 0.9])  # Over 255 shared ones would overflow a byte.
def test_bits_give_every_kernel(name, share):
    X = bits(share=share)
    data = prepared(X, name)
    assert data.own.counts is not None
    for kernel in (fast := ComputedKernel(data, Threads())), fast.in_float64():
        assert_matches(kernel, gram(X * 1.0, X * 1.0, name, 0.002, 0.5))


@pytest.mark.parametrize("name", ["rbf", "tanimoto", "laplacian"])
@pytest.mark.parametrize("store", [np.asarray, lambda X: sparse.csr_array(X, dtype=np.float32)])
def test_larger_counts_are_listed_for_kernels_of_products(name, store):
    X = bits(share=0.3) * np.random.default_rng(1).integers(1, 4, (300, 700), np.uint8)
    X[[7, 200], :2] = 255
    data = prepared(store(X), name, 1e-5)
    assert (data.own.counts is not None) == (name != "laplacian")
    assert_matches(ComputedKernel(data, Threads()), gram(X * 1.0, X * 1.0, name, 1e-5))


@pytest.mark.parametrize("stray", [0.5, -1, 256])
def test_one_value_that_is_no_count_is_found(stray):
    X = bits() * 1.0
    X[101, 650] = stray
    assert prepared(X, "rbf").own.counts is None


@pytest.mark.parametrize("kernel", ["rbf", "tanimoto", "laplacian"])
def test_a_model_of_bits_scores_any_rows(kernel):
    X = bits(900)
    model = SVC(kernel=kernel, gamma=0.02).fit(X, y := X[:, :40].any(axis=1))
    assert_certified(model, X, y)
    new = X[:40] * 1.0
    new[::3] *= np.random.default_rng(2).choice([0.5, -1, 2, 300], (14, 1))
    expected = gram(new, model.support_vectors_, kernel, 0.02) @ model.dual_coef_[0] + model.intercept_
    scores = model.decision_function(new)
    np.testing.assert_allclose(scores, expected, atol=1e-3)
    assert np.array_equal(model.decision_function(sparse.csr_array(new)), scores)
    assert [model.decision_function(new[[row]])[0] for row in range(4)] == scores[:4].tolist()


@pytest.mark.parametrize("model", [SVC(C=10), SVR(), OneClassSVM(nu=0.3), SVC(kernel="tanimoto")], ids=repr)
def test_every_storage_of_fingerprints_gives_the_same_model(model):
    X = bits(2300, 1024)
    y = X[:, :30].sum(axis=1).clip(0, 2)
    assert_certified(model.fit(X, y), X, y)
    expected = model.dual_coef_
    for rows in X.astype(bool), X.astype(np.float32), sparse.csr_matrix(X):
        assert np.array_equal(sparse.csr_array(model.fit(rows, y).dual_coef_).toarray(), expected)


def test_tanimoto_is_shared_over_either():
    rows = np.array([[1, 1, 0, 0], [0, 1, 1, 1], [0, 0, 0, 0], [0, 0, 0, 0]], np.float64)
    expected = [[1, 0.25, 0, 0], [0.25, 1, 0, 0], [0, 0, 1, 1], [0, 0, 1, 1]]
    for scale in 1.0, 1e-30, 1e30:
        kernel = ComputedKernel(prepared(scale * rows, "tanimoto"), Threads())
        np.testing.assert_allclose(kernel.block(np.arange(4))[:, :4], expected, atol=1e-7)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.float32, np.float64])
@pytest.mark.parametrize("features", [1, 63, 64, 200])
def test_compression_is_scipy_s(dtype, features):
    X = (np.random.default_rng(0).integers(-2, 3, (50, features)) * bits(50, features, 0.4)).astype(dtype)
    ours, theirs = compressed(X, Threads()), sparse.csr_array(X)
    for name in "data", "indices", "indptr":
        assert np.array_equal(getattr(ours, name), getattr(theirs, name))
