"""Put rows, columns and weights into the forms that `tiles` reads. Packed values are (dense − centre) · scale."""

import functools
from typing import Any

import numpy as np

from widemargin.operators.kernel.tiles import GROUP, PANEL_BYTES, Compressed, Runs
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import jit

RUN = 30  # Terms summed in the working precision before float64 takes over. Longer sums defeat the error estimate.


@jit
def row_lengths(dense: Array, centre: Vector, scale: float, power: int, lengths: Vector, first: int, last: int) -> int:
    """Add Σ|x|^power of each centred, scaled row to `lengths`. Returns the number of non-zeros seen."""
    count = 0
    for row in range(first, last):
        total = 0.0
        for feature in range(dense.shape[1]):
            value = abs(dense[row, feature] - centre[feature]) * scale
            total += value * value if power == 2 else value
            count += value != 0
        lengths[row] += total
    return count


@jit
def pack_panels(
    dense: Array, rows: Indices, centre: Vector, scale: float, panels: Array, first: int, last: int
) -> None:
    """Fill panels[first:last], shaped (panels, features, lanes). Spare lanes repeat the last row."""
    _, features, lanes = panels.shape
    for panel in range(first, last):
        for lane in range(0, lanes, 4):  # Four rows at a time, so that each write fills more of a cache line.
            start, end = panel * lanes + lane, len(rows) - 1
            a, b = np.uint64(rows[min(start, end)]), np.uint64(rows[min(start + 1, end)])
            c, d = np.uint64(rows[min(start + 2, end)]), np.uint64(rows[min(start + 3, end)])
            at, one = np.uint64(lane), np.uint64(1)
            for feature in range(features):
                middle = centre[feature]
                p, q, r, s = dense[a, feature], dense[b, feature], dense[c, feature], dense[d, feature]
                panels[np.uint64(panel), feature, at] = (p - middle) * scale
                panels[np.uint64(panel), feature, at + one] = (q - middle) * scale
                panels[np.uint64(panel), feature, at + one + one] = (r - middle) * scale
                panels[np.uint64(panel), feature, at + one + one + one] = (s - middle) * scale


@jit
def pack_columns(
    dense: Array,
    columns: Indices,
    centre: Vector,
    scale: float,
    values: Array,
    places: Array,
    lists: Array,
    first: int,
    last: int,
) -> None:
    """Fill in columns[first:last] of `tiles.Columns`: whole, or if there are `places`, as lists of non-zeros."""
    features, lanes = dense.shape[1], np.uint64(PANEL_BYTES // values.itemsize)
    if not len(places):
        for position in range(first, last):
            row, at = np.uint64(columns[position]), np.uint64(position // GROUP * GROUP * features + position % GROUP)
            for feature in range(np.uint64(features)):
                values[at + feature * np.uint64(GROUP)] = (dense[row, feature] - centre[feature]) * scale
        return
    count, slices = np.uint64(first * features), len(lists)
    for piece in range(slices):
        for position in range(first, last):
            row, lists[piece, position, 0] = np.uint64(columns[position]), count
            for feature in range(np.uint64(features * piece // slices), np.uint64(features * (piece + 1) // slices)):
                value = dense[row, feature] - centre[feature]
                places[count], values[count] = feature * lanes, value * scale
                count += np.uint64(value != 0)
            lists[piece, position, 1] = count


@jit
def by_feature(sparse_parts: Compressed, width: int, columns: Indices) -> Compressed:
    """The sparse parts of some rows as inverted lists: for each feature, the places in `columns` that have it."""
    row_starts, features, row_values = sparse_parts
    starts = np.zeros(width + 2, np.int64)
    for row in columns:
        for entry in range(row_starts[row], row_starts[row + 1]):
            starts[features[entry] + 2] += 1
    for feature in range(2, width + 2):
        starts[feature] += starts[feature - 1]
    places, values = np.empty(starts[-1], np.int64), np.empty(starts[-1])
    for place in range(len(columns)):
        for entry in range(row_starts[columns[place]], row_starts[columns[place] + 1]):
            at = starts[features[entry] + 1]
            places[at], values[at], starts[features[entry] + 1] = place, row_values[entry], at + 1
    return starts, places, values


def runs_of(weights: Any, count: int, span: int, dtype: np.dtype[Any]) -> Runs:
    """From None, a vector with one weight a column, or a CSR array of shape (columns, outputs)."""
    if weights is None:
        return _plain_runs(count, span, False, dtype)
    if isinstance(weights, np.ndarray):
        return Runs(*_plain_runs(count, span, True, dtype)[:4], weights.astype(dtype))
    if weights.shape[1] == 1:
        return runs_of(weights.toarray().ravel(), count, span, dtype)
    columns = np.repeat(np.arange(count), np.diff(weights.indptr))
    keys = columns // span * weights.shape[1] + weights.indices
    order = np.argsort(keys.astype(np.min_scalar_type(keys.max(initial=0))), kind="stable")  # Short keys sort fastest.
    keys, entries = keys[order], np.arange(len(order))
    run_start = np.maximum.accumulate(np.where(np.diff(keys, prepend=-1), entries, 0))
    firsts = np.flatnonzero((entries - run_start) % RUN == 0)
    tiles, outputs = np.divmod(keys[firsts], weights.shape[1])
    by_tile = np.searchsorted(tiles, np.arange(-(-count // span) + 1))
    return Runs(
        by_tile, outputs, np.append(firsts, len(order)), columns[order] % span, weights.data[order].astype(dtype)
    )


@functools.lru_cache(maxsize=2048)
def _plain_runs(count: int, span: int, weighted: bool, dtype: np.dtype[Any]) -> Runs:
    starts = np.append(np.arange(0, count, RUN), count)
    by_tile = np.minimum(np.arange(-(-count // span) + 1) * (span // RUN), len(starts) - 1) * weighted
    places = _places_in_tiles(1 << count.bit_length(), span)
    return Runs(by_tile, np.zeros(len(starts), np.int64), starts, places, np.empty(0, dtype))


@functools.cache
def _places_in_tiles(count: int, span: int) -> Indices:
    return np.arange(count) % span
