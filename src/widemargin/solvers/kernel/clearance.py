"""Leave the rows that lie on the margin just beyond it.

A large C multiplies whatever hinge is left on those rows, however small the violation is. So the solver may aim at a
margin that is wider by a clearance δ under `tol`: it adds δ to p for each variable that can rise from zero, and
takes δ from the others. The answer is feasible in the caller's problem, and violates it by at most 2δ more.
"""

from dataclasses import replace

import numpy as np

from widemargin.runtime.arrays import Vector
from widemargin.solvers.kernel.problem import Problem
from widemargin.solvers.kernel.variables import BETA, GRADIENT, LINEAR, LOWER, UPPER, Variables


class Clearance:
    """Keeps δ in the linear terms and gradients of `variables`."""

    def __init__(self, problem: Problem, variables: Variables) -> None:
        self._problem, self._variables = problem, variables
        self.size = 0.0
        self.one_class = problem.kind == "one-class"
        self.is_required = self.one_class or (problem.is_hard and problem.has_free_margin)
        """Whether no row on the margin may fall on its wrong side, whatever that would cost."""

    @property
    def added_violation(self) -> float:
        """The two sides of a margin move apart. One class has one side, which its intercept follows."""
        return 0.0 if self.one_class else 2 * self.size

    @property
    def room(self) -> float:
        """A tube cannot be narrower than nothing."""
        if not self._variables.repeats or self._problem.groups == 2:
            return np.inf
        pulling_up, pulling_down = self._problem.linear.reshape(2, -1)
        return float((pulling_down - pulling_up).min()) / 2

    def set_in_place(self, size: float) -> bool:
        """Change δ if that leaves the variables as well solved as they are, and say whether it did."""
        table, factor = self._variables.table, (1 + size) / (1 + self.size)
        if self.one_class or self._problem.groups == 2:  # The multipliers absorb it.
            self._shift(size)
            return True
        if self._variables.repeats or np.any(np.abs(table[BETA]) * max(factor, 1) >= table[UPPER] - table[LOWER]):
            return False
        for field in BETA, GRADIENT, LINEAR:  # With no coefficient at its bound, a wider margin is a larger model.
            table[field] *= factor
        self.size = size
        return True

    def set(self, size: float) -> None:
        if not self.set_in_place(size):
            self._shift(min(size, self.room))

    def _shift(self, size: float) -> None:
        change = (size - self.size) * self._sides
        self._variables.table[LINEAR] += change
        self._variables.table[GRADIENT] += change
        self.size = size

    @property
    def _sides(self) -> Vector:
        return np.where(self._problem.upper > 0, 1.0, -1.0)

    def removed(self) -> Variables:
        """The variables in the caller's problem."""
        if not self.size:
            return self._variables
        table = self._variables.table.copy()
        table[LINEAR] = self._problem.linear
        table[GRADIENT] -= self.size * self._sides
        if self._variables.repeats and self._problem.groups < 2:  # In a closed tube a row may pull both ways.
            net = table[BETA].reshape(2, -1).sum(axis=0)
            table[BETA] = np.r_[np.maximum(net, 0), np.minimum(net, 0)]
        return replace(self._variables, table=table)

    def violation(self, given: Variables, multipliers: Vector) -> float:
        """Of the variables that `removed` gave. With two groups it is that of the equivalent C problem."""
        if given.groups < 2:
            return given.kkt().violation
        table = given.table.copy()
        table[GRADIENT] -= np.where(self._problem.upper > 0, *multipliers)
        return replace(given, table=table, groups=1).kkt().violation
