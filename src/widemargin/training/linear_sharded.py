"""Linear models on a cluster. Each shard poses the problem for its own rows, and one solver sums over them."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from scipy import sparse

from widemargin.operators.cluster.rows import ShardedRows
from widemargin.operators.cluster.shard import Shard
from widemargin.operators.features.products import Features
from widemargin.operators.features.storage import prepare, typical_centre
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.job import Job
from widemargin.solvers.linear import sharded, sharded_lasso, sharded_multiclass
from widemargin.solvers.linear.problem import Goal, LinearProblem, SolverState
from widemargin.solvers.linear.sharded import ShardedFeatures, hold
from widemargin.solvers.report import Report
from widemargin.training.linear import from_sample, new_search
from widemargin.training.multiclass.one_vs_rest import (
    Hyperplanes,
    Options,
    assemble_classes,
    never_predict,
    present_classes,
)


@dataclass(frozen=True)
class _Recipe:
    """How a shard's columns become one problem."""

    options: Options
    C: float
    epsilon: float = 0.0
    classes: Array | None = None
    """None in regression."""
    factors: Vector | None = None
    """On each class's costs."""
    label: int = 0
    """The class against the rest."""
    joint: Array | None = None
    """For Crammer and Singer's problem, which classes take part. The targets are then places among those."""

    @property
    def method(self) -> tuple[Callable[[Features, LinearProblem], Any], Callable[..., None]]:
        """What a block keeps, and the solver that sums over the blocks."""
        if self.joint is not None:
            count = int(self.joint.sum())
            return partial(sharded_multiclass.JointPart, count), partial(sharded_multiclass.solve, count)
        return (sharded_lasso.LassoPart, sharded_lasso.solve) if self.options.l1 else (sharded.Part, sharded.solve)

    def costs_and_targets(self, shard: Shard) -> tuple[Vector, Vector]:
        y, costs = shard.columns["y"], weights_of(shard)
        costs *= self.C
        if self.classes is None or self.factors is None:
            return costs, y.astype(np.float64)
        if (self.factors != 1).any():
            costs *= self.factors[self.classes.searchsorted(y)]
        if self.joint is not None:
            return costs, (np.cumsum(self.joint) - 1.0)[self.classes.searchsorted(y)]
        return costs, np.where(y == self.classes[self.label], 1.0, -1.0)


def weights_of(shard: Shard) -> Vector:
    given = shard.columns.get("sample_weight")
    return np.ones(shard.size) if given is None else np.maximum(given.astype(np.float64), 0.0)


def fit_regression(
    X: ShardedRows, C: float, epsilon: float, options: Options, job: Job, warm: Hyperplanes | None
) -> tuple[Hyperplanes, Report]:
    weights, intercept, report = _solve(X, _Recipe(options, C, epsilon), job, _planes(warm, 0))
    return Hyperplanes(weights[None], intercept[None], None), report


def fit_one_against_rest(
    X: ShardedRows,
    classes: Array,
    totals: Vector,
    C: float,
    class_weights: Vector,
    options: Options,
    job: Job,
    warm: Hyperplanes | None,
) -> tuple[Hyperplanes, Report]:
    """`totals` is each class's sum of sample weights."""
    began, binary, places = time.perf_counter(), len(classes) == 2, np.arange(len(classes))
    present, count = present_classes(places, totals, class_weights), 1 if binary else len(classes)
    planes, reports = Hyperplanes(np.zeros((count, X.shape[1])), np.zeros(count), None), {}
    labels = [1] if binary else np.flatnonzero(present).tolist()
    for label in labels:
        plane, factors = (0, class_weights) if binary else (label, np.where(places == label, class_weights, 1.0))
        recipe, part = _Recipe(options, C, 0.0, classes, factors, label), job.part(1 / len(labels))
        planes.weights[plane], planes.intercepts[plane], reports[label] = _solve(X, recipe, part, _planes(warm, plane))
    return planes, assemble_classes(planes, reports, present, began)


def fit_crammer_singer(
    X: ShardedRows,
    classes: Array,
    totals: Vector,
    C: float,
    class_weights: Vector,
    options: Options,
    job: Job,
    warm: Hyperplanes | None,
) -> tuple[Hyperplanes, Report]:
    """A hyperplane for each class; with two classes, their difference."""
    present, binary = present_classes(np.arange(len(classes)), totals, class_weights), len(classes) == 2
    if warm is not None and binary:
        warm = Hyperplanes(warm.weights * [[-0.5], [0.5]], warm.intercepts * [-0.5, 0.5], None)
    recipe = _Recipe(options, C, 0.0, classes, class_weights, joint=present)
    weights, intercepts, report = _solve(X, recipe, job, _planes(warm, present))
    if binary:
        return Hyperplanes(np.diff(weights, axis=0), np.diff(intercepts), None), report
    planes = Hyperplanes(np.zeros((len(classes), X.shape[1])), np.zeros(len(classes)), None)
    planes.weights[present], planes.intercepts[present] = weights, intercepts
    never_predict(planes, ~present)
    return planes, report


def _planes(planes: Hyperplanes | None, which: int | Array) -> tuple[Array, Array] | None:
    return None if planes is None else (planes.weights[which], planes.intercepts[which])


