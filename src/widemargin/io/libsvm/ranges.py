"""LIBSVM's feature scaling, and the range files in which `svm-scale` keeps it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from widemargin.io.files import PathLike, opened, replacing, text_blocks
from widemargin.io.libsvm.data import LARGEST_INDEX
from widemargin.runtime.arrays import Array, Indices, Matrix, Vector
from widemargin.runtime.sparse_columns import select_columns, stored_columns

Interval = tuple[float, float]
_ENTRIES_AT_ONCE = 2**20


@dataclass(frozen=True)
class Ranges:
    """Each feature's `low` and `high` map to `limits`. Constant features are not listed, and are not written."""

    limits: Interval
    indices: Indices
    low: Vector
    high: Vector
    label_limits: Interval | None = None
    label_range: Interval = (0.0, 0.0)

    @classmethod
    def of(cls, matrix: Matrix, labels: Vector, limits: Interval, label_limits: Interval | None) -> Self:
        """Absent entries count as 0."""
        indices = stored_columns(matrix)
        rows = select_columns(matrix, indices)
        low, high = (bound(axis=0).toarray().ravel() if len(indices) else np.empty(0) for bound in (rows.min, rows.max))
        varies = low < high
        return cls(limits, indices[varies], low[varies], high[varies], label_limits, (labels.min(), labels.max()))

    def scale_labels(self, labels: Vector) -> Vector:
        return labels if self.label_limits is None else _scale(labels, *self.label_range, self.label_limits)

    def scale_rows(self, matrix: Matrix) -> Iterator[tuple[slice, Matrix]]:
        """The scaled rows, a few at a time: zeros may become values, which would not all fit in memory."""
        rows = select_columns(matrix, self.indices)
        zeros = _scale(np.zeros(len(self.indices)), self.low, self.high, self.limits)
        filled = np.flatnonzero(zeros)
        step = max(_ENTRIES_AT_ONCE // (len(filled) + rows.nnz // rows.shape[0] + 1), 1)
        for start in range(0, rows.shape[0], step):
            part = rows[start : start + step].tocoo()
            absent = np.ones((part.shape[0], len(filled)), dtype=bool)
            stored = zeros[part.col] != 0
            absent[part.row[stored], np.searchsorted(filled, part.col[stored])] = False
            more_rows, more_columns = np.nonzero(absent)
            values = _scale(part.data, self.low[part.col], self.high[part.col], self.limits)
            places = np.append(part.row, more_rows), self.indices[np.append(part.col, filled[more_columns])]
            shape = part.shape[0], self.indices.max(initial=0) + 1
            scaled = sparse.csr_array((np.append(values, zeros[filled[more_columns]]), places), shape=shape)
            scaled.eliminate_zeros()
            yield slice(start, start + step), scaled


def _scale(values: Vector, low: Array | float, high: Array | float, limits: Interval) -> Vector:
    """The ends map exactly, and the arithmetic is in LIBSVM's order, so that both tools print the same digits."""
    lower, upper = limits
    if np.any((high == low) & (values != low)):
        raise ValueError(f"The labels' saved range is the single value {np.min(low):g}, so no other can be scaled.")
    try:
        with np.errstate(over="raise"):
            spans = np.where(high == low, 1.0, np.subtract(high, low))
            between = lower + np.subtract(upper, lower) * (values - low) / spans
    except FloatingPointError:
        raise ValueError("Scaling overflows float64: a value, a range or a limit is too extreme.") from None
    return np.where(values == low, lower, np.where(values == high, upper, between))


def write_ranges(ranges: Ranges, path: PathLike) -> None:
    def pair(interval: Interval) -> str:
        return f"{interval[0]:.17g} {interval[1]:.17g}"

    lines = [] if ranges.label_limits is None else ["y", pair(ranges.label_limits), pair(ranges.label_range)]
    lines += ["x", pair(ranges.limits)]
    lines += [
        f"{at} {pair((low, high))}" for at, low, high in zip(ranges.indices, ranges.low, ranges.high, strict=True)
    ]
    with replacing(path) as stream:
        stream.write("\n".join([*lines, ""]).encode())


def read_ranges(path: PathLike) -> Ranges:
    with opened(path) as (stream, _):
        words = "".join(text_blocks(stream, str(path))).split()
    try:
        scales_labels = words[0] == "y"
        if words[5 if scales_labels else 0] != "x":
            raise ValueError("it has no line 'x'")
        labels = [float(word) for word in words[1:5]] if scales_labels else [0.0] * 4
        lower, upper, *features = map(float, words[6 if scales_labels else 1 :])
        if len(features) % 3 or not np.isfinite([*labels, lower, upper, *features]).all():
            raise ValueError("each feature needs an index and two finite numbers")
        indices, low, high = np.reshape(features, (-1, 3)).T
        if np.any(np.diff(indices, prepend=-1, append=LARGEST_INDEX + 1) <= 0) or np.any(indices % 1):
            raise ValueError("its indices must be whole numbers that ascend")
    except (ValueError, IndexError) as error:
        raise ValueError(f"{path} is not a range file of svm-scale: {error if words else 'it is empty'}.") from None
    varies = low != high
    label_limits = (labels[0], labels[1]) if scales_labels else None
    listed = indices[varies].astype(np.int64)
    return Ranges((lower, upper), listed, low[varies], high[varies], label_limits, (labels[2], labels[3]))
