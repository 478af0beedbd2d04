"""The method of `newton` in one compiled call, for problems whose steps cost less than Python's share of them.

It takes the plain way only. A problem that outlasts the call, or whose rounding error needs care, is left to `newton`.
"""

import math
from typing import TypeAlias

import numpy as np

from widemargin.operators.features.loops import Storage, add_rows, dot_rows
from widemargin.operators.features.products import BLAS_SPEEDUP, Features
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import inlined, jit
from widemargin.runtime.lapack import substitute
from widemargin.solvers.linear.certificate import Duals, balance_shares, imbalance, sum_rows, violation_of
from widemargin.solvers.linear.l2.newton import MOST_STEPS, REACH, ROUGH, first_schedule, gradient_floor, next_sigma
from widemargin.solvers.linear.l2.subproblem import advance_rows, mark_near, probe_rows
from widemargin.solvers.linear.line_search import PROBES, narrow, unbracketed
from widemargin.solvers.linear.problem import Bounds, LinearProblem, Point, SolverState, relative_gap
from widemargin.solvers.linear.systems import DAMPING, cholesky, track_band

# In the units of `tiled`. Past the first, threads gain more than Python costs. The second is about 0.2 s.
_LARGEST_STEP, _ALLOWANCE = 3e6, 3e8
_ROW_STATE_WORK = 10
_MOST_ROUNDS = 30

_Rows: TypeAlias = tuple[Indices, Vector, Array, Vector, Array]
"""Each row's place in the storage, cost, side and share, and whether the Gram matrix counts it."""


def most_steps(features: Features, search: SolverState) -> int:
    """How many Newton steps one call may take. Zero if a step is too large."""
    step = features.size * (features.row_work + _ROW_STATE_WORK) + features.width**3 / 6 / BLAS_SPEEDUP
    if step > _LARGEST_STEP or search.exhausted():
        return 0
    step += features.size * features.outer_work / 10  # About that share of the rows enters or leaves the band.
    return int(min(_ALLOWANCE / step, 3 * MOST_STEPS, search.iterations_left))


def solve_in_a_burst(
    features: Features, problem: LinearProblem, search: SolverState, start: Point | None
) -> Point | None:
    """Offer the answer to `search` if it meets the aim. Returns a start for `newton`, in case it does not."""
    if not (allowed := most_steps(features, search)):
        return start
    w, share = np.zeros(features.width), np.zeros(features.size)
    if start is not None:
        w = start.w.copy()
        share = np.clip(start.share, *problem.limits()) if start.share.size else share
    schedule = first_schedule(features, problem, bool(w.any()), bool(share.any()))
    rows = features.rows, problem.cost, problem.side, share, np.zeros(features.size, np.int8)
    shape = float(problem.epsilon), bool(problem.squared), bool(problem.free_intercept), features.typical_square
    aim = float(search.aim.gap), float(search.aim.violation)
    steps, *found = _rounds(
        features.storage, rows, problem.target, w, features.block(), shape, aim, schedule.sigma, schedule.unit, allowed
    )
    search.iterations += steps
    if not search.aim.shortfall(bounds := Bounds(*found)) <= 1:
        return Point(w, share) if steps == allowed and math.isfinite(bounds.primal) else start
    if search.goal.violation < math.inf:
        Duals(features, problem, share).certify(w, search)
    else:
        search.offer(w, share, bounds)
    return Point(w, share)


@inlined
def _norm(w: Vector, free: bool) -> float:
    total = 0.0
    for column in range(len(w) - free):
        total += w[column] * w[column]
    return total / 2


