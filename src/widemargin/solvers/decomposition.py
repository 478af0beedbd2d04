"""Reduce the violation by solving one block of variables at a time, setting aside those that cannot move.

The gradient is updated only for the variables that moved. When under half of the variables can take part in a
violation, those are solved as a problem of their own, and one product then brings the others up to date.
"""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from widemargin.operators.kernel import ROUNDING, Kernel
from widemargin.runtime.arrays import Indices, Vector
from widemargin.runtime.job import Job
from widemargin.solvers.block import Block, Progress
from widemargin.solvers.problem import Settings
from widemargin.solvers.selection import choose
from widemargin.solvers.variables import GRADIENT, Survey, Variables

Ending = Literal["reached", "max_iter", "max_time", "stalled"]
Goal = Callable[[Survey], float]
import os

P = {k: float(v) for k, v in (kv.split("=") for kv in os.environ.get("WM", "").split(",") if kv)}

_WHOLE = P.get("whole", 2000)  # Up to this many variables are one block.
_FRESH = int(P.get("fresh", 512))  # Violators that enter each working set.
_KEPT = int(P.get("kept", 512))  # Free variables that stay in it.
_BLOCK_REDUCTION = P.get("red", 0.1)
_SHRINK_BELOW = P.get("shrink", 0.5)
# A subset is solved only this much further than the whole, because the others drift while it is.
_LARGE_SUBSET_REDUCTION, _SMALL_SUBSET_REDUCTION = P.get("loose", 0.02), 1e-4
_FUTILE_ROUNDS = 20  # In a row, with no measurable gain, before giving up.
_NONE = np.empty(0, np.int64)


class Decomposition:
    """The loop, and the count of steps that all its levels share."""

    def __init__(self, settings: Settings, job: Job) -> None:
        self.steps = 0
        self._settings, self._job = settings, job
        self._rounds = 0
        self._gained = 0.0
        self._first_violation = math.nan

    def descend(self, kernel: Kernel, variables: Variables, goal: Goal) -> Ending:
        """Move `variables` until their violation is within `goal`, and leave every gradient up to date."""
        scores = Scores(kernel, variables.rows, variables.repeats)
        whole: Block | None = None
        working_set, futile, rounds_here = _NONE, 0, 0
        while True:
            survey = variables.survey()
            violation, target = survey.violation, max(goal(survey), _floor(kernel, survey))
            if P.get("log"):
                print(
                    f"n {len(variables)} {kernel.dtype} viol {violation:.2e} target {target:.1e} free {survey.free} sv {np.count_nonzero(variables.beta)} steps {self.steps} t {__import__('time').perf_counter() % 100:.4f}"
                )
            if not math.isfinite(survey.spread) or futile >= _FUTILE_ROUNDS:
                return "stalled"
            if violation <= target:
                return "reached"
            if limit := self._limit(violation):
                return limit
            gained = self._gained
            active = self._active(variables, survey) if rounds_here else None
            if active is not None:
                ending = self._descend_subset(kernel, variables, active, violation, target)
                if ending != "reached":
                    return ending
                working_set = _NONE
            elif len(variables) <= P.get("whole", 2000):
                whole = whole or Block(kernel.block(variables.rows), variables)
                self._record(whole.advance(0.9 * target, _SMALL_SUBSET_REDUCTION, self._steps_left()))
            else:
                working_set = choose(
                    variables.table,
                    variables.groups,
                    working_set,
                    int(P.get("kept", 512)),
                    int(P.get("fresh", 512)),
                    violation,
                    self._rounds,
                )
                self._solve_working_set(kernel, scores, variables, working_set, target)
            rounds_here += 1
            futile = 0 if self._gained > gained else futile + 1

    def _solve_working_set(
        self, kernel: Kernel, scores: "Scores", variables: Variables, chosen: Indices, target: float
    ) -> None:
        subset = variables.take(chosen)
        block = Block(kernel.block(subset.rows), subset)
        for _ in range(int(P.get("bursts", 3))):
            progress = block.advance(0.8 * target, P.get("red", 0.1), self._steps_left())
            self._record(progress)
            if progress.reached or self._job.out_of_time():
                break
        change = subset.beta - variables.beta[chosen]
        variables.beta[chosen] = subset.beta
        variables.table[GRADIENT] -= scores(subset.rows, change)

    def _active(self, variables: Variables, survey: Survey) -> Indices | None:
        """The variables that can take part in a violation, if they are few enough to be worth solving alone."""
        if not self._settings.shrinking or len(variables) <= P.get("least", 400):
            return None
        active = np.flatnonzero(variables.slack(survey) <= -P.get("agg", 0) * survey.violation)
        return active if len(active) < P.get("shrink", 0.5) * len(variables) else None

    def _descend_subset(
        self, kernel: Kernel, variables: Variables, active: Indices, violation: float, target: float
    ) -> Ending:
        subset = variables.take(active)
        reduction = _SMALL_SUBSET_REDUCTION if len(active) <= P.get("whole", 2000) else P.get("loose", 0.02)
        goal = max(0.95 * target, reduction * violation)
        ending = self.descend(kernel, subset, lambda _: goal)
        others = np.ones(len(variables), bool)
        others[active] = False
        others = np.flatnonzero(others)
        variables.gradient[others] -= Scores(kernel, variables.rows[others], variables.repeats)(
            subset.rows, subset.beta - variables.beta[active]
        )
        variables.beta[active], variables.gradient[active] = subset.beta, subset.gradient
        return ending

    def _record(self, progress: Progress) -> None:
        self.steps += progress.steps
        self._rounds += 1
        self._gained += max(progress.gain, 0.0)

    def _steps_left(self) -> int:
        return 2**62 if self._settings.max_iter is None else self._settings.max_iter - self.steps

    def _limit(self, violation: float) -> Ending | None:
        if self._steps_left() <= 0:
            return "max_iter"
        if self._job.out_of_time() and self._rounds:  # One round always runs, so that the model is usable.
            return "max_time"
        if not self._rounds:
            self._first_violation = violation
        elif self._first_violation > max(violation, self._settings.tol):
            self._job.progress(
                0.95 * math.log(self._first_violation / violation, self._first_violation / self._settings.tol)
            )
        return None


def _floor(kernel: Kernel, survey: Survey) -> float:
    """The violation below which this precision shows only noise. The estimate is high for most data, hence the 0.05."""
    return P.get("floor", 0.05) * ROUNDING[kernel.dtype.itemsize] * survey.spread


class Scores:
    """K @ weights for some variables. A row that stands behind two variables is computed once."""

    def __init__(self, kernel: Kernel, rows: Indices, repeats: bool) -> None:
        self._repeats = repeats
        rows, self._places = np.unique(rows, return_inverse=True) if repeats else (rows, None)
        self._product = kernel.restrict(rows)

    def __call__(self, columns: Indices, weights: Vector) -> Vector:
        if self._repeats:
            columns, places = np.unique(columns, return_inverse=True)
            weights = np.bincount(places, weights)
        moved = weights.nonzero()[0]
        scores = self._product(columns[moved], weights[moved])
        return scores if self._places is None else scores[self._places]
