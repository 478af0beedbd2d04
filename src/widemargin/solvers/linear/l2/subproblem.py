"""The rows' side of one augmented Lagrangian subproblem: a smooth, piecewise quadratic stand-in for the loss.

With the shares of the last round as *anchors*, a row's share is clip(shrink(z, σε)) for z = anchor + σ·residual.
Rows where that is not constant form the *band*, and only they add to the Hessian. A squared loss has no cap, and a
slope of 1/(1/σ + ½) in place of σ. It is smooth already, so σ may be infinite, which drops the anchors.
"""

import numpy as np

from widemargin.operators.features.products import tiled
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import inlined, jit
from widemargin.solvers.linear.certificate import STATE_WORK, Duals
from widemargin.solvers.linear.line_search import line_search


class Subproblem:
    """Newton's per-row state, for the rows in `places` (or all). The other rows keep their shares."""

    def __init__(self, duals: Duals, sigma: float, places: Indices | None) -> None:
        problem, self.places = duals.problem, places
        self._take_sigma(duals, sigma)
        self.features = duals.features if places is None else duals.features.restrict(places)
        self._index = slice(None) if places is None else places
        self.cost, self._side = problem.cost[self._index], problem.side[self._index]
        self._share = duals.share[self._index].copy()
        self._anchor = duals.share[self._index]
        # z is updated by the steps, never recomputed from scores, whose rounding error σ would multiply.
        self._z = self.sigma * duals.residual[self._index]
        self._z += self.sigma / sigma * self._anchor
        self._shape = self.sigma * problem.epsilon, problem.cap
        self._motion, self._change = np.zeros(len(self._z)), np.empty(len(self._z))
        self.regime = np.zeros(len(self._z), np.int8)
        """Odd in the band, even on the flat pieces."""
        self.advance(0.0)

    def _take_sigma(self, duals: Duals, sigma: float) -> None:
        self.duals, self._given_sigma = duals, sigma
        self.sigma = 1 / (1 / sigma + 0.5) if duals.problem.squared else sigma
        self.exact = sigma == np.inf
        """Whether this is the squared loss itself, which is then Σ cost·share²/4."""

    @property
    def has_band(self) -> bool:
        return bool((self.regime & 1).any())

    def aim(self, direction: Vector) -> None:
        self._motion = self.features.scores(direction)

    def best_step(self, descent: float, curvature: float) -> float:
        return line_search(self.probe, descent, curvature)

    def probe(self, step: float) -> tuple[float, float]:
        """How much the loss's slope along the direction has grown at `step`, and its curvature there."""

        def add(tile: slice) -> tuple[float, float]:
            rows = self._z[tile], self._motion[tile], self._share[tile], self.cost[tile], self._side[tile]
            return probe_rows(*rows, step * self.sigma, *self._shape)

        size = len(self._z)
        growth, curvature = zip(*tiled(self.features.threads, add, size, STATE_WORK * size / 2), strict=True)
        return sum(growth), self.sigma * sum(curvature)

    def advance(self, step: float) -> tuple[int, float, float]:
        """Take the step. Returns how many rows changed piece, Σ cost·(share − anchor)²/σ, and Σ cost·share²."""

        def move(tile: slice) -> tuple[int, int, float, float]:
            rows = self._z[tile], self._motion[tile], self._share[tile], self.cost[tile], self._side[tile]
            state = self._anchor[tile], self.regime[tile], self._change[tile]
            return advance_rows(*rows, *state, step * self.sigma, *self._shape)

        size = len(self._z)
        crossed, moved, distance, mass = zip(*tiled(self.features.threads, move, size, STATE_WORK * size), strict=True)
        self.duals.pull += self.features.combine(self._change, sum(moved))
        return sum(crossed), sum(distance) / self._given_sigma, sum(mass)

    def commit(self) -> None:
        self.duals.share[self._index] = self._share


def rows_in_play(duals: Duals, sigma: float, earlier: Vector, reach: float) -> Indices | None:
    """The rows that may enter the band if residuals move `reach` times as far again; None if that is most rows."""
    problem, near = duals.problem, np.empty(len(earlier), np.bool_)
    mark_near(duals.share, duals.residual, earlier, problem.side, sigma, reach, sigma * problem.epsilon, near)
    return np.flatnonzero(near) if 0 < 2 * np.count_nonzero(near) < len(near) else None


@inlined
def _share_at(z: float, side: int, flat: float, cap: float) -> float:
    shrunk = max(z - flat, 0.0) + min(z + flat, 0.0)
    return min(max(shrunk, 0.0 if side > 0 else -cap), 0.0 if side < 0 else cap)


@jit
def probe_rows(
    z: Vector, motion: Vector, share: Vector, cost: Vector, side: Array, step: float, flat: float, cap: float
) -> tuple[float, float]:
    growth, curvature = 0.0, 0.0
    for row in range(len(z)):
        new = _share_at(z[row] - step * motion[row], side[row], flat, cap)
        growth += cost[row] * motion[row] * (share[row] - new)
        curvature += cost[row] * motion[row] * motion[row] * ((new != 0) & (abs(new) < cap))
    return growth, curvature


@jit
def advance_rows(
    z: Vector,
    motion: Vector,
    share: Vector,
    cost: Vector,
    side: Array,
    anchor: Vector,
    regime: Array,
    change: Vector,
    step: float,
    flat: float,
    cap: float,
) -> tuple[int, int, float, float]:
    crossed, moved, distance, mass = 0, 0, 0.0, 0.0
    for row in range(len(z)):
        z[row] -= step * motion[row]
    for row in range(len(z)):
        new = _share_at(z[row], side[row], flat, cap)
        change[row] = cost[row] * (new - share[row])
        moved += new != share[row]
        share[row] = new
    for row in range(len(z)):
        new = share[row]
        piece = np.int8(new > 0) + np.int8(new >= cap) - np.int8(new < 0) - np.int8(new <= -cap)
        crossed += int(piece != regime[row])
        regime[row] = piece
        distance += cost[row] * (new - anchor[row]) * (new - anchor[row])
        mass += cost[row] * new * new
    return crossed, moved, distance, mass


@jit
def mark_near(
    share: Vector, residual: Vector, earlier: Vector, side: Array, sigma: float, reach: float, flat: float, near: Array
) -> None:
    usual = 0.0
    for row in range(len(share)):
        usual += abs(residual[row] - earlier[row])
    usual /= len(share)
    for row in range(len(share)):
        z, radius = share[row] + sigma * residual[row], sigma * reach * (usual + abs(residual[row] - earlier[row]))
        low, high = _share_at(z - radius, side[row], flat, 1.0), _share_at(z + radius, side[row], flat, 1.0)
        near[row] = (low != share[row]) | (high != share[row]) | (abs(share[row]) * (1 - abs(share[row])) != 0)
