"""The compiled loops behind every computed kernel value: K[rows, columns], stored or multiplied by weights.

They follow the packed matrix product of Goto and van de Geijn (2008), with the kernel function applied to each tile.
Rows are stored in *panels*: eight registers' worth of rows, feature by feature. Mostly-zero columns are lists of their
non-zeros, each walked over a whole panel. Dense columns go six at a time over a quarter of a panel, which needs fewer
loads. The resulting *tile* (columns × panel rows) stays in cache while the kernel function and the weighted sums pass
over it. Each value is computed in one fixed order, whichever thread, batch or loop it falls in.
"""

from typing import Any, NamedTuple

import numpy as np

from widemargin.operators.blocks import PADDING_REGISTERS, ROW_GROUP
from widemargin.operators.kernel.counts import CountLists, counted_terms, spread
from widemargin.operators.kernel.encodings.choice import add_term, kernel_value
from widemargin.operators.kernel.functions import term
from widemargin.runtime.arrays import Array, Indices
from widemargin.runtime.jit import inlined, jit
from widemargin.runtime.simd import (
    REGISTER_BYTES,
    add_into,
    aligned,
    filled,
    keep_rolled,
    lane_count,
    load,
    multiply_add,
    store,
)

_PANEL_REGISTERS = PADDING_REGISTERS
PANEL_BYTES = _PANEL_REGISTERS * REGISTER_BYTES
# Twelve sums, two loads and a column's value fill AVX2's sixteen registers.
GROUP, _GROUP_REGISTERS = ROW_GROUP, 2
Compressed = tuple[Array, Array, Array]


class PackedRows(NamedTuple):
    values: Array
    """Shaped (panels, features, lanes)."""
    offsets: Array
    names: Indices
    """Each row's place in `sparse_parts`, or among the lists of counts."""
    sparse_parts: Compressed


class PackedColumns(NamedTuple):
    values: Array
    places: Array
    """Where each value's feature starts in a panel. Empty for dense columns, whose groups go feature by feature."""
    lists: Array
    """Shaped (slices of the features, columns, 2): where each list starts and stops."""
    offsets: Array
    sparse_parts: Compressed
    """By feature."""
    span: int
    """The columns in a tile: a multiple of GROUP."""
    names: Indices


class Runs(NamedTuple):
    """Weights, cut into short runs that each lie within one tile and add to one output."""

    by_tile: Indices
    outputs: Indices
    starts: Indices
    places: Indices
    """Each weight's column, counted from the start of its tile."""
    weights: Array


