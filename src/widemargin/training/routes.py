"""Send a problem to the solver that suits it, and turn the solution into a machine."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from widemargin.operators.computed import ComputedKernel
from widemargin.runtime.arrays import Vector
from widemargin.solvers import ladder
from widemargin.solvers.problem import Problem, Solution
from widemargin.training.starts import start_near
from widemargin.training.task import Machine, Task


def solve(task: Task, problem: Problem) -> Solution:
    if task.guess is not None:
        problem = replace(problem, start=start_near(problem, task.guess))
    return ladder.solve(task.kernel, problem, task.data.settings, task.job)


def machine(task: Task, solution: Solution, limits: Vector, intercept: float, scale: float = 1.0) -> Machine:
    """The model `scale` · (solution's β, intercept), without the rows whose coefficient is zero."""
    count = len(task.rows)
    beta = solution.beta if len(solution.beta) == count else solution.beta[:count] + solution.beta[count:]
    support = beta.nonzero()[0]
    fitted = Machine(
        task.rows[support], scale * beta[support], scale * limits[support], scale * intercept, solution.report
    )
    return _with_normal(task, fitted) if task.data.choice.kernel == "linear" else fitted


def _with_normal(task: Task, fitted: Machine) -> Machine:
    vectors = task.data.X[fitted.rows]
    if sparse.issparse(vectors):
        return replace(fitted, normal=vectors.T @ fitted.beta)
    # The solver's intercept is for rows measured from the operator's centre.
    source = task.kernel.in_float64()
    centre = source.data.centre if isinstance(source, ComputedKernel) else np.zeros(vectors.shape[1])
    normal = fitted.beta @ (vectors - centre)
    return replace(fitted, normal=normal, intercept=fitted.intercept - float(normal @ centre))
