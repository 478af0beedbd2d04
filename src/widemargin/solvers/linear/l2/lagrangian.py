"""A `LinearProblem` with an L2 penalty as a `Lagrangian`: its certificate and Newton's system, from its parts' sums.

The system is (R + slope·AᵀCA)·direction = −gradient, for the norm term's diagonal R, the active rows A and their
costs C.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from widemargin.operators.parts import LowerTriangle, Parts, Range
from widemargin.runtime.arrays import EPSILON, Array, Vector
from widemargin.runtime.jit import also_compiled
from widemargin.solvers.linear.augmented_lagrangian import Move
from widemargin.solvers.linear.certificate import stretched
from widemargin.solvers.linear.cholesky import cholesky, solve_factored
from widemargin.solvers.linear.conjugate_gradients import conjugate_gradients
from widemargin.solvers.linear.duals import alpha_at_hand, violation_of
from widemargin.solvers.linear.l2.part import L2Part
from widemargin.solvers.linear.l2.sharded_line_search import search_on_grids
from widemargin.solvers.linear.l2.subproblem import slope_of
from widemargin.solvers.linear.line_search import line_search
from widemargin.solvers.linear.schedule import cold_sigma
from widemargin.solvers.linear.state import Bounds, Point, SolverState
from widemargin.solvers.linear.summary import Summary

_WARM_SIGMA = 10.0
# Past this scaled C a squared loss is all but a hard constraint, and needs the multipliers too.
_HARDEST_SQUARE = 1e7
# If w keeps meeting the tolerance and Xᵀβ does not, that is the sum's rounding error. The model is w, so it stands.
_MOST_REBUILDS = 4


def first_sigma(summary: Summary, start: Point | None) -> float:
    if summary.form.squared and summary.scaled_C < _HARDEST_SQUARE:
        return math.inf
    sigma = cold_sigma(summary)
    if start is None or not start.w.any():
        return sigma
    if start.scaled_alpha.any():
        return sigma * _WARM_SIGMA
    # A start from a sample is the nearer, the more rows there are for each column.
    return sigma * min(max(summary.size / summary.width / 25, 2), _WARM_SIGMA)


@also_compiled
def intercept_damping(slope: float, cost: float) -> float:
    """The Hessian's entry for a free intercept, when no row is active and so nothing else holds it."""
    return 1e-3 * slope * cost


