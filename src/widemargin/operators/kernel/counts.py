"""Rows of small counts, such as fingerprints, indicators and words, as lists of their features.

A feature is listed as often as it is counted. For a product, one panel of rows at a time is spread into a byte for
each row and feature. A column then meets all those rows in one or two vector additions for each entry of its list.
The sums are exact, and nothing is packed in advance.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from widemargin.operators.blocks import PADDING_REGISTERS
from widemargin.operators.compression import compressed
from widemargin.operators.kernel.functions import KernelFunction
from widemargin.runtime.arrays import Array, Indices, Matrix, Vector, frozen
from widemargin.runtime.jit import inlined, jit
from widemargin.runtime.simd import add_bytes, filled, from_bytes, keep_rolled, lane_count, no_bytes, store
from widemargin.runtime.sizes import PIECE_VALUES
from widemargin.runtime.threads import Threads

_FULL_BYTE = 255
_FEWEST_VALUES, _FEWEST_FEATURES = 50_000, 16  # Less gains nothing.
_MOST_FEATURES = 2**14  # A panel of more leaves the cache.
_LARGEST_MEAN = 2.5  # Of the counts that are not zero. An entry costs a quarter of what a float does.
_SAMPLE_ROWS = 32


class CountLists(NamedTuple):
    starts: Indices
    features: Array
    largest: Array
    """Each row's largest count."""
    width: int
    unit: float
    """The kernel's term for two counts of 1."""


def may_be_counts(X: Matrix, function: KernelFunction) -> bool:
    """Whether a sample of the rows fits, and gains by it."""
    count, width = X.shape
    if count * width < _FEWEST_VALUES or not _FEWEST_FEATURES <= width <= _MOST_FEATURES:
        return False
    if sparse.issparse(X):
        values = X.data[:: max(1, X.nnz // 1000)]
    else:
        values = X[:: max(1, count // _SAMPLE_ROWS)] if X[0, 0] % 1 == X[-1, -1] % 1 == 0 else X[:0]
    values = values[values != 0]
    if not len(values) or values.min() < 0 or values.max() > _most(function):
        return False
    return bool(values.mean() <= _LARGEST_MEAN and (np.rint(values) == values).all())


def _most(function: KernelFunction) -> int:
    """Any kernel's term is a multiple of x·z while both are 0 or 1."""
    return _FULL_BYTE if function.multiplies else 1


def listed(X: Matrix, function: KernelFunction, threads: Threads) -> tuple[CountLists, Vector, Array]:
    """The lists, each row's Σx², and whether it is made of counts. The list of any other row is empty."""
    count, width = X.shape
    starts, largest, squares = np.zeros(count + 1, np.int64), np.empty(count, np.int64), np.empty(count)
    step, pieces = count if sparse.issparse(X) else max(1, PIECE_VALUES // width), []
    for first in range(0, count, step):
        rows, part = compressed(X if step >= count else X[first : first + step], threads), slice(first, first + step)
        given = frozen(rows.data), rows.indptr.astype(np.int64), _most(function)
        repeats = _measure(*given, starts[1:][part], largest[part], squares[part])
        features = rows.indices[: len(repeats)].astype(np.uint16)
        pieces.append(features if (repeats == 1).all() else features.repeat(repeats))
    np.cumsum(starts, out=starts)
    unit = float(function.formula.term(function.scale, function.scale))
    return CountLists(starts, np.concatenate(pieces), largest, width, unit), squares, largest >= 0


@jit
def _measure(values: Array, starts: Indices, most: int, totals: Indices, largest: Indices, squares: Vector) -> Array:
    """Returns how often to list each value. A row that does not fit has −1 as its largest count."""
    repeats = np.empty(starts[-1], np.uint8)
    for row in range(len(totals)):
        total, top, square, fits = 0, 0, 0, True
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            whole: Any = np.int64(min(max(values[entry], 0), most))
            repeats[entry], fits = whole, fits & (whole == values[entry])
            total, top, square = total + whole, max(top, whole), square + whole * whole
        for entry in range(starts[row], starts[row] if fits else starts[row + 1]):
            repeats[entry] = 0
        totals[row], largest[row], squares[row] = (total, top, square) if fits else (0, -1, 0)
    return repeats


@inlined
def spread(lists: CountLists, names: Indices, position: int, lanes: int, panel: Array, sign: int) -> int:
    """Add the rows from names[position] on to a panel of zeros, or with a `sign` of −1 take them out again.

    Returns how many of its features can be summed in a byte.
    """
    largest = 1
    for lane in range(min(lanes, len(names) - position)):
        name = names[position + lane]
        largest = max(largest, lists.largest[name])
        for entry in range(np.uint64(lists.starts[name]), np.uint64(lists.starts[name + 1])):
            keep_rolled()
            at = np.uint64(np.int64(lists.features[entry]) * lanes + lane)
            panel[at] = panel[at] + 1 if sign > 0 else 0
    return _FULL_BYTE // largest


@inlined
def counted_terms(panel: Array, run: int, lists: Any, names: Indices, start: int, width: int, tile: Array) -> None:
    """Fill a tile with the terms between a panel and the columns names[start : start + width]."""
    lanes = lane_count(tile, PADDING_REGISTERS)
    for column in range(width):
        name, total = names[start + column], filled(tile, 0, PADDING_REGISTERS)
        first, stop = lists.starts[name], lists.starts[name + 1]
        while first < stop:
            shared, last = no_bytes(total), min(first + run, stop)
            for entry in range(np.uint64(first), np.uint64(last)):
                keep_rolled()
                shared = add_bytes(panel, np.int64(lists.features[entry]) * lanes, shared)
            total, first = total + from_bytes(shared, total), last
        store(tile, column * lanes, total * lists.unit)
