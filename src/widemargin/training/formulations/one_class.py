"""The one-class model (Schölkopf, Platt, Shawe-Taylor, Smola and Williamson, 2001)."""

from dataclasses import dataclass

import numpy as np

from widemargin.solvers.kernel.problem import Problem
from widemargin.solvers.kernel.starts import fill
from widemargin.training.binary_model import binary_model
from widemargin.training.formulations.degeneracy import as_degenerate
from widemargin.training.runner import solve
from widemargin.training.task import BinaryModel, BinaryTask


@dataclass(frozen=True)
class OneClass:
    """Separate the rows from the origin in feature space, leaving a share ν of the weight, at most, outside."""

    nu: float

    def fit(self, task: BinaryTask) -> BinaryModel:
        zeros = np.zeros(len(task.rows))
        # The rows farthest from the centre are the likeliest outliers, and those have the largest rounding error.
        farthest_first = np.argsort(-task.kernel.rounding_scales()[1][task.rows], kind="stable")
        start = task.weights if self.nu == 1 else fill(task.weights, self.nu * task.weights.sum(), farthest_first)
        solution = solve(task, Problem(task.rows, zeros, zeros, task.weights, start, "one-class"))
        fitted = binary_model(task, solution, task.weights, solution.multipliers[0])
        if solution.report.status not in ("converged", "stalled"):
            return fitted
        at_origin = task.kernel.positive_definite and -solution.multipliers[0] <= solution.uncertainty
        vanishes = at_origin or not solution.report.norm
        return as_degenerate(fitted) if vanishes else fitted
