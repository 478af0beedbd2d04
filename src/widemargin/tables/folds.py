"""Samples and folds that keep identical rows together, so that no row is scored by a model that saw its twin."""

import numpy as np
from scipy import sparse

from widemargin.runtime.arrays import Indices, Matrix

N_FOLDS = 5
Fold = tuple[Indices, Indices]


def twin_groups(values: Matrix) -> Indices:
    """For each row, the first row that is identical to it."""
    if sparse.issparse(values):
        spans = map(slice, values.indptr[:-1].tolist(), values.indptr[1:].tolist())
        rows = (values.indices[span].tobytes() + values.data[span].tobytes() for span in spans)
    else:  # −0.0 and the several NaNs each become one bit pattern.
        rows = (row.tobytes() for row in np.ascontiguousarray(np.where(np.isnan(values), np.nan, values + 0.0)))
    first: dict[bytes, int] = {}
    return np.array([first.setdefault(row, position) for position, row in enumerate(rows)], dtype=np.int64)


def sample_rows(strata: Indices, size: int) -> Indices:
    """About `size` rows, with each stratum in proportion, and enough of a rare one for every fold."""
    if len(strata) <= size:
        return np.arange(len(strata))
    order = np.lexsort((np.random.default_rng(0).random(len(strata)), strata))
    counts = np.bincount(strata)
    rank = np.arange(len(strata)) - (np.cumsum(counts) - counts)[strata[order]]
    quota = np.maximum(np.rint(counts * size / len(strata)), 2 * N_FOLDS)
    return np.sort(order[rank < quota[strata[order]]])


def make_folds(groups: Indices, strata: Indices, seed: int, n_folds: int = N_FOLDS) -> list[Fold]:
    """Training and held-out rows. Each stratum's groups are dealt out in turn, the largest first."""
    _, first, group_of, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    n_folds = min(n_folds, len(first))
    order = np.lexsort((np.random.default_rng(seed).random(len(first)), -sizes, strata[first]))
    fold_of = (np.argsort(order) % n_folds)[group_of]
    return [(np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)) for fold in range(n_folds)]
