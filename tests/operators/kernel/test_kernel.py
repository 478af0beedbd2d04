"""Every kernel operator against the same float64 matrix."""

import numpy as np
import pytest
from scipy import sparse

from tests.oracles.kernel_check import gram
from widemargin.operators.kernel import pruning
from widemargin.operators.kernel.computed import ComputedKernel
from widemargin.operators.kernel.encodings.floats import Floats
from widemargin.operators.kernel.encodings.int16 import Int16
from widemargin.operators.kernel.expansion import Expansion
from widemargin.operators.kernel.functions import FUNCTIONS
from widemargin.operators.kernel.precomputed import CalledKernel, StoredKernel
from widemargin.operators.kernel.prepared import Prepared
from widemargin.operators.protocol import ROUNDING
from widemargin.runtime.simd import HAS_PAIR_PRODUCTS
from widemargin.runtime.threads import Threads

PARAMETERS = (0.07, 0.5, 3)


def rows_of(kind, count=300):
    rng = np.random.default_rng(0)
    if kind == "sparse":  # Some common features and many rare ones.
        shares = np.r_[np.full(5, 0.7), np.full(400, 0.01)]
        return sparse.csr_array(rng.random((count, 405)) * (rng.random((count, 405)) < shares))
    X = rng.random((count, 200 if kind == "wide" else 7))
    return X * (X > 0.3)


def computed(X, name, threads, parameters=PARAMETERS):
    return ComputedKernel(Prepared(X, FUNCTIONS[name](*parameters), threads), threads)


def on_gpu(X, name, threads, parameters=PARAMETERS):
    from widemargin.operators.gpu.kernel import GpuKernel

    return GpuKernel.of(Prepared(X, FUNCTIONS[name](*parameters), threads), "cuda", threads)


def expansion_on_gpu(*given):
    from widemargin.operators.gpu.expansion import GpuExpansion

    return GpuExpansion(*given, "cuda")


@pytest.fixture(params=[computed, pytest.param(on_gpu, marks=pytest.mark.gpu)])
def make_kernel(request):
    """A function of (X, kernel name, threads) for each operator that computes from features."""
    return request.param


