"""The augmented Lagrangian method, whose subproblems are solved by semismooth Newton steps in w.

    minimise ½‖w‖² + loss(Xw),   for a convex, piecewise linear or quadratic loss.

Each subproblem replaces the loss by its Moreau envelope about the current multipliers, which is quadratic over a
width of 1/σ. Its minimum gives the next multipliers, and σ grows. Only the active rows, those on a quadratic piece,
enter the Hessian. Once scores move little, rows far from active are screened out of a subproblem; all rows are
checked after each.

Yan and Li, "An efficient augmented Lagrangian method for support vector machine" (2020), arXiv:1912.06800.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from widemargin.runtime.arrays import Array
from widemargin.solvers.linear import schedule
from widemargin.solvers.linear.state import NO_ALPHA, Bounds, Point, SolverState
from widemargin.solvers.linear.summary import Summary

_MOST_SUBPROBLEMS = 300
# With less work than this in a pass, choosing the rows costs more than leaving some out saves.
_LEAST_SCREENED_WORK = 1e5


class Move(NamedTuple):
    """What a step did to the rows."""

    crossed: int
    """How many went to another piece of the loss."""
    multiplier_move: float
    """Σ cost·‖alpha − multiplier‖²/σ."""
    loss: float | None = None
    """The true loss, if the subproblem is the problem itself."""


class Lagrangian(Protocol):
    """One kind of problem as the method sees it. It reaches the rows only through `Parts`."""

    summary: Summary
    damps_hessian: bool
    loosest_rough_gap: float
    """For a wider tolerance, such as that of a sample, no subproblem is solved roughly."""

    @property
    def origin(self) -> Array:
        """w = 0."""

    @property
    def steps_should_shrink(self) -> bool:
        """Whether the last `direction` is so near Newton's that, within one piece, the next must be far shorter."""

    def start_from(self, scaled_alpha: Array) -> None:
        """Set the dual variables. An empty array stands for zeros."""

    def first_sigma(self, start: Point) -> float: ...

    def certify(self, w: Array, state: SolverState) -> Bounds:
        """Score all the rows at w, measure the dual variables against it, and offer the pair to `state`."""

    def step_back(self) -> None:
        """Go back to the scores before those of the last `certify`."""

    def begin(self, sigma: float, reach: float | None) -> int:
        """Pose a subproblem, on the rows within `reach` of being active or on all. Returns their number."""

    def dual_weights(self) -> Array:
        """Xᵀβ, after `certify`, `begin` or `advance`."""

    def direction(self, negative_gradient: Array, state: SolverState) -> Array: ...

    def best_step(self, direction: Array, decrement: float, curvature: float) -> float: ...

    def advance(self, step: float) -> Move: ...

    def end(self) -> None:
        """Leave the subproblem. Its dual variables are the next one's multipliers."""


def minimise(lagrangian: Lagrangian, state: SolverState, start: Point | None) -> None:
    """Leave the best point found in `state`."""
    summary = lagrangian.summary
    start, bounds = first_point(lagrangian, state, start)
    w, sigma = start.w, lagrangian.first_sigma(start)
    can_screen = not summary.form.squared and summary.pass_work > _LEAST_SCREENED_WORK
    screen, reach = False, schedule.FIRST_REACH
    always_exact = state.tolerance.gap > lagrangian.loosest_rough_gap
    exact = sigma == math.inf
    stall = _StallDetector(summary.score_scale)
    while not state.finished and math.isfinite(bounds.primal):
        screened = lagrangian.begin(sigma, reach if screen else None) < summary.size
        new_w, steps = _newton(lagrangian, w, state, bounds.dual, exact or always_exact)
        lagrangian.end()
        new_bounds = lagrangian.certify(new_w, state)
        if screened and schedule.screening_failed(new_bounds.primal, bounds.primal, bounds.dual):
            lagrangian.step_back()
            screen, reach = False, 2 * reach
            continue
        w, bounds, screen = new_w, new_bounds, can_screen
        dual_at_minimum = bounds.dual + summary.norm(w - lagrangian.dual_weights())
        shortfall = state.tolerance.shortfall(Bounds(bounds.norm, bounds.loss, dual_at_minimum, bounds.violation))
        exact = schedule.needs_exact_solve(shortfall, state.idle_checks)
        sigma = schedule.next_sigma(sigma, steps, summary.score_scale)
        if stall.has_stalled(state, sigma, steps):
            return