class L2Lagrangian:
    damps_hessian = False
    loosest_rough_gap = math.inf
    _sigma: float
    _gram: Callable[[], tuple[int, int, LowerTriangle]]
    _diagonal: Callable[[], tuple[int, Vector]]

    def __init__(self, parts: Parts[L2Part], summary: Summary, factorised: bool = True) -> None:
        """The parts' dual variables must be zero. Unless `factorised`, the system goes to conjugate gradients."""
        self.summary = summary
        self._active_count = 0
        self._parts = parts
        self._factorised = factorised
        self._dual_weights = self.origin
        self._factor: Array | None = None
        self._imbalance: Callable[[], tuple[float, float, float]] | None = None
        """None while the dual variables are known to be balanced."""
        self._has_drifted = False
        """Whether Xᵀβ has been updated by steps, and so carries their rounding error."""
        self._rebuilds = 0

    @property
    def origin(self) -> Vector:
        return np.zeros(self.summary.width)

    @property
    def steps_should_shrink(self) -> bool:
        """With no active row the intercept is damped, so the steps are not Newton's. Nor are rough solutions."""
        return self._factorised and self._active_count > 0

    def dual_weights(self) -> Vector:
        return self._dual_weights

    def first_sigma(self, start: Point) -> float:
        return first_sigma(self.summary, start)

    def start_from(self, scaled_alpha: Vector) -> None:
        self._parts.later(L2Part.start_from, scaled_alpha)
        self._has_drifted = False
        if scaled_alpha.size:
            self._imbalance = partial(self._parts.sum, L2Part.imbalance)

    def step_back(self) -> None:
        self._parts.later(L2Part.step_back)

    def certify(self, w: Vector, state: SolverState) -> Bounds:
        parts = self._parts
        if self.summary.form.free_intercept and self._imbalance is not None:
            parts.later(L2Part.rebalance, self._imbalance())
        self._imbalance = None
        parts.later(L2Part.move_to, w)
        loss, dual_terms, slopes, self._dual_weights = parts.sum(L2Part.measure, None, 0.0)
        bounds, factor = self._bounds(w, loss, dual_terms, slopes, None)
        if state.tolerance.shortfall(bounds) <= 1:
            if math.isfinite(state.tolerance.violation) and self._rebuilds < _MOST_REBUILDS:
                self._rebuilds += 1
                w = self._rebuilt_from_duals(w, state)
                loss, dual_terms, slopes, _ = parts.sum(L2Part.measure, w, 0.0)
                bounds, factor = self._bounds(w, loss, dual_terms, slopes, w)
            elif self._has_drifted:
                self._dual_weights = parts.sum(L2Part.refresh)
                dual = dual_terms - self.summary.norm(self._dual_weights)
                bounds = Bounds(bounds.norm, bounds.loss, dual, bounds.violation)
        state.offer(factor * w, alpha_at_hand(parts), bounds)
        return bounds

    def _bounds(
        self, w: Vector, loss: float, dual_terms: float, slopes: Range, measured_at: Vector | None
    ) -> tuple[Bounds, float]:
        """The bounds from the results of `L2Part.measure(measured_at)`, and the factor on w that reaches them."""
        summary = self.summary
        violation = violation_of(slopes.greatest, slopes.least, summary.form.free_intercept)
        bounds = Bounds(summary.norm(w), loss, dual_terms - summary.norm(self._dual_weights), violation)
        if summary.form.regression:
            return bounds, 1.0

        def loss_at(stretch: float) -> float:
            return self._parts.sum(L2Part.measure, measured_at, stretch)[0]

        return stretched(bounds, violation_of(slopes.greatest, slopes.least, False), loss_at)

    def _rebuilt_from_duals(self, w: Vector, state: SolverState) -> Vector:
        """Xᵀβ, except in columns so large that its rounding error would show in the scores, and w agrees with it."""
        rounding_scales = self._parts.prefetch(L2Part.rounding_scales)
        self._dual_weights = self._parts.sum(L2Part.refresh)
        drift = self.summary.penalty * (self._dual_weights - w)
        if float(drift @ drift) * self.summary.typical_square > (1e-4 * state.polish.violation) ** 2:
            total, by_column = rounding_scales()
            drift[np.abs(drift) <= 32 * EPSILON * np.sqrt(total * by_column)] = 0.0
        return w + drift

    def begin(self, sigma: float, reach: float | None) -> int:
        self._sigma = sigma
        self._factor = None
        self._has_drifted = True
        self._prefetch()
        size, self._dual_weights = self._parts.sum(L2Part.begin, sigma, reach)
        return size

    def advance(self, step: float) -> Move:
        self._prefetch()
        self._dual_weights, crossed, distance, squares = self._parts.sum(L2Part.advance, step)
        # With no multipliers, a row's scaled alpha is twice its slack.
        return Move(crossed, distance / self._sigma, squares / 4 if self._sigma == math.inf else None)

    def _prefetch(self) -> None:
        """After a move comes either another direction or a certificate."""
        if self._factorised:
            self._gram = self._parts.prefetch(L2Part.gram)
        else:
            self._diagonal = self._parts.prefetch(L2Part.hessian_diagonal)
        if self.summary.form.free_intercept:
            self._imbalance = self._parts.prefetch(L2Part.imbalance)

    def end(self) -> None:
        self._parts.later(L2Part.end)

    def direction(self, negative_gradient: Vector, state: SolverState) -> Vector:
        slope = slope_of(self._sigma, self.summary.form.squared)
        if not self._factorised:
            return self._by_conjugate_gradients(negative_gradient, slope, state)
        self._active_count, changed, gram = self._gram()
        if changed or self._factor is None:
            self._factor = cholesky(gram.matrix, slope, self._damped_penalty(slope))
        return solve_factored(self._factor, negative_gradient)

    def _by_conjugate_gradients(self, negative_gradient: Vector, slope: float, state: SolverState) -> Vector:
        self._active_count, diagonal = self._diagonal()
        penalty = self._damped_penalty(slope)
        # With fewer rows than columns most eigenvalues are exactly 1, and full scaling would spread them out.
        columns_a_row = self.summary.width / max(self._active_count, 1)
        diagonal[:-1] /= 1 + 10 * slope * self.summary.mean_cost * columns_a_row
        diagonal += penalty

        def times(v: Vector) -> Vector:
            return penalty * v + self._parts.sum(L2Part.hessian_times, v)

        return conjugate_gradients(times, negative_gradient, diagonal, state)

    def _damped_penalty(self, slope: float) -> Vector:
        summary = self.summary
        if self._active_count or not summary.form.free_intercept:
            return summary.penalty
        return np.append(summary.penalty[:-1], intercept_damping(slope, summary.mean_cost))

    def best_step(self, direction: Vector, decrement: float, curvature: float) -> float:
        parts = self._parts
        parts.later(L2Part.set_direction, direction)
        if parts.local is None:  # A grid costs more work than a few probes, but takes one round for them all.
            step = search_on_grids(partial(parts.sum, L2Part.growths), decrement, curvature)
            if step is not None:
                return step
        return line_search(partial(parts.sum, L2Part.probe), decrement, curvature)
