"""The augmented Lagrangian method of `newton`, for Crammer and Singer's problem."""

import math
from collections.abc import Callable

import numpy as np

from widemargin.runtime.arrays import Array, Indices
from widemargin.solvers.linear.crammer_singer.problem import CrammerSinger
from widemargin.solvers.linear.crammer_singer.subproblem import Springs, Subproblem, rows_in_play
from widemargin.solvers.linear.l2.newton import LEAST_SCREENED_WORK, MOST_STEPS, REACH, ROUGH, Schedule, small_gradient
from widemargin.solvers.linear.line_search import line_search
from widemargin.solvers.linear.problem import Point, SolverState
from widemargin.solvers.linear.systems import cholesky, conjugate_gradients, solve_factored

WIDEST_FACTOR = 2000
_DAMPING = 1e-11
_SAMPLED_SIGMA = 4.0


def solve_by_newton(
    problem: CrammerSinger,
    search: SolverState,
    start: Point | None,
    subproblem: type[Subproblem] = Subproblem,
    in_play: Callable[[CrammerSinger, Array, Array, Array, float], Indices | None] = rows_in_play,
) -> None:
    """Leave the best point found in `search`. A cluster passes its own ways to the rows."""
    features, start = problem.features, start or problem.origin
    W, blame, schedule = start.w, start.share, Schedule(features, problem.cost, 1.0)
    if W.any() and not blame.any():
        schedule.sigma *= _SAMPLED_SIGMA
    bounds, gains = problem.certify(W, blame, search)
    places, reach = None, REACH
    while not search.finished and math.isfinite(bounds.primal):
        closing = search.idle_rounds >= 2 or bounds.gap < 100 * search.goal.gap
        rows, earlier, before = subproblem(problem, blame, gains, schedule.sigma, places), gains, bounds
        new_W, steps = _minimise(problem, rows, W, search, closing)
        bounds, gains = problem.certify(new_W, blame := rows.all_blame(), search)
        if places is not None and bounds.primal - before.primal > before.primal - before.dual:
            # Rows that were left out were needed. The blame has still improved, but W has not.
            gains, bounds, places, reach = earlier, before, None, 2 * reach
            continue
        W = new_W
        if not schedule.advance(steps, search):
            return
        if problem.n_classes * features.size * features.row_work > LEAST_SCREENED_WORK:
            places = in_play(problem, blame, gains, earlier, reach)


def _minimise(
    problem: CrammerSinger, rows: Subproblem, W: Array, search: SolverState, closing: bool
) -> tuple[Array, int]:
    features, penalty, crossed, last_descent = problem.features, problem.penalty, 1.0, math.inf
    small, size = small_gradient(features, search, search.bounds.dual), features.typical_square
    # Little holds two groups of classes apart in a huge column, and a long step there drowns their details.
    diagonal = np.tile(penalty, (problem.n_classes, 1))
    diagonal[:, :-1] += _DAMPING * rows.sigma * problem.cost.mean() * features.typical_entries[:-1] ** 2
    weakest = rows.sigma * problem.cost.min()
    for steps in range(1, MOST_STEPS + 1):
        downhill = rows.pull() - penalty * W
        if steps > 1 and np.vdot(downhill, downhill) + size * downhill[:, -1] @ downhill[:, -1] <= small:
            break
        springs = rows.springs()
        if problem.free_intercept:  # Nothing holds the intercepts' mean, nor that of a class that shares no row.
            diagonal[:, -1] = weakest * np.where(springs.sharing.any(axis=0), 1e-7, 1e-2)
        direction = _direction(springs, diagonal, downhill, search)
        descent = float(np.vdot(downhill, direction))
        search.iterations += 1
        if not 0 < descent < math.inf or (not crossed and descent > 0.25 * last_descent):
            break
        rows.aim(direction)
        step = line_search(rows.probe, descent, float(np.vdot(penalty * direction, direction)))
        crossed, distance = rows.advance(step)
        W, last_descent = W + step * direction, descent
        if search.exhausted() or (not closing and descent <= ROUGH * distance):
            break
    return W, steps


def _direction(springs: Springs, diagonal: Array, downhill: Array, search: SolverState) -> Array:
    if downhill.size <= WIDEST_FACTOR:
        factor = cholesky(springs.matrix(), 1.0, diagonal.ravel())
        return solve_factored(factor, downhill.ravel()).reshape(downhill.shape)
    # One scaling for all classes keeps the rows of the direction summing to zero, as those of the optimum do.
    scaling = diagonal.max(axis=0) + springs.mean_diagonal()
    return conjugate_gradients(lambda V: diagonal * V + springs.times(V), downhill, scaling, search)
