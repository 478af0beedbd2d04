"""Solve a series of small C problems on one Gram matrix in a single compiled burst, each from an earlier answer.

Cross-validation makes thousands of problems that take less time to solve than to set up in Python. Their answers
only score held-out rows, so the burst checks the violation and leaves the rest of the certificate out. A problem
that needs Newton steps or more precision ends the burst, and the caller hands it to the full solver.
"""

import numpy as np

from widemargin.operators.stored import gather_into
from widemargin.operators.tiles import PANEL_BYTES
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import jit
from widemargin.runtime.simd import aligned
from widemargin.solvers.smo import smo, update_gradient
from widemargin.solvers.starts import make_feasible
from widemargin.solvers.variables import BETA, GRADIENT, LINEAR, LOWER, SCALE, UPPER, slack_in_table, survey_table

MOST_VARIABLES = 5000  # Beyond this, the Gram matrix costs more than it saves.
_BURST = 4e8  # SMO steps times the number of variables: about 0.15 s.
_PATIENCE = 40  # SMO steps for each variable before Newton steps are likely to do better.
_ROUNDS = 24
_SHRINK_FROM, _SHRINK_BELOW = 1000, 0.35


@jit
def solve_series(
    gram: Array,
    scales: Vector,
    noise: float,
    tol: float,
    linear: Array,
    lower: Array,
    upper: Array,
    parents: Indices,
    beta: Array,
    scores: Array,
    intercepts: Vector,
    first: int,
) -> int:
    """Solve problems from `first` on, and return the first that is unfinished, with its progress in `beta`.

    Problem k has row k of each array. It starts from row parents[k] of `beta`, whose K·β is in `scores`.
    """
    size, no_errors = beta.shape[1], np.empty(0)
    table, before, work = np.empty((6, size)), np.empty(size), 0.0
    for k in range(first, len(parents)):
        for i in range(size):
            table[BETA, i], table[LOWER, i], table[UPPER, i] = beta[parents[k], i], lower[k, i], upper[k, i]
        scale = make_feasible(table[BETA], table[LOWER], table[UPPER], 1, (0.0, 0.0))
        for i in range(size):
            table[LINEAR, i], table[SCALE, i], before[i] = linear[k, i], scales[i], scale * beta[parents[k], i]
            table[GRADIENT, i] = linear[k, i] - scale * scores[parents[k], i]
        solved, allowed = False, min(_PATIENCE * size, int((_BURST - work) / size))
        for _ in range(_ROUNDS):
            update_gradient(gram, table, before)
            high, low, spread, score_range, _, _ = survey_table(table, 1, no_errors)
            goal = max(tol * min(1.0, score_range), 1e-15)
            solved = high[0] - low[0] <= goal and noise * spread <= max(goal, 1e-9)
            if high[0] - low[0] <= goal or allowed <= 0:
                break
            for i in range(size):
                before[i] = table[BETA, i]
            steps, block_size = _descend(gram, table, high, low, 0.9 * goal, allowed)
            allowed, work = allowed - steps, work + steps * block_size
        else:
            update_gradient(gram, table, before)
        for i in range(size):
            beta[k, i], scores[k, i] = table[BETA, i], linear[k, i] - table[GRADIENT, i]
        intercepts[k] = (high[0] + low[0]) / 2
        if not (solved and abs(intercepts[k]) < np.inf):
            return k
    return len(parents)


@jit
def _descend(
    gram: Array, table: Array, high: tuple[float, float], low: tuple[float, float], goal: float, most_steps: int
) -> tuple[int, int]:
    """SMO on the variables that can violate, if they are few enough to pay for copying their block."""
    size, slack, count = table.shape[1], slack_in_table(table, 1, high, low), 0
    active = np.empty(size, np.int64)
    for i in range(size):
        active[count] = i
        count += slack[i] <= 0
    if size <= _SHRINK_FROM or count > _SHRINK_BELOW * size:
        return smo(gram, table, 1, goal, 1e-4 if size <= _SHRINK_FROM else 0.3, most_steps)[0], size
    width = -(-count * gram.itemsize // PANEL_BYTES) * PANEL_BYTES // gram.itemsize
    block, subset = aligned(count * width, gram.dtype).reshape(count, width), np.empty((6, count))
    gather_into(gram, active[:count], active[:count], block, 0, count)
    for row in range(6):
        for k in range(count):
            subset[row, k] = table[row, active[k]]
    steps = smo(block, subset, 1, goal, 1e-4, most_steps)[0]
    for k in range(count):
        table[BETA, active[k]] = subset[BETA, k]
    return steps, count
