"""Σⱼ weights[j]·K(x, vectors[j]) for new rows x, in the cheapest precision that keeps the promised accuracy."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from widemargin.operators.blocks import empty_block
from widemargin.operators.kernel import packing, pruning, tiles
from widemargin.operators.kernel.computed import ComputedKernel
from widemargin.operators.kernel.functions import KernelFunction
from widemargin.operators.kernel.panels import BATCH, WIDE_SPAN, Panels, WeightedColumns
from widemargin.operators.kernel.prepared import Prepared, PreparedRows
from widemargin.operators.protocol import ROUNDING
from widemargin.runtime.arrays import Array, Indices, Matrix, Vector
from widemargin.runtime.sizes import SMALL
from widemargin.runtime.threads import Threads

_SMALL_WORK = 6_000  # Multiply-adds a row. A small model uses float32 only for signs, and only above this.
# No audit backs the estimate here. Over 1,300 awkward models the true error was at most 7.4 times it.
UNAUDITED = 10
_MOST_DOUBT = 0.5
_FAR_ROW = 10  # Times the farthest vector's distance from the centre.
_FEW_ROWS = 8  # These would leave most of a panel empty, so the vectors take the panels and the rows the columns.
_IN_ORDER = np.arange(_FEW_ROWS)
_LAST_PLACE = 2.0**-56
# From scores and allowances for their errors, both of shape (outputs, rows), a flag for each row.
Settled: TypeAlias = Callable[[Array, Array], Array]


class Expansion:
    """`weights` is a sparse array of shape (vectors, outputs). A row's result never depends on its batch.

    Where only signs are asked for, `settled` may excuse a row whose doubtful ones do not matter to the caller.
    """

    def __init__(
        self,
        vectors: Matrix,
        weights: Any,
        function: KernelFunction,
        threads: Threads,
        settled: Settled | None = None,
        allow_counts: bool = True,
    ) -> None:
        self._given = vectors, weights, function, threads, settled
        data, weights = Prepared(vectors, function, threads, allow_counts=allow_counts), weights.tocsr()
        self.dense_width, scales = data.own.dense.shape[1], data.own.column_scales
        squares = (weights.data * scales.repeat(np.diff(weights.indptr))) ** 2
        spreads = np.sqrt(np.bincount(weights.indices, squares, weights.shape[1]))
        self._errors = UNAUDITED * ROUNDING[4] * spreads[:, None]
        errors = self._errors * np.mean(data.own.row_scales)
        # With much error, or many outputs, most rows have a score in doubt and float32 saves nothing.
        self._small = len(scales) <= SMALL
        large = not self._small or len(scales) * data.cost > _SMALL_WORK
        usable = data.fastest_dtype == np.float32 and large and errors.sum() < _MOST_DOUBT
        self._float32_error, self._farthest = errors.max() if usable else math.inf, _FAR_ROW * scales.max()
        self._settled = settled
        self._data, order = data, _order(data, weights.shape[1])
        weights = weights[order] if data.prunable else weights
        self._single, self._double = (_Sums(data, order, weights, np.dtype(kind)) for kind in (np.float32, np.float64))
        self._negligible = 2.0 ** -pruning.NEGLIGIBLE_BITS[8] * np.abs(weights.data).sum()

    def at(self, X: Matrix, intercepts: Vector, tolerance: float | None, threads: Threads) -> Array:
        """Scores of shape (outputs, rows), each with the right sign, and within `tolerance` if there is one."""
        prepared = self._data.prepare(X, threads)
        if not len(misfits := prepared.misfits):
            return self._at(prepared, np.arange(X.shape[0]), intercepts, tolerance, threads)
        scores, fitting = np.empty((len(intercepts), X.shape[0])), np.delete(np.arange(X.shape[0]), misfits)
        scores[:, misfits] = self._for_any_rows.at(X[misfits], intercepts, tolerance, threads)
        if len(fitting):
            scores[:, fitting] = self.at(X[fitting], intercepts, tolerance, threads)
        return scores

    @cached_property
    def _for_any_rows(self) -> "Expansion":
        return Expansion(*self._given, allow_counts=False)

    def _at(
        self, prepared: PreparedRows, rows: Indices, intercepts: Vector, tolerance: float | None, threads: Threads
    ) -> Array:
        allowed = _MOST_DOUBT if tolerance is None else -1.0 if self._small else tolerance
        if self._float32_error > allowed:
            return self._in_float64(prepared, rows, intercepts, threads)
        with np.errstate(over="ignore", invalid="ignore"):  # Far rows may overflow float32; they are computed again.
            scores = self._single.at(prepared, rows, True, threads) + intercepts[:, None]
            errors = self._errors if self._data.function.growth is None else self._errors * prepared.row_scales
        safe: Any
        if tolerance is None and self._settled is not None:
            safe = self._settled(scores, errors)
        else:
            safe = (np.abs(scores) > errors).all(axis=0) & (tolerance is None or errors.max(axis=0) <= tolerance)
        safe &= prepared.column_scales <= self._farthest
        if np.count_nonzero(safe) < len(safe):
            scores[:, ~safe] = self._in_float64(prepared, rows[~safe], intercepts, threads)
        return scores

    def _in_float64(self, prepared: PreparedRows, rows: Indices, intercepts: Vector, threads: Threads) -> Array:
        # Tiles may be skipped where an intercept hides them. Without one, the tiniest values decide a far row's sign.
        skipping = self._data.prunable and self._negligible < _LAST_PLACE * np.abs(intercepts).min()
        return self._double.at(prepared, rows, skipping, threads) + intercepts[:, None]


class ExactValues:
    """The kernel values of new rows with the vectors themselves, in float64."""

    def __init__(self, vectors: Matrix, function: KernelFunction) -> None:
        self._data, self._slots = Prepared(vectors, function, Threads()), np.arange(vectors.shape[0])
        self._columns = list(ComputedKernel(self._data, Threads(), np.dtype(np.float64)).packed(self._slots))

    def at(self, X: Matrix, threads: Threads) -> Array:
        """K[vectors, X], as a block."""
        kernel, count = ComputedKernel(self._data, threads, np.dtype(np.float64)), X.shape[0]
        panels = kernel.panels(np.arange(count), self._data.prepare(X, threads), as_given=True)
        kernel.write_packed(
            panels, self._columns, values := empty_block(len(self._slots), count, kernel.dtype), self._slots
        )
        return values


def _order(data: Prepared, outputs: int) -> Indices:
    """In k-d tree order. Several outputs keep each vector in its batch, where an output's weights lie together."""
    order = np.arange(len(data.own.offsets))
    if not data.prunable:
        return order
    parts = np.split(order, range(BATCH, len(order), BATCH)) if outputs > 1 else [order]
    return np.concatenate([part[pruning.kd_tree_order(data.own.dense, part, packing.RUN // 2)] for part in parts])


class _Sums:
    """The vectors and weights packed for one precision, each form when it is first used."""

    def __init__(self, data: Prepared, order: Indices, weights: Any, dtype: np.dtype[Any]) -> None:
        self._data, self._order, self._weights, self._dtype = data, order, weights, dtype
        self._outputs = weights.shape[1]

    @cached_property
    def _alone(self) -> ComputedKernel:
        return ComputedKernel(self._data, Threads(), self._dtype)

    @cached_property
    def _as_columns(self) -> list[WeightedColumns]:
        return list(self._alone.batches(self._order, self._weights))

    @cached_property
    def _as_rows(self) -> tuple[Panels, tiles.Runs]:
        panels = self._alone.panels(self._order, as_given=True)
        return panels, packing.runs_of(self._weights, len(self._order), WIDE_SPAN, self._dtype)

    def at(self, prepared: PreparedRows, rows: Indices, skipping: bool, threads: Threads) -> Array:
        if len(rows) > _FEW_ROWS or not self._data.own.is_dense:
            kernel = ComputedKernel(self._data, threads, self._dtype)
            return kernel.sums(kernel.panels(rows, prepared, as_given=not skipping), self._as_columns, self._outputs)
        (panels, runs), sums = self._as_rows, np.zeros((self._outputs, len(rows)))
        values = np.empty((len(rows), len(panels.rows.offsets)), self._dtype)
        self._alone.write(panels, rows, values, _IN_ORDER[: len(rows)], prepared)
        tiles.weigh(values, WIDE_SPAN, runs, sums)
        return sums
