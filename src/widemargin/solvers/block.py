"""Solve a block of variables whose Gram matrix is in memory, by bursts of SMO and Newton steps in turn."""

from dataclasses import dataclass

import numpy as np

from widemargin.operators.kernel import empty_block
from widemargin.runtime.arrays import Array
from widemargin.solvers.newton import MOST_FREE, factor_work, newton
from widemargin.solvers.smo import smo, update_gradient
from widemargin.solvers.variables import BETA, GRADIENT, LOWER, UPPER, Variables

_LARGEST_BURST = 2e8  # SMO steps times the block's size: about 0.1 s.
_PASSES = 3  # SMO steps for each variable before Newton is considered.
_STEP_OVERHEAD = 150  # What a step costs beyond its two loops, in variables.


@dataclass(frozen=True)
class Progress:
    steps: int
    gain: float
    reached: bool


class Block:
    """`table` is the block's own state. With no intercept it ends in a stand-in variable that absorbs the sum."""

    def __init__(self, gram: Array, variables: Variables) -> None:
        self.gram, self.table, self._variables = gram, variables.table, variables
        self._free_work = self._smo_work = self._newton_work = 0.0
        if variables.groups == 0:
            size = len(variables)
            self.gram, self.table = empty_block(size + 1, size + 1, gram.dtype), np.pad(self.table, ((0, 0), (0, 1)))
            self.gram[:] = 0
            self.gram[:size, :size] = gram[:, :size]
            self.table[LOWER, size], self.table[UPPER, size] = -np.inf, np.inf

    def advance(self, goal: float, reduction: float, most_steps: int, disposable: bool = False) -> Progress:
        """One burst. Newton gets its turn once SMO has spent what the last Newton walk and a new factor cost.

        A `disposable` block that reaches its goal leaves its gradient out of date, and only estimates its gain.
        """
        gram, table, groups = self.gram, self.table, self._variables.groups
        step_work = table.shape[1] + _STEP_OVERHEAD
        owed = max(self._newton_work, self._free_work) - self._smo_work
        burst = min(int(min(max(_PASSES * table.shape[1] * step_work, owed), _LARGEST_BURST) / step_work), most_steps)
        before = table[BETA].copy()
        steps, reached = smo(gram, table, groups, goal, reduction, burst)
        if reached and disposable:
            gain = float((table[BETA] - before) @ table[GRADIENT]) / 2
        else:
            gain = update_gradient(gram, table, before)
        self._smo_work += steps * step_work
        if not reached and steps < most_steps:
            free = int(np.count_nonzero((table[LOWER] < table[BETA]) & (table[BETA] < table[UPPER])))
            self._free_work = factor_work(free) if free <= MOST_FREE else 0.0
            if self._smo_work >= 0.99 * max(self._newton_work, self._free_work):
                before = table[BETA].copy()
                walked, self._newton_work = newton(gram, table, groups)
                steps, self._smo_work = min(steps + walked, most_steps), 0.0
                gain += update_gradient(gram, table, before)
        if groups == 0:
            self._variables.table[[BETA, GRADIENT]] = table[[BETA, GRADIENT], :-1]
        return Progress(steps, gain, reached)
