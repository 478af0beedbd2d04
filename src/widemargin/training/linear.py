"""Solve one linear problem, along the routes that `routes.choose_linear` gives it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from widemargin.operators.features.products import Features
from widemargin.operators.parts import OnePart, Parts
from widemargin.runtime.arrays import Indices, Vector
from widemargin.runtime.job import Job
from widemargin.runtime.sizes import SMALL
from widemargin.solvers.linear import augmented_lagrangian
from widemargin.solvers.linear.crammer_singer.block_descent import solve_by_blocks
from widemargin.solvers.linear.crammer_singer.compiled import solve_joint_compiled
from widemargin.solvers.linear.crammer_singer.lagrangian import CrammerSingerLagrangian
from widemargin.solvers.linear.crammer_singer.part import CrammerSingerPart
from widemargin.solvers.linear.crammer_singer.problem import CrammerSingerProblem
from widemargin.solvers.linear.duals import DualPart
from widemargin.solvers.linear.l1 import proximal_newton
from widemargin.solvers.linear.l1.compiled import improve_compiled
from widemargin.solvers.linear.l1.part import L1Part
from widemargin.solvers.linear.l2.compiled import solve_compiled
from widemargin.solvers.linear.l2.coordinate_descent import Descent, solve_by_coordinates
from widemargin.solvers.linear.l2.lagrangian import L2Lagrangian
from widemargin.solvers.linear.l2.part import L2Part
from widemargin.solvers.linear.problem import LinearProblem
from widemargin.solvers.linear.state import NO_ALPHA, Point, SolverState, Tolerance
from widemargin.solvers.linear.summary import Summary
from widemargin.solvers.report import Report
from widemargin.solvers.stopping import POLISH
from widemargin.training.reductions.gram_basis import gram_basis
from widemargin.training.reductions.qr_basis import rotate
from widemargin.training.routes import LinearRoute, choose_linear, choose_newton
from widemargin.training.thresholds import Thresholds

AnyProblem: TypeAlias = LinearProblem | CrammerSingerProblem

# Two fits differ by as much as their gaps. Whoever asks for less than the default compares them, so gets a digit more.
_USUAL_GAP = 1e-4
_SAMPLE_TOLERANCE = Tolerance(0.05)
_SAMPLE_STEPS = 12
# Multiples of this prime, Knuth's for hashing, pick distinct rows that follow no period in the data.
_SCATTERING_PRIME = 2654435761


def solve(
    features: Features,
    problem: AnyProblem,
    tolerance: Tolerance,
    max_iter: int | None,
    job: Job,
    thresholds: Thresholds,
    start: Point | None = None,
) -> tuple[Point, Report]:
    """Solve a local problem to the tolerance, and a small one far beyond it."""
    return solve_together(features, [(problem, start)], tolerance, max_iter, job, thresholds)[0]


def solve_together(
    features: Features,
    problems: Sequence[tuple[AnyProblem, Point | None]],
    tolerance: Tolerance,
    max_iter: int | None,
    job: Job,
    thresholds: Thresholds,
) -> list[tuple[Point, Report]]:
    """The same for up to `PLANES` problems of one form, each with its start. They share their coordinate descent."""
    solves = [
        _Solve(features, problem, start, tolerance, max_iter, job.part(1 / len(problems)), thresholds)
        for problem, start in problems
    ]
    with np.errstate(all="ignore"):  # Overflow is caught where the objective is checked.
        if descents := [descent for each in solves if (descent := each.take_descent())]:
            solve_by_coordinates(features, descents)
        return [each.finish() for each in solves]


class _Solve:
    """One local problem, and the routes that it has yet to take."""

    def __init__(
        self,
        features: Features,
        problem: AnyProblem,
        start: Point | None,
        tolerance: Tolerance,
        max_iter: int | None,
        job: Job,
        thresholds: Thresholds,
    ) -> None:
        self._level = 0.0
        if isinstance(problem, LinearProblem) and problem.is_regression and problem.free_intercept:
            self._level = target_level(problem.target, problem.epsilon)
            problem = replace(problem, target=problem.target - self._level)
            start = start and _raised(start, -self._level)
        self._features, self._problem, self._start, self._thresholds = features, problem, start, thresholds
        self._summary = problem.summary(features)
        self._state = new_state(self._summary, tolerance, max_iter, job)
        self._routes = choose_linear(self._summary, thresholds, local=True, warm=start is not None)

    def take_descent(self) -> Descent | None:
        """The first route, if it is one that problems can take together."""
        name, work = self._routes[0]
        if name != "coordinate descent" or not isinstance(self._problem, LinearProblem):
            return None
        self._routes = self._routes[1:]
        self._state.take_route(name)
        return Descent(self._problem, self._summary, self._state, self._start, work)

    def finish(self) -> tuple[Point, Report]:
        features, problem, state, level = self._features, self._problem, self._state, self._level
        if not (state.has_point and state.finished):
            start = state.point if state.has_point else self._start
            run_routes(self._routes, OnePart(part_of(features, problem)), self._summary, state, self._thresholds, start)
        is_polished = state.converged and features.size <= SMALL
        if is_polished and isinstance(problem, LinearProblem) and problem.free_intercept and not problem.l1:
            level += _to_middle_intercept(features, problem, state.point)
        return _raised(state.point, level) if level else state.point, state.report()


def target_level(targets: Vector, epsilon: float) -> float:
    """What to subtract from the targets, since those far from zero would cancel in the dual objective."""
    low, high, middle = targets.min(), targets.max(), len(targets) // 2
    if high - low <= 2 * epsilon:  # The tube about it then holds them all, and the start is the answer.
        return float(low + high) / 2
    return float(np.partition(targets, middle)[middle])


def new_state(summary: Summary, tolerance: Tolerance, max_iter: int | None, job: Job) -> SolverState:
    """A state that polishes a small problem."""
    if not math.isfinite(summary.typical_square):
        raise ValueError("The rows' squared norms overflow float64. Scale the features.")
    polish = tolerance
    if summary.size <= SMALL:
        polish = Tolerance(min(tolerance.gap, POLISH), min(tolerance.violation, POLISH * summary.score_scale))
    elif POLISH < tolerance.gap < _USUAL_GAP:
        polish = replace(tolerance, gap=tolerance.gap / 10)
    return SolverState(tolerance, polish, max_iter, job)


def part_of(features: Features, problem: AnyProblem) -> L2Part | L1Part | CrammerSingerPart:
    if isinstance(problem, CrammerSingerProblem):
        return CrammerSingerPart(features, problem)
    return L1Part(features, problem) if problem.l1 else L2Part(features, problem)


def run_routes(
    routes: tuple[LinearRoute, ...],
    parts: Parts[Any],
    summary: Summary,
    state: SolverState,
    thresholds: Thresholds,
    start: Point | None,
) -> None:
    """Leave the best point found in `state`. The parts, from `part_of`, must be new."""
    if summary.form.kind == "l1":
        _run_l1_routes(routes, parts, summary, state, thresholds, start)
        return
    local: Any = parts.local  # Only Newton's method is ever chosen for a cluster.
    for name, limit in routes:
        if name in ("sample", "compiled newton") and state.exhausted():  # Neither would leave a point.
            continue
        state.take_route(name)
        if name == "coordinate descent":  # With one hyperplane, `solve_together` has taken it.
            solve_by_blocks(local.features, local.problem, summary, state, start, limit)
            if state.finished:
                return
            start = state.point
        elif name == "sample":
            take, steps_left = local.features.restrict, state.budget.left
            start, steps = fit_sample(take, local.problem, summary, limit, steps_left, state.job, thresholds)
            state.spend(steps)
        elif name == "compiled newton":
            earlier = state.point
            in_one_call = solve_compiled if summary.form.kind == "l2" else solve_joint_compiled
            start = in_one_call(local.features, local.problem, summary, state, start, limit)
            if state.point is not earlier and state.finished:
                return
        elif name == "gram basis":
            _solve_in_gram_basis(local.features, local.problem, summary, state, thresholds, start)
            if state.has_point and state.finished:
                return
        elif name == "qr basis":
            _solve_in_qr_basis(local.features, local.problem, state, thresholds, start)
        else:
            augmented_lagrangian.minimise(_lagrangian(parts, summary, factorised=name == "newton"), state, start)
            if state.converged or state.exhausted() or not math.isfinite(state.bounds.primal):
                return
            start = None  # A point at which Newton's method has stalled is a poor start.


def _lagrangian(parts: Parts[Any], summary: Summary, factorised: bool = True) -> augmented_lagrangian.Lagrangian:
    kind = CrammerSingerLagrangian if summary.form.kind == "crammer_singer" else L2Lagrangian
    return kind(parts, summary, factorised)


def _run_l1_routes(
    routes: tuple[LinearRoute, ...],
    parts: Parts[Any],
    summary: Summary,
    state: SolverState,
    thresholds: Thresholds,
    start: Point | None,
) -> None:
    w = proximal_newton.first_weights(parts, summary, start)
    cold = start is None
    local: Any = parts.local
    for name, limit in routes:
        if name == "proximal newton":
            state.take_route(name)
            proximal_newton.minimise(parts, summary, state, w, cold, thresholds.factor_columns)
        elif not state.exhausted():
            state.take_route(name)
            improve_compiled(local, summary, state, w, limit)
            cold = False


def _by_newton(
    features: Features, problem: AnyProblem, state: SolverState, thresholds: Thresholds, start: Point | None
) -> None:
    summary, parts = problem.summary(features), OnePart(part_of(features, problem))
    run_routes(choose_newton(summary, thresholds), parts, summary, state, thresholds, start)


def fit_sample(
    take: Callable[[Indices], Features],
    problem: AnyProblem,
    summary: Summary,
    rows: int,
    max_iter: int | None,
    job: Job,
    thresholds: Thresholds,
) -> tuple[Point, int]:
    """A start from a rough fit to that many of the rows, and the steps that it took. `take` gives some rows."""
    places = np.sort(np.arange(rows) * _SCATTERING_PRIME % summary.size)
    sample = problem.take(places)
    # With few rows a column, the full costs would overfit the sample.
    scale = min(summary.size / rows, max(1.0, rows / summary.width / 30))
    steps = _SAMPLE_STEPS if max_iter is None else min(max_iter, _SAMPLE_STEPS)
    state = SolverState(_SAMPLE_TOLERANCE, _SAMPLE_TOLERANCE, steps, job.part(0.0))
    _by_newton(take(places), replace(sample, cost=scale * sample.cost), state, thresholds, None)
    return Point(state.point.w, NO_ALPHA), state.iterations


def _solve_in_gram_basis(
    features: Features,
    problem: AnyProblem,
    summary: Summary,
    state: SolverState,
    thresholds: Thresholds,
    start: Point | None,
) -> None:
    if (basis := gram_basis(features, problem.free_intercept)) is None:
        return
    in_basis = state.for_stand_in()
    _by_newton(basis.features, problem, in_basis, thresholds, start and basis.forward(start))
    point = basis.back(in_basis.point)
    lagrangian = _lagrangian(OnePart(part_of(features, problem)), summary)
    lagrangian.start_from(point.scaled_alpha)
    lagrangian.certify(point.w, state)


def _solve_in_qr_basis(
    features: Features, problem: AnyProblem, state: SolverState, thresholds: Thresholds, start: Point | None
) -> None:
    rotation, earlier = rotate(features, problem.free_intercept), state.point
    _by_newton(rotation.features, problem, state, thresholds, start and rotation.forward(start))
    if state.point is not earlier:
        state.point = rotation.back(state.point)


def _raised(point: Point, level: float) -> Point:
    """With that added to the intercept."""
    return Point(np.append(point.w[:-1], point.w[-1] + level), point.scaled_alpha)


def _to_middle_intercept(features: Features, problem: LinearProblem, point: Point) -> float:
    """With no row on the margin, a whole interval of intercepts is optimal. This is the way to its middle."""
    sizes = np.abs(point.scaled_alpha)
    if np.count_nonzero((sizes > 1e-6) & (sizes < problem.upper - 1e-6)):
        return 0.0
    part = DualPart(features, problem)
    part.start_from(point.scaled_alpha)
    leeway = 1e-9 * min(float(sizes.max()), 1.0)
    _, _, low, high = part.sums(part.residual_at(point.w), 0.0, leeway)
    return (low + high) / 2 if -np.inf < low < high - POLISH < np.inf else 0.0
