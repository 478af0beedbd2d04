"""Features as 16-bit integers, for wide data whose values are whole multiples of one step: pixels, counts, ratings.

Two such features fit in one 32-bit lane, and x86 multiplies and adds both in one instruction, exactly. That halves
the loads on which a product waits.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from widemargin.operators.kernel.encodings.protocol import Encoded
from widemargin.operators.kernel.functions import value_of
from widemargin.runtime.arrays import Array, Vector, frozen
from widemargin.runtime.jit import jit
from widemargin.runtime.simd import HAS_PAIR_PRODUCTS, add_pair_products, from_integer_bits
from widemargin.runtime.threads import Threads

if TYPE_CHECKING:
    from widemargin.operators.kernel.prepared import Prepared

_LEAST_NON_ZEROS = 48  # In a row.
_SAMPLE_ROWS = 32
_MOST_STEPS = 1024
_ROUNDING = 2e-7  # Of the range: data that was scaled in float32 still counts as whole steps.


class Int16Formula(NamedTuple):
    """A formula whose term is x·z, on pairs of integers."""

    formula: Any
    unit: float
    """The product of two single steps."""

    def term(self, x: Any, z: Any) -> Any:
        """The loop over sparse parts is compiled with this, though these rows have none."""
        return x * z

    def add_term(self, total: Any, x: Any, z: Any) -> Any:
        return add_pair_products(total, x, z)

    def kernel_value(self, total: Any, offsets: Any) -> Any:
        return value_of(self.formula, from_integer_bits(total) * self.unit, offsets)


class Int16:
    def __init__(self, data: "Prepared", dtype: np.dtype[Any]) -> None:
        self._centre, self._step, self._steps = data.centre, 0.0, 0
        products = HAS_PAIR_PRODUCTS and dtype == np.float32 and data.function.multiplies and not data.by_differences
        if products and data.own.is_dense and data.non_zeros >= _LEAST_NON_ZEROS:
            self._step, self._steps = _likely_step(data.own.dense, data.centre)
        self.formula = Int16Formula(data.formula, (self._step * data.scale) ** 2)

    def accepts(self) -> bool:
        return 0 < self._steps <= _MOST_STEPS

    def pack(self, dense: Array, threads: Threads) -> Encoded:
        """Each value as its number of steps from the centre."""
        count, features = dense.shape
        steps, fits = np.zeros((count, features + features % 2), np.int16), np.empty(count, bool)
        reach = min(int(np.sqrt((2**31 - 1) / (features + 1))), 2**15 - 1)  # Farther, a row's products could overflow.
        given: Any = dense, self._centre, 1 / self._step, float(reach), _ROUNDING * self._steps, steps, fits
        threads.split(lambda *part: _count_steps(*given, *part), count, 20 * dense.size)
        pairs = frozen(steps.view(np.int32))
        return Encoded(pairs, np.zeros(pairs.shape[1]), 1.0, pairs.dtype, fits)


def _likely_step(dense: Array, centre: Vector) -> tuple[float, int]:
    """The step that a sample of the rows suggests, and how many lead to its farthest value."""
    sizes = np.unique(np.abs(dense[:: max(1, len(dense) // _SAMPLE_ROWS)] - centre))
    gaps = np.diff(sizes, prepend=0.0)
    gaps = gaps[gaps > 10 * _ROUNDING * sizes[-1]]
    if not len(gaps):
        return 0.0, 0
    steps = round(sizes[-1] / gaps.min())
    return float(sizes[-1] / steps), steps


@jit
def _count_steps(
    dense: Array,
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
            exact = (dense[row, feature] - centre[feature]) * per_step
            whole = min(max(np.rint(exact), -reach), reach)
            steps[row, feature] = np.int32(whole)
            misses += abs(exact - whole) > tolerance
        fits[row] = misses == 0
