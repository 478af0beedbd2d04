"""Send a problem to the solver that suits it."""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from widemargin.operators.cluster.rows import ShardedRows
from widemargin.runtime.arrays import Vector
from widemargin.solvers.kernel import refinement
from widemargin.solvers.kernel.problem import Problem, Solution
from widemargin.solvers.kernel.starts import start_near
from widemargin.solvers.stopping import SMALL
from widemargin.training.reductions import low_rank, low_rank_sharded
from widemargin.training.reductions.primal import solve_linear
from widemargin.training.task import BinaryTask

# Stiffness is the largest bound times the largest K(x, x). Decomposition takes steps in proportion to it.
_STIFF_WHEN_SMALL, _STIFF_WHEN_LARGE = 1e5, 3e3
_TRIAL_STEPS_A_ROW = 100
# On text, the Gram matrix of 1,100 rows costs half of what coordinate descent does at C = 1, and it grows faster.
_FEW_SPARSE_ROWS = 2000


def solve(task: BinaryTask, problem: Problem) -> Solution:
    # The linear solvers take the C problems: both signs, finite bounds and at most a sum of zero.
    penalised = problem.groups < 2 and problem.lower.any()
    stiffness = float((problem.upper - problem.lower).max()) * kernel_size(task) if penalised else math.inf
    problem = from_guess(task, problem)
    settings, small = task.data.settings, len(task.rows) <= SMALL
    if stiffness < math.inf and task.data.is_local_linear:
        return solve_if_quick(task, problem, stiffness) or solve_linear(task.data.X, problem, settings, task.job)
    # A few far rows make a polynomial kernel's largest value huge without slowing a large problem much.
    stiff = (
        not small and _STIFF_WHEN_LARGE < stiffness < math.inf and stiffness * _typical_share(task) > _STIFF_WHEN_LARGE
    )
    first = _solved_on_features(task, problem) if stiff else None
    if first is None:
        return refinement.solve(task.kernel, problem, settings, task.job)
    final = refinement.solve(task.kernel.in_float64(), replace(problem, start=first[0]), settings, task.job)
    steps = min(first[1] + final.report.iterations, settings.max_iter or math.inf)
    return replace(final, report=replace(final.report, iterations=int(steps)))


def kernel_size(task: BinaryTask) -> float:
    """About the largest K(x, x) among the task's rows."""
    return float(task.kernel.rounding_scales()[0][task.rows].max()) ** 2


def _typical_share(task: BinaryTask) -> float:
    """The median K(x, x) over the largest."""
    return float(np.median(task.kernel.rounding_scales()[0][task.rows])) ** 2 / kernel_size(task)


def solve_if_quick(task: BinaryTask, problem: Problem, stiffness: float = 0.0) -> Solution | None:
    """Decomposition's answer to a linear problem with few rows or many columns, if it reaches one soon."""
    X, settings = task.data.X, task.data.settings
    count = len(task.rows)
    if count <= SMALL and stiffness < _STIFF_WHEN_SMALL:  # Decomposition has less overhead, when it is quick.
        trial = replace(settings, max_iter=_TRIAL_STEPS_A_ROW * count) if settings.max_iter is None else settings
    elif SMALL < count < 2 * X.shape[1] and (count <= _FEW_SPARSE_ROWS or not sparse.issparse(X)):
        trial = settings
    else:
        return None
    solution = refinement.solve(task.kernel, problem, trial, task.job)
    status = solution.report.status
    return solution if status in ("converged", "max_time") or (status == "max_iter" and trial is settings) else None


def from_guess(task: BinaryTask, problem: Problem) -> Problem:
    return problem if task.guess is None else replace(problem, start=start_near(problem, task.guess))


def _solved_on_features(task: BinaryTask, problem: Problem) -> tuple[Vector, int] | None:
    """β and its steps on explicit features, if the kernel has few. The kernel solver then checks it and finishes."""
    settings, count = task.data.settings, len(task.rows)
    error = 0.1 * settings.tol / (float((problem.upper - problem.lower).max()) * count**0.75)
    own_rows, settings = (
        replace(problem, rows=np.arange(len(problem.rows)) % count),
        replace(settings, tol=settings.tol / 4),
    )
    if isinstance(task.data.X, ShardedRows):
        return low_rank_sharded.solve(task, own_rows, settings, error)
    if (features := low_rank.factor(task.kernel, task.rows, error, task.job)) is None:
        return None
    solution = solve_linear(features, own_rows, settings, task.job.part(0.0))
    return solution.beta, solution.report.iterations
