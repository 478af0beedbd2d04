"""Choose how the linear solvers store and centre the caller's rows."""

from dataclasses import replace

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from scipy import sparse

from widemargin.operators.features.products import Features, sample_places, stored, tiled
from widemargin.runtime.arrays import Array, Indices, Matrix, Vector, frozen
from widemargin.runtime.jit import jit
from widemargin.runtime.sizes import CACHED_VALUES, SMALL
from widemargin.runtime.threads import Threads

# Below this share of non-zeros, a packed copy repays its making within a few passes.
_PACKED_DENSITY = 0.25
# A sparse column is centred, which fills it in, only when its median is this many deviations from zero.
_FAR = 100


def prepare(
    X: Matrix,
    threads: Threads,
    constant: float,
    centred: bool,
    rows: Indices | None = None,
    centre: Vector | None = None,
) -> Features:
    """Features over `rows` of X. Dense data is not copied unless it is mostly zeros.

    `centred` subtracts the columns' medians, which only a free intercept can make up for. Shards of dense data
    are given the `centre` that they share.
    """
    size, width = X.shape[0] if rows is None else len(rows), X.shape[1]
    picked = sample_places(size) if rows is None else rows[sample_places(size)]
    if sparse.issparse(X):
        if size > SMALL or size * width > CACHED_VALUES:
            return _prepare_sparse(X, rows, X[picked] if centred else None, constant, threads)
        return prepare((X if rows is None else X[rows]).toarray(), threads, constant, centred)
    sample = X[picked]
    if centre is None:
        centre = typical_centre(sample) if centred else np.zeros(width)
    features = stored(X, rows, centre, constant, threads)
    if size > SMALL and np.count_nonzero(sample != centre) < _PACKED_DENSITY * sample.size:
        return _packed(frozen(X), features)
    return features


def typical_centre(sample: Array) -> Vector:
    """One of each column's own values, so that a column of mostly one value becomes mostly zeros."""
    return np.array(np.sort(sample, axis=0)[len(sample) // 2], dtype=np.float64)


def _prepare_sparse(X: Matrix, rows: Indices | None, sample: Matrix, constant: float, threads: Threads) -> Features:
    centre = np.zeros(X.shape[1])
    if sample is not None:
        full = np.flatnonzero(2 * np.bincount(sample.indices, minlength=X.shape[1]) > sample.shape[0])
        values = sample[:, full].toarray()
        median = typical_centre(values)
        centre[full] = np.where(np.abs(median) > _FAR * np.abs(values - median).mean(axis=0), median, 0.0)
    if centre.any():
        X, rows = X if rows is None else X[rows], None
        X = X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(centre[None])
        X.sort_indices()
    return stored(X, rows, centre, constant, threads)


def _packed(X: Array, dense: Features) -> Features:
    rows, centre, size, work = dense.rows, dense.centre, dense.size, dense.size * dense.row_work
    starts, marks = np.zeros(size + 1, np.uint64), np.empty((size, -(-len(centre) // 64)), np.uint64)
    tiled(dense.threads, lambda tile: _mark_entries(X, rows[tile], centre, marks[tile], starts[1:][tile]), size, work)
    np.cumsum(starts, out=starts)
    if starts[-1] > _PACKED_DENSITY * size * len(centre):  # The sample misled.
        return dense
    values, columns = np.empty(int(starts[-1])), np.empty(int(starts[-1]), np.uint32)

    def pack(tile: slice) -> None:
        _pack_entries(X, rows[tile], centre, marks[tile], starts[tile], values, columns)

    tiled(dense.threads, pack, size, work)
    return replace(dense, storage=(frozen(values), frozen(columns), starts, dense.storage[3]), rows=np.arange(size))


@jit
def _mark_entries(dense: Array, rows: Indices, centre: Vector, marks: Array, counts: Array) -> None:
    """A bit for each value that is off the centre, and their number in each row."""
    for place in range(len(rows)):
        row, count = rows[place], np.uint64(0)
        for word in range(marks.shape[1]):
            first, bits = np.uint64(64 * word), np.uint64(0)
            for bit in range(np.uint64(min(64, len(centre) - 64 * word))):
                marked = np.uint64(dense[row, first + bit] != centre[first + bit])
                bits, count = bits | marked << bit, count + marked
            marks[place, word] = bits
        counts[place] = count


@jit
def _pack_entries(
    dense: Array, rows: Indices, centre: Vector, marks: Array, starts: Array, values: Vector, columns: Array
) -> None:
    for place in range(len(rows)):
        row, at = rows[place], starts[place]
        for word in range(marks.shape[1]):
            bits = marks[place, word]
            while bits:
                column = np.uint64(64 * word) + trailing_zeros(bits)
                values[at], columns[at] = dense[row, column] - centre[column], column
                at, bits = at + np.uint64(1), bits & (bits - np.uint64(1))
