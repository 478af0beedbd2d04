import numpy as np
import pytest
from scipy import sparse

from widemargin.tables.folds import first_copies, make_folds, sample_rows


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_identical_rows_share_a_fold(storage):
    rng = np.random.default_rng(0)
    values, strata = rng.integers(4, size=(300, 3)).astype(float), rng.integers(3, size=300)
    folds = make_folds(first_copies(storage(values)), strata, seed=0)
    assert sorted(np.concatenate([held_out for _, held_out in folds])) == list(range(300))
    for training, held_out in folds:
        assert not set(map(tuple, values[training])) & set(map(tuple, values[held_out]))
        assert 40 < len(held_out) < 80


def test_blanks_and_signed_zeros_are_identical():
    assert first_copies(np.array([[np.nan, 0.0], [1, 0], [-np.nan, -0.0]])).tolist() == [0, 1, 0]


def test_a_sample_keeps_proportions_and_rare_classes():
    strata = np.repeat([0, 1, 2], [7000, 2997, 3])
    assert np.bincount(strata[sample_rows(strata, 100)]).tolist() == [70, 30, 3]
