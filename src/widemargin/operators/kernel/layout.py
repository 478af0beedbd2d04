"""Rows as the compiled loops read them: a dense part of common features and a sparse part of rare ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from widemargin.operators.compression import compressed
from widemargin.runtime.arrays import Array, Indices, Matrix, Vector, frozen
from widemargin.runtime.sizes import CENTRE_SAMPLE
from widemargin.runtime.threads import Threads

# A feature costs less in a panel than in an inverted list once about this share of the rows has it.
_COMMON_SHARE = 0.04
# The dense part may be as large as the sparse data itself, or this many values.
_FREE_DENSE_VALUES = 2**24
_LOOKUP_TABLE_UP_TO = 2**24
_LEAST_CENTRE_SAMPLE = 15


@dataclass(frozen=True)
class SplitRows:
    dense: Array
    sparse_part: Any = None
    """A CSR array, or None. In rows for prediction its last column gathers the features that no model row has."""


@dataclass(frozen=True)
class FeatureSplit:
    """Which features go where. Dense data has no sparse part."""

    features: Indices | None = None
    """The features in use, sorted."""
    places: Indices | None = None
    """Each one's place: the dense part comes first."""
    dense_width: int = 0

    @staticmethod
    def of(X: Matrix, all_dense: bool = False) -> "FeatureSplit":
        """`all_dense` is followed only where the dense part stays within its memory allowance."""
        if not sparse.issparse(X):
            return FeatureSplit()
        if X.shape[1] <= _LOOKUP_TABLE_UP_TO:
            counts = np.bincount(X.indices, minlength=X.shape[1])
            features = np.flatnonzero(counts)
            counts = counts[features]
        else:
            features, counts = np.unique(X.indices, return_counts=True)
        return FeatureSplit.counted(features, counts, X.shape[0], all_dense)

    @staticmethod
    def counted(features: Indices, counts: Indices, rows: int, all_dense: bool) -> "FeatureSplit":
        """For sparse rows, of which `counts` have each of the `features`."""
        common = len(features) if all_dense else np.count_nonzero(counts >= _COMMON_SHARE * rows)
        width = min(int(common), max(int(counts.sum()), _FREE_DENSE_VALUES) // rows)
        is_dense = np.zeros(len(features), bool)
        is_dense[np.argpartition(-counts, width - 1)[:width] if width else []] = True
        return FeatureSplit(features, np.where(is_dense, np.cumsum(is_dense), width + np.cumsum(~is_dense)) - 1, width)

    def arrange(self, X: Matrix, threads: Threads) -> SplitRows:
        """Split rows of either storage."""
        if self.features is None or self.places is None:
            return SplitRows(frozen(X.toarray() if sparse.issparse(X) else X))
        X = compressed(X, threads)
        count, places = X.shape[0], _look_up(self.features, self.places, X.indices, X.shape[1])
        is_dense, dense = places < self.dense_width, np.zeros((count, self.dense_width))
        cells = np.arange(count) * self.dense_width
        dense.ravel()[(cells.repeat(X.indptr[1:] - X.indptr[:-1]) + places)[is_dense]] = X.data[is_dense]
        if not len(rare := (~is_dense & (X.data != 0)).nonzero()[0]):
            return SplitRows(frozen(dense))
        arrays = X.data[rare].astype(np.float64), places[rare] - self.dense_width, rare.searchsorted(X.indptr)
        return SplitRows(
            frozen(dense), sparse.csr_array(arrays, shape=(count, len(self.places) - self.dense_width + 1))
        )


def _look_up(features: Indices, places: Indices, indices: Array, width: int) -> Indices:
    """The place of each index, or one past the last place if it is not among the features."""
    if not len(features):
        return np.zeros(len(indices), np.int64)
    if width <= min(_LOOKUP_TABLE_UP_TO, 50 * len(indices)):
        table = np.full(width, len(places))
        table[features] = places
        return table[indices]
    found = np.minimum(features.searchsorted(indices), len(features) - 1)
    return np.where(features[found] == indices, places[found], len(places))


def typical_row(dense: Array) -> Vector:
    """A centre that keeps products small and zeros many: each column's median, or 0 where that is more common."""
    size = min(CENTRE_SAMPLE, max(_LEAST_CENTRE_SAMPLE, len(dense) // 4))
    sample = np.sort(dense[:: max(1, len(dense) // size)], axis=0)
    median = sample[len(sample) // 2]
    zeros = (sample == 0).sum(axis=0)
    keep_zero = (zeros > len(sample) // 10) & (zeros >= (sample == median).sum(axis=0))
    return np.where(keep_zero, 0.0, median).astype(np.float64)
