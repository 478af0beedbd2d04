"""The dual variables of a `LinearProblem`, and the bounds on the optimum that they give together with a w."""

import math

import numpy as np

from widemargin.operators.features.products import Features, tiled
from widemargin.runtime.arrays import Array, Vector
from widemargin.runtime.jit import also_compiled, jit
from widemargin.runtime.simd import larger
from widemargin.solvers.linear.problem import Bounds, LinearProblem, SolverState

EPSILON = float(np.finfo(np.float64).eps)
# The cost of one row in a loop over per-row state, in the units of `tiled`.
STATE_WORK = 4
# If w keeps meeting the goal and Xᵀβ does not, that is the sum's rounding error. The model is w, so it then stands.
_MOST_REBUILDS = 4


class Duals:
    """Each row's share and residual. Only sums over the rows leave this class, so the rows may live elsewhere."""

    def __init__(self, features: Features, problem: LinearProblem, share: Vector | None) -> None:
        self.features, self.problem = features, problem
        self.penalty = problem.penalty(features.width)
        self.share, self.pull = np.zeros(features.size), np.zeros(features.width)
        """`pull` is Xᵀβ, kept up to date as shares change."""
        self.residual = problem.target
        self._rebuilt = 0
        if share is not None:
            self.share = np.clip(share, *problem.limits())
            self.refresh()

    def refresh(self) -> None:
        """Recompute Xᵀβ, which drops the rounding error of its updates."""
        self.pull = self.features.combine(self.problem.cost * self.share, int(np.count_nonzero(self.share != 0)))

    def certify(self, w: Vector, search: SolverState) -> Bounds:
        """Make the shares feasible, measure them against w, and offer the pair to the search."""
        if self.problem.free_intercept:
            self.balance()
        self.residual = self.residual_at(w)
        sums = self.sums(self.residual, 0.0)
        bounds, stretch = self._measure(w, self.residual, sums)
        if search.goal.shortfall(bounds) <= 1:
            self.refresh()
            bounds, stretch = self._measure(w, self.residual, sums)
            if math.isfinite(search.goal.violation) and self._rebuilt < _MOST_REBUILDS:
                w, self._rebuilt = self._as_the_duals_have_it(w, search), self._rebuilt + 1
                residual = self.residual_at(w)
                bounds, stretch = self._measure(w, residual, self.sums(residual, 0.0))
        search.offer(stretch * w, self.share, bounds)
        return bounds

    def residual_at(self, w: Vector) -> Vector:
        if not w.any():
            return self.problem.target
        scores = self.features.scores(w)
        return np.subtract(self.problem.target, scores, out=scores)

    def _measure(self, w: Vector, residual: Vector, sums: tuple[float, float, float, float]) -> tuple[Bounds, float]:
        """The bounds, and the factor near 1 by which w must be stretched to reach that primal value."""
        problem = self.problem
        loss, gain, rising, falling = sums
        violation = violation_of(rising, falling, problem.free_intercept)
        norm, dual = problem.norm(w), gain - problem.norm(self.pull)
        # A huge C multiplies the rounding error of rows on the margin. Moving them just beyond it costs far less.
        excess = 2 * max(rising, -falling, 0.0) + 16 * EPSILON
        if problem.side[0] and excess < 1e-6 and norm + loss - dual > 4 * excess * (norm + loss):
            stretched = norm * (1 + excess) ** 2, self.sums(residual, excess)[0]
            if sum(stretched) < norm + loss:
                return Bounds(*stretched, dual, violation), 1 + excess
        return Bounds(norm, loss, dual, violation), 1.0

    def intercept_interval(self, residual: Vector) -> tuple[float, float]:
        """The changes of intercept that these shares allow. Shares within rounding of a limit count as at it."""
        slack = 1e-9 * min(float(np.abs(self.share).max()), 1.0)
        return self.sums(residual, 0.0, slack)[2:]

    def sums(self, residual: Vector, excess: float, slack: float = 0.0) -> tuple[float, float, float, float]:
        problem = self.problem

        def add(tile: slice) -> tuple[float, float, float, float]:
            rows = problem.target[tile], problem.cost[tile], problem.side[tile], self.share[tile], residual[tile]
            return sum_rows(*rows, problem.epsilon, problem.squared, excess, slack)

        size = self.features.size
        loss, gain, rising, falling = zip(*tiled(self.features.threads, add, size, 2 * STATE_WORK * size), strict=True)
        return sum(loss), sum(gain), max(rising), min(falling)

    def balance(self) -> None:
        """Make Σβ zero, without which the dual objective bounds nothing."""
        self.spread(*self.imbalance())

    def imbalance(self) -> tuple[float, float, float]:
        """Σβ, the room that the free shares have, and the sum of the positive β."""
        return imbalance(self.share, self.problem.cost, self.problem.cap)

    def spread(self, total: float, room: float, positive: float) -> None:
        """Take these rows' part of the `imbalance` of all the rows."""
        change = np.empty(self.features.size)
        if moved := balance_shares(self.share, self.problem.cost, self.problem.cap, total, room, positive, change):
            self.pull += self.features.combine(change, moved)

    def _as_the_duals_have_it(self, w: Vector, search: SolverState) -> Vector:
        """Xᵀβ, except in columns so large that its rounding error would show in the scores, and w agrees with it."""
        drift = self.penalty * (self.pull - w)
        if float(drift @ drift) * self.features.typical_square > (1e-4 * search.aim.violation) ** 2:
            sizes = np.abs(self.problem.cost * self.share)
            drift[np.abs(drift) <= 32 * EPSILON * np.sqrt(sizes.sum() * self.features.squares(sizes)[1])] = 0.0
        return w + drift


