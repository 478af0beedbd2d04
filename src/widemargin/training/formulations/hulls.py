"""A margin as the distance between the two classes' convex hulls (Bennett and Bredensteiner, 2000)."""

from dataclasses import replace

import numpy as np

from widemargin.runtime.arrays import Vector
from widemargin.solvers.kernel.problem import Problem, Solution, signed_bounds
from widemargin.solvers.kernel.starts import fill
from widemargin.training.binary_model import binary_model
from widemargin.training.task import BinaryModel, BinaryTask


def nearest_hull_points(task: BinaryTask, limits: Vector, total: float) -> Problem:
    """The nearest points of the two classes' convex hulls, each reduced so that Σα = total with α ≤ limits."""
    start = np.zeros(len(task.rows))
    for sign in (1.0, -1.0):
        members = task.targets == sign
        start[members] = sign * fill(limits[members], total)
    return Problem(task.rows, 0 * start, *signed_bounds(task.targets, limits), start, "classification", groups=2)


def hull_margin(solution: Solution) -> float:
    """Half the difference between the scores of the margin's two edges. An indefinite kernel can make it negative."""
    first, second = solution.multipliers
    return float(second - first) / 2


def hulls_overlap(solution: Solution) -> bool:
    return solution.report.status in ("converged", "stalled") and hull_margin(solution) <= solution.uncertainty


def between_hulls(task: BinaryTask, solution: Solution, limits: Vector) -> BinaryModel:
    """The boundary midway between the nearest points, scaled so that the margin's edges score ±1."""
    margin = hull_margin(solution)
    if margin <= 0:  # A fit that was stopped early may have no margin yet; the distance between its points serves.
        margin = -(solution.beta @ solution.gradient) / np.abs(solution.beta).sum()
    scale = 1 / margin if margin > 0 else 1.0
    return replace(binary_model(task, solution, limits, solution.multipliers.mean(), scale), penalty=float(scale))
