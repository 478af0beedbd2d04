"""The dual variables of some rows of a `LinearProblem`, and the sums over them that bound the optimum."""

import math

import numpy as np

from widemargin.operators.features.products import Features, tiled
from widemargin.operators.parts import Parts
from widemargin.runtime.arrays import EPSILON, Array, Vector
from widemargin.runtime.jit import also_compiled, jit
from widemargin.runtime.simd import larger
from widemargin.solvers.linear.problem import LinearProblem
from widemargin.solvers.linear.state import NO_ALPHA

# The cost of one row in a loop over per-row state, in the units of `tiled`.
STATE_WORK = 4


class DualPart:
    """Some rows, with their dual variables."""

    def __init__(self, features: Features, problem: LinearProblem) -> None:
        self.features = features
        self.problem = problem
        self.scaled_alpha = np.zeros(features.size)
        self.dual_weights = np.zeros(features.width)
        """Xᵀβ, kept up to date as the dual variables change."""

    def start_from(self, scaled_alpha: Vector) -> None:
        """An empty array stands for zeros."""
        if scaled_alpha.size:
            self.scaled_alpha = self.problem.feasible(scaled_alpha)
            self.refresh()
        else:
            self.scaled_alpha = np.zeros(self.features.size)
            self.dual_weights = np.zeros(self.features.width)

    def refresh(self) -> Vector:
        """Recompute Xᵀβ, which drops the rounding error of its updates."""
        nonzero = int(np.count_nonzero(self.scaled_alpha != 0))
        self.dual_weights = self.features.combine(self.problem.cost * self.scaled_alpha, nonzero)
        return self.dual_weights

    def residual_at(self, w: Vector) -> Vector:
        if not w.any():
            return self.problem.target
        scores = self.features.scores(w)
        return np.subtract(self.problem.target, scores, out=scores)

    def sums(self, residual: Vector, stretch: float = 0.0, leeway: float = 0.0) -> tuple[float, float, float, float]:
        """As `sum_rows`."""
        problem, size = self.problem, self.features.size

        def add(tile: slice) -> tuple[float, float, float, float]:
            rows = problem.target[tile], problem.cost[tile], problem.label[tile], self.scaled_alpha[tile]
            return sum_rows(*rows, residual[tile], problem.epsilon, problem.squared, stretch, leeway)

        tiles = tiled(self.features.threads, add, size, 2 * STATE_WORK * size)
        losses, dual_terms, rising, falling = zip(*tiles, strict=True)
        return sum(losses), sum(dual_terms), max(rising), min(falling)

    def imbalance(self) -> tuple[float, float, float]:
        return imbalance(self.scaled_alpha, self.problem.cost, self.problem.upper)

    def rebalance(self, whole: tuple[float, float, float]) -> None:
        """Help to make Σβ zero, given the `imbalance` of all the rows. Without that the dual bounds nothing."""
        change = np.empty(self.features.size)
        moved = rebalance(self.scaled_alpha, self.problem.cost, self.problem.upper, whole, change)
        if moved:
            self.dual_weights += self.features.combine(change, moved)


def alpha_at_hand(parts: Parts[DualPart]) -> Vector:
    return NO_ALPHA if parts.local is None else parts.local.scaled_alpha


@also_compiled
def violation_of(rising: float, falling: float, free_intercept: bool) -> float:
    return max(rising - falling if free_intercept else max(rising, -falling), 0.0)


@jit
def sum_rows(
    target: Vector,
    cost: Vector,
    label: Array,
    scaled_alpha: Vector,
    residual: Vector,
    epsilon: float,
    squared: bool,
    stretch: float,
    leeway: float,
) -> tuple[float, float, float, float]:
    """The loss at (1 + stretch)·w, the rows' terms of the dual objective, and that objective's extreme slopes.

    Those are the greatest slope of a variable that can rise, and the least of one that can fall. A variable within
    `leeway` of a bound counts as at it.
    """
    upper = math.inf if squared else 1.0 - leeway
    ridge = 0.5 if squared else 0.0
    loss = dual_terms = 0.0
    for row in range(len(target)):
        r = residual[row] - stretch * (target[row] - residual[row])
        # A regression residual as small as the rounding error of its target is no residual.
        error = r * label[row] if label[row] else abs(r) - 4 * EPSILON * abs(target[row])
        slack = max(error - epsilon, 0.0)
        loss += cost[row] * slack * (slack if squared else 1.0) + 0.0 * (r - r)  # NaN must not pass for no loss.
        alpha = scaled_alpha[row]
        dual_terms += cost[row] * (alpha * (target[row] - 0.5 * ridge * alpha) - epsilon * abs(alpha))
    rising = minus_falling = -math.inf
    for row in range(len(target)):
        alpha = scaled_alpha[row]
        slope = residual[row] - ridge * alpha
        up = slope + (epsilon if alpha < -leeway else -epsilon)
        down = slope - (epsilon if alpha > leeway else -epsilon)
        up = up if alpha < (upper if label[row] >= 0 else -leeway) else -math.inf
        down = down if alpha > (-upper if label[row] <= 0 else leeway) else math.inf
        rising = larger(rising, up)
        minus_falling = larger(minus_falling, -down)
    return loss, dual_terms, rising, -minus_falling


@jit
def imbalance(scaled_alpha: Vector, cost: Vector, upper: float) -> tuple[float, float, float]:
    """Σβ, the room that the free variables have, and the sum of the positive β."""
    total = room = positive = 0.0
    for row in range(len(scaled_alpha)):
        size = abs(scaled_alpha[row])
        total += cost[row] * scaled_alpha[row]
        positive += cost[row] * max(scaled_alpha[row], 0.0)
        room += cost[row] * min(size, upper - size)
    return total, room, positive


@jit
def rebalance(
    scaled_alpha: Vector, cost: Vector, upper: float, whole: tuple[float, float, float], change: Vector
) -> int:
    """Take Σβ from the free variables if they have room, so that the others stay exactly at their bounds.

    Otherwise the heavier sign is scaled down. Returns how many rows moved, and leaves in `change` how far their β did.
    """
    total, room, positive = whole
    roomy = room >= abs(total)
    if abs(total) <= (EPSILON if roomy else 1e-13) * positive:  # Bounds that cancel exactly still sum with an error.
        return 0
    factor = total / (room if roomy else max(positive, positive - total))
    moved = 0
    for row in range(len(scaled_alpha)):
        size = abs(scaled_alpha[row])
        if_heavier = size if scaled_alpha[row] * total > 0 else 0.0
        step = factor * (min(size, upper - size) if roomy else if_heavier)
        scaled_alpha[row] -= step
        change[row] = -cost[row] * step
        moved += step != 0
    return moved
