"""Compiled loops over the rows of a feature matrix. Only `row_dot`, `row_add` and their like know the storage.

A `Storage` is (values, columns, starts, centre). With no `starts` the values are a dense matrix in C order, from
which `centre` is subtracted as it is read; otherwise they are CSR, already centred. Every row ends in one more
column, whose value is the last entry of `centre`: the constant that carries the intercept.
Indices are unsigned because a signed one costs a test for wrapping around, which stops vectorisation.
"""

import math
from typing import TypeAlias

import numpy as np

from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import inlined, jit
from widemargin.runtime.lapack import add_products

Storage: TypeAlias = tuple[Array, Array, Array, Vector]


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


@jit
def dot_rows(storage: Storage, rows: Indices, w: Vector, out: Vector) -> None:
    for place in range(len(rows)):
        out[place] = row_dot(storage, rows[place], w)


@jit
def add_rows(storage: Storage, rows: Indices, factors: Vector, out: Vector) -> None:
    for place in range(len(rows)):
        if factors[place] != 0:
            row_add(storage, rows[place], factors[place], out)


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

    The rows go to BLAS through `block`. If that is empty, sparse rows are multiplied directly.
    """
    values, columns, starts, centre = storage
    width = np.uint64(len(centre) - 1)
    if not len(block):
        for place in range(len(rows)):
            if factors[place] != 0:
                _add_sparse_outer(storage, rows[place], factors[place], out)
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
                        block[count, columns[at]] = root * values[at]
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
        column, scaled = columns[at], factor * values[at]
        out[width, column] += scaled * centre[width]
        for other in range(first, at + np.uint64(1)):
            out[column, columns[other]] += scaled * values[other]
