"""Skip the tiles whose rows and columns lie too far apart to count, as most do at a large gamma.

Rows and columns are put in the order of a k-d tree's leaves, so that each panel and each tile fits in a small box. The
distance between two boxes then bounds every kernel value between them, as in the dual-tree kernel summation of
Gray and Moore (2000).
"""

import numpy as np

from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import inlined, jit
from widemargin.runtime.simd import FLOAT32_LEAST_EXPONENT

# By item size: values under 2^-this are left out. float32's are computed as 0 anyway, and a score loses at most
# 2^-this · Σ|β|, which is under its allowance for rounding with up to 10^8 support vectors.
NEGLIGIBLE_BITS = {4: 1 - FLOAT32_LEAST_EXPONENT, 8: 80}
_LEAST_SAMPLE, _SAMPLE_ONE_IN = 24, 16  # Rows that choose a split.
_STRETCH = 128  # Panels whose boxes stay in cache while every tile meets them.
_DEEPEST = 96  # Splits can peel off a few rows at a time for ever.


@jit
def kd_tree_order(dense: Array, rows: Indices, leaf: int) -> Indices:
    """Places in `rows`, split again and again across the middle of their widest feature, down to `leaf` rows."""
    order, features = np.arange(len(rows)), dense.shape[1]
    stack, held = np.empty((_DEEPEST + 2, 3), np.int64), 1
    stack[0, 0], stack[0, 1], stack[0, 2] = 0, len(rows), 0
    low, high = np.empty(features), np.empty(features)
    while held:
        held -= 1
        start, stop, depth = stack[held, 0], stack[held, 1], stack[held, 2]
        if stop - start <= leaf or depth == _DEEPEST:
            continue
        size = min(stop - start, max(_LEAST_SAMPLE, (stop - start) // _SAMPLE_ONE_IN))
        _enclose(dense, rows, order, start, stop, (stop - start) // size, low, high)
        widest = 0
        for feature in range(features):
            widest = feature if high[feature] - low[feature] > high[widest] - low[widest] else widest
        cut, middle = (low[widest] + high[widest]) / 2, start
        for place in range(start, stop):
            member = order[place]
            order[place], order[middle] = order[middle], member
            middle += dense[rows[member], widest] < cut
        if start < middle < stop:
            stack[held, 0], stack[held, 1], stack[held, 2] = start, middle, depth + 1
            stack[held + 1, 0], stack[held + 1, 1], stack[held + 1, 2] = middle, stop, depth + 1
            held += 2
    return order


@jit
def boxes(dense: Array, rows: Indices, size: int) -> Array:
    """The least and the greatest values of each `size` rows in turn, shaped (2, features, boxes)."""
    features = dense.shape[1]
    ends, low, high = np.empty((2, features, -(-len(rows) // size))), np.empty(features), np.empty(features)
    order = np.arange(len(rows))
    for box in range(ends.shape[2]):
        _enclose(dense, rows, order, box * size, min((box + 1) * size, len(rows)), 1, low, high)
        for feature in range(features):
            ends[0, feature, box], ends[1, feature, box] = low[feature], high[feature]
    return ends


@inlined
def _enclose(
    dense: Array, rows: Indices, order: Indices, start: int, stop: int, step: int, low: Vector, high: Vector
) -> None:
    for feature in range(len(low)):
        low[feature], high[feature] = np.inf, -np.inf
    for place in range(start, stop, step):
        row = np.uint64(rows[order[place]])
        for feature in range(len(low)):
            value = np.float64(dense[row, feature])
            low[feature] = value if value < low[feature] else low[feature]
            high[feature] = value if value > high[feature] else high[feature]


@jit
def within_reach(tiles: Array, panels: Array, power: int, reach: float) -> Array:
    """For each tile and panel, whether Σ gap^power between their boxes is at most `reach`."""
    count = panels.shape[2]
    near, distances = np.empty((tiles.shape[2], count), np.bool_), np.empty(_STRETCH)
    for first in range(0, count, _STRETCH):
        size = min(_STRETCH, count - first)
        for tile in range(tiles.shape[2]):
            for panel in range(size):
                distances[panel] = 0.0
            for feature in range(tiles.shape[1]):
                low, high = tiles[0, feature, tile], tiles[1, feature, tile]
                for panel in range(size):
                    at = np.uint64(first + panel)
                    gap = max(max(panels[0, feature, at] - high, low - panels[1, feature, at]), 0.0)
                    distances[panel] += gap * gap if power == 2 else gap
            for panel in range(size):
                near[tile, first + panel] = distances[panel] <= reach
    return near