@also_compiled
def violation_of(rising: float, falling: float, free_intercept: bool) -> float:
    return max(rising - falling if free_intercept else max(rising, -falling), 0.0)


@jit
def sum_rows(
    target: Vector,
    cost: Vector,
    side: Array,
    share: Vector,
    residual: Vector,
    epsilon: float,
    squared: bool,
    excess: float,
    slack: float,
) -> tuple[float, float, float, float]:
    """The loss at (1 + excess)·w, the rows' part of the dual objective, and the extreme gradients of the shares."""
    loss, gain, rising, falling = 0.0, 0.0, -math.inf, -math.inf
    cap, ridge = (math.inf, 0.5) if squared else (1.0 - slack, 0.0)
    for row in range(len(target)):
        r = residual[row] - excess * (target[row] - residual[row])
        # A regression residual as small as the rounding error of its target is no residual.
        over = max((r * side[row] if side[row] else abs(r) - 4 * EPSILON * abs(target[row])) - epsilon, 0.0)
        loss += cost[row] * over * (over if squared else 1.0) + 0.0 * (r - r)  # NaN scores must not pass for no loss.
        gain += cost[row] * (share[row] * (target[row] - 0.5 * ridge * share[row]) - epsilon * abs(share[row]))
    for row in range(len(target)):
        a, gradient = share[row], residual[row] - ridge * share[row]
        up = gradient + (epsilon if a < -slack else -epsilon)
        down = gradient - (epsilon if a > slack else -epsilon)
        up = up if a < (cap if side[row] >= 0 else -slack) else -math.inf
        down = down if a > (-cap if side[row] <= 0 else slack) else math.inf
        rising, falling = larger(rising, up), larger(falling, -down)
    return loss, gain, rising, -falling


@jit
def imbalance(share: Vector, cost: Vector, cap: float) -> tuple[float, float, float]:
    total, room, positive = 0.0, 0.0, 0.0
    for row in range(len(share)):
        size = abs(share[row])
        total += cost[row] * share[row]
        positive += cost[row] * max(share[row], 0.0)
        room += cost[row] * min(size, cap - size)
    return total, room, positive


@jit
def balance_shares(
    share: Vector, cost: Vector, cap: float, total: float, room: float, positive: float, change: Vector
) -> int:
    """Spread the imbalance over the free shares if they have room, so that the others stay exactly at their limits."""
    moved, roomy = 0, room >= abs(total)
    if abs(total) <= (EPSILON if roomy else 1e-13) * positive:  # Limits that cancel exactly still sum with an error.
        return 0
    factor = total / (room if roomy else max(positive, positive - total))
    for row in range(len(share)):
        size = abs(share[row])
        step = factor * (min(size, cap - size) if roomy else (size if share[row] * total > 0 else 0.0))
        share[row] -= step
        change[row] = -cost[row] * step
        moved += step != 0
    return moved
