"""Linear models on a cluster. Each shard poses the problem for its own rows, and one Newton solver sums over them."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
from scipy import sparse

from widemargin.operators.cluster.rows import ShardedRows
from widemargin.operators.cluster.shard import Shard
from widemargin.operators.feature_storage import prepare, typical_centre
from widemargin.operators.features import Features
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.job import Job
from widemargin.solvers.linear.newton import solve_by_newton
from widemargin.solvers.linear.problem import Goal, LinearProblem, Point, Search
from widemargin.solvers.linear.sharded import ON_SHARDS, ShardedFeatures, hold
from widemargin.solvers.report import Report
from widemargin.training.linear import from_sample, new_search
from widemargin.training.linear_models import Hyperplanes, Options, assemble_classes, present_classes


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

    def costs_and_targets(self, shard: Shard) -> tuple[Vector, Vector]:
        y, costs = shard.columns["y"], weights_of(shard)
        costs *= self.C
        if self.classes is None or self.factors is None:
            return costs, y.astype(np.float64)
        if (self.factors != 1).any():
            costs *= self.factors[self.classes.searchsorted(y)]
        return costs, np.where(y == self.classes[self.label], 1.0, -1.0)


def weights_of(shard: Shard) -> Vector:
    given = shard.columns.get("sample_weight")
    return np.ones(shard.size) if given is None else np.maximum(given.astype(np.float64), 0.0)


def fit_regression(
    X: ShardedRows, C: float, epsilon: float, options: Options, job: Job, warm: Hyperplanes | None
) -> tuple[Hyperplanes, Report]:
    weights, intercept, report = _solve(X, _Recipe(options, C, epsilon), job, warm, 0)
    return Hyperplanes(weights[None], np.array([intercept]), None), report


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
        planes.weights[plane], planes.intercepts[plane], reports[label] = _solve(X, recipe, part, warm, plane)
    return planes, assemble_classes(planes, reports, present, began)


def _solve(
    X: ShardedRows, recipe: _Recipe, job: Job, warm: Hyperplanes | None, plane: int
) -> tuple[Vector, float, Report]:
    """The shares are lost with a worker, so the solver then starts again from the best w so far."""
    options, regression = recipe.options, recipe.classes is None
    constant = options.constant
    searches: list[Search] = []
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
            level = warm.intercepts[plane] + centre @ warm.weights[plane] - offset
            starts = [np.append(warm.weights[plane], level / constant if constant else 0.0)]
        start = Point(np.mean(starts, axis=0), np.empty(0)) if starts else None
        solve_by_newton(features, typical, search, start, ON_SHARDS)

    with np.errstate(all="ignore"):  # Overflow is caught where the objective is checked.
        X.surviving(attempt)
    (centre, offset), w = frame, searches[0].point.w
    return w[:-1], float(constant * w[-1] + offset - centre @ w[:-1]), searches[0].report()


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
    if kept.all() and sum(part.duals.features.size for part in last) == shard.size:
        blocks = [part.duals.features for part in last]  # The next class has the same rows.
    else:
        blocks = [
            prepare(X, shard.threads, options.constant, False, None if some.all() else np.flatnonzero(some), centre)
            for X, some in zip(shard.blocks, np.split(kept, shard.ends[:-1]), strict=True)
            if some.any()
        ]
    if not kept.all():
        costs, targets = costs[kept], targets[kept]
    targets -= offset
    sides = np.zeros(len(costs), np.int8) if recipe.classes is None else targets.astype(np.int8)
    problem = LinearProblem(targets, costs, sides, recipe.epsilon, options.squared, options.free_intercept)
    held = hold(shard, blocks, problem)
    if not (cold and np.ptp(targets) and np.isfinite(held).all()):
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
