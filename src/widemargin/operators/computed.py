"""Kernel values computed from features on the CPU, for dense and sparse rows alike."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from widemargin.operators import tiles
from widemargin.operators.functions import OnLattice
from widemargin.operators.kernel import Product, empty_block, padded
from widemargin.operators.lattice import Lattice
from widemargin.operators.prepared import Prepared, Side
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.simd import aligned
from widemargin.runtime.threads import Threads

_BATCH = 1024  # Columns packed at a time.
_RUN = 32  # Terms summed in the working precision before float64 takes over. Longer sums defeat the error estimate.
_L1_BYTES = 20_000  # What a slice of a panel may take of the first-level cache.
_LEAST_LIST = 24  # Non-zeros that make another slice worth its loop.
_MIRROR_FROM_COST = 40  # Cheaper values take less time to compute again than to transpose.
_NONE = np.empty(0, np.int64)
_NO_TAILS = (_NONE, _NONE, np.empty(0))
_NO_SUMS = np.empty((0, 0))
# A vector with one weight a column, or a CSR array of shape (columns, outputs).
Weights: TypeAlias = Any


@dataclass(frozen=True)
class Packing:
    """The packed values are (head − centre) · scale, in `dtype`, and `formula` reads them."""

    head: Array
    centre: Vector
    scale: float
    dtype: np.dtype[Any]
    formula: Any
    lattice: Lattice | None


@dataclass(frozen=True)
class Panels:
    values: Array
    offsets: Array
    rows: Indices
    tails: tuple[Array, Array, Array]
    unfit: Indices
    """The places of new rows that are off the data's lattice. Their sums are NaN."""


@dataclass(frozen=True)
class Batch:
    """Packed columns, with the lists that weight them."""

    columns: tuple[Array, Array, Array]
    offsets: Array
    tails: tuple[Array, Array, Array]
    span: int
    weights: tuple[Array, Array, Array]
    runs: tuple[Array, Array]


