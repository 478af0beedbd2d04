"""Weighted moments against NumPy's on repeated rows."""

import numpy as np
import pytest
from scipy import sparse

from widemargin.training.data.statistics import column_moments, entry_moments


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("moments", "axis"), [(entry_moments, None), (column_moments, 0)])
def test_a_weight_counts_as_that_many_copies(storage, moments, axis):
    rng = np.random.default_rng(0)
    X, copies = rng.normal(3, 2, (50, 7)) * (rng.random((50, 7)) < 0.6), rng.integers(4, size=50)
    repeated = X.repeat(copies, axis=0)
    mean, variance = moments(storage(X), copies / copies.sum())
    np.testing.assert_allclose(mean, repeated.mean(axis), rtol=1e-12)
    np.testing.assert_allclose(variance, repeated.var(axis), rtol=1e-12)


def test_constant_entries_have_no_variance_at_all():
    assert entry_moments(np.full((30, 7), 1e9 + 0.1), np.full(30, 1 / 30)) == (1e9 + 0.1, 0.0)
