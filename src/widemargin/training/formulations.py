"""Each model as the one problem of `solvers.problem`, and how to read its answer. Weights scale the bounds."""

from dataclasses import dataclass, replace

import numpy as np

from widemargin.runtime.arrays import Vector
from widemargin.solvers.constant import beats_constant, may_be_constant
from widemargin.solvers.problem import Problem, Solution
from widemargin.solvers.starts import fill
from widemargin.training.routes import machine, solve
from widemargin.training.task import Machine, Task


def _signed_bounds(signs: Vector, limits: Vector) -> tuple[Vector, Vector]:
    signed = signs * limits
    return np.minimum(signed, 0.0), np.maximum(signed, 0.0)


def as_degenerate(fitted: Machine) -> Machine:
    return replace(fitted, report=replace(fitted.report, degenerate=True))


def _beats_constant(problem: Problem, solution: Solution) -> bool:
    return beats_constant(solution.report.loss, problem.linear, problem.lower, problem.upper, problem.groups > 0)


def follows_targets(task: Task, scores: Vector) -> bool:
    """Whether the scores rise with the targets. Those of an indefinite kernel can be constant, or fall."""
    deviations = task.weights * (task.targets - np.average(task.targets, weights=task.weights))
    return bool(deviations @ scores > 1e-12 * (np.abs(deviations) @ np.abs(scores)))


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
        fitted = machine(task, solution, self.C * task.weights, solution.multipliers[0])
        if task.kernel.positive_definite:
            useful = not may_be_constant(solution.report) or _beats_constant(self.problem(task), solution)
        else:
            useful = follows_targets(task, task.targets - solution.gradient)
        return fitted if useful else as_degenerate(fitted)


def nearest_hull_points(task: Task, limits: Vector, total: float) -> Problem:
    """The nearest points of the two classes' convex hulls, each reduced so that Σα = total with α ≤ limits."""
    start = np.zeros(len(task.rows))
    for sign in (1.0, -1.0):
        members = task.targets == sign
        start[members] = sign * fill(limits[members], total)
    return Problem(task.rows, 0 * start, *_signed_bounds(task.targets, limits), start, groups=2, unit="margin")


def hull_margin(solution: Solution) -> float:
    """Half the difference between the scores of the margin's two edges. An indefinite kernel can make it negative."""
    first, second = solution.multipliers
    return float(second - first) / 2


def hulls_overlap(solution: Solution) -> bool:
    return solution.report.status in ("converged", "stalled") and hull_margin(solution) <= solution.uncertainty


def between_hulls(task: Task, solution: Solution, limits: Vector) -> Machine:
    """The boundary midway between the nearest points, scaled so that the margin's edges score ±1."""
    margin = hull_margin(solution)
    if margin <= 0:  # A fit that was stopped early may have no margin yet; the distance between its points serves.
        margin = -(solution.beta @ solution.gradient) / np.abs(solution.beta).sum()
    scale = 1 / margin if margin > 0 else 1.0
    return replace(machine(task, solution, limits, solution.multipliers.mean(), scale), penalty=float(scale))


def tube(task: Task, limits: Vector, epsilon: float, start: Vector, groups: int) -> Problem:
    """The first half of the variables pulls f up towards targets above the tube, and the second half down."""
    signs = np.repeat([1.0, -1.0], len(task.rows))
    linear, bounds = np.tile(task.targets, 2) - signs * epsilon, _signed_bounds(signs, np.tile(limits, 2))
    return Problem(np.tile(task.rows, 2), linear, *bounds, signs * np.tile(start, 2), groups=2 if groups == 2 else 1)


@dataclass(frozen=True)
class EpsilonTube:
    """Minimise ½‖w‖² + C·Σ weightᵢ·max(0, |yᵢ − f(xᵢ)| − ε)."""

    C: float
    epsilon: float

    def problem(self, task: Task) -> Problem:
        return tube(task, self.C * task.weights, self.epsilon, np.zeros(len(task.rows)), groups=1)

    def fit(self, task: Task) -> Machine:
        return self.read(task, solve(task, self.problem(task)))

    def read(self, task: Task, solution: Solution) -> Machine:
        fitted = machine(task, solution, self.C * task.weights, solution.multipliers[0])
        return fitted if self.is_useful(task, solution) else as_degenerate(fitted)

    def is_useful(self, task: Task, solution: Solution) -> bool:
        """Whether the fit does better than a constant, or the targets are constant themselves."""
        if not task.kernel.positive_definite and solution.scores is not None:
            useful = follows_targets(task, solution.scores[: len(task.rows)])
        else:
            useful = not may_be_constant(solution.report) or _beats_constant(self.problem(task), solution)
        return useful or not np.ptp(task.targets)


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
        fitted = machine(task, solution, task.weights, solution.multipliers[0])
        if solution.report.status not in ("converged", "stalled"):
            return fitted
        at_origin = task.kernel.positive_definite and -solution.multipliers[0] <= solution.uncertainty
        vanishes = at_origin or not solution.report.norm
        return as_degenerate(fitted) if vanishes else fitted
