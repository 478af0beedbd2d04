"""Many C problems on one class pair's rows: every fold at every setting, each started from its nearest relative."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from widemargin.operators.blocks import combine
from widemargin.operators.cluster.rows import holds_sparse
from widemargin.operators.kernel.cache import CachedKernel
from widemargin.operators.protocol import ROUNDING
from widemargin.runtime.arrays import Array, Indices, Vector, frozen
from widemargin.solvers.kernel import refinement
from widemargin.solvers.kernel.path import MOST_VARIABLES, solve_series
from widemargin.solvers.kernel.problem import Problem
from widemargin.solvers.kernel.products import Scores
from widemargin.solvers.kernel.starts import make_feasible
from widemargin.solvers.report import Report
from widemargin.solvers.stopping import POLISH, SMALL
from widemargin.training.binary_model import binary_model
from widemargin.training.routes import solve
from widemargin.training.task import BinaryModel, BinaryTask

_ONE_BURST_UP_TO = 1500  # Rows. Smaller problems go faster in one call for all folds than on several threads.
_GRAM_FROM_MODELS = 10  # A larger problem's Gram matrix costs more than it saves with fewer models than this.
_GRAM_ALLOWANCE = 2**24  # Bytes that a Gram matrix may take whatever the cache size: one ordinary block's worth.


@dataclass(frozen=True)
class ParameterPath:
    """The settings, in the order in which each makes a good start for the next."""

    costs: Vector
    epsilons: Vector | None = None
    """None for classification."""
    fit_intercept: bool = True


@dataclass(frozen=True)
class FoldModels:
    """The models of some folds, the settings of one fold after another. Each entry is one model's coefficient."""

    models: Indices
    rows: Indices
    beta: Vector
    intercepts: Vector
    normals: dict[int, Vector]
    """By model, for dense linear data."""
    unfinished: list[Report]


def fit_family(task: BinaryTask, weights: Array, family: ParameterPath, seed: BinaryModel | None = None) -> FoldModels:
    """`weights` has a row for each fold. Each fold starts from `seed`, a model of all the task's rows."""
    task.job.abandon_if_overdue()
    solver = _FamilySolver(task, family, len(weights) * len(family.costs))
    if seed is not None:
        solver.start_from(seed)
    elif solver.gram is None and len(weights) > 2:  # One cold start in place of one for each fold.
        solver.start_from_all_rows()
    together = solver.gram is not None and len(task.rows) <= _ONE_BURST_UP_TO
    groups = [range(len(weights))] if together else [range(fold, fold + 1) for fold in range(len(weights))]
    # A cache serves one thread at a time.
    at_most = 1 if isinstance(task.kernel, CachedKernel) else None
    parts = task.job.threads.side_by_side(lambda folds: solver.fit(weights, folds), groups, at_most)
    return parts[0] if len(parts) == 1 else _joined(parts)


def _joined(parts: Sequence[FoldModels]) -> FoldModels:
    arrays = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("models", "rows", "beta", "intercepts")
    )
    models, rows, beta, intercepts = arrays
    normals = {model: normal for part in parts for model, normal in part.normals.items()}
    return FoldModels(models, rows, beta, intercepts, normals, [report for part in parts for report in part.unfinished])


@dataclass(frozen=True)
class _Series:
    """A row of each array for each problem. Row 0 is the seed."""

    linear: Array
    lower: Array
    upper: Array
    parents: Indices
    beta: Array
    scores: Array
    intercepts: Vector


