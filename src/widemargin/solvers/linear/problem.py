"""The problem behind every linear model with one hyperplane. With the residual rᵢ = targetᵢ − xᵢ·w:

    minimise ½‖w‖² + Σ costᵢ · max(0, |rᵢ| − ε)^q,   q = 1 or 2,

where a row with a label of +1 or −1 counts only residuals of that sign: that is the hinge. The last entry of w
multiplies the constant column, and is left out of the norm when the intercept is free.

The dual variable of a row is βᵢ = costᵢ · scaled_alphaᵢ. At the optimum w equals the dual weights Xᵀβ, and Σβ = 0
with a free intercept. A scaled alpha has the sign of its label, and for q = 1 is at most 1 in size.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from widemargin.operators.features.products import Features
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import also_compiled
from widemargin.solvers.linear.summary import Form, Summary


@dataclass(frozen=True)
class LinearProblem:
    target: Vector
    cost: Vector
    """Positive and finite."""
    label: Array
    """int8: the sign of the target in classification, and 0 in regression."""
    epsilon: float = 0.0
    squared: bool = False
    free_intercept: bool = True
    l1: bool = False
    """Whether ‖w‖₁ replaces ½‖w‖². Only for the squared hinge."""

    @property
    def is_regression(self) -> bool:
        return not self.label[0]

    @property
    def upper(self) -> float:
        return upper_bound(self.squared)

    def take(self, rows: Indices | slice) -> "LinearProblem":
        return replace(self, target=self.target[rows], cost=self.cost[rows], label=self.label[rows])

    def feasible(self, scaled_alpha: Vector) -> Vector:
        """A copy within each row's bounds."""
        lower = np.where(self.label > 0, 0.0, -self.upper)
        upper = np.where(self.label < 0, 0.0, self.upper)
        return np.clip(scaled_alpha, lower, upper)

    def summary(self, features: Features) -> Summary:
        regression = self.is_regression
        form = Form("l1" if self.l1 else "l2", 1, self.squared, regression, self.free_intercept)
        if regression:
            return Summary.of(form, features, self.cost, float(np.abs(self.target).sum()) / len(self.target))
        return Summary.of(form, features, self.cost, 1.0, np.count_nonzero(self.label > 0) / len(self.label))


@also_compiled
def upper_bound(squared: bool) -> float:
    """The largest size of a scaled alpha."""
    return math.inf if squared else 1.0
