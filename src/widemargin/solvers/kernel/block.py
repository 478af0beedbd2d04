"""Solve a block of variables whose Gram matrix is in memory, by SMO and active-set steps in turn."""

from typing import NamedTuple

import numpy as np

from widemargin.operators.blocks import empty_block
from widemargin.operators.kernel.gram import Gram
from widemargin.solvers.kernel.active_set import MOST_FREE, factor_work, minimise_over_free
from widemargin.solvers.kernel.shrinking import smo_with_shrinking
from widemargin.solvers.kernel.smo import MOST_WORK, STEP_OVERHEAD, smo, update_gradient
from widemargin.solvers.kernel.variables import BETA, GRADIENT, LOWER, UPPER, Variables

_PASSES = 3  # SMO steps for each variable before the active-set method is considered.


class Progress(NamedTuple):
    steps: int
    gain: float
    reached: bool


class Block:
    """`table` is the block's own state. With no intercept it ends in a stand-in variable that absorbs the sum."""

    def __init__(self, gram: Gram, variables: Variables) -> None:
        self.gram, self.table, self._variables = gram, variables.table, variables
        self.out_of_room = False
        self._free_work, self._smo_work, self._active_set_work = factor_work(0), 0.0, 0.0
        if variables.groups == 0:
            size = len(variables)
            values, self.table = (
                empty_block(size + 1, size + 1, gram.values.dtype),
                np.pad(self.table, ((0, 0), (0, 1))),
            )
            values[:] = 0
            values[:size, :size] = gram.values[:, :size]
            self.gram, self.table[LOWER, size], self.table[UPPER, size] = Gram(values, size + 1), -np.inf, np.inf

    def advance(self, goal: float, reduction: float, most_steps: int, disposable: bool = False) -> Progress:
        """One compiled call. The active-set method gets a turn once SMO has spent what its last turn or a factor cost.

        A `disposable` block that reaches its goal leaves its gradient out of date, and only estimates its gain.
        """
        gram, table, groups = self.gram, self.table, self._variables.groups
        step_work = table.shape[1] + STEP_OVERHEAD
        owed = max(self._active_set_work, self._free_work) - self._smo_work
        allowed = min(int(min(max(_PASSES * table.shape[1] * step_work, owed), MOST_WORK) / step_work), most_steps)
        steps, gain, reached = self._step(goal, reduction, allowed, disposable)
        if not reached and steps < most_steps and not self.out_of_room:
            free = ((table[LOWER] < table[BETA]) & (table[BETA] < table[UPPER])).nonzero()[0]
            self._free_work = factor_work(min(len(free), MOST_FREE))
            due = self._smo_work >= 0.99 * max(self._active_set_work, self._free_work) or not steps
            if due and (not len(absent := free[gram.slots[free] < 0]) or gram.fill(absent)):
                before = table[BETA].copy()
                taken_here, self._active_set_work = minimise_over_free(gram.values, gram.slots, table, groups)
                steps, self._smo_work = min(steps + taken_here, most_steps), 0.0
                gain += update_gradient(gram.values, gram.slots, table, before)
        if groups == 0:
            self._variables.table[[BETA, GRADIENT]] = table[[BETA, GRADIENT], :-1]
        return Progress(steps, gain, reached)

    def _step(self, goal: float, reduction: float, most_steps: int, disposable: bool) -> Progress:
        gram, table, before = self.gram, self.table, self.table[BETA].copy()
        steps, reached = smo(gram.values, table, self._variables.groups, goal, reduction, most_steps, None)
        self._smo_work += steps * (len(before) + STEP_OVERHEAD)
        if reached and disposable:
            return Progress(steps, float((table[BETA] - before) @ table[GRADIENT]) / 2, reached)
        return Progress(steps, update_gradient(gram.values, gram.slots, table, before), reached)


class ShrinkingBlock(Block):
    """A block that sets variables aside, and computes the rows of its Gram matrix as they are needed."""

    def _step(self, goal: float, reduction: float, most_steps: int, disposable: bool) -> Progress:
        gram, groups, steps, gain = self.gram, self._variables.groups, 0, 0.0
        wanted = np.empty(len(gram.slots), np.int64)
        while True:
            taken, work, fall, absent, reached = smo_with_shrinking(
                gram.values, gram.slots, self.table, groups, goal, most_steps - steps, wanted, True
            )
            steps, gain, self._smo_work = steps + taken, gain + fall, self._smo_work + work
            self.out_of_room = absent > 0 and not gram.fill(wanted[:absent])
            if self.out_of_room or not absent:
                return Progress(steps, gain, reached)
