"""Compiled loops over the rows of a feature matrix. Only `row_dot`, `row_add` and their like know the storage.

A `Storage` is (values, columns, starts, centre). With no `starts` the values are a dense matrix in C order, from
which `centre` is subtracted as it is read; otherwise they are CSR, already centred. Every row ends in one more
column, whose value is the last entry of `centre`: the constant that carries the intercept.
Indices are unsigned because a signed one costs a test for wrapping around, which stops vectorisation.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import inlined, jit
from widemargin.runtime.lapack import add_products

Storage: TypeAlias = tuple[Array, Array, Array, Vector]
BLOCK_ROWS = 256


@inlined
def row_dot(storage: Storage, row: int, w: Vector) -> float:
    values, columns, starts, centre = storage
    width = np.uint64(len(centre) - 1)
    total: float = centre[width] * w[width]
    if len(starts):
        at, stop, other = starts[row], starts[row + 1], 0.0
        while at + np.uint64(1) < stop:  # By hand, as LLVM would use gather instructions, which are slower.
            total += values[at] * w[columns[at]]
            other += values[at + np.uint64(1)] * w[columns[at + np.uint64(1)]]
            at += np.uint64(2)
        if at < stop:
            other += values[at] * w[columns[at]]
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
            out[columns[at]] += factor * values[at]
    else:
        first = np.uint64(row) * width
        for column in range(width):
            out[column] += factor * (values[first + column] - centre[column])


@inlined
def _four(storage: Storage, rows: Indices, place: int, count: int) -> tuple[Any, Any, Any, Any]:
    """Where four dense rows start. Past `count` the last row repeats, so every row's sum runs in the same order."""
    width, last = len(storage[3]) - 1, count - 1
    first, second = np.uint64(rows[place] * width), np.uint64(rows[min(place + 1, last)] * width)
    third, fourth = np.uint64(rows[min(place + 2, last)] * width), np.uint64(rows[min(place + 3, last)] * width)
    return first, second, third, fourth


@jit
def dot_rows(storage: Storage, rows: Indices, w: Vector, out: Vector) -> None:
    values, _, starts, centre = storage
    if len(starts):
        for place in range(len(rows)):
            out[place] = row_dot(storage, rows[place], w)
        return
    width, last, constant = np.uint64(len(centre) - 1), len(rows) - 1, centre[-1] * w[-1]
    for place in range(0, len(rows), 4):  # Four rows share the loop's overhead, which is most of a short row's cost.
        a, b, c, d = _four(storage, rows, place, len(rows))
        first, second, third, fourth = 0.0, 0.0, 0.0, 0.0
        for column in range(width):
            first += (values[a + column] - centre[column]) * w[column]
            second += (values[b + column] - centre[column]) * w[column]
            third += (values[c + column] - centre[column]) * w[column]
            fourth += (values[d + column] - centre[column]) * w[column]
        out[place], out[min(place + 1, last)] = first + constant, second + constant
        out[min(place + 2, last)], out[min(place + 3, last)] = third + constant, fourth + constant


@inlined
def _gather(rows: Indices, factors: Vector, place: int, sign: float, picked: Indices, sizes: Vector) -> tuple[int, int]:
    """The next rows whose factor has this sign, or with 0 any sign. Returns their number and where to go on."""
    count = 0
    while place < len(rows) and count < BLOCK_ROWS:  # Every row is written: a branch here would be mispredicted.
        picked[count], sizes[count] = rows[place], factors[place]
        count += (factors[place] != 0) & (not sign * factors[place] < 0)
        place += 1
    return count, place


@jit
def add_rows(storage: Storage, rows: Indices, factors: Vector, out: Vector) -> None:
    values, _, starts, centre = storage
    width, place, picked, sizes = np.uint64(len(centre) - 1), 0, np.empty(BLOCK_ROWS, np.int64), np.empty(BLOCK_ROWS)
    while place < len(rows):
        count, place = _gather(rows, factors, place, 0.0, picked, sizes)
        in_fours = 0 if len(starts) else count - count % 4
        for at in range(0, in_fours, 4):
            a, b, c, d = _four(storage, picked, at, count)
            first, second, third, fourth = sizes[at], sizes[at + 1], sizes[at + 2], sizes[at + 3]
            out[width] += (first + second + third + fourth) * centre[width]
            for column in range(width):
                out[column] += (
                    first * (values[a + column] - centre[column])
                    + second * (values[b + column] - centre[column])
                    + third * (values[c + column] - centre[column])
                    + fourth * (values[d + column] - centre[column])
                )
        for at in range(in_fours, count):
            row_add(storage, picked[at], sizes[at], out)


@jit
def add_squares(storage: Storage, rows: Indices, factors: Vector, by_row: Vector, by_column: Vector) -> None:
    """Each row's squared norm, and each column's weighted sum of squares, without the constant column."""
    values, columns, starts, centre = storage
    width = np.uint64(len(centre) - 1)
    for place in range(len(rows)):
        row, factor, total = rows[place], factors[place], 0.0
        if len(starts):
            for at in range(starts[row], starts[row + 1]):
                total += values[at] * values[at]
                by_column[columns[at]] += factor * values[at] * values[at]
        else:
            first = np.uint64(row) * width
            for column in range(width):
                value = values[first + column] - centre[column]
                total += value * value
                by_column[column] += factor * value * value
        by_row[place] = total


@jit
def add_outer(storage: Storage, rows: Indices, factors: Vector, block: Array, out: Array) -> None:
    """Add each row's outer product, times its factor, to the lower triangle.

    The rows go to BLAS through `block`, which holds `BLOCK_ROWS`. If it is empty, sparse rows are multiplied directly.
    """
    values, columns, starts, centre = storage
    width, picked, sizes = np.uint64(len(centre) - 1), np.empty(BLOCK_ROWS, np.int64), np.empty(BLOCK_ROWS)
    for sign in (1.0, -1.0):
        place = 0
        while place < len(rows):
            count, place = _gather(rows, factors, place, sign, picked, sizes)
            for at in range(count):
                if not len(block):
                    _add_sparse_outer(storage, picked[at], sizes[at], out)
                    continue
                root = math.sqrt(sign * sizes[at])
                block[at, width] = root * centre[width]
                if len(starts):
                    for column in range(width):
                        block[at, column] = 0.0
                    for entry in range(starts[picked[at]], starts[picked[at] + 1]):
                        block[at, columns[entry]] = root * values[entry]
                else:
                    first = np.uint64(picked[at]) * width
                    for column in range(width):
                        block[at, column] = root * (values[first + column] - centre[column])
            if len(block) and count:
                add_products(block, count, sign, out)


@inlined
def _add_sparse_outer(storage: Storage, row: int, factor: float, out: Array) -> None:
    values, columns, starts, centre = storage
    width, first = np.uint64(len(centre) - 1), starts[row]
    out[width, width] += factor * centre[width] * centre[width]
    for at in range(first, starts[row + 1]):
        column, scaled = columns[at], factor * values[at]
        out[width, column] += scaled * centre[width]
        for other in range(first, at + np.uint64(1)):
            out[column, columns[other]] += scaled * values[other]
