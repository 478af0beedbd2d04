"""Each model as the one problem of `solvers.problem`, and how to read its answer. Weights scale the bounds."""

from dataclasses import dataclass, replace

import numpy as np

from widemargin.runtime.arrays import Vector
from widemargin.solvers.problem import Problem, Solution
from widemargin.solvers.starts import fill
from widemargin.training.routes import machine, solve
from widemargin.training.task import Machine, Task


def _signed_bounds(signs: Vector, limits: Vector) -> tuple[Vector, Vector]:
    signed = signs * limits
    return np.minimum(signed, 0.0), np.maximum(signed, 0.0)


@dataclass(frozen=True)
class SoftMargin:
    """Minimise ½‖w‖² + C·Σ weightᵢ·max(0, 1 − yᵢ f(xᵢ)), through its dual in βᵢ = yᵢαᵢ."""

    C: float
    fit_intercept: bool = True

    def problem(self, task: Task) -> Problem:
        bounds, start = _signed_bounds(task.targets, self.C * task.weights), np.zeros(len(task.rows))
        return Problem(task.rows, task.targets, *bounds, start, groups=1 if self.fit_intercept else 0)

    def fit(self, task: Task) -> Machine:
        return self.read(task, solve(task, self.problem(task)))

    def read(self, task: Task, solution: Solution) -> Machine:
        return machine(task, solution, self.C * task.weights, solution.multipliers[0])


def nearest_hull_points(task: Task, limits: Vector, total: float) -> Problem:
    """The nearest points of the two classes' convex hulls, each reduced so that Σα = total with α ≤ limits."""
    start = np.zeros(len(task.rows))
    for sign in (1.0, -1.0):
        members = task.targets == sign
        start[members] = sign * fill(limits[members], total)
    return Problem(task.rows, 0 * start, *_signed_bounds(task.targets, limits), start, groups=2, unit="margin")


def hulls_overlap(solution: Solution) -> bool:
    first, second = solution.multipliers
    return solution.report.status == "stalled" and bool(second - first <= 2 * solution.uncertainty)


def between_hulls(task: Task, solution: Solution, limits: Vector) -> Machine:
    """The boundary midway between the nearest points, scaled so that the margin's edges score ±1."""
    first, second = solution.multipliers
    # A fit that was stopped early may have no margin yet; the distance between its two points then sets the scale.
    margin = (
        (second - first) / 2 if second > first else -(solution.beta @ solution.gradient) / np.abs(solution.beta).sum()
    )
    return machine(task, solution, limits, (first + second) / 2, 1 / margin if margin > 0 else 1.0)


@dataclass(frozen=True)
class NuMargin:
    """The soft margin at whichever C puts a share ν of the weight, at most, inside the margin."""

    nu: float

    def fit(self, task: Task) -> Machine:
        total = task.weights.sum()
        largest = 2 * min(task.weights[task.targets > 0].sum(), task.weights[task.targets < 0].sum()) / total
        # Too small a ν lets the reduced hulls overlap, and the only optimum is then w = 0, which is of no use.
        for step in (0, 1 / 8, 1 / 2, 1):
            nu = self.nu + step * (largest - self.nu)
            solution = solve(task, nearest_hull_points(task, task.weights, nu * total / 2))
            if not hulls_overlap(solution):
                break
        fitted = between_hulls(task, solution, task.weights)
        if not step:
            return fitted
        remedy = (
            f"nu={self.nu} leaves no margin that float64 can resolve between {task.subject}, which overlap too much, "
            f"so they were fitted with nu={nu:.3g}. Raise nu, or use SVC."
        )
        return replace(fitted, report=replace(fitted.report, status="stalled"), remedy=remedy)


def _tube(task: Task, limits: Vector, epsilon: float, start: Vector, groups: int) -> Problem:
    """The first half of the variables pulls f up towards targets above the tube, and the second half down."""
    signs = np.repeat([1.0, -1.0], len(task.rows))
    linear, bounds = np.tile(task.targets, 2) - signs * epsilon, _signed_bounds(signs, np.tile(limits, 2))
    return Problem(np.tile(task.rows, 2), linear, *bounds, signs * np.tile(start, 2), groups=2 if groups == 2 else 1)


@dataclass(frozen=True)
class EpsilonTube:
    """Minimise ½‖w‖² + C·Σ weightᵢ·max(0, |yᵢ − f(xᵢ)| − ε)."""

    C: float
    epsilon: float

    def fit(self, task: Task) -> Machine:
        limits = self.C * task.weights
        solution = solve(task, _tube(task, limits, self.epsilon, np.zeros(len(task.rows)), groups=1))
        return machine(task, solution, limits, solution.multipliers[0])


@dataclass(frozen=True)
class NuTube:
    """The same at whichever ε leaves a share ν of the weight, at most, outside the tube."""

    C: float
    nu: float

    def fit(self, task: Task) -> Machine:
        limits = self.C * task.weights
        solution = solve(task, _tube(task, limits, 0.0, fill(limits, self.nu * limits.sum() / 2), groups=2))
        return machine(task, solution, limits, solution.multipliers.mean())


@dataclass(frozen=True)
class Support:
    """Separate the rows from the origin in feature space, leaving a share ν of the weight, at most, outside."""

    nu: float

    def fit(self, task: Task) -> Machine:
        zeros = np.zeros(len(task.rows))
        # The rows farthest from the centre are the likeliest outliers.
        farthest_first = np.argsort(-task.kernel.rounding_scales()[1][task.rows], kind="stable")
        start = task.weights if self.nu == 1 else fill(task.weights, self.nu * task.weights.sum(), farthest_first)
        solution = solve(task, Problem(task.rows, zeros, zeros, task.weights, start))
        # Rows on the boundary are inliers, however their scores round.
        intercept = solution.multipliers[0]
        intercept += solution.uncertainty - solution.report.violation / 2 + 1e-12 * abs(intercept)
        return machine(task, solution, task.weights, intercept)
