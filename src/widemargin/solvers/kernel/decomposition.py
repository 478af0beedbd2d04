"""Reduce the violation by solving one block of variables at a time, setting aside those that cannot move.

The gradient is updated only for the variables that moved. When under half of the variables can take part in a
violation, those are solved as a problem of their own, and one product then brings the others up to date.
"""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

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
from widemargin.solvers.kernel.working_set import MANY_FREE, Selection, WorkingSet

Ending = Literal["reached", "max_iter", "max_time", "stalled"]
Goal = Callable[[KKTState], float]

_WHOLE = 2000  # Up to this many variables are one block.
# So are this many, for as long as the rows of the Gram matrix that they need fit in a block's memory.
_WHOLE_ON_DEMAND = 6000
_ON_DEMAND_FROM = 100  # Multiply-adds a value. Cheaper ones take less time to compute than to copy round by round.
_SHRINK_BELOW = 0.5
# A subset is solved only this much further than the whole, because the others drift while it is.
_LARGE_SUBSET_REDUCTION, _SMALL_SUBSET_REDUCTION = 0.02, 1e-4
_BURSTS = 3  # For one working set.
# On a stiff problem, loosely solved working sets undo each other for ever. Once progress is slow they are solved
# closely, which brings in Newton steps, and up to this many variables (160 MB) become one block.
_CLOSE_REDUCTION, _WHOLE_WHEN_SLOW = 1e-6, 4500
# With a remote kernel, passes over this many variables cost more than the rest of a round, so several rounds are
# run on those that are free or violate.
_SWEEP_FROM, _SWEEP_ROUNDS = 30_000, 16


class Decomposition:
    """The loop, and the counts that all its levels share."""

    def __init__(self, settings: Settings, job: Job) -> None:
        self.steps = 0
        self.largest_spread = 0.0
        self._settings, self._job = settings, job
        self._rounds = 0
        self._gained = 0.0
        self._first_violation = math.nan

    def descend(self, kernel: Kernel, variables: Variables, goal: Goal, floor: float) -> Ending:
        """Move `variables` until their violation is within `goal`, and leave every gradient up to date.

        A violation under `floor` times the variables' spread is rounding error, and counts as reached.
        """
        scores: Scores | None = None
        whole: Block | None = None
        tried_whole = closely = False
        selection, stall = Selection(kernel.location != "host"), StallDetector(len(variables), self._gained)
        while True:
            kkt = variables.kkt()
            violation, target = kkt.violation, max(goal(kkt), floor * kkt.spread)
            self.largest_spread = max(self.largest_spread, kkt.spread)
            if not math.isfinite(kkt.spread) or stall.stalled(kkt.free):
                return "stalled"
            if violation <= target:
                return "reached"
            if limit := self._limit(violation):
                return limit
            left = self._steps_left()
            if closely and whole is None and len(variables) <= _WHOLE_WHEN_SLOW and kernel.location != "cluster":
                whole = ShrinkingBlock(Gram.whole(kernel, variables.rows), variables)
            # At a cold start every variable violates, so looking for a subset would be wasted.
            active = self._active(variables, kkt) if whole is None and (self._rounds or kkt.spread) else None
            if active is None and not tried_whole:
                whole, tried_whole = self._as_one_block(kernel, variables), True
            if whole is not None:
                self._record(whole.advance(max(0.95 * target, _SMALL_SUBSET_REDUCTION * violation), 0.0, left))
                if whole.out_of_room:
                    whole = Block(Gram.whole(kernel, variables.rows), variables) if len(variables) <= _WHOLE else None
            elif active is not None:
                reduction = _SMALL_SUBSET_REDUCTION if len(active) <= _WHOLE else _LARGE_SUBSET_REDUCTION
                enough = max(0.95 * target, reduction * violation)
                ending, _ = self.descend_subset(kernel, kernel, variables, active, enough, floor)
                if ending != "reached":
                    return ending
                selection = Selection(kernel.location != "host")
            elif kernel.location == "cluster" and len(variables) >= _SWEEP_FROM and kkt.free >= MANY_FREE:
                scores = scores or Scores(kernel, variables.rows, variables.repeats)
                self._sweep(kernel, scores, variables, kkt, target)
            else:
                scores = scores or Scores(kernel, variables.rows, variables.repeats)
                working_set = selection.next(variables, kkt, scores, self._first_violation, self._rounds)
                working_set = working_set._replace(reduction=_CLOSE_REDUCTION) if closely else working_set
                self._solve_working_set(kernel, scores, variables, working_set, target)
            stall.record(violation, floor * kkt.spread, self._gained)
            closely = closely or stall.slow

    def _as_one_block(self, kernel: Kernel, variables: Variables) -> Block | None:
        size, rows = len(variables), variables.rows
        shrinking = self._settings.shrinking and size > SHRINK_FROM
        on_demand = shrinking and variables.groups and size <= _WHOLE_ON_DEMAND and kernel.cost > _ON_DEMAND_FROM
        if on_demand and (gram := kernel.block_on_demand(rows)) is not None:
            return ShrinkingBlock(gram, variables)
        return (ShrinkingBlock if shrinking else Block)(Gram.whole(kernel, rows), variables) if size <= _WHOLE else None

    def _solve_working_set(
        self, kernel: Kernel, scores: Scores, variables: Variables, working_set: WorkingSet, target: float
    ) -> None:
        chosen = working_set.members
        subset = variables.take(chosen)
        block = Block(Gram.whole(kernel, subset.rows), subset)
        for _ in range(_BURSTS):
            progress = block.advance(0.8 * target, working_set.reduction, self._steps_left(), kernel.location != "host")
            self._record(progress)
            if progress.reached or self._job.out_of_time():
                break
        change = subset.beta - variables.beta[chosen]
        variables.beta[chosen] = subset.beta
        variables.table[GRADIENT] -= scores(subset.rows, change)

    def _sweep(self, kernel: Kernel, scores: Scores, variables: Variables, kkt: KKTState, target: float) -> None:
        """Several rounds among the free and the violating variables, where passes over all would take most time."""
        places = np.flatnonzero(variables.slack(kkt.levels, kkt.levels) <= 0)
        pool = variables.take(places)
        on_pool, selection = Scores(kernel, pool.rows, pool.repeats), Selection(kernel.location != "host")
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
        if not self._settings.shrinking or len(variables) <= _WHOLE:
            return None
        active = variables.slack(kkt.high, kkt.low) <= 0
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
        return 2**62 if self._settings.max_iter is None else self._settings.max_iter - self.steps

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
