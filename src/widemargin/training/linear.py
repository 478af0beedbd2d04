"""Choose a linear solver by the shape of the data."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from widemargin.operators.features.products import BLAS_SPEEDUP, Features
from widemargin.runtime.arrays import Indices
from widemargin.runtime.job import Job
from widemargin.solvers.linear.certificate import Duals
from widemargin.solvers.linear.crammer_singer import newton as joint_newton
from widemargin.solvers.linear.crammer_singer.block_descent import solve_by_blocks
from widemargin.solvers.linear.crammer_singer.problem import CrammerSinger
from widemargin.solvers.linear.l1.proximal_newton import solve_lasso
from widemargin.solvers.linear.l2.compiled import solve_in_a_burst
from widemargin.solvers.linear.l2.coordinate_descent import solve_by_coordinates
from widemargin.solvers.linear.l2.newton import WIDEST_FACTOR, solve_by_newton
from widemargin.solvers.linear.problem import POLISH, Goal, LinearProblem, Point, SolverState
from widemargin.solvers.report import Report
from widemargin.training.reductions.qr_basis import can_rotate, rotate

SMALL_ROWS = 500
# Two fits differ by as much as their gaps. Whoever asks for less than the default compares them, so gets a digit more.
_USUAL_GAP = 1e-4
# Coordinate descent needs at least about this many passes' work, and is given up after this many.
_FEWEST_PASSES, _MOST_PASSES = 40, 600
_NEGLIGIBLE_WORK = 1e7
_SAMPLE_ROWS_A_COLUMN, _SAMPLE_STRIDE, _SAMPLE_GAP, _SAMPLE_STEPS = 10, 16, 0.05, 12
_LEAST_SAMPLED_WORK = 1e6


def new_search(features: Features, goal: Goal, unit: float, max_iter: int | None, job: Job) -> SolverState:
    """A search that polishes a small problem. `unit` is the size of the scores."""
    if not np.isfinite(features.typical_square):
        raise ValueError("The rows' squared norms overflow float64. Scale the features.")
    small = features.size <= SMALL_ROWS
    fine = replace(goal, gap=goal.gap / 10) if POLISH < goal.gap < _USUAL_GAP else goal
    aim = Goal(min(goal.gap, POLISH), min(goal.violation, POLISH * unit)) if small else fine
    return SolverState(goal, aim, max_iter, job)


def solve(
    features: Features, problem: LinearProblem, goal: Goal, max_iter: int | None, job: Job, start: Point | None = None
) -> tuple[Point, Report]:
    """Solve to the goal, and a small problem far beyond it."""
    # Targets far from zero would cancel in the dual objective.
    offset = 0.0
    if problem.free_intercept and not problem.side[0]:
        low, high, middle = problem.target.min(), problem.target.max(), features.size // 2
        in_tube = high - low <= 2 * problem.epsilon  # The start is then the answer.
        offset = float((low + high) / 2 if in_tube else np.partition(problem.target, middle)[middle])
        problem, start = replace(problem, target=problem.target - offset), start and _shifted(start, -offset)
    search = new_search(features, goal, problem.unit, max_iter, job)
    with np.errstate(all="ignore"):  # Overflow is caught where the objective is checked.
        _run(features, problem, search, start)
        if problem.free_intercept and search.converged and features.size <= SMALL_ROWS:
            offset += _to_middle(features, problem, search.point)
    return _shifted(search.point, offset), search.report()


def solve_l1(
    features: Features, problem: LinearProblem, goal: Goal, max_iter: int | None, job: Job, start: Point | None = None
) -> tuple[Point, Report]:
    """As `solve`, with ‖w‖₁ for the norm term."""
    search = new_search(features, goal, 1.0, max_iter, job)
    with np.errstate(all="ignore"):
        solve_lasso(features, problem, search, start)
    return search.point, search.report()


def solve_multiclass(
    problem: CrammerSinger, goal: Goal, max_iter: int | None, job: Job, start: Point | None = None
) -> tuple[Point, Report]:
    """As `solve`, for Crammer and Singer's problem."""
    features, n_classes = problem.features, problem.n_classes
    search = new_search(features, goal, 1.0, max_iter, job)

    def newton(rows: Features, at: Point | None) -> None:
        joint_newton.solve_by_newton(replace(problem, features=rows), search, at)

    with np.errstate(all="ignore"):
        problem.certify(problem.origin.w, problem.origin.share, search)
        if start is not None:
            problem.certify(start.w, start.share, search)
        width = n_classes * (features.size if _is_wide(features) else features.width)
        if allowance := _coordinate_allowance(n_classes * features.size * features.row_work, width, 50):
            solve_by_blocks(problem, search, search.point, allowance)
        elif start is None and (drawn := _sample(features, n_classes)):
            sample, rough = problem.restrict(drawn[0]), _rough_search(job)
            joint_newton.solve_by_newton(replace(sample, cost=drawn[1] * sample.cost), rough, None)
            problem.certify(rough.point.w, problem.origin.share, search)
        if not search.finished:
            _newton(features, problem.free_intercept, newton, search, search.point)
    return search.point, search.report()


