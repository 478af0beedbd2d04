"""Solve the `Problem` of a linear kernel model with the linear solvers, which never form kernel rows."""

from dataclasses import dataclass

import numpy as np

from widemargin.operators.features import prepare
from widemargin.runtime.arrays import Matrix, Vector
from widemargin.runtime.job import Job
from widemargin.solvers.linear.problem import Goal, LinearProblem, Point
from widemargin.solvers.problem import Problem, Settings, Solution
from widemargin.training.linear import solve

_LARGEST_GAP = 1e-3


@dataclass(frozen=True)
class LinearSolution(Solution):
    weights: Vector
    """w itself. Rebuilt from β it can lose every digit, on data far from the origin or with huge columns."""


def solve_linear(X: Matrix, problem: Problem, settings: Settings, job: Job) -> LinearSolution:
    """For C-classification and ε-regression, with finite bounds, in one group of sum zero or in none."""
    half = len(problem.rows) // 2
    regression = half > 0 and np.array_equal(problem.rows[:half], problem.rows[half:])
    sides = np.where(problem.upper > 0, 1, -1).astype(np.int8)
    size, free = half if regression else len(problem.rows), problem.groups == 1
    features = prepare(X, job.threads, float(free), free, problem.rows[:size])
    cost, beta = (problem.upper - problem.lower)[:size], problem.start
    if regression:
        first, second = problem.linear[:half], problem.linear[half:]
        epsilon, beta = float(np.abs(second - first).min()) / 2, beta[:half] + beta[half:]
        linear = LinearProblem((first + second) / 2, cost, np.zeros(half, np.int8), epsilon, False, free)
    else:
        linear = LinearProblem(problem.linear.copy(), cost, sides, 0.0, False, free)
    start = None
    if beta.any():
        w = features.combine(beta)
        inside = (beta != 0) & (np.abs(beta) < cost)
        offsets = (linear.target - features.scores(w) + w[-1] - linear.epsilon * np.sign(beta))[inside]
        w[-1] = np.median(offsets) if free and inside.any() else 0.0
        start = Point(w, beta / cost)
    # Half the tolerances leave room for another computation's rounding and choice of intercept.
    goal = Goal(min(max(settings.tol, _LARGEST_GAP), 0.1) / 2, 0.9 * settings.tol)
    point, report = solve(features, linear, goal, settings.max_iter, job, start)
    weights, intercept = features.to_model(point.w)
    beta, products = cost * point.share, features.scores(point.w) - intercept
    if regression:
        beta, products = np.clip(np.tile(beta, 2), problem.lower, problem.upper), np.tile(products, 2)
    return LinearSolution(beta, np.array([intercept]), problem.linear - products, report, weights)
