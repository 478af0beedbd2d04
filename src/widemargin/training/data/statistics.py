"""Summaries of one matrix of rows, dense or sparse."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from widemargin.operators.features.scores import score_rows
from widemargin.runtime.arrays import Array, Matrix, Vector, frozen
from widemargin.runtime.jit import jit

# From rows and their shares, which sum to 1, a mean and a variance.
Moments: TypeAlias = Callable[[Matrix, Vector], tuple[Any, Any]]


def entry_moments(X: Matrix, shares: Vector) -> tuple[float, float]:
    """Of all the entries together."""
    width = X.shape[1]
    with np.errstate(over="ignore", invalid="ignore"):
        if sparse.issparse(X):
            counts = np.diff(X.indptr)
            values, entry_shares = X.data.astype(np.float64), np.repeat(shares, counts)
            mean = entry_shares @ values / width
            squares = entry_shares @ (values - mean) ** 2 + shares @ (width - counts) * mean**2
            return float(mean), float(squares / width)
        # Moments about one of the entries: a constant X then has no variance at all, and a far one loses no digits.
        origin = float(X[shares.argmax(), 0])
        first, second = map(np.float64, _sum_powers(frozen(X), shares, origin))
        return float(origin + first / width), float(second / width - (first / width) ** 2)


@jit
def _sum_powers(X: Array, shares: Vector, origin: float) -> tuple[float, float]:
    first = second = 0.0
    for row in range(len(X)):
        total = square = 0.0
        for column in range(X.shape[1] if shares[row] else 0):
            total, square = total + (X[row, column] - origin), square + (X[row, column] - origin) ** 2
        first, second = first + shares[row] * total, second + shares[row] * square
    return first, second


def column_moments(X: Matrix, shares: Vector) -> tuple[Any, Any]:
    if sparse.issparse(X):
        means, squares = shares @ X, shares @ X.astype(np.float64).power(2)
        return means, np.maximum(squares - means**2, 0)
    pieces = [slice(start, start + 4096) for start in range(0, len(X), 4096)]
    means = sum(shares[piece] @ X[piece] for piece in pieces)
    return means, sum(shares[piece] @ (X[piece] - means) ** 2 for piece in pieces)


def projections(X: Matrix) -> Vector:
    """Each row's place along one arbitrary direction, on which distinct rows all but never tie."""
    scores = score_rows(X, np.cos(np.arange(X.shape[1]))[None] / X.shape[1], np.zeros(1), 1, winners=False)
    return np.zeros(X.shape[0]) if scores is None else scores.ravel()
