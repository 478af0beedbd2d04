"""The soft-margin classifier (Cortes and Vapnik, 1995)."""

import math
from dataclasses import dataclass

import numpy as np

from widemargin.runtime.arrays import Vector
from widemargin.solvers.constant import may_be_constant
from widemargin.solvers.kernel.problem import Problem, Solution, signed_bounds
from widemargin.training.binary_model import binary_model
from widemargin.training.formulations.degeneracy import as_degenerate, follows_targets, solution_beats_constant
from widemargin.training.runner import solve
from widemargin.training.task import BatchForm, BinaryModel, BinaryTask

# A search for C multiplies it by the first of these, up to the second many times, until it has a bracket.
C_STRIDE, MOST_STRIDES = 8.0, 60


def first_C(weights: Vector, kernel_size: float) -> float:
    """Where a search for C starts."""
    return 1 / (kernel_size * math.sqrt(float(weights.sum()) * float(weights.mean())))


@dataclass(frozen=True)
class SoftMargin:
    """Minimise ½‖w‖² + C·Σ weightᵢ·max(0, 1 − yᵢ f(xᵢ)), through its dual in βᵢ = yᵢαᵢ."""

    C: float
    fit_intercept: bool = True

    @property
    def batch_form(self) -> BatchForm | None:
        return BatchForm(1, self.C) if self.fit_intercept else None

    def problem(self, task: BinaryTask) -> Problem:
        bounds, start = signed_bounds(task.targets, self.C * task.weights), np.zeros(len(task.rows))
        return Problem(task.rows, task.targets, *bounds, start, "classification", groups=1 if self.fit_intercept else 0)

    def fit(self, task: BinaryTask) -> BinaryModel:
        return self.read(task, solve(task, self.problem(task)))

    def read(self, task: BinaryTask, solution: Solution) -> BinaryModel:
        fitted = binary_model(task, solution, self.C * task.weights, solution.multipliers[0])
        if task.kernel.positive_definite:
            useful = not may_be_constant(solution.report) or solution_beats_constant(self.problem(task), solution)
        else:
            useful = follows_targets(task, task.targets - solution.gradient)
        return fitted if useful else as_degenerate(fitted)
