"""The solver's state: one column of a table for each variable, so that a subset is one gather."""

import math
from dataclasses import dataclass

import numpy as np

from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import jit
from widemargin.runtime.simd import larger

FIELDS = 6
BETA, GRADIENT, LOWER, UPPER, LINEAR, SCALE = range(FIELDS)


@dataclass(frozen=True)
class KKTState:
    """The optimality conditions hold when, in each group, `high` is at most `low`."""

    high: tuple[float, float]
    """For each group, the largest gradient of a variable that can rise."""
    low: tuple[float, float]
    """The smallest gradient of one that can fall."""
    beta_norm: float
    """‖β∘scale‖, to which the rounding error of the scores is proportional."""
    score_range: float
    free: int
    free_level: float
    """The mean gradient of the free variables."""

    @property
    def violation(self) -> float:
        return max(self.high[0] - self.low[0], self.high[1] - self.low[1], 0.0)

    def multiplier(self, group: int) -> float:
        """The middle of the interval that the conditions leave, or its one finite end."""
        ends = [end for end in (self.high[group], self.low[group]) if math.isfinite(end)]
        return sum(ends) / len(ends) if ends else 0.0

    @property
    def levels(self) -> tuple[float, float]:
        """A guess at the multipliers that holds up far from the optimum, where the two ends are outliers."""
        one_group = self.free and math.isinf(self.high[1]) and math.isinf(self.low[1])
        return self.free_level if one_group else self.multiplier(0), self.multiplier(1)

    @property
    def margin(self) -> float:
        return (self.multiplier(1) - self.multiplier(0)) / 2


@dataclass(frozen=True)
class Variables:
    table: Array
    rows: Indices
    groups: int
    repeats: bool
    """Whether a row may stand behind two variables."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def beta(self) -> Vector:
        return self.table[BETA]  # type: ignore[no-any-return]

    @property
    def gradient(self) -> Vector:
        return self.table[GRADIENT]  # type: ignore[no-any-return]

    def take(self, chosen: Indices) -> "Variables":
        return Variables(self.table.take(chosen, axis=1), self.rows[chosen], self.groups, self.repeats)

    def kkt(self, errors: Vector | None = None) -> KKTState:
        """With `errors`, each gradient counts as wrong by that much in the worse direction."""
        return KKTState(*kkt_in_table(self.table, self.groups, _NO_ERRORS if errors is None else errors))

    def kkt_distance(self, high: tuple[float, float], low: tuple[float, float]) -> Vector:
        """How far each gradient is from violating with a variable at either of its group's ends."""
        return kkt_distances(self.table, self.groups, high, low)


_NO_ERRORS = np.empty(0)


@jit
def group_of(upper: float, groups: int) -> int:
    return int((groups == 2) & (upper <= 0))


@jit
def moved(beta: float, step: float, lower: float, upper: float) -> float:
    """β + step. One that ends a rounding error short of its bound goes to it, or it would count as free."""
    bound = upper if step > 0 else lower
    return bound if step != 0 and abs(bound - beta) - abs(step) <= 1e-14 * (abs(beta) + abs(step)) else beta + step


@jit
def kkt_in_table(
    table: Array, groups: int, errors: Vector
) -> tuple[tuple[float, float], tuple[float, float], float, float, int, float]:
    betas, gradients, lowers, uppers = table[BETA], table[GRADIENT], table[LOWER], table[UPPER]
    # Having no constraint is the same as having one more variable, unbounded, whose gradient is always 0.
    high = depth = 0.0 if groups == 0 else -np.inf
    other_high = other_depth = top = bottom = -np.inf
    square, free, level, linear, scales = 0.0, 0, 0.0, table[LINEAR], table[SCALE]
    for i in range(len(betas)):
        beta, gradient, error = betas[i], gradients[i], errors[i] if len(errors) else 0.0
        rises, falls, other = beta < uppers[i], beta > lowers[i], group_of(uppers[i], groups) == 1
        up, down = error + gradient if rises else -np.inf, error - gradient if falls else -np.inf
        high, depth = larger(high, -np.inf if other else up), larger(depth, -np.inf if other else down)
        other_high, other_depth = (
            larger(other_high, up if other else -np.inf),
            larger(other_depth, down if other else -np.inf),
        )
        top, bottom = larger(top, linear[i] - gradient), larger(bottom, gradient - linear[i])
        square += (beta * scales[i]) * (beta * scales[i]) + 0.0 * gradient  # NaN if a gradient is not finite.
        free, level = free + (rises & falls), level + (gradient if rises & falls else 0.0)
    return (high, other_high), (-depth, -other_depth), math.sqrt(square), top + bottom, free, level / max(free, 1)


@jit
def kkt_distances(table: Array, groups: int, high: tuple[float, float], low: tuple[float, float]) -> Vector:
    betas, gradients, lowers, uppers = table[BETA], table[GRADIENT], table[LOWER], table[UPPER]
    slack = np.empty(len(betas))
    for i in range(len(slack)):
        other = group_of(uppers[i], groups) == 1
        rising, falling = (low[1] if other else low[0]) - gradients[i], gradients[i] - (high[1] if other else high[0])
        slack[i] = min(rising if betas[i] < uppers[i] else np.inf, falling if betas[i] > lowers[i] else np.inf)
    return slack
