"""Data made ready for one kernel function: its centre, each row's length, and the precision that it allows."""

import functools
import math
import threading
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from widemargin.operators.kernel.counts import CountLists, listed, may_be_counts
from widemargin.operators.kernel.encodings.choice import encode
from widemargin.operators.kernel.encodings.protocol import Encoded, Encoding
from widemargin.operators.kernel.functions import KernelFunction
from widemargin.operators.kernel.layout import FeatureSplit, SplitRows, typical_row
from widemargin.operators.kernel.packing import row_lengths
from widemargin.runtime.arrays import Array, Indices, Matrix, Vector, frozen
from widemargin.runtime.threads import Threads

# Products lose about this factor in accuracy for the row farthest from the centre. Past it, float32 is not worth
# starting in, and distances are taken by differences.
_FARTHEST_FOR_PRODUCTS = 1e5
# float32 needs room for the squares of kernel values.
_FLOAT32_RANGE = 1e-10, 1e10
_FINISH_COST = 16  # The kernel function and the weighted sum, in multiply-adds.
# Pruning pays when gamma is so large that a typical row has a value under 2^-this with the centre. With many features,
# boxes around rows hardly ever lie apart.
_PRUNABLE_BITS, _PRUNABLE_FROM_ROWS, _PRUNABLE_UP_TO_FEATURES = 10, 1000, 128
_COUNT_COST = 0.5  # One entry of a list of counts.
_SPARSE_TERM_COST = 40  # One term from the inverted lists.


@dataclass(frozen=True)
class PreparedRows:
    """Rows with what the kernel function needs to know of each."""

    dense: Array
    sparse_part: Any
    lengths: Vector
    offsets: Vector
    row_scales: Vector
    column_scales: Vector
    """With `row_scales`, the two factors of a value's rounding error."""
    non_zeros: float
    """In an average row's dense part, once it is centred."""
    counts: CountLists | None = None
    """If there are these, they are all the features."""
    misfits: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    """New rows that are not counts, as the data's are. Their values are wrong."""

    @property
    def is_dense(self) -> bool:
        return self.sparse_part is None and self.counts is None


def is_too_far(function: KernelFunction, largest_scale: float) -> bool:
    return function.growth is None and not largest_scale <= _FARTHEST_FOR_PRODUCTS


