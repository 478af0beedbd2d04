"""Solve the `Problem` of a linear kernel model with the linear solvers, which never form kernel rows."""

from dataclasses import dataclass, replace

import numpy as np

from widemargin.operators.features.products import Features
from widemargin.operators.features.storage import prepare
from widemargin.runtime.arrays import Indices, Matrix, Vector
from widemargin.runtime.job import Job
from widemargin.runtime.sparse_columns import is_wide, select_columns, stored_columns
from widemargin.solvers.kernel.problem import Problem, Settings, Solution
from widemargin.solvers.linear.problem import LinearProblem
from widemargin.solvers.linear.state import Point, Tolerance
from widemargin.solvers.report import Report
from widemargin.solvers.stopping import LOOSEST_GAP, relative_gap, target_violation
from widemargin.training.linear import solve
from widemargin.training.thresholds import Thresholds

_NARROWEST_SPAN = 1e-4
_ROUNDING = 4e-15


@dataclass(frozen=True, kw_only=True)
class LinearSolution(Solution):
    weights: Vector
    """w itself. Rebuilt from β it can lose every digit, on data far from the origin or with huge columns."""
    columns: Indices | None
    """The columns that `weights` is for, if not all."""


def features_of(X: Matrix, rows: Indices, free_intercept: bool, job: Job) -> tuple[Features, Indices | None]:
    """The rows for the linear solvers, and their columns if not all: wide rows go without their empty ones."""
    if not is_wide(X) or not len(columns := stored_columns(taken := X[rows])):
        return prepare(X, job.threads, float(free_intercept), free_intercept, rows), None
    return prepare(select_columns(taken, columns), job.threads, float(free_intercept), free_intercept), columns


def as_linear(problem: Problem, settings: Settings) -> tuple[LinearProblem, Tolerance]:
    """For C-classification and ε-regression, with finite bounds, in one group of sum zero or in none."""
    half, cost, free = len(problem.rows) // 2, problem.upper - problem.lower, problem.groups == 1
    # The tolerances leave room for another computation's rounding and choice of intercept.
    tolerance = Tolerance(min(max(settings.tol, LOOSEST_GAP), 0.1) / 2, 0.9 * settings.tol)
    if problem.kind == "regression":
        first, second = problem.linear[:half], problem.linear[half:]
        # A tube narrower by a rounding error leaves the rows on its edge inside the true one, whatever C is.
        clearance = min(_ROUNDING * float(np.abs(first).max()), settings.tol / 50)
        epsilon = max(float(np.abs(second - first).min()) / 2 - clearance, 0.0)
        targets = first / 2 + second / 2
        return LinearProblem(targets, cost[:half], np.zeros(half, np.int8), epsilon, False, free), tolerance
    sides = np.where(problem.upper > 0, 1, -1).astype(np.int8)
    return LinearProblem(problem.linear.copy(), cost, sides, 0.0, False, free), tolerance


def solve_linear(X: Matrix, problem: Problem, settings: Settings, job: Job, thresholds: Thresholds) -> LinearSolution:
    """For the problems that `as_linear` takes."""
    linear, tolerance = as_linear(problem, settings)
    cost, size, free, regression = linear.cost, len(linear.cost), linear.free_intercept, problem.kind == "regression"
    features, columns = features_of(X, problem.rows[:size], free, job)
    beta = problem.start[:size] + problem.start[size:] if regression else problem.start
    start = _start(features, linear, beta / cost) if beta.any() else None
    point, report = solve(features, linear, tolerance, settings.max_iter, job, thresholds, start)
    scores = features.scores(point.w)
    finer = target_violation(tolerance.violation, max(float(np.ptp(scores)), _NARROWEST_SPAN))
    if report.status == "converged" and report.violation > finer:
        steps_left = settings.max_iter and settings.max_iter - report.iterations
        refined, more = solve(features, linear, replace(tolerance, violation=finer), steps_left, job, thresholds, point)
        if more.violation < report.violation and (more.gap or 0.0) <= tolerance.gap:
            iterations, seconds = report.iterations + more.iterations, report.seconds + more.seconds
            point, report = refined, replace(more, status="converged", iterations=iterations, seconds=seconds)
            scores = features.scores(point.w)
    weights, intercept = features.to_model(point.w)
    beta, products = cost * point.scaled_alpha, scores - intercept
    if regression:
        beta, products = np.clip(np.tile(beta, 2), problem.lower, problem.upper), np.tile(products, 2)
        report = _in_true_tube(report, problem, problem.linear - products - intercept)
    return LinearSolution(
        beta,
        np.array([intercept]),
        problem.linear - products,
        report,
        report.violation,
        weights=weights,
        columns=columns,
    )


def _in_true_tube(report: Report, problem: Problem, residuals: Vector) -> Report:
    """The report without the loss that the clearance added."""
    loss = min(float(np.maximum(residuals * problem.upper, residuals * problem.lower).sum()), report.loss)
    primal = report.norm + loss
    return replace(
        report, primal=primal, dual=min(report.dual, primal), loss=loss, gap=relative_gap(primal, report.dual)
    )


def _start(features: Features, problem: LinearProblem, scaled_alpha: Vector) -> Point:
    """The w that these dual variables came from. They may have been scaled to a new C, which should not scale w."""
    w = features.combine(problem.cost * scaled_alpha)
    w[-1] = 0.0
    if len(free := np.flatnonzero((scaled_alpha != 0) & (np.abs(scaled_alpha) < 1))):
        scores, wanted = (
            features.restrict(free).scores(w),
            problem.target[free] - problem.epsilon * np.sign(scaled_alpha[free]),
        )
        terms = np.column_stack([scores, np.full(len(free), features.constant)])
        fit = np.linalg.lstsq(terms, wanted)[0]
        if not (fit[0] > 0 and np.abs(terms @ fit - wanted).max() < 0.1 * np.ptp(wanted)):
            fit = np.array([1.0, features.constant * np.median(wanted - scores)])
        w = np.append(fit[0] * w[:-1], fit[1])
    return Point(w, scaled_alpha)
