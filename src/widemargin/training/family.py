"""Many C problems on one class pair's rows: every fold at every setting, each started from its nearest relative."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from widemargin.operators.cache import CachedKernel
from widemargin.operators.kernel import ROUNDING
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.solvers.ladder import POLISH, SMALL
from widemargin.solvers.problem import Problem
from widemargin.solvers.report import Report
from widemargin.solvers.scores import Scores
from widemargin.solvers.series import MOST_VARIABLES, solve_series
from widemargin.solvers.starts import make_feasible
from widemargin.training.routes import machine, solve
from widemargin.training.task import Machine, Task

_ONE_BURST_UP_TO = 1000  # Rows. Smaller problems go faster in one call for all folds than on several threads.
_GRAM_ALLOWANCE = 2**24  # Bytes that a Gram matrix may take whatever the cache size: one ordinary block's worth.


@dataclass(frozen=True)
class Family:
    """The settings, in the order in which each makes a good start for the next."""

    costs: Vector
    epsilons: Vector | None = None
    """None for classification."""
    fit_intercept: bool = True


@dataclass(frozen=True)
class Relatives:
    """The models of some folds, the settings of one fold after another. Each entry is one model's coefficient."""

    models: Indices
    rows: Indices
    beta: Vector
    intercepts: Vector
    normals: dict[int, Vector]
    """By model, for dense linear data."""
    unfinished: list[Report]


def fit_family(task: Task, weights: Array, family: Family, seed: Machine | None = None) -> Relatives:
    """`weights` has a row for each fold. Each fold starts from `seed`, a model of all the task's rows."""
    solver = _FamilySolver(task, family, seed)
    together = solver.gram is not None and len(task.rows) <= _ONE_BURST_UP_TO
    groups = [range(len(weights))] if together else [range(fold, fold + 1) for fold in range(len(weights))]
    # A cache serves one thread at a time.
    at_most = 1 if isinstance(task.kernel, CachedKernel) and solver.gram is None else None
    parts = task.job.threads.side_by_side(lambda folds: solver.fit(weights, folds), groups, at_most)
    return parts[0] if len(parts) == 1 else _joined(parts)


def _joined(parts: Sequence[Relatives]) -> Relatives:
    arrays = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("models", "rows", "beta", "intercepts")
    )
    models, rows, beta, intercepts = arrays
    normals = {model: normal for part in parts for model, normal in part.normals.items()}
    return Relatives(models, rows, beta, intercepts, normals, [report for part in parts for report in part.unfinished])


