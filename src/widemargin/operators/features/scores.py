"""The scores of new rows on fitted hyperplanes, in one pass that also finds out whether the rows are valid.

A NaN or an infinity in a row makes its scores NaN or infinite, so the rows themselves need no check.
"""

import math

import numpy as np

from widemargin.operators.features.loops import dot_rows
from widemargin.operators.features.products import dense_storage, tiled
from widemargin.operators.features.winners import RoughPlanes, block_rows
from widemargin.runtime.arrays import Array, Indices, Matrix, Vector, frozen
from widemargin.runtime.jit import jit
from widemargin.runtime.job import running
from widemargin.runtime.resources import blas_is_within

# Below this much work, in the units of `tiled`, starting a thread costs more than it gains.
_LEAST_THREADED = 1e6
_LEAST_ROUGH_PLANES = 8
_NONE = np.empty(0, np.int64)


def score_rows(X: Matrix, weights: Array, intercepts: Vector, n_jobs: int | None, winners: bool) -> Array | None:
    """Each row's float64 score on each hyperplane or, with `winners`, its class. None if a row has no finite score.

    X is a float or 8-bit array in any layout, or CSR with unchecked indices. Weights in Fortran order are not copied.
    """
    size, planes, dense = X.shape[0], len(weights), isinstance(X, np.ndarray)
    check_width(X, weights)
    work = X.size * (1 + planes / 8) if dense else len(X.data) * (4 + planes / 2)
    by_column = weights.T if dense else frozen(np.ascontiguousarray(weights.T, dtype=np.float64))
    out = np.empty(size, np.int64) if winners else np.empty((size, planes))
    intercepts = np.full(planes, intercepts, np.float64)  # Users also set one number, as scikit-learn does.

    # BLAS may skip a column that has no weight, so those need a look of their own, which pays while they are few.
    has_unused = dense and X.dtype.kind == "f" and not weights.all()
    unused = np.flatnonzero(~weights.any(axis=0)) if has_unused else _NONE
    by_blas = dense and (planes > 1 or not X.flags.c_contiguous or (X.dtype == np.float64 and len(unused) < 4))

    # It takes several rows for each hyperplane to repay converting the weights.
    may_be_rough = winners and dense and X.dtype != np.float64 and _LEAST_ROUGH_PLANES <= planes < size / 8
    rough = None
    if may_be_rough and work >= _LEAST_THREADED and np.isfinite(intercepts).all():
        rough = RoughPlanes(by_column, intercepts)

    def score(tile: slice) -> bool:
        if rough is not None:
            doubtful = rough.find_winners(X[tile], out[tile])
            sums, found = _blas_sums(X[tile][doubtful], by_column, unused), np.empty_like(doubtful)
            is_finite = sums is not None and _finish(sums, intercepts, found)
            out[tile][doubtful] = found
            return is_finite
        sums = _blas_sums(X[tile], by_column, unused) if by_blas else _own_sums(X, tile, by_column)
        if sums is None or not _finish(sums, intercepts, out[tile] if winners else _NONE):
            return False
        if not winners:
            out[tile] = sums
        return True

    # BLAS's own threads are already running, which is worth a factor of two on anything under 100 MB.
    is_one_product = by_blas and X.dtype == (np.float64 if rough is None else np.float32)
    if work < _LEAST_THREADED or (is_one_product and n_jobs is None and blas_is_within(None)):
        return out if score(slice(0, size)) else None
    with running("", n_jobs) as job:
        return out if all(tiled(job.threads, score, size, work)) else None


def check_width(X: Matrix, weights: Matrix) -> None:
    if X.shape[1] != weights.shape[-1]:
        raise ValueError(f"X has {X.shape[1]} features, but the model has weights for {weights.shape[-1]}.")


def _blas_sums(X: Array, by_column: Array, unused: Indices) -> Array | None:
    sums = np.empty((len(X), by_column.shape[1]))
    step = len(X) if X.dtype == np.float64 else block_rows(X)
    with np.errstate(all="ignore"):
        for first in range(0, len(X), step):
            np.matmul(X[first : first + step].astype(np.float64, copy=False), by_column, out=sums[first : first + step])
    return None if len(unused) and not np.isfinite(X[:, unused]).all() else sums


def _own_sums(X: Matrix, tile: slice, by_column: Array) -> Array | None:
    if isinstance(X, np.ndarray):
        storage, sums = dense_storage(X, np.zeros(len(by_column) + 1)), np.empty((tile.stop - tile.start, 1))
        dot_rows(storage, np.arange(tile.start, tile.stop), np.append(by_column, 0.0), sums.ravel())
        return sums
    sums, starts = np.zeros((tile.stop - tile.start, by_column.shape[1])), X.indptr[tile.start : tile.stop + 1]
    valid = len(starts) > len(sums) and _add_entries(frozen(X.data), frozen(X.indices), frozen(starts), by_column, sums)
    return sums if valid else None


@jit
def _add_entries(values: Array, columns: Array, starts: Array, by_column: Array, sums: Array) -> bool:
    """Returns whether the indices are in range."""
    width, planes = np.uint64(by_column.shape[0]), np.uint64(by_column.shape[1])
    one = np.uint64(1)
    for row in range(len(sums)):
        if not 0 <= starts[row] <= starts[row + 1] <= min(len(values), len(columns)):
            return False
        at, stop, even, odd = np.uint64(starts[row]), np.uint64(starts[row + 1]), 0.0, 0.0
        while planes == 1 and at + one < stop:  # Two sums, so that neither waits for the other.
            column, other = np.uint64(columns[at]), np.uint64(columns[at + one])
            if column >= width or other >= width:
                return False
            even += values[at] * by_column[column, 0]
            odd += values[at + one] * by_column[other, 0]
            at += one + one
        sums[row, 0] = even + odd
        for entry in range(at, stop):
            column, value = np.uint64(columns[entry]), values[entry]
            if column >= width:
                return False
            for plane in range(planes):
                sums[row, plane] += value * by_column[column, plane]
    return True


@jit
def _finish(sums: Array, intercepts: Vector, winners: Indices) -> bool:
    """Add the intercepts, and fill `winners` unless it is empty. Returns whether all the scores are finite."""
    finite = True
    for row in range(len(sums)):
        winner, best = 0, -math.inf
        for plane in range(len(intercepts)):
            score = sums[row, plane] = sums[row, plane] + intercepts[plane]
            finite &= abs(score) < math.inf
            winner, best = (plane, score) if score > best else (winner, best)
        if len(winners):
            winners[row] = winner if len(intercepts) > 1 else int(best > 0)
    return finite
