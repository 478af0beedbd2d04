"""Turn a solution into the model that it stands for."""

from dataclasses import replace

from scipy import sparse

from widemargin.runtime.arrays import Vector
from widemargin.solvers.kernel.problem import Solution
from widemargin.training.reductions.primal import LinearSolution
from widemargin.training.task import BinaryModel, BinaryTask


def binary_model(
    task: BinaryTask, solution: Solution, limits: Vector, intercept: float, scale: float = 1.0
) -> BinaryModel:
    """The model `scale` · (solution's β, intercept), without the rows whose coefficient is zero."""
    count = len(task.rows)
    beta = solution.beta if len(solution.beta) == count else solution.beta[:count] + solution.beta[count:]
    support = beta.nonzero()[0]
    fitted = BinaryModel(
        task.rows[support], scale * beta[support], scale * limits[support], scale * intercept, solution.report
    )
    if isinstance(solution, LinearSolution):
        return replace(fitted, normal=scale * solution.weights)
    if task.data.choice.kernel == "linear":
        return _with_normal(task, fitted)
    return fitted if solution.scores is None else replace(fitted, scores=scale * solution.scores[:count])


def _with_normal(task: BinaryTask, fitted: BinaryModel) -> BinaryModel:
    vectors = task.data.X[fitted.rows]
    if sparse.issparse(vectors):
        return replace(fitted, normal=vectors.T @ fitted.beta)
    # The solver's intercept is for rows measured from the operator's centre.
    centre = task.kernel.centre
    normal = fitted.beta @ (vectors - centre)
    return replace(fitted, normal=normal, intercept=fitted.intercept - float(normal @ centre))
