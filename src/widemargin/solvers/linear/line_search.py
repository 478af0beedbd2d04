"""The minimum of a convex, piecewise quadratic function along a line."""

import math
from collections.abc import Callable

_PROBES = 60
_FLAT_ENOUGH = 0.02


def line_search(probe: Callable[[float], tuple[float, float]], descent: float, curvature: float) -> float:
    """Safeguarded Newton on the slope, which starts at −descent.

    `probe(t)` gives the growth in slope and the curvature of the piecewise part; `curvature` is the quadratic part's.
    """
    left, right, left_slope, right_slope, step = 0.0, math.inf, -descent, 0.0, 1.0
    for attempt in range(_PROBES):
        growth, bend = probe(step)
        slope, bend = growth + step * curvature - descent, bend + curvature
        if abs(slope) <= _FLAT_ENOUGH * descent or not math.isfinite(slope):
            return step
        if slope < 0:
            left, left_slope = step, slope
        else:
            right, right_slope = step, slope
        if right - left <= 1e-9 * left:
            break
        step = step - slope / bend if bend > 0 else math.inf
        if right == math.inf:
            step = min(step, 100 * left)
        elif not left < step < right:
            secant = left - left_slope * (right - left) / (right_slope - left_slope)
            step = secant if attempt % 2 == 0 else math.sqrt(left * right) if left else right / 100
    return left
