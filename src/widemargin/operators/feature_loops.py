"""Compiled loops over the rows of a feature matrix. Only `row_dot`, `row_add` and their like know the storage.

A `Storage` is (values, columns, starts, centre). With no `starts` the values are a dense matrix in C order, from
which `centre` is subtracted as it is read; otherwise they are CSR, already centred. Every row ends in one more
column, whose value is the last entry of `centre`: the constant that carries the intercept.
Indices are unsigned because a signed one costs a test for wrapping around, which stops vectorisation.
"""

from typing import TypeAlias

import numpy as np

from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import inlined, jit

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
def expand_rows(storage: Storage, rows: Indices, factors: Vector, out: Array) -> None:
    for place in range(len(rows)):
        line = out[place]
        for column in range(len(line)):
            line[column] = 0.0
        row_add(storage, rows[place], factors[place], line)


@jit
def add_sparse_outer(storage: Storage, rows: Indices, factors: Vector, out: Array) -> None:
    """Add each sparse row's outer product to the lower triangle."""
    values, columns, starts, centre = storage
    width = np.uint64(len(centre) - 1)
    for place in range(len(rows)):
        first, factor = starts[rows[place]], factors[place]
        out[width, width] += factor * centre[width] * centre[width]
        for at in range(first, starts[rows[place] + 1]):
            column, scaled = columns[at], factor * values[at]
            out[width, column] += scaled * centre[width]
            for other in range(first, at + np.uint64(1)):
                out[column, columns[other]] += scaled * values[other]


@jit
def count_entries(dense: Array, rows: Indices, centre: Vector, counts: Array) -> None:
    for place in range(len(rows)):
        line, count = dense[rows[place]], 0
        for column in range(len(line)):
            count += line[column] != centre[column]
        counts[place] = count


@jit
def pack_entries(dense: Array, rows: Indices, centre: Vector, starts: Array, values: Vector, columns: Array) -> None:
    for place in range(len(rows)):
        line, at, stop, column = dense[rows[place]], starts[place], starts[place + 1], np.uint64(0)
        while at < stop:  # A zero is written too, then overwritten: a branch here would be mispredicted.
            values[at], columns[at] = line[column] - centre[column], column
            at += np.uint64(line[column] != centre[column])
            column += np.uint64(1)
