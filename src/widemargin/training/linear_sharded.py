"""The `LinearRows` of a fit on a cluster. Each shard poses the problem for its own rows, as one part for each block."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from widemargin.operators.cluster.parts import ShardedParts
from widemargin.operators.cluster.rows import ShardedRows
from widemargin.operators.cluster.shard import Shard
from widemargin.operators.features.products import Features, from_model, to_model
from widemargin.operators.features.storage import prepare, typical_centre
from widemargin.operators.parts import Range, total
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.job import Job
from widemargin.runtime.sizes import CENTRE_SAMPLE
from widemargin.solvers.constant import may_be_constant
from widemargin.solvers.linear.degeneracy import is_degenerate, target_sums
from widemargin.solvers.linear.problem import LinearProblem
from widemargin.solvers.linear.state import NO_ALPHA, Point, SolverState, Tolerance
from widemargin.solvers.linear.summary import Summary
from widemargin.solvers.report import Report
from widemargin.training.linear import AnyProblem, fit_sample, new_state, part_of, run_routes, target_level
from widemargin.training.linear_task import Hyperplanes, LinearTask
from widemargin.training.routes import choose_linear, sample_rows
from widemargin.training.thresholds import Thresholds

_LEVEL_ROWS = 4096


@dataclass(frozen=True)
class RowsOnCluster:
    X: ShardedRows
    classes: Array | None
    """None in regression."""
    class_totals: Vector
    common_weight: float
    """A factor on the sample weights that the shards hold."""

    def blank(self, count: int) -> Hyperplanes:
        return Hyperplanes(np.zeros((count, self.X.shape[1])), np.zeros(count), None)

    def solve(self, tasks: Sequence[LinearTask], job: Job, warm: Hyperplanes | None, out: Hyperplanes) -> list[Report]:
        reports = []
        for task in tasks:
            task = replace(task, options=replace(task.options, C=task.options.C * self.common_weight))
            fit = _Fit(self.X, _Source(task, self.classes), job.part(1 / len(tasks)), warm, out)
            with np.errstate(all="ignore"):  # Overflow is caught where the objective is checked.
                reports.append(self.X.retrying(fit.attempt))
        return reports


def solve_on_shards(
    X: ShardedRows, summary: Summary, state: SolverState, thresholds: Thresholds, start: Array | None
) -> None:
    """Solve the problem whose parts the shards hold, from that w."""
    routes = choose_linear(summary, thresholds, local=False, warm=start is not None)
    run_routes(routes, ShardedParts(X), summary, state, thresholds, None if start is None else Point(start, NO_ALPHA))


def hold(shard: Shard, blocks: Sequence[Features], problem: AnyProblem) -> Summary:
    """Give each block its rows of the problem, as a part."""
    spans = pairwise(accumulate((block.size for block in blocks), initial=0))
    shard.parts = [part_of(block, problem.take(slice(*span))) for block, span in zip(blocks, spans, strict=True)]
    summary: Summary = total(part.problem.summary(part.features) for part in shard.parts)
    return summary


def weights_of(shard: Shard) -> Vector:
    given = shard.columns.get("sample_weight")
    return np.ones(shard.size) if given is None else np.maximum(given.astype(np.float64), 0.0)


class _Source(NamedTuple):
    """How a shard's columns become one problem."""

    task: LinearTask
    classes: Array | None

    def y_and_costs(self, shard: Shard) -> tuple[Array, Vector]:
        y = shard.columns["y"]
        y = y.astype(np.float64) if self.classes is None else self.classes.searchsorted(y)
        return y, self.task.costs(y, weights_of(shard))


class _Origin(NamedTuple):
    """What a free intercept lets all the shards subtract from their rows and their targets."""

    centre: Vector
    level: float


class _Posed(NamedTuple):
    """What a shard says of its problem."""

    summary: Summary
    target_sums: tuple[Range, Vector] | None
    sample_fit: tuple[Point, int] | None


