"""Quick tests that rows are fit for the compiled loops, on all the threads. They name no fault."""

import math

import numpy as np

from widemargin.operators.features.products import Features, tiled
from widemargin.runtime.arrays import Array, Matrix, frozen
from widemargin.runtime.jit import jit
from widemargin.runtime.threads import Threads


def is_finite(features: Features) -> bool:
    """Whether the sum of the stored values is. For packed rows that is far less to read than the rows as given."""
    values, _, _, centre = features.storage

    def add(tile: slice) -> float:
        return float(np.einsum("i->", values[tile]))

    return math.isfinite(sum(tiled(features.threads, add, len(values), len(values) / 4), float(centre.sum())))


def is_canonical(X: Matrix, threads: Threads) -> bool:
    """Whether the rows of a CSR array take up all its entries, with columns that ascend and are in range."""
    size, count = X.shape[0], len(X.indices)
    if len(X.indptr) != size + 1 or X.indptr[0] != 0 or not X.indptr[-1] == count == len(X.data):
        return False
    if not (X.indices.dtype == X.indptr.dtype == np.int32 and X.indices.flags.c_contiguous):
        return False

    def check(tile: slice) -> bool:
        return _ascend(frozen(X.indices), X.indptr[tile.start : tile.stop + 1].copy(), X.shape[1])

    return all(tiled(threads, check, size, count / 2))


@jit
def _ascend(columns: Array, starts: Array, width: int) -> bool:
    """The columns may fail to rise only where a row begins. Counting such places needs no loop for each row."""
    falls = 0
    for row in range(len(starts) - 1):
        first, stop = starts[row], starts[row + 1]
        if not 0 <= first <= stop <= len(columns):
            return False
        if first < stop:
            if columns[first] < 0 or columns[stop - 1] >= width:
                return False
            falls -= first > starts[0] and columns[first] <= columns[first - 1]
    for at in range(np.uint64(starts[0] + 1), np.uint64(starts[-1])):
        falls += columns[at] <= columns[at - np.uint64(1)]
    return falls == 0
