"""Reduce the violation by solving one block of variables at a time, setting aside those that cannot move.

This is decomposition (Osuna, Freund and Girosi, 1997) with shrinking (Joachims, 1999), for the problem of `problem`.
The gradient is updated only for the variables that moved. When many of the variables can take no part in a
violation, the rest are solved as a problem of their own, and one product then brings them all up to date.
"""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from widemargin.operators.blocks import COSTLY
from widemargin.operators.kernel.gram import Gram
from widemargin.operators.protocol import Kernel
from widemargin.runtime.arrays import Indices, Vector
from widemargin.runtime.job import Job
from widemargin.solvers.kernel.block import Block, Progress, ShrinkingBlock
from widemargin.solvers.kernel.problem import Settings
from widemargin.solvers.kernel.products import Scores
from widemargin.solvers.kernel.shrinking import SHRINK_FROM
from widemargin.solvers.kernel.stall import StallDetector
from widemargin.solvers.kernel.variables import GRADIENT, KKTState, Variables
from widemargin.solvers.kernel.working_set import Selection, WorkingSet
from widemargin.solvers.stopping import DESCENT_REDUCTION

Ending = Literal["reached", "max_iter", "max_time", "stalled"]
Goal = Callable[[KKTState], float]

_SHRINK_BELOW = 0.65
# A large subset is solved only this much further than the whole, because the others drift while it is.
_LARGE_SUBSET_REDUCTION = 0.02
_CALLS_A_WORKING_SET = 3
_CLOSE_REDUCTION = 1e-6  # For working sets once progress is slow. It brings in active-set steps.
_SWEEP_ROUNDS = 16


