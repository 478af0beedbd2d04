"""The `LinearRows` of a local fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from widemargin.operators.features.products import Features
from widemargin.operators.features.storage import prepare
from widemargin.operators.parts import OnePart
from widemargin.runtime.arrays import Array, Indices, Matrix, Vector
from widemargin.runtime.job import Job
from widemargin.solvers.constant import may_be_constant
from widemargin.solvers.linear.crammer_singer.problem import CrammerSingerProblem
from widemargin.solvers.linear.degeneracy import is_degenerate, target_sums
from widemargin.solvers.linear.duals import DualPart
from widemargin.solvers.linear.problem import LinearProblem
from widemargin.solvers.linear.state import NO_ALPHA, Point, Tolerance
from widemargin.solvers.report import Report
from widemargin.training import linear
from widemargin.training.linear_task import Hyperplanes, LinearTask

# Smaller problems spend their time in Python, where threads only wait for each other.
_LEAST_CONCURRENT_WORK = 3e5


@dataclass(frozen=True)
class LocalRows:
    X: Matrix
    y: Array
    """The targets, or each row's place among the classes."""
    weights: Vector
    keeps_alpha: bool

    @cached_property
    def class_totals(self) -> Vector:
        return np.bincount(self.y, self.weights).astype(np.float64, copy=False)

    def blank(self, count: int) -> Hyperplanes:
        size, width = self.X.shape
        scaled_alpha = np.zeros((count, size)) if self.keeps_alpha else None
        return Hyperplanes(np.zeros((count, width), order="F"), np.zeros(count), scaled_alpha)

    def solve(self, tasks: Sequence[LinearTask], job: Job, warm: Hyperplanes | None, out: Hyperplanes) -> list[Report]:
        options = tasks[0].options
        has_cost = tasks[0].costs(self.y, self.weights) > 0
        places = None if has_cost.all() else np.flatnonzero(has_cost)
        features = prepare(self.X, job.threads, options.constant, options.free_intercept, places)
        rows = slice(None) if places is None else places
        y, weights = self.y[rows], self.weights[rows]
        if warm and warm.scaled_alpha is not None and warm.scaled_alpha.shape != (len(warm.weights), len(self.y)):
            warm = replace(warm, scaled_alpha=None)  # They belong to other rows.

        def fit(task: LinearTask) -> Report:
            problem = task.problem(y, task.costs(y, weights))
            if len(tasks) > 1 and warm is None and job.overdue():
                return _never_begun(float(problem.cost.sum()))
            start = None if warm is None else _start(features, problem, warm, task.planes, rows)
            tolerance, part = Tolerance(options.tol), job.part(1 / len(tasks))
            point, report = linear.solve(
                features, problem, tolerance, options.max_iter, part, options.thresholds, start
            )
            _record(features, point, out, task.planes, rows)
            if isinstance(problem, LinearProblem) and may_be_constant(report):
                return _noting_degeneracy(features, problem, point, report, options.fit_intercept)
            return report

        lanes = 1 if features.size * features.row_work < _LEAST_CONCURRENT_WORK else None
        return job.threads.side_by_side(fit, tasks, lanes)


def _never_begun(total_cost: float) -> Report:
    """Of a class's hyperplane that stays at zero, where every slack is 1."""
    return Report(
        "max_time",
        primal=total_cost,
        dual=0.0,
        norm=0.0,
        loss=total_cost,
        gap=1.0,
        violation=2.0,
        iterations=0,
        seconds=0.0,
    )


def _start(
    features: Features, problem: linear.AnyProblem, warm: Hyperplanes, planes: int | Array, rows: Indices | slice
) -> Point:
    w = features.from_model(warm.weights[planes], warm.intercepts[planes])
    if warm.scaled_alpha is None:
        return Point(w, NO_ALPHA)
    scaled_alpha = warm.scaled_alpha[planes][..., rows]
    return Point(w, problem.feasible(-scaled_alpha.T) if isinstance(problem, CrammerSingerProblem) else scaled_alpha)


def _record(features: Features, point: Point, out: Hyperplanes, planes: int | Array, rows: Indices | slice) -> None:
    out.weights[planes], out.intercepts[planes] = features.to_model(point.w)
    if out.scaled_alpha is None:
        return
    if isinstance(planes, int):
        out.scaled_alpha[planes, rows] = point.scaled_alpha
        return
    for plane, alpha in zip(np.flatnonzero(planes), point.scaled_alpha.T, strict=True):
        out.scaled_alpha[plane, rows] = -alpha


def _noting_degeneracy(
    features: Features, problem: LinearProblem, point: Point, report: Report, fit_intercept: bool
) -> Report:
    parts = OnePart(DualPart(features, problem))
    form = problem.summary(features).form
    degenerate = is_degenerate(parts, form, parts.prefetch(target_sums), point.w, report.loss, fit_intercept)
    return replace(report, degenerate=degenerate)
