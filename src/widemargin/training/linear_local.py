"""The `LinearRows` of a local fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
from scipy import sparse

from widemargin.operators.features.products import Features
from widemargin.operators.features.storage import by_length, prepare
from widemargin.operators.features.validity import is_finite
from widemargin.operators.parts import OnePart
from widemargin.runtime.arrays import Array, Indices, Matrix, Vector
from widemargin.runtime.job import Job
from widemargin.runtime.sparse_columns import select_columns, stored_columns
from widemargin.solvers.constant import may_be_constant
from widemargin.solvers.linear.crammer_singer.problem import CrammerSingerProblem
from widemargin.solvers.linear.degeneracy import is_degenerate, target_sums
from widemargin.solvers.linear.duals import DualPart
from widemargin.solvers.linear.problem import LinearProblem
from widemargin.solvers.linear.state import NO_ALPHA, Point, Tolerance
from widemargin.solvers.report import Report
from widemargin.training import linear
from widemargin.training.linear_task import Hyperplanes, LinearTask
from widemargin.training.routes import group_count

# Smaller problems spend their time in Python, where threads only wait for each other.
_LEAST_CONCURRENT_WORK = 3e5
_LEAST_GROUPED = 4  # Fewer problems are better left one to a thread.
_LEAST_NARROWED = 10_000  # Columns.


@dataclass(frozen=True)
class LocalRows:
    X: Matrix
    y: Array
    """The targets, or each row's place among the classes."""
    weights: Vector
    keeps_alpha: bool
    refuse_faults: Callable[[], object] | None = None
    """Given if X has yet to be checked for NaN and infinity. It is called unless the features rule them out."""

    @cached_property
    def class_totals(self) -> Vector:
        return np.bincount(self.y, self.weights).astype(np.float64, copy=False)

    def blank(self, count: int) -> Hyperplanes:
        size, width = self.X.shape
        scaled_alpha = np.zeros((count, size)) if self.keeps_alpha else None
        return Hyperplanes(np.zeros((count, width), order="F"), np.zeros(count), scaled_alpha)

    def solve(self, tasks: Sequence[LinearTask], job: Job, warm: Hyperplanes | None, out: Hyperplanes) -> list[Report]:
        if (columns := _few_used_columns(self.X)) is not None:
            return self._solve_on(columns, tasks, job, warm, out)
        options = tasks[0].options
        features, rows = self._features(tasks[0], job)
        y, weights = self.y[rows], self.weights[rows]
        if warm and warm.scaled_alpha is not None and warm.scaled_alpha.shape != (len(warm.weights), len(self.y)):
            warm = replace(warm, scaled_alpha=None)  # They belong to other rows.

        def pose(task: LinearTask) -> linear.AnyProblem:
            return task.problem(y, task.costs(y, weights))

        def finish(task: LinearTask, problem: linear.AnyProblem, answer: tuple[Point, Report]) -> Report:
            point, report = answer
            _record(features, point, out, task.planes, rows)
            if isinstance(problem, LinearProblem) and may_be_constant(report):
                return _noting_degeneracy(features, problem, point, report, options.fit_intercept)
            return report

        def fit(group: Sequence[LinearTask]) -> list[Report]:
            problems = [pose(task) for task in group]
            if len(tasks) > 1 and warm is None and job.overdue():
                return [_never_begun(float(problem.cost.sum())) for problem in problems]
            posed = [
                (problem, None if warm is None else _start(features, problem, warm, task.planes, rows))
                for task, problem in zip(group, problems, strict=True)
            ]
            limits = Tolerance(options.tol), options.max_iter, job.part(len(group) / len(tasks))
            answers = linear.solve_together(features, posed, *limits, options.thresholds)
            return list(map(finish, group, problems, answers))

        if (count := len(tasks)) >= _LEAST_GROUPED:
            count = group_count(pose(tasks[0]).summary(features), count, options.thresholds)
        groups = [tasks[len(tasks) * number // count : len(tasks) * (number + 1) // count] for number in range(count)]
        lanes = 1 if len(groups[0]) * features.size * features.row_work < _LEAST_CONCURRENT_WORK else None
        return list(chain.from_iterable(job.threads.side_by_side(fit, groups, lanes)))

    def _solve_on(
        self, columns: Indices, tasks: Sequence[LinearTask], job: Job, warm: Hyperplanes | None, out: Hyperplanes
    ) -> list[Report]:
        """The other columns are empty, so their weights stay at zero."""
        narrow = replace(self, X=select_columns(self.X, columns))
        found = replace(out, weights=np.zeros((len(out.weights), len(columns)), order="F"))
        reports = narrow.solve(tasks, job, warm and replace(warm, weights=warm.weights[:, columns]), found)
        out.weights[:, columns] = found.weights
        return reports

    def _features(self, task: LinearTask, job: Job) -> tuple[Features, Indices | slice]:
        """The rows that have a cost, and where each is among all the rows."""
        has_cost = task.costs(self.y, self.weights) > 0
        places = None if has_cost.all() else np.flatnonzero(has_cost)
        with np.errstate(all="ignore"):
            features = prepare(self.X, job.threads, task.options.constant, task.options.free_intercept, places)
            is_clean = places is None and is_finite(features)
        if self.refuse_faults and not is_clean:
            self.refuse_faults()
        if (order := by_length(features)) is not None:
            features, places = features.restrict(order), order if places is None else places[order]
        return features, slice(None) if places is None else places


def _few_used_columns(X: Matrix) -> Indices | None:
    """The columns of sparse rows that hold anything, if the empty ones would take most of the time."""
    if not sparse.issparse(X) or not 0 < X.nnz < X.shape[1] / 2 or X.shape[1] < _LEAST_NARROWED:
        return None
    return stored_columns(X)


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
