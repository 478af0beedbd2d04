"""Dual coordinate descent with shrinking, for a `LinearProblem` with an L2 penalty on wide data.

    maximise Σ (βᵢ·targetᵢ − ε|βᵢ|) − ½‖Xᵀβ‖²,   less Σ βᵢ²/(4·costᵢ) for a squared loss,

one βᵢ at a time within its bounds. Each round checks all rows, then works on those that are free or want to move.
`descent` says how a free intercept is handled.

Hsieh, Chang, Lin, Keerthi and Sundararajan, "A dual coordinate descent method for large-scale linear SVM" (2008);
Ho and Lin, "Large-scale linear support vector regression" (2012).
"""

import math

import numpy as np

from widemargin.operators.features.loops import Storage, row_add, row_dot
from widemargin.operators.features.products import Features
from widemargin.operators.parts import OnePart
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import jit
from widemargin.solvers.linear.descent import should_go_on, shuffle, sum_penalty
from widemargin.solvers.linear.l2.lagrangian import L2Lagrangian
from widemargin.solvers.linear.l2.part import L2Part
from widemargin.solvers.linear.problem import LinearProblem, upper_bound
from widemargin.solvers.linear.state import WORK_BETWEEN_CHECKS, Point, SolverState
from widemargin.solvers.linear.summary import Summary

# A row at a bound is set aside once it is held there by this share of the violation. The next check may recall it.
_SETTLED = 0.03


def solve_by_coordinates(
    features: Features, problem: LinearProblem, summary: Summary, state: SolverState, start: Point | None, work: float
) -> None:
    """Leave the best point found in `state`, giving up after about that much work."""
    part = L2Part(features, problem)
    lagrangian = L2Lagrangian(OnePart(part), summary)
    w = lagrangian.origin
    if start is not None:
        w = start.w.copy()
        lagrangian.start_from(start.scaled_alpha)
    elif problem.free_intercept and not problem.is_regression:
        w[-1] = np.average(problem.target, weights=problem.cost)  # It keeps most of a large class from ever moving.
    bounds = lagrangian.certify(w, state)

    rho = sum_penalty(summary)
    squared_norms = features.squared_norms + rho * features.constant**2
    rows = features.rows, problem.target, problem.cost, problem.label, squared_norms, part.scaled_alpha
    settings = float(problem.epsilon), bool(problem.squared), bool(problem.free_intercept), rho
    most_visits = int(WORK_BETWEEN_CHECKS / features.row_work) + 1
    seed = np.ones(1, np.uint64)
    while should_go_on(state, bounds, work):
        intercept, w = w[-1], part.dual_weights.copy()
        if problem.free_intercept:
            w[-1] = intercept
        # The gap falls at least as fast as the violation does.
        wanted = bounds.violation * min(max(0.5 / state.polish.shortfall(bounds) ** 0.6, 0.1), 0.5)
        order = _candidates(part, 0.1 * bounds.violation)
        violation, beta_sum = math.inf, 0.0
        # The violation can linger on a few rows after the gap has closed, so rounds are kept short.
        last_pass = state.iterations + 10 + state.iterations // 2
        while violation > wanted and state.iterations < last_pass and work > 0 and not state.exhausted():
            limits = wanted, state.steps_allowed(last_pass - state.iterations), most_visits
            active, passes, visits, violation, beta_sum = _sweep(
                features.storage, rows, settings, limits, w, order, seed, violation, beta_sum
            )
            order = order[:active]
            state.spend(passes)
            work -= 2 * visits * features.row_work
        work -= 2 * summary.pass_work
        part.dual_weights = w.copy()
        lagrangian.note_imbalance()
        bounds = lagrangian.certify(w, state)


def _candidates(part: L2Part, leeway: float) -> Indices:
    """Rows that are off their bounds, or within `leeway` of wanting to be."""
    problem, alpha, residual = part.problem, part.scaled_alpha, part.residual
    slack = np.where(problem.label, problem.label * residual, np.abs(residual)) - problem.epsilon
    held_at_upper = (np.abs(alpha) == problem.upper) & (alpha * residual > problem.epsilon + leeway)
    return np.flatnonzero(((alpha != 0) | (slack > -leeway)) & ~held_at_upper)


@jit
def _sweep(
    storage: Storage,
    by_row: tuple[Indices, Vector, Vector, Array, Vector, Vector],
    settings: tuple[float, bool, bool, float],
    limits: tuple[float, int, int],
    w: Vector,
    order: Indices,
    seed: Array,
    violation: float,
    beta_sum: float,
) -> tuple[int, int, int, float, float]:
    """Passes over `order`, moving settled rows to its end.

    Returns how many rows are still active, the passes and visits made, the last pass's violation, and Σβ.
    """
    rows, target, cost, label, squared_norms, scaled_alpha = by_row
    epsilon, squared, free_intercept, rho = settings
    wanted, most_passes, most_visits = limits
    bound = upper_bound(squared)
    ridge = 0.5 if squared else 0.0
    active = len(order)
    passes = visits = 0
    while violation > wanted and passes < most_passes and visits < most_visits:
        shuffle(order, active, seed)
        visits += active + 10
        settled = _SETTLED * violation
        highest = lowest = 0.0
        place = 0
        while place < active:
            row = order[place]
            old = scaled_alpha[row]
            slope = target[row] - row_dot(storage, rows[row], w) - ridge * old
            lower = 0.0 if label[row] > 0 else -bound
            upper = 0.0 if label[row] < 0 else bound
            up = slope + (epsilon if old < 0 else -epsilon) if old < upper else -math.inf
            down = slope - (epsilon if old > 0 else -epsilon) if old > lower else math.inf
            if up < -settled and down > settled:
                active -= 1
                order[place], order[active] = order[active], row
                continue
            place += 1
            if up > 0 or down < 0:
                highest, lowest = max(highest, up), min(lowest, down)
                curvature = max(cost[row] * squared_norms[row] + ridge, 1e-300)
                z = curvature * old + slope
                unbounded = (max(z - epsilon, 0.0) + min(z + epsilon, 0.0)) / curvature
                scaled_alpha[row] = new = min(max(unbounded, lower), upper)
                change = cost[row] * (new - old)
                row_add(storage, rows[row], change, w)
                if free_intercept:
                    w[-1] += (rho - 1) * change
                    beta_sum += change
        w[-1] += rho * beta_sum
        violation = max(highest - lowest, rho * abs(beta_sum))
        passes += 1
    return active, passes, visits, violation, beta_sum