class ComputedKernel:
    def __init__(self, data: Prepared, threads: Threads, dtype: np.dtype[Any] | None = None) -> None:
        self.data, self.threads = data, threads
        self.dtype = data.fastest_dtype if dtype is None else dtype
        self.positive_definite = data.function.positive_definite
        self.cost = data.cost * self.dtype.itemsize / 4
        self._lanes = padded(1, self.dtype)
        self._chosen_packing: Packing | None = None
        self._nothing_stored = np.empty((0, 0), self.dtype)

    @property
    def _packing(self) -> Packing:
        if self._chosen_packing is None:
            data = self.data
            packed = data.on_lattice(self.threads) if self.dtype == np.float32 else None
            if packed is None:
                self._chosen_packing = Packing(data.own.head, data.centre, data.scale, self.dtype, data.formula, None)
            else:
                lattice, pairs = packed
                formula = OnLattice(data.formula, float(lattice.step * data.scale) ** 2)
                self._chosen_packing = Packing(pairs, np.zeros(pairs.shape[1]), 1.0, pairs.dtype, formula, lattice)
        return self._chosen_packing

    def rounding_scales(self) -> tuple[Vector, Vector]:
        return self.data.own.row_scales, self.data.own.column_scales

    def in_float64(self) -> "ComputedKernel":
        return self if self.dtype == np.float64 else ComputedKernel(self.data, self.threads, np.dtype(np.float64))

    def block(self, rows: Indices) -> Array:
        gram, symmetric = empty_block(len(rows), len(rows), self.dtype), self.cost >= _MIRROR_FROM_COST
        if symmetric:
            gram[:, len(rows) :] = 0
        self.write(self.panels(rows), rows, gram, np.arange(len(rows)), lower_triangle=symmetric)
        if symmetric:
            self.threads.split(functools.partial(tiles.mirror, gram), -(-len(rows) // 16), 8 * len(rows) ** 2)
        return gram

    def restrict(self, rows: Indices) -> Product:
        panels = self.panels_when_needed(rows)

        def product(columns: Indices, weights: Vector) -> Vector:
            return self.sums(panels(), self.batches(columns, weights), 1)[0] if len(columns) else np.zeros(len(rows))

        return product

    def panels_when_needed(self, rows: Indices) -> Callable[[], Panels]:
        made: list[Panels] = []

        def panels() -> Panels:
            if not made:
                made.append(self.panels(rows))
            return made[0]

        return panels

    def write(
        self, panels: Panels, columns: Indices, stored: Array, slots: Indices, lower_triangle: bool = False
    ) -> None:
        """Put each column's values in its slot, a row of `stored`."""
        for start, batch in zip(range(0, len(columns), _BATCH), self.batches(columns, None), strict=True):
            self._evaluate(
                panels, batch, _NO_SUMS, slots[start : start + _BATCH], stored, start if lower_triangle else -1
            )

    def sums(self, panels: Panels, batches: Iterable[Batch], outputs: int) -> Array:
        sums = np.zeros((outputs, len(panels.offsets)))
        for batch in batches:
            self._evaluate(panels, batch, sums, _NONE, self._nothing_stored, -1)
        if len(panels.unfit):
            sums[:, panels.unfit] = np.nan
        return sums[:, : len(panels.rows)]

    def panels(self, rows: Indices, side: Side | None = None) -> Panels:
        """Pack rows of the prepared data, or of another side that was prepared to match it."""
        packing, unfit = self._packing, _NONE
        head, side = packing.head if side is None else side.head, side or self.data.own
        if packing.lattice is not None and side is not self.data.own:
            head, fits = packing.lattice.pack(head, self.threads)
            unfit = np.flatnonzero(~fits[rows])
        size, features = padded(len(rows), self.dtype), head.shape[1]
        values = aligned(size * features, packing.dtype).reshape(size // self._lanes, features, self._lanes)
        pack = functools.partial(tiles.pack_panels, head, rows, packing.centre, packing.scale, values)
        self.threads.split(pack, len(values), 30 * values.size)
        offsets = np.zeros(size, self.dtype)
        offsets[: len(rows)] = side.offsets[rows]
        return Panels(values, offsets, rows, _arrays(side.tail), unfit)

    def batches(self, columns: Indices, weights: Weights | None) -> Iterator[Batch]:
        data, own, packing = self.data, self.data.own, self._packing
        features = packing.head.shape[1]
        entries = data.non_zeros * features / max(own.head.shape[1], 1)
        slices = max(1, min(-(-features * tiles.PANEL_BYTES // _L1_BYTES), int(entries / _LEAST_LIST)))
        # The inverted lists of a tail cover a whole batch, and sliced panels need many columns to pay for the slicing.
        span = _BATCH if own.tail is not None else 256 if slices > 1 else _RUN
        for start in range(0, len(columns), _BATCH):
            chosen = columns[start : start + _BATCH]
            room = len(chosen) * features + 1
            lists = (
                np.empty(slices * len(chosen) + 1, np.int64),
                np.empty(room, np.uint32),
                np.empty(room, packing.dtype),
            )
            tiles.pack_columns(packing.head, chosen, packing.centre, packing.scale, data.by_differences, *lists)
            tails = _NO_TAILS if own.tail is None else _arrays(own.tail[chosen].tocsc())
            share = None if weights is None else weights[start : start + _BATCH]
            runs = _weight_lists(share, len(chosen), span, self.dtype)
            yield Batch(lists, own.offsets[chosen].astype(self.dtype), tails, span, *runs)

    def _evaluate(
        self, panels: Panels, batch: Batch, sums: Array, slots: Indices, stored: Array, triangle: int
    ) -> None:
        tails = batch.tails if len(panels.tails[1]) else _NO_TAILS
        rows = panels.values, panels.offsets, panels.rows, panels.tails
        given = (*rows, batch.columns, batch.offsets, tails, batch.span, batch.weights, batch.runs)

        def run(first: int, last: int) -> None:
            tiles.evaluate(self._packing.formula, *given, sums, slots, stored, triangle, first, last)

        self.threads.split(run, len(panels.values), len(panels.offsets) * len(batch.offsets) * self.cost)


def _arrays(compressed: Any) -> tuple[Array, Array, Array]:
    if compressed is None:
        return _NO_TAILS
    return np.asarray(compressed.indptr, np.int64), np.asarray(compressed.indices, np.int64), compressed.data


@functools.lru_cache(maxsize=4096)
def _plain_runs(count: int, span: int, weighted: bool) -> tuple[Array, Array, tuple[Array, Array]]:
    starts = np.append(np.arange(0, count, _RUN), count)
    by_tile = np.minimum(np.arange(-(-count // span) + 1) * (span // _RUN), len(starts) - 1) * weighted
    return starts, _places_in_tiles(span), (by_tile, np.zeros(len(starts), np.int64))


@functools.cache
def _places_in_tiles(span: int) -> Indices:
    return np.arange(_BATCH) % span


def _weight_lists(weights: Weights | None, count: int, span: int, dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """Cut weights into short runs, each within one tile and for one output."""
    if weights is None or not sparse.issparse(weights):
        starts, places, runs = _plain_runs(count, span, weights is not None)
        return (starts, places, np.empty(0, dtype) if weights is None else weights.astype(dtype)), runs
    entries = weights.tocoo()
    columns, outputs = entries.row.astype(np.int64), entries.col.astype(np.int64)
    keys = columns // _RUN * weights.shape[1] + outputs
    order = np.argsort(keys, kind="stable")
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    by_tile = np.searchsorted(columns[order][firsts] // span, np.arange(-(-count // span) + 1))
    lists = np.append(firsts, len(order)), columns[order] % span, entries.data[order].astype(dtype)
    return lists, (by_tile, outputs[order][firsts])
