"""Bound the optimal objective from both sides.

For any stretch s and multipliers b, the model s·β has the primal value ½s²·βᵀKβ + Σ max(u·upper, u·lower), where
u = p − s·Kβ − b. That exceeds the dual value of β by ½(s − 1)²·βᵀKβ + Σ [max(u·upper, u·lower) − u·β], a sum in
which nothing cancels. Multipliers of non-zero sums count as part of p, which gives the ν and one-class models the
objectives of their equivalent C problems.
"""

from dataclasses import dataclass

import numpy as np

from widemargin.runtime.arrays import Array, Vector
from widemargin.runtime.jit import jit
from widemargin.solvers.variables import BETA, GRADIENT, LINEAR, LOWER, UPPER, Variables, group_of


@dataclass(frozen=True)
class Bounds:
    norm: float
    loss: float
    excess: float

    @property
    def primal(self) -> float:
        return self.norm + self.loss

    @property
    def dual(self) -> float:
        return self.primal - self.excess

    @property
    def gap(self) -> float:
        return self.excess / max(abs(self.primal), abs(self.dual)) if self.excess else 0.0


def bound(variables: Variables, multipliers: Vector, intercept: float, violation: float, enough: float) -> Bounds:
    """The model's own bounds if their gap is within `enough`, or else those of the model slightly stretched.

    A large C multiplies the hinge left on rows that lie within `violation` of the margin; the stretch clears them.
    """
    best = Bounds(*measure(variables.table, variables.groups, multipliers, 1.0))
    for share in (0.51, 1.0):
        if best.gap > enough:
            stretched = multipliers + share * violation * intercept
            other = Bounds(*measure(variables.table, variables.groups, stretched, 1 + share * violation))
            best = min(best, other, key=lambda bounds: bounds.excess)
    return best


@jit
def measure(table: Array, groups: int, multipliers: Vector, stretch: float) -> tuple[float, float, float]:
    largest = 0.0
    for i in range(table.shape[1]):
        largest = max(largest, abs(table[BETA, i]))
    square = loss = excess = 0.0
    for i in range(table.shape[1]):
        beta, score = table[BETA, i], table[LINEAR, i] - table[GRADIENT, i]
        residual = table[GRADIENT, i] - multipliers[group_of(table[UPPER, i], groups)] - (stretch - 1) * score
        limit = table[UPPER, i] if residual > 0 else table[LOWER, i]
        if abs(limit) == np.inf:  # A hard constraint equals a penalty of any size above the largest coefficient.
            limit = 2 * largest if limit > 0 else -2 * largest
        square += beta * score
        loss += residual * limit
        excess += residual * (limit - beta)
    return stretch**2 * square / 2, loss, excess + (stretch - 1) ** 2 * abs(square) / 2
