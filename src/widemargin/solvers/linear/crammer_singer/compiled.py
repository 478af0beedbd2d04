"""The method of `augmented_lagrangian` in one compiled call, for problems whose steps cost less than Python would.

It follows the same `schedule`, with no screening, and only estimates the gap. `CrammerSingerLagrangian` then certifies
the result.
"""

import math
from typing import TypeAlias

import numpy as np

from widemargin.operators.features.loops import Storage
from widemargin.operators.features.products import Features
from widemargin.operators.parts import OnePart
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import jit, linked
from widemargin.solvers.linear import schedule
from widemargin.solvers.linear.augmented_lagrangian import first_point
from widemargin.solvers.linear.cholesky import cholesky, substitute
from widemargin.solvers.linear.crammer_singer.hessian import add_pairs
from widemargin.solvers.linear.crammer_singer.lagrangian import CrammerSingerLagrangian, damping, intercept_damping
from widemargin.solvers.linear.crammer_singer.part import CrammerSingerPart
from widemargin.solvers.linear.crammer_singer.problem import CrammerSingerProblem, add_classes, score_rows
from widemargin.solvers.linear.crammer_singer.subproblem import advance_rows, find_breakpoints, probe_rows
from widemargin.solvers.linear.line_search import PROBES, narrow, unbracketed
from widemargin.solvers.linear.state import NO_ALPHA, Point, SolverState
from widemargin.solvers.linear.summary import Summary

_MOST_SUBPROBLEMS = 20

_Rows: TypeAlias = tuple[Storage, Indices, Indices, Vector, Array]
"""The storage, each row's place in it, label and cost, and the scratch of `add_outer`."""
_Settings: TypeAlias = tuple[Vector, Vector, float, float, float]
"""Each column's weight in the norm term and its `damping`, the least cost, a row's typical square, and the gap."""


def solve_joint_compiled(
    features: Features,
    problem: CrammerSingerProblem,
    summary: Summary,
    state: SolverState,
    start: Point | None,
    steps: int,
) -> Point | None:
    """Take up to that many steps, and offer the answer to `state`. Returns where to go on from."""
    part = CrammerSingerPart(features, problem)
    lagrangian = CrammerSingerLagrangian(OnePart(part), summary)
    first = Point(lagrangian.origin, NO_ALPHA) if start is None else first_point(lagrangian, state, start)[0]
    if state.has_point and state.finished:
        return first
    W, alpha = first.w.copy(), part.alpha
    rows = features.storage, features.rows, problem.labels, problem.cost, features.block()
    dampings = damping(summary, features.typical_entries**2)
    settings = summary.penalty, dampings, float(problem.cost.min()), summary.typical_square, float(state.polish.gap)
    allowed = state.steps_allowed(steps)
    state.spend(taken := _minimise(rows, settings, W, alpha, lagrangian.first_sigma(first), allowed))
    if not np.isfinite(W).all():
        return start
    lagrangian.certify(W, state)
    return Point(W, alpha) if taken == allowed or state.converged else start


@jit
def _minimise(given: _Rows, settings: _Settings, W: Array, alpha: Array, sigma: float, allowed: int) -> int:
    """Improve W and the dual variables in place. Returns the steps taken."""
    storage, rows, labels, cost, _ = given
    penalty, wanted_gap = settings[0], settings[4]
    z, dual_weights = np.empty(alpha.shape), np.zeros(W.shape)
    steps, exact = 0, False
    for _ in range(_MOST_SUBPROBLEMS):
        score_rows(storage, rows, labels, W, 1.0, z)
        primal = dual = distance = 0.0
        for row in range(len(rows)):
            loss = 0.0
            for label in range(len(W)):
                loss = max(loss, z[row, label])
            for label in range(len(W)):
                z[row, label] = alpha[row, label] + sigma * (z[row, label] - loss)
            primal += cost[row] * loss
            dual -= cost[row] * alpha[row, labels[row]]
        for label in range(len(W)):
            for column in range(len(penalty)):
                primal += penalty[column] * W[label, column] ** 2 / 2
                dual -= penalty[column] * dual_weights[label, column] ** 2 / 2
                distance += penalty[column] * (W[label, column] - dual_weights[label, column]) ** 2 / 2
        # Only an exact solve balances the dual variables, without which they bound nothing.
        if (exact and abs(primal - dual) <= wanted_gap * primal / 2) or steps >= allowed or not primal < math.inf:
            break
        exact = schedule.needs_exact_solve(abs(primal - dual - distance) / (wanted_gap * primal), 0)
        most = min(schedule.MOST_NEWTON_STEPS, allowed - steps)
        taken = _newton(given, settings, W, alpha, z, dual_weights, sigma, dual, exact, most)
        steps += taken
        sigma = schedule.next_sigma(sigma, taken, 1.0)
    return steps