def _coordinate_allowance(one_pass: float, width: int, steps: int) -> float:
    """The work that coordinate descent may try before Newton's method, which would factor that many times."""
    factors = steps * width**2 * (width / 6 / BLAS_SPEEDUP + 3) if width <= WIDEST_FACTOR else np.inf
    allowance = min(factors / 2, _MOST_PASSES * one_pass)
    return allowance if allowance > max(_FEWEST_PASSES * one_pass, _NEGLIGIBLE_WORK) else 0.0


def _shifted(point: Point, offset: float) -> Point:
    return Point(np.append(point.w[:-1], point.w[-1] + offset), point.share)


def _to_middle(features: Features, problem: LinearProblem, point: Point) -> float:
    """With no row on the margin, a whole interval of intercepts is optimal. This is the way to its middle."""
    sizes = np.abs(point.share)
    if np.count_nonzero((sizes > 1e-6) & (sizes < problem.cap - 1e-6)):
        return 0.0
    duals = Duals(features, problem, point.share)
    low, high = duals.intercept_interval(duals.residual_at(point.w))
    return (low + high) / 2 if -np.inf < low < high - POLISH < np.inf else 0.0


def _run(features: Features, problem: LinearProblem, search: SolverState, start: Point | None) -> None:
    width = features.size if _is_wide(features) else features.width
    one_pass, steps = features.size * features.row_work, 10 if problem.squared else 50
    if allowance := _coordinate_allowance(one_pass, width, steps):
        solve_by_coordinates(features, problem, search, start, allowance)
        if search.finished:
            return
        start = search.point
    elif start is None:
        start = from_sample(features, problem, search.job)
    _newton(features, problem.free_intercept, lambda rows, at: _take_steps(rows, problem, search, at), search, start)


def _take_steps(features: Features, problem: LinearProblem, search: SolverState, start: Point | None) -> None:
    earlier = getattr(search, "point", None)
    start = solve_in_a_burst(features, problem, search, start)
    if getattr(search, "point", None) is earlier or not search.finished:
        solve_by_newton(features, problem, search, start)


def from_sample(features: Features, problem: LinearProblem, job: Job) -> Point | None:
    """A start from a rough fit to some of the rows, which spares the first and dearest steps on all of them."""
    if not (drawn := _sample(features, 1)):
        return None
    (places, scale), rough = drawn, _rough_search(job)
    sample = replace(
        problem, target=problem.target[places], cost=scale * problem.cost[places], side=problem.side[places]
    )
    _take_steps(features.restrict(places), sample, rough, None)
    return Point(rough.point.w, np.empty(0))


def _sample(features: Features, planes: int) -> tuple[Indices, float] | None:
    """Some of the rows and a factor on their costs, if a fit to them would save work."""
    count = max(_SAMPLE_ROWS_A_COLUMN * features.width, features.size // _SAMPLE_STRIDE, 1000)
    if 5 * count > features.size or planes * features.size * features.outer_work < _LEAST_SAMPLED_WORK:
        return None
    # With few rows a column, the full costs would overfit the sample.
    scale = min(features.size / count, max(1.0, count / features.width / 30))
    return np.sort(np.arange(count) * 2654435761 % features.size), scale


def _rough_search(job: Job) -> SolverState:
    return SolverState(Goal(_SAMPLE_GAP), Goal(_SAMPLE_GAP), _SAMPLE_STEPS, job.part(0.0))


def _is_wide(features: Features) -> bool:
    return 1.5 * features.size < features.width - 1 and can_rotate(features)


def _newton(
    features: Features,
    free_intercept: bool,
    solver: Callable[[Features, Point | None], None],
    search: SolverState,
    start: Point | None,
) -> None:
    """Newton's method, in a basis of the rows if that is narrower, or if it stalls on the columns as they are."""
    if not _is_wide(features):
        search.idle_rounds = 0
        solver(features, start)
        if search.converged or search.exhausted() or not np.isfinite(search.bounds.primal) or not can_rotate(features):
            return
        start = None
    search.idle_rounds = 0
    rotation, earlier = rotate(features, free_intercept), getattr(search, "point", None)
    solver(rotation.features, start and rotation.forward(start))
    if search.point is not earlier:
        search.point = rotation.back(search.point)
