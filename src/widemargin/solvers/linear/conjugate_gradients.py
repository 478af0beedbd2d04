"""Newton's system where a Cholesky factor would be too large."""

from collections.abc import Callable

import numpy as np

from widemargin.runtime.arrays import Array
from widemargin.solvers.linear.state import SolverState

_CG_REDUCTION = 0.03
_CG_STEPS = 500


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
