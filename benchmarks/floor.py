"""How far a kernel fit is from the least work that could certify it: n × n_SV kernel values for each class pair."""

import timeit
from itertools import combinations
from typing import Any
from unittest import mock

import numpy as np
from scipy import sparse

from widemargin.operators.kernel import tiles
from widemargin.runtime.arrays import Array, Matrix

_TILE_ROWS = 512  # The product of two such samples stays in cache.
_SPARSE_BELOW = 0.01


def against_floor(model: Any, X: Matrix, y: Array, seconds: float) -> dict[str, float]:
    """The values that a fit computes, and its `seconds`, each over what the floor takes."""
    counts, evaluate = [], tiles.evaluate

    def counting(formula: Any, rows: tiles.PackedRows, columns: tiles.PackedColumns, *rest: Any) -> None:
        *_, wanted, first, last = rest
        share = wanted[:, first:last].mean() if wanted.size and last > first else 1.0
        counts.append(share * (last - first) * rows.values.shape[2] * len(columns.offsets))
        evaluate(formula, rows, columns, *rest)

    with mock.patch.object(tiles, "evaluate", counting):
        model.fit(X, y)
    floor = _floor(model, y)
    return {"values": sum(counts) / floor, "over_products": seconds / (floor * _seconds_a_product(X))}


def _floor(model: Any, y: Array) -> int:
    used = (model.dual_coef_.toarray() if sparse.issparse(model.dual_coef_) else model.dual_coef_) != 0
    if not hasattr(model, "classes_"):
        return len(y) * int(used.sum())
    sizes, by_class = np.unique(y, return_counts=True)[1], np.split(used, model.n_support_.cumsum()[:-1], axis=1)
    pairs = combinations(range(len(sizes)), 2)
    return sum(int(sizes[i] + sizes[j]) * int(by_class[i][j - 1].sum() + by_class[j][i].sum()) for i, j in pairs)


def _seconds_a_product(X: Matrix) -> float:
    """For one inner product of two rows, in float32: by BLAS, or by SciPy where nearly everything is zero."""
    rows = X[:: max(1, X.shape[0] // _TILE_ROWS)].astype(np.float32)
    if sparse.issparse(rows) and rows.nnz > _SPARSE_BELOW * np.prod(rows.shape):
        rows = rows.toarray()
    columns = rows.T.tocsr() if sparse.issparse(rows) else rows.T.copy()
    return min(timeit.repeat(lambda: rows @ columns, number=1, repeat=20)) / rows.shape[0] ** 2
