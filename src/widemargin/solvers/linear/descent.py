"""What dual coordinate descent and Crammer and Singer's block descent have in common.

A free intercept is the multiplier of Σβ = 0. The sum is held near zero by a penalty ½ρ(Σβ)², which acts like a
constant column of √ρ, and the multiplier takes up ρ·Σβ after every pass. So a step costs what it would with no
intercept.
"""

import math

import numpy as np

from widemargin.runtime.arrays import Indices
from widemargin.runtime.jit import jit
from widemargin.solvers.linear.state import Bounds, SolverState
from widemargin.solvers.linear.summary import Summary

_SUM_PENALTY = 0.02
_MOST_IDLE_CHECKS = 20


def sum_penalty(summary: Summary) -> float:
    """ρ: small beside a row's squared norm, yet enough for a few rows to move the intercept."""
    if not summary.form.free_intercept:
        return 1.0
    return _SUM_PENALTY * max(summary.typical_square, 0.1 / summary.mean_cost)


def should_go_on(state: SolverState, bounds: Bounds, work_left: float) -> bool:
    # On columns of very different scales, descent barely begins to close the gap.
    stalled = state.idle_checks >= _MOST_IDLE_CHECKS or (state.iterations >= 40 and state.bounds.gap > 0.9)
    return work_left > 0 and not state.finished and not stalled and math.isfinite(bounds.primal)


@jit
def shuffle(order: Indices, count: int, state: np.uint64) -> np.uint64:
    """Permute the first `count` entries, with Knuth's linear congruential generator. Returns its next state."""
    for place in range(count - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((state >> np.uint64(32)) * np.uint64(place + 1)) >> np.uint64(32)
        order[place], order[other] = order[other], order[place]
    return state
