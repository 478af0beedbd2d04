"""Solve a kernel problem in the fastest precision that gives an answer which is right in float64.

This is mixed-precision iterative refinement, as for linear systems (Moler, 1967), around `decomposition`.
Every gradient carries an allowance for its rounding error, and `converged` means that the violation is within `tol`
even if each errs in the worse direction. When float32's allowance is too large, the gradients that matter are
computed again in float64 and the descent goes on there.
"""

import time
from dataclasses import dataclass

import numpy as np

from widemargin.operators.protocol import ROUNDING, Kernel
from widemargin.runtime.arrays import EPSILON, Indices, Vector
from widemargin.runtime.job import Job
from widemargin.runtime.sizes import SMALL
from widemargin.solvers.kernel.audit import AUDIT_MARGIN, audit_sample
from widemargin.solvers.kernel.certificate import Bounds, measure
from widemargin.solvers.kernel.clearance import Clearance
from widemargin.solvers.kernel.decomposition import Decomposition, Ending
from widemargin.solvers.kernel.problem import Problem, Settings, Solution
from widemargin.solvers.kernel.products import Scores
from widemargin.solvers.kernel.variables import BETA, FIELDS, GRADIENT, LINEAR, LOWER, SCALE, UPPER, KKTState, Variables
from widemargin.solvers.report import Report, Status
from widemargin.solvers.stopping import (
    MOST_DESCENTS,
    MOST_HIDDEN,
    POLISHED_HIDDEN,
    descent_goal,
    is_narrow,
    is_settled,
    target_violation,
    widest_gap,
)

_FLOOR = 0.05  # The error estimate is high for most data, so a precision is used down to this share of it.
_LEAST_MARGIN = 1e-150  # A model with less has no margin to be scaled by: the square would underflow.
_SCORE_ERROR = 5  # Times `tol`. True errors are several times under their allowance, and they average out in a sum.


def solve(kernel: Kernel, problem: Problem, settings: Settings, job: Job) -> Solution:
    return _Refinement(kernel, problem, settings, job).solve()


@dataclass(frozen=True)
class _Check:
    """Where a descent has ended."""

    kkt: KKTState
    errors: Vector
    worst: float
    """The violation, with each gradient's error counted against it."""
    given: Variables
    """The variables without the clearance."""
    multipliers: Vector
    bounds: Bounds
    settled: bool
    """Whether the violation is within `tol`."""
    certified: bool
    """Whether the gap is narrow too, where there is one."""
    wants_clearance: bool


