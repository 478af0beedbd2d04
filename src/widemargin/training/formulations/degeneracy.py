"""Whether a fitted model does any better than a constant score."""

from dataclasses import replace

import numpy as np

from widemargin.runtime.arrays import Vector
from widemargin.solvers import constant
from widemargin.solvers.kernel.problem import Problem, Solution
from widemargin.training.task import BinaryModel, BinaryTask


def as_degenerate(fitted: BinaryModel) -> BinaryModel:
    return replace(fitted, report=replace(fitted.report, degenerate=True))


def solution_beats_constant(problem: Problem, solution: Solution) -> bool:
    return constant.beats_constant(
        solution.report.loss, problem.linear, problem.lower, problem.upper, problem.groups > 0
    )


def follows_targets(task: BinaryTask, scores: Vector) -> bool:
    return constant.follows_targets(task.weights, task.targets, np.array(scores))
