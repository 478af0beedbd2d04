"""The minimum of a convex, piecewise quadratic function along a line, by safeguarded Newton steps on its slope.

The slope at a step t is growth(t) + t·curvature − decrement. `decrement` is Newton's, `curvature` is that of the
norm term, and `growth` is how much the loss's slope has grown since t = 0.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

from widemargin.runtime.jit import also_compiled

PROBES = 60
# A slope this small beside the first one counts as zero.
FLAT_ENOUGH = 0.02

_Bracket: TypeAlias = tuple[float, float, float, float]
"""A step on each side of the minimum, then the slopes there."""


def line_search(probe: Callable[[float], tuple[float, float]], decrement: float, curvature: float) -> float:
    """`probe(t)` gives the growth and the loss's curvature."""
    bracket, step = unbracketed(decrement), 1.0
    for attempt in range(PROBES):
        bracket, step, done = narrow(bracket, step, *probe(step), decrement, curvature, attempt)
        if done:
            return step
    return bracket[0]


@also_compiled
def unbracketed(decrement: float) -> _Bracket:
    return 0.0, math.inf, -decrement, 0.0


@also_compiled
def narrow(
    bracket: _Bracket,
    step: float,
    growth: float,
    loss_curvature: float,
    decrement: float,
    curvature: float,
    attempt: int,
) -> tuple[_Bracket, float, bool]:
    """Take in the probe at `step`. Returns the new bracket, the next step, and whether that is the answer."""
    left, right, left_slope, right_slope = bracket
    slope = growth + step * curvature - decrement
    if not FLAT_ENOUGH * decrement < abs(slope) < math.inf:
        return bracket, step, True
    if slope < 0:
        left, left_slope = step, slope
    else:
        right, right_slope = step, slope
    if right - left <= 1e-9 * left:
        return bracket, left, True
    whole_curvature = loss_curvature + curvature
    step = step - slope / whole_curvature if whole_curvature > 0 else math.inf
    if right == math.inf:
        step = min(step, 100 * left)
    elif not left < step < right:  # Take turns between the secant and bisection of the logarithm.
        if attempt % 2 == 0:
            step = left - left_slope * (right - left) / (right_slope - left_slope)
        else:
            step = math.sqrt(left * right) if left else right / 100
    return (left, right, left_slope, right_slope), step, False
