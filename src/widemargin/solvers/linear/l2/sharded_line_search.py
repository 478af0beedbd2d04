"""A line search in one round: each part traces the loss's slope at hundreds of steps in one pass over its rows.

The steps of a grid are evenly spaced as float64 bit patterns, which is nearly geometric and needs no logarithm.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from widemargin.operators.features.products import tiled
from widemargin.runtime.arrays import Array, Vector
from widemargin.runtime.jit import inlined, jit
from widemargin.solvers.linear.duals import STATE_WORK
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


def search_on_grids(growths: Callable[[Grid], Vector], decrement: float, curvature: float) -> float | None:
    """As `line_search`, on ever finer grids. None if the minimum is off them."""
    grid = Grid()
    for _ in range(_ZOOMS):
        steps = grid.steps
        slopes = growths(grid) + steps * curvature - decrement
        if (np.abs(slopes[steps == 1]) <= FLAT_ENOUGH * decrement).any():
            return 1.0
        right = int((slopes > 0).argmax())
        if not right:
            break
        ends = slice(right - 1, right + 1)
        if slopes[right] - slopes[right - 1] <= _NARROW_ENOUGH * decrement:
            return float(np.interp(0.0, slopes[ends], steps[ends]))
        grid = Grid(float(steps[right - 1]), grid.shift - _HALVINGS)
    return None


def growths_on(subproblem: Subproblem, grid: Grid) -> Vector:
    """What `Subproblem.probe` would first return for each step."""
    steps, size = grid.steps, len(subproblem.z)
    shape = subproblem.slope, subproblem.tube, subproblem.upper
    last = float(steps[-1])

    def trace(tile: slice) -> Array:
        ramps = np.zeros((_STEPS + 1, 2))
        rows = subproblem.z[tile], subproblem.score_change[tile], subproblem.cost[tile], subproblem.label[tile]
        _add_ramps(*rows, *shape, grid.bits, grid.shift, last, ramps)
        return ramps

    ramps = np.sum(tiled(subproblem.features.threads, trace, size, STATE_WORK * size), axis=0)
    rates, offsets = ramps[:-1].cumsum(axis=0).T
    growths: Vector = rates * steps - offsets
    return growths


@inlined
def _add_ramp(step: float, rate: float, first: int, shift: int, ramps: Array) -> None:
    place = min(max(((int(np.float64(step).view(np.int64)) - first) >> shift) + 1, 0), _STEPS)
    ramps[place, 0] += rate
    ramps[place, 1] += rate * step


@jit
def _add_ramps(
    z: Vector,
    score_change: Vector,
    cost: Vector,
    label: Array,
    slope: float,
    tube: float,
    upper: float,
    first: int,
    shift: int,
    last: float,
    ramps: Array,
) -> None:
    """A row adds to the growth at a steady rate from the step at which it becomes active until it ceases to be."""
    for row in range(len(z)):
        for edge in range(1 if label[row] else 2):  # A tube has two.
            sign = label[row] if label[row] else 1 - 2 * edge
            depth = sign * z[row] - tube
            speed = sign * slope * score_change[row]
            final_depth = depth - last * speed
            if (max(depth, final_depth) > 0) & (min(depth, final_depth) < upper) & (speed != 0):
                at_zero, at_upper = depth / speed, (depth - upper) / speed
                rate = slope * cost[row] * score_change[row] ** 2
                _add_ramp(max(min(at_zero, at_upper), 0.0), rate, first, shift, ramps)
                _add_ramp(min(max(at_zero, at_upper), 2 * last), -rate, first, shift, ramps)
