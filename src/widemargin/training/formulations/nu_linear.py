"""ν models with a linear kernel, by the linear solvers, which do not mind the units of the columns.

A ν model is the C model whose coefficients fill a share ν of their bounds. That share never rises with C or with ε,
so a bracketed search finds it. The share can jump, so the answer is a mixture of the solutions at the bracket's ends.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq

from widemargin.runtime.arrays import Vector
from widemargin.solvers.kernel.certificate import Bounds, measure
from widemargin.solvers.kernel.problem import Problem
from widemargin.solvers.kernel.variables import Variables
from widemargin.solvers.report import Status
from widemargin.solvers.stopping import is_narrow, is_settled, relative_gap, target_violation
from widemargin.training.formulations.epsilon_svr import EpsilonSVR
from widemargin.training.formulations.separation import least_slack, scaled_alike
from widemargin.training.formulations.soft_margin import C_STRIDE, MOST_STRIDES, SoftMargin, first_C
from widemargin.training.reductions.primal import LinearSolution, features_of, solve_linear
from widemargin.training.routes import NU_SEARCH
from widemargin.training.task import BinaryModel, BinaryTask

_STRIDES_BEFORE_DOUBT = 3  # Then it pays to ask whether any C gives so small a share.
# Every small C gives the largest ν. Aiming this much lower finds the last of them, whose margin is not arbitrary.
_JUST_UNDER = 1 - 1e-13


def fit_margin(task: BinaryTask, nu: float, largest: float, above_least: float) -> BinaryModel:
    """A ν that is too small to have a solution is raised to `above_least` times the least that has one."""
    total = float(task.weights.sum())
    search = _ShareSearch(task, lambda C: SoftMargin(C).problem(task), lambda C: C * total)
    fit = search.fit(first_C(task.weights, task.kernel_size))
    for strides in range(MOST_STRIDES):
        if search.bracket(nu * _JUST_UNDER) or task.limit:
            break
        rising = fit.share > nu * _JUST_UNDER
        if rising and strides == _STRIDES_BEFORE_DOUBT:
            features, _ = scaled_alike(task.data.X, task.rows, True, task.job)
            least = least_slack(features, task.targets, task.weights, task) / total
            if least >= largest * (1 - 1e-6) and not task.limit:  # Every ν gives w = 0.
                break
            if nu <= least * (1 + 1e-6):
                nu = min(above_least * least, (least + largest) / 2)
                rising = fit.share > nu
        fit = search.fit(fit.parameter * (C_STRIDE if rising else 1 / C_STRIDE))
    found = search.answer(nu * _JUST_UNDER)
    fitted = SoftMargin(found.parameter).read(task, found.solution)
    return replace(fitted, penalty=found.parameter, nu=nu if math.isclose(found.share, nu) else found.share)


def fit_tube(task: BinaryTask, C: float, nu: float) -> BinaryModel:
    total = C * float(task.weights.sum())
    search = _ShareSearch(task, lambda epsilon: EpsilonSVR(C, epsilon).problem(task), lambda _: total)
    # Where even ε = 0 fills less than the share, it is the answer.
    if search.fit(0.0).share > nu and not task.limit:
        search.fit(float(np.ptp(task.targets)))
    found = search.answer(nu)
    return replace(EpsilonSVR(C, found.parameter).read(task, found.solution), epsilon=found.parameter)


@dataclass(frozen=True)
class _Fit:
    parameter: float
    """C or ε."""
    solution: LinearSolution
    share: float


class _ShareSearch:
    """`pose` gives the C problem at a parameter, and `capacity` the sum of its rows' bounds. Both are affine in it."""

    def __init__(self, task: BinaryTask, pose: Callable[[float], Problem], capacity: Callable[[float], float]) -> None:
        self._task, self._pose, self._capacity, self._began = task, pose, capacity, time.perf_counter()
        self._settings = task.data.settings
        self._features, _ = features_of(task.data.X, task.rows, True, task.job)
        self._fits: list[_Fit] = []

    def fit(self, parameter: float) -> _Fit:
        task = self._task
        settings = replace(task.settings(), tol=self._settings.tol / 4)
        job = task.job.part(0.1 * 0.9 ** len(self._fits))
        solution = solve_linear(task.data.X, self._pose(parameter), settings, job, task.data.thresholds)
        task.steps.spend(solution.report.iterations, (NU_SEARCH.name, *solution.report.route))
        self._fits.append(_Fit(parameter, solution, float(np.abs(solution.beta).sum()) / self._capacity(parameter)))
        return self._fits[-1]

    def bracket(self, share: float) -> tuple[_Fit, _Fit] | None:
        """The nearest fits with more than the share and with no more."""
        over = max((fit for fit in self._fits if fit.share > share), key=lambda fit: fit.parameter, default=None)
        under = min((fit for fit in self._fits if fit.share <= share), key=lambda fit: fit.parameter, default=None)
        return None if over is None or under is None else (over, under)

    def answer(self, share: float) -> _Fit:
        """Close in on the share. Without a bracket, the last fit stands."""
        if (ends := self.bracket(share)) is None:
            last = self._fits[-1]
            solution = self._certified(self._pose(last.parameter), last.solution)
            return self._concluded(replace(last, solution=solution), self._task.limit)
        known = {fit.parameter: fit for fit in ends}

        def surplus(parameter: float) -> float:
            if self._task.limit or self._mixture(share)[1]:
                return 0.0
            return self._surplus(known.get(parameter) or self.fit(parameter), share)

        brentq(surplus, *known, xtol=1e-300, rtol=1e-15, maxiter=100, disp=False)
        mixed = self._mixture(share)[0]
        return self._concluded(mixed, None if mixed.solution.report.status == "converged" else self._task.limit)

    def _concluded(self, fit: _Fit, limit: Status | None) -> _Fit:
        report, seconds = fit.solution.report, time.perf_counter() - self._began
        report = replace(report, status=limit or report.status, seconds=seconds)
        return replace(fit, solution=replace(fit.solution, report=report))

    def _surplus(self, fit: _Fit, share: float) -> float:
        return (fit.share - share) * self._capacity(fit.parameter)

    def _mixture(self, share: float) -> tuple[_Fit, bool]:
        """The mixture of the bracket's ends that has the share, and whether a narrower bracket would gain nothing."""
        ends = self.bracket(share)
        assert ends is not None
        over, under = (end.solution for end in ends)
        surplus, shortfall = (abs(self._surplus(end, share)) for end in ends)
        weight = surplus / (surplus + shortfall)

        def mix(first: Vector | float, second: Vector | float) -> Vector:
            return np.asarray(first + weight * (np.asarray(second) - first))

        parameter = float(mix(*(end.parameter for end in ends)))
        problem, (first, second) = self._pose(parameter), (self._pose(end.parameter) for end in ends)
        # Mixing the shares of the bounds leaves a coefficient that was at its bound in both exactly there.
        bound = problem.upper + problem.lower
        filled = over.beta / (first.upper + first.lower), under.beta / (second.upper + second.lower)
        beta = np.where((filled[0] == 1) & (filled[1] == 1), bound, mix(over.beta, under.beta))
        mixed = replace(
            over,
            beta=np.clip(beta, problem.lower, problem.upper),
            multipliers=mix(over.multipliers, under.multipliers),
            gradient=mix(over.gradient, under.gradient),
            weights=mix(over.weights, under.weights),
        )
        mixed = self._certified(problem, mixed)
        report, tol = mixed.report, self._settings.tol
        target = target_violation(min(self._settings.aim, tol / 2), float(np.ptp(problem.linear - mixed.gradient)))
        as_exact_as_ends = report.violation <= 2 * max(over.report.violation, under.report.violation)
        if report.status == "converged":
            return _Fit(parameter, mixed, share), as_exact_as_ends or report.violation <= target
        return _Fit(parameter, mixed, share), as_exact_as_ends and report.violation > tol

    def _certified(self, problem: Problem, solution: LinearSolution) -> LinearSolution:
        """The solution with its own report. Its gap gains ½‖w − Σβx‖² on what the kernel solver would find."""
        zeros, w, tol = np.zeros(len(problem.rows)), solution.weights, self._settings.tol
        table = np.array([solution.beta, solution.gradient, problem.lower, problem.upper, problem.linear, zeros])
        violation = Variables(table, problem.rows, 1, False).kkt().violation
        _, loss, excess, _ = measure(table, 1, solution.multipliers, zeros)
        drift = w - self._features.combine(solution.beta.reshape(-1, self._features.size).sum(axis=0))[:-1]
        bounds = Bounds(float(w @ w) / 2, loss, excess + float(drift @ drift) / 2)
        gap = relative_gap(bounds.primal, bounds.dual)
        report = replace(
            solution.report,
            status="converged" if is_settled(violation, 0.9 * tol, 1.0) and is_narrow(gap, 0.0, tol) else "stalled",
            primal=bounds.primal,
            dual=max(bounds.dual, 0.0),
            norm=bounds.norm,
            loss=bounds.loss,
            gap=min(gap, 1.0),
            violation=violation,
        )
        return replace(solution, report=report, uncertainty=violation)
