"""Whether a hyperplane has less loss than any constant score, from sums over the parts."""

from collections.abc import Callable

import numpy as np

from widemargin.operators.parts import Parts, Range
from widemargin.runtime.arrays import Vector
from widemargin.solvers.constant import ROUNDING
from widemargin.solvers.linear.duals import DualPart
from widemargin.solvers.linear.problem import LinearProblem
from widemargin.solvers.linear.summary import Form

_GRID = 9
# Each zoom narrows the interval four times, so these reach the resolution of float64.
_MOST_ZOOMS = 27


def target_sums(part: DualPart) -> tuple[Range, Vector]:
    """The range of the targets, and the losses of w = 0 on the rows with negative and with positive targets."""
    problem = part.problem
    losses = _losses_of_constant(problem, 0.0)
    by_sign = np.array([losses @ (problem.target < 0), losses @ (problem.target > 0)])
    return Range(float(problem.target.min()), float(problem.target.max())), by_sign


def is_degenerate(
    parts: Parts[DualPart],
    form: Form,
    targets: Callable[[], tuple[Range, Vector]],
    w: Vector,
    loss: float,
    fit_intercept: bool,
) -> bool:
    """For a solved problem. `targets` gives the total of its `target_sums`."""
    is_zero = not w[:-1].any()
    if form.squared and not is_zero:  # The solvers reach w = 0 exactly with these losses, and only near it otherwise.
        return False
    span, losses_at_zero = targets()
    if span.least == span.greatest:  # A constant target is fitted well by a constant.
        return False
    if is_zero:
        return True
    loss /= 1 - ROUNDING
    if not fit_intercept:
        return bool(loss >= losses_at_zero.sum())
    if not form.regression:  # The best constant is the heavier label, at which the other rows lose 2 each.
        return bool(loss >= 2 * losses_at_zero.min())
    return not _beats_every_constant(parts, span, loss)


def _beats_every_constant(parts: Parts[DualPart], span: Range, loss: float) -> bool:
    """Zoom in on the best constant, until its loss is known to lie on one side of `loss`."""
    low, high = span.least, span.greatest
    for _ in range(_MOST_ZOOMS):
        constants = np.linspace(low, high, _GRID)
        losses = parts.sum(_total_losses, constants)
        best = int(losses.argmin())
        if loss >= losses[best]:
            return False
        # By convexity, the loss falls no further on one side of a point than it rises on the other.
        inner = min(max(best, 1), _GRID - 2)
        if loss < 2 * losses[inner] - max(losses[inner - 1], losses[inner + 1]):
            break
        low, high = constants[inner - 1], constants[inner + 1]
    return True


def _total_losses(part: DualPart, constants: Vector) -> Vector:
    return np.array([_losses_of_constant(part.problem, constant).sum() for constant in constants])


def _losses_of_constant(problem: LinearProblem, constant: float) -> Vector:
    """Unsquared. In classification, only for a constant from −1 to 1."""
    return problem.cost * np.maximum(np.abs(problem.target - constant) - problem.epsilon, 0.0)
