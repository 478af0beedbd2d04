"""The method of `augmented_lagrangian` in one compiled call, for problems whose steps cost less than Python would.

It follows the same `schedule`, but takes the plain way only. A problem that outlasts the call, or whose rounding
error needs care, is handed back.
"""

import math
from typing import TypeAlias

import numpy as np

from widemargin.operators.features.loops import Storage, add_rows, copy_into, dot_rows
from widemargin.operators.features.products import Features
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import jit, linked
from widemargin.solvers.linear.active_gram import update_gram
from widemargin.solvers.linear.cholesky import cholesky, substitute
from widemargin.solvers.linear.l2.lagrangian import first_sigma, intercept_damping
from widemargin.solvers.linear.l2.measure import half_square, loss_of, measure, offer_measured
from widemargin.solvers.linear.l2.subproblem import advance_rows, mark_near, probe_rows, slope_of
from widemargin.solvers.linear.line_search import PROBES, narrow, unbracketed
from widemargin.solvers.linear.problem import LinearProblem, upper_bound
from widemargin.solvers.linear.schedule import (
    FIRST_REACH,
    MOST_NEWTON_STEPS,
    gradient_floor,
    is_roughly_solved,
    is_rounding_error,
    may_plateau,
    needs_exact_solve,
    next_sigma,
    screening_failed,
)
from widemargin.solvers.linear.state import PROGRESS, Bounds, Point, SolverState
from widemargin.solvers.linear.summary import Summary
from widemargin.solvers.stopping import relative_gap

_MOST_SUBPROBLEMS = 30
_MOST_IDLE_CHECKS = 3


_Rows: TypeAlias = tuple[Indices, Vector, Array, Vector, Array]
"""Each row's place in the storage, cost, label and scaled alpha, and whether the Gram matrix counts it."""
_Settings: TypeAlias = tuple[float, bool, bool, float, float, float]
"""ε, whether the loss is squared and the intercept free, a row's typical square, and the gap and violation to reach."""


def solve_compiled(
    features: Features, problem: LinearProblem, summary: Summary, state: SolverState, start: Point | None, steps: int
) -> Point | None:
    """Take up to that many steps, and offer the answer to `state` if it is polished. Returns where to go on from."""
    allowed = state.steps_allowed(steps)
    w = np.zeros(features.width) if start is None else start.w.copy()
    has_alpha = start is not None and start.scaled_alpha.size > 0
    scaled_alpha = problem.feasible(start.scaled_alpha) if start and has_alpha else np.zeros(features.size)
    rows = features.rows, problem.cost, problem.label, scaled_alpha, np.zeros(features.size, np.int8)
    settings = *loss_of(problem), summary.typical_square, float(state.polish.gap), float(state.polish.violation)
    sigma = first_sigma(summary, start)
    taken, *found = _minimise(
        features.storage, rows, problem.target, w, features.block(), settings, sigma, summary.score_scale, allowed
    )
    state.spend(taken)
    bounds, reached = Bounds(*found), Point(w, scaled_alpha)
    if not state.polish.shortfall(bounds) <= 1:
        return reached if taken == allowed and math.isfinite(bounds.primal) else start
    offer_measured(features, problem, summary, state, reached, bounds)
    return reached


