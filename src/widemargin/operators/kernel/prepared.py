"""Data made ready for one kernel function: its centre, each row's length, and the precision that it allows."""

import functools
import math
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from widemargin.operators.kernel.encodings.int16 import Lattice
from widemargin.operators.kernel.functions import KernelFunction
from widemargin.operators.kernel.gram import Gram
from widemargin.operators.kernel.layout import Layout, Rows, typical_row
from widemargin.operators.kernel.packing import row_lengths
from widemargin.runtime.arrays import Array, Indices, Matrix, Vector
from widemargin.runtime.simd import HAS_PAIR_PRODUCTS
from widemargin.runtime.threads import Threads

# Products lose about this factor in accuracy for the row farthest from the centre. Past it, float32 is not worth
# starting in, and distances are taken by differences.
_FARTHEST_FOR_PRODUCTS = 1e5
# float32 needs room for the squares of kernel values.
_FLOAT32_RANGE = 1e-10, 1e10
_FINISH_COST = 16  # The kernel function and the weighted sum, in multiply-adds.
_LATTICE_FROM = 48  # Non-zeros a row.
# A kernel is narrow when a typical row has a value under 2^-this with the centre. With many features,
# boxes around rows hardly ever lie apart.
_NARROW_BITS, _NARROW_FROM_ROWS, _NARROW_UP_TO_FEATURES = 10, 1000, 128
_TAIL_COST = 40  # One term from the inverted lists.


@dataclass(frozen=True)
class Side:
    """Rows with what the kernel function needs to know of each."""

    head: Array
    tail: Any
    lengths: Vector
    offsets: Vector
    row_scales: Vector
    column_scales: Vector
    non_zeros: float


class Prepared:
    """Holds a reference to dense data, never a copy. `centred` moves the origin of a kernel that depends on it."""

    def __init__(self, X: Matrix, function: KernelFunction, threads: Threads, centred: bool = False) -> None:
        self.function, self.formula, self.scale, self.by_differences = function, function.formula, function.scale, False
        self.layout, self._lock = self._layout_of(X, False), threading.Lock()
        self._packed: list[tuple[Lattice, Array]] | None = None
        rows = self._arranged(X)
        centred = centred or function.shift_invariant
        self.centre = typical_row(rows.head) if centred else np.zeros(rows.head.shape[1])
        self.own = self._measured(rows, threads)
        largest = float(self.own.column_scales.max())
        far = function.growth is None and not largest <= _FARTHEST_FOR_PRODUCTS
        if far and function.by_differences is not None and self._use_differences(X, threads):
            largest = 1.0
        if not math.isfinite(largest * largest):
            raise ValueError(
                "The dual coefficients or intercepts are not finite, because kernel values overflow float64. "
                "Scale the features, or lower gamma or degree."
            )
        fits_float32 = not far and _FLOAT32_RANGE[0] < largest**2 < _FLOAT32_RANGE[1]
        self.fastest_dtype: np.dtype[Any] = np.dtype(np.float32 if fits_float32 else np.float64)
        self.non_zeros, self.narrow = self.own.non_zeros, self._is_narrow()
        self.cost = _FINISH_COST + self.non_zeros
        if self.own.tail is not None:
            shares = np.bincount(self.own.tail.indices) / X.shape[0]
            self.cost += _TAIL_COST * (shares @ shares + shares.sum() / 256)

    def _is_narrow(self) -> bool:
        """Whether most kernel values are likely to be negligible, in a way that `regions` can find."""
        count, features = self.own.head.shape
        if not self.function.shift_invariant or self.own.tail is not None:
            return False
        if count < _NARROW_FROM_ROWS or not 0 < features <= _NARROW_UP_TO_FEATURES:
            return False
        return self.by_differences or bool(2 * np.count_nonzero(self.own.offsets < -_NARROW_BITS) > count)

    def on_lattice(self, threads: Threads) -> tuple[Lattice, Array] | None:
        """The lattice and the packed rows, if the data is on one and wide enough to gain by it."""
        with self._lock:
            if self._packed is None:
                self._packed = []
                suits = HAS_PAIR_PRODUCTS and self.function.multiplies and self.own.tail is None
                if suits and self.non_zeros >= _LATTICE_FROM and (lattice := Lattice.of(self.own.head, self.centre)):
                    pairs, fits = lattice.pack(self.own.head, threads)
                    self._packed = [(lattice, pairs)] * bool(fits.all())
        return self._packed[0] if self._packed else None

    def side(self, X: Matrix, threads: Threads) -> Side:
        """Prepare new rows to meet this data."""
        return self._measured(self._arranged(X), threads)

    def _layout_of(self, X: Matrix, all_in_head: bool) -> Layout:
        return Layout.of(X, all_in_head)

    def _arranged(self, X: Matrix) -> Rows:
        if self.function.needs_non_negative and X.size and X.min() < 0:
            raise ValueError("Negative values in data passed to the chi2 kernel, which is for counts and histograms.")
        return self.layout.arrange(X)

    def _use_differences(self, X: Matrix, threads: Threads) -> bool:
        layout = self._layout_of(X, True)
        rows = layout.arrange(X)
        if rows.tail is not None:
            return False  # Too wide to hold densely. The rounding scales then keep the report honest.
        self.layout, self.formula, self.scale, self.by_differences = layout, self.function.by_differences, 1.0, True
        self.centre = np.zeros(rows.head.shape[1])
        self.own = self._measured(rows, threads)
        return True

    def _measured(self, rows: Rows, threads: Threads) -> Side:
        function, (count, features) = self.function, rows.head.shape
        lengths, tail = np.zeros(count), rows.tail
        ones = lengths + 1
        with np.errstate(over="ignore", invalid="ignore"):
            if tail is not None:
                tail.data *= self.scale
                owners = np.arange(count).repeat(tail.indptr[1:] - tail.indptr[:-1])
                lengths += np.bincount(owners, np.abs(tail.data) ** function.power, count)
            if self.by_differences:  # Only features that no model row has can be in this tail.
                return Side(rows.head, None, lengths, lengths, ones, ones, features)
            measure = functools.partial(row_lengths, rows.head, self.centre, self.scale, function.power, lengths)
            non_zeros = sum(threads.split(measure, count, 20 * rows.head.size)) / count
            if function.growth is None:
                offsets = lengths / -function.power
                return Side(rows.head, tail, lengths, offsets, ones, 1 - offsets * math.log(2), non_zeros)
            scales = np.sqrt(function.growth(lengths)) + 1e-150  # Never zero, so that they can divide.
        return Side(rows.head, tail, lengths, np.zeros(count), scales, scales, non_zeros)


class KernelOnFeatures:
    """What every operator that computes its values from prepared rows can say of them, wherever it runs."""

    def __init__(self, data: Prepared, dtype: np.dtype[Any] | None = None) -> None:
        self.data, self.centre = data, data.centre
        self.dtype = data.fastest_dtype if dtype is None else dtype
        self.positive_definite = data.function.positive_definite
        self.cost = data.cost * self.dtype.itemsize / 4

    def diagonal(self, rows: Indices) -> Vector:
        return self.data.function.diagonal(self.data.own.lengths[rows])

    def rounding_scales(self) -> tuple[Vector, Vector]:
        return self.data.own.row_scales, self.data.own.column_scales

    def block_on_demand(self, rows: Indices) -> Gram | None:
        return None