def assert_matches(kernel, matrix, slack=1.0):
    rng, count = np.random.default_rng(1), len(matrix)
    rows, columns = rng.permutation(count)[: count - 37], rng.permutation(count)[: count // 2 + 1]
    weights, (row_scales, column_scales) = rng.normal(size=len(columns)), kernel.rounding_scales()
    unit = slack * ROUNDING[kernel.dtype.itemsize]
    error = np.abs(kernel.restrict(rows)(columns, weights) - matrix[np.ix_(rows, columns)] @ weights)
    assert (error <= 4 * unit * row_scales[rows] * np.linalg.norm(weights * column_scales[columns])).all()
    block = kernel.block(rows)
    error = np.abs(block[:, : len(rows)] - matrix[np.ix_(rows, rows)])
    assert (error <= 4 * unit * np.outer(row_scales[rows], column_scales[rows]) + 1e-300).all()
    assert np.isfinite(block).all()
    error = np.abs(kernel.diagonal(rows) - matrix.diagonal()[rows])
    assert (error <= 16 * ROUNDING[8] * row_scales[rows] * column_scales[rows]).all()
    assert not kernel.restrict(rows)(columns[:0], weights[:0]).any()


@pytest.mark.parametrize("kind", ["narrow", "wide", "sparse"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_are_within_the_rounding_estimate(make_kernel, name, kind):
    X = rows_of(kind)
    kernel, matrix = make_kernel(X, name, Threads()), gram(X, X, name, *PARAMETERS)
    assert kernel.dtype == np.float32
    assert_matches(kernel, matrix)
    assert_matches(kernel.in_float64(), matrix, slack=4)  # The reference rounds too.


@pytest.mark.parametrize("name", ["rbf", "poly"])
@pytest.mark.parametrize("stray", [0.0, 1e-4, 1e4])
def test_pixels_with_and_without_a_value_between_their_steps(make_kernel, name, stray):
    X = (255 * rows_of("wide")[:, :199]).round() / 255
    X[1, 5] += stray * (name == "rbf" or stray < 1) / 10
    assert_matches(make_kernel(X, name, Threads()), gram(X, X, name, *PARAMETERS))


@pytest.mark.skipif(not HAS_PAIR_PRODUCTS, reason="needs x86")
@pytest.mark.parametrize(
    ("name", "stray", "dtype", "expected"),
    [("rbf", 0, "f4", Int16), ("rbf", 0.3, "f4", Floats), ("rbf", 0, "f8", Floats), ("laplacian", 0, "f4", Floats)],
)
def test_only_float32_products_of_whole_steps_are_encoded_as_integers(name, stray, dtype, expected):
    X = (16 * rows_of("wide")).round()
    X[1, 5] += stray  # In a row that the sample leaves out.
    encoding, _ = Prepared(X, FUNCTIONS[name](1e-4, 0.0, 3), Threads()).encoded(np.dtype(dtype), Threads())
    assert isinstance(encoding, expected)


@pytest.mark.parametrize("degree", [0, 1, 2, 5, 6, 2**40])
def test_any_degree_takes_few_steps(make_kernel, degree):
    X = 0.3 * rows_of("narrow", 60)
    kernel = make_kernel(X, "poly", Threads(), (1.0, 0.25, degree))
    np.testing.assert_allclose(kernel.block(np.arange(60))[:, :60], (X @ X.T + 0.25) ** degree, rtol=1e-5)


def test_new_rows_between_the_steps_are_scored_exactly():
    X, weights = (16 * rows_of("wide", 800)).round(), sparse.csr_array(np.cos(np.arange(700))[:, None])
    X[750:] += 0.3
    X[740:742, 0] = 1e5, 1e30
    expansion = Expansion(X[:700], weights, FUNCTIONS["rbf"](1e-4, 0.0, 3), Threads())
    expected = gram(X[700:], X[:700], "rbf", 1e-4) @ weights
    np.testing.assert_allclose(expansion.at(X[700:], np.zeros(1), 1e-3, Threads()).T, expected, atol=2e-5)


def test_values_too_small_for_float32(make_kernel):
    X = rows_of("narrow")
    X[::2, 3] *= 1e-60
    assert_matches(make_kernel(X, "chi2", Threads()), gram(X, X, "chi2", *PARAMETERS))


def test_float32_scores_have_the_right_sign_where_terms_do_not_cancel():
    X, weights = rows_of("wide", 1000), sparse.csr_array(np.full((700, 1), 0.9))
    exact = (gram(X[700:], X[:700], "chi2", 0.01) @ weights).ravel()
    expansion = Expansion(X[:700], weights, FUNCTIONS["chi2"](0.01, 0.0, 3), Threads())
    for row in range(0, 300, 10):
        for nudge in (1e-7, -1e-7):
            assert expansion.at(X[700 + row : 701 + row], nudge - exact[[row]], None, Threads())[0, 0] * nudge > 0


def test_more_columns_than_one_batch(make_kernel):
    X = rows_of("sparse", 2300)
    assert_matches(make_kernel(X, "rbf", Threads()), gram(X, X, "rbf", *PARAMETERS))


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_far_rows_keep_their_distances(make_kernel, storage):
    X = rows_of("narrow")
    X[150:, 1] += 1e9
    assert_matches(make_kernel(storage(X), "rbf", Threads()), gram(X, X, "rbf", *PARAMETERS))


def test_given_matrices():
    X = rows_of("narrow")
    matrix = gram(X, X, "rbf", 1.0)
    for kernel in (StoredKernel(matrix, Threads()), CalledKernel(lambda a, b: matrix[np.ix_(a, b)], 300, Threads())):
        assert kernel.positive_definite
        assert_matches(kernel, matrix)
    assert not StoredKernel(gram(X, X, "sigmoid", 1.0, -1.0), Threads()).positive_definite


@pytest.mark.parametrize("kind", ["narrow", "wide", "sparse"])
@pytest.mark.parametrize("make_expansion", [Expansion, pytest.param(expansion_on_gpu, marks=pytest.mark.gpu)])
def test_expansion_scores_a_row_the_same_alone_and_in_a_batch(make_expansion, kind):
    X, intercepts = rows_of(kind, 800), np.array([0.1, -0.2, 0.0])
    weights = sparse.random_array((700, 3), density=0.5, rng=0, data_sampler=lambda size: np.cos(np.arange(size)))
    expansion = make_expansion(X[:700], weights, FUNCTIONS["rbf"](*PARAMETERS), Threads())
    batch = expansion.at(X[700:], intercepts, 1e-3, Threads())
    np.testing.assert_allclose(batch.T, gram(X[700:], X[:700], "rbf", PARAMETERS[0]) @ weights + intercepts, atol=1e-4)
    for row in (0, 57):
        assert (expansion.at(X[700 + row : 701 + row], intercepts, 1e-3, Threads())[:, 0] == batch[:, row]).all()


def far_groups(count):
    """Tight groups at the corners of a simplex, in a shuffled order."""
    rng = np.random.default_rng(3)
    return np.c_[np.eye(6)[rng.integers(6, size=count)], 0.1 * rng.normal(size=(count, 2))]


@pytest.mark.parametrize(("name", "gamma", "shift"), [("rbf", 40.0, 0), ("laplacian", 40.0, 0), ("rbf", 40.0, 1e7)])
def test_a_large_gamma_skips_far_tiles_and_loses_nothing(monkeypatch, name, gamma, shift):
    X, shares, within_reach = far_groups(3000), [], pruning.within_reach
    X[::2, -1] += shift
    monkeypatch.setattr(pruning, "within_reach", lambda *given: (shares.append(near := within_reach(*given)), near)[1])
    kernel = ComputedKernel(Prepared(X, FUNCTIONS[name](gamma, 0.0, 3), Threads()), Threads())
    matrix = np.vstack([gram(part, X, name, gamma) for part in np.array_split(X, 4)])
    assert_matches(kernel, matrix)
    assert_matches(kernel.in_float64(), matrix, slack=4)
    assert max(near.mean() for near in shares) < 0.6


@pytest.mark.parametrize("intercept", [0.0, 0.3])
@pytest.mark.parametrize("tolerance", [None, 0.0])
def test_a_pruned_expansion_keeps_the_sign_of_a_far_row(intercept, tolerance):
    X, weights = far_groups(1400), np.cos(np.arange(1200))[:, None]
    X[1300:, -1] += 2  # Every kernel value of these rows is under 1e-30.
    expansion = Expansion(X[:1200], sparse.csr_array(weights), FUNCTIONS["rbf"](40.0, 0.0, 3), Threads())
    expected = (gram(X[1200:], X[:1200], "rbf", 40.0) @ weights).ravel() + intercept
    batch = expansion.at(X[1200:], np.array([intercept]), tolerance, Threads())[0]
    np.testing.assert_allclose(batch, expected, rtol=1e-9, atol=1e-3 * (tolerance is None))
    assert (np.sign(batch) == np.sign(expected)).all()
    for row in (0, 199):
        assert expansion.at(X[[1200 + row]], np.array([intercept]), tolerance, Threads())[0, 0] == batch[row]
