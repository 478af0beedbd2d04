"""Whether a model does any better than a constant score.

The optimum is w = 0 exactly when no w lowers the loss, so the test compares losses and needs no threshold on w.
"""

import numpy as np

from widemargin.runtime.arrays import Vector
from widemargin.solvers.report import Report

ROUNDING = 1e-12
_NEARLY_SOLVED = 1e-3  # With a wider gap, a high loss may be the solver's fault.


def may_be_constant(report: Report) -> bool:
    """A quick first test. If the optimum is w = 0, the gap covers the whole of the norm."""
    solved = report.status == "converged" or (report.status == "stalled" and (report.gap or 0.0) < _NEARLY_SOLVED)
    return solved and report.norm <= 2 * (report.primal - report.dual) + ROUNDING * report.primal


def beats_constant(loss: float, linear: Vector, lower: Vector, upper: Vector, fit_intercept: bool) -> bool:
    """Whether `loss` is under the least Σ max(u·upper, u·lower), with u = linear − b, that an intercept b leaves."""
    intercept = 0.0
    if fit_intercept:  # The best one is a weighted quantile.
        order = np.argsort(-linear)
        place = np.searchsorted(np.cumsum((upper - lower)[order]), -lower.sum())
        intercept = linear[order[min(int(place), len(order) - 1)]]
    residuals = linear - intercept
    return bool(loss < np.maximum(residuals * upper, residuals * lower).sum() * (1 - ROUNDING))
