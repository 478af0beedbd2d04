"""Kernel values that come from the caller: a matrix, or a function that returns pieces of one."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from widemargin.operators.blocks import READ_COST, combine, gather
from widemargin.operators.protocol import Location, Product
from widemargin.runtime.arrays import Array, Indices, Vector, frozen
from widemargin.runtime.sizes import PIECE_VALUES
from widemargin.runtime.threads import Threads

_DEFINITENESS_SAMPLE = 256
_ROUNDING_ASYMMETRY = 1e-5


class GivenKernel:
    """The caller's values are exact by definition, so there is one precision."""

    dtype: np.dtype[Any] = np.dtype(np.float64)
    cost = float(READ_COST)
    location: Location = "host"
    centre = np.empty(0)
    block: Callable[[Indices], Array]
    between: Callable[[Indices, Indices], Array]
    """K[rows, columns]."""

    def _describe(self, diagonal: Vector, precision: float) -> None:
        scales = np.sqrt(np.abs(diagonal)) + 1e-150
        self._diagonal, self._scales = diagonal, (scales, scales)
        # A sample can prove a matrix indefinite, never the reverse.
        sample = np.arange(0, len(diagonal), -(-len(diagonal) // _DEFINITENESS_SAMPLE))
        eigenvalues = np.linalg.eigvalsh(self.block(sample)[:, : len(sample)])
        self.positive_definite = bool(eigenvalues[0] >= -1000 * precision * abs(eigenvalues[-1]))

    def diagonal(self, rows: Indices) -> Vector:
        return self._diagonal[rows]

    def block_on_demand(self, rows: Indices) -> None:
        return None

    def rounding_scales(self) -> tuple[Vector, Vector]:
        return self._scales

    def in_float64(self) -> Self:
        return self


class StoredKernel(GivenKernel):
    """A symmetric matrix, used where it lies."""

    def __init__(self, matrix: Array, threads: Threads) -> None:
        self._keep(matrix, threads)
        self._describe(matrix.diagonal().astype(np.float64), float(np.finfo(matrix.dtype).eps))

    def _keep(self, matrix: Array, threads: Threads) -> None:
        self._matrix, self._threads = frozen(matrix), threads
        self.between = lambda rows, columns: matrix[np.ix_(rows, columns)]

    def block(self, rows: Indices) -> Array:
        return gather(self._matrix, rows, rows, self.dtype, self._threads)

    def restrict(self, rows: Indices) -> Product:
        return lambda columns, weights: combine(self._matrix, columns, weights, rows, self._threads)


class CalledKernel(GivenKernel):
    """A matrix too large to keep, which `values(rows, columns)` gives piece by piece."""

    def __init__(self, values: Callable[[Indices, Indices], Array], count: int, threads: Threads) -> None:
        self.between, self._threads = values, threads
        pieces = [values(rows, rows).diagonal() for rows in np.array_split(np.arange(count), -(-count // 256))]
        self._describe(np.concatenate(pieces), float(np.finfo(np.float32).eps))

    def block(self, rows: Indices) -> Array:
        places = np.arange(len(rows))
        return gather(frozen(self.between(rows, rows)), places, places, self.dtype, self._threads)

    def restrict(self, rows: Indices) -> Product:
        def product(columns: Indices, weights: Vector) -> Vector:
            sums, step = np.zeros(len(rows)), max(1, PIECE_VALUES // max(len(columns), 1))
            for start in range(0, len(rows) if len(columns) else 0, step):
                self._threads.checkpoint()
                sums[start : start + step] = self.between(rows[start : start + step], columns) @ weights
            return sums

        return product


def symmetric_part(matrix: Array) -> Array:
    """The matrix itself, if it is symmetric."""
    # One product from each side exposes an asymmetric part, without the slow pass of a transpose.
    probe = np.cos(np.arange(len(matrix), dtype=matrix.dtype))
    left, right = probe @ matrix, matrix @ probe
    size = np.abs(matrix.diagonal()).max() * np.sqrt(len(matrix)) + np.abs(left).max()
    if np.abs(left - right).max() <= (_ROUNDING_ASYMMETRY if matrix.dtype == np.float32 else 1e-9) * size:
        return matrix
    if np.abs(left - right).max() > _ROUNDING_ASYMMETRY * size:
        warnings.warn("The kernel matrix is not symmetric, so its symmetric part (K + K.T) / 2 is used.", stacklevel=2)
    return (matrix + matrix.T) / 2  # type: ignore[no-any-return]
