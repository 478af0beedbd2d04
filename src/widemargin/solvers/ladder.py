"""Solve a kernel problem in the fastest precision that gives an answer which is right in float64.

Every gradient carries an allowance for its rounding error, and `converged` means that the violation is within `tol`
even if each errs in the worse direction. When float32's allowance is too large, the gradients that matter are
computed again in float64 and the descent goes on there.
"""

import time

import numpy as np

from widemargin.operators.kernel import ROUNDING, Kernel
from widemargin.runtime.arrays import Indices, Vector
from widemargin.runtime.job import Job
from widemargin.solvers.certificate import Bounds, bound
from widemargin.solvers.decomposition import Decomposition, Ending
from widemargin.solvers.problem import Problem, Settings, Solution
from widemargin.solvers.report import Report, Status
from widemargin.solvers.scores import Scores
from widemargin.solvers.variables import BETA, GRADIENT, LINEAR, LOWER, SCALE, UPPER, Survey, Variables

SMALL = 500  # Problems with up to this many rows run in float64.
POLISH = 1e-10
LOOSEST_GAP = 1e-3
_AUDIT_ROWS, _AUDIT_MARGIN = 16, 4  # Four groups of rows are recomputed; other rows may err this much more.
_FLOOR = 0.05  # The error estimate is high for most data, so a precision is used down to this share of it.
_BLUR = 5  # Times `tol`. True errors are several times under their allowance, and they average out in a sum.
_MOST_ATTEMPTS = 12
_EPSILON = float(np.finfo(float).eps)


def solve(kernel: Kernel, problem: Problem, settings: Settings, job: Job) -> Solution:
    return _Ladder(kernel, problem, settings, job).climb()


def widest_gap(tol: float) -> float:
    """The relative gap that counts as converged, with room for another computation's rounding."""
    return 0.8 * max(tol, LOOSEST_GAP)