class _Refinement:
    def __init__(self, kernel: Kernel, problem: Problem, settings: Settings, job: Job) -> None:
        self._started, self._problem, self._tol, self._job = time.perf_counter(), problem, settings.tol, job
        repeats = problem.kind == "regression"
        small = len(problem.rows) <= SMALL * (2 if repeats else 1)
        self._kernel = kernel.in_float64() if small else kernel
        self._fastest = self._kernel
        self._aim = settings.aim if small else settings.tol
        self._hidden_aim = POLISHED_HIDDEN if small and settings.polish else MOST_HIDDEN
        self._descent = Decomposition(settings, job)
        row_scales, column_scales = kernel.rounding_scales()
        self._row_scales = row_scales[problem.rows]
        self._typical_scale = float(self._row_scales.sum()) / len(problem.rows)
        table = np.empty((FIELDS, len(problem.rows)))
        table[BETA], table[LOWER], table[UPPER] = problem.start, problem.lower, problem.upper
        table[GRADIENT] = table[LINEAR] = problem.linear
        table[SCALE] = column_scales[problem.rows]
        self._variables = Variables(table, problem.rows, problem.groups, repeats)
        self._clearance, self._clearing = Clearance(problem, self._variables), False
        if self._clearance.is_required and not self._clearance.one_class:
            self._aim = min(self._aim, settings.tol / 2)
        self._linear_noise = 4 * EPSILON * float(np.abs(problem.linear).max())
        self._inherited = np.zeros(len(problem.rows))  # Error that float32 left in gradients not since recomputed.
        if problem.start_scores is not None and self._kernel.dtype == np.float32:  # The audit will check them.
            table[GRADIENT] -= problem.start_scores
        elif problem.start.any():
            self._recompute(np.arange(len(problem.rows)), self._kernel)

    def solve(self) -> Solution:
        variables = self._variables
        for attempt in range(MOST_DESCENTS):
            ending = self._descend()
            if self._kernel.dtype == np.float32 and not np.isfinite(variables.table[:LOWER]).all():
                variables.beta[:], self._kernel = self._problem.start, self._kernel.in_float64()
                self._fastest = self._kernel
                self._recompute(np.arange(len(variables)), self._kernel)
                continue
            kkt = variables.kkt()
            check = self._check(kkt, self._errors(kkt))
            if self._clearance.is_required or (check.settled and check.wants_clearance and not self._clearing):
                check = self._cleared_in_place(check)
            if ending in ("max_iter", "max_time") or attempt == MOST_DESCENTS - 1:
                break
            clearance_is_enough = self._start_clearing(check) and check.settled
            if not clearance_is_enough and (self._is_final(check) or not self._refine(check, ending, attempt)):
                break
            if self._clearing:
                self._clear_for_next_descent(check)
        status: Status = "converged" if check.certified else ending if ending != "reached" else "stalled"
        self._job.progress(1.0)
        report, gradient = self._report(status, check), check.given.gradient
        uncertainty, scores = max(check.worst, float(check.errors.min())), self._problem.linear - gradient
        return Solution(variables.beta, check.multipliers, gradient, report, uncertainty, scores)

    def _check(self, kkt: KKTState, errors: Vector) -> _Check:
        groups, worst, given = self._problem.groups, self._variables.kkt(errors).violation, self._clearance.removed()
        multipliers = np.array([kkt.multiplier(group) for group in range(groups)] or [0.0])
        bounds = Bounds(*measure(given.table, groups, multipliers, errors))
        bounds = Bounds(0.0, 0.0, 0.0) if self._vanishes(kkt, bounds, errors) else bounds
        settled = is_settled(worst + self._clearance.added_violation, self._tol, self._unit(kkt))
        narrow = is_narrow(bounds.gap, bounds.hidden_share, self._tol)
        certified = settled and (narrow or not self._kernel.positive_definite)
        forbidden_loss = self._problem.is_hard and bounds.loss > 0
        wants_clearance = not narrow or bounds.hidden_share > self._hidden_aim or forbidden_loss
        return _Check(kkt, errors, worst, given, multipliers, bounds, settled, certified, wants_clearance)

    def _cleared_in_place(self, check: _Check) -> _Check:
        """Take the clearance that the rows need, as far as `tol` has room for it, if that needs no descent."""
        kkt, clearance = check.kkt, self._clearance
        size = check.worst - (1 - self._reach) * kkt.violation
        if clearance.one_class:  # Rows on the boundary are inliers, however their scores round.
            size += 1e-12 * abs(kkt.multiplier(0))
        elif clearance.is_required:
            size = min(size, self._room(kkt) / 2)
        else:
            size = min(size, 0.49 * (self._room(kkt) - check.worst))
        if size > 0 and clearance.set_in_place(size):
            return self._check(self._variables.kkt(), check.errors)
        return check

    @property
    def _reach(self) -> float:
        """How far a row on the margin may fall short of it, as a share of the violation. An intercept halves that."""
        return 0.5 if self._problem.groups else 1.0

    def _room(self, kkt: KKTState) -> float:
        """What the violation and twice the clearance may come to. A negative margin cannot be cleared."""
        return self._tol * (max(kkt.margin, 0.0) if self._problem.has_free_margin else 1.0)

    def _start_clearing(self, check: _Check) -> bool:
        """Give half of `tol` to a clearance in the descents to come, if this one has shown the need."""
        if self._clearing or self._clearance.is_required or not check.wants_clearance:
            return False
        room = self._room(check.kkt)
        if check.certified:  # Large errors would leave no room, and spoil the answer.
            pays = 4 * (check.worst - check.kkt.violation) <= room
        else:  # A refinement that has to come anyway can bring the clearance with it.
            pays = check.settled or (self._kernel.dtype == np.float32 and check.bounds.gap > widest_gap(self._tol))
        if pays and min(room, self._clearance.room) > 0:
            self._clearing, self._aim = True, min(self._aim, self._tol / 2)
        return self._clearing

    def _clear_for_next_descent(self, check: _Check) -> None:
        kkt = check.kkt
        errors = max(check.worst - kkt.violation, 2 * self._noise * kkt.beta_norm)
        self._clearance.set(min(1.1 * self._reach * (self._goal(kkt) + errors), self._room(kkt) / 4))

    def _descend(self) -> Ending:
        """After a refinement only the recomputed variables move, and the others follow in the fastest precision."""
        variables, floor = self._variables, _FLOOR * self._noise
        if not self._inherited.any():
            return self._descent.descend(self._kernel, variables, self._goal, floor)
        exact, goal = np.flatnonzero(self._inherited == 0), self._goal(variables.kkt())
        ending, change = self._descent.descend_subset(self._kernel, self._fastest, variables, exact, goal, floor)
        drift = ROUNDING[self._fastest.dtype.itemsize] * np.linalg.norm(change * variables.table[SCALE, exact])
        self._inherited = np.where(self._inherited > 0, self._inherited + drift * self._row_scales, 0.0)
        return ending

    @property
    def _noise(self) -> float:
        """A typical gradient's rounding error, for each unit of the coefficients' norm."""
        return ROUNDING[self._kernel.dtype.itemsize] * self._typical_scale

    def _unit(self, kkt: KKTState) -> float:
        if not self._problem.has_free_margin:
            return 1.0
        return max(kkt.margin, 0.0) if self._kernel.positive_definite else abs(kkt.margin)

    def _target(self, kkt: KKTState) -> float:
        if self._problem.has_free_margin:
            return self._aim * self._unit(kkt)
        return target_violation(self._aim, kkt.score_range)

    def _goal(self, kkt: KKTState) -> float:
        return max(descent_goal(self._target(kkt), self._noise * kkt.beta_norm), self._linear_noise)

    def _is_final(self, check: _Check) -> bool:
        """float32 must also resolve the objectives, and a tolerance that shrank with the scores."""
        if self._kernel.dtype == np.float64:
            return check.certified and self._resolves_objectives(check, self._inherited)
        resolved = check.worst <= self._target(check.kkt) and self._resolves_objectives(check, check.errors)
        return check.certified and resolved

    def _allowed_error(self, check: _Check, sizes: Vector) -> float:
        """The error that float32 may leave on a support vector's score, as that counts in the objectives."""
        total = float(sizes.sum())
        return _SCORE_ERROR * self._tol * min(self._unit(check.kkt), 2 * check.bounds.size / total if total else np.inf)

    def _resolves_objectives(self, check: _Check, errors: Vector) -> bool:
        sizes = np.abs(self._variables.beta)
        return bool(errors @ sizes <= self._allowed_error(check, sizes) * sizes.sum())

    def _errors(self, kkt: KKTState) -> Vector:
        errors: Vector = ROUNDING[self._kernel.dtype.itemsize] * kkt.beta_norm * self._row_scales
        if self._kernel.dtype == np.float64:
            # Coefficients that were once much larger have left their rounding error in the gradient.
            drift = self._noise * self._descent.largest_norm
            if self._descent.largest_norm > 4 * kkt.beta_norm and drift > self._tol * self._unit(kkt) / 100:
                self._inherited = self._inherited + drift * self._row_scales / self._typical_scale
                self._descent.largest_norm = 0.0
            # Rows are grouped by class, so a running sum can reach a good part of Σ|β| before it cancels.
            table = self._variables.table
            summation = EPSILON / 2 * float(np.abs(table[BETA]) @ table[SCALE]) * self._row_scales
            return errors + summation + self._inherited + self._linear_noise
        sample = audit_sample(self._variables.beta, self._variables.table[SCALE])
        measured = np.abs(self._gradient(sample, self._kernel.in_float64()) - self._variables.gradient[sample])
        return np.maximum(errors, AUDIT_MARGIN * float((measured / self._row_scales[sample]).max()) * self._row_scales)

    def _refine(self, check: _Check, ending: Ending, attempt: int) -> bool:
        """Arrange another descent that can do better, if there is one."""
        variables, kkt, errors, worst = self._variables, check.kkt, check.errors, check.worst
        target, error = self._target(kkt), worst - kkt.violation
        if self._kernel.dtype == np.float32:
            has_room = error < target / 2 and kkt.violation <= target and self._resolves_objectives(check, errors)
            if ending == "reached" and has_room and attempt < 3:
                self._aim *= 0.6 if worst > target else 0.25
                return True
            self._kernel, self._inherited, self._descent.largest_norm = self._kernel.in_float64(), errors, 0.0
        near = variables.kkt_distance(kkt.high, kkt.low) < 2 * self._inherited
        # A support vector far from the margin cannot violate, but its error still counts in the objectives.
        inexact = (variables.beta != 0) & (self._inherited > self._allowed_error(check, np.abs(variables.beta)))
        doubtful = (self._inherited > 0) & (near | inexact)
        if doubtful.any():
            self._recompute(np.flatnonzero(doubtful), self._kernel)
            return True
        self._aim /= 4
        return ending == "reached" and kkt.violation > max(error / 10, 2 * self._linear_noise)

    def _gradient(self, chosen: Indices, kernel: Kernel) -> Vector:
        variables = self._variables
        scores = Scores(kernel, variables.rows[chosen], variables.repeats)(variables.rows, variables.beta)
        return variables.table[LINEAR, chosen] - scores  # type: ignore[no-any-return]

    def _recompute(self, chosen: Indices, kernel: Kernel) -> None:
        self._variables.gradient[chosen], self._inherited[chosen] = self._gradient(chosen, kernel), 0.0

    def _vanishes(self, kkt: KKTState, bounds: Bounds, errors: Vector) -> bool:
        """Whether the optimum is zero, to which no gap can be relative: rows around the origin, or all in the tube."""
        if self._kernel.dtype == np.float32 or not self._kernel.positive_definite or self._problem.has_free_margin:
            return False
        errors = errors - self._inherited
        at_floor = self._clearance.one_class and kkt.violation <= 10 * errors.max()
        rounding = 10 * float(errors @ self._variables.beta) if at_floor else 0.0
        return abs(bounds.norm) + bounds.loss <= rounding

    def _report(self, status: Status, check: _Check) -> Report:
        unit, bounds, violation = self._unit(check.kkt), check.bounds, check.kkt.violation
        unit = unit if unit > _LEAST_MARGIN else 1.0
        if self._clearance.added_violation:
            violation = self._clearance.violation(check.given, check.multipliers)
        return Report(
            status=status,
            primal=bounds.primal / unit**2,
            dual=bounds.dual / unit**2,
            norm=bounds.norm / unit**2,
            loss=bounds.loss / unit**2,
            gap=bounds.gap if self._kernel.positive_definite else None,
            violation=violation / unit,
            iterations=max(self._descent.steps, 1),
            seconds=time.perf_counter() - self._started,
            verified="float64" if self._kernel.dtype == np.float64 and not self._inherited.any() else "audit",
            route=tuple(dict.fromkeys(self._descent.route)),
        )