def _solve(X: ShardedRows, recipe: _Recipe, job: Job, warm: tuple[Array, Array] | None) -> tuple[Array, Array, Report]:
    """The shares are lost with a worker, so the solver then starts again from the best w so far."""
    options, regression = recipe.options, recipe.classes is None
    constant = options.constant
    searches: list[SolverState] = []
    frame: list[Any] = []

    def attempt() -> None:
        frame[:] = frame or _origin(X, recipe)
        centre, offset = frame
        posed = [each for each in X.ask_all(_pose, recipe, centre, offset, warm is None and not searches) if each]
        side = np.array([not regression], np.int8)
        like = LinearProblem(np.empty(0), np.empty(0), side, recipe.epsilon, options.squared, options.free_intercept)
        features, typical = ShardedFeatures.of(X, X.shape[1] + 1, like, (held for held, _ in posed))
        searches[:] = searches or [new_search(features, Goal(options.tol), typical.unit, options.max_iter, job)]
        search, starts = searches[0], [rough for _, rough in posed if rough is not None]
        if hasattr(search, "point"):
            starts, search.idle_rounds = [search.point.w], 0
        elif warm is not None:
            level = (warm[1] + warm[0] @ centre - offset) / (constant or np.inf)
            starts = [np.append(warm[0], level[..., None], axis=-1)]
        recipe.method[1](features, typical, search, np.mean(starts, axis=0) if starts else None)

    with np.errstate(all="ignore"):  # Overflow is caught where the objective is checked.
        X.surviving(attempt)
    (centre, offset), w = frame, searches[0].point.w
    return w[..., :-1], constant * w[..., -1] + offset - w[..., :-1] @ centre, searches[0].report()


def _origin(X: ShardedRows, recipe: _Recipe) -> list[Any]:
    """The centre of the rows and the level of the targets, which a free intercept lets all shards subtract."""
    if not recipe.options.free_intercept:
        return [np.zeros(X.shape[1]), 0.0]
    centres, lows, middles, highs = zip(*filter(None, X.ask_all(_typical, recipe)), strict=True)
    in_tube = max(highs) - min(lows) <= 2 * recipe.epsilon  # The start is then the answer.
    level = (min(lows) + max(highs)) / 2 if in_tube else np.median(middles)
    centre = np.zeros(X.shape[1]) if X.is_sparse else typical_centre(np.array(centres))
    return [centre, float(level)]


def _typical(shard: Shard, recipe: _Recipe) -> tuple[Vector | None, float, float, float] | None:
    weighted = "sample_weight" in shard.columns or (recipe.factors is not None and not recipe.factors.all())
    rows = np.flatnonzero(recipe.costs_and_targets(shard)[0] > 0) if weighted else range(shard.size)
    if not len(rows):
        return None
    sample = np.array(rows[:: 1 + len(rows) // 128])
    centre = None if sparse.issparse(shard.blocks[0]) else typical_centre(shard.take(sample))
    if recipe.classes is not None:
        return centre, 0.0, 0.0, 0.0
    targets = shard.columns["y"][rows if weighted else slice(None)].astype(np.float64)
    return centre, targets.min(), float(np.median(targets[:: 1 + len(rows) // 4096])), targets.max()


def _pose(
    shard: Shard, recipe: _Recipe, centre: Vector, offset: float, cold: bool
) -> tuple[Vector, Vector | None] | None:
    """Set up the shard's parts. Returns their sums, and a rough w from a sample if one is worth having."""
    options, (costs, targets), last = recipe.options, recipe.costs_and_targets(shard), shard.parts
    shard.parts, kept = [], costs > 0
    if not kept.any():
        return None
    if kept.all() and sum(part.features.size for part in last) == shard.size:
        blocks = [part.features for part in last]  # The next class has the same rows.
    else:
        blocks = [
            prepare(X, shard.threads, options.constant, False, None if some.all() else np.flatnonzero(some), centre)
            for X, some in zip(shard.blocks, np.split(kept, shard.ends[:-1]), strict=True)
            if some.any()
        ]
    if not kept.all():
        costs, targets = costs[kept], targets[kept]
    targets -= offset
    sides = np.zeros(len(costs), np.int8) if recipe.classes is None else np.sign(targets + 0.5).astype(np.int8)
    problem = LinearProblem(targets, costs, sides, recipe.epsilon, options.squared, options.free_intercept)
    held = hold(shard, blocks, problem, recipe.method[0])
    if recipe.joint is not None or options.l1 or not (cold and np.ptp(targets) and np.isfinite(held).all()):
        return held, None

    def sample(places: Indices) -> Features:
        X = shard.take(places if kept.all() else np.flatnonzero(kept)[places])
        return prepare(X, shard.threads, options.constant, False, None, centre)

    whole = _Sampled(len(costs), blocks[0].width, blocks[0].row_work, blocks[0].outer_work, sample)
    start = from_sample(cast(Features, whole), problem, Job(shard.threads))
    return held, None if start is None else start.w


class _Sampled(NamedTuple):
    """All of a shard's blocks, as `from_sample` sees them."""

    size: int
    width: int
    row_work: float
    outer_work: float
    restrict: Callable[[Indices], Features]
