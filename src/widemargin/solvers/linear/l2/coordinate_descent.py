"""Dual coordinate descent with shrinking, for wide data.

A free intercept is the multiplier of Σβ = 0. The sum is held near zero by a penalty ½ρ(Σβ)², which acts like a
constant column of √ρ, and the multiplier takes up ρ·Σβ after every pass. So a step costs what it would with no
intercept. Each round checks all rows, then works on those that are free or want to move.
"""

import math

import numpy as np

from widemargin.operators.features.loops import Storage, row_add, row_dot
from widemargin.operators.features.products import Features
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import jit
from widemargin.solvers.linear.certificate import Duals
from widemargin.solvers.linear.problem import LinearProblem, Point, SolverState

BURST_WORK = 5e7
_SUM_PENALTY = 0.02
# A row at a limit is set aside once it is held there by this share of the violation. The next check may recall it.
_SETTLED = 0.03


def hopeless(search: SolverState) -> bool:
    """Whether descent has barely begun to close the gap, as on columns of very different scales."""
    return search.iterations >= 40 and search.bounds.gap > 0.9


def sum_penalty(features: Features, cost: Vector) -> float:
    """ρ: small beside a row's squared norm, yet enough for a few rows to move the intercept."""
    return _SUM_PENALTY * max(features.typical_square, 0.1 / float(cost.mean()))


def solve_by_coordinates(
    features: Features, problem: LinearProblem, search: SolverState, start: Point | None, allowance: float
) -> None:
    """Leave the best point found in `search`, giving up after about `allowance` work."""
    duals = Duals(features, problem, None if start is None else start.share)
    rho = sum_penalty(features, problem.cost) if problem.free_intercept else 1.0
    curvature = features.squared_norms + rho * features.constant**2
    w = np.zeros(features.width) if start is None else start.w.copy()
    if start is None and problem.free_intercept and problem.side[0]:
        w[-1] = np.average(problem.target, weights=problem.cost)  # It keeps most of a large class from ever moving.
    bounds, seed = duals.certify(w, search), np.ones(1, np.uint64)
    rows = features.storage, features.rows, problem.target, problem.cost, problem.side, curvature
    while allowance > 0 and not search.finished and search.idle_rounds < 20 and math.isfinite(bounds.primal):
        intercept, w = w[-1], duals.pull.copy()
        w[-1] = intercept if problem.free_intercept else w[-1]
        # The gap falls at least as fast as the violation does.
        wanted = bounds.violation * min(max(0.5 / search.aim.shortfall(bounds) ** 0.6, 0.1), 0.5)
        order = _candidates(duals, 0.1 * bounds.violation)
        active, limits = len(order), np.array([math.inf, 0.0, 0.0])
        shape = problem.epsilon, problem.squared, rho, problem.free_intercept
        visits, round_work = int(BURST_WORK / features.row_work) + 1, 0.0
        # The violation can linger on a few rows after the gap has closed, so rounds are kept short.
        last_pass = search.iterations + 10 + search.iterations // 2
        while (
            limits[0] > wanted and search.iterations < last_pass and round_work < allowance and not search.exhausted()
        ):
            passes = int(min(search.iterations_left, last_pass - search.iterations))
            active, passes, visited = _sweep(
                *rows, duals.share, w, order[:active], limits, seed, *shape, wanted, passes, visits
            )
            search.iterations += passes
            round_work += 2 * visited * features.row_work
        allowance -= round_work + 2 * features.size * features.row_work
        duals.pull = w.copy()
        bounds = duals.certify(w, search)
        if hopeless(search):
            return


def _candidates(duals: Duals, leeway: float) -> Indices:
    """Rows that are off their limits, or within `leeway` of wanting to be."""
    problem, share, residual = duals.problem, duals.share, duals.residual
    over = np.where(problem.side, problem.side * residual, np.abs(residual)) - problem.epsilon
    capped = (np.abs(share) == problem.cap) & (share * residual > problem.epsilon + leeway)
    return np.flatnonzero(((share != 0) | (over > -leeway)) & ~capped)


@jit
def shuffle(order: Indices, count: int, seed: Array) -> None:
    state = seed[0]
    for place in range(count - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((state >> np.uint64(32)) * np.uint64(place + 1)) >> np.uint64(32)
        order[place], order[other] = order[other], order[place]
    seed[0] = state


@jit
def _sweep(
    storage: Storage,
    rows: Indices,
    target: Vector,
    cost: Vector,
    side: Array,
    curvature: Vector,
    share: Vector,
    w: Vector,
    order: Indices,
    limits: Vector,
    seed: Array,
    epsilon: float,
    squared: bool,
    rho: float,
    free: bool,
    wanted: float,
    most_passes: int,
    most_visits: int,
) -> tuple[int, int, int]:
    """Passes over `order`, moving settled rows to its end. `limits` holds the last pass's violation, and Σβ."""
    cap, ridge = (math.inf, 0.5) if squared else (1.0, 0.0)
    active, passes, visits, violation, total = len(order), 0, 0, limits[0], limits[1]
    while violation > wanted and passes < most_passes and visits < most_visits:
        shuffle(order, active, seed)
        place, highest, lowest, settled = 0, 0.0, 0.0, _SETTLED * violation
        visits += active + 10
        while place < active:
            row = order[place]
            old, residual = share[row], target[row] - row_dot(storage, rows[row], w) - ridge * share[row]
            lower, upper = 0.0 if side[row] > 0 else -cap, 0.0 if side[row] < 0 else cap
            up = residual + (epsilon if old < 0 else -epsilon) if old < upper else -math.inf
            down = residual - (epsilon if old > 0 else -epsilon) if old > lower else math.inf
            if up < -settled and down > settled:
                active -= 1
                order[place], order[active] = order[active], row
                continue
            place += 1
            if up > 0 or down < 0:
                highest, lowest = max(highest, up), min(lowest, down)
                stiffness = max(cost[row] * curvature[row] + ridge, 1e-300)
                z = stiffness * old + residual
                new = min(max((max(z - epsilon, 0.0) + min(z + epsilon, 0.0)) / stiffness, lower), upper)
                share[row], change = new, cost[row] * (new - old)
                row_add(storage, rows[row], change, w)
                if free:
                    w[-1] += (rho - 1) * change
                    total += change
        w[-1] += rho * total
        violation = max(highest - lowest, rho * abs(total))
        passes += 1
    limits[0], limits[1] = violation, total
    return active, passes, visits
