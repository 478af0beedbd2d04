"""The plain certificate of a `LinearProblem` with an L2 penalty, for the solvers that run in compiled code."""

import math
from typing import TypeAlias

from widemargin.operators.features.loops import Storage, add_rows
from widemargin.operators.features.products import Features
from widemargin.operators.parts import OnePart
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import inlined, jit, linked
from widemargin.solvers.linear.duals import imbalance, rebalance, sum_rows, violation_of
from widemargin.solvers.linear.l2.lagrangian import L2Lagrangian
from widemargin.solvers.linear.l2.part import L2Part
from widemargin.solvers.linear.problem import LinearProblem, upper_bound
from widemargin.solvers.linear.state import Bounds, Point, SolverState
from widemargin.solvers.linear.summary import Summary

Loss: TypeAlias = tuple[float, bool, bool]
"""ε, whether the loss is squared, and whether the intercept is free."""


def loss_of(problem: LinearProblem) -> Loss:
    return float(problem.epsilon), bool(problem.squared), bool(problem.free_intercept)


def offer_measured(
    features: Features, problem: LinearProblem, summary: Summary, state: SolverState, point: Point, bounds: Bounds
) -> None:
    """Offer a point with its bounds from `measure`."""
    if state.tolerance.violation == math.inf or not state.tolerance.shortfall(bounds) <= 1:
        state.offer(point.w, point.scaled_alpha, bounds)
        return
    # Then w = Xᵀβ must pass too, which only the full certificate checks.
    lagrangian = L2Lagrangian(OnePart(L2Part(features, problem)), summary)
    lagrangian.start_from(point.scaled_alpha)
    lagrangian.certify(point.w, state)


@inlined
def half_square(w: Vector, free_intercept: bool) -> float:
    total = 0.0
    for column in range(len(w) - free_intercept):
        total += w[column] * w[column]
    return total / 2


@linked
@jit
def measure(
    storage: Storage,
    by_row: tuple[Indices, Vector, Vector, Array, Vector],
    form: Loss,
    w: Vector,
    scores: Vector,
    dual_weights: Vector,
    scratch: Vector,
) -> tuple[float, float, float, float]:
    """The fields of `Bounds`. It balances the dual variables, computes Xᵀβ afresh, and turns Xw into the residuals."""
    rows, target, cost, label, scaled_alpha = by_row
    epsilon, squared, free_intercept = form
    if free_intercept:
        upper = upper_bound(squared)
        rebalance(scaled_alpha, cost, upper, imbalance(scaled_alpha, cost, upper), scratch)
    for row in range(len(rows)):
        scores[row] = target[row] - scores[row]
        scratch[row] = cost[row] * scaled_alpha[row]
    for column in range(len(w)):
        dual_weights[column] = 0.0
    add_rows(storage, rows, scratch, dual_weights)
    loss, dual_terms, rising, falling = sum_rows(target, cost, label, scaled_alpha, scores, epsilon, squared, 0.0, 0.0)
    dual = dual_terms - half_square(dual_weights, free_intercept)
    return half_square(w, free_intercept), loss, dual, violation_of(rising, falling, free_intercept)