class _FamilySolver:
    def __init__(self, task: BinaryTask, family: ParameterPath, models: int) -> None:
        self._task, self._family, self._copies = task, family, 1 if family.epsilons is None else 2
        self._rows, self._targets = np.tile(task.rows, self._copies), np.tile(task.targets, self._copies)
        self._signs = task.targets if family.epsilons is None else np.repeat([1.0, -1.0], len(task.rows))
        self._linear_kernel, size = task.data.choice.kernel == "linear", len(self._rows)
        # Small data gets the accuracy of a small fit, so that weights and repeated rows agree to many digits.
        small = task.data.distinct_rows <= SMALL
        self._tol = min(task.data.settings.tol, POLISH) if small else task.data.settings.tol
        kernel = task.kernel.in_float64() if small else task.kernel
        fits = size**2 * kernel.dtype.itemsize <= max(task.data.cache_bytes / 16, _GRAM_ALLOWANCE)
        pays = 0 < size <= (MOST_VARIABLES if models >= _GRAM_FROM_MODELS else _ONE_BURST_UP_TO)
        plain = family.fit_intercept and not self._linear_kernel and task.data.settings.max_iter is None
        self.gram = kernel.block(self._rows) if fits and pays and plain else None
        row_scales, self._scales = (scales[self._rows] for scales in kernel.rounding_scales())
        self._noise = ROUNDING[kernel.dtype.itemsize] * float(row_scales.sum()) / max(size, 1)
        self._seed = np.zeros((2, size))

    def start_from(self, seed: BinaryModel) -> None:
        self._seed[0, self._task.places_of(seed.rows)] = seed.beta
        if seed.scores is not None and self.gram is None:
            self._seed[1] = seed.scores
        elif not self._linear_kernel:
            self._seed[1] = self._scores_of(self._seed[0], np.arange(len(self._rows)))

    def start_from_all_rows(self) -> None:
        series = self._series(self._task.weights[None])
        self._solve_one(series, 1)
        self._seed = np.array([series.beta[1], series.scores[1]])

    def fit(self, weights: Array, folds: range) -> FoldModels:
        series, first = self._series(weights[folds.start : folds.stop]), folds.start * len(self._family.costs)
        normals, unfinished, k, count = {}, [], 1, len(self._task.rows)
        while k < len(series.parents):
            self._task.job.abandon_if_overdue()
            nearly = False
            if self.gram is not None and not self._task.job.out_of_time():
                arrays = series.linear, series.lower, series.upper, series.parents, series.beta, series.scores
                k = solve_series(self.gram, self._scales, self._noise, self._tol, *arrays, series.intercepts, k)
                if k == len(series.parents):
                    break
                # The full solver goes on from where the burst stopped.
                series.parents[k], nearly = k, math.isfinite(series.intercepts[k])
            if fitted := self._solve_one(series, k, nearly):
                if fitted.coef is not None and not holds_sparse(self._task.data.X):
                    normals[first + k - 1] = fitted.coef
                unfinished += [fitted.report] * (fitted.report.status != "converged")
            k += 1
        beta = series.beta[1:] if self._copies == 1 else series.beta[1:, :count] + series.beta[1:, count:]
        models, places = np.divmod(np.flatnonzero(beta != 0), max(count, 1))
        rows, intercepts = self._task.rows[places], series.intercepts[1:]
        return FoldModels(first + models, rows, beta[models, places], intercepts, normals, unfinished)

    def _series(self, weights: Array) -> _Series:
        costs, epsilons, size = self._family.costs, self._family.epsilons, len(self._rows)
        total = 1 + len(weights) * len(costs)
        bounds, linear, beta, scores = np.zeros((4, total, size))
        signed = np.tile(weights, self._copies) * self._signs
        bounds[1:] = (signed[:, None] * costs[:, None]).reshape(total - 1, size)
        linear[1:] = self._targets
        if epsilons is not None:
            linear[1:] -= np.tile(epsilons, len(weights))[:, None] * self._signs
        parents = np.arange(-1, total - 1)
        parents[1 :: len(costs)] = 0
        beta[0], scores[0] = self._seed
        return _Series(linear, np.minimum(bounds, 0), np.maximum(bounds, 0), parents, beta, scores, np.zeros(total))

    def _scores_of(self, beta: Vector, variables: Indices) -> Vector:
        if self.gram is None:
            return Scores(self._task.kernel, self._rows[variables], self._copies == 2)(self._rows, beta)
        moved = beta.nonzero()[0]
        return combine(frozen(self.gram), moved, beta[moved], variables, self._task.job.threads)

    def _solve_one(self, series: _Series, k: int, nearly_solved: bool = False) -> BinaryModel | None:
        """Solve problem k by the full solver. If its fold lacks a class, the other always wins and there is none."""
        linear, lower, upper, task = series.linear[k], series.lower[k], series.upper[k], self._task
        near, near_scores = series.beta[series.parents[k]].copy(), series.scores[series.parents[k]].copy()
        series.beta[k], series.scores[k], series.intercepts[k] = 0, 0, float(upper.any()) - float(lower.any())
        if not (upper.any() and lower.any()):
            return None
        used, start, known = (upper > lower).nonzero()[0], near.copy(), None
        scale = make_feasible(start, lower, upper, int(self._family.fit_intercept), (0.0, 0.0))
        if start.any() and not self._linear_kernel and task.kernel.dtype == np.float32:
            change = np.where(np.abs(start - scale * near) > 1e-11 * np.abs(start), start - scale * near, 0.0)
            known = scale * near_scores[used] + self._scores_of(change, used)
        own = used[: len(used) // self._copies]
        task = replace(task, rows=task.rows[own], targets=task.targets[own], job=task.job.part(0.0))
        arrays = self._rows[used], linear[used], lower[used], upper[used], start[used]
        problem = Problem(*arrays, groups=1 if self._family.fit_intercept else 0, start_scores=known)
        solution = (
            refinement.solve(task.kernel, problem, task.data.settings, task.job)
            if nearly_solved
            else solve(task, problem)
        )
        series.beta[k, used], series.scores[k, used] = solution.beta, linear[used] - solution.gradient
        if self.gram is not None:  # A burst keeps the held-out rows' scores too.
            series.scores[k] = self._scores_of(series.beta[k], np.arange(len(self._rows)))
        fitted = binary_model(task, solution, upper[own] - lower[own], solution.multipliers[0])
        series.intercepts[k] = fitted.intercept
        return fitted
