"""An augmented Lagrangian method whose subproblems are solved by semismooth Newton steps in w.

Each round replaces the loss by a smooth one that is quadratic in a band of width 1/σ (see `subproblem`), minimises
that, takes the resulting shares as the next anchors and raises σ. Once residuals move little from round to round,
only the rows near the band take part; all rows are checked after every round.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from widemargin.operators.features.products import Features
from widemargin.runtime.arrays import Indices, Vector
from widemargin.runtime.jit import also_compiled
from widemargin.solvers.linear.certificate import Duals
from widemargin.solvers.linear.l2.subproblem import Subproblem, rows_in_play
from widemargin.solvers.linear.problem import Bounds, LinearProblem, Point, SolverState
from widemargin.solvers.linear.systems import Factored, Iterative

# A factor of this width takes about 0.2 s.
WIDEST_FACTOR = 3000
_MOST_ROUNDS, MOST_STEPS = 300, 200
# A rough round ends when Newton's decrement is this small beside the move of the shares.
ROUGH = 0.02
# The first Hessian is at most this much stiffer, for each row in the band, than the norm term.
_FIRST_STIFFNESS = 1e3
_FIRST_SIGMA, _WARM_SIGMA = 0.5, 10.0
# Past this stiffness a squared loss is all but a hard constraint, and needs the anchors too.
_STIFFEST_SQUARE = 1e7
_NARROWEST_BAND = 1e-11
LEAST_SCREENED_WORK = 1e5
REACH = 2.0


class RowState(NamedTuple):
    """Everything that keeps or reads a number for each row. A cluster has its own, which leave those on the workers."""

    duals: type[Duals]
    subproblem: type[Subproblem]
    in_play: Callable[[Duals, float, Vector, float], Indices | None]
    factored: type[Factored]
    iterative: Iterative


_LOCAL = RowState(Duals, Subproblem, rows_in_play, Factored, Iterative())


class Schedule:
    """σ from round to round, and when to give up."""

    def __init__(self, features: Features, cost: Vector, unit: float) -> None:
        """`unit` is the size of the targets."""
        self.stiffness = stiffness = float(cost.sum()) / len(cost) * features.typical_square
        self.sigma = min(_FIRST_SIGMA / unit, _FIRST_STIFFNESS / stiffness if 0 < stiffness < math.inf else math.inf)
        self.unit, self._rounds, self._stuck, self._primal = unit, 0, 0, math.inf

    def advance(self, steps: int, search: SolverState) -> bool:
        """Raise σ after a round of that many steps. Returns whether another round is worth trying."""
        self._rounds += 1
        self.sigma = next_sigma(self.sigma, steps, self.unit)
        # Where rounding error drowns the steps, a round runs to its limit and gains nothing.
        gained = search.bounds.primal < (1 - 1e-6) * self._primal or not search.idle_rounds
        self._stuck, self._primal = self._stuck + (steps >= MOST_STEPS and not gained), search.bounds.primal
        if self._stuck >= 2:
            return False
        # Columns of very different scales leave long plateaus while the band is wide.
        wide = self.sigma * self.unit < 1e3
        if search.converged:
            return search.idle_rounds < (12 if wide else 3)
        search.idle_rounds *= not wide
        return search.idle_rounds < 10 and self._rounds < _MOST_ROUNDS


@also_compiled
def next_sigma(sigma: float, steps: int, unit: float) -> float:
    if steps >= MOST_STEPS or sigma == math.inf:
        return sigma
    return min(sigma * (10.0 if steps <= 2 else 5.0 if steps <= 5 else 3.0), 1 / (_NARROWEST_BAND * unit))


def first_schedule(features: Features, problem: LinearProblem, has_w: bool, has_shares: bool) -> Schedule:
    """The schedule for a start that has these parts."""
    schedule = Schedule(features, problem.cost, problem.unit)
    if has_w:  # A start from a sample is the nearer, the more rows there are for each column.
        schedule.sigma *= _WARM_SIGMA if has_shares else min(max(features.size / features.width / 25, 2), _WARM_SIGMA)
    if problem.squared and schedule.stiffness < _STIFFEST_SQUARE:
        schedule.sigma = math.inf
    return schedule


def solve_by_newton(
    features: Features, problem: LinearProblem, search: SolverState, start: Point | None, state: RowState = _LOCAL
) -> None:
    """Leave the best point found in `search`."""
    duals, w, bounds = _first_point(features, problem, search, start, state)
    system = state.factored(features.size, features.width) if features.width <= WIDEST_FACTOR else state.iterative
    schedule = first_schedule(features, problem, bool(w.any()), bool(duals.share.any()))
    places, reach, closing = None, REACH, schedule.sigma == math.inf
    while not search.finished and math.isfinite(bounds.primal):
        earlier, before = duals.residual, bounds
        new_w, steps = _minimise(state.subproblem(duals, schedule.sigma, places), system, w, search, bounds, closing)
        bounds = duals.certify(new_w, search)
        if places is not None and bounds.primal - before.primal > before.primal - before.dual:
            # Rows that were left out were needed. The shares have still improved, but w has not.
            duals.residual, bounds, places, reach = earlier, before, None, 2 * reach
            continue
        w, closing = new_w, _nearly_there(duals, new_w, bounds, search) or search.idle_rounds >= 2
        if not schedule.advance(steps, search):
            return
        if not problem.squared and features.size * features.row_work > LEAST_SCREENED_WORK:
            places = state.in_play(duals, schedule.sigma, earlier, reach)


def _first_point(
    features: Features, problem: LinearProblem, search: SolverState, start: Point | None, state: RowState
) -> tuple[Duals, Vector, Bounds]:
    """The start, unless it is worse than no start, as it may be when the data has changed."""
    duals, w = state.duals(features, problem, None), np.zeros(features.width)
    bounds = duals.certify(w, search)
    if start is not None:
        warm = state.duals(features, problem, start.share if start.share.size else None)
        if (warm_bounds := warm.certify(start.w, search)).primal < bounds.primal:
            return warm, start.w, warm_bounds
    return duals, w, bounds


def small_gradient(features: Features, search: SolverState, objective: float) -> float:
    """The size of ‖w − Xᵀβ‖² that spoils neither the gap nor the scores."""
    return gradient_floor(search.aim.gap, search.aim.violation, features.typical_square, objective)


@also_compiled
def gradient_floor(gap: float, violation: float, typical_square: float, objective: float) -> float:
    in_scores = (0.02 * violation) ** 2 / (typical_square if typical_square else 1.0)
    return min(0.1 * gap * max(objective, 0.0), in_scores)


def _nearly_there(duals: Duals, w: Vector, bounds: Bounds, search: SolverState) -> bool:
    """Whether the next round can reach the goal, provided that it brings w and Xᵀβ together."""
    rest = Bounds(bounds.norm, bounds.loss, bounds.dual + duals.problem.norm(w - duals.pull), bounds.violation)
    return search.goal.shortfall(rest) <= 8


def _minimise(
    rows: Subproblem, system: Factored | Iterative, w: Vector, search: SolverState, bounds: Bounds, closing: bool
) -> tuple[Vector, int]:
    """Newton steps on one subproblem: to its minimum when `closing`, and otherwise roughly."""
    duals, small = rows.duals, small_gradient(rows.duals.features, search, bounds.dual)
    downhill, last_descent, crossed = duals.pull - duals.penalty * w, math.inf, 1
    for steps in range(1, MOST_STEPS + 1):  # noqa: B007
        direction = system.solve(rows, downhill, search)
        descent = float(downhill @ direction)
        search.iterations += 1
        # Within one quadratic piece a step leaves next to nothing, unless rounding error is all that there is.
        # With no band the intercept is damped, so the steps are not Newton's.
        if not 0 < descent < math.inf or (not crossed and descent > 0.25 * last_descent and rows.has_band):
            break
        rows.aim(direction)
        step = rows.best_step(descent, 2 * duals.problem.norm(direction))
        crossed, distance, mass = rows.advance(step)
        w, last_descent = w + step * direction, descent
        downhill = duals.pull - duals.penalty * w
        left = float(downhill @ downhill) + duals.features.typical_square * downhill[-1] ** 2
        if rows.exact:
            small = small_gradient(duals.features, search, duals.problem.norm(w) + mass / 4)
        if left <= small or search.exhausted():
            break
        if not closing and (descent <= ROUGH * distance or (not crossed and step == 1)):
            break
    rows.commit()
    return w, steps
