"""Kernel products in terms of variables, not rows."""

import numpy as np

from widemargin.operators.protocol import Kernel
from widemargin.runtime.arrays import Indices, Vector


class Scores:
    """K @ weights for some variables. A row that stands behind two variables is computed once."""

    def __init__(self, kernel: Kernel, rows: Indices, repeats: bool) -> None:
        self._repeats = repeats
        self._places: Indices | None = None
        if repeats:
            rows, self._places = _distinct(rows)
        self._product = kernel.restrict(rows)

    def __call__(self, columns: Indices, weights: Vector) -> Vector:
        if self._repeats:
            columns, places = _distinct(columns)
            weights = np.bincount(places, weights).astype(np.float64)
        moved = weights.nonzero()[0]
        scores = self._product(columns[moved], weights[moved])
        return scores if self._places is None else scores[self._places]


def _distinct(rows: Indices) -> tuple[Indices, Indices]:
    """The distinct rows in order, and each row's place among them."""
    is_used = np.zeros(rows.max(initial=0) + 1, bool)
    is_used[rows] = True
    distinct = is_used.nonzero()[0]
    places = np.empty(len(is_used), np.int64)
    places[distinct] = np.arange(len(distinct))
    return distinct, places[rows]
