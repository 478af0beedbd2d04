"""The minimum of a convex, piecewise quadratic function along a line."""

import math
from collections.abc import Callable
from typing import TypeAlias

from widemargin.runtime.jit import also_compiled

PROBES = 60
FLAT_ENOUGH = 0.02

_Bracket: TypeAlias = tuple[float, float, float, float]
"""A step on each side of the minimum, then the slopes there."""


def line_search(probe: Callable[[float], tuple[float, float]], descent: float, curvature: float) -> float:
    """Safeguarded Newton on the slope, which starts at −descent.

    `probe(t)` gives the growth in slope and the curvature of the piecewise part; `curvature` is the quadratic part's.
    """
    bracket, step = unbracketed(descent), 1.0
    for attempt in range(PROBES):
        bracket, step, done = narrow(bracket, step, *probe(step), descent, curvature, attempt)
        if done:
            return step
    return bracket[0]


@also_compiled
def unbracketed(descent: float) -> _Bracket:
    return 0.0, math.inf, -descent, 0.0


@also_compiled
def narrow(
    bracket: _Bracket, step: float, growth: float, bend: float, descent: float, curvature: float, attempt: int
) -> tuple[_Bracket, float, bool]:
    """Take in the probe at `step`. Returns the new bracket, the next step, and whether that is the answer."""
    left, right, left_slope, right_slope = bracket
    slope, bend = growth + step * curvature - descent, bend + curvature
    if not FLAT_ENOUGH * descent < abs(slope) < math.inf:
        return bracket, step, True
    if slope < 0:
        left, left_slope = step, slope
    else:
        right, right_slope = step, slope
    if right - left <= 1e-9 * left:
        return bracket, left, True
    step = step - slope / bend if bend > 0 else math.inf
    if right == math.inf:
        step = min(step, 100 * left)
    elif not left < step < right:
        secant = left - left_slope * (right - left) / (right_slope - left_slope)
        step = secant if attempt % 2 == 0 else math.sqrt(left * right) if left else right / 100
    return (left, right, left_slope, right_slope), step, False
