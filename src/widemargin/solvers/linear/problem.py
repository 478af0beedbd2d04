"""The problem behind every linear model with an L2 penalty. With the residual rᵢ = targetᵢ − xᵢ·w:

    minimise ½‖w‖² + Σ costᵢ · max(0, |rᵢ| − ε)^q,   q = 1 or 2,

where a row with a *side* of +1 or −1 counts only residuals of that sign: that is the hinge. The last entry of w
multiplies the constant column, and is left out of the norm when the intercept is free.

The dual variable of a row is βᵢ = costᵢ · shareᵢ. At the optimum w = Xᵀβ, and Σβ = 0 with a free intercept.
A share has the sign of its side, and for q = 1 is at most 1 in size.
"""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import also_compiled
from widemargin.runtime.job import Job
from widemargin.solvers.report import Report, Status

# Small problems are solved this finely whatever the tolerance, so that row order and storage do not show.
POLISH = 1e-10


@dataclass(frozen=True)
class LinearProblem:
    target: Vector
    cost: Vector
    """Positive and finite."""
    side: Array
    """int8: the sign of the target in classification, and 0 in regression."""
    epsilon: float = 0.0
    squared: bool = False
    free_intercept: bool = True

    @property
    def cap(self) -> float:
        """The largest size of a share."""
        return math.inf if self.squared else 1.0

    @property
    def unit(self) -> float:
        """The size of the targets."""
        return 1.0 if self.side[0] else float(np.abs(self.target).sum()) / len(self.target) or 1.0

    def take(self, rows: Indices | slice) -> "LinearProblem":
        return replace(self, target=self.target[rows], cost=self.cost[rows], side=self.side[rows])

    def limits(self) -> tuple[Vector, Vector]:
        """Each row's least and greatest share."""
        return np.where(self.side > 0, 0.0, -self.cap), np.where(self.side < 0, 0.0, self.cap)

    def norm(self, w: Vector) -> float:
        """½‖w‖²."""
        penalised = w[:-1] if self.free_intercept else w
        return float(penalised @ penalised) / 2

    def penalty(self, width: int) -> Vector:
        """The diagonal of the norm term."""
        diagonal = np.ones(width)
        diagonal[-1] = not self.free_intercept
        return diagonal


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


@also_compiled
def relative_gap(primal: float, dual: float) -> float:
    if not abs(primal - dual) < math.inf:
        return math.inf
    return (primal - dual) / max(primal, abs(dual)) if primal > max(dual, 0.0) else 0.0


@dataclass(frozen=True)
class Goal:
    gap: float
    violation: float = math.inf
    """When finite, the goal should also hold for w = Xᵀβ, as the user of a dual solution would compute it."""

    def shortfall(self, bounds: Bounds) -> float:
        """At most 1 when the goal is met."""
        return max(bounds.gap / self.gap, bounds.violation / self.violation)


@dataclass(frozen=True)
class Point:
    """A start or an answer."""

    w: Array
    share: Array
    """Empty in a start that has only w."""


class SolverState:
    """The limits of one solve and the best point so far. Solvers that hand over to each other share it."""

    def __init__(self, goal: Goal, aim: Goal, max_iter: int | None, job: Job) -> None:
        """The solve has converged once it meets `goal`, but goes on to the finer `aim` while it makes progress."""
        self.goal, self.aim, self.job = goal, aim, job
        self.iterations = 0
        self.idle_rounds = 0
        self.point: Point
        self.bounds: Bounds
        self._rank = (True, math.inf)
        self._offers = 0
        self._max_iter = math.inf if max_iter is None else max_iter
        self._limit: Status | None = None
        self._began = time.perf_counter()

    @property
    def converged(self) -> bool:
        return not self._rank[0]

    @property
    def finished(self) -> bool:
        return self._rank[1] <= 1 or self.exhausted()

    @property
    def iterations_left(self) -> float:
        return self._max_iter - self.iterations

    def exhausted(self) -> bool:
        """Whether a limit has been reached. Call it between bursts: it is also where a fit is interrupted."""
        if self.job.out_of_time():
            self._limit = "max_time"
        elif self.iterations_left <= 0:
            self._limit = "max_iter"
        return self._limit is not None

    def offer(self, w: Array, share: Array, bounds: Bounds) -> None:
        """Keep the point if it is the best so far. Bounds that meet the goal must come from a fresh check."""
        rank = not self.goal.shortfall(bounds) <= 1, self.aim.shortfall(bounds)
        self.idle_rounds = 0 if rank < (self._rank[0], 0.9 * self._rank[1]) else self.idle_rounds + 1
        # Far from the optimum every gap is about 1, and the objective is the better guide.
        rough = self._offers and min(bounds.gap, self.bounds.gap) > max(0.1, self.goal.gap)
        if not self._offers or (bounds.primal < self.bounds.primal if rough else rank < self._rank):
            self.point, self.bounds, self._rank = Point(w.copy(), share.copy()), bounds, rank
            if 0 < bounds.gap < 1 and self.aim.gap < 1:
                self.job.progress(math.log(bounds.gap) / math.log(self.aim.gap))
        self._offers += 1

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
        )