class Prepared:
    """Holds a reference to dense data, never a copy. `centred` moves the origin of a kernel that depends on it.

    Rows of small counts become lists, if that is allowed: only `ComputedKernel` reads those.
    """

    def __init__(
        self, X: Matrix, function: KernelFunction, threads: Threads, centred: bool = False, allow_counts: bool = False
    ) -> None:
        self.function, self.formula, self.scale = function, function.formula, function.scale
        self.by_differences, self._lock = False, threading.Lock()
        self._encoded: dict[np.dtype[Any], tuple[Encoding, Encoded]] = {}
        if allow_counts and (counted := self._as_counts(X, threads)):
            self.split, self.centre, self.own = FeatureSplit(), np.zeros(X.shape[1]), counted
        else:
            self.split = self._split_of(X, False)
            rows, centred = self._arranged(X, threads), centred or function.shift_invariant
            self.centre = typical_row(rows.dense) if centred else np.zeros(rows.dense.shape[1])
            self.own = self._measured(rows, threads)
        largest = float(self.own.column_scales.max())
        far = is_too_far(function, largest)
        if far and function.by_differences is not None and self._use_differences(X, threads):
            largest = 1.0
        if not math.isfinite(largest * largest):
            raise ValueError(
                "The dual coefficients or intercepts are not finite, because kernel values overflow float64. "
                "Scale the features, or lower gamma or degree."
            )
        fits_float32 = not far and _FLOAT32_RANGE[0] < largest**2 < _FLOAT32_RANGE[1]
        self.fastest_dtype: np.dtype[Any] = np.dtype(np.float32 if fits_float32 else np.float64)
        self.non_zeros, self.prunable = self.own.non_zeros, self._is_prunable()
        self.cost = _FINISH_COST + self.non_zeros
        if self.own.counts is not None:
            self.cost += _COUNT_COST * len(self.own.counts.features) / X.shape[0]
        if self.own.sparse_part is not None:
            shares = np.bincount(self.own.sparse_part.indices) / X.shape[0]
            self.cost += _SPARSE_TERM_COST * (shares @ shares + shares.sum() / 256)

    def _is_prunable(self) -> bool:
        """Whether most kernel values are likely to be negligible, in a way that `pruning` can find."""
        count, features = self.own.dense.shape
        if not self.function.shift_invariant or self.own.sparse_part is not None:
            return False
        if count < _PRUNABLE_FROM_ROWS or not 0 < features <= _PRUNABLE_UP_TO_FEATURES:
            return False
        return self.by_differences or bool(2 * np.count_nonzero(self.own.offsets < -_PRUNABLE_BITS) > count)

    def encoded(self, dtype: np.dtype[Any], threads: Threads) -> tuple[Encoding, Encoded]:
        """The encoding for kernel values of this precision, and the rows in it."""
        with self._lock:
            if dtype not in self._encoded:
                self._encoded[dtype] = encode(self, dtype, threads)
            return self._encoded[dtype]

    def prepare(self, X: Matrix, threads: Threads) -> PreparedRows:
        """Prepare new rows to meet this data."""
        return (
            self._measured(self._arranged(X, threads), threads)
            if self.own.counts is None
            else self._counted(X, threads)
        )

    def _as_counts(self, X: Matrix, threads: Threads) -> PreparedRows | None:
        if not may_be_counts(X, self.function):
            return None
        rows = self._counted(X, threads)
        return None if len(rows.misfits) or is_too_far(self.function, rows.column_scales.max()) else rows

    def _counted(self, X: Matrix, threads: Threads) -> PreparedRows:
        function, (lists, squares, fits) = self.function, listed(X, self.function, threads)
        lengths, nothing = squares * function.scale**function.power, frozen(np.empty((len(squares), 0)))
        with np.errstate(over="ignore", invalid="ignore"):
            scales = function.rounding_scales(lengths)
        return PreparedRows(nothing, None, lengths, function.offsets(lengths), *scales, 0, lists, np.flatnonzero(~fits))

    def _split_of(self, X: Matrix, all_dense: bool) -> FeatureSplit:
        return FeatureSplit.of(X, all_dense)

    def _arranged(self, X: Matrix, threads: Threads) -> SplitRows:
        if self.function.needs_non_negative and X.size and X.min() < 0:
            raise ValueError("Negative values in data passed to the chi2 kernel, which is for counts and histograms.")
        return self.split.arrange(X, threads)

    def _use_differences(self, X: Matrix, threads: Threads) -> bool:
        split = self._split_of(X, True)
        rows = split.arrange(X, threads)
        if rows.sparse_part is not None:
            return False  # Too wide to hold densely. The rounding scales then keep the report honest.
        self.split, self.by_differences = split, True
        self.formula, self.scale = self.function.by_differences, 1.0
        self.centre = np.zeros(rows.dense.shape[1])
        self.own = self._measured(rows, threads)
        return True

    def _measured(self, rows: SplitRows, threads: Threads) -> PreparedRows:
        function, (count, features) = self.function, rows.dense.shape
        lengths, sparse_part = np.zeros(count), rows.sparse_part
        with np.errstate(over="ignore", invalid="ignore"):
            if sparse_part is not None:
                sparse_part.data *= self.scale
                owners = np.arange(count).repeat(sparse_part.indptr[1:] - sparse_part.indptr[:-1])
                lengths += np.bincount(owners, np.abs(sparse_part.data) ** function.power, count)
            if self.by_differences:  # Only features that no model row has can be in this sparse part.
                return PreparedRows(rows.dense, None, lengths, lengths, np.ones(count), np.ones(count), features)
            measure = functools.partial(row_lengths, rows.dense, self.centre, self.scale, function.power, lengths)
            non_zeros = sum(threads.split(measure, count, 20 * rows.dense.size)) / count
            offsets, scales = function.offsets(lengths), function.rounding_scales(lengths)
        return PreparedRows(rows.dense, sparse_part, lengths, offsets, *scales, non_zeros)
