"""Whether a model does any better than a constant score.

The optimum is w = 0 exactly when no w lowers the loss, so the test compares losses and needs no threshold on w.
"""

import numpy as np

from widemargin.runtime.arrays import Vector
from widemargin.runtime.jit import also_compiled, jit
from widemargin.solvers.report import Report

ROUNDING = 1e-12
_NEARLY_SOLVED = 1e-3  # With a wider gap, a high loss may be the solver's fault.


def may_be_constant(report: Report) -> bool:
    """A quick first test. If the optimum is w = 0, the gap covers the whole of the norm."""
    solved = report.status == "converged" or (report.status == "stalled" and (report.gap or 0.0) < _NEARLY_SOLVED)
    return solved and has_negligible_norm(report.norm, report.primal, report.dual)


@also_compiled
def has_negligible_norm(norm: float, primal: float, dual: float) -> bool:
    return norm <= 2 * (primal - dual) + ROUNDING * primal


@jit
def follows_targets(weights: Vector, targets: Vector, scores: Vector) -> bool:
    """Whether the scores rise with the targets. Those of an indefinite kernel can be constant, or fall."""
    total = weighted = covariance = size = 0.0
    for i in range(len(weights)):
        total, weighted = total + weights[i], weighted + weights[i] * targets[i]
    for i in range(len(weights)):
        term = weights[i] * (targets[i] - weighted / total) * scores[i]
        covariance, size = covariance + term, size + abs(term)
    return covariance > ROUNDING * size


def beats_constant(loss: float, linear: Vector, lower: Vector, upper: Vector, fit_intercept: bool) -> bool:
    """Whether `loss` is under the least Σ max(u·upper, u·lower), with u = linear − b, that an intercept b leaves."""
    intercept = 0.0
    if fit_intercept:  # The best one is a weighted quantile.
        order = np.argsort(-linear)
        place = np.searchsorted(np.cumsum((upper - lower)[order]), -lower.sum())
        intercept = linear[order[min(int(place), len(order) - 1)]]
    residuals = linear - intercept
    return is_less_loss(loss, float(np.maximum(residuals * upper, residuals * lower).sum()))


@also_compiled
def is_less_loss(loss: float, constant_loss: float) -> bool:
    return loss < constant_loss * (1 - ROUNDING)
