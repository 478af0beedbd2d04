"""Dual block descent for Crammer and Singer's problem on wide data.

    maximise Σ costᵢ · Σ_{m ≠ yᵢ} alphaᵢₘ − ½‖XᵀC·alpha‖²,

exactly over one row's variables at a time. `descent` says how free intercepts are handled.

Keerthi, Sundararajan, Chang, Hsieh and Lin, "A sequential dual method for large scale multi-class linear SVMs" (2008).
"""

import numpy as np

from widemargin.operators.features.loops import Storage, row_add, row_dot
from widemargin.operators.features.products import Features
from widemargin.operators.parts import OnePart
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import jit
from widemargin.solvers.linear.augmented_lagrangian import first_point
from widemargin.solvers.linear.crammer_singer.lagrangian import CrammerSingerLagrangian
from widemargin.solvers.linear.crammer_singer.part import CrammerSingerPart
from widemargin.solvers.linear.crammer_singer.problem import CrammerSingerProblem, project_row
from widemargin.solvers.linear.descent import should_go_on, shuffle, sum_penalty
from widemargin.solvers.linear.state import WORK_BETWEEN_CHECKS, Point, SolverState
from widemargin.solvers.linear.summary import Summary

_PASSES_A_ROUND = 100
_PYTHON_WORK_A_PASS = 1e5


def solve_by_blocks(
    features: Features,
    problem: CrammerSingerProblem,
    summary: Summary,
    state: SolverState,
    start: Point | None,
    work: float,
) -> None:
    """Leave the best point found in `state`, giving up after about that much work."""
    part = CrammerSingerPart(features, problem)
    lagrangian = CrammerSingerLagrangian(OnePart(part), summary)
    start, bounds = first_point(lagrangian, state, start)
    W = problem.dual_weights(features, part.alpha)
    beta_sums = np.zeros(problem.n_classes)
    if problem.free_intercept:
        beta_sums = W[:, -1].copy()
        W[:, -1] = start.w[:, -1]
    if start.w.any():  # W has moved from the start to its dual weights.
        bounds = lagrangian.certify(W, state)

    rho = sum_penalty(summary)
    curvature = problem.cost * np.maximum(features.squared_norms + rho * features.constant**2, 1e-100)
    seed = np.uint64(1)
    scratch = np.empty((2, problem.n_classes))
    while should_go_on(state, bounds, work):
        candidates = _candidates(part, 0.2 * bounds.violation)
        rows = features.rows, problem.labels, problem.cost, curvature, candidates, part.alpha
        order = np.flatnonzero(candidates.sum(axis=1) > 1)
        pass_work = 2 * float(candidates[order].sum()) * features.row_work
        # While most classes are candidates, a new check is cheaper than a pass and rules many out.
        for _ in range(1 if candidates.mean() > 0.5 else _PASSES_A_ROUND):
            seed = np.uint64(shuffle(order, len(order), seed))
            violation = 0.0
            for some in np.array_split(order, int(pass_work / WORK_BETWEEN_CHECKS) + 1):
                features.threads.checkpoint()
                worst = _sweep(features.storage, rows, some, W, beta_sums, scratch, rho, problem.free_intercept)
                violation = max(violation, worst)
            W[:, -1] += rho * beta_sums
            state.spend(1)
            work -= pass_work + _PYTHON_WORK_A_PASS
            if violation < 0.1 * bounds.violation or state.exhausted():
                break
        work -= summary.pass_work
        bounds = lagrangian.certify(W, state)


def _candidates(part: CrammerSingerPart, leeway: float) -> Array:
    """For each row, the classes that are in its support or within `leeway` of wanting to be."""
    violations = part.margin_violations
    candidates: Array = (part.alpha > 0) | (violations > violations.max(axis=1, keepdims=True) - leeway)
    candidates[part.own] |= part.alpha[part.own] > -1
    return candidates


@jit
def _sweep(
    storage: Storage,
    by_row: tuple[Indices, Indices, Vector, Vector, Array, Array],
    order: Indices,
    W: Array,
    beta_sums: Vector,
    scratch: Array,
    rho: float,
    free_intercept: bool,
) -> float:
    """Returns the largest violation that it met."""
    rows, labels, cost, curvature, candidates, alpha = by_row
    z, new = scratch[0], scratch[1]
    violation = 0.0
    for row in order:
        own = labels[row]
        own_score = row_dot(storage, rows[row], W[own])
        for label in range(len(W)):
            z[label] = alpha[row, label] if label == own else -np.inf
            if candidates[row, label] and label != own:
                margin_violation = 1 + row_dot(storage, rows[row], W[label]) - own_score
                z[label] = alpha[row, label] + margin_violation / curvature[row]
        project_row(z, own, new)
        for label in range(len(W)):
            change = alpha[row, label] - new[label]
            if change != 0:
                violation = max(violation, 2 * abs(change) * curvature[row])
                alpha[row, label] = new[label]
                row_add(storage, rows[row], cost[row] * change, W[label])
                if free_intercept:
                    W[label, -1] += (rho - 1) * cost[row] * change
                    beta_sums[label] += cost[row] * change
    return violation
