"""Wide data whose values are whole multiples of one step: pixels, counts, ratings.

Two such features fit in one 32-bit lane, and x86 multiplies and adds both in one instruction, exactly. That halves
the loads on which a product waits.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from widemargin.runtime.arrays import Array, Vector, frozen
from widemargin.runtime.jit import jit
from widemargin.runtime.threads import Threads

_SAMPLE_ROWS = 32
_MOST_STEPS = 1024
_ROUNDING = 2e-7  # Of the range: data that was scaled in float32 still counts as on the lattice.


@dataclass(frozen=True)
class Lattice:
    centre: Vector
    step: float
    reach: int
    """The most steps from the centre for which a row's products cannot overflow."""
    tolerance: float

    @staticmethod
    def of(head: Array, centre: Vector) -> "Lattice | None":
        """The lattice that a sample of the rows suggests. `pack` finds out whether the rest are on it."""
        sizes = np.unique(np.abs(head[:: max(1, len(head) // _SAMPLE_ROWS)] - centre))
        gaps = np.diff(sizes, prepend=0.0)
        gaps = gaps[gaps > 10 * _ROUNDING * sizes[-1]]
        if not len(gaps) or (steps := round(sizes[-1] / gaps.min())) > _MOST_STEPS:
            return None
        reach = min(int(np.sqrt((2**31 - 1) / (len(centre) + 1))), 2**15 - 1)
        return Lattice(centre, sizes[-1] / steps, reach, _ROUNDING * steps)

    def pack(self, head: Array, threads: Threads) -> tuple[Array, Array]:
        """The rows as pairs of steps from the centre, and which of them are on the lattice."""
        steps, fits = np.zeros((len(head), (head.shape[1] + 1) // 2 * 2), np.int16), np.empty(len(head), bool)
        arguments: Any = head, self.centre, 1 / self.step, float(self.reach), self.tolerance, steps, fits
        threads.split(lambda *part: _count_steps(*arguments, *part), len(head), 20 * head.size)
        return frozen(steps.view(np.int32)), fits


@jit
def _count_steps(
    head: Array,
    centre: Vector,
    per_step: float,
    reach: float,
    tolerance: float,
    steps: Array,
    fits: Array,
    first: int,
    last: int,
) -> None:
    for row in range(first, last):
        misses = 0
        for feature in range(len(centre)):
            exact = (head[row, feature] - centre[feature]) * per_step
            whole = min(max(np.rint(exact), -reach), reach)
            steps[row, feature] = np.int32(whole)
            misses += abs(exact - whole) > tolerance
        fits[row] = misses == 0
