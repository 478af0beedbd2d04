"""Bound the optimal objective from both sides, by the model that the caller receives.

With multipliers b, the model β has the primal value ½βᵀKβ + Σ max(u·upper, u·lower), where u = p − Kβ − b. That
exceeds the dual value of β by Σ [max(u·upper, u·lower) − u·β], a sum in which nothing cancels. Multipliers of
non-zero sums count as part of p, which gives the ν and one-class models the objectives of their equivalent C problems.
"""

import math
from dataclasses import dataclass

import numpy as np

from widemargin.runtime.arrays import Array, Vector
from widemargin.runtime.jit import jit
from widemargin.solvers.kernel.variables import BETA, GRADIENT, LINEAR, LOWER, UPPER, group_of
from widemargin.solvers.stopping import relative_gap


@dataclass(frozen=True)
class Bounds:
    norm: float
    loss: float
    excess: float
    """The primal value less the dual one."""
    hidden_loss: float = 0.0
    """The loss that rounding may hide, on rows that lie within their error of the margin."""

    @property
    def primal(self) -> float:
        return self.norm + self.loss

    @property
    def dual(self) -> float:
        return self.primal - self.excess

    @property
    def size(self) -> float:
        return max(abs(self.primal), abs(self.dual))

    @property
    def gap(self) -> float:
        return relative_gap(self.primal, self.dual)

    @property
    def hidden_share(self) -> float:
        return self.hidden_loss / self.size if self.size else math.inf if self.hidden_loss else 0.0


@jit
def measure(table: Array, groups: int, multipliers: Vector, errors: Vector) -> tuple[float, float, float, float]:
    """The fields of `Bounds`. `errors` holds each gradient's allowance for rounding."""
    largest = 0.0
    for i in range(table.shape[1]):
        largest = max(largest, abs(table[BETA, i]))
    square = loss = excess = hidden = 0.0
    for i in range(table.shape[1]):
        beta, score = table[BETA, i], table[LINEAR, i] - table[GRADIENT, i]
        residual = table[GRADIENT, i] - multipliers[group_of(table[UPPER, i], groups)]
        # A hard constraint equals a penalty of any size above the largest coefficient.
        upper = table[UPPER, i] if table[UPPER, i] < np.inf else 2 * largest
        lower = table[LOWER, i] if table[LOWER, i] > -np.inf else -2 * largest
        limit = upper if residual > 0 else lower
        square += beta * score
        loss += residual * limit
        excess += residual * (limit - beta)
        # Half of such errors point towards the loss.
        hidden += max(errors[i] - abs(residual), 0.0) * (upper - lower) / 2
    return square / 2, loss, excess, hidden
