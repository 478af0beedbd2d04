"""Rows with far more features than rows, whose Gram matrix is kept whole."""

import numpy as np
import pytest

from tests.oracles.kernel_check import gram
from tests.samples import assert_certified, clusters
from widemargin import SVC, SVCCV, SVR, NuSVC, OneClassSVM
from widemargin.model.kernel_choice import KernelChoice
from widemargin.operators.kernel.wide import WideKernel
from widemargin.runtime.threads import Threads
from widemargin.training.data.local import LocalData


def operator(X, name, gamma=1e-4, budget=2**26):
    return LocalData(X).kernel(KernelChoice(name, gamma, 0.5, 3), Threads(), budget, False)


@pytest.mark.parametrize("name", ["linear", "rbf", "poly", "sigmoid", "tanimoto"])
def test_the_kept_matrix_is_the_kernel_s(name):
    X = clusters(70, d=3000)[0].astype(np.float32)
    kernel, rows = operator(X, name), np.arange(70)[::-2]
    assert isinstance(kernel, WideKernel)
    expected = gram(*[X[rows].astype(np.float64)] * 2, name, 1e-4, 0.5)
    np.testing.assert_allclose(kernel.block(rows)[:, :35], expected, rtol=1e-11, atol=1e-11)
    np.testing.assert_allclose(kernel.diagonal(rows), expected.diagonal(), rtol=1e-11)


def test_it_is_not_kept_without_room_or_where_products_would_cancel():
    X = clusters(70, d=3000)[0]
    assert not isinstance(operator(X, "rbf", budget=1000), WideKernel)
    assert not isinstance(operator(X, "rbf", gamma=1e3), WideKernel)
    assert not isinstance(operator(X, "laplacian"), WideKernel)


@pytest.mark.parametrize("model", [SVC(), SVC(kernel="linear"), NuSVC(), SVR(), OneClassSVM()], ids=repr)
@pytest.mark.parametrize("shift", [0, 1e6])
def test_wide_fits_are_certified(model, shift):
    X, y = clusters(60, d=2000)
    assert_certified(model.fit(X + shift, y), X + shift, y)


def test_folds_and_probabilities_of_wide_rows():
    X, y = clusters(60, d=2000)
    search = SVCCV(kernel="linear", Cs=[1], probability=True).fit(X[:45] + 100, y[:45])
    assert search.best_score_ == 1
    assert np.array_equal(search.predict_proba(X[45:] + 100).argmax(axis=1), y[45:])
