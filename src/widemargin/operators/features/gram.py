"""The inner products of a few wide rows with each other, in float64 and without a float64 copy of the rows."""

import numpy as np

from widemargin.operators.features.products import BLAS_SPEEDUP, LARGEST_TILE, Features, stored, tiled, total
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import jit
from widemargin.runtime.lapack import add_row_products
from widemargin.runtime.sizes import CACHED_VALUES, PIECE_VALUES
from widemargin.runtime.threads import Threads

# With fewer columns in a block, BLAS spends its time reading and writing the sums.
_LEAST_BLOCK_COLUMNS = 256
_MOST_TILES = 8


def gram_of_rows(features: Features) -> Array:
    """XXᵀ, without the constant column."""
    if features.is_sparse:
        columns = stored(features.matrix().T.tocsr(), None, np.zeros(features.size), 0.0, features.threads)
        mirror(gram := columns.gram(np.ones(columns.size))[:-1, :-1].copy())
        return gram
    X = features.storage[0].reshape(-1, features.width - 1)
    are_all = np.array_equal(features.rows, np.arange(len(X)))
    return row_gram(X, features.storage[3][:-1], features.threads, None if are_all else features.rows)


def row_gram(X: Array, centre: Vector, threads: Threads, rows: Indices | None = None) -> Array:
    """(X − centre)(X − centre)ᵀ, for dense rows of any real type, or some of them. Threads change no bit of it."""
    size, width = len(X if rows is None else rows), X.shape[1]
    step = max(CACHED_VALUES // 2 // size, _LEAST_BLOCK_COLUMNS)

    def add(tile: slice) -> Array:
        lower, scratch = np.zeros((size, size)), np.empty(size * min(step, width))
        for first in range(tile.start, tile.stop, step):
            threads.checkpoint()
            stop = min(first + step, tile.stop)
            block = scratch[: size * (stop - first)].reshape(size, -1)
            block[...] = X[slice(None) if rows is None else rows, first:stop]
            _add_centred(block, np.array(centre[first:stop], np.float64), lower)
        return lower

    # Each tile holds a whole matrix, so the work is not cut finer for Ctrl-C: the blocks see to that.
    most = max(2, min(_MOST_TILES, PIECE_VALUES // size**2))
    work = size * width * (1 + size / 2 / BLAS_SPEEDUP)
    gram = total(tiled(threads, add, width, min(work, LARGEST_TILE), most))
    mirror(gram)
    return gram


@jit
def _add_centred(block: Array, centre: Vector, lower: Array) -> None:
    for row in range(block.shape[0]):
        for column in range(block.shape[1]):
            block[row, column] -= centre[column]
    add_row_products(block, lower)


@jit
def mirror(lower: Array) -> None:
    """Complete a symmetric matrix from its lower triangle."""
    for row in range(len(lower)):
        for column in range(row):
            lower[column, row] = lower[row, column]
