"""Solve a kernel problem in the fastest precision that gives an answer which is right in float64.

Every gradient carries an allowance for its rounding error, and `converged` means that the violation is within `tol`
even if each errs in the worse direction. When float32's allowance is too large, the gradients that matter are
computed again in float64 and the descent goes on there.

A large C multiplies whatever hinge is left on the rows that lie on the margin. Where that would show in the objective,
the descent aims at a margin that is wider by a clearance under `tol`. That leaves those rows just past the true one.
"""

import time
from dataclasses import replace

import numpy as np

from widemargin.operators.kernel import ROUNDING, Kernel
from widemargin.runtime.arrays import Indices, Vector
from widemargin.runtime.job import Job
from widemargin.solvers.certificate import Bounds, measure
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
# Shares of the objective that rounding may hide: at most, and in a problem that is polished.
_MOST_HIDDEN, POLISHED_HIDDEN = 2e-4, 1e-8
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
        self._hidden_aim = POLISHED_HIDDEN if small and settings.polish else _MOST_HIDDEN
        self._one_class, self._clearance = not problem.lower.any(), 0.0
        self._hard = bool(problem.upper[0] - problem.lower[0] == np.inf)
        # Here the multipliers alone can give the clearance, and no row on the margin may fall on its wrong side.
        self._strict_margin = self._one_class or (self._hard and problem.groups == 2)
        if self._strict_margin and not self._one_class:
            self._aim = min(self._aim, settings.tol / 2)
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
            worst = variables.survey(errors).violation
            if self._strict_margin:
                self._clear_by(worst - survey.violation / 2 + 1e-12 * self._level(survey), survey)
                survey = variables.survey()
            multipliers, bounds = self._bounds(survey, errors)
            settled = worst + self._added_violation <= self._tol * self._unit(survey)
            narrow = bounds.gap <= widest_gap(self._tol) and bounds.hidden_loss <= _MOST_HIDDEN * bounds.size
            certified = settled and (narrow or not self._kernel.positive_definite)
            if ending in ("max_iter", "max_time") or attempt == _MOST_ATTEMPTS - 1:
                break
            exact = narrow and bounds.hidden_loss <= self._hidden_aim * bounds.size and not (self._hard and bounds.loss)
            if settled and not exact and self._start_clearing(survey, worst, optional=certified):
                continue
            blur = self._allowed_blur(survey, bounds)
            if certified and self._resolved(survey, errors, worst, blur):
                break
            if not self._next_rung(survey, errors, worst, blur, ending, attempt):
                break
            if self._clearance and not self._strict_margin:
                self._clear_for_next_descent(survey, worst)
        status: Status = "converged" if certified else ending if ending != "reached" else "stalled"
        self._job.progress(1.0)
        report, gradient = self._report(status, survey, multipliers, bounds), self._as_given().gradient
        uncertainty = max(worst, float(errors.min()))
        return Solution(variables.beta, multipliers, gradient, report, uncertainty, self._problem.linear - gradient)

    def _level(self, survey: Survey) -> float:
        return abs(survey.multiplier(0) - self._clearance)

    @property
    def _added_violation(self) -> float:
        """The clearance parts the two sides of the margin. One class has one side, which the intercept follows."""
        return 0.0 if self._one_class else 2 * self._clearance

    def _start_clearing(self, survey: Survey, worst: float, optional: bool) -> bool:
        if self._clearance or self._strict_margin or not self._room_to_clear(survey) > 0:
            return False
        if optional and 4 * (worst - survey.violation) > self._tol * self._unit(survey):  # It could spoil the answer.
            return False
        self._aim = min(self._aim, self._tol / 2)  # The clearance takes the other half.
        self._clear_for_next_descent(survey, worst)
        return True

    def _clear_for_next_descent(self, survey: Survey, worst: float) -> None:
        """Rows on the margin will end within half the violation of it, give or take their errors."""
        errors = max(worst - survey.violation, 2 * self._noise * survey.spread)
        self._clear_by(0.55 * (self._goal(survey) + errors), survey)

    def _room_to_clear(self, survey: Survey) -> float:
        problem, half = self._problem, len(self._problem.rows) // 2
        if self._one_class:
            return np.inf
        room = self._tol * (survey.margin if problem.unit == "margin" else 1.0) / (2 if self._strict_margin else 4)
        if self._variables.repeats and problem.groups < 2:  # A tube cannot be narrower than nothing.
            room = min(room, float((problem.linear[half:] - problem.linear[:half]).min()) / 2)
        return max(room, 0.0)

    def _clear_by(self, clearance: float, survey: Survey) -> None:
        clearance = min(clearance, self._room_to_clear(survey))
        self._variables.table[[LINEAR, GRADIENT]] += (clearance - self._clearance) * self._sides
        self._clearance = clearance

    @property
    def _sides(self) -> Vector:
        return np.where(self._problem.upper > 0, 1.0, -1.0)

    def _as_given(self) -> Variables:
        """The variables in the caller's problem, which has no clearance."""
        if not self._clearance:
            return self._variables
        table = self._variables.table.copy()
        table[LINEAR] = self._problem.linear
        table[GRADIENT] -= self._clearance * self._sides
        return replace(self._variables, table=table)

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
        if self._problem.unit != "margin":
            return 1.0
        return max(survey.margin, 0.0) if self._kernel.positive_definite else abs(survey.margin)

    def _wanted(self, survey: Survey) -> float:
        """Where the scores span less than 1, the tolerance shrinks with them."""
        return self._aim * (self._unit(survey) if self._problem.unit == "margin" else min(1.0, survey.score_range))

    def _goal(self, survey: Survey) -> float:
        wanted = self._wanted(survey)
        noise = self._noise * survey.spread
        return max(0.85 * wanted - 2 * noise, 0.5 * wanted, self._linear_noise)

    def _allowed_blur(self, survey: Survey, bounds: Bounds) -> float:
        """The error that float32 may leave on a support vector's score, as that counts in the objectives."""
        total = float(np.abs(self._variables.beta).sum())
        return _BLUR * self._tol * min(self._unit(survey), 2 * bounds.size / total if total else np.inf)

    def _resolved(self, survey: Survey, errors: Vector, worst: float, blur: float) -> bool:
        """float32 must also resolve the objectives, and a tolerance that shrank with the scores."""
        if self._kernel.dtype == np.float64:
            return self._is_sharp(self._inherited, blur)
        return self._is_sharp(errors, blur) and worst <= self._wanted(survey)

    def _is_sharp(self, errors: Vector, blur: float) -> bool:
        sizes = np.abs(self._variables.beta)
        return bool(errors @ sizes <= blur * sizes.sum())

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

    def _next_rung(
        self, survey: Survey, errors: Vector, worst: float, blur: float, ending: Ending, attempt: int
    ) -> bool:
        """Arrange another descent that can do better, if there is one."""
        variables, wanted = self._variables, self._wanted(survey)
        error = worst - survey.violation
        if self._kernel.dtype == np.float32:
            has_room = error < wanted / 2 and survey.violation <= wanted and self._is_sharp(errors, blur)
            if ending == "reached" and has_room and attempt < 3:
                self._aim *= 0.6 if worst > wanted else 0.25
                return True
            self._kernel, self._inherited, self._descent.largest_spread = self._kernel.in_float64(), errors, 0.0
        near = variables.slack(survey.high, survey.low) < 2 * self._inherited
        # A support vector far from the margin cannot violate, but its error still counts in the objectives.
        blurred = (variables.beta != 0) & (self._inherited > blur)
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
        groups = self._problem.groups
        multipliers = np.array([survey.multiplier(group) for group in range(groups)] or [0.0])
        bounds = Bounds(*measure(self._as_given().table, groups, multipliers, errors))
        return multipliers, Bounds(0.0, 0.0, 0.0) if self._vanishes(bounds, errors) else bounds

    def _vanishes(self, bounds: Bounds, errors: Vector) -> bool:
        """Whether the optimum is zero, to which no gap can be relative: rows around the origin, or all in the tube."""
        if self._kernel.dtype == np.float32 or not self._kernel.positive_definite or self._problem.unit == "margin":
            return False
        rounding = 10 * float(errors @ self._variables.beta) if self._one_class else 0.0
        return abs(bounds.norm) + bounds.loss <= rounding

    def _violation(self, survey: Survey, multipliers: Vector) -> float:
        """In the caller's problem or, with two groups, in its equivalent C problem."""
        if not self._clearance or self._one_class:
            return survey.violation
        given = self._as_given()
        if given.groups == 2:
            given.gradient[:] -= np.where(self._sides > 0, *multipliers)
        return replace(given, groups=min(given.groups, 1)).survey().violation

    def _report(self, status: Status, survey: Survey, multipliers: Vector, bounds: Bounds) -> Report:
        unit = self._unit(survey) or 1.0
        return Report(
            status=status,
            primal=bounds.primal / unit**2,
            dual=bounds.dual / unit**2,
            norm=bounds.norm / unit**2,
            loss=bounds.loss / unit**2,
            gap=bounds.gap if self._kernel.positive_definite else None,
            violation=self._violation(survey, multipliers) / unit,
            iterations=max(self._descent.steps, 1),
            seconds=time.perf_counter() - self._started,
            verified="float64" if self._kernel.dtype == np.float64 and not self._inherited.any() else "audit",
        )
