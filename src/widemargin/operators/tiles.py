"""The compiled loops behind every computed kernel value.

Rows are stored in *panels*: eight registers' worth of rows, feature by feature. A column is a list of its non-zeros.
Walking that list over a panel keeps eight sums in registers and runs near the processor's peak, whether the column
is dense or mostly zeros. The resulting *tile* (columns × panel rows) stays in L1 while the kernel function and the
weighted sum pass over it. Each value is computed in one fixed order, whichever thread or batch it falls in.
"""

from typing import Any

import numpy as np

from widemargin.operators.functions import add_term, kernel_value, term
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import jit
from widemargin.runtime.simd import REGISTER_BYTES, add_into, aligned, filled, load, store

_PANEL_REGISTERS = 8
PANEL_BYTES = _PANEL_REGISTERS * REGISTER_BYTES
# The kernel function needs several temporaries for each vector, so it takes fewer at a time.
_FINISH_REGISTERS = 4


@jit
def row_lengths(head: Array, centre: Vector, scale: float, power: int, lengths: Vector, first: int, last: int) -> int:
    """Add Σ|x|^power of each centred, scaled row to `lengths`. Returns the number of non-zeros seen."""
    count = 0
    for row in range(first, last):
        total = 0.0
        for feature in range(head.shape[1]):
            value = abs(head[row, feature] - centre[feature]) * scale
            total += value * value if power == 2 else value
            count += value != 0
        lengths[row] += total
    return count


@jit
def pack_panels(head: Array, rows: Indices, centre: Vector, scale: float, panels: Array, first: int, last: int) -> None:
    """Fill panels[first:last], shaped (panels, features, lanes). Spare lanes repeat the last row."""
    lanes, flat = panels.shape[2], panels.reshape(-1)
    for panel in range(first, last):
        for lane in range(0, lanes, 4):  # Four rows at a time, so that each write fills more of a cache line.
            start, end = panel * lanes + lane, len(rows) - 1
            a, b = head[rows[min(start, end)]], head[rows[min(start + 1, end)]]
            c, d = head[rows[min(start + 2, end)]], head[rows[min(start + 3, end)]]
            for feature in range(len(centre)):
                at, middle = np.uint64((panel * len(centre) + feature) * lanes + lane), centre[feature]
                flat[at], flat[at + np.uint64(1)] = (a[feature] - middle) * scale, (b[feature] - middle) * scale
                flat[at + np.uint64(2)] = (c[feature] - middle) * scale
                flat[at + np.uint64(3)] = (d[feature] - middle) * scale


@jit
def pack_columns(
    head: Array,
    columns: Indices,
    centre: Vector,
    scale: float,
    keep_zeros: bool,
    starts: Indices,
    places: Array,
    values: Array,
) -> None:
    """List each column's non-zeros, one slice of the features after another."""
    features, slices = head.shape[1], (len(starts) - 1) // len(columns)
    lanes, count = PANEL_BYTES // values.itemsize, np.uint64(0)
    for piece in range(slices):
        for position in range(len(columns)):
            starts[piece * len(columns) + position] = count
            row = head[columns[position]]
            for feature in range(np.uint64(features * piece // slices), np.uint64(features * (piece + 1) // slices)):
                value = (row[feature] - centre[feature]) * scale
                places[count], values[count] = feature * np.uint64(lanes), value
                count += np.uint64(keep_zeros | (value != 0))
    starts[-1] = count


@jit
def evaluate(
    formula: Any,
    panels: Array,
    row_offsets: Array,
    rows: Indices,
    row_tails: tuple[Array, Array, Array],
    columns: tuple[Array, Array, Array],
    column_offsets: Array,
    column_tails: tuple[Array, Array, Array],
    span: int,
    weights: tuple[Array, Array, Array],
    runs: tuple[Array, Array],
    sums: Array,
    slots: Indices,
    stored: Array,
    triangle: int,
    first: int,
    last: int,
) -> None:
    """Compute the kernel between panels[first:last] and the columns, `span` columns to a tile.

    Tile t's values are weighted by the lists from runs[0][t] up to runs[0][t + 1], each added to row runs[1][list]
    of `sums`. If there are `slots`, column c is also written to stored[slots[c]]. A `triangle` from 0 up is the first
    column's position among the rows, and tiles wholly above that diagonal are skipped.
    """
    _, features, lanes = panels.shape
    starts, places, values = columns
    count, step = len(column_offsets), _FINISH_REGISTERS * lanes // _PANEL_REGISTERS
    tile = aligned(span * lanes, row_offsets.dtype)
    for panel in range(first, last):
        base, position = panel * features * lanes, panel * lanes
        for start in range(0, count, span):
            width = min(span, count - start)
            if triangle >= 0 and triangle + start + width <= position:
                continue
            for piece in range(0, len(starts) - 1, count):
                for column in range(width):
                    total = load(tile, column * lanes, _PANEL_REGISTERS) if piece else filled(tile, 0, _PANEL_REGISTERS)
                    listed = piece + start + column
                    for entry in range(np.uint64(starts[listed]), np.uint64(starts[listed + 1])):
                        across = load(panels, base + places[entry], _PANEL_REGISTERS)
                        total = add_term(formula, total, across, values[entry])
                    store(tile, column * lanes, total)
            if len(column_tails[1]):
                _add_tails(formula, rows[position : position + lanes], row_tails, column_tails, tile, lanes)
            for lane in range(0, lanes, step):
                offsets = load(row_offsets, position + lane, _FINISH_REGISTERS)
                for column in range(width):
                    inner = load(tile, column * lanes + lane, _FINISH_REGISTERS)
                    store(
                        tile,
                        column * lanes + lane,
                        kernel_value(formula, inner, offsets + column_offsets[start + column]),
                    )
            for run in range(runs[0][start // span], runs[0][start // span + 1]):
                total = filled(tile, 0, _PANEL_REGISTERS)
                for entry in range(np.uint64(weights[0][run]), np.uint64(weights[0][run + 1])):
                    total = total + load(tile, weights[1][entry] * lanes, _PANEL_REGISTERS) * weights[2][entry]
                add_into(sums, runs[1][run] * sums.shape[1] + position, total)
            for column in range(width if len(slots) else 0):
                target = slots[start + column] * stored.shape[1] + position
                store(stored, target, load(tile, column * lanes, _PANEL_REGISTERS))


@jit
def _add_tails(formula: Any, rows: Indices, row_tails: Any, column_tails: Any, tile: Array, lanes: int) -> None:
    """Add the terms of rare features. The columns are listed by feature, so only shared features cost time."""
    row_starts, features, row_values = row_tails
    starts, columns, values = column_tails
    for lane in range(len(rows)):
        for entry in range(np.uint64(row_starts[rows[lane]]), np.uint64(row_starts[rows[lane] + 1])):
            feature, value = np.uint64(features[entry]), row_values[entry]
            for other in range(np.uint64(starts[feature]), np.uint64(starts[feature + np.uint64(1)])):
                tile[np.uint64(columns[other] * lanes + lane)] += term(formula, value, values[other])


@jit
def mirror(gram: Array, first: int, last: int) -> None:
    """Copy the lower triangle onto the upper, for the bands of 16 rows from `first` up to `last`."""
    size = gram.shape[0]
    for band in range(16 * first, 16 * last, 16):
        for start in range(band, size, 16):
            for row in range(band, min(band + 16, size)):
                for column in range(max(start, row + 1), min(start + 16, size)):
                    gram[np.uint64(row), np.uint64(column)] = gram[np.uint64(column), np.uint64(row)]
