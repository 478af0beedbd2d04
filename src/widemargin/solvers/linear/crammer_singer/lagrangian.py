"""Crammer and Singer's problem as a `Lagrangian`: its certificate and Newton's system, from its parts' sums."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from widemargin.operators.parts import LowerTriangle, Parts
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import also_compiled
from widemargin.solvers.linear.augmented_lagrangian import Move
from widemargin.solvers.linear.certificate import stretched
from widemargin.solvers.linear.cholesky import cholesky, solve_factored
from widemargin.solvers.linear.conjugate_gradients import conjugate_gradients
from widemargin.solvers.linear.crammer_singer.part import CrammerSingerPart
from widemargin.solvers.linear.line_search import line_search
from widemargin.solvers.linear.schedule import cold_sigma
from widemargin.solvers.linear.state import NO_ALPHA, Bounds, Point, SolverState
from widemargin.solvers.linear.summary import Summary

_DAMPING = 1e-11
_SAMPLED_SIGMA = 4.0


def damping(summary: Summary, mean_squares: Vector) -> Vector:
    """What each column adds to the Hessian's diagonal, over σ.

    Little holds two groups of classes apart in a huge column, and a long step there drowns their details.
    """
    return np.append(_DAMPING * summary.mean_cost * mean_squares[:-1], 0.0)


@also_compiled
def intercept_damping(least_weight: float, active_count: Any) -> Any:
    """Nothing holds the mean of free intercepts, nor the intercept of a class with no active row."""
    return least_weight * (1e-7 * (active_count > 0) + 1e-2 * (active_count == 0))


class CrammerSingerLagrangian:
    damps_hessian = True
    steps_should_shrink = True
    loosest_rough_gap = 0.01  # After rough solves on a sample, the steps on all the rows cost about 6% more.
    _sigma: float
    _diagonal: Array
    """What the norm term and the damping add to the Hessian."""
    _dual_weights: Callable[[], Array]
    _hessian: Callable[[], tuple[Indices, LowerTriangle]]
    _hessian_diagonal: Callable[[], tuple[Indices, Vector]]

    def __init__(self, parts: Parts[CrammerSingerPart], summary: Summary, factorised: bool = True) -> None:
        """The parts' dual variables must be zero. Unless `factorised`, the system goes to conjugate gradients."""
        self.summary = summary
        self._parts = parts
        self._factorised = factorised

    @property
    def origin(self) -> Array:
        return np.zeros((self.summary.form.hyperplanes, self.summary.width))

    @cached_property
    def _scales(self) -> tuple[Vector, float]:
        """Each column's mean square, and the least cost."""
        squares, costs = self._parts.sum(CrammerSingerPart.scales)
        return squares / self.summary.size, costs.least

    def dual_weights(self) -> Array:
        return self._dual_weights()

    def first_sigma(self, start: Point) -> float:
        from_sample = start.w.any() and not start.scaled_alpha.any()
        return cold_sigma(self.summary) * (_SAMPLED_SIGMA if from_sample else 1.0)

    def start_from(self, scaled_alpha: Array) -> None:
        self._parts.later(CrammerSingerPart.start_from, scaled_alpha)

    def step_back(self) -> None:
        self._parts.later(CrammerSingerPart.step_back)

    def certify(self, w: Array, state: SolverState) -> Bounds:
        parts, summary = self._parts, self.summary
        W = w - w.sum(axis=0) / len(w)  # What the classes share changes no loss, and only adds to the norm.
        loss, violations, class_totals = parts.sum(CrammerSingerPart.measure, W)
        factors = _balancing(class_totals) if summary.form.free_intercept else None
        dual_terms, dual_weights = parts.sum(CrammerSingerPart.dual_sums, factors)
        self._dual_weights = lambda: dual_weights
        bounds = Bounds(summary.norm(W), loss, dual_terms - summary.norm(dual_weights), violations.greatest)
        bounds, factor = stretched(bounds, bounds.violation, partial(parts.sum, CrammerSingerPart.stretched_loss))
        state.offer(factor * W, NO_ALPHA if parts.local is None else parts.local.alpha, bounds)
        return bounds

    def begin(self, sigma: float, reach: float | None) -> int:
        summary, mean_squares = self.summary, self._scales[0]
        self._sigma = sigma
        self._diagonal = self.origin + summary.penalty + sigma * damping(summary, mean_squares)
        self._prefetch()
        return self._parts.sum(CrammerSingerPart.begin, sigma, reach)

    def advance(self, step: float) -> Move:
        self._prefetch()
        return Move(*self._parts.sum(CrammerSingerPart.advance, step))

    def _prefetch(self) -> None:
        self._dual_weights = self._parts.prefetch(CrammerSingerPart.dual_weights)
        if self._factorised:
            self._hessian = self._parts.prefetch(CrammerSingerPart.hessian)
        else:
            self._hessian_diagonal = self._parts.prefetch(CrammerSingerPart.hessian_diagonal)

    def end(self) -> None:
        self._parts.later(CrammerSingerPart.end)

    def direction(self, negative_gradient: Array, state: SolverState) -> Array:
        if self._factorised:
            active_by_class, hessian = self._hessian()
            factor = cholesky(hessian.matrix, 1.0, self._damped(active_by_class).ravel())
            return solve_factored(factor, negative_gradient.ravel()).reshape(negative_gradient.shape)
        active_by_class, mean_diagonal = self._hessian_diagonal()
        diagonal = self._damped(active_by_class)

        def times(V: Array) -> Array:
            image: Array = diagonal * V + self._parts.sum(CrammerSingerPart.hessian_times, V)
            return image

        # One scaling for all classes keeps the rows of the direction summing to zero, as those of the optimum do.
        return conjugate_gradients(times, negative_gradient, diagonal.max(axis=0) + mean_diagonal, state)

    def _damped(self, active_by_class: Indices) -> Array:
        if self.summary.form.free_intercept:
            self._diagonal[:, -1] = intercept_damping(self._sigma * self._scales[1], active_by_class)
        return self._diagonal

    def best_step(self, direction: Array, decrement: float, curvature: float) -> float:
        self._parts.later(CrammerSingerPart.set_direction, direction)
        return line_search(partial(self._parts.sum, CrammerSingerPart.probe), decrement, curvature)


def _balancing(class_totals: Array) -> Vector | None:
    """Factors on each class's rows with which every column of C·alpha sums to zero, if any are needed."""
    if not np.isfinite(class_totals).all():
        return np.zeros(len(class_totals))
    imbalance = class_totals.sum(axis=1)
    if np.abs(imbalance).max() <= 1e-11 * np.abs(class_totals).sum():  # As near as rounding allows.
        return None
    factors: Vector = np.maximum(1 - np.linalg.lstsq(class_totals, imbalance, rcond=1e-13)[0], 0.0)
    return factors / float(factors.max() or 1.0)
