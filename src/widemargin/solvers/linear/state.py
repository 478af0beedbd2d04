"""The state of one linear solve: its tolerance, its limits, and the best point so far with its bounds."""

import math
import time
from dataclasses import dataclass

import numpy as np

from widemargin.runtime.arrays import Array
from widemargin.runtime.job import Job
from widemargin.solvers.report import Report, Status
from widemargin.solvers.stopping import StepBudget, relative_gap

# A check shows progress if it leaves at most this much of the distance to the tolerance.
PROGRESS = 0.9
# A compiled loop returns to Python after about this much work, so that time limits and Ctrl-C are seen.
WORK_BETWEEN_CHECKS = 5e7
NO_ALPHA = np.empty(0)


@dataclass(frozen=True)
class Bounds:
    """What is known of the optimum from one primal and one dual point."""

    norm: float
    loss: float
    dual: float
    violation: float

    @property
    def primal(self) -> float:
        return self.norm + self.loss

    @property
    def gap(self) -> float:
        return relative_gap(self.primal, self.dual)


@dataclass(frozen=True)
class Tolerance:
    gap: float
    violation: float = math.inf
    """When finite, the tolerance should also hold for w = Xᵀβ, as the user of a dual solution would compute it."""

    def shortfall(self, bounds: Bounds) -> float:
        """At most 1 when the tolerance is met."""
        return max(bounds.gap / self.gap, bounds.violation / self.violation)


@dataclass(frozen=True)
class Point:
    """A start or an answer."""

    w: Array
    scaled_alpha: Array
    """Empty in a start that has only w, and on a cluster, where the dual variables stay with the rows."""


_NO_POINT = Point(np.empty(0), NO_ALPHA)
_NO_BOUNDS = Bounds(math.inf, math.inf, -math.inf, math.inf)


class SolverState:
    """Solvers that hand over to each other share it."""

    def __init__(self, tolerance: Tolerance, polish: Tolerance, max_iter: int | None, job: Job) -> None:
        """The solve has converged once it meets `tolerance`, but goes on to `polish` while it makes progress."""
        self.tolerance = tolerance
        self.polish = polish
        self.job = job
        self.budget = StepBudget(max_iter)
        self.point = _NO_POINT
        self.bounds = _NO_BOUNDS
        self.idle_checks = 0
        """How many checks in a row have shown no progress."""
        self._rank = (True, math.inf)
        """Of the best point: whether it misses the tolerance, then its shortfall from the polishing one."""
        self._least_rank = self._rank
        """Of the checks since that point. One that is not kept must not count as progress again and again."""
        self._limit: Status | None = None
        self._began = time.perf_counter()

    @property
    def has_point(self) -> bool:
        return self.point is not _NO_POINT

    @property
    def converged(self) -> bool:
        return not self._rank[0]

    @property
    def finished(self) -> bool:
        return self._rank[1] <= 1 or self.exhausted()

    @property
    def iterations(self) -> int:
        return self.budget.spent

    def for_stand_in(self) -> "SolverState":
        """A state with the same limits, for a problem whose bounds need not hold for this one."""
        other = SolverState(self.tolerance, self.polish, None, self.job)
        other.budget = self.budget
        return other

    def take_route(self, route: str) -> None:
        self.budget.spend(0, (route,))
        self.idle_checks = 0

    def spend(self, steps: int) -> None:
        self.budget.spend(steps, ())

    def steps_allowed(self, wanted: int) -> int:
        left = self.budget.left
        return wanted if left is None else min(wanted, left)

    def exhausted(self) -> bool:
        """Whether a limit has been reached. Call it often: it is also where a fit is interrupted."""
        if self.job.out_of_time():
            self._limit = "max_time"
        elif self.budget.exhausted:
            self._limit = "max_iter"
        return self._limit is not None

    def offer(self, w: Array, scaled_alpha: Array, bounds: Bounds) -> None:
        """Keep the point if it is the best so far. Bounds that meet the tolerance must come from a fresh check."""
        rank = not self.tolerance.shortfall(bounds) <= 1, self.polish.shortfall(bounds)
        progressed = rank < (self._least_rank[0], PROGRESS * self._least_rank[1])
        self._least_rank = min(self._least_rank, rank)
        self.idle_checks = 0 if progressed else self.idle_checks + 1
        if self._is_best(bounds, rank):
            self.point = Point(w.copy(), scaled_alpha.copy())
            self.bounds, self._rank = bounds, rank
            self._least_rank = rank
            if 0 < bounds.gap < 1 and self.polish.gap < 1:
                self.job.progress(math.log(bounds.gap) / math.log(self.polish.gap))

    def _is_best(self, bounds: Bounds, rank: tuple[bool, float]) -> bool:
        if not self.has_point:
            return True
        # Far from the optimum every gap is about 1, and the objective is the better guide.
        if min(bounds.gap, self.bounds.gap) > max(0.1, self.tolerance.gap):
            return bounds.primal < self.bounds.primal
        return rank < self._rank

    def report(self) -> Report:
        bounds = self.bounds
        if not math.isfinite(bounds.primal):
            raise ValueError("The objective overflows float64. Scale the features and the target, or lower C.")
        self.job.progress(1.0)
        return Report(
            status="converged" if self.converged else self._limit or "stalled",
            primal=bounds.primal,
            dual=min(bounds.dual, bounds.primal),
            norm=bounds.norm,
            loss=bounds.loss,
            gap=bounds.gap,
            violation=bounds.violation,
            iterations=self.iterations,
            seconds=time.perf_counter() - self._began,
            route=self.budget.route,
        )
