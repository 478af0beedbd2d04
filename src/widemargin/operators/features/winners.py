"""The best of many hyperplanes for dense rows that float32 holds exactly, by a product in float32.

That is twice as fast as one in float64. A row whose winner could be changed by the worst possible rounding is named,
so that it can be scored again.
"""

import math

import numpy as np

from widemargin.runtime.arrays import Array, Indices, Vector, frozen
from widemargin.runtime.jit import jit
from widemargin.runtime.simd import larger
from widemargin.runtime.sizes import CACHED_VALUES, PIECE_VALUES

_ROUNDING = float(np.finfo(np.float32).eps)
_UNDERFLOW = 1e-30
_LEAST_BLOCK = 16
# A bound on the terms of a score below which no partial sum overflows float32.
_LARGEST_SCORE = 1e37


def block_rows(X: Array) -> int:
    """How many rows to convert at a time: few enough for the cache, yet enough to repay reading the weights."""
    return int(max(CACHED_VALUES // X.shape[1], min(_LEAST_BLOCK, PIECE_VALUES // X.shape[1]), 1))


class RoughPlanes:
    def __init__(self, by_column: Array, intercepts: Vector) -> None:
        self._intercepts = intercepts
        with np.errstate(all="ignore"):
            self._by_column = by_column.astype(np.float32)
            self._longest = math.sqrt(np.einsum("ij,ij->j", by_column, by_column).max()) + _UNDERFLOW

    def find_winners(self, X: Array, winners: Indices) -> Indices:
        """Fill `winners`, and return the rows for which they are in doubt. Any row that is not finite is."""
        step = block_rows(X) * (32 if X.dtype == np.float32 else 1)  # Rows of float32 are seldom copied.
        for first in range(0, len(X), step):
            block = np.ascontiguousarray(X[first : first + step], np.float32)
            with np.errstate(all="ignore"):
                sums = block @ self._by_column
            _clear_winners(frozen(block), sums, self._intercepts, self._longest, winners[first : first + step])
        return np.flatnonzero(winners < 0)


@jit
def _clear_winners(X: Array, sums: Array, intercepts: Vector, longest: float, winners: Indices) -> None:
    """−1 stands for doubt. A sum's error is at most a unit of rounding for each term, times the norms."""
    for row in range(len(X)):
        square = 0.0
        for column in range(X.shape[1]):
            square += np.float64(X[row, column]) ** 2
        reach = math.sqrt(square) * longest
        winners[row] = -1
        if not max(reach, longest) < _LARGEST_SCORE or not square < math.inf:
            continue
        best = -math.inf
        for plane in range(len(intercepts)):
            best = larger(best, sums[row, plane] + intercepts[plane])
        least = best - 2 * _ROUNDING * ((X.shape[1] + 2) * reach + abs(best)) - _UNDERFLOW
        contenders = winner = 0
        for plane in range(len(intercepts)):
            contends = sums[row, plane] + intercepts[plane] >= least
            contenders += contends
            winner += plane * contends
        if contenders == 1:
            winners[row] = winner
