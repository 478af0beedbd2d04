"""From labels, targets and weights to linear problems, and from their answers to hyperplanes."""

import time
from dataclasses import dataclass, replace

import numpy as np

from widemargin.operators.features.products import Features
from widemargin.operators.features.storage import prepare
from widemargin.runtime.arrays import Array, Indices, Matrix, Vector
from widemargin.runtime.job import Job
from widemargin.solvers.constant import beats_constant, may_be_constant
from widemargin.solvers.linear.crammer_singer.problem import CrammerSinger, project
from widemargin.solvers.linear.problem import Goal, LinearProblem, Point
from widemargin.solvers.report import Report, combine
from widemargin.training.linear import solve, solve_l1, solve_multiclass

# Smaller problems spend their time in Python, where threads only wait for each other.
_LEAST_CONCURRENT_WORK = 3e5


@dataclass(frozen=True)
class Options:
    squared: bool
    l1: bool
    fit_intercept: bool
    intercept_scaling: float | None
    """None leaves the intercept out of the norm."""
    tol: float
    max_iter: int | None

    @property
    def free_intercept(self) -> bool:
        return self.fit_intercept and self.intercept_scaling is None

    @property
    def constant(self) -> float:
        return float(self.intercept_scaling or 1.0) * self.fit_intercept

    def features(self, X: Matrix, costs: Vector, job: Job) -> tuple[Features, Indices]:
        """The rows that have any cost."""
        rows = np.flatnonzero(costs > 0)
        return prepare(X, job.threads, self.constant, self.free_intercept, None if costs.all() else rows), rows


@dataclass(frozen=True)
class Hyperplanes:
    """A row of each array for each hyperplane."""

    weights: Array
    intercepts: Vector
    shares: Array | None
    """Each row's dual variable over its cost, if it was asked for: what a warm start needs."""

    def start(self, features: Features, plane: int, rows: Indices) -> Point:
        w = features.from_model(self.weights[plane], self.intercepts[plane])
        return Point(w, np.zeros(len(rows)) if self.shares is None else self.shares[plane, rows])


def _blank(planes: int, X: Matrix, keep_shares: bool) -> Hyperplanes:
    shares = np.zeros((planes, X.shape[0])) if keep_shares else None
    return Hyperplanes(np.zeros((planes, X.shape[1]), order="F"), np.zeros(planes), shares)


def _record(planes: Hyperplanes, plane: int, features: Features, rows: Indices, point: Point) -> None:
    planes.weights[plane], planes.intercepts[plane] = features.to_model(point.w)
    if planes.shares is not None:
        planes.shares[plane, rows] = point.share


def fit_regression(
    X: Matrix,
    y: Vector,
    costs: Vector,
    epsilon: float,
    options: Options,
    job: Job,
    warm: Hyperplanes | None,
    keep: bool,
) -> tuple[Hyperplanes, Report]:
    features, rows = options.features(X, costs, job)
    sides, planes = np.zeros(len(rows), np.int8), _blank(1, X, keep)
    problem = LinearProblem(y[rows], costs[rows], sides, epsilon, options.squared, options.free_intercept)
    start = warm.start(features, 0, rows) if warm else None
    point, report = solve(features, problem, Goal(options.tol), options.max_iter, job, start)
    _record(planes, 0, features, rows, point)
    return planes, _noting_degeneracy(problem, point, report, options) if np.ptp(problem.target) else report


def _noting_degeneracy(problem: LinearProblem, point: Point, report: Report, options: Options) -> Report:
    """The solvers come near w = 0 with a hinge, and reach it exactly with the other losses."""
    if not may_be_constant(report):
        return report
    useful = bool(point.w[:-1].any())
    if useful and not problem.squared:
        above, below = problem.cost * (problem.side >= 0), -problem.cost * (problem.side <= 0)
        linear, zeros = np.r_[problem.target - problem.epsilon, problem.target + problem.epsilon], 0 * above
        useful = beats_constant(report.loss, linear, np.r_[zeros, below], np.r_[above, zeros], options.fit_intercept)
    return replace(report, degenerate=not useful)


