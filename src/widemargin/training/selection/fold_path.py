"""Many C problems on one class pair's rows: every fold at every setting, each started from the nearest one solved."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from widemargin.operators.blocks import combine
from widemargin.operators.kernel.gram import SOLVER_BYTES
from widemargin.operators.kernel.shared_gram import serves_one_thread
from widemargin.operators.protocol import ROUNDING
from widemargin.runtime.arrays import Array, Indices, Vector, frozen
from widemargin.solvers.kernel.in_memory import LIKELY_ERROR, Accuracy
from widemargin.solvers.kernel.path import Problems, solve_path
from widemargin.solvers.kernel.problem import Kind, Problem, signed_bounds
from widemargin.solvers.kernel.products import Scores
from widemargin.solvers.kernel.starts import make_feasible
from widemargin.solvers.report import Report
from widemargin.solvers.stopping import StepBudget
from widemargin.training.binary_model import binary_model
from widemargin.training.routes import shares_gram
from widemargin.training.runner import solve
from widemargin.training.task import BinaryModel, BinaryTask


@dataclass(frozen=True)
class ParameterPath:
    """The settings, in the order in which each makes a good start for the next."""

    costs: Vector
    epsilons: Vector | None = None
    """None for classification."""
    fit_intercept: bool = True


class Seed(NamedTuple):
    """A model of all of a task's rows."""

    beta: Vector
    scores: Vector | None
    """Σ beta·K at each row, if it is known."""


@dataclass(frozen=True)
class FoldModels:
    """The models of some folds, the settings of one fold after another."""

    beta: Array
    """Shaped (models, the task's rows)."""
    intercepts: Vector
    coefs: dict[int, Vector]
    """Each model's w, for dense linear data."""
    unfinished: list[Report]
    sums: Array | None
    """Σ beta·K, shaped like `beta`, where the folds shared a Gram matrix."""

    def scores(self, task: BinaryTask, model: int, places: Indices) -> Vector:
        """One model's scores on some of the task's rows."""
        if self.sums is not None:
            sums = self.sums[model, places]
        elif model in self.coefs:
            sums = task.data.handle.take(task.rows[places]) @ self.coefs[model]
        else:
            kernel, (row_scales, scales) = task.kernel, task.kernel.rounding_scales()
            error = ROUNDING[4] * np.linalg.norm(self.beta[model] * scales[task.rows]) * row_scales[task.rows].max()
            kernel = kernel if error <= task.data.settings.aim else kernel.in_float64()
            sums = Scores(kernel, task.rows[places], False)(task.rows, self.beta[model])
        return sums + self.intercepts[model]  # type: ignore[no-any-return]


def fit_fold_path(task: BinaryTask, weights: Array, path: ParameterPath, seed: Seed | None = None) -> FoldModels:
    """`weights` has a row for each fold. Each fold starts from `seed`."""
    task.job.abandon_if_overdue()
    solver = _FoldSolver(task, path, len(weights) * len(path.costs))
    if seed is not None:
        solver.start_from(seed)
    elif solver.gram is None and len(weights) > 2:  # One cold start in place of one for each fold.
        solver.start_from_all_rows()
    # Small problems go faster in one call for all the folds than on several threads.
    together = solver.gram is not None and len(task.rows) <= task.data.thresholds.short_path_variables
    groups = [range(len(weights))] if together else [range(fold, fold + 1) for fold in range(len(weights))]
    at_most = 1 if serves_one_thread(task.kernel) else None
    parts = task.job.threads.side_by_side(lambda folds: solver.fit(weights, folds), groups, at_most)
    return parts[0] if len(parts) == 1 else _joined(parts)


def _joined(parts: Sequence[FoldModels]) -> FoldModels:
    beta = np.concatenate([part.beta for part in parts])
    intercepts = np.concatenate([part.intercepts for part in parts])
    coefs = {model: coef for part in parts for model, coef in part.coefs.items()}
    sums = [part.sums for part in parts if part.sums is not None]
    unfinished = [report for part in parts for report in part.unfinished]
    return FoldModels(beta, intercepts, coefs, unfinished, np.concatenate(sums) if sums else None)


