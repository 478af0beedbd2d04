"""Take one kernel problem along the routes that the table chooses, on one budget of steps."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from widemargin.runtime.sizes import SMALL
from widemargin.solvers.kernel import refinement
from widemargin.solvers.kernel.problem import Problem, Solution
from widemargin.solvers.kernel.starts import start_near
from widemargin.training.reductions import low_rank, low_rank_sharded
from widemargin.training.reductions.primal import solve_linear
from widemargin.training.routes import LOW_RANK, NU_SEARCH, PRIMAL, Facts, Form, Route, choose
from widemargin.training.task import BinaryTask


def solve(task: BinaryTask, problem: Problem, nearly_solved: bool = False) -> Solution:
    solution = attempt(task, problem, nearly_solved)
    assert solution is not None, "a linear ν problem must be prepared for the search"
    return solution


def attempt(task: BinaryTask, problem: Problem, nearly_solved: bool = False) -> Solution | None:
    """The solution, or None if the routes lead to the search for a ν model's C or ε, which its formulation makes."""
    problem = from_guess(task, problem)
    routes = choose(_facts(task, problem, nearly_solved), task.data.thresholds)
    for route in routes:
        if route == NU_SEARCH:
            break
        if route == LOW_RANK:
            task, problem = _started_from_low_rank(task, problem)
            continue
        solution = _run(route, task, problem)
        if solution.report.status == "converged" or route is routes[-1] or task.limit:
            return solution
        if np.isfinite(solution.beta).all():
            problem = replace(problem, start=solution.beta, start_scores=None)
    return None


def from_guess(task: BinaryTask, problem: Problem) -> Problem:
    return problem if task.guess is None else replace(problem, start=start_near(problem, task.guess))


def _facts(task: BinaryTask, problem: Problem, nearly_solved: bool) -> Facts:
    count, features = len(task.rows), task.data.linear_features
    form: Form = "C" if problem.is_penalised else "nu" if problem.groups == 2 and not problem.is_hard else "other"
    scaled_C = 0.0
    if form == "C" and features is None and count > SMALL:
        # A few far rows make a polynomial kernel's largest value huge without slowing a large problem much.
        diagonal = np.abs(task.kernel.diagonal(task.rows))
        size = np.partition(diagonal, count // 2)[count // 2]
        scaled_C = float((problem.upper - problem.lower).max() * size)
    return Facts(form, count, features, sparse.issparse(task.data.X), scaled_C, nearly_solved)


def _run(route: Route, task: BinaryTask, problem: Problem) -> Solution:
    settings = task.settings(task.data.thresholds.trial_steps_a_row * len(task.rows) if route.is_trial else None)
    if route == PRIMAL:
        solution: Solution = solve_linear(task.data.X, problem, settings, task.job, task.data.thresholds)
    else:
        solution = refinement.solve(task.kernel, problem, settings, task.job)
    task.steps.spend(solution.report.iterations, (route.name, *solution.report.route))
    if solution.report.status != "converged" and (limit := task.limit):  # A trial's own limit is not the caller's.
        return replace(solution, report=replace(solution.report, status=limit))
    return solution


def _started_from_low_rank(task: BinaryTask, problem: Problem) -> tuple[BinaryTask, Problem]:
    """Solve on explicit features, if the kernel has few. The kernel solver then checks that in float64."""
    settings, count = task.settings(), len(task.rows)
    error = 0.1 * settings.tol / (float((problem.upper - problem.lower).max()) * count**0.75)
    on_features = replace(problem, rows=np.arange(len(problem.rows)) % count)
    settings = replace(settings, tol=settings.tol / 4)
    if task.kernel.location == "cluster":
        found = low_rank_sharded.solve(task, on_features, settings, error)
    elif (features := low_rank.factor(task.kernel, task.rows, error, task.job)) is not None:
        solution = solve_linear(features, on_features, settings, task.job.part(0.0), task.data.thresholds)
        found = solution.beta, solution.report.iterations
    else:
        found = None
    if found is None:
        return task, problem
    beta, steps = found
    task.steps.spend(steps, (LOW_RANK.name,))
    return replace(task, kernel=task.kernel.in_float64()), replace(problem, start=beta, start_scores=None)