def first_point(lagrangian: Lagrangian, state: SolverState, start: Point | None) -> tuple[Point, Bounds]:
    """The start, unless it is worse than w = 0, as it may be when the data has changed."""
    origin = Point(lagrangian.origin, NO_ALPHA)
    bounds = lagrangian.certify(origin.w, state)
    if start is not None:
        lagrangian.start_from(start.scaled_alpha)
        warm_bounds = lagrangian.certify(start.w, state)
        if warm_bounds.primal < bounds.primal:
            return start, warm_bounds
        lagrangian.start_from(NO_ALPHA)
        lagrangian.step_back()
    return origin, bounds


def _newton(lagrangian: Lagrangian, w: Array, state: SolverState, objective: float, exact: bool) -> tuple[Array, int]:
    """Steps on one subproblem: to its minimum if `exact`, and otherwise roughly. Returns w and their number."""
    summary, polish = lagrangian.summary, state.polish
    negative_gradient = lagrangian.dual_weights() - summary.penalty * w
    last_decrement, crossed = math.inf, 1
    steps = 0
    while steps < schedule.MOST_NEWTON_STEPS:
        direction = lagrangian.direction(negative_gradient, state)
        decrement = float(np.vdot(negative_gradient, direction))
        steps += 1
        state.spend(1)
        if schedule.is_rounding_error(decrement, last_decrement, crossed, lagrangian.steps_should_shrink):
            break
        step = lagrangian.best_step(direction, decrement, 2 * summary.norm(direction))
        crossed, multiplier_move, loss = lagrangian.advance(step)
        w = w + step * direction
        last_decrement = decrement
        roughly_solved = schedule.is_roughly_solved(decrement, multiplier_move, crossed, step, lagrangian.damps_hessian)
        if state.exhausted() or (roughly_solved and not exact):
            break
        negative_gradient = lagrangian.dual_weights() - summary.penalty * w
        if loss is not None:
            objective = summary.norm(w) + loss
        floor = schedule.gradient_floor(polish.gap, polish.violation, summary.typical_square, objective)
        if _squared_size(negative_gradient, summary.typical_square) <= floor:
            break
    return w, steps


def _squared_size(gradient: Array, typical_square: float) -> float:
    """The intercept's entry counts as if its column were as long as a row."""
    of_intercepts = gradient[..., -1]
    return float(np.vdot(gradient, gradient) + typical_square * np.vdot(of_intercepts, of_intercepts))


class _StallDetector:
    def __init__(self, score_scale: float) -> None:
        self._score_scale = score_scale
        self._subproblems = 0
        self._fruitless = 0
        self._primal = math.inf

    def has_stalled(self, state: SolverState, sigma: float, steps: int) -> bool:
        """Ask after each subproblem, with the steps that it took and the next σ."""
        self._subproblems += 1
        # Where rounding error drowns the steps, a subproblem runs to its limit and gains nothing.
        gained = state.bounds.primal < (1 - 1e-6) * self._primal or not state.idle_checks
        self._primal = state.bounds.primal
        if steps >= schedule.MOST_NEWTON_STEPS and not gained:
            self._fruitless += 1
        if self._fruitless >= 2:
            return True
        plateau = schedule.may_plateau(sigma, self._score_scale)
        if state.converged:
            return state.idle_checks >= (12 if plateau else 3)
        if plateau:
            state.idle_checks = 0
        return state.idle_checks >= 10 or self._subproblems >= _MOST_SUBPROBLEMS
