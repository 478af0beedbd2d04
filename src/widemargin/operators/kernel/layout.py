"""Rows as the compiled loops read them: a dense head of common features and a sparse tail of rare ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from widemargin.runtime.arrays import Array, Indices, Matrix, Vector, frozen

# A feature costs less in a panel than in an inverted list once about this share of the rows has it.
_COMMON_SHARE = 0.04
# The head may be as large as the sparse data itself, or this many values.
_FREE_HEAD_VALUES = 2**24
_LOOKUP_TABLE_UP_TO = 2**24
_LEAST_CENTRE_SAMPLE, _CENTRE_SAMPLE = 15, 127


@dataclass(frozen=True)
class Rows:
    head: Array
    tail: Any = None
    """A CSR array, or None. In rows for prediction its last column gathers the features that no model row has."""


@dataclass(frozen=True)
class Layout:
    """Which features go where. Dense data is all head."""

    features: Indices | None = None
    """The features in use, sorted."""
    places: Indices | None = None
    """Each one's place: the head comes first."""
    head_width: int = 0

    @staticmethod
    def of(X: Matrix, all_in_head: bool = False) -> "Layout":
        """`all_in_head` is followed only where the head stays within its memory allowance."""
        if not sparse.issparse(X):
            return Layout()
        if X.shape[1] <= _LOOKUP_TABLE_UP_TO:
            counts = np.bincount(X.indices, minlength=X.shape[1])
            features = np.flatnonzero(counts)
            counts = counts[features]
        else:
            features, counts = np.unique(X.indices, return_counts=True)
        return Layout.counted(features, counts, X.shape[0], all_in_head)

    @staticmethod
    def counted(features: Indices, counts: Indices, rows: int, all_in_head: bool) -> "Layout":
        """For sparse rows, of which `counts` have each of the `features`."""
        common = len(features) if all_in_head else np.count_nonzero(counts >= _COMMON_SHARE * rows)
        width = min(int(common), max(int(counts.sum()), _FREE_HEAD_VALUES) // rows)
        in_head = np.zeros(len(features), bool)
        in_head[np.argpartition(-counts, width - 1)[:width] if width else []] = True
        return Layout(features, np.where(in_head, np.cumsum(in_head), width + np.cumsum(~in_head)) - 1, width)

    def arrange(self, X: Matrix) -> Rows:
        """Split rows of either storage."""
        if self.features is None or self.places is None:
            return Rows(frozen(X.toarray() if sparse.issparse(X) else X))
        X = X if sparse.issparse(X) and X.format == "csr" else sparse.csr_array(X)
        count, places = X.shape[0], _look_up(self.features, self.places, X.indices, X.shape[1])
        in_head, head = places < self.head_width, np.zeros((count, self.head_width))
        cells = np.arange(count) * self.head_width
        head.ravel()[(cells.repeat(X.indptr[1:] - X.indptr[:-1]) + places)[in_head]] = X.data[in_head]
        if not len(rare := (~in_head & (X.data != 0)).nonzero()[0]):
            return Rows(frozen(head))
        arrays = X.data[rare].astype(np.float64), places[rare] - self.head_width, rare.searchsorted(X.indptr)
        return Rows(frozen(head), sparse.csr_array(arrays, shape=(count, len(self.places) - self.head_width + 1)))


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


def typical_row(head: Array) -> Vector:
    """A centre that keeps products small and zeros many: each column's median, or 0 where that is more common."""
    size = min(_CENTRE_SAMPLE, max(_LEAST_CENTRE_SAMPLE, len(head) // 4))
    sample = np.sort(head[:: max(1, len(head) // size)], axis=0)
    median = sample[len(sample) // 2]
    zeros = (sample == 0).sum(axis=0)
    keep_zero = (zeros > len(sample) // 10) & (zeros >= (sample == median).sum(axis=0))
    return np.where(keep_zero, 0.0, median).astype(np.float64)
