"""The Cholesky factor of Newton's system, UᵀU, and the solution of that system.

A factor has U in its upper triangle, and anything elsewhere. Its rows are padded, so that vectors may overrun them.
LAPACK is tuned for large matrices, and takes three times as long as the loops here on an order of a few hundred.
"""

import math

import numpy as np

from widemargin.runtime.arrays import Array, Vector
from widemargin.runtime.jit import inlined, jit
from widemargin.runtime.lapack import factorise
from widemargin.runtime.simd import aligned, lane_count, load, store

_JITTER = 1e-14
# The sums of four rows, each two registers long, stay in the registers of any processor.
_PANEL, _REGISTERS = 4, 2
_LINE = 8
# Beyond this order the factor outgrows the processor's own cache.
_LARGEST_BY_PANELS = 1000


@jit
def cholesky(matrix: Array, scale: float, diagonal: Vector) -> Array:
    """A factor of scale·matrix + diag(diagonal) from the lower triangle, with as little jitter as rounding allows."""
    order, jitter = len(matrix), _JITTER
    stride = _LINE * ((order // _LINE + _REGISTERS + 1) | 1)  # An odd number of lines spreads rows over the cache.
    factor: Array = aligned((order + _PANEL) * stride, np.float64).reshape(order + _PANEL, stride)
    while True:
        for row in range(order + _PANEL):
            for column in range(max(row - _LINE, 0), stride):
                factor[row, np.uint64(column)] = 0.0
        for first in range(0, order, _LINE):
            for row in range(min(first + _LINE, order)):
                for column in range(np.uint64(max(first, row)), np.uint64(min(first + _LINE, order))):
                    factor[row, column] = scale * matrix[column, row]
        for row in range(order):
            factor[row, row] = (factor[row, row] + diagonal[row]) * (1 + jitter)
        exists = _by_panels(factor, order) if order <= _LARGEST_BY_PANELS else factorise(factor, order)
        if exists or jitter > 1:  # Only overflow fails that far, and the caller sees it in the direction.
            return factor
        jitter *= 100


@inlined
def _by_panels(factor: Array, order: int) -> bool:
    for first in range(0, order, _PANEL):
        for column in range(first - first % _LINE, order, lane_count(factor, _REGISTERS)):
            _subtract_earlier_rows(factor, first, column)
        for row in range(first, min(first + _PANEL, order)):
            columns = range(np.uint64(row), np.uint64(order))
            for earlier in range(first, row):
                multiple = factor[earlier, row]
                for at in columns:
                    factor[row, at] -= multiple * factor[earlier, at]
            if not factor[row, row] > 0:
                return False
            inverse = 1 / math.sqrt(factor[row, row])
            for at in columns:
                factor[row, at] *= inverse
    return True


@inlined
def _subtract_earlier_rows(factor: Array, first: int, column: int) -> None:
    """From one vector of each row of the panel that begins at `first`."""
    stride = factor.shape[1]
    at = first * stride + column
    a, b = load(factor, at, _REGISTERS), load(factor, at + stride, _REGISTERS)
    c, d = load(factor, at + 2 * stride, _REGISTERS), load(factor, at + 3 * stride, _REGISTERS)
    for earlier in range(np.uint64(first)):
        values = load(factor, np.int64(earlier) * stride + column, _REGISTERS)
        a = a - factor[earlier, np.uint64(first)] * values
        b = b - factor[earlier, np.uint64(first + 1)] * values
        c = c - factor[earlier, np.uint64(first + 2)] * values
        d = d - factor[earlier, np.uint64(first + 3)] * values
    store(factor, at, a)
    store(factor, at + stride, b)
    store(factor, at + 2 * stride, c)
    store(factor, at + 3 * stride, d)


@jit
def substitute(factor: Array, right: Vector) -> None:
    """Replace `right` by the solution of the factorised system."""
    order = np.uint64(len(right))
    for row in range(len(right)):
        right[row] = known = right[row] / factor[row, row]
        for column in range(np.uint64(row + 1), order):
            right[column] -= known * factor[row, column]
    for row in range(len(right) - 1, -1, -1):
        total = 0.0
        for column in range(np.uint64(row + 1), order):
            total += factor[row, column] * right[column]
        right[row] = (right[row] - total) / factor[row, row]


def solve_factored(factor: Array, right: Vector) -> Vector:
    substitute(factor, solution := right.copy())
    return solution
