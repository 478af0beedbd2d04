"""Solve a series of C problems on one Gram matrix in one compiled call, each from an earlier answer."""

from typing import Any, NamedTuple

import numpy as np

from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import jit
from widemargin.solvers.kernel.in_memory import LACKS_PRECISION, SOLVED, Accuracy, solve_in_memory
from widemargin.solvers.kernel.smo import MOST_WORK, update_gradient
from widemargin.solvers.kernel.starts import make_feasible
from widemargin.solvers.kernel.variables import BETA, FIELDS, GRADIENT, LINEAR, LOWER, SCALE, UPPER

_STEPS_A_VARIABLE = 40  # After this many, active-set steps are likely to do better than SMO.


class Problems(NamedTuple):
    """Problem k has row k of each array. Row 0 is only a start."""

    linear: Array
    lower: Array
    upper: Array
    starts: Indices
    """The row of `beta` that each problem starts from."""
    beta: Array
    scores: Array
    """K·β."""
    intercepts: Vector


@jit
def solve_path(
    gram: Array, scales: Vector, problems: Problems, accuracy: Accuracy, most_steps: int, shrinking: bool, first: int
) -> tuple[int, int, bool]:
    """Solve the problems from `first` on, until one is left unfinished with its progress in `beta`.

    Returns its number, or else their count; the steps that it took; and whether it lacks nothing but precision.
    """
    linear, lower, upper, starts, beta, scores, intercepts = problems
    size, slots = beta.shape[1], np.arange(beta.shape[1])
    one: Any = np.int64(1)  # A literal would have each callee compiled a second time.
    table, before, work = np.empty((FIELDS, size)), np.empty(size), 0.0
    scratch = np.empty(size + 2)
    for k in range(first, len(starts)):
        for i in range(size):
            table[BETA, i], table[LOWER, i], table[UPPER, i] = beta[starts[k], i], lower[k, i], upper[k, i]
        scale = make_feasible(table[BETA], table[LOWER], table[UPPER], one, (0.0, 0.0))
        for i in range(size):
            table[LINEAR, i], table[SCALE, i], before[i] = linear[k, i], scales[i], scale * beta[starts[k], i]
            table[GRADIENT, i] = linear[k, i] - scale * scores[starts[k], i]
        update_gradient(gram, slots, table, before)
        steps = min(_STEPS_A_VARIABLE * size, int((MOST_WORK - work) / size), most_steps)
        outcome = solve_in_memory(gram, slots, table, one, accuracy, steps, shrinking, None, scratch)
        for i in range(size):
            beta[k, i], scores[k, i] = table[BETA, i], linear[k, i] - table[GRADIENT, i]
        intercepts[k], work = outcome.first_multiplier, work + outcome.work
        if outcome.ending != SOLVED:
            return k, int(outcome.steps), outcome.ending == LACKS_PRECISION
    return len(starts), 0, False
