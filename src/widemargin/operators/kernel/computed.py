"""Kernel values computed from features on the CPU, for dense and sparse rows alike."""

import functools
from collections.abc import Iterable

import numpy as np

from widemargin.operators.blocks import empty_block, mirror
from widemargin.operators.kernel import packing, pruning, tiles
from widemargin.operators.kernel.gram import Gram, RowWriter, solver_rows
from widemargin.operators.kernel.panels import BATCH, NO_SPARSE_PARTS, PanelPacking, Panels, WeightedColumns
from widemargin.operators.kernel.prepared import PreparedRows
from widemargin.operators.protocol import Location, Product
from widemargin.runtime.arrays import Array, Indices, Vector

_MIRROR_FROM_COST = 32  # Cheaper values take less time to compute again than to transpose.
_NO_SLOTS, _NO_SUMS, _EVERY_TILE = np.empty(0, np.int64), np.empty((0, 0)), np.empty((0, 0), bool)
_NOTHING_STORED = {size: np.empty((0, 0), f"f{size}") for size in (4, 8)}


class ComputedKernel(PanelPacking):
    location: Location = "host"

    def in_float64(self) -> "ComputedKernel":
        return self if self.dtype == np.float64 else ComputedKernel(self.data, self.threads, np.dtype(np.float64))

    def block(self, rows: Indices) -> Array:
        return self.block_of_packed(self.panels(rows, as_given=True), self.packed(rows))

    def block_of_packed(self, panels: Panels, columns: Iterable[tiles.PackedColumns]) -> Array:
        rows = panels.rows.names
        gram, symmetric = empty_block(len(rows), len(rows), self.dtype), self.cost >= _MIRROR_FROM_COST
        if symmetric:
            gram[:, len(rows) :] = 0
        self.write_packed(panels, columns, gram, np.arange(len(rows)), symmetric)
        if symmetric:
            mirror(gram, self.threads)
        return gram

    def restrict(self, rows: Indices) -> Product:
        panels = functools.cache(lambda: self.panels(rows))

        def product(columns: Indices, weights: Vector) -> Vector:
            return self.sums(panels(), self.batches(columns, weights), 1)[0] if len(columns) else np.zeros(len(rows))

        return product

    def block_on_demand(self, rows: Indices) -> Gram | None:
        if self.data.own.sparse_part is not None:  # Every call would walk all the rows' sparse parts.
            return None
        return self.empty_gram(rows, self.row_writer(rows))

    def empty_gram(self, rows: Indices, write: RowWriter) -> Gram:
        """A solver's own block of these rows. `write` is given rows of the data, not places in the block."""
        room = min(len(rows), solver_rows(len(rows), self.dtype))
        values = empty_block(room, len(rows), self.dtype)
        return Gram(values, len(rows), lambda places, stored, slots: write(rows[places], stored, slots))

    def row_writer(self, columns: Indices) -> RowWriter:
        """A function that sets stored[slots] = K[wanted, columns]."""
        panels = functools.cache(lambda: self.panels(columns, as_given=True))
        return lambda wanted, stored, slots: self.write(panels(), wanted, stored, slots)

    def write(
        self, panels: Panels, columns: Indices, stored: Array, slots: Indices, other: PreparedRows | None = None
    ) -> None:
        """Put each column's values in its slot, a row of `stored`. The panels' rows must be `as_given`.

        Columns from `other` rows are given NaN if the data's encoding cannot hold them.
        """
        encoded = self._encoded(other)
        self.write_packed(panels, self._packed(encoded, other or self.data.own, columns), stored, slots)
        if len(misfits := self._misfits(other, encoded, columns)):
            stored[slots[misfits]] = np.nan

    def write_packed(
        self,
        panels: Panels,
        batches: Iterable[tiles.PackedColumns],
        stored: Array,
        slots: Indices,
        triangle: bool = False,
    ) -> None:
        """With `triangle`, the columns are the panels' rows, and tiles that lie wholly on one side are left out."""
        for start, columns in zip(range(0, len(slots), BATCH), batches, strict=True):
            count, wanted = len(columns.offsets), None
            if triangle:
                ends = np.arange(start, start + count, columns.span) + columns.span
                wanted = ends[:, None] > np.arange(0, len(panels.rows.offsets), self._lanes)
            runs = packing.runs_of(None, count, columns.span, self.dtype)
            self._evaluate(panels, columns, runs, _NO_SUMS, slots[start : start + BATCH], stored, wanted)

    def sums(self, panels: Panels, batches: Iterable[WeightedColumns], outputs: int) -> Array:
        sums, stored = np.zeros((outputs, len(panels.rows.offsets))), _NOTHING_STORED[self.dtype.itemsize]
        for batch in batches:
            wanted = None
            if batch.boxes is not None and panels.boxes is not None:
                function = self.data.function
                reach = function.power * pruning.NEGLIGIBLE_BITS[self.dtype.itemsize] / function.scale**function.power
                wanted = pruning.within_reach(batch.boxes, panels.boxes, function.power, reach)
            self._evaluate(panels, batch.columns, batch.runs, sums, _NO_SLOTS, stored, wanted)
        sums = sums[:, : len(panels.rows.names)]
        if panels.order is not None:
            sums[:, panels.order] = sums.copy()
        if len(panels.misfits):
            sums[:, panels.misfits] = np.nan
        return sums

    def _evaluate(
        self,
        panels: Panels,
        columns: tiles.PackedColumns,
        runs: tiles.Runs,
        sums: Array,
        slots: Indices,
        stored: Array,
        wanted: Array | None,
    ) -> None:
        rows = panels.rows
        if len(columns.sparse_parts[1]) and not len(rows.sparse_parts[1]):
            columns = columns._replace(sparse_parts=NO_SPARSE_PARTS)

        encoding, _ = self.data.encoded(self.dtype, self.threads)
        given = encoding.formula, rows, columns, panels.counts, self.data.own.counts, runs, sums, slots, stored
        work = len(rows.offsets) * len(columns.offsets) * self.cost
        if wanted is None:
            self.threads.split(functools.partial(tiles.evaluate, *given, _EVERY_TILE), len(rows.values), work)
            return
        # The threads share the wanted tiles evenly: a panel goes to the piece that holds its last one.
        ends = wanted.sum(axis=0).cumsum()

        def run(first: int, last: int) -> None:
            tiles.evaluate(*given, wanted, *ends.searchsorted((first, last), side="right").tolist())

        self.threads.split(run, int(ends[-1]), work * ends[-1] / wanted.size)
