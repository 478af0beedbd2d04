"""Choose how prepared rows are packed for `tiles`, as panels and as batches of columns, and pack them."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from widemargin.operators.blocks import padded
from widemargin.operators.kernel import packing, pruning, tiles
from widemargin.operators.kernel.counts import CountLists
from widemargin.operators.kernel.encodings.protocol import Encoded
from widemargin.operators.kernel.on_features import KernelOnFeatures
from widemargin.operators.kernel.prepared import Prepared, PreparedRows
from widemargin.runtime.arrays import Array, Indices
from widemargin.runtime.simd import aligned
from widemargin.runtime.threads import Threads

BATCH = 32 * packing.RUN  # Columns packed at a time.
WIDE_SPAN = 8 * packing.RUN
_L1_BYTES = 20_000  # What a slice of a panel may take of the first-level cache.
_LEAST_LIST = 24  # Non-zeros that make another slice worth its loop.
_DENSE_FROM = 0.7  # Share of non-zeros. A listed term takes 1.3 to 1.5 times as long as a dense one.
_PACKING_COST = 30
_NONE = np.empty(0, np.int64)
NO_SPARSE_PARTS = (_NONE, _NONE, np.empty(0))
_NO_PLACES, _NO_LISTS = np.empty(0, np.uint32), np.empty((0, 0, 2), np.int64)
# A vector with one weight a column, or a CSR array of shape (columns, outputs).
Weights: TypeAlias = Any


class Panels(NamedTuple):
    rows: tiles.PackedRows
    misfits: Indices
    """The places of new rows that the data's encoding cannot hold. Their sums are NaN."""
    order: Indices | None
    """For rows that were put in k-d tree order, each one's place among those given."""
    boxes: Array | None
    counts: CountLists | None


class WeightedColumns(NamedTuple):
    columns: tiles.PackedColumns
    runs: tiles.Runs
    boxes: Array | None


class PanelPacking(KernelOnFeatures):
    """The half of `ComputedKernel` that packs rows."""

    def __init__(self, data: Prepared, threads: Threads, dtype: np.dtype[Any] | None = None) -> None:
        super().__init__(data, dtype)
        self.threads = threads
        self._lanes = padded(1, self.dtype.itemsize)

    def panels(self, rows: Indices, other: PreparedRows | None = None, as_given: bool = False) -> Panels:
        """Pack rows of the data, or of `other` rows that were prepared to match it."""
        prepared, encoded = other or self.data.own, self._encoded(other)
        misfits, order, boxes = self._misfits(other, encoded, rows), None, None
        if self.data.prunable and not as_given:
            order = pruning.kd_tree_order(prepared.dense, rows, self._lanes // 2)
            rows = rows[order]
            boxes = pruning.boxes(prepared.dense, rows, self._lanes)
        size, features = padded(len(rows), self.dtype.itemsize), encoded.values.shape[1]
        values = aligned(size * features, encoded.dtype).reshape(size // self._lanes, features, self._lanes)
        pack = functools.partial(packing.pack_panels, encoded.values, rows, encoded.centre, encoded.scale, values)
        if features:
            self.threads.split(pack, len(values), _PACKING_COST * values.size)
        offsets = np.empty(size, self.dtype)  # Spare lanes repeat the last row, so that their values are finite.
        offsets[: len(rows)], offsets[len(rows) :] = prepared.offsets[rows], prepared.offsets[rows[-1:]]
        return Panels(
            tiles.PackedRows(values, offsets, rows, _arrays(prepared.sparse_part)),
            misfits,
            order,
            boxes,
            prepared.counts,
        )

    def packed(self, columns: Indices) -> Iterator[tiles.PackedColumns]:
        return self._packed(self._encoded(), self.data.own, columns)

    def batches(self, columns: Indices, weights: Weights) -> Iterator[WeightedColumns]:
        own, encoded, prunable = self.data.own, self._encoded(), self.data.prunable
        several_outputs = weights.ndim == 2 and weights.shape[1] > 1
        if prunable and weights.ndim == 1:
            order = pruning.kd_tree_order(own.dense, columns, packing.RUN // 2)
            columns, weights = columns[order], weights[order]
        for start in range(0, len(columns), BATCH):
            chosen = columns[start : start + BATCH]
            packed = self._columns(encoded, own, chosen, several_outputs)
            runs = packing.runs_of(weights[start : start + BATCH], len(chosen), packed.span, self.dtype)
            yield WeightedColumns(packed, runs, pruning.boxes(own.dense, chosen, packed.span) if prunable else None)

    def _encoded(self, other: PreparedRows | None = None) -> Encoded:
        encoding, own = self.data.encoded(self.dtype, self.threads)
        return own if other is None else encoding.pack(other.dense, self.threads)

    @staticmethod
    def _misfits(other: PreparedRows | None, encoded: Encoded, rows: Indices) -> Indices:
        return _NONE if other is None or encoded.fits is None else np.flatnonzero(~encoded.fits[rows])

    def _packed(self, encoded: Encoded, prepared: PreparedRows, columns: Indices) -> Iterator[tiles.PackedColumns]:
        for start in range(0, len(columns), BATCH):
            yield self._columns(encoded, prepared, columns[start : start + BATCH], False)

    def _columns(
        self, encoded: Encoded, prepared: PreparedRows, chosen: Indices, several_outputs: bool
    ) -> tiles.PackedColumns:
        data, features, count = self.data, encoded.values.shape[1], len(chosen)
        chosen = np.ascontiguousarray(chosen)
        share = data.non_zeros / max(prepared.dense.shape[1], 1)
        in_whole_groups = count + -count % tiles.GROUP
        if data.by_differences or not features or share * count >= _DENSE_FROM * in_whole_groups:
            slices, places, lists = 1, _NO_PLACES, _NO_LISTS
            values = np.empty(in_whole_groups * features, encoded.dtype)
            values[(in_whole_groups - tiles.GROUP) * features :] = 0
        else:
            slices = max(1, min(-(-features * tiles.PANEL_BYTES // _L1_BYTES), int(share * features / _LEAST_LIST)))
            places, values = np.empty(count * features + 1, np.uint32), np.empty(count * features + 1, encoded.dtype)
            lists = np.empty((slices, count, 2), np.int64)
        pack = functools.partial(
            packing.pack_columns, encoded.values, chosen, encoded.centre, encoded.scale, values, places, lists
        )
        if features:
            self.threads.split(pack, count, _PACKING_COST * values.size)
        offsets, rare = prepared.offsets[chosen].astype(self.dtype), prepared.sparse_part
        if data.own.sparse_part is None or rare is None:
            # Sliced panels and scattered weights need many columns to pay.
            span = WIDE_SPAN if slices > 1 or several_outputs else packing.RUN
            return tiles.PackedColumns(values, places, lists, offsets, NO_SPARSE_PARTS, span, chosen)
        inverted_lists = packing.by_feature(_arrays(rare), rare.shape[1], chosen)
        return tiles.PackedColumns(values, places, lists, offsets, inverted_lists, BATCH, chosen)  # They cover a batch.


def _arrays(compressed: Any) -> tiles.Compressed:
    if compressed is None:
        return NO_SPARSE_PARTS
    return np.asarray(compressed.indptr, np.int64), np.asarray(compressed.indices, np.int64), compressed.data