class _FoldSolver:
    def __init__(self, task: BinaryTask, path: ParameterPath, models: int) -> None:
        self._task, self._path, self._copies = task, path, 1 if path.epsilons is None else 2
        self._rows, self._targets = np.tile(task.rows, self._copies), np.tile(task.targets, self._copies)
        self._signs = task.targets if path.epsilons is None else np.repeat([1.0, -1.0], len(task.rows))
        self._kind: Kind = "classification" if path.epsilons is None else "regression"
        self._linear_kernel, size = task.data.choice.kernel == "linear", len(self._rows)
        # Small data gets the accuracy of a small fit, so that weights and repeated rows agree to many digits.
        settings = task.data.settings
        kernel = task.kernel.in_float64() if settings.polish else task.kernel
        has_room = size**2 * kernel.dtype.itemsize <= max(task.data.cache_bytes / 16, SOLVER_BYTES)
        pays = shares_gram(size, models, self._linear_kernel, task.data.thresholds)
        self.gram = kernel.block(self._rows) if size and path.fit_intercept and has_room and pays else None
        row_scales, self._scales = (scales[self._rows] for scales in kernel.rounding_scales())
        noise = LIKELY_ERROR * ROUNDING[kernel.dtype.itemsize] * float(row_scales.sum()) / max(size, 1)
        self._accuracy = Accuracy(settings.tol, settings.aim, noise)
        self._seed = np.zeros((2, size))

    def start_from(self, seed: Seed) -> None:
        self._seed[0] = seed.beta
        if seed.scores is not None and self.gram is None:
            self._seed[1] = seed.scores
        elif not self._linear_kernel:
            self._seed[1] = self._scores_of(self._seed[0], np.arange(len(self._rows)))

    def start_from_all_rows(self) -> None:
        problems = self._pose(self._task.weights[None])
        self._solve_one(problems, 1)
        self._seed = np.array([problems.beta[1], problems.scores[1]])

    def fit(self, weights: Array, folds: range) -> FoldModels:
        problems, first = self._pose(weights[folds.start : folds.stop]), folds.start * len(self._path.costs)
        coefs, unfinished, k, count = {}, [], 1, len(self._task.rows)
        settings = self._task.data.settings
        while k < len(problems.starts):
            self._task.job.abandon_if_overdue()
            steps, nearly_solved = 0, False
            if self.gram is not None and not self._task.job.out_of_time():
                k, steps, nearly_solved = solve_path(
                    self.gram, self._scales, problems, self._accuracy, settings.most_steps, bool(settings.shrinking), k
                )
                if k == len(problems.starts):
                    break
                problems.starts[k] = k  # The general solver goes on from where the path stopped.
            if fitted := self._solve_one(problems, k, steps, nearly_solved):
                if fitted.coef is not None and not self._task.data.handle.is_sparse:
                    coefs[first + k - 1] = fitted.coef
                if fitted.report.status != "converged":
                    unfinished.append(fitted.report)
            k += 1
        beta = problems.beta[1:] if self._copies == 1 else problems.beta[1:, :count] + problems.beta[1:, count:]
        sums = None if self.gram is None else problems.scores[1:, :count]
        return FoldModels(beta, problems.intercepts[1:], coefs, unfinished, sums)

    def _pose(self, weights: Array) -> Problems:
        costs, epsilons, size = self._path.costs, self._path.epsilons, len(self._rows)
        total = 1 + len(weights) * len(costs)
        limits, linear, beta, scores = np.zeros((4, total, size))
        limits[1:] = (np.tile(weights, self._copies)[:, None] * costs[:, None]).reshape(total - 1, size)
        linear[1:] = self._targets
        if epsilons is not None:
            linear[1:] -= np.tile(epsilons, len(weights))[:, None] * self._signs
        starts = np.arange(-1, total - 1)
        starts[1 :: len(costs)] = 0
        beta[0], scores[0] = self._seed
        return Problems(linear, *signed_bounds(self._signs, limits), starts, beta, scores, np.zeros(total))

    def _scores_of(self, beta: Vector, variables: Indices) -> Vector:
        if self.gram is None:
            return Scores(self._task.kernel, self._rows[variables], self._copies == 2)(self._rows, beta)
        moved = beta.nonzero()[0]
        return combine(frozen(self.gram), moved, beta[moved], variables, self._task.job.threads)

    def _solve_one(
        self, problems: Problems, k: int, steps_taken: int = 0, nearly_solved: bool = False
    ) -> BinaryModel | None:
        """Solve problem k by the general solver. If its fold lacks a class, the other always wins and there is none."""
        linear, lower, upper, task = problems.linear[k], problems.lower[k], problems.upper[k], self._task
        near, near_scores = problems.beta[problems.starts[k]].copy(), problems.scores[problems.starts[k]].copy()
        problems.beta[k], problems.scores[k], problems.intercepts[k] = 0, 0, float(upper.any()) - float(lower.any())
        if not (upper.any() and lower.any()):
            return None
        used, start, known = (upper > lower).nonzero()[0], near.copy(), None
        scale = make_feasible(start, lower, upper, int(self._path.fit_intercept), (0.0, 0.0))
        if start.any() and not self._linear_kernel and task.kernel.dtype == np.float32:
            change = np.where(np.abs(start - scale * near) > 1e-11 * np.abs(start), start - scale * near, 0.0)
            known = scale * near_scores[used] + self._scores_of(change, used)
        own = used[: len(used) // self._copies]
        steps = StepBudget(task.data.settings.max_iter)
        steps.spend(steps_taken, ())
        task = replace(task, rows=task.rows[own], targets=task.targets[own], job=task.job.part(0.0), steps=steps)
        arrays = self._rows[used], linear[used], lower[used], upper[used], start[used]
        problem = Problem(*arrays, self._kind, groups=1 if self._path.fit_intercept else 0, start_scores=known)
        solution = solve(task, problem, nearly_solved)
        problems.beta[k, used], problems.scores[k, used] = solution.beta, linear[used] - solution.gradient
        if self.gram is not None:  # The path keeps the held-out rows' scores too.
            problems.scores[k] = self._scores_of(problems.beta[k], np.arange(len(self._rows)))
        fitted = binary_model(task, solution, upper[own] - lower[own], solution.multipliers[0])
        problems.intercepts[k] = fitted.intercept
        return fitted