class _Fit:
    """The dual variables are lost with a worker, so each attempt goes on from the best w so far."""

    def __init__(self, X: ShardedRows, source: _Source, job: Job, warm: Hyperplanes | None, out: Hyperplanes) -> None:
        self._X, self._source, self._job = X, source, job
        self._warm, self._out = warm, out
        self._origin: _Origin | None = None
        self._state: SolverState | None = None

    def attempt(self) -> Report:
        X, task = self._X, self._source.task
        options = task.options
        origin = self._origin = self._origin or _find_origin(X, self._source)
        cold = self._warm is None and self._state is None
        posed = [each for each in X.ask_all(_pose, self._source, origin, cold) if each is not None]
        summary = total(each.summary for each in posed)
        state = self._state = self._state or new_state(summary, Tolerance(options.tol), options.max_iter, self._job)
        solve_on_shards(X, summary, state, options.thresholds, self._start(state, origin, posed))

        w, report = state.point.w, state.report()
        weights, intercepts = to_model(w, origin.centre, options.constant)
        self._out.weights[task.planes], self._out.intercepts[task.planes] = weights, intercepts + origin.level
        if summary.form.kind == "crammer_singer" or not may_be_constant(report):
            return report

        def targets() -> tuple[Range, Vector]:
            sums: tuple[Range, Vector] = total(each.target_sums for each in posed)
            return sums

        degenerate = is_degenerate(ShardedParts(X), summary.form, targets, w, report.loss, options.fit_intercept)
        return replace(report, degenerate=degenerate)

    def _start(self, state: SolverState, origin: _Origin, posed: Sequence[_Posed]) -> Array | None:
        if state.has_point:
            return state.point.w
        task, warm = self._source.task, self._warm
        if warm is not None:
            intercepts = warm.intercepts[task.planes] - origin.level
            return from_model(warm.weights[task.planes], intercepts, origin.centre, task.options.constant)
        sample_fits = [each.sample_fit for each in posed if each.sample_fit is not None]
        if not sample_fits:
            return None
        state.take_route("sample")
        state.spend(max(steps for _, steps in sample_fits))  # The shards took theirs side by side.
        mean: Array = np.mean([point.w for point, _ in sample_fits], axis=0)
        return mean


def _find_origin(X: ShardedRows, source: _Source) -> _Origin:
    if not source.task.options.free_intercept:
        return _Origin(np.zeros(X.shape[1]), 0.0)
    centres, targets = zip(*filter(None, X.ask_all(_typical, source)), strict=True)
    centre = np.zeros(X.shape[1]) if X.is_sparse else typical_centre(np.array(centres))
    return _Origin(centre, target_level(np.concatenate(targets), source.task.epsilon))


def _typical(shard: Shard, source: _Source) -> tuple[Vector | None, Vector] | None:
    """Among the rows with a cost: their centre, and the least, a middle and the greatest target."""
    factors = source.task.class_factors
    all_count = "sample_weight" not in shard.columns and (factors is None or factors.all())
    rows = range(shard.size) if all_count else np.flatnonzero(source.y_and_costs(shard)[1] > 0)
    if not len(rows):
        return None
    sample = np.array(rows[:: 1 + len(rows) // CENTRE_SAMPLE])
    centre = None if sparse.issparse(shard.blocks[0]) else typical_centre(shard.take(sample))
    if source.classes is not None:
        return centre, np.zeros(1)
    targets = shard.columns["y"][slice(None) if all_count else rows].astype(np.float64)
    return centre, np.array([targets.min(), np.median(targets[:: 1 + len(rows) // _LEVEL_ROWS]), targets.max()])


def _pose(shard: Shard, source: _Source, origin: _Origin, cold: bool) -> _Posed | None:
    """Set up the shard's parts, unless none of its rows has a cost."""
    options = source.task.options
    y, costs = source.y_and_costs(shard)
    has_cost = costs > 0
    blocks = _blocks(shard, has_cost, options.constant, origin.centre)
    shard.parts = []
    if not blocks:
        return None
    if not has_cost.all():
        y, costs = y[has_cost], costs[has_cost]
    problem = source.task.problem(y - origin.level if origin.level else y, costs)
    summary = hold(shard, blocks, problem)
    if not isinstance(problem, LinearProblem):
        return _Posed(summary, None, None)

    def take(places: Indices) -> Features:
        X = shard.take(places if has_cost.all() else np.flatnonzero(has_cost)[places])
        return prepare(X, shard.threads, options.constant, False, None, origin.centre)

    targets = total(target_sums(part) for part in shard.parts)
    rows = sample_rows(summary, options.thresholds) if cold and not problem.l1 else 0
    if not (rows and np.ptp(problem.target) and np.isfinite(summary.scaled_C)):
        return _Posed(summary, targets, None)
    job = Job(shard.threads)
    return _Posed(summary, targets, fit_sample(take, problem, summary, rows, options.max_iter, job, options.thresholds))


def _blocks(shard: Shard, has_cost: Array, constant: float, centre: Vector) -> list[Features]:
    if has_cost.all() and sum(part.features.size for part in shard.parts) == shard.size:
        return [part.features for part in shard.parts]  # The next class has the same rows.
    return [
        prepare(X, shard.threads, constant, False, None if kept.all() else np.flatnonzero(kept), centre)
        for X, kept in zip(shard.blocks, np.split(has_cost, shard.ends[:-1]), strict=True)
        if kept.any()
    ]
