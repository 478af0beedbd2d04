"""The steps of `proximal_newton` in one compiled call, on all the columns if they are few.

It follows the same `rules`. `proximal_newton` then certifies the result, or goes on from it.
"""

import math

import numpy as np

from widemargin.operators.features.loops import Storage, add_rows, dot_rows
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import jit
from widemargin.solvers.linear.active_gram import update_gram
from widemargin.solvers.linear.l1.gram_descent import GRAM_ROUNDS, newton_on_gram, sweep_gram
from widemargin.solvers.linear.l1.part import L1Part
from widemargin.solvers.linear.l1.rules import HALVINGS, decreases_enough, kkt_violation
from widemargin.solvers.linear.state import SolverState
from widemargin.solvers.linear.summary import Summary

_MOST_STEPS = 40


def improve_compiled(part: L1Part, summary: Summary, state: SolverState, w: Vector, steps: int) -> None:
    """Change w in place, by up to that many steps."""
    features, problem = part.features, part.problem
    rows = features.storage, features.rows, problem.target, problem.cost
    allowed = state.steps_allowed(min(steps, _MOST_STEPS))
    state.spend(_take_steps(*rows, summary.penalty, w, features.block(), state.polish.gap / 2, allowed))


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
    by_row = np.empty((3, size))
    scores, trial_scores, beta = by_row[0], by_row[1], by_row[2]
    bytes_by_row = np.zeros((2, size), np.int8)
    active, counted = bytes_by_row[0], bytes_by_row[1]
    by_column = np.zeros((4, width))
    negative_gradient, model_gradient, target, peak = by_column[0], by_column[1], by_column[2], by_column[3]
    gram, hessian = np.zeros((width, width)), np.empty((width, width))
    lowest = math.inf
    dot_rows(storage, rows, w, scores)
    for steps in range(allowed):
        objective = violation = 0.0
        for row in range(size):
            slack = max(1 - signs[row] * scores[row], 0.0)
            beta[row] = 2 * cost[row] * signs[row] * slack
            active[row] = slack > 0
            objective += cost[row] * slack * slack
        negative_gradient.fill(0.0)
        add_rows(storage, rows, beta, negative_gradient)
        for column in range(width):
            objective += penalty[column] * abs(w[column])
            violation = max(violation, kkt_violation(w[column], negative_gradient[column], penalty[column]))
        if violation <= wanted or not objective < lowest * (1 - 1e-14):
            return steps
        lowest = objective

        # The minimum of the quadratic model.
        update_gram(storage, rows, cost, active, counted, beta, gram, peak, block, penalty, math.inf)
        for column in range(width):
            model_gradient[column] = negative_gradient[column]
            target[column] = w[column]
            for other in range(column + 1):
                hessian[column, other] = hessian[other, column] = 2 * gram[column, other]
        for _ in range(GRAM_ROUNDS):
            if sweep_gram(hessian, model_gradient, target, penalty, 0.0):
                break
            if newton_on_gram(hessian, model_gradient, target, penalty):
                break

        # Backtracking.
        promised = 0.0
        for column in range(width):
            promised += penalty[column] * (abs(target[column]) - abs(w[column]))
            promised -= negative_gradient[column] * (target[column] - w[column])
        dot_rows(storage, rows, target, trial_scores)
        for halvings in range(HALVINGS):
            trial = 0.0
            for row in range(size):
                trial += cost[row] * max(1 - signs[row] * trial_scores[row], 0.0) ** 2
            for column in range(width):
                trial += penalty[column] * abs(target[column])
            if decreases_enough(trial, objective, promised, halvings):
                break
            for row in range(size):
                trial_scores[row] = (scores[row] + trial_scores[row]) / 2
            for column in range(width):
                target[column] = (w[column] + target[column]) / 2
        else:
            return steps + 1
        for column in range(width):
            w[column] = target[column]
        scores, trial_scores = trial_scores, scores
    return allowed