class _FamilySolver:
    def __init__(self, task: Task, family: Family, seed: Machine | None) -> None:
        self._task, self._family, count = task, family, len(task.rows)
        self._copies = 1 if family.epsilons is None else 2
        self._rows, self._targets = np.tile(task.rows, self._copies), np.tile(task.targets, self._copies)
        self._signs = task.targets if family.epsilons is None else np.repeat([1.0, -1.0], count)
        self._linear_kernel = task.data.choice.kernel == "linear"
        # Small data gets the accuracy of a small fit, so that weights and repeated rows agree to many digits.
        small = task.data.distinct_rows <= SMALL
        self._tol = min(task.data.settings.tol, POLISH) if small else task.data.settings.tol
        kernel = task.kernel.in_float64() if small else task.kernel
        size = len(self._rows) ** 2 * kernel.dtype.itemsize
        resident = 0 < len(self._rows) <= MOST_VARIABLES and size <= max(task.data.cache_bytes / 16, _GRAM_ALLOWANCE)
        plain = family.fit_intercept and not self._linear_kernel and task.data.settings.max_iter is None
        self.gram = kernel.block(self._rows) if resident and plain else None
        if self.gram is not None:
            row_scales, self._scales = (scales[self._rows] for scales in kernel.rounding_scales())
            self._noise = ROUNDING[kernel.dtype.itemsize] * float(row_scales.sum()) / len(row_scales)
        self._seed = np.zeros((2, len(self._rows)))
        if seed is not None and len(seed.rows):
            order = task.rows.argsort()
            self._seed[0, order[task.rows.searchsorted(seed.rows, sorter=order)]] = seed.beta
            if self.gram is not None:
                support = self._seed[0].nonzero()[0]
                self._seed[1] = (self._seed[0, support] @ self.gram[support])[:count]
            elif not self._linear_kernel:
                self._seed[1] = Scores(kernel, task.rows, False)(seed.rows, seed.beta)

    def fit(self, weights: Array, folds: range) -> Relatives:
        """Row 0 of every array here is the seed; the folds' problems follow."""
        family, settings, count = self._family, len(self._family.costs), len(self._task.rows)
        total = 1 + len(folds) * settings
        bounds, linear = np.zeros((2, total, len(self._rows)))
        signed = np.tile(weights[folds.start : folds.stop], self._copies) * self._signs
        bounds[1:] = (signed[:, None] * family.costs[:, None]).reshape(total - 1, -1)
        linear[1:] = self._targets
        if family.epsilons is not None:
            linear[1:] -= np.tile(family.epsilons, len(folds))[:, None] * self._signs
        lower, upper, parents = np.minimum(bounds, 0), np.maximum(bounds, 0), np.arange(-1, total - 1)
        parents[1::settings] = 0
        (beta, scores), intercepts = np.zeros((2, total, len(self._rows))), np.zeros(total)
        beta[0], scores[0] = self._seed
        normals, unfinished, k = {}, [], 1
        while k < total:
            if self.gram is not None and not self._task.job.out_of_time():
                arrays = linear, lower, upper, parents, beta, scores, intercepts
                if (k := solve_series(self.gram, self._scales, self._noise, self._tol, *arrays, k)) == total:
                    break
                parents[k] = k
            fitted = self._solve_one(
                linear[k], lower[k], upper[k], beta[parents[k]], scores[parents[k]], beta[k], scores[k]
            )
            if isinstance(fitted, float):
                intercepts[k] = fitted
            else:
                intercepts[k] = fitted.intercept
                if fitted.normal is not None and not sparse.issparse(self._task.data.X):
                    normals[folds.start * settings + k - 1] = fitted.normal
                unfinished += [fitted.report] * (fitted.report.status != "converged")
            k += 1
        beta = beta[1:] if self._copies == 1 else beta[1:, :count] + beta[1:, count:]
        models, places = beta.nonzero()
        rows = self._task.rows[places]
        return Relatives(
            models + folds.start * settings, rows, beta[models, places], intercepts[1:], normals, unfinished
        )

    def _solve_one(
        self,
        linear: Vector,
        lower: Vector,
        upper: Vector,
        near: Vector,
        near_scores: Vector,
        beta: Vector,
        scores: Vector,
    ) -> Any:
        """Fill `beta` and `scores` by the full solver, and return the machine, or the intercept of a constant one."""
        task, used = self._task, (upper > lower).nonzero()[0]
        near, near_scores, groups = near.copy(), near_scores.copy(), int(self._family.fit_intercept)
        beta[:], scores[:] = 0, 0
        if not (upper.any() and lower.any()):  # This fold lacks one class, or both.
            return float(upper.any()) - float(lower.any())
        own = used[: len(used) // self._copies]
        task = replace(task, rows=task.rows[own], targets=task.targets[own], job=task.job.part(0.0))
        start = near.copy()
        scale = make_feasible(start, lower, upper, groups, (0.0, 0.0))
        known = None
        if start.any() and not self._linear_kernel and task.kernel.dtype == np.float32:
            change = np.where(np.abs(start - scale * near) > 1e-11 * np.abs(start), start - scale * near, 0.0)
            known = scale * near_scores[used] + Scores(task.kernel, self._rows[used], self._copies == 2)(
                self._rows, change
            )
        arrays = self._rows[used], linear[used], lower[used], upper[used], start[used]
        solution = solve(task, Problem(*arrays, groups=1 if groups else 0, start_scores=known))
        beta[used] = solution.beta
        if self.gram is not None:  # The next burst needs the held-out rows' scores too.
            scores[:] = (beta @ self.gram)[: len(beta)]
        else:
            scores[used] = linear[used] - solution.gradient
        return machine(task, solution, upper[own] - lower[own], solution.multipliers[0])
