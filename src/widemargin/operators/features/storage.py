"""Choose how the linear solvers store and centre the caller's rows."""

import numpy as np
from scipy import sparse

from widemargin.operators.features.packing import packed
from widemargin.operators.features.products import Features, sample_places, stored
from widemargin.runtime.arrays import Array, Indices, Matrix, Vector
from widemargin.runtime.sizes import CACHED_VALUES, SMALL
from widemargin.runtime.threads import Threads

# Below this share of non-zeros, a packed copy repays its making within a few passes.
_PACKED_DENSITY = 0.25
# A sparse column is centred, which fills it in, only when its median is this many deviations from zero.
_FAR = 100
_SORTED_WINDOW, _LONGEST_SORTED, _LEAST_SORTED_SPREAD = 4096, 100, 2


def prepare(
    X: Matrix,
    threads: Threads,
    constant: float,
    centred: bool,
    rows: Indices | None = None,
    centre: Vector | None = None,
) -> Features:
    """Features over `rows` of X. Dense floats are not copied unless they are mostly zeros.

    `centred` subtracts the columns' medians, which only a free intercept can make up for. Shards of dense data
    are given the `centre` that they share.
    """
    size, width = X.shape[0] if rows is None else len(rows), X.shape[1]
    is_sparse = sparse.issparse(X)
    may_pack = size > SMALL or size * width > CACHED_VALUES
    if is_sparse and not may_pack:
        return prepare((X if rows is None else X[rows]).toarray(), threads, constant, centred)
    places = sample_places(size, 1 if is_sparse else width)
    picked = places if rows is None else rows[places]
    if is_sparse:
        return _prepare_sparse(X, rows, X[picked] if centred else None, constant, threads)
    sample = X[picked]
    if centre is None:
        is_centred = centred and not (may_pack and _has_few_ones(sample))
        centre = typical_centre(sample) if is_centred else np.zeros(width)
    if may_pack and np.count_nonzero(sample != centre) < _PACKED_DENSITY * sample.size:
        entries = packed(X, np.arange(size) if rows is None else np.array(rows), centre, _PACKED_DENSITY, threads)
        if entries is not None:
            return Features((*entries, np.append(centre, constant)), np.arange(size), centre, threads)
    if X.dtype.kind != "f" and rows is not None:  # Only the rows in use are converted.
        X, rows = X[rows], None
    return stored(X, rows, centre, constant, threads)


def _has_few_ones(sample: Array) -> bool:
    """Such rows are packed without their values, which is worth more than centring the few fuller columns."""
    return bool(np.count_nonzero(sample == 1) == np.count_nonzero(sample) < _PACKED_DENSITY * sample.size)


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


def by_length(features: Features) -> Indices | None:
    """An order in which short sparse rows are read faster, if there is one.

    The end of a row is mispredicted unless the rows before it were as long, and that costs as much as 20 entries.
    """
    if not features.is_sparse or features.size < _SORTED_WINDOW or features.row_work > _LONGEST_SORTED:
        return None
    lengths = np.diff(features.storage[2].view(np.int64))
    if lengths[sample_places(len(lengths))].std() < _LEAST_SORTED_SPREAD:
        return None
    # Rows stay within their window, and so within the cache. 16-bit keys are sorted in linear time.
    keys = np.arange(features.size) // _SORTED_WINDOW * 256 + np.minimum(lengths[features.rows], 255)
    return np.argsort(keys.astype(np.uint16), kind="stable")
