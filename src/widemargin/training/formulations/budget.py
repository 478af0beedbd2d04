"""The widest margin whose total slack is within a budget B:  minimise ½‖w‖²  with  Σ weightᵢ·slackᵢ ≤ B.

The constraint's multiplier is the C of a soft margin. That model's total slack is continuous, piecewise linear and
never rises with C, so a bracketed search over warm-started fits finds it. For any C, the soft margin's dual
objective less C·B is a lower bound here.
"""

import math
import time
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq

from widemargin.runtime.arrays import Vector
from widemargin.runtime.sizes import SMALL
from widemargin.solvers.report import Report, Status
from widemargin.solvers.stopping import LEAST_RESOLVED_NORM, POLISH, is_narrow, is_settled, relative_gap
from widemargin.training.binary_model import binary_model
from widemargin.training.errors import PairError
from widemargin.training.formulations.hard_margin import HardMargin, NotSeparableError
from widemargin.training.formulations.separation import least_slack, scaled_alike
from widemargin.training.formulations.soft_margin import C_STRIDE, MOST_STRIDES, SoftMargin, first_C
from widemargin.training.runner import solve
from widemargin.training.task import BinaryModel, BinaryTask

# With a kernel, C·weight·K(x, x) past this leaves scores that float64 cannot resolve.
_LARGEST_SCALED_C = 1e9
_INTERPOLATING = ("rbf", "laplacian", "chi2")


@dataclass(frozen=True)
class BudgetModel(BinaryModel):
    budget: float = 0.0


@dataclass(frozen=True)
class SlackBudget:
    budget: float | None
    """None is midway through the solvable range."""
    fit_intercept: bool = True

    def fit(self, task: BinaryTask) -> BinaryModel:
        search = _PenaltySearch(task, self.fit_intercept)
        if self.budget == 0:
            return self._hard_margin(task, search)
        budget = search.midway() if self.budget is None else self.budget
        # A least slack that was cut short by a limit proves nothing.
        unbounded = budget >= search.most_slack * (1 - 1e-9) and (self.budget is not None or not task.limit)
        if unbounded or not search.reach(budget):
            raise PairError(
                f"budget={self.budget} has no solution for {{pair}}. {search.describe_range()}", task.classes
            )
        return search.answer(budget)

    def _hard_margin(self, task: BinaryTask, search: "_PenaltySearch") -> BinaryModel:
        try:
            fitted = HardMargin(self.fit_intercept).fit(task)
        except NotSeparableError as error:
            message = f"budget=0 is the hard margin, but no boundary separates {task.subject} (see .rows)."
            raise NotSeparableError(f"{message} {search.describe_range()}", error.rows) from None
        weights = np.bincount(task.rows, task.weights).astype(float)[fitted.rows]
        penalty = float((np.abs(fitted.beta) / weights).max())  # The least C that gives this model.
        return replace(fitted, limits=penalty * weights, penalty=penalty)


@dataclass(frozen=True)
class _Fit:
    C: float
    slack: float
    beta: Vector
    model: BinaryModel