@jit
def _rounds(
    storage: Storage,
    everyone: _Rows,
    target: Vector,
    w: Vector,
    block: Array,
    shape: tuple[float, bool, bool, float],
    aim: tuple[float, float],
    sigma: float,
    unit: float,
    allowed: int,
) -> tuple[int, float, float, float, float]:
    """Improve w and the shares. Returns the steps taken and the bounds, from a fresh check if they meet the aim."""
    (rows, cost, side, share, counted), (epsilon, squared, free, _) = everyone, shape
    size, width, cap = len(rows), len(w), math.inf if squared else 1.0
    by_row, bytes_by_row, near = np.empty((8, size)), np.empty((3, size), np.int8), np.empty(size, np.bool_)
    residual, earlier, change, places = by_row[0], by_row[1], by_row[2], np.empty(size, np.int64)
    # The rows in play in a round are gathered at the front of these.
    z, motion, anchor, its_cost, its_share = by_row[3], by_row[4], by_row[5], by_row[6], by_row[7]
    its_rows, its_side, its_counted, regime = (
        np.empty(size, np.int64),
        bytes_by_row[0],
        bytes_by_row[1],
        bytes_by_row[2],
    )
    gram, by_column = np.zeros((width, width)), np.zeros((6, width))
    pull, last_w = by_column[0], by_column[1]  # The other four are `_minimise`'s.
    steps, count, reach, idle, best = 0, size, REACH, 0, math.inf
    last_primal, last_dual, norm, loss, dual, violation = math.inf, 0.0, 0.0, 0.0, 0.0, 0.0
    for number in range(_MOST_ROUNDS):
        if free:
            total, room, positive = imbalance(share, cost, cap)
            balance_shares(share, cost, cap, total, room, positive, change)
        dot_rows(storage, rows, w, residual)
        for row in range(size):
            residual[row], change[row] = target[row] - residual[row], cost[row] * share[row]
        for column in range(width):
            pull[column] = 0.0
        add_rows(storage, rows, change, pull)
        loss, gain, rising, falling = sum_rows(target, cost, side, share, residual, epsilon, squared, 0.0, 0.0)
        norm, dual, violation = _norm(w, free), gain - _norm(pull, free), violation_of(rising, falling, free)
        shortfall = max(relative_gap(norm + loss, dual) / aim[0], violation / aim[1])
        idle, best = 0 if shortfall < 0.9 * best or sigma * unit < 1e3 else idle + 1, min(best, shortfall)
        if shortfall <= 1 or not norm + loss < math.inf or steps >= allowed or idle > 3 or number == _MOST_ROUNDS - 1:
            break
        screened, closing = number > 0 and not squared, sigma == math.inf or idle >= 2
        if count < size and norm + loss - last_primal > last_primal - last_dual:  # Rows that were left out were needed.
            residual, earlier, reach, screened = earlier, residual, 2 * reach, False
            for column in range(width):
                w[column] = last_w[column]
        else:
            last_primal, last_dual, apart = norm + loss, dual, 0.0
            for column in range(width):
                last_w[column], apart = w[column], apart + (column < width - free) * (w[column] - pull[column]) ** 2
            closing |= max(relative_gap(last_primal, dual + apart / 2) / aim[0], violation / aim[1]) <= 8
        if screened:
            mark_near(share, residual, earlier, side, sigma, reach, sigma * epsilon, near)
        count, slope = 0, 1 / (1 / sigma + 0.5) if squared else sigma
        for row in range(size):  # The first row always plays, so that there is one.
            places[count] = row
            count += (not screened) | near[row] | (counted[row] != 0) | (row == 0)
        for place in range(count):
            row = places[place]
            its_rows[place], its_cost[place], its_side[place] = rows[row], cost[row], side[row]
            its_share[place], its_counted[place], anchor[place] = share[row], counted[row], share[row]
            z[place] = slope * residual[row] + slope / sigma * share[row]
        some = its_rows[:count], its_cost[:count], its_side[:count], its_share[:count], its_counted[:count]
        state = z[:count], motion[:count], anchor[:count], regime[:count], change[:count]
        wanted, most = (aim[0], aim[1], last_dual), min(MOST_STEPS, allowed - steps)
        taken = _minimise(storage, some, state, w, by_column, gram, block, shape, sigma, wanted, closing, most)
        for place in range(count):
            share[places[place]], counted[places[place]] = its_share[place], its_counted[place]
        steps, sigma, residual, earlier = steps + taken, next_sigma(sigma, taken, unit), earlier, residual
    return steps, norm, loss, dual, violation


@jit
def _minimise(
    storage: Storage,
    some: _Rows,
    state: tuple[Vector, Vector, Vector, Array, Vector],
    w: Vector,
    by_column: Array,
    gram: Array,
    block: Array,
    shape: tuple[float, bool, bool, float],
    sigma: float,
    wanted: tuple[float, float, float],
    closing: bool,
    most: int,
) -> int:
    """Newton steps on one subproblem. `wanted` is the aim's gap and violation, and the size of the objective."""
    (rows, cost, side, share, counted), (z, motion, anchor, regime, change) = some, state
    (epsilon, squared, free, square), (gap, violation, objective) = shape, wanted
    pull, peak, diagonal, downhill, direction = by_column[0], by_column[2], by_column[3], by_column[4], by_column[5]
    slope, cap, width = 1 / (1 / sigma + 0.5) if squared else sigma, math.inf if squared else 1.0, len(w)
    steps, step, descent, flat = 0, 0.0, math.inf, slope * epsilon
    for place in range(len(rows)):
        motion[place] = 0.0
    while True:
        crossed, _, distance, mass = advance_rows(
            z, motion, share, cost, side, anchor, regime, change, step * slope, flat, cap
        )
        add_rows(storage, rows, change, pull)
        for column in range(width):
            diagonal[column] = column < width - free
            downhill[column] = direction[column] = pull[column] - diagonal[column] * w[column]
        left = 2 * _norm(downhill, False) + square * downhill[-1] ** 2
        objective = _norm(w, free) + mass / 4 if sigma == math.inf else objective
        rough_enough = not closing and (descent <= ROUGH * distance / sigma or (not crossed and step == 1))
        if steps and (left <= gradient_floor(gap, violation, square, objective) or steps == most or rough_enough):
            return steps
        band_size = track_band(storage, rows, cost, regime, counted, change, gram, peak, block, diagonal, slope)
        if free and not band_size:
            diagonal[-1] = DAMPING * slope * cost[0]
        substitute(cholesky(gram, slope, diagonal), direction)
        steps, last_descent, descent = steps + 1, descent, 0.0
        for column in range(width):
            descent += downhill[column] * direction[column]
        if not 0 < descent < math.inf or (not crossed and descent > 0.25 * last_descent and band_size):
            return steps
        dot_rows(storage, rows, direction, motion)
        bracket, step, curvature = unbracketed(descent), 1.0, 2 * _norm(direction, free)
        for attempt in range(PROBES):
            growth, bend = probe_rows(z, motion, share, cost, side, step * slope, flat, cap)
            bracket, step, done = narrow(bracket, step, growth, slope * bend, descent, curvature, attempt)
            if done:
                break
        for column in range(width):
            w[column] += step * direction[column]