@linked
@jit
def _newton(
    given: _Rows,
    settings: _Settings,
    W: Array,
    alpha: Array,
    z: Array,
    dual_weights: Array,
    sigma: float,
    objective: float,
    exact: bool,
    most_steps: int,
) -> int:
    """Steps on one subproblem: to its minimum if `exact`, and otherwise roughly. Returns their number."""
    storage, rows, labels, cost, _ = given
    penalty, _, _, typical_square, wanted_gap = settings
    classes, width = W.shape
    multiplier, score_change = alpha.copy(), np.zeros(alpha.shape)
    support, sizes = np.zeros(alpha.shape, np.bool_), np.empty(len(rows), np.int64)
    inverse_breakpoints = np.empty(len(rows))
    negative_gradient, direction = np.empty(W.shape), np.empty(W.shape)
    steps, step, decrement = 0, 0.0, math.inf
    while True:
        crossed, distance = advance_rows(z, score_change, alpha, labels, cost, multiplier, support, sizes, step * sigma)
        dual_weights.fill(0.0)
        add_classes(storage, rows, cost, alpha, 0, classes, dual_weights)
        gradient_size = 0.0
        for label in range(classes):
            for column in range(width):
                slope = dual_weights[label, column] - penalty[column] * W[label, column]
                negative_gradient[label, column] = direction[label, column] = slope
                gradient_size += slope * slope
            gradient_size += typical_square * negative_gradient[label, -1] ** 2
        solved = gradient_size <= schedule.gradient_floor(wanted_gap, wanted_gap, typical_square, objective)
        solved |= not exact and schedule.is_roughly_solved(decrement, distance / sigma, crossed, step, True)
        if steps and (solved or steps == most_steps):
            return steps

        substitute(_factor(given, settings, support, sizes, sigma), direction.reshape(-1))
        steps += 1
        last_decrement, decrement, curvature = decrement, 0.0, 0.0
        for label in range(classes):
            for column in range(width):
                decrement += negative_gradient[label, column] * direction[label, column]
                curvature += penalty[column] * direction[label, column] ** 2
        if schedule.is_rounding_error(decrement, last_decrement, crossed, True):
            return steps

        score_rows(storage, rows, labels, direction, 0.0, score_change)
        find_breakpoints(z, score_change, alpha, labels, sizes, inverse_breakpoints)
        bracket, step = unbracketed(decrement), 1.0
        for attempt in range(PROBES):
            growth, bend = probe_rows(z, score_change, alpha, labels, cost, inverse_breakpoints, step * sigma)
            bracket, step, done = narrow(bracket, step, growth, sigma * bend, decrement, curvature, attempt)
            if done:
                break
        for label in range(classes):
            for column in range(width):
                W[label, column] += step * direction[label, column]


@linked
@jit
def _factor(given: _Rows, settings: _Settings, support: Array, sizes: Indices, sigma: float) -> Array:
    """Of the damped Hessian."""
    storage, rows, _, cost, block = given
    penalty, dampings, least_cost, _, _ = settings
    classes, width = support.shape[1], len(penalty)
    by_class, weights = np.empty((classes, len(rows)), np.bool_), np.empty(len(rows))
    diagonal = np.empty(classes * width)
    for label in range(classes):
        active_count = 0
        for row in range(len(rows)):
            by_class[label, row], weights[row] = support[row, label], sigma * cost[row] / sizes[row]
            active_count += support[row, label] and sizes[row] > 1
        for column in range(width):
            diagonal[label * width + column] = penalty[column] + sigma * dampings[column]
        if not penalty[-1]:
            diagonal[label * width + width - 1] = intercept_damping(sigma * least_cost, active_count)
    hessian = np.zeros((classes * width, classes * width))
    add_pairs(storage, rows, by_class, weights, block, np.empty((width, width)), hessian)
    return cholesky(hessian, 1.0, diagonal)
