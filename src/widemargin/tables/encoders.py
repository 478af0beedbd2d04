"""Values to features: fill blanks, scale numbers and give each category a column. No label is used."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from widemargin.runtime.arrays import Array, Indices, Matrix, Vector
from widemargin.runtime.state import Versioned
from widemargin.tables.schema import Schema, SparseSchema
from widemargin.tables.vocabulary import BLANK

# Features are stored sparse once categories make them this many times wider than the table.
_SPARSE_FROM = 16


def centre_and_spread(values: Array) -> tuple[Vector, Vector]:
    """Each column's mean and standard deviation (1 if it is constant), without overflow."""
    low, high = values.min(axis=0), values.max(axis=0)
    size = np.where(low == high, 1.0, np.maximum(-low, high))
    shrunk = np.where(low == high, 0.0, values / size)
    centre, spread = shrunk.mean(axis=0) * size, shrunk.std(axis=0) * size
    return np.where(low == high, low, centre), np.where(spread > 0, spread, 1.0)


@dataclass(frozen=True)
class Encoder(Versioned):
    """The features are the numbers, then a flag for each number that had blanks, then the categories."""

    sizes: Indices
    """Each column's number of categories, and 0 for numbers."""
    fill: Vector
    centre: Vector
    spread: Vector
    flagged: Indices
    slots: Indices
    """The categories that training saw. Each column has a slot for blanks, then one for each category."""

    @classmethod
    def fit(cls, values: Array, sizes: Indices, scale: bool) -> Self:
        numbers = values[:, sizes == 0]
        flagged = np.flatnonzero(np.isnan(numbers).any(axis=0))
        known = [column[~np.isnan(column)] for column in numbers.T]
        fill = np.array([np.median(column) if len(column) else 0.0 for column in known])
        numbers = np.where(np.isnan(numbers), fill, numbers)
        centre, spread = centre_and_spread(numbers)
        # A yes-or-no column counts as much as a category. Standardised, a rare "yes" would outweigh all else.
        low, high = numbers.min(axis=0), numbers.max(axis=0)
        two_valued = (low < high) & np.all((numbers == low) | (numbers == high), axis=0)
        centre, spread = np.where(two_valued, low, centre), np.where(two_valued, high - low, spread)
        if not scale:
            centre, spread = np.zeros_like(centre), np.ones_like(spread)
        return cls(sizes, fill, centre, spread, flagged, np.unique(_slots(values, sizes)))

    @classmethod
    def identity(cls, n_features: int) -> Self:
        """For an estimator that was fitted in Python, on features that were ready. A blank stays an error."""
        nothing, zeros = np.empty(0, dtype=np.int64), np.zeros(n_features)
        return cls(zeros.astype(np.int64), zeros + np.nan, zeros, zeros + 1, nothing, nothing)

    @property
    def width(self) -> int:
        return len(self.fill) + len(self.flagged) + len(self.slots)

    def transform(self, values: Array) -> Matrix:
        numbers = values[:, self.sizes == 0]
        blank = np.isnan(numbers)
        np.copyto(numbers, self.fill, where=blank)
        numbers -= self.centre
        numbers /= self.spread
        slots = _slots(values, self.sizes)
        places = np.searchsorted(self.slots, slots)
        rows, columns = np.nonzero((np.append(self.slots, -1)[places] == slots) & (slots >= 0))
        places = places[rows, columns]
        if self.width > _SPARSE_FROM * len(self.sizes):
            ones = sparse.csr_array((np.ones(len(rows)), (rows, places)), shape=(len(values), len(self.slots)))
            return sparse.hstack([sparse.csr_array(np.hstack([numbers, blank[:, self.flagged]])), ones], format="csr")
        features = np.zeros((len(values), self.width))
        first_category = self.width - len(self.slots)
        features[:, : len(self.fill)] = numbers
        features[:, len(self.fill) : first_category] = blank[:, self.flagged]
        features[rows, first_category + places] = 1
        return features

    def feature_names(self, schema: Schema) -> list[str]:
        numbers = [column.name for column in schema.used if column.categories is None]
        slots = [
            f"{column.name} {state}"
            for column in schema.used
            if column.categories is not None
            for state in ("is blank", *(f"= {value}" for value in column.categories.values))
        ]
        return numbers + [f"{numbers[place]} is blank" for place in self.flagged] + [slots[at] for at in self.slots]


def _slots(values: Array, sizes: Indices) -> Indices:
    """Each categorical cell's slot, or −1 for a category outside the vocabulary."""
    codes, widths = values[:, sizes > 0].astype(np.int64), sizes[sizes > 0] + 1
    return np.where(codes < BLANK, -1, codes - BLANK + np.cumsum(widths) - widths)


@dataclass(frozen=True)
class SparseEncoder(Versioned):
    """Scales each column to a range of 1. Zeros stay zeros, so only a column that has none is shifted."""

    centre: Vector
    factor: Vector

    @classmethod
    def fit(cls, values: Matrix, scale: bool) -> Self:
        low, high = values.min(axis=0).toarray().ravel(), values.max(axis=0).toarray().ravel()
        seen = (low != 0) | (high != 0)
        if not scale or _has_unit_rows(values):
            return cls(np.zeros(len(low)), seen.astype(np.float64))
        full = np.bincount(values.indices, minlength=len(low)) == values.shape[0]
        return cls(np.where(full, low, 0.0), seen / np.where(low < high, high - low, np.inf))

    @property
    def width(self) -> int:
        return len(self.factor)

    def transform(self, values: Matrix) -> Matrix:
        shifted = np.flatnonzero(self.centre)
        n_rows = values.shape[0]
        shift = (np.tile(self.centre[shifted], n_rows), np.tile(shifted, n_rows), np.arange(n_rows + 1) * len(shifted))
        features = values - sparse.csr_array(shift, shape=values.shape)
        features.data *= self.factor[features.indices]
        features.eliminate_zeros()
        return features

    def feature_names(self, schema: SparseSchema) -> list[str]:
        return [f"index {index}" for index in schema.indices]


def _has_unit_rows(values: Matrix) -> bool:
    """Rows of length 1, such as tf-idf vectors, are scaled already."""
    if np.abs(values.data).max(initial=0) > 1:
        return False
    lengths = values.power(2).sum(axis=1)
    return bool(np.all((lengths == 0) | (np.abs(lengths - 1) < 0.01)))


def fit_encoder(schema: Schema | SparseSchema, values: Matrix, scale: bool) -> Encoder | SparseEncoder:
    if isinstance(schema, SparseSchema):
        return SparseEncoder.fit(values, scale)
    return Encoder.fit(values, schema.sizes(), scale)
