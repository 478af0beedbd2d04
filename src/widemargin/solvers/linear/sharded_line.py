"""A line search in one round: each block traces the loss's slope at hundreds of steps in one pass over its rows.

The steps of a *grid* are evenly spaced as float64 bit patterns, which is nearly geometric and needs no logarithm.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from widemargin.operators.features.products import tiled
from widemargin.runtime.arrays import Array, Vector
from widemargin.runtime.jit import inlined, jit
from widemargin.solvers.linear.certificate import STATE_WORK
from widemargin.solvers.linear.l2.subproblem import Subproblem
from widemargin.solvers.linear.line_search import FLAT_ENOUGH

_HALVINGS = 7
_STEPS = 2**_HALVINGS + 1
_ZOOMS = 4
# Between slopes this close, as a share of the first, the secant's zero is as good as the minimum.
_NARROW_ENOUGH = 0.2


class Grid(NamedTuple):
    first: float = 2.0**-15
    shift: int = 49  # Eight steps for each doubling, up to 2.

    @property
    def bits(self) -> int:
        return int(np.float64(self.first).view(np.int64))

    @property
    def steps(self) -> Vector:
        return (self.bits + (np.arange(_STEPS) << self.shift)).view(np.float64)


def search_on_grids(growths: Callable[[Grid], Vector], descent: float, curvature: float) -> float | None:
    """As `line_search`, on ever finer grids. None if the minimum is off them."""
    grid = Grid()
    for _ in range(_ZOOMS):
        steps = grid.steps
        slopes = growths(grid) + steps * curvature - descent
        if (np.abs(slopes[steps == 1]) <= FLAT_ENOUGH * descent).any():
            return 1.0
        if not (right := int((slopes > 0).argmax())):
            break
        ends = slice(right - 1, right + 1)
        if slopes[right] - slopes[right - 1] <= _NARROW_ENOUGH * descent:
            return float(np.interp(0.0, slopes[ends], steps[ends]))
        grid = Grid(float(steps[right - 1]), grid.shift - _HALVINGS)
    return None


class Traced(Subproblem):
    def growths(self, grid: Grid) -> Vector:
        """What `probe` would first return for each step."""

        def trace(tile: slice) -> Array:
            ramps = np.zeros((_STEPS + 1, 2))
            rows = self._z[tile], self._motion[tile], self.cost[tile], self._side[tile]
            _add_ramps(*rows, self.sigma, *self._shape, grid.bits, grid.shift, last, ramps)
            return ramps

        steps, size = grid.steps, len(self._z)
        last = float(steps[-1])
        ramps = np.sum(tiled(self.features.threads, trace, size, STATE_WORK * size), axis=0)
        rates, offsets = ramps[:-1].cumsum(axis=0).T
        return rates * steps - offsets  # type: ignore[no-any-return]


@inlined
def _add_ramp(step: float, rate: float, first: int, shift: int, ramps: Array) -> None:
    place = min(max(((int(np.float64(step).view(np.int64)) - first) >> shift) + 1, 0), _STEPS)
    ramps[place, 0] += rate
    ramps[place, 1] += rate * step


@jit
def _add_ramps(
    z: Vector,
    motion: Vector,
    cost: Vector,
    side: Array,
    sigma: float,
    flat: float,
    cap: float,
    first: int,
    shift: int,
    last: float,
    ramps: Array,
) -> None:
    """A row adds to the slope at a steady rate from the step at which it enters the band until it leaves."""
    for row in range(len(z)):
        for turn in range(1 if side[row] else 2):
            sign = side[row] if side[row] else 1 - 2 * turn
            depth, speed = sign * z[row] - flat, sign * sigma * motion[row]
            final = depth - last * speed
            if (max(depth, final) > 0) & (min(depth, final) < cap) & (speed != 0):
                one, other, rate = depth / speed, (depth - cap) / speed, sigma * cost[row] * motion[row] ** 2
                _add_ramp(max(min(one, other), 0.0), rate, first, shift, ramps)
                _add_ramp(min(max(one, other), 2 * last), -rate, first, shift, ramps)
