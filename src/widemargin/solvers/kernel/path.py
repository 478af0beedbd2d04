"""Solve a series of small C problems on one Gram matrix in a single compiled burst, each from an earlier answer.

Cross-validation makes thousands of problems that take less time to solve than to set up in Python. Their answers
only score held-out rows, so the burst checks the violation and leaves the rest of the certificate out. A problem
that needs Newton steps or more precision ends the burst, and the caller hands it to the full solver.
"""

from typing import Any

import numpy as np

from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import jit
from widemargin.solvers.kernel.shrinking import rounds
from widemargin.solvers.kernel.smo import update_gradient
from widemargin.solvers.kernel.starts import make_feasible
from widemargin.solvers.kernel.variables import BETA, GRADIENT, LINEAR, LOWER, SCALE, UPPER, kkt_in_table

MOST_VARIABLES = 5000  # Beyond this, the Gram matrix costs more than it saves.
_BURST = 4e8  # SMO steps times the number of variables: about 0.15 s.
_PATIENCE = 40  # SMO steps for each variable before Newton steps are likely to do better.
_ATTEMPTS = 8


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
    An unfinished problem has an intercept only if it lacks nothing but precision.
    """
    size, no_errors, slots = beta.shape[1], np.empty(0), np.arange(beta.shape[1])
    one: Any = np.int64(1)  # A literal would have each callee compiled a second time.
    table, before, work = np.empty((6, size)), np.empty(size), 0.0
    for k in range(first, len(parents)):
        for i in range(size):
            table[BETA, i], table[LOWER, i], table[UPPER, i] = beta[parents[k], i], lower[k, i], upper[k, i]
        scale = make_feasible(table[BETA], table[LOWER], table[UPPER], one, (0.0, 0.0))
        for i in range(size):
            table[LINEAR, i], table[SCALE, i], before[i] = linear[k, i], scales[i], scale * beta[parents[k], i]
            table[GRADIENT, i] = linear[k, i] - scale * scores[parents[k], i]
        update_gradient(gram, slots, table, before)
        solved, allowed = False, min(_PATIENCE * size, int((_BURST - work) / size))
        for attempt in range(_ATTEMPTS):  # The goal follows the scores, which change on the way.
            high, low, spread, score_range, _, _ = kkt_in_table(table, one, no_errors)
            goal = max(tol * min(1.0, score_range), 1e-15)
            solved = high[0] - low[0] <= goal and noise * spread <= max(goal, 1e-9)
            if high[0] - low[0] <= goal or allowed <= 0 or attempt == _ATTEMPTS - 1:
                break
            steps, cost, _, _, _ = rounds(gram, slots, table, one, max(goal, 1e-4 * (high[0] - low[0])), allowed, slots)
            allowed, work = allowed - steps, work + cost
        for i in range(size):
            beta[k, i], scores[k, i] = table[BETA, i], linear[k, i] - table[GRADIENT, i]
        intercepts[k] = (high[0] + low[0]) / 2 if high[0] - low[0] <= goal else np.nan
        if not (solved and abs(intercepts[k]) < np.inf):
            return k
    return len(parents)
