"""The steps of `lasso` in one compiled call, for few columns. `lasso` then certifies the result, or goes on from it."""

import math

import numpy as np

from widemargin.operators.features.loops import Storage, add_rows, dot_rows
from widemargin.operators.features.products import Features
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import jit
from widemargin.solvers.linear.l1.gram_descent import GRAM_ROUNDS, newton_on_gram, sweep_gram
from widemargin.solvers.linear.l2.compiled import most_steps
from widemargin.solvers.linear.problem import LinearProblem, SolverState
from widemargin.solvers.linear.systems import track_band

# The Gram matrix of all the columns costs this much a row at about 130 dense ones. Past that, working sets pay.
_DEAREST_ROW = 600
_MOST_STEPS, _HALVINGS = 40, 30


def improve_in_a_burst(features: Features, problem: LinearProblem, search: SolverState, w: Vector) -> bool:
    """Change w in place, if the problem is one for a burst."""
    if features.outer_work > _DEAREST_ROW or 2 * features.width > max(features.size, 200):
        return False
    if allowed := min(most_steps(features, search), _MOST_STEPS):
        rows, penalty = (features.storage, features.rows, problem.target, problem.cost), problem.penalty(len(w))
        search.iterations += _take_steps(*rows, penalty, w, features.block(), search.aim.gap / 2, allowed)
    return allowed > 0


@jit
def _take_steps(
    storage: Storage,
    rows: Indices,
    signs: Vector,
    cost: Vector,
    penalty: Vector,
    w: Vector,
    block: Array,
    wanted: float,
    allowed: int,
) -> int:
    size, width = len(rows), len(w)
    by_row, bands, by_column = np.empty((3, size)), np.zeros((2, size), np.int8), np.zeros((4, width))
    scores, its_scores, factors = by_row[0], by_row[1], by_row[2]
    pull, downhill, target, peak = by_column[0], by_column[1], by_column[2], by_column[3]
    gram, hessian, lowest = np.zeros((width, width)), np.empty((width, width)), math.inf
    dot_rows(storage, rows, w, scores)
    for steps in range(allowed):
        objective, violation = 0.0, 0.0
        for row in range(size):
            slack = max(1 - signs[row] * scores[row], 0.0)
            factors[row], bands[0, row] = 2 * cost[row] * signs[row] * slack, slack > 0
            objective += cost[row] * slack * slack
        pull.fill(0.0)
        add_rows(storage, rows, factors, pull)
        for column in range(width):
            price, downhill[column], target[column] = penalty[column], pull[column], w[column]
            excess = abs(pull[column] - math.copysign(price, w[column])) if w[column] else abs(pull[column]) - price
            objective, violation = objective + price * abs(w[column]), max(violation, excess)
        if violation <= wanted or not objective < lowest * (1 - 1e-14):
            return steps
        track_band(storage, rows, cost, bands[0], bands[1], factors, gram, peak, block, penalty, math.inf)
        for column in range(width):
            for other in range(column + 1):
                hessian[column, other] = hessian[other, column] = 2 * gram[column, other]
        for _ in range(GRAM_ROUNDS):
            if sweep_gram(hessian, downhill, target, penalty, 0.0) or newton_on_gram(
                hessian, downhill, target, penalty
            ):
                break
        dot_rows(storage, rows, target, its_scores)
        for _ in range(_HALVINGS):
            trial = 0.0
            for row in range(size):
                trial += cost[row] * max(1 - signs[row] * its_scores[row], 0.0) ** 2
            for column in range(width):
                trial += penalty[column] * abs(target[column])
            if trial <= objective * (1 + 1e-15):
                break
            for row in range(size):
                its_scores[row] = (scores[row] + its_scores[row]) / 2
            for column in range(width):
                target[column] = (w[column] + target[column]) / 2
        else:
            return steps + 1
        for column in range(width):
            w[column] = target[column]
        scores, its_scores, lowest = its_scores, scores, objective
    return allowed
