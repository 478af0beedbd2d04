"""The rows' side of one augmented Lagrangian subproblem: a smooth, piecewise quadratic stand-in for the loss.

A row's scaled alpha is clip(shrink(z, σε)) for z = multiplier + σ·residual, where the multiplier is its scaled alpha
after the last subproblem. Rows where that is not constant are active. A squared loss has no upper bound, and a slope
of 1/(1/σ + ½) in place of σ. It is smooth already, so σ may be infinite, which drops the multipliers.
"""

import numpy as np

from widemargin.operators.features.products import tiled
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import also_compiled, inlined, jit
from widemargin.solvers.linear.duals import STATE_WORK, DualPart


@also_compiled
def slope_of(sigma: float, squared: bool) -> float:
    """How fast an active row's scaled alpha follows its residual: its weight in the Hessian, over its cost."""
    return 1 / (1 / sigma + 0.5) if squared else sigma


class Subproblem:
    """Newton's state for the rows of a part at `places`. The other rows keep their dual variables."""

    def __init__(self, part: DualPart, residual: Vector, sigma: float, places: Indices | slice) -> None:
        problem = part.problem
        self.places = places
        self.features = part.features if isinstance(places, slice) else part.features.restrict(places)
        self.cost = problem.cost[places]
        self.label = problem.label[places]
        self.slope = slope_of(sigma, problem.squared)
        self.tube = self.slope * problem.epsilon
        self.upper = problem.upper
        self.scaled_alpha = part.scaled_alpha[places]
        self._multiplier = self.scaled_alpha.copy()
        # z is updated by the steps, never recomputed from scores, whose rounding error σ would multiply.
        self.z = self.slope * residual[places]
        self.z += self.slope / sigma * self._multiplier
        self.score_change = np.zeros(len(self.z))
        """X·direction."""
        self.piece = np.zeros(len(self.z), np.int8)
        """Which piece of the loss a row is on: odd if it is active."""
        self._beta_change = np.empty(len(self.z))

    def probe(self, step: float) -> tuple[float, float]:
        """How much the loss's slope along the direction has grown at `step`, and its curvature there."""

        def add(tile: slice) -> tuple[float, float]:
            return probe_rows(*self._rows(tile), step * self.slope, self.tube, self.upper)

        size = len(self.z)
        growth, curvature = zip(*tiled(self.features.threads, add, size, STATE_WORK * size / 2), strict=True)
        return sum(growth), self.slope * sum(curvature)

    def advance(self, step: float) -> tuple[Vector, int, float, float]:
        """Take the step. Returns the change of Xᵀβ, and the last three results of `advance_rows`."""

        def move(tile: slice) -> tuple[int, int, float, float]:
            state = self._multiplier[tile], self.piece[tile], self._beta_change[tile]
            return advance_rows(*self._rows(tile), *state, step * self.slope, self.tube, self.upper)

        size = len(self.z)
        tiles = tiled(self.features.threads, move, size, STATE_WORK * size)
        moved, crossed, distance, squares = zip(*tiles, strict=True)
        return self.features.combine(self._beta_change, sum(moved)), sum(crossed), sum(distance), sum(squares)

    def _rows(self, tile: slice) -> tuple[Vector, Vector, Vector, Vector, Array]:
        return self.z[tile], self.score_change[tile], self.scaled_alpha[tile], self.cost[tile], self.label[tile]


@inlined
def _alpha_at(z: float, label: int, tube: float, upper: float) -> float:
    shrunk = max(z - tube, 0.0) + min(z + tube, 0.0)
    return min(max(shrunk, 0.0 if label > 0 else -upper), 0.0 if label < 0 else upper)


@jit
def probe_rows(
    z: Vector,
    score_change: Vector,
    scaled_alpha: Vector,
    cost: Vector,
    label: Array,
    step: float,
    tube: float,
    upper: float,
) -> tuple[float, float]:
    growth = curvature = 0.0
    for row in range(len(z)):
        new = _alpha_at(z[row] - step * score_change[row], label[row], tube, upper)
        active = (new != 0) & (abs(new) < upper)
        growth += cost[row] * score_change[row] * (scaled_alpha[row] - new)
        curvature += cost[row] * score_change[row] * score_change[row] * active
    return growth, curvature


@jit
def advance_rows(
    z: Vector,
    score_change: Vector,
    scaled_alpha: Vector,
    cost: Vector,
    label: Array,
    multiplier: Vector,
    piece: Array,
    beta_change: Vector,
    step: float,
    tube: float,
    upper: float,
) -> tuple[int, int, float, float]:
    """Returns how many rows moved and how many changed piece, Σ cost·(alpha − multiplier)², and Σ cost·alpha²."""
    moved = crossed = 0
    distance = squares = 0.0
    for row in range(len(z)):
        z[row] -= step * score_change[row]
    for row in range(len(z)):
        new = _alpha_at(z[row], label[row], tube, upper)
        beta_change[row] = cost[row] * (new - scaled_alpha[row])
        moved += new != scaled_alpha[row]
        scaled_alpha[row] = new
    for row in range(len(z)):
        new = scaled_alpha[row]
        new_piece = np.int8(new > 0) + np.int8(new >= upper) - np.int8(new < 0) - np.int8(new <= -upper)
        crossed += int(new_piece != piece[row])
        piece[row] = new_piece
        distance += cost[row] * (new - multiplier[row]) * (new - multiplier[row])
        squares += cost[row] * new * new
    return moved, crossed, distance, squares


@jit
def mark_near(
    scaled_alpha: Vector,
    residual: Vector,
    earlier: Vector,
    label: Array,
    sigma: float,
    reach: float,
    tube: float,
    near: Array,
) -> None:
    """Mark the rows that may be active if residuals move `reach` times as far as they have since `earlier`."""
    usual_move = 0.0
    for row in range(len(residual)):
        usual_move += abs(residual[row] - earlier[row])
    usual_move /= len(residual)
    for row in range(len(residual)):
        alpha = scaled_alpha[row]
        z = alpha + sigma * residual[row]
        radius = sigma * reach * (usual_move + abs(residual[row] - earlier[row]))
        low = _alpha_at(z - radius, label[row], tube, 1.0)
        high = _alpha_at(z + radius, label[row], tube, 1.0)
        is_free = abs(alpha) * (1 - abs(alpha)) != 0
        near[row] = (low != alpha) | (high != alpha) | is_free
