"""What the certificates of all the problems with a squared norm have in common."""

from collections.abc import Callable

from widemargin.runtime.arrays import EPSILON
from widemargin.solvers.linear.state import Bounds

_LARGEST_STRETCH = 1e-6


def stretched(bounds: Bounds, violation: float, loss_at: Callable[[float], float]) -> tuple[Bounds, float]:
    """The better bounds of w and of a slightly longer w, and the factor on w that gives them.

    A huge C multiplies the rounding error of rows on the margin, which lie inside it by at most `violation`. Moving
    them just beyond it costs far less. `loss_at(stretch)` is the loss of (1 + stretch)·w.
    """
    stretch = 2 * violation + 16 * EPSILON
    if stretch < _LARGEST_STRETCH and bounds.primal - bounds.dual > 4 * stretch * bounds.primal:
        longer = Bounds(bounds.norm * (1 + stretch) ** 2, loss_at(stretch), bounds.dual, bounds.violation)
        if longer.primal < bounds.primal:
            return longer, 1 + stretch
    return bounds, 1.0
