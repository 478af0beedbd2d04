"""The maximal margin: half the distance between the two classes' convex hulls, or a point in both as proof of none."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from widemargin.operators.features.storage import prepare
from widemargin.operators.protocol import ROUNDING
from widemargin.runtime.arrays import Indices, Vector
from widemargin.runtime.sizes import SMALL
from widemargin.solvers.kernel.problem import Solution
from widemargin.solvers.stopping import relative_gap
from widemargin.training.binary_model import binary_model
from widemargin.training.formulations.hulls import between_hulls, hulls_overlap, nearest_hull_points
from widemargin.training.formulations.separation import NARROWEST_MARGIN, scaled_alike, separate
from widemargin.training.formulations.soft_margin import SoftMargin
from widemargin.training.reductions import low_rank
from widemargin.training.runner import solve
from widemargin.training.task import BinaryModel, BinaryTask

_ROWS_SHOWN = 10
_ROUNDING_OF_SCORES = 1e-13
# Coefficients grow as 1/margin², so below this the scores of a kernel model are rounding error.
_NARROWEST_IN_KERNEL = 1e-7


class NotSeparableError(ValueError):
    """No boundary separates two classes, so there is no maximal margin.

    Attributes
    ----------
    rows : ndarray of int
        The proof: in the kernel's feature space, a weighted mean of these rows of one class equals a weighted mean
        of these rows of the other. Without an intercept, the signed rows average to zero.
    """

    def __init__(self, message: str, rows: Indices) -> None:
        super().__init__(message)
        self.rows = rows

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.args[0], self.rows)


@dataclass(frozen=True)
class HardMargin:
    """Minimise ½‖w‖² with every yᵢ f(xᵢ) ≥ 1."""

    fit_intercept: bool = True

    def fit(self, task: BinaryTask) -> BinaryModel:
        _refuse_contradictions(task)
        if task.has_few_columns:
            return _hyperplane(task, self.fit_intercept)
        if len(task.rows) > SMALL:
            task = _screened(task, self.fit_intercept)
        return _with_intercept(task) if self.fit_intercept else _through_origin(task)


def _hyperplane(task: BinaryTask, fit_intercept: bool) -> BinaryModel:
    """Any separator's ‖w‖² bounds Σα, so a larger penalty is exact. Kernel values would square the condition."""
    features, factors = scaled_alike(task.data.X, task.rows, fit_intercept, task.job)
    found = separate(features, task.targets, NARROWEST_MARGIN, task)
    del features
    if found and not found.separable:
        raise _inseparable(task, task.rows[found.places], found.beta, found.widest / factors.min())
    penalty = 2 * float(np.sum((factors * found.w) ** 2)) if found else 1.0
    return _without_slack(task, _exact_penalty(task, penalty, fit_intercept))


def _exact_penalty(task: BinaryTask, penalty: float, fit_intercept: bool) -> Solution:
    """The soft margin at a penalty that no row should reach, with room in `tol` for `_without_slack`."""
    task = replace(task.with_tol(task.data.settings.tol / 4), weights=np.ones(len(task.rows)))
    return solve(task, SoftMargin(penalty, fit_intercept).problem(task))


def _without_slack(task: BinaryTask, solution: Solution) -> BinaryModel:
    """Scale the model until no row falls short of the margin, so that ½‖w‖² alone is its objective."""
    report, intercept, scale = solution.report, solution.multipliers[0], 1.0
    slack = float((task.targets * (solution.gradient - intercept)).max()) + _ROUNDING_OF_SCORES
    if report.status == "converged" and slack > 0:
        scale = 1 / (1 - slack)
        norm, violation = scale**2 * report.norm, scale * (report.violation + 2 * slack)
        gap = None if report.gap is None else relative_gap(norm, report.dual)
        report = replace(report, primal=norm, norm=norm, loss=0.0, gap=gap, violation=violation)
    return binary_model(task, replace(solution, report=report), np.full(len(task.rows), np.inf), intercept, scale)


def _screened(task: BinaryTask, fit_intercept: bool) -> BinaryTask:
    """Decide on explicit features if the kernel has few: the distance between overlapping hulls falls only slowly."""
    if (explicit := low_rank.factor(task.kernel, task.rows, 0.0, task.job)) is None:
        return task
    features = prepare(explicit, task.job.threads, float(fit_intercept), fit_intercept)
    found = separate(features, task.targets, _NARROWEST_IN_KERNEL * math.sqrt(task.kernel_size), task)
    if found and not found.separable:
        raise _inseparable(task, task.rows[found.places], found.beta, found.widest)
    return replace(task, guess=np.bincount(found.places, found.beta, len(task.rows)).astype(float)) if found else task


def _with_intercept(task: BinaryTask) -> BinaryModel:
    limits = np.full(len(task.rows), np.inf)
    solution = solve(task, nearest_hull_points(task, limits, 1.0))
    if hulls_overlap(solution):
        square = abs(float(solution.beta @ solution.gradient)) + 2 * solution.uncertainty
        raise _inseparable(task, task.rows, solution.beta, math.sqrt(square) / 2)
    return between_hulls(task, solution, limits)


def _through_origin(task: BinaryTask) -> BinaryModel:
    """With no hulls to compare, use the largest penalty that float64 resolves: it is exact unless a row reaches it."""
    size = max(float(scales[task.rows].max()) for scales in task.kernel.rounding_scales()) or 1.0
    penalty = 1e-4 / (ROUNDING[8] * size**2)
    solution = _exact_penalty(task, penalty, fit_intercept=False)
    report, sizes = solution.report, np.abs(solution.beta)
    if sizes.max() >= penalty and report.status in ("converged", "stalled"):
        widest = math.sqrt(abs(2 * report.norm) + 1e-4 * sizes.sum()) / sizes.sum()
        raise _inseparable(task, task.rows, solution.beta, widest)
    return _without_slack(task, solution)


def _refuse_contradictions(task: BinaryTask) -> None:
    """Copies within a class are already merged, so two copies here have opposite labels."""
    copies = task.data.row_hashes.first_copy[task.rows]
    repeated = np.flatnonzero(np.bincount(copies) > 1)
    if len(repeated):
        rows = task.rows[copies == repeated[0]]
        raise _error(task, rows, f"rows {rows[0]} and {rows[1]} are identical but have different labels")


def _inseparable(task: BinaryTask, rows: Indices, beta: Vector, widest: float) -> NotSeparableError:
    rows = np.sort(rows[np.abs(beta) > 1e-9 * np.abs(beta).max()])
    shown = ", ".join(map(str, rows[:_ROWS_SHOWN])) + (", …" if len(rows) > _ROWS_SHOWN else "")
    reason = f"rows {shown} (see .rows) leave no margin above {widest:.1g}, which is rounding error in float64"
    return _error(task, rows, reason)


def _error(task: BinaryTask, rows: Indices, reason: str) -> NotSeparableError:
    remedy = "Use a soft margin: SVC with a finite C, or BudgetSVC."
    return NotSeparableError(f"No boundary separates {task.subject}: {reason}. {remedy}", rows)