def fit_one_against_rest(
    X: Matrix,
    labels: Indices,
    costs: Vector,
    class_weights: Vector,
    options: Options,
    job: Job,
    warm: Hyperplanes | None,
    keep: bool,
) -> tuple[Hyperplanes, Report]:
    """With more than two classes a class's weight counts only against the rest, as in LIBLINEAR."""
    began, binary = time.perf_counter(), len(class_weights) == 2
    costs = costs * class_weights[labels] if binary else costs
    features, rows = options.features(X, costs, job)
    present = present_classes(labels, costs, class_weights)
    labels, costs = (labels, costs) if len(rows) == len(labels) else (labels[rows], costs[rows])
    planes, solver = _blank(1 if binary else len(class_weights), X, keep), solve_l1 if options.l1 else solve
    classes = [1] if binary else np.flatnonzero(present).tolist()

    def fit(label: int) -> Report:
        plane, sides = 0 if binary else label, 2 * (labels == label).astype(np.int8) - 1
        weighted = costs if binary else costs * np.where(sides > 0, class_weights[label], 1.0)
        if not binary and warm is None and job.overdue():  # Its hyperplane stays at zero, where every slack is 1.
            return Report("max_time", float(weighted.sum()), 0.0, 0.0, float(weighted.sum()), 1.0, 2.0, 0, 0.0)
        problem = LinearProblem(sides.astype(np.float64), weighted, sides, 0.0, options.squared, options.free_intercept)
        start, part = warm.start(features, plane, rows) if warm else None, job.part(1 / len(classes))
        point, report = solver(features, problem, Goal(options.tol), options.max_iter, part, start)
        _record(planes, plane, features, rows, point)
        return _noting_degeneracy(problem, point, report, options)

    lanes = 1 if features.size * features.row_work < _LEAST_CONCURRENT_WORK else None
    reports = dict(zip(classes, job.threads.side_by_side(fit, classes, lanes), strict=True))
    return planes, assemble_classes(planes, reports, present, began)


def assemble_classes(planes: Hyperplanes, reports: dict[int, Report], present: Array, began: float) -> Report:
    """Give the classes with no weight their hyperplanes, and combine the others' reports."""
    if len(present) == 2:
        return reports[1]
    never_predict(planes, ~present)
    nothing = Report("converged", 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0, 0.0)
    return combine([reports.get(label, nothing) for label in range(len(present))], time.perf_counter() - began)


def fit_crammer_singer(
    X: Matrix,
    labels: Indices,
    costs: Vector,
    class_weights: Vector,
    options: Options,
    job: Job,
    warm: Hyperplanes | None,
    keep: bool,
) -> tuple[Hyperplanes, Report]:
    """A hyperplane for each class; with two classes, their difference."""
    costs, present = costs * class_weights[labels], present_classes(labels, costs, class_weights)
    features, rows = options.features(X, costs, job)
    classes, binary = np.flatnonzero(present).tolist(), len(present) == 2
    problem = CrammerSinger(
        features, (np.cumsum(present) - 1)[labels[rows]], len(classes), costs[rows], options.free_intercept
    )
    start = None
    if warm is not None:
        starts = [warm.start(features, 0 if binary else label, rows) for label in classes]
        W, shares = np.array([point.w for point in starts]), np.column_stack([point.share for point in starts])
        start = Point(W * [[-0.5], [0.5]] if binary else W, np.empty_like(shares))
        project(shares * [1.0, -1.0] if binary else -shares, problem.labels, start.share)
    point, report = solve_multiclass(problem, Goal(options.tol), options.max_iter, job, start)
    planes, W = _blank(1 if binary else len(present), X, keep), point.w
    if binary:
        _record(planes, 0, features, rows, Point(W[1] - W[0], -point.share[:, 1]))
        return planes, report
    for place, label in enumerate(classes):
        _record(planes, label, features, rows, Point(W[place], -point.share[:, place]))
    never_predict(planes, ~present)
    return planes, report


def present_classes(labels: Indices, costs: Vector, class_weights: Vector) -> Array:
    present: Array = np.bincount(labels, costs, len(class_weights)) * class_weights > 0
    if present.sum() < 2:
        raise ValueError(
            "Invalid input - all samples with positive weights belong to the same class. "
            "At least two classes need a positive sample_weight and class_weight."
        )
    return present


def never_predict(planes: Hyperplanes, absent: Array) -> None:
    """A class with no weight scores one less than the mean of the others, so some other class always beats it."""
    if absent.any():
        planes.weights[absent] = planes.weights[~absent].mean(axis=0)
        planes.intercepts[absent] = planes.intercepts[~absent].mean() - 1
