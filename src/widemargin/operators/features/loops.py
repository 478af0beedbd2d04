"""Compiled loops over the rows of a feature matrix. Only `row_dot`, `row_add` and their like know the storage.

A `Storage` is (values, columns, starts, centre). With no `starts` the values are a dense matrix in C order, from
which `centre` is subtracted as it is read; otherwise they are CSR, already centred, and with no `values` they are all
ones. Every row ends in one more column, whose value is the last entry of `centre`: the constant that carries the
intercept. The values are float32 or float64, and all arithmetic is in float64.
Indices are unsigned because a signed one costs a test for wrapping around, which stops vectorisation.
"""

import math
from typing import TypeAlias

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import inlined, jit
from widemargin.runtime.lapack import add_products
from widemargin.runtime.simd import load_eight, prefetch, store

Storage: TypeAlias = tuple[Array, Array, Array, Vector]

PLANES = 8
"""How many hyperplanes share one reading of the rows."""
_CACHE_LINE = 64
_CACHED, _AHEAD = 2**20, 8  # Stored values that stay in the cache, and rows to look ahead.
# The processor fetches the rest of a longer row by itself.
_LEAST_PREFETCHED, _MOST_PREFETCHED = 24, 512


@inlined
def copy_into(source: Vector, target: Vector) -> None:
    """An assignment to a slice is slow to compile."""
    for place in range(len(source)):
        target[place] = source[place]


@inlined
def _value(values: Array, at: int) -> float:
    """Of a sparse entry. The compiler lifts the test out of the loops."""
    return float(np.float64(values[at])) if len(values) else 1.0


@inlined
def row_dot(storage: Storage, row: int, w: Vector) -> float:
    values, columns, starts, centre = storage
    width = np.uint64(len(centre) - 1)
    total: float = centre[width] * w[width]
    if len(starts):
        at, stop, other = starts[row], starts[row + 1], 0.0
        while at + np.uint64(1) < stop:  # By hand, as LLVM would use gather instructions, which are slower.
            total += _value(values, at) * w[columns[at]]
            other += _value(values, at + np.uint64(1)) * w[columns[at + np.uint64(1)]]
            at += np.uint64(2)
        if at < stop:
            other += _value(values, at) * w[columns[at]]
        return total + other
    first = np.uint64(row) * width
    for column in range(width):
        total += (values[first + column] - centre[column]) * w[column]
    return total


@inlined
def row_add(storage: Storage, row: int, factor: float, out: Vector) -> None:
    values, columns, starts, centre = storage
    width = np.uint64(len(centre) - 1)
    out[width] += factor * centre[width]
    if len(starts):
        for at in range(starts[row], starts[row + 1]):
            out[columns[at]] += factor * _value(values, at)
    else:
        first = np.uint64(row) * width
        for column in range(width):
            out[column] += factor * (values[first + column] - centre[column])


