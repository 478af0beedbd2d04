"""Samples and folds that keep identical rows together, so that no model is scored on a copy of a row it saw."""

import numpy as np
from scipy import sparse

from widemargin.runtime.arrays import Indices, Matrix
from widemargin.runtime.threads import Threads
from widemargin.training.duplicates import RowHashes

N_FOLDS = 5
# With fewer distinct rows than this share, repeats are the nature of the data and new rows will be repeats too.
FEW_DISTINCT = 0.1
Fold = tuple[Indices, Indices]


def first_copies(values: Matrix) -> Indices:
    """For each row, the first row that is identical to it. Blanks are equal to each other."""
    if not sparse.issparse(values):  # No value is infinite, so that can stand for NaN, which equals nothing.
        values = np.ascontiguousarray(np.where(np.isnan(values), np.inf, values))
    return RowHashes.of(values, Threads()).first_copy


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
