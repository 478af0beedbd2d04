"""Choose how prepared rows are packed for `tiles`, as panels and as batches of columns, and pack them."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from widemargin.operators.blocks import padded
from widemargin.operators.kernel import packing, pruning, tiles
from widemargin.operators.kernel.encodings.int16 import Lattice
from widemargin.operators.kernel.functions import OnLattice
from widemargin.operators.kernel.prepared import KernelOnFeatures, Prepared, Side
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.simd import aligned
from widemargin.runtime.threads import Threads

BATCH = 32 * packing.RUN  # Columns packed at a time.
WIDE_SPAN = 8 * packing.RUN
_L1_BYTES = 20_000  # What a slice of a panel may take of the first-level cache.
_LEAST_LIST = 24  # Non-zeros that make another slice worth its loop.
_DENSE_FROM = 0.7  # Share of non-zeros. A listed term takes 1.3 to 1.5 times as long as a dense one.
_PACKING_COST = 30
_NONE = np.empty(0, np.int64)
NO_TAILS = (_NONE, _NONE, np.empty(0))
_NO_PLACES, _NO_LISTS = np.empty(0, np.uint32), np.empty((0, 0, 2), np.int64)
# A vector with one weight a column, or a CSR array of shape (columns, outputs).
Weights: TypeAlias = Any


class Encoding(NamedTuple):
    """The packed values are (head − centre) · scale, in `dtype`, and `formula` reads them."""

    head: Array
    centre: Vector
    scale: float
    dtype: np.dtype[Any]
    formula: Any
    lattice: Lattice | None


class Panels(NamedTuple):
    rows: tiles.Rows
    unfit: Indices
    """The places of new rows that are off the data's lattice. Their sums are NaN."""
    order: Indices | None
    """For rows that were put in order of region, each one's place among those given."""
    boxes: Array | None


class Batch(NamedTuple):
    columns: tiles.Columns
    runs: tiles.Runs
    boxes: Array | None


class Packer(KernelOnFeatures):
    def __init__(self, data: Prepared, threads: Threads, dtype: np.dtype[Any]) -> None:
        super().__init__(data, dtype)
        self.threads, self._lanes = threads, padded(1, dtype.itemsize)
        self._chosen_encoding: Encoding | None = None

    @property
    def _encoding(self) -> Encoding:
        if self._chosen_encoding is None:
            data = self.data
            packed = data.on_lattice(self.threads) if self.dtype == np.float32 else None
            if packed is None:
                self._chosen_encoding = Encoding(data.own.head, data.centre, data.scale, self.dtype, data.formula, None)
            else:
                lattice, pairs = packed
                formula = OnLattice(data.formula, float(lattice.step * data.scale) ** 2)
                self._chosen_encoding = Encoding(pairs, np.zeros(pairs.shape[1]), 1.0, pairs.dtype, formula, lattice)
        return self._chosen_encoding

    def panels_when_needed(self, rows: Indices, as_given: bool = False) -> Callable[[], Panels]:
        made: list[Panels] = []

        def panels() -> Panels:
            if not made:
                made.append(self.panels(rows, as_given=as_given))
            return made[0]

        return panels

    def packed(self, columns: Indices) -> Iterator[tiles.Columns]:
        return self._packed(self._encoding.head, self.data.own, columns)

    def panels(self, rows: Indices, side: Side | None = None, as_given: bool = False) -> Panels:
        """Pack rows of the prepared data, or of another side that was prepared to match it."""
        encoding, (head, unfit) = self._encoding, self._head_of(side, rows)
        side, order, boxes = side or self.data.own, None, None
        if self.data.narrow and not as_given:
            rows = rows[order := pruning.order_by_region(side.head, rows, self._lanes // 2)]
            boxes = pruning.boxes(side.head, rows, self._lanes)
        size, features = padded(len(rows), self.dtype.itemsize), head.shape[1]
        values = aligned(size * features, encoding.dtype).reshape(size // self._lanes, features, self._lanes)
        pack = functools.partial(packing.pack_panels, head, rows, encoding.centre, encoding.scale, values)
        self.threads.split(pack, len(values), _PACKING_COST * values.size)
        offsets = np.zeros(size, self.dtype)
        offsets[: len(rows)] = side.offsets[rows]
        return Panels(tiles.Rows(values, offsets, rows, _arrays(side.tail)), unfit, order, boxes)

    def batches(self, columns: Indices, weights: Weights) -> Iterator[Batch]:
        own, several = self.data.own, weights.ndim == 2 and weights.shape[1] > 1
        if self.data.narrow and weights.ndim == 1:
            order = pruning.order_by_region(own.head, columns, packing.RUN // 2)
            columns, weights = columns[order], weights[order]
        for start in range(0, len(columns), BATCH):
            chosen = columns[start : start + BATCH]
            packed = self._columns(self._encoding.head, own, chosen, several)
            runs = packing.runs_of(weights[start : start + BATCH], len(chosen), packed.span, self.dtype)
            yield Batch(packed, runs, pruning.boxes(own.head, chosen, packed.span) if self.data.narrow else None)

    def _head_of(self, side: Side | None, rows: Indices) -> tuple[Array, Indices]:
        """A side's values as the encoding reads them, and the places of the `rows` that it cannot hold."""
        encoding = self._encoding
        if side is None or side is self.data.own:
            return encoding.head, _NONE
        if encoding.lattice is None:
            return side.head, _NONE
        head, fits = encoding.lattice.pack(side.head, self.threads)
        return head, np.flatnonzero(~fits[rows])

    def _packed(self, head: Array, side: Side, columns: Indices) -> Iterator[tiles.Columns]:
        for start in range(0, len(columns), BATCH):
            yield self._columns(head, side, columns[start : start + BATCH], False)

    def _columns(self, head: Array, side: Side, chosen: Indices, several_outputs: bool) -> tiles.Columns:
        data, encoding, (_, features), count = self.data, self._encoding, head.shape, len(chosen)
        share, whole = data.non_zeros / max(side.head.shape[1], 1), count + -count % tiles.GROUP
        if data.by_differences or share * count >= _DENSE_FROM * whole:
            slices, places, lists = 1, _NO_PLACES, _NO_LISTS
            values = np.empty(whole * features, encoding.dtype)
            values[(whole - tiles.GROUP) * features :] = 0
        else:
            slices = max(1, min(-(-features * tiles.PANEL_BYTES // _L1_BYTES), int(share * features / _LEAST_LIST)))
            places, values = np.empty(count * features + 1, np.uint32), np.empty(count * features + 1, encoding.dtype)
            lists = np.empty((slices, count, 2), np.int64)
        pack = functools.partial(
            packing.pack_columns, head, chosen, encoding.centre, encoding.scale, values, places, lists
        )
        self.threads.split(pack, count, _PACKING_COST * values.size)
        # A tail's inverted lists cover a whole batch. Sliced panels and scattered weights need many columns to pay.
        tail = None if data.own.tail is None else side.tail
        span = BATCH if tail is not None else WIDE_SPAN if slices > 1 or several_outputs else packing.RUN
        tails = NO_TAILS if tail is None else packing.by_feature(_arrays(tail), tail.shape[1], chosen)
        return tiles.Columns(values, places, lists, side.offsets[chosen].astype(self.dtype), tails, span)


def _arrays(compressed: Any) -> tiles.Compressed:
    if compressed is None:
        return NO_TAILS
    return np.asarray(compressed.indptr, np.int64), np.asarray(compressed.indices, np.int64), compressed.data