@inlined
def prefetch_row(storage: Storage, row: int) -> None:
    """Start to load a row that will soon be read out of order."""
    values, columns, starts, centre = storage
    first, length = row * (len(centre) - 1), len(centre) - 1
    if len(starts):
        first, length = int(np.int64(starts[row])), int(np.int64(starts[row + 1] - starts[row]))
    # Short rows all take the same number of turns, which is never mispredicted.
    for at in range(first, first + min(max(length, _LEAST_PREFETCHED), _MOST_PREFETCHED), _CACHE_LINE // 8):
        if len(values):
            prefetch(values, at)
        if len(starts):
            prefetch(columns, at)


@jit
def dot_rows(storage: Storage, rows: Indices, w: Vector, out: Vector) -> None:
    # The processor cannot foresee rows that lie far apart, as those of a sample do.
    stored = max(len(storage[0]), len(storage[1]))
    are_scattered = stored > _CACHED and len(rows) > _AHEAD and rows[-1] - rows[0] > 3 * len(rows)
    for place in range(len(rows)):
        if are_scattered and place + 2 * _AHEAD < len(rows):
            prefetch(storage[2], rows[place + 2 * _AHEAD])
            prefetch_row(storage, rows[place + _AHEAD])
        out[place] = row_dot(storage, rows[place], w)


@jit
def dot_sparse_rows_with_planes(storage: Storage, rows: Indices, by_column: Array, out: Array, offset: int) -> None:
    """`by_column` holds `PLANES` weights for each column. The first few have a row of `out`, filled from `offset`."""
    values, columns, starts, centre = storage
    sums = np.empty(PLANES)
    for place in range(len(rows)):
        total = centre[-1] * load_eight(by_column, PLANES * (len(centre) - 1))
        for at in range(starts[rows[place]], starts[rows[place] + 1]):
            total = total + _value(values, at) * load_eight(by_column, PLANES * np.int64(columns[at]))
        store(sums, 0, total)
        for plane in range(len(out)):
            out[plane, offset + place] = sums[plane]


@jit
def dot_dense_rows_with_planes(storage: Storage, rows: Indices, W: Array, out: Array, offset: int) -> None:
    """The same for each row of W. Four at a time share the loading and centring of each value."""
    values, _, _, centre = storage
    width, last = np.uint64(len(centre) - 1), len(W) - 1
    for place in range(len(rows)):
        first = np.uint64(rows[place]) * width
        for a in range(0, len(W), 4):
            b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
            sum_a = sum_b = sum_c = sum_d = 0.0
            for column in range(width):
                value = values[first + column] - centre[column]
                sum_a += value * W[a, column]
                sum_b += value * W[b, column]
                sum_c += value * W[c, column]
                sum_d += value * W[d, column]
            for plane, total in ((a, sum_a), (b, sum_b), (c, sum_c), (d, sum_d)):
                out[plane, offset + place] = total + centre[width] * W[plane, width]


@jit
def add_rows(storage: Storage, rows: Indices, factors: Vector, out: Vector) -> None:
    for first in range(0, len(rows), 64):
        marks = _nonzero_bits(factors, first)
        while marks:
            place = first + np.int64(trailing_zeros(marks))
            row_add(storage, rows[place], factors[place], out)
            marks &= marks - np.uint64(1)


@inlined
def _nonzero_bits(factors: Vector, first: int) -> np.uint64:
    """Of up to 64 factors. A branch on each would be mispredicted, which costs as much as a short row."""
    marks = np.uint64(0)
    for bit in range(np.uint64(min(64, len(factors) - first))):
        marks |= np.uint64(factors[np.uint64(first) + bit] != 0) << bit
    return marks


@jit
def square_rows(storage: Storage, rows: Indices, out: Vector) -> None:
    """Each row's squared norm, without the constant column."""
    values, _, starts, centre = storage
    width = np.uint64(len(centre) - 1)
    for place in range(len(rows)):
        row, total = rows[place], 0.0
        if len(starts):
            for at in range(starts[row], starts[row + 1]):
                total += _value(values, at) ** 2
        else:
            for column in range(width):
                total += (values[np.uint64(row) * width + column] - centre[column]) ** 2
        out[place] = total


@jit
def add_squares(storage: Storage, rows: Indices, factors: Vector, by_column: Vector) -> None:
    """Each column's weighted sum of squares, without the constant column."""
    values, columns, starts, centre = storage
    width = np.uint64(len(centre) - 1)
    for place in range(len(rows)):
        row, factor = rows[place], factors[place]
        if len(starts):
            for at in range(starts[row], starts[row + 1]):
                value = _value(values, at)
                by_column[columns[at]] += factor * value * value
        else:
            first = np.uint64(row) * width
            for column in range(width):
                value = values[first + column] - centre[column]
                by_column[column] += factor * value * value


@jit
def add_outer(storage: Storage, rows: Indices, factors: Vector, block: Array, out: Array) -> None:
    """Add each row's outer product, times its factor, to the lower triangle.

    The rows go to BLAS through `block`. If that is empty, sparse rows are multiplied directly.
    """
    values, columns, starts, centre = storage
    width = np.uint64(len(centre) - 1)
    if not len(block):
        for first in range(0, len(rows), 64):
            marks = _nonzero_bits(factors, first)
            while marks:
                marked = first + np.int64(trailing_zeros(marks))
                _add_sparse_outer(storage, rows[marked], factors[marked], out)
                marks &= marks - np.uint64(1)
        return
    for sign in (1.0, -1.0):
        count = 0
        for place in range(len(rows)):
            if sign * factors[place] > 0:
                row, root = rows[place], math.sqrt(sign * factors[place])
                block[count, width] = root * centre[width]
                if len(starts):
                    for column in range(width):
                        block[count, column] = 0.0
                    for at in range(starts[row], starts[row + 1]):
                        block[count, columns[at]] = root * _value(values, at)
                else:
                    for column in range(width):
                        block[count, column] = root * (values[np.uint64(row) * width + column] - centre[column])
                count += 1
            if count and (count == len(block) or place == len(rows) - 1):
                add_products(block, count, sign, out)
                count = 0


@inlined
def _add_sparse_outer(storage: Storage, row: int, factor: float, out: Array) -> None:
    values, columns, starts, centre = storage
    width, first = np.uint64(len(centre) - 1), starts[row]
    out[width, width] += factor * centre[width] * centre[width]
    for at in range(first, starts[row + 1]):
        column, scaled = columns[at], factor * _value(values, at)
        out[width, column] += scaled * centre[width]
        for other in range(first, at + np.uint64(1)):
            out[column, columns[other]] += scaled * _value(values, other)
