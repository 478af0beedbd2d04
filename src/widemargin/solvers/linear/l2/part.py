"""One part of a problem with an L2 penalty: its rows' residuals, dual variables and share of the Hessian."""

from functools import cached_property

import numpy as np

from widemargin.operators.features.products import Features
from widemargin.operators.parts import LowerTriangle, Range
from widemargin.runtime.arrays import Vector
from widemargin.solvers.linear.active_gram import ActiveGram
from widemargin.solvers.linear.duals import DualPart
from widemargin.solvers.linear.l2.sharded_line_search import Grid, growths_on
from widemargin.solvers.linear.l2.subproblem import Subproblem, mark_near
from widemargin.solvers.linear.problem import LinearProblem
from widemargin.solvers.linear.screening import ALL_ROWS, screened
from widemargin.solvers.linear.summary import penalty_weights


class L2Part(DualPart):
    """Each result is a sum over its rows."""

    _subproblem: Subproblem
    _active: Features
    _active_weights: Vector

    def __init__(self, features: Features, problem: LinearProblem) -> None:
        super().__init__(features, problem)
        self.residual = problem.target
        self._earlier_residual = problem.target
        self._gram_is_behind = True
        """Whether `_gram` has yet to learn which rows the subproblem has."""

    def move_to(self, w: Vector) -> None:
        self._earlier_residual = self.residual
        self.residual = self.residual_at(w)

    def step_back(self) -> None:
        self.residual = self._earlier_residual

    def measure(self, w: Vector | None, stretch: float) -> tuple[float, float, Range, Vector]:
        """The loss, the dual objective's terms, the range of its slopes, and Xᵀβ. None is the w of `move_to`."""
        residual = self.residual if w is None else self.residual_at(w)
        loss, dual_terms, rising, falling = self.sums(residual, stretch)
        return loss, dual_terms, Range(falling, rising), self.dual_weights

    def rounding_scales(self) -> tuple[float, Vector]:
        """Two factors of the square of what each entry of Xᵀβ sums up."""
        sizes = np.abs(self.problem.cost * self.scaled_alpha)
        return float(sizes.sum()), self.features.squares(sizes)

    def begin(self, sigma: float, reach: float | None) -> tuple[int, Vector]:
        """Pose a subproblem. Returns the number of its rows, and Xᵀβ."""
        near = None
        if reach is not None:
            near = np.empty(self.features.size, np.bool_)
            residuals, tube = (self.residual, self._earlier_residual), sigma * self.problem.epsilon
            mark_near(self.scaled_alpha, *residuals, self.problem.label, sigma, reach, tube, near)
        self._earlier_residual = self.residual  # Which frees the older one.
        self._subproblem = Subproblem(self, self.residual, sigma, ALL_ROWS if near is None else screened(near))
        self._gram_is_behind = True
        return self._subproblem.features.size, self.advance(0.0)[0]

    def set_direction(self, direction: Vector) -> None:
        self._subproblem.score_change = self._subproblem.features.scores(direction)

    def probe(self, step: float) -> tuple[float, float]:
        return self._subproblem.probe(step)

    def growths(self, grid: Grid) -> Vector:
        return growths_on(self._subproblem, grid)

    def advance(self, step: float) -> tuple[Vector, int, float, float]:
        """As `Subproblem.advance`, with Xᵀβ itself in place of its change."""
        subproblem = self._subproblem
        change, crossed, distance, squares = subproblem.advance(step)
        self.dual_weights += change
        if not isinstance(subproblem.places, slice):  # With all the rows, it works on this very array.
            self.scaled_alpha[subproblem.places] = subproblem.scaled_alpha
        return self.dual_weights, crossed, distance, squares

    def end(self) -> None:
        """Free the subproblem's arrays."""
        del self._subproblem

    @cached_property
    def _gram(self) -> ActiveGram:
        penalty = penalty_weights(self.features.width, self.problem.free_intercept)
        return ActiveGram(self.features, self.problem.cost, penalty)

    def gram(self) -> tuple[int, int, LowerTriangle]:
        """The number of active rows, how many have entered or left, and AᵀCA."""
        subproblem = self._subproblem
        if self._gram_is_behind:
            self._gram.narrow_to(subproblem.places, subproblem.features, subproblem.cost)
            self._gram_is_behind = False
        active = subproblem.piece & 1
        active_count = int(np.count_nonzero(active))
        changed = self._gram.update(active, active_count, subproblem.slope)
        return active_count, changed, LowerTriangle(self._gram.matrix)

    def hessian_diagonal(self) -> tuple[int, Vector]:
        """The number of active rows, and the diagonal of the loss's Hessian. It readies `hessian_times`."""
        subproblem = self._subproblem
        places = np.flatnonzero(subproblem.piece & 1)
        self._active = subproblem.features.restrict(places)
        self._active_weights = subproblem.slope * subproblem.cost[places]
        return len(places), self._active.squares(self._active_weights)

    def hessian_times(self, v: Vector) -> Vector:
        return self._active.combine(self._active_weights * self._active.scores(v))
