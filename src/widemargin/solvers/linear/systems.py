"""The two ways to solve Newton's system: a Cholesky factor, or conjugate gradients where that would be too large."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from widemargin.runtime.arrays import Array, Vector
from widemargin.runtime.jit import jit
from widemargin.runtime.lapack import factorise
from widemargin.solvers.linear.state import SolverState

_JITTER = 1e-14
_CG_REDUCTION = 0.03
_CG_STEPS = 500


@jit
def cholesky(matrix: Array, scale: float, diagonal: Vector) -> Array:
    """A factor of scale·matrix + diag(diagonal) from the lower triangle, with as little jitter as rounding allows."""
    jitter = _JITTER
    factor = np.empty((len(matrix), len(matrix)))
    while True:
        for row in range(len(matrix)):
            for column in range(row):
                factor[row, column] = scale * matrix[row, column]
            factor[row, row] = (scale * matrix[row, row] + diagonal[row]) * (1 + jitter)
        if factorise(factor) or jitter > 1:  # Only overflow fails that far, and the caller sees it in the direction.
            return factor
        jitter *= 100


def solve_factored(factor: Array, right: Vector) -> Vector:
    solution: Vector = lapack.dpotrs(factor.T, right, lower=False)[0]
    return solution


def conjugate_gradients(apply: Callable[[Array], Array], right: Array, diagonal: Array, state: SolverState) -> Array:
    """Solve roughly, preconditioned by the diagonal."""
    solution, residual = np.zeros_like(right), right.copy()
    direction = residual / diagonal
    size = first = np.vdot(residual, direction)
    for _ in range(_CG_STEPS):
        if not size > _CG_REDUCTION**2 * first or state.exhausted():
            break
        image = apply(direction)
        step = size / np.vdot(direction, image)
        solution += step * direction
        residual -= step * image
        scaled = residual / diagonal
        size, last = np.vdot(residual, scaled), size
        direction = scaled + size / last * direction
    return solution
