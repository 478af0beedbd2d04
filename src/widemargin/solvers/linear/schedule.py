"""The rules of the augmented Lagrangian method: how σ grows, and when a subproblem is solved well enough.

They are functions of numbers, which the loops of `augmented_lagrangian` and of `l2.compiled` both call.
"""

import math

from widemargin.runtime.jit import also_compiled
from widemargin.solvers.linear.summary import Summary

MOST_NEWTON_STEPS = 200  # On one subproblem.
# Screening keeps the rows that could become active if scores moved this many times as far as they last did.
FIRST_REACH = 1.0
_FIRST_SIGMA = 0.5
# In the first Hessian an active row weighs at most this much more than the norm term.
_FIRST_CONDITION = 1e3
# In units of the scores, the smoothed loss is quadratic over a width of 1/σ. These are a wide one and the least.
_WIDE_SMOOTHING, _LEAST_SMOOTHING = 1e-3, 1e-11
# A subproblem is roughly solved when Newton's decrement is this small beside the move of the multipliers.
_ROUGH = 0.02
_NEAR_SHORTFALL = 8.0


def cold_sigma(summary: Summary) -> float:
    sigma = _FIRST_SIGMA / summary.score_scale
    return min(sigma, _FIRST_CONDITION / summary.scaled_C) if 0 < summary.scaled_C < math.inf else sigma


@also_compiled
def next_sigma(sigma: float, steps: int, score_scale: float) -> float:
    """σ grows the faster, the fewer steps the last subproblem took."""
    if steps >= MOST_NEWTON_STEPS or sigma == math.inf:
        return sigma
    growth = 10.0 if steps <= 2 else 5.0 if steps <= 5 else 3.0
    return min(sigma * growth, 1 / (_LEAST_SMOOTHING * score_scale))


@also_compiled
def may_plateau(sigma: float, score_scale: float) -> bool:
    """Columns of very different scales leave long plateaus while the smoothing is wide."""
    return sigma * score_scale < 1 / _WIDE_SMOOTHING


@also_compiled
def screening_failed(primal: float, last_primal: float, last_dual: float) -> bool:
    """Whether rows that were left out were needed. The multipliers have then still improved, but w has not."""
    return primal - last_primal > last_primal - last_dual


@also_compiled
def needs_exact_solve(shortfall_at_minimum: float, idle_checks: int) -> bool:
    """Whether the next subproblem may be the last, or rough solves have stopped helping.

    `shortfall_at_minimum` leaves out the part of the gap, ½‖w − Xᵀβ‖², that an exact solve removes.
    """
    return shortfall_at_minimum <= _NEAR_SHORTFALL or idle_checks >= 2


@also_compiled
def gradient_floor(gap: float, violation: float, typical_square: float, objective: float) -> float:
    """The size of ‖w − Xᵀβ‖² that spoils neither this gap nor, by this violation, the scores."""
    in_scores = (0.02 * violation) ** 2 / (typical_square if typical_square else 1.0)
    return min(0.1 * gap * max(objective, 0.0), in_scores)


@also_compiled
def is_rounding_error(decrement: float, last_decrement: float, crossed: int, should_shrink: bool) -> bool:
    """A step in which no row `crossed` to another piece of the loss leaves next to nothing but rounding error."""
    if not 0 < decrement < math.inf:
        return True
    return should_shrink and crossed == 0 and decrement > 0.25 * last_decrement


@also_compiled
def is_roughly_solved(decrement: float, multiplier_move: float, crossed: int, step: float, damped: bool) -> bool:
    """A whole step within one piece reaches the minimum, unless the Hessian is `damped`."""
    return decrement <= _ROUGH * multiplier_move or (crossed == 0 and step == 1 and not damped)
