"""Kernel values that come from the caller: a matrix, or a function that returns pieces of one."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from widemargin.operators.protocol import Product, empty_block
from widemargin.runtime.arrays import Array, Indices, Vector, frozen
from widemargin.runtime.jit import jit
from widemargin.runtime.threads import Threads

READ_COST = 20  # Reading one stored value, in multiply-adds.
_STRETCH = 2048  # Rows summed together. It is fixed, so that rounding does not follow the thread count.
_VALUES_A_CALL = 2**21
_DEFINITENESS_SAMPLE = 256


def gather(matrix: Array, slots: Indices, positions: Indices, dtype: np.dtype[Any], threads: Threads) -> Array:
    """matrix[slots][:, positions], as a block."""
    block = empty_block(len(slots), len(positions), dtype)
    threads.split(lambda *part: gather_into(matrix, slots, positions, block, *part), len(slots), READ_COST * block.size)
    return block


def combine(matrix: Array, slots: Indices, weights: Vector, positions: Indices, threads: Threads) -> Vector:
    """weights @ matrix[slots][:, positions], summed in float64."""
    sums, work = np.zeros(len(positions)), READ_COST * len(slots) * len(positions)
    weights = np.concatenate([weights, np.zeros(3)])
    in_a_row = bool((np.diff(positions) == 1).all())

    def add(first: int, last: int) -> None:
        for start in range(first * _STRETCH, last * _STRETCH, _STRETCH):
            _combine(
                matrix, slots, weights, positions[start : start + _STRETCH], in_a_row, sums[start : start + _STRETCH]
            )

    threads.split(add, -(-len(positions) // _STRETCH), work)
    return sums


@jit
def gather_into(matrix: Array, slots: Indices, positions: Indices, block: Array, first: int, last: int) -> None:
    for row in range(first, last):
        source, target = np.uint64(slots[row]), np.uint64(row)
        for column in range(len(positions)):
            block[target, column] = matrix[source, np.uint64(positions[column])]
        for column in range(len(positions), block.shape[1]):
            block[target, np.uint64(column)] = 0


@jit
def _combine(matrix: Array, slots: Indices, weights: Vector, places: Indices, in_a_row: bool, totals: Vector) -> None:
    for column in range(0, len(slots), 4):  # Four at a time, to pass over the sums less often.
        w0, w1, w2, w3 = weights[column], weights[column + 1], weights[column + 2], weights[column + 3]
        end, start = len(slots) - 1, places[0] if in_a_row else 0
        a, b = matrix[slots[column], start:], matrix[slots[min(column + 1, end)], start:]
        c, d = matrix[slots[min(column + 2, end)], start:], matrix[slots[min(column + 3, end)], start:]
        if in_a_row:
            for k in range(len(places)):
                totals[k] += w0 * a[k] + w1 * b[k] + w2 * c[k] + w3 * d[k]
        else:
            for k in range(len(places)):
                at = np.uint64(places[k])
                totals[k] += w0 * a[at] + w1 * b[at] + w2 * c[at] + w3 * d[at]


class _GivenKernel:
    """The caller's values are exact by definition, so there is one precision."""

    dtype: np.dtype[Any] = np.dtype(np.float64)
    cost = float(READ_COST)
    block: Callable[[Indices], Array]

    def _describe(self, diagonal: Vector, precision: float) -> None:
        self._scales = np.sqrt(np.abs(diagonal)) + 1e-150
        # A sample can prove a matrix indefinite, never the reverse.
        sample = np.arange(0, len(diagonal), -(-len(diagonal) // _DEFINITENESS_SAMPLE))
        eigenvalues = np.linalg.eigvalsh(self.block(sample)[:, : len(sample)])
        self.positive_definite = bool(eigenvalues[0] >= -1000 * precision * abs(eigenvalues[-1]))

    def rounding_scales(self) -> tuple[Vector, Vector]:
        return self._scales, self._scales

    def in_float64(self) -> Self:
        return self


class StoredKernel(_GivenKernel):
    """A symmetric matrix, used where it lies."""

    def __init__(self, matrix: Array, threads: Threads) -> None:
        self._matrix, self._threads = frozen(matrix), threads
        self._describe(matrix.diagonal().astype(np.float64), float(np.finfo(matrix.dtype).eps))

    def block(self, rows: Indices) -> Array:
        return gather(self._matrix, rows, rows, self.dtype, self._threads)

    def restrict(self, rows: Indices) -> Product:
        return lambda columns, weights: combine(self._matrix, columns, weights, rows, self._threads)


class CalledKernel(_GivenKernel):
    """A matrix too large to keep, which `values(rows, columns)` gives piece by piece."""

    def __init__(self, values: Callable[[Indices, Indices], Array], count: int, threads: Threads) -> None:
        self._values, self._threads = values, threads
        pieces = [values(rows, rows).diagonal() for rows in np.array_split(np.arange(count), -(-count // 256))]
        self._describe(np.concatenate(pieces), float(np.finfo(np.float32).eps))

    def block(self, rows: Indices) -> Array:
        places = np.arange(len(rows))
        return gather(frozen(self._values(rows, rows)), places, places, self.dtype, self._threads)

    def restrict(self, rows: Indices) -> Product:
        def product(columns: Indices, weights: Vector) -> Vector:
            sums, step = np.zeros(len(rows)), max(1, _VALUES_A_CALL // max(len(columns), 1))
            for start in range(0, len(rows) if len(columns) else 0, step):
                self._threads.checkpoint()
                sums[start : start + step] = self._values(rows[start : start + step], columns) @ weights
            return sums

        return product