@jit
def evaluate(
    formula: Any,
    rows: PackedRows,
    columns: PackedColumns,
    row_counts: CountLists | None,
    column_counts: CountLists | None,
    runs: Runs,
    sums: Array,
    slots: Indices,
    stored: Array,
    wanted: Array,
    first: int,
    last: int,
) -> None:
    """Compute the kernel between panels[first:last] and the columns, and add each run to its row of `sums`.

    If there are `slots`, column c is also written to stored[slots[c]]. If there is a `wanted`, shaped (tiles,
    panels), the tiles where it is False are left out. Rows and columns of counts have nothing packed but their names.
    """
    panels, count, span = rows.values, len(columns.offsets), columns.span
    lanes = lane_count(rows.offsets, _PANEL_REGISTERS)
    tile = aligned(min(span, count + GROUP) * lanes, rows.offsets.dtype)
    if row_counts is not None:
        spread_rows = aligned(row_counts.width * lanes, np.uint8)
        for place in range(len(spread_rows)):
            spread_rows[place] = 0
    for panel in range(first, last):
        position = panel * lanes
        if row_counts is not None:
            longest_sum = spread(row_counts, rows.names, position, lanes, spread_rows, 1)
        for start in range(0, count, span):
            if len(wanted) and not wanted[start // span, panel]:
                continue
            width = min(span, count - start)
            if row_counts is not None:
                counted_terms(spread_rows, longest_sum, column_counts, columns.names, start, width, tile)
            elif len(columns.places):
                _listed_terms(formula, panels, panel, columns.values, columns.places, columns.lists, start, width, tile)
            else:
                _dense_terms(formula, panels, panel, columns.values, start, width, tile)
            if row_counts is None and len(columns.sparse_parts[1]):
                _add_sparse_terms(formula, rows.names, position, rows.sparse_parts, columns.sparse_parts, tile, lanes)
            for column in range(width):
                keep_rolled()
                offsets = load(rows.offsets, position, _PANEL_REGISTERS) + columns.offsets[np.uint64(start + column)]
                store(
                    tile, column * lanes, kernel_value(formula, load(tile, column * lanes, _PANEL_REGISTERS), offsets)
                )
            for run in range(runs.by_tile[start // span], runs.by_tile[start // span + 1]):
                total = filled(tile, 0, _PANEL_REGISTERS)
                for entry in range(np.uint64(runs.starts[run]), np.uint64(runs.starts[run + 1])):
                    keep_rolled()
                    total = total + load(tile, runs.places[entry] * lanes, _PANEL_REGISTERS) * runs.weights[entry]
                add_into(sums, runs.outputs[run] * sums.shape[1] + position, total)
            for column in range(width if len(slots) else 0):
                keep_rolled()
                target = slots[start + column] * stored.shape[1] + position
                store(stored, target, load(tile, column * lanes, _PANEL_REGISTERS))
        if row_counts is not None:
            spread(row_counts, rows.names, position, lanes, spread_rows, -1)


@inlined
def _listed_terms(
    formula: Any,
    panels: Array,
    panel: int,
    values: Array,
    places: Array,
    lists: Array,
    start: int,
    width: int,
    tile: Array,
) -> None:
    features, lanes = panels.shape[1], lane_count(tile, _PANEL_REGISTERS)
    for piece in range(len(lists)):
        for column in range(width):
            total = load(tile, column * lanes, _PANEL_REGISTERS) if piece else filled(tile, 0, _PANEL_REGISTERS)
            listed = np.uint64(start + column)
            for entry in range(np.uint64(lists[piece, listed, 0]), np.uint64(lists[piece, listed, 1])):
                keep_rolled()
                across = load(panels, panel * features * lanes + places[entry], _PANEL_REGISTERS)
                total = add_term(formula, total, across, values[entry])
            store(tile, column * lanes, total)


@inlined
def _dense_terms(formula: Any, panels: Array, panel: int, values: Array, start: int, width: int, tile: Array) -> None:
    features, lanes = panels.shape[1], lane_count(tile, _PANEL_REGISTERS)
    for lane in range(0, lanes, _GROUP_REGISTERS * lanes // _PANEL_REGISTERS):
        for column in range(0, width, GROUP):
            a = b = c = d = e = f = filled(tile, 0, _GROUP_REGISTERS)
            for feature in range(features):
                keep_rolled()
                across = load(panels, (panel * features + feature) * lanes + lane, _GROUP_REGISTERS)
                at = (start + column) * features + GROUP * feature
                a = add_term(formula, a, across, values[np.uint64(at)])
                b = add_term(formula, b, across, values[np.uint64(at + 1)])
                c = add_term(formula, c, across, values[np.uint64(at + 2)])
                d = add_term(formula, d, across, values[np.uint64(at + 3)])
                e = add_term(formula, e, across, values[np.uint64(at + 4)])
                f = add_term(formula, f, across, values[np.uint64(at + 5)])
            at = column * lanes + lane
            store(tile, at, a)
            store(tile, at + lanes, b)
            store(tile, at + 2 * lanes, c)
            store(tile, at + 3 * lanes, d)
            store(tile, at + 4 * lanes, e)
            store(tile, at + 5 * lanes, f)


@inlined
def _add_sparse_terms(
    formula: Any, names: Indices, position: int, by_row: Any, by_feature: Any, tile: Array, lanes: int
) -> None:
    """Add the terms of rare features. The columns are listed by feature, so only shared features cost time."""
    row_starts, features, row_values = by_row
    starts, columns, values = by_feature
    for lane in range(min(lanes, len(names) - position)):
        name = names[position + lane]
        for entry in range(np.uint64(row_starts[name]), np.uint64(row_starts[name + 1])):
            feature, value = np.uint64(features[entry]), row_values[entry]
            for other in range(np.uint64(starts[feature]), np.uint64(starts[feature + np.uint64(1)])):
                tile[np.uint64(columns[other] * lanes + lane)] += term(formula, value, values[other])


@jit
def weigh(values: Array, span: int, runs: Runs, sums: Array) -> None:
    """What `evaluate` would add to `sums`, to the last bit, given each row's values against all the columns."""
    for row in range(len(values)):
        for tile in range(len(runs.by_tile) - 1):
            for run in range(runs.by_tile[tile], runs.by_tile[tile + 1]):
                total = values.dtype.type(0)
                for entry in range(np.uint64(runs.starts[run]), np.uint64(runs.starts[run + 1])):
                    keep_rolled()
                    value = values[row, np.uint64(tile * span + runs.places[entry])]
                    total = multiply_add(value, runs.weights[entry], total)
                sums[runs.outputs[run], row] += total
