"""Σⱼ weights[j]·K(x, vectors[j]) for new rows x, in the cheapest precision that keeps the promised accuracy."""

import math
from typing import Any

import numpy as np

from widemargin.operators.computed import Batch, ComputedKernel
from widemargin.operators.functions import KernelFunction
from widemargin.operators.kernel import ROUNDING
from widemargin.operators.prepared import Prepared, Side
from widemargin.runtime.arrays import Array, Indices, Matrix, Vector
from widemargin.runtime.threads import Threads

_SMALL_MODEL = 500  # Vectors up to which float64 is always used.
# No audit backs the estimate here. Over 1,300 awkward models the true error was at most 7.4 times it.
_UNAUDITED = 10
_MOST_DOUBT = 0.5
_FAR_ROW = 10  # Times the farthest vector's distance from the centre.


class Expansion:
    """`weights` is a sparse array of shape (vectors, outputs). A row's result never depends on its batch."""

    def __init__(self, vectors: Matrix, weights: Any, function: KernelFunction, threads: Threads) -> None:
        self._data, self._weights = Prepared(vectors, function, threads), weights.tocsr()
        self._batches: dict[Any, list[Batch]] = {}
        self.head_width = self._data.own.head.shape[1]
        scales = self._data.own.column_scales
        self._errors = _UNAUDITED * ROUNDING[4] * np.sqrt(self._weights.power(2).T @ scales**2)[:, None]
        errors = self._errors * np.mean(self._data.own.row_scales)
        # With much error, or many outputs, most rows have a score in doubt and float32 saves nothing.
        usable = self._data.fastest_dtype == np.float32 and len(scales) > _SMALL_MODEL and errors.sum() < _MOST_DOUBT
        self._float32_error, self._farthest = errors.max() if usable else math.inf, _FAR_ROW * scales.max()

    def at(self, X: Matrix, intercepts: Vector, tolerance: float | None, threads: Threads) -> Array:
        """Scores of shape (outputs, rows), each with the right sign, and within `tolerance` if there is one."""
        side, rows = self._data.side(X, threads), np.arange(X.shape[0])
        if self._float32_error > (_MOST_DOUBT if tolerance is None else tolerance):
            return self._scores(side, rows, np.float64, intercepts, threads)
        with np.errstate(over="ignore", invalid="ignore"):  # Far rows may overflow float32; they are computed again.
            scores = self._scores(side, rows, np.float32, intercepts, threads)
            errors = self._errors * side.row_scales
            safe = (np.abs(scores) > errors).all(axis=0) & (side.column_scales <= self._farthest)
        if tolerance is not None:
            safe &= errors.max(axis=0) <= tolerance
        if not safe.all():
            scores[:, ~safe] = self._scores(side, rows[~safe], np.float64, intercepts, threads)
        return scores

    def _scores(self, side: Side, rows: Indices, dtype: Any, intercepts: Vector, threads: Threads) -> Array:
        kernel = ComputedKernel(self._data, threads, np.dtype(dtype))
        if dtype not in self._batches:
            self._batches[dtype] = list(kernel.batches(np.arange(self._weights.shape[0]), self._weights))
        sums = kernel.sums(kernel.panels(rows, side), self._batches[dtype], len(intercepts))
        return sums + intercepts[:, None]