class _PenaltySearch:
    """Soft margins of one task, each started from the nearest one before."""

    def __init__(self, task: BinaryTask, fit_intercept: bool) -> None:
        self._task, self._fit_intercept, self._began = task, fit_intercept, time.perf_counter()
        self._tol = self._inner_tol = task.data.settings.tol
        self._fits: list[_Fit] = []
        self._least: float | None = None
        total, positive = float(task.weights.sum()), float(task.weights[task.targets > 0].sum())
        self.most_slack = 2 * min(positive, total - positive) if fit_intercept else total
        """What w = 0 has."""
        self._linear, size = task.has_few_columns, task.kernel_size
        self._ceiling = math.inf if self._linear else _LARGEST_SCALED_C / (size * float(task.weights.mean()))
        self._first = first_C(task.weights, size)
        if task.guess is not None and task.guess.any():
            self._first = min(float(np.abs(task.guess / task.weights).max()), self._ceiling)

    def least_slack(self) -> float:
        """Exact for a hyperplane. For a kernel, what is left at the largest C that float64 resolves."""
        task = self._task
        if self._least is None and self._linear:
            features, _ = scaled_alike(task.data.X, task.rows, self._fit_intercept, task.job)
            self._least = least_slack(features, task.targets, task.weights, task)
        elif self._least is None:
            self._raise_C(0.0)
            least = min(fit.slack for fit in self._fits)
            self._least = least if least > self._inner_tol * task.weights.min() else 0.0
        # A range narrower than the least slack's own accuracy is empty.
        return self._least if self._least < self.most_slack * (1 - 1e-6) else self.most_slack

    def midway(self) -> float:
        task = self._task
        if task.data.choice.kernel in _INTERPOLATING and len(task.rows) > SMALL:
            # Only identical rows with opposite labels force any slack. That is far cheaper than the largest C.
            copies = task.data.row_hashes.first_copy[task.rows]
            sides = [np.bincount(copies, task.weights * (task.targets == sign)) for sign in (1, -1)]
            if self._raise_C(budget := float(np.minimum(*sides).sum()) + self.most_slack / 2):
                return budget
        return (self.least_slack() + self.most_slack) / 2

    def describe_range(self) -> str:
        least, most = self.least_slack(), self.most_slack
        if least >= most * (1 - 2e-9):
            return (
                f"The solvable range is empty: no boundary has less total slack than a constant score's {most:.8g}. "
                "Try another kernel."
            )
        return (
            f"The solvable range is {least:.8g} <= budget < {most:.8g}: no boundary has less total slack, "
            "and with more the margin is unbounded."
        )

    def reach(self, budget: float) -> bool:
        """Close in on the C that spends the budget. False if even the largest C overspends it."""
        if not self._raise_C(budget):
            return bool(self._task.limit)
        for _ in range(MOST_STRIDES):
            if self._settled(budget) or max(fit.slack for fit in self._fits) > budget:
                break
            self._fit(min(fit.C for fit in self._fits) / C_STRIDE)
        while True:
            self._narrow(budget)
            if self._report(budget).status != "stalled" or self._inner_tol < 10 * POLISH:
                return True
            # Near the least budget C·B dwarfs the norm, so the soft margins must be finer than the answer.
            # The least C that spent the budget as far as the fits could tell: noise may have led far beyond it.
            alike = [fit for fit in self._fits if abs(fit.slack - budget) <= 0.1 * self._inner_tol * budget]
            best = min([*alike, self._best(budget)], key=lambda fit: fit.C)
            self._inner_tol /= 30
            self._fits = [fit for fit in self._fits if abs(fit.slack - budget) > 0.01 * budget or fit is best]
            self._fit(best.C)
            self._fits.remove(best)
            self._raise_C(budget)

    def answer(self, budget: float) -> BinaryModel:
        best = self._best(budget)
        fitted = replace(best.model, report=self._report(budget), penalty=best.C)
        return BudgetModel(**vars(fitted), budget=budget)

    def _raise_C(self, budget: float) -> bool:
        """Raise C until the slack is within the budget."""
        fit = max(self._fits, key=lambda fit: fit.C) if self._fits else self._fit(self._first)
        for strides in range(MOST_STRIDES):
            beyond_margin = not np.any(np.abs(fit.model.beta) == fit.model.limits)
            if (
                min(fit.slack for fit in self._fits) <= budget
                or self._settled(budget)
                or (beyond_margin and not budget)
            ):
                return True
            if (
                self._ceiling <= fit.C
                or self._task.limit
                or (not self._linear and fit.model.report.status == "stalled")
            ):
                break
            if self._linear and strides >= 3 and budget < self.least_slack() * (1 - 1e-7):
                return False
            barely_begun = fit.slack > self.most_slack - 1e-4 * (self.most_slack - budget)
            fit = self._fit(min(fit.C * C_STRIDE ** (1 + 2 * barely_begun), self._ceiling))
            if self._linear and budget * (1 + 1e-7) >= fit.slack > budget:  # The least budget, as a message prints it.
                return True
        return False

    def _narrow(self, budget: float) -> None:
        over, under = (
            [fit for fit in self._fits if fit.slack > budget],
            [fit for fit in self._fits if fit.slack <= budget],
        )
        if not over or not under:
            return
        ends = max(over, key=lambda fit: fit.C), min(under, key=lambda fit: fit.C)
        known = {fit.C: fit for fit in ends}

        def excess(C: float) -> float:
            if self._settled(budget) or self._task.limit:
                return 0.0
            return (known.get(C) or self._fit(C)).slack - budget

        if len(known) == 2:
            brentq(excess, *known, xtol=1e-300, rtol=max(1e-13, 1e-3 * self._precision), maxiter=60, disp=False)

    @property
    def _precision(self) -> float:
        return min(self._tol / 4, 10 * POLISH) if len(self._task.rows) <= SMALL else self._tol / 4

    def _miss(self, fit: _Fit, budget: float) -> float:
        """The unspent or overspent budget, relative to the budget and to what it is worth in the objective."""
        worth = abs(fit.model.report.norm) / fit.C
        return abs(fit.slack - budget) / max(min(budget, worth), 1e-5 * budget, 1e-300)

    def _best(self, budget: float) -> _Fit:
        return min(self._fits, key=lambda fit: self._miss(fit, budget))

    def _settled(self, budget: float) -> bool:
        return budget > 0 and self._miss(self._best(budget), budget) <= self._precision

    def _report(self, budget: float) -> Report:
        fit = self._best(budget)
        soft = fit.model.report
        dual = min(soft.dual - fit.C * budget, soft.norm)
        gap = None if soft.gap is None else float(relative_gap(soft.norm, dual))
        violation = max(soft.violation, (fit.slack - budget) / float(self._task.weights.sum()))
        met = fit.slack <= budget * (1 + self._tol) and is_settled(violation, self._tol, 1.0)
        met &= self._miss(fit, budget) <= self._tol if gap is None else is_narrow(gap, 0.0, self._tol)
        status: Status = "converged" if met and soft.status == "converged" else self._task.limit or "stalled"
        seconds = time.perf_counter() - self._began
        return Report(
            status, soft.norm, dual, soft.norm, 0.0, gap, violation, self._task.steps.spent, seconds, soft.verified
        )

    def _fit(self, C: float) -> _Fit:
        task, guess, C = self._task, self._task.guess, float(C)
        if self._fits:
            nearest = min(reversed(self._fits), key=lambda fit: abs(math.log(fit.C / C)))
            guess = C / nearest.C * nearest.beta
            # The norm is the objective here, and float32 resolves it only as a part of the soft margin's.
            if nearest.model.report.norm < LEAST_RESOLVED_NORM * C * nearest.slack:
                task = replace(task, kernel=task.kernel.in_float64())
        task = replace(task.with_tol(self._inner_tol), guess=guess, job=task.job.part(0.25 * 0.75 ** len(self._fits)))
        solution = solve(task, SoftMargin(C, self._fit_intercept).problem(task))
        intercept = solution.multipliers[0]
        slack = float(task.weights @ np.maximum(task.targets * (solution.gradient - intercept), 0))
        self._fits.append(_Fit(C, slack, solution.beta, binary_model(task, solution, C * task.weights, intercept)))
        return self._fits[-1]
