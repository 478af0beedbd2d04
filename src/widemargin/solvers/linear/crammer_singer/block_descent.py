"""Dual block descent for Crammer and Singer's problem, one row at a time. Intercepts are handled as in `coordinate`."""

import math

import numpy as np

from widemargin.operators.features.loops import Storage, row_add, row_dot
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import jit
from widemargin.solvers.linear.crammer_singer.problem import CrammerSinger, project_row
from widemargin.solvers.linear.l2.coordinate_descent import BURST_WORK, hopeless, shuffle, sum_penalty
from widemargin.solvers.linear.problem import Point, SolverState

_PASSES_A_ROUND = 100


def solve_by_blocks(problem: CrammerSinger, search: SolverState, start: Point, allowance: float) -> None:
    """Leave the best point found in `search`, giving up after about `allowance` work."""
    features, free = problem.features, problem.free_intercept
    rho = sum_penalty(features, problem.cost) if free else 1.0
    stiffness = problem.cost * np.maximum(features.squared_norms + rho * features.constant**2, 1e-100)
    blame, seed, (z, new) = start.share.copy(), np.ones(1, np.uint64), np.empty((2, problem.n_classes))
    W = problem.pull(blame)
    totals = W[:, -1] * free
    W[:, -1] = start.w[:, -1] if free else W[:, -1]
    bounds, gains = problem.certify(W, blame, search)
    rows = features.storage, features.rows, problem.labels, problem.cost, stiffness
    while allowance > 0 and not search.finished and search.idle_rounds < 20 and math.isfinite(bounds.primal):
        in_play = (blame > 0) | (gains > gains.max(axis=1, keepdims=True) - 0.2 * bounds.violation)
        in_play[problem.own] |= blame[problem.own] > -1
        order = np.flatnonzero(in_play.sum(axis=1) > 1)
        one_pass = 2 * float(in_play[order].sum()) * features.row_work
        # While most classes are in play, a new check is cheaper than a pass and rules many out.
        passes = 1 if in_play.mean() > 0.5 else _PASSES_A_ROUND
        for _ in range(passes):
            shuffle(order, len(order), seed)
            violation = 0.0
            for burst in np.array_split(order, int(one_pass / BURST_WORK) + 1):
                features.threads.checkpoint()
                violation = max(violation, _sweep(*rows, in_play, blame, W, totals, burst, z, new, rho, free))
            W[:, -1] += rho * totals
            search.iterations += 1
            allowance -= one_pass + 1e5
            if violation < 0.1 * bounds.violation or search.exhausted():
                break
        allowance -= problem.n_classes * features.size * features.row_work
        bounds, gains = problem.certify(W, blame, search)
        if hopeless(search):
            return


@jit
def _sweep(
    storage: Storage,
    rows: Indices,
    labels: Indices,
    cost: Vector,
    stiffness: Vector,
    in_play: Array,
    blame: Array,
    W: Array,
    totals: Vector,
    order: Indices,
    z: Vector,
    new: Vector,
    rho: float,
    free: bool,
) -> float:
    violation = 0.0
    for row in order:
        own = labels[row]
        own_score = row_dot(storage, rows[row], W[own])
        for label in range(len(W)):
            z[label] = blame[row, label] if label == own else -np.inf
            if in_play[row, label] and label != own:
                z[label] = blame[row, label] + (1 + row_dot(storage, rows[row], W[label]) - own_score) / stiffness[row]
        project_row(z, own, new)
        for label in range(len(W)):
            change = blame[row, label] - new[label]
            if change != 0:
                violation, blame[row, label] = max(violation, 2 * abs(change) * stiffness[row]), new[label]
                row_add(storage, rows[row], cost[row] * change, W[label])
                if free:
                    W[label, -1] += (rho - 1) * cost[row] * change
                    totals[label] += cost[row] * change
    return violation