class _Ladder:
    def __init__(self, kernel: Kernel, problem: Problem, settings: Settings, job: Job) -> None:
        self._started, self._problem, self._tol, self._job = time.perf_counter(), problem, settings.tol, job
        half = len(problem.rows) // 2
        repeats = bool(half) and problem.rows[0] == problem.rows[half]
        small = (half if repeats else len(problem.rows)) <= SMALL
        self._kernel = kernel.in_float64() if small else kernel
        self._fastest = self._kernel
        self._aim = min(settings.tol, POLISH) if small and settings.polish else settings.tol
        self._descent = Decomposition(settings, job)
        row_scales, column_scales = kernel.rounding_scales()
        self._row_scales = row_scales[problem.rows]
        self._typical_scale = float(self._row_scales.sum()) / len(problem.rows)
        table = np.empty((6, len(problem.rows)))
        table[BETA], table[LOWER], table[UPPER] = problem.start, problem.lower, problem.upper
        table[GRADIENT] = table[LINEAR] = problem.linear
        table[SCALE] = column_scales[problem.rows]
        self._variables = Variables(table, problem.rows, problem.groups, repeats)
        self._linear_noise = 4 * _EPSILON * float(np.abs(problem.linear).max())
        self._inherited = np.zeros(len(problem.rows))  # Error that float32 left in gradients not since recomputed.
        if problem.start_scores is not None and self._kernel.dtype == np.float32:  # The audit will check them.
            table[GRADIENT] -= problem.start_scores
        elif problem.start.any():
            self._recompute(np.arange(len(problem.rows)), self._kernel)

    def climb(self) -> Solution:
        variables = self._variables
        for attempt in range(_MOST_ATTEMPTS):
            ending = self._descend()
            if self._kernel.dtype == np.float32 and not np.isfinite(variables.table[:LOWER]).all():
                variables.beta[:], self._kernel = self._problem.start, self._kernel.in_float64()
                self._fastest = self._kernel
                self._recompute(np.arange(len(variables)), self._kernel)
                continue
            survey = variables.survey()
            errors = self._errors(survey)
            unit, worst = self._unit(survey), variables.survey(errors).violation
            multipliers, bounds = self._bounds(survey, errors)
            settled = worst <= self._tol * unit
            tight = not self._kernel.positive_definite or bounds.gap <= widest_gap(self._tol)
            if (settled and tight and self._resolved(survey, worst)) or ending in ("max_iter", "max_time"):
                break
            if not self._next_rung(survey, errors, worst, ending, attempt):
                break
        status: Status = "converged" if settled and tight else ending if ending != "reached" else "stalled"
        self._job.progress(1.0)
        report, scores = self._report(status, survey, bounds), self._problem.linear - variables.gradient
        return Solution(variables.beta, multipliers, variables.gradient, report, worst, scores)

    def _descend(self) -> Ending:
        """After a refinement only the recomputed variables move, and the others follow in the fastest precision."""
        variables, floor = self._variables, _FLOOR * self._noise
        if not self._inherited.any():
            return self._descent.descend(self._kernel, variables, self._goal, floor)
        exact, goal = np.flatnonzero(self._inherited == 0), self._goal(variables.survey())
        ending, change = self._descent.descend_subset(self._kernel, self._fastest, variables, exact, goal, floor)
        drift = ROUNDING[self._fastest.dtype.itemsize] * np.linalg.norm(change * variables.table[SCALE, exact])
        self._inherited = np.where(self._inherited > 0, self._inherited + drift * self._row_scales, 0.0)
        return ending

    @property
    def _noise(self) -> float:
        """A typical gradient's rounding error, for each unit of the variables' spread."""
        return ROUNDING[self._kernel.dtype.itemsize] * self._typical_scale

    def _unit(self, survey: Survey) -> float:
        return max(survey.margin, 0.0) if self._problem.unit == "margin" else 1.0

    def _wanted(self, survey: Survey) -> float:
        """Where the scores span less than 1, the tolerance shrinks with them."""
        return self._aim * (self._unit(survey) if self._problem.unit == "margin" else min(1.0, survey.score_range))

    def _goal(self, survey: Survey) -> float:
        wanted = self._wanted(survey)
        noise = self._noise * survey.spread
        return max(0.85 * wanted - 2 * noise, 0.5 * wanted, self._linear_noise)

    def _resolved(self, survey: Survey, worst: float) -> bool:
        """float32 must also resolve a tolerance that shrank with the scores."""
        return self._kernel.dtype == np.float64 or worst <= self._wanted(survey)

    def _errors(self, survey: Survey) -> Vector:
        errors: Vector = ROUNDING[self._kernel.dtype.itemsize] * survey.spread * self._row_scales
        if self._kernel.dtype == np.float64:
            # Coefficients that were once much larger have left their rounding error in the gradient.
            drift = self._noise * self._descent.largest_spread
            if self._descent.largest_spread > 4 * survey.spread and drift > self._tol * self._unit(survey) / 100:
                self._inherited = self._inherited + drift * self._row_scales / self._typical_scale
                self._descent.largest_spread = 0.0
            # Rows are grouped by class, so a running sum can reach a good part of Σ|β| before it cancels.
            table = self._variables.table
            summation = _EPSILON / 2 * float(np.abs(table[BETA]) @ table[SCALE]) * self._row_scales
            return errors + summation + self._inherited + self._linear_noise
        sample = self._audit_sample()
        measured = np.abs(self._gradient(sample, self._kernel.in_float64()) - self._variables.gradient[sample])
        return np.maximum(errors, _AUDIT_MARGIN * float((measured / self._row_scales[sample]).max()) * self._row_scales)

    def _audit_sample(self) -> Indices:
        """The rows likeliest to be wrong, and a spread of the rest."""
        table, count = self._variables.table, len(self._variables)
        suspects = [
            np.argpartition(-key, _AUDIT_ROWS)[:_AUDIT_ROWS]
            for key in (table[SCALE], np.abs(table[BETA]) * table[SCALE])
        ]
        return np.concatenate([*suspects, np.arange(2 * _AUDIT_ROWS) * count // (2 * _AUDIT_ROWS)])

    def _next_rung(self, survey: Survey, errors: Vector, worst: float, ending: Ending, attempt: int) -> bool:
        """Arrange another descent that can do better, if there is one."""
        variables, wanted = self._variables, self._wanted(survey)
        error = worst - survey.violation
        if self._kernel.dtype == np.float32:
            if ending == "reached" and error < wanted / 2 and survey.violation <= wanted and attempt < 3:
                self._aim *= 0.6 if worst > wanted else 0.25
                return True
            self._kernel, self._inherited, self._descent.largest_spread = self._kernel.in_float64(), errors, 0.0
        near = variables.slack(survey.high, survey.low) < 2 * self._inherited
        # A support vector far from the margin cannot violate, but its error still counts in the objectives.
        blurred = (variables.beta != 0) & (self._inherited > _BLUR * self._tol * self._unit(survey))
        doubtful = (self._inherited > 0) & (near | blurred)
        if doubtful.any():
            self._recompute(np.flatnonzero(doubtful), self._kernel)
            return True
        self._aim /= 4
        return ending == "reached" and survey.violation > max(error / 10, 2 * self._linear_noise)

    def _gradient(self, chosen: Indices, kernel: Kernel) -> Vector:
        variables = self._variables
        scores = Scores(kernel, variables.rows[chosen], variables.repeats)(variables.rows, variables.beta)
        return variables.table[LINEAR, chosen] - scores  # type: ignore[no-any-return]

    def _recompute(self, chosen: Indices, kernel: Kernel) -> None:
        self._variables.gradient[chosen], self._inherited[chosen] = self._gradient(chosen, kernel), 0.0

    def _bounds(self, survey: Survey, errors: Vector) -> tuple[Vector, Bounds]:
        groups, unit = self._problem.groups, self._unit(survey)
        multipliers = np.array([survey.multiplier(group) for group in range(groups)] or [0.0])
        intercept = float(multipliers.mean()) if self._problem.lower.any() else 0.0
        relative = survey.violation / unit if unit else 0.0
        if not self._problem.lower.any() and multipliers[0]:
            relative /= abs(multipliers[0])
        bounds = bound(self._variables, multipliers, intercept, relative, widest_gap(self._tol))
        # One-class rows around the origin have an optimum of zero, to which no gap can be relative.
        one_class = not self._problem.lower.any() and self._kernel.dtype == np.float64
        if one_class and abs(bounds.primal) + abs(bounds.dual) <= 10 * errors @ self._variables.beta:
            return multipliers, Bounds(0.0, 0.0, 0.0)
        return multipliers, bounds

    def _report(self, status: Status, survey: Survey, bounds: Bounds) -> Report:
        unit = self._unit(survey) or 1.0
        return Report(
            status=status,
            primal=bounds.primal / unit**2,
            dual=bounds.dual / unit**2,
            norm=bounds.norm / unit**2,
            loss=bounds.loss / unit**2,
            gap=bounds.gap if self._kernel.positive_definite else None,
            violation=survey.violation / unit,
            iterations=max(self._descent.steps, 1),
            seconds=time.perf_counter() - self._started,
            verified="float64" if self._kernel.dtype == np.float64 and not self._inherited.any() else "audit",
        )
