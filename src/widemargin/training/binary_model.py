"""Turn a solution into the model that it stands for."""

from dataclasses import replace

from scipy import sparse

from widemargin.runtime.arrays import Vector
from widemargin.runtime.sparse_columns import sparse_row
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
        X, w = task.data.X, scale * solution.weights
        return replace(fitted, coef=sparse_row(w, solution.columns, X.shape[1]) if sparse.issparse(X) else w)
    if task.data.choice.kernel == "linear":
        return _with_coef(task, fitted)
    return fitted if solution.scores is None else replace(fitted, scores=scale * solution.scores[:count])


def _with_coef(task: BinaryTask, fitted: BinaryModel) -> BinaryModel:
    if task.data.handle.is_sparse:  # Sparse rows are not centred, so all the pairs' w are summed later, at once.
        return fitted
    # The solver's intercept is for rows measured from the operator's centre.
    centre = task.kernel.centre
    coef = fitted.beta @ (task.data.handle.take(fitted.rows) - centre)
    return replace(fitted, coef=coef, intercept=fitted.intercept - float(coef @ centre))
