"""ε-insensitive regression (Vapnik, 1995)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from widemargin.runtime.arrays import Vector
from widemargin.solvers.constant import may_be_constant
from widemargin.solvers.kernel.problem import Problem, Solution, signed_bounds
from widemargin.training.binary_model import binary_model
from widemargin.training.formulations.degeneracy import as_degenerate, follows_targets, solution_beats_constant
from widemargin.training.runner import solve
from widemargin.training.task import BinaryModel, BinaryTask


def tube(task: BinaryTask, limits: Vector, epsilon: float, start: Vector, groups: Literal[1, 2]) -> Problem:
    """The first half of the variables pulls f up towards targets above the tube, and the second half down."""
    signs = np.repeat([1.0, -1.0], len(task.rows))
    linear, bounds = np.tile(task.targets, 2) - signs * epsilon, signed_bounds(signs, np.tile(limits, 2))
    return Problem(np.tile(task.rows, 2), linear, *bounds, signs * np.tile(start, 2), "regression", groups)


@dataclass(frozen=True)
class EpsilonSVR:
    """Minimise ½‖w‖² + C·Σ weightᵢ·max(0, |yᵢ − f(xᵢ)| − ε)."""

    C: float
    epsilon: float

    def problem(self, task: BinaryTask) -> Problem:
        return tube(task, self.C * task.weights, self.epsilon, np.zeros(len(task.rows)), groups=1)

    def fit(self, task: BinaryTask) -> BinaryModel:
        return self.read(task, solve(task, self.problem(task)))

    def read(self, task: BinaryTask, solution: Solution) -> BinaryModel:
        fitted = binary_model(task, solution, self.C * task.weights, solution.multipliers[0])
        return fitted if self.is_useful(task, solution) else as_degenerate(fitted)

    def is_useful(self, task: BinaryTask, solution: Solution) -> bool:
        """Whether the fit does better than a constant, or the targets are constant themselves."""
        if not task.kernel.positive_definite and solution.scores is not None:
            useful = follows_targets(task, solution.scores[: len(task.rows)])
        else:
            useful = not may_be_constant(solution.report) or solution_beats_constant(self.problem(task), solution)
        return useful or not np.ptp(task.targets)
