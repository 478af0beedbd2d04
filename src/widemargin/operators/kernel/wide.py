"""Rows with far more features than there are rows. Their Gram matrix is smaller than they are, so it is kept whole."""

from typing import Any

import numpy as np
from scipy import sparse

from widemargin.operators.blocks import empty_block
from widemargin.operators.features.gram import row_gram
from widemargin.operators.kernel.counts import may_be_counts
from widemargin.operators.kernel.functions import KernelFunction, value_of
from widemargin.operators.kernel.precomputed import StoredKernel
from widemargin.operators.kernel.prepared import is_too_far
from widemargin.runtime.arrays import Array, Matrix, Vector
from widemargin.runtime.jit import jit
from widemargin.runtime.simd import lane_count, load, store
from widemargin.runtime.sizes import SMALL
from widemargin.runtime.threads import Threads

# The packed product slows down once a panel leaves the cache. Below that, only small data gains: it needs float64.
_FEATURES_A_ROW, _LEAST_FEATURES, _LEAST_FOR_LARGE = 2, 1000, 8000


def pays_to_keep(X: Matrix, function: KernelFunction, cache_bytes: int) -> bool:
    count, width = X.shape
    is_wide = width >= max(_FEATURES_A_ROW * count, _LEAST_FEATURES if count <= SMALL else _LEAST_FOR_LARGE)
    has_room = 32 * count**2 <= cache_bytes
    return is_wide and has_room and function.multiplies and not sparse.issparse(X) and not may_be_counts(X, function)


class WideKernel(StoredKernel):
    """For dense rows, and a kernel of their products."""

    def __init__(
        self, gram: Array, function: KernelFunction, lengths: Vector, centre: Vector, threads: Threads
    ) -> None:
        self._keep(gram, threads)
        self.centre, self.positive_definite = centre, function.positive_definite
        self._diagonal, self._scales = function.diagonal(lengths), function.rounding_scales(lengths)

    @staticmethod
    def of(X: Array, function: KernelFunction, threads: Threads, centred: bool) -> "WideKernel | None":
        """None if rows lie so far apart that their products would cancel or overflow."""
        centre, count = _middle_of_three(X) if centred or function.shift_invariant else np.zeros(X.shape[1]), len(X)
        gram = empty_block(count, count, np.dtype(np.float64))
        with np.errstate(over="ignore", invalid="ignore"):
            np.multiply(row_gram(X, centre, threads), function.scale**2, out=gram[:, :count])
            lengths, offsets, gram[:, count:] = gram.diagonal().copy(), np.zeros(gram.shape[1]), 0
            largest = float(function.rounding_scales(lengths)[1].max())
        if is_too_far(function, largest) or not np.isfinite(largest * largest):
            return None
        offsets[:count] = function.offsets(lengths)
        _apply(function.formula, gram, offsets)
        return WideKernel(gram, function, lengths, centre, threads)


def _middle_of_three(X: Array) -> Vector:
    """In float64 any centre near the rows will do, and a median of more would take as long as the products."""
    a, b, c = X[0], X[len(X) // 2], X[-1]
    return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c)).astype(np.float64)  # type: ignore[no-any-return]


@jit
def _apply(formula: Any, products: Array, offsets: Vector) -> None:
    for row in range(len(products)):
        for column in range(0, len(offsets), lane_count(offsets, 1)):
            at = row * len(offsets) + column
            store(products, at, value_of(formula, load(products, at, 1), load(offsets, column, 1) + offsets[row]))
