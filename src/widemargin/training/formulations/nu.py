"""The ν models (Schölkopf, Smola, Williamson and Bartlett, 2000), in which a share of the rows sets C or ε."""

import math
from dataclasses import dataclass, replace

import numpy as np

from widemargin.solvers.kernel.problem import Problem, Solution
from widemargin.solvers.kernel.starts import fill
from widemargin.training.binary_model import binary_model
from widemargin.training.formulations import nu_linear
from widemargin.training.formulations.degeneracy import as_degenerate, follows_targets
from widemargin.training.formulations.epsilon_svr import EpsilonSVR, tube
from widemargin.training.formulations.hulls import between_hulls, hull_margin, hulls_overlap, nearest_hull_points
from widemargin.training.runner import attempt, solve
from widemargin.training.task import BatchForm, BinaryModel, BinaryTask

# A ν that had to be raised ends within this factor of the least that has a solution.
_NEAR_LEAST = 1.05


@dataclass(frozen=True)
class NuClassification:
    """The soft margin at whichever C puts a share ν of the weight, at most, inside the margin.

    Too small a ν lets the reduced hulls overlap. The only optimum is then w = 0, which is of no use, so ν is raised.
    """

    nu: float
    fit_intercept = True

    @property
    def batch_form(self) -> BatchForm:
        return BatchForm(2, self.nu)

    def fit(self, task: BinaryTask) -> BinaryModel:
        total = task.weights.sum()
        largest = float(2 * min(task.weights[task.targets > 0].sum(), task.weights[task.targets < 0].sum()) / total)
        solution = attempt(task, _hulls(task, self.nu))
        if solution is None or (hulls_overlap(solution) and task.has_few_columns):
            fitted = nu_linear.fit_margin(task, self.nu, largest, _NEAR_LEAST)
        elif not hulls_overlap(solution):
            fitted = _read_margin(task, solution, self.nu)
        elif _is_reversed(task, solution):
            return _without_margin(task, solution, self.nu)
        else:
            fitted = self._at_least_nu(task, largest)
        assert fitted.nu is not None
        if fitted.nu <= self.nu or fitted.report.degenerate or fitted.remedy:
            return fitted
        if fitted.report.status not in ("converged", "stalled"):
            return fitted
        remedy = (
            f"nu={self.nu} leaves no margin that float64 can resolve between {task.subject}, which overlap too much, "
            f"so they were fitted with nu={fitted.nu:.3g} (see nu_). Raise nu, or use SVC."
        )
        return replace(fitted, report=replace(fitted.report, status="stalled"), remedy=remedy)

    def _at_least_nu(self, task: BinaryTask, largest: float) -> BinaryModel:
        """Bisect, in logarithm, between a ν that has no solution and one that has."""
        low, high, found = self.nu, largest, None
        while high > _NEAR_LEAST * low and not task.limit:
            nu, guess = math.sqrt(low * high), task.guess if found is None else found.beta
            solution = solve(replace(task, guess=guess, job=task.job.part(0.0)), _hulls(task, nu))
            if _is_clearly_solved(task, solution):
                high, found = nu, solution
            else:
                low = nu
        solution = found or solve(task, _hulls(task, largest))
        if not hulls_overlap(solution):
            return _read_margin(task, solution, high)
        return _without_margin(task, solution, largest)


def _is_clearly_solved(task: BinaryTask, solution: Solution) -> bool:
    """Rounding error leaves enough of `tol` that a fit from another start would converge too."""
    if solution.report.status != "converged" or hulls_overlap(solution):
        return False
    return solution.uncertainty / hull_margin(solution) - solution.report.violation <= task.data.settings.tol / 4


def _hulls(task: BinaryTask, nu: float) -> Problem:
    return nearest_hull_points(task, task.weights, nu * task.weights.sum() / 2)


def _read_margin(task: BinaryTask, solution: Solution, nu: float) -> BinaryModel:
    fitted = replace(between_hulls(task, solution, task.weights), nu=nu)
    useful = task.kernel.positive_definite or follows_targets(task, -solution.gradient)
    return fitted if useful else as_degenerate(fitted)


def _is_reversed(task: BinaryTask, solution: Solution) -> bool:
    """Whether an indefinite kernel has put most of the weight on the wrong side of a negative margin."""
    if task.kernel.positive_definite or -hull_margin(solution) <= solution.uncertainty:
        return False
    clearances = task.targets * (solution.multipliers.mean() - solution.gradient)
    return bool(task.weights @ np.sign(clearances) < 0)


def _without_margin(task: BinaryTask, solution: Solution, nu: float) -> BinaryModel:
    """The model of hulls that overlap: turned to face its rows if its margin is negative, and else constant."""
    margin, intercept = hull_margin(solution), float(solution.multipliers.mean())
    is_constant = task.kernel.positive_definite or abs(margin) <= solution.uncertainty
    if is_constant:
        solution = replace(solution, beta=0 * solution.beta, gradient=0 * solution.gradient)
        scale, intercept = 1.0, float(np.sign(task.weights @ task.targets))
    else:
        scale = (-1.0 if _is_reversed(task, solution) else 1.0) / abs(margin)
    norm = -(scale**2) * float(solution.beta @ solution.gradient) / 2
    loss = abs(scale) * float(task.weights @ np.maximum(1 - task.targets * scale * (intercept - solution.gradient), 0))
    primal, gap = norm + loss, 0.0 if task.kernel.positive_definite else None
    report = replace(solution.report, status="stalled", primal=primal, dual=primal, norm=norm, loss=loss, gap=gap)
    fitted = binary_model(task, replace(solution, report=report, scores=None), task.weights, intercept, scale)
    fitted = replace(fitted, limits=np.abs(fitted.limits), penalty=abs(scale), nu=nu)
    if is_constant:
        return as_degenerate(fitted)
    remedy = (
        f"The kernel is indefinite on {task.subject}, and leaves no margin between them. Their scores were turned "
        "to favour the right class, but are no optimum. Scale the features, lower gamma, or use kernel='rbf'."
    )
    return replace(fitted, remedy=remedy)


@dataclass(frozen=True)
class NuRegression:
    """The ε tube at whichever ε leaves a share ν of the weight, at most, outside it."""

    C: float
    nu: float

    def fit(self, task: BinaryTask) -> BinaryModel:
        limits = self.C * task.weights
        solution = attempt(task, tube(task, limits, 0.0, fill(limits, self.nu * limits.sum() / 2), groups=2))
        if solution is None:
            return nu_linear.fit_tube(task, self.C, self.nu)
        above, below = solution.multipliers
        epsilon, (up, down) = max(float(above - below) / 2, 0.0), solution.beta.reshape(2, -1)
        if solution.report.status in ("converged", "stalled") and np.any((up > 0) & (down < 0)):
            # The tube has closed, and rows fill the share by pulling both ways. Their differences have lost digits.
            epsilon = min(max(epsilon, solution.uncertainty), task.data.settings.tol / 4)
            return replace(EpsilonSVR(self.C, epsilon).fit(replace(task, guess=up + down)), epsilon=epsilon)
        fitted = replace(binary_model(task, solution, limits, (above + below) / 2), epsilon=epsilon)
        return fitted if EpsilonSVR(self.C, epsilon).is_useful(task, solution) else as_degenerate(fitted)