@jit
def _minimise(
    storage: Storage,
    all_rows: _Rows,
    target: Vector,
    w: Vector,
    block: Array,
    settings: _Settings,
    sigma: float,
    score_scale: float,
    allowed: int,
) -> tuple[int, float, float, float, float]:
    """Improve w and the dual variables in place. Returns the steps taken and the `Bounds` of the last check."""
    rows, cost, label, scaled_alpha, counted = all_rows
    epsilon, squared, free_intercept, _, wanted_gap, wanted_violation = settings
    size, width = len(rows), len(w)
    measured, form = (rows, target, cost, label, scaled_alpha), (epsilon, squared, free_intercept)

    by_row = np.empty((8, size))
    residual, earlier_residual, scratch = by_row[0], by_row[1], by_row[2]
    near = np.empty(size, np.bool_)
    # The rows that pass the screening are gathered at the front of these.
    places, kept_rows = np.empty(size, np.int64), np.empty(size, np.int64)
    z, score_change, multiplier = by_row[3], by_row[4], by_row[5]
    kept_cost, kept_alpha = by_row[6], by_row[7]
    bytes_by_row = np.empty((3, size), np.int8)
    kept_label, kept_counted, piece = bytes_by_row[0], bytes_by_row[1], bytes_by_row[2]
    gram = np.zeros((width, width))
    by_column = np.zeros((6, width))
    dual_weights, last_w = by_column[0], by_column[1]  # The other four are `_newton`'s.

    steps = idle_checks = 0
    kept, reach = size, FIRST_REACH
    least_shortfall = last_primal = math.inf
    last_dual = norm = loss = dual = violation = 0.0
    for number in range(_MOST_SUBPROBLEMS):
        dot_rows(storage, rows, w, residual)
        norm, loss, dual, violation = measure(storage, measured, form, w, residual, dual_weights, scratch)
        primal = norm + loss
        shortfall = max(relative_gap(primal, dual) / wanted_gap, violation / wanted_violation)
        if shortfall < PROGRESS * least_shortfall or may_plateau(sigma, score_scale):
            idle_checks = 0
        else:
            idle_checks += 1
        least_shortfall = min(least_shortfall, shortfall)
        out_of_steps = steps >= allowed or number == _MOST_SUBPROBLEMS - 1
        if shortfall <= 1 or not primal < math.inf or out_of_steps or idle_checks > _MOST_IDLE_CHECKS:
            break

        screen = number > 0 and not squared
        shortfall_at_minimum = math.inf
        if kept < size and screening_failed(primal, last_primal, last_dual):
            residual, earlier_residual = earlier_residual, residual
            screen, reach = False, 2 * reach
            copy_into(last_w, w)
        else:
            last_primal, last_dual = primal, dual
            copy_into(w, last_w)
            dual_at_minimum = dual
            for column in range(width - free_intercept):
                dual_at_minimum += (w[column] - dual_weights[column]) ** 2 / 2
            gap_at_minimum = relative_gap(primal, dual_at_minimum)
            shortfall_at_minimum = max(gap_at_minimum / wanted_gap, violation / wanted_violation)
        exact = sigma == math.inf or needs_exact_solve(shortfall_at_minimum, idle_checks)

        # The subproblem. It keeps the rows that are in the Gram matrix, and the first so that it has one.
        if screen:
            mark_near(scaled_alpha, residual, earlier_residual, label, sigma, reach, sigma * epsilon, near)
        kept = 0
        for row in range(size):
            places[kept] = row
            kept += (not screen) | near[row] | (counted[row] != 0) | (row == 0)
        slope = slope_of(sigma, squared)
        for place in range(kept):
            row = places[place]
            kept_rows[place] = rows[row]
            kept_cost[place] = cost[row]
            kept_label[place] = label[row]
            kept_counted[place] = counted[row]
            kept_alpha[place] = multiplier[place] = scaled_alpha[row]
            z[place] = slope * residual[row] + slope / sigma * scaled_alpha[row]
            score_change[place] = 0.0
        some_rows = kept_rows[:kept], kept_cost[:kept], kept_label[:kept], kept_alpha[:kept], kept_counted[:kept]
        row_state = z[:kept], score_change[:kept], multiplier[:kept], piece[:kept], scratch[:kept]
        most = min(MOST_NEWTON_STEPS, allowed - steps)
        taken = _newton(
            storage, some_rows, row_state, w, by_column, gram, block, settings, sigma, last_dual, exact, most
        )
        for place in range(kept):
            scaled_alpha[places[place]] = kept_alpha[place]
            counted[places[place]] = kept_counted[place]
        steps += taken
        sigma = next_sigma(sigma, taken, score_scale)
        residual, earlier_residual = earlier_residual, residual
    return steps, norm, loss, dual, violation


@linked
@jit
def _newton(
    storage: Storage,
    some_rows: _Rows,
    row_state: tuple[Vector, Vector, Vector, Array, Vector],
    w: Vector,
    by_column: Array,
    gram: Array,
    block: Array,
    settings: _Settings,
    sigma: float,
    objective: float,
    exact: bool,
    most_steps: int,
) -> int:
    """Steps on one subproblem: to its minimum if `exact`, and otherwise roughly. Returns their number."""
    rows, cost, label, scaled_alpha, counted = some_rows
    z, score_change, multiplier, piece, beta_change = row_state
    epsilon, squared, free_intercept, typical_square, wanted_gap, wanted_violation = settings
    dual_weights, peak, penalty = by_column[0], by_column[2], by_column[3]
    negative_gradient, direction = by_column[4], by_column[5]
    width = len(w)
    slope, upper = slope_of(sigma, squared), upper_bound(squared)
    tube = slope * epsilon
    steps, step, decrement = 0, 0.0, math.inf
    while True:
        _, crossed, distance, squares = advance_rows(
            z, score_change, scaled_alpha, cost, label, multiplier, piece, beta_change, step * slope, tube, upper
        )
        add_rows(storage, rows, beta_change, dual_weights)
        for column in range(width):
            penalty[column] = column < width - free_intercept
            negative_gradient[column] = direction[column] = dual_weights[column] - penalty[column] * w[column]
        if sigma == math.inf:
            objective = half_square(w, free_intercept) + squares / 4
        gradient_size = 2 * half_square(negative_gradient, False) + typical_square * negative_gradient[-1] ** 2
        solved = gradient_size <= gradient_floor(wanted_gap, wanted_violation, typical_square, objective)
        solved |= not exact and is_roughly_solved(decrement, distance / sigma, crossed, step, False)
        if steps and (solved or steps == most_steps):
            return steps

        active_count = update_gram(storage, rows, cost, piece, counted, beta_change, gram, peak, block, penalty, slope)
        if free_intercept and not active_count:
            penalty[-1] = intercept_damping(slope, cost[0])
        substitute(cholesky(gram, slope, penalty), direction)
        steps += 1
        last_decrement, decrement = decrement, 0.0
        for column in range(width):
            decrement += negative_gradient[column] * direction[column]
        if is_rounding_error(decrement, last_decrement, crossed, active_count > 0):
            return steps

        dot_rows(storage, rows, direction, score_change)
        curvature = 2 * half_square(direction, free_intercept)
        bracket, step = unbracketed(decrement), 1.0
        for attempt in range(PROBES):
            growth, squared_changes = probe_rows(z, score_change, scaled_alpha, cost, label, step * slope, tube, upper)
            bracket, step, done = narrow(bracket, step, growth, slope * squared_changes, decrement, curvature, attempt)
            if done:
                break
        for column in range(width):
            w[column] += step * direction[column]