class Decomposition:
    """The loop, and the counts that all its levels share."""

    def __init__(self, settings: Settings, job: Job) -> None:
        self.steps = 0
        self.largest_norm = 0.0
        self.route: list[str] = []
        """The branches that were taken, with repeats."""
        self._settings, self._sizes, self._job = settings, settings.blocks, job
        self._rounds = 0
        self._gained = 0.0
        self._first_violation = math.nan

    def descend(self, kernel: Kernel, variables: Variables, goal: Goal, floor: float) -> Ending:
        """Move `variables` until their violation is within `goal`, and leave every gradient up to date.

        A violation under `floor` times the coefficients' norm is rounding error, and counts as reached.
        """
        scores: Scores | None = None
        whole: Block | None = None
        tried_whole = closely = False
        selection, stall = self._selection(kernel), StallDetector(len(variables), self._gained)
        while True:
            kkt = variables.kkt()
            violation, target = kkt.violation, max(goal(kkt), floor * kkt.beta_norm)
            self.largest_norm = max(self.largest_norm, kkt.beta_norm)
            if not math.isfinite(kkt.beta_norm) or stall.stalled(kkt.free):
                return "stalled"
            if violation <= target:
                return "reached"
            if limit := self._limit(violation):
                return limit
            left = self._steps_left()
            if (
                closely
                and whole is None
                and len(variables) <= self._sizes.one_block_when_slow
                and kernel.location != "cluster"
            ):
                whole = self._whole_block(kernel, variables)
            # At a cold start every variable violates, so looking for a subset would be wasted.
            active = self._active(variables, kkt) if whole is None and (self._rounds or kkt.beta_norm) else None
            if active is None and not tried_whole:
                whole, tried_whole = self._as_one_block(kernel, variables), True
            if whole is not None:
                self._record(whole.advance(max(0.95 * target, DESCENT_REDUCTION * violation), 0.0, left))
                if whole.out_of_room:
                    whole = self._whole_block(kernel, variables) if len(variables) <= self._sizes.one_block else None
            elif active is not None:
                self.route.append("shrinking")
                reduction = DESCENT_REDUCTION if len(active) <= self._sizes.one_block else _LARGE_SUBSET_REDUCTION
                enough = max(0.95 * target, reduction * violation)
                ending, _ = self.descend_subset(kernel, kernel, variables, active, enough, floor)
                if ending != "reached":
                    return ending
                selection = self._selection(kernel)
            elif self._sweeps(kernel, variables, kkt):
                scores = scores or Scores(kernel, variables.rows, variables.repeats)
                self._sweep(kernel, scores, variables, kkt, target)
            else:
                scores = scores or Scores(kernel, variables.rows, variables.repeats)
                working_set = selection.next(variables, kkt, scores, self._first_violation, self._rounds)
                working_set = working_set._replace(reduction=_CLOSE_REDUCTION) if closely else working_set
                gained = self._gained
                moved = self._solve_working_set(kernel, scores, variables, working_set, target)
                selection.record(self._gained - gained, moved)
            stall.record(violation, floor * kkt.beta_norm, self._gained)
            closely = closely or stall.slow

    def _as_one_block(self, kernel: Kernel, variables: Variables) -> Block | None:
        size, rows = len(variables), variables.rows
        shrinking = self._settings.shrinking and size > SHRINK_FROM
        on_demand = shrinking and variables.groups and size <= self._sizes.on_demand and kernel.cost > COSTLY
        if on_demand and (gram := kernel.block_on_demand(rows)) is not None:
            self.route += ["rows on demand", "shrinking"]
            return ShrinkingBlock(gram, variables)
        return self._whole_block(kernel, variables) if size <= self._sizes.one_block else None

    def _whole_block(self, kernel: Kernel, variables: Variables) -> Block:
        self.route.append("one block")
        gram = Gram.whole(kernel, variables.rows)
        if not self._settings.shrinking or len(variables) <= SHRINK_FROM:
            return Block(gram, variables)
        self.route.append("shrinking")
        return ShrinkingBlock(gram, variables)

    def _selection(self, kernel: Kernel) -> Selection:
        return Selection(kernel.location != "host", self._sizes)

    def _sweeps(self, kernel: Kernel, variables: Variables, kkt: KKTState) -> bool:
        is_large = len(variables) >= self._sizes.sweep and kkt.free >= self._sizes.many_free
        return is_large and kernel.location == "cluster" and self._settings.shrinking

    def _solve_working_set(
        self, kernel: Kernel, scores: Scores, variables: Variables, working_set: WorkingSet, target: float
    ) -> int:
        """Returns the number of variables that moved."""
        self.route.append("working sets")
        chosen = np.sort(working_set.members)  # Stored rows are then read in order.
        subset = variables.take(chosen)
        block = Block(Gram.whole(kernel, subset.rows), subset)
        for _ in range(_CALLS_A_WORKING_SET):
            progress = block.advance(0.8 * target, working_set.reduction, self._steps_left(), kernel.location != "host")
            self._record(progress)
            if progress.reached or self._job.out_of_time():
                break
        change = subset.beta - variables.beta[chosen]
        variables.beta[chosen] = subset.beta
        variables.table[GRADIENT] -= scores(subset.rows, change)
        return int(np.count_nonzero(change))

    def _sweep(self, kernel: Kernel, scores: Scores, variables: Variables, kkt: KKTState, target: float) -> None:
        """Several rounds among the free and the violating variables, where passes over all would take most time."""
        places = np.flatnonzero(variables.kkt_distance(kkt.levels, kkt.levels) <= 0)
        self.route.append("sweeps")
        pool = variables.take(places)
        on_pool, selection = Scores(kernel, pool.rows, pool.repeats), self._selection(kernel)
        for _ in range(_SWEEP_ROUNDS):
            if pool.kkt().violation <= target:
                break
            working_set = selection.around_worst(pool, kkt, on_pool, self._rounds, math.inf)
            self._solve_working_set(kernel, on_pool, pool, working_set, target)
            if self._steps_left() <= 0 or self._job.out_of_time():
                break
        change = pool.beta - variables.beta[places]
        variables.beta[places] = pool.beta
        variables.table[GRADIENT] -= scores(pool.rows, change)

    def _active(self, variables: Variables, kkt: KKTState) -> Indices | None:
        """The variables that can take part in a violation, if they are few enough to be worth solving alone."""
        if not self._settings.shrinking or len(variables) <= self._sizes.one_block:
            return None
        active = variables.kkt_distance(kkt.high, kkt.low) <= 0
        return active.nonzero()[0] if np.count_nonzero(active) < _SHRINK_BELOW * len(variables) else None

    def descend_subset(
        self, kernel: Kernel, for_others: Kernel, variables: Variables, active: Indices, goal: float, floor: float
    ) -> tuple[Ending, Vector]:
        """Move only the `active` variables, then update the others' gradients. Also returns the change in β."""
        subset = variables.take(active)
        ending = self.descend(kernel, subset, lambda _: goal, floor)
        others = np.delete(np.arange(len(variables)), active)
        change = subset.beta - variables.beta[active]
        variables.gradient[others] -= Scores(for_others, variables.rows[others], variables.repeats)(subset.rows, change)
        variables.beta[active], variables.gradient[active] = subset.beta, subset.gradient
        return ending, change

    def _record(self, progress: Progress) -> None:
        self.steps += progress.steps
        self._rounds += 1
        self._gained += max(progress.gain, 0.0)

    def _steps_left(self) -> int:
        return self._settings.most_steps - self.steps

    def _limit(self, violation: float) -> Ending | None:
        if self._steps_left() <= 0:
            return "max_iter"
        if self._job.out_of_time() and self._rounds:  # One round always runs, so that the model is usable.
            return "max_time"
        if not self._rounds:
            self._first_violation = violation
        elif (first := self._first_violation) > max(violation, self._settings.tol):
            self._job.progress(0.95 * math.log(first / violation, first / self._settings.tol))
        return None
