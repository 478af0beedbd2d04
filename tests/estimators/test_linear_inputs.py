"""Rows that the linear models read as they are given: what they cost in memory, and how their faults are found."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from widemargin import LinearSVC, LinearSVR


def bits(density, rows=6000, columns=300):
    rng = np.random.default_rng(0)
    X = rng.random((rows, columns)) < density
    return X, X @ rng.normal(size=columns) + rng.normal(size=rows) > 0


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int8, np.float32])
@pytest.mark.parametrize("density", [0.05, 0.5])
@pytest.mark.parametrize("estimator", [LinearSVC, LinearSVR])
def test_narrow_types_need_no_float64_copy(dtype, density, estimator):
    given, y = bits(density)
    y = y if estimator is LinearSVC else y + given[:, :9].sum(axis=1)
    X, wide = given.astype(dtype), given.astype(np.float64)
    model, expected = estimator(C=0.01, n_jobs=1), estimator(C=0.01).fit(wide, y)
    model.fit(X, y).predict(X)  # Compiling allocates too.
    tracemalloc.start()
    predicted = model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < wide.nbytes
    assert_allclose(model.coef_, expected.coef_, atol=1e-8)
    assert_allclose(predicted, expected.predict(wide), atol=1e-8)


@pytest.mark.parametrize(("fault", "message"), [(np.nan, "NaN"), (np.inf, "infinity")])
@pytest.mark.parametrize("density", [0.05, 0.5])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("place", [(0, 0), (777, 299), (slice(None), 5)])
@pytest.mark.parametrize("weight", [0, 1])
def test_a_value_that_is_not_finite_is_named(fault, message, density, storage, place, weight):
    X, y = bits(density, rows=1000)
    X, weights = X.astype(np.float64), np.ones(1000)
    X[place], weights[777] = fault, weight
    model = LinearSVC()
    with pytest.raises(ValueError, match=message):
        model.fit(storage(X), y, weights)
    assert not hasattr(model, "n_features_in_")


def test_unsorted_and_repeated_columns_are_summed_and_others_refused():
    X, y = bits(0.05, rows=1000)
    X = sparse.csr_array(X, dtype=np.float64)
    repeated = sparse.csr_array((np.repeat(X.data / 2, 2), np.repeat(X.indices, 2), 2 * X.indptr), shape=X.shape)
    assert_array_equal(LinearSVC().fit(repeated, y).coef_, LinearSVC().fit(X, y).coef_)
    for column in -1, 300:
        X.indices[X.indptr[500] - (column > 0)] = column
        with pytest.raises(ValueError, match="ind"):
            LinearSVC().fit(X, y)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize("scale", [1e-45, 1.0, 1e36])
def test_winners_among_many_classes_are_those_of_float64(dtype, scale):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 200, (3000, 100)).astype(dtype)
    model = LinearSVC().fit(X[:100], np.arange(100) % 20)
    # Half of the hyperplanes differ from the other half by less than float32 resolves.
    model.coef_ = scale * (np.tile(rng.normal(size=(10, 100)), (2, 1)) + 1e-8 * rng.normal(size=(20, 100)))
    model.coef_[:5] *= 2
    model.intercept_ = np.zeros(20)
    assert_array_equal(model.predict(X), (X.astype(np.float64) @ model.coef_.T).argmax(axis=1))
    if dtype == np.float32:
        X[1234, 7] = np.nan
        with pytest.raises(ValueError, match="NaN"):
            model.predict(X)
