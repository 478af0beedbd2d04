"""Two ways to solve Newton's system (R + σ·BᵀCB)·direction = −gradient, for the band's rows B and their costs C."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from widemargin.operators.features.loops import Storage, add_outer
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import jit
from widemargin.runtime.lapack import factorise
from widemargin.solvers.linear.l2.subproblem import Subproblem
from widemargin.solvers.linear.problem import SolverState

_JITTER = 1e-14
DAMPING = 1e-3
# Rows that leave the band are subtracted. Start afresh once the rounding error of that could reach 1e-10.
_LARGEST_CANCELLATION = 1e5
_CG_REDUCTION, _CG_STEPS = 0.03, 500


@jit
def cholesky(matrix: Array, scale: float, diagonal: Vector) -> Array:
    """A factor of scale·matrix + diag(diagonal) from the lower triangle, with as little jitter as rounding allows."""
    jitter, factor = _JITTER, np.empty((len(matrix), len(matrix)))
    while True:
        for row in range(len(matrix)):
            for column in range(row):
                factor[row, column] = scale * matrix[row, column]
            factor[row, row] = (scale * matrix[row, row] + diagonal[row]) * (1 + jitter)
        if factorise(factor) or jitter > 1:  # Only overflow fails that far, and the caller sees it in the direction.
            return factor
        jitter *= 100


def solve_factored(factor: Array, right: Vector) -> Vector:
    solution: Vector = lapack.dpotrs(factor.T, right, lower=False)[0]
    return solution


def conjugate_gradients(apply: Callable[[Array], Array], right: Array, diagonal: Array, search: SolverState) -> Array:
    """Solve roughly, preconditioned by the diagonal."""
    solution, residual = np.zeros_like(right), right.copy()
    direction = residual / diagonal
    size = first = np.vdot(residual, direction)
    for _ in range(_CG_STEPS):
        if not size > _CG_REDUCTION**2 * first or search.exhausted():
            break
        image = apply(direction)
        step = size / np.vdot(direction, image)
        solution += step * direction
        residual -= step * image
        scaled = residual / diagonal
        size, last = np.vdot(residual, scaled), size
        direction = scaled + size / last * direction
    return solution


def damped(rows: Subproblem, band_size: int) -> Vector:
    """The penalty's diagonal. With an empty band nothing else holds a free intercept."""
    diagonal = rows.duals.penalty
    if not band_size and not diagonal[-1]:
        diagonal = np.append(diagonal[:-1], DAMPING * rows.sigma * rows.cost.mean())
    return diagonal


class Factored:
    """Keeps BᵀCB up to date as rows enter and leave the band, through all rounds."""

    def __init__(self, size: int, width: int) -> None:
        self.gram, self._peak = np.zeros((width, width)), np.zeros(width)
        self._counted = np.zeros(size, np.int8)
        self._rows: Subproblem | None = None
        self._band = self._counted
        self._factor = self.gram

    def solve(self, rows: Subproblem, right: Vector, search: SolverState) -> Vector:
        if (diagonal := self.update(rows)) is not None:
            self._factor = cholesky(self.gram, rows.sigma, diagonal)
        return solve_factored(self._factor, right)

    def update(self, rows: Subproblem) -> Vector | None:
        """Bring `gram` up to date. If the system has changed, returns the penalty's diagonal."""
        band, fresh = rows.regime & 1, rows is not self._rows
        if fresh:
            self._enter(rows)
        change = band - self._band
        changed = np.count_nonzero(change)
        if changed or fresh:
            band_size = int(np.count_nonzero(band))
            diagonal = damped(rows, band_size)
            if 0 < changed < band_size:
                self.gram += rows.features.gram(rows.cost * change)
            now = self.gram.diagonal()
            np.maximum(self._peak, now, out=self._peak)
            if changed >= band_size or (self._peak > _LARGEST_CANCELLATION * (now + diagonal / rows.sigma)).any():
                self.gram = rows.features.gram(rows.cost * band)
                self._peak = self.gram.diagonal().copy()
            self._band = band
            return diagonal
        return None

    def _enter(self, rows: Subproblem) -> None:
        """Carry the record of which rows are counted over to a new round's rows."""
        last = self._rows
        if last is not None:
            self._counted[slice(None) if last.places is None else last.places] = self._band
        self._rows, self._band = rows, self._counted if rows.places is None else self._counted[rows.places]
        if np.count_nonzero(self._band) != np.count_nonzero(self._counted):
            left_behind = self._counted.copy()
            left_behind[rows.places] = 0
            self.gram -= rows.duals.features.gram(rows.duals.problem.cost * left_behind)
            self._counted -= left_behind


@jit
def track_band(
    storage: Storage,
    rows: Indices,
    cost: Vector,
    regime: Array,
    counted: Array,
    change: Vector,
    gram: Array,
    peak: Vector,
    block: Array,
    diagonal: Vector,
    sigma: float,
) -> int:
    """`Factored.update` for compiled callers. `change` and `block` are scratch. Returns the size of the band."""
    changed, band_size = 0, 0
    for place in range(len(rows)):
        now = regime[place] & 1
        change[place] = cost[place] * (now - counted[place])
        changed, band_size, counted[place] = changed + (now != counted[place]), band_size + now, now
    afresh = changed >= band_size
    if changed and not afresh:
        add_outer(storage, rows, change, block, gram)
    for column in range(len(gram)):
        peak[column] = max(peak[column], gram[column, column])
        afresh |= peak[column] > _LARGEST_CANCELLATION * (gram[column, column] + diagonal[column] / sigma)
    if afresh:
        for place in range(len(rows)):
            change[place] = cost[place] * counted[place]
        for column in range(len(gram)):
            for other in range(column + 1):
                gram[column, other] = 0.0
        add_outer(storage, rows, change, block, gram)
        for column in range(len(gram)):
            peak[column] = gram[column, column]
    return band_size


class Band:
    """σ·BᵀCB, never formed."""

    def __init__(self, rows: Subproblem) -> None:
        places = np.flatnonzero(rows.regime & 1)
        self._features, self._weights = rows.features.restrict(places), rows.sigma * rows.cost[places]
        self.size = len(places)

    def diagonal(self) -> Vector:
        return self._features.squares(self._weights)[1]

    def times(self, v: Vector) -> Vector:
        return self._features.combine(self._weights * self._features.scores(v))


class Iterative:
    """Conjugate gradients, for more columns than a factor can take."""

    def __init__(self, band: type[Band] = Band) -> None:
        self._band = band

    def solve(self, rows: Subproblem, right: Vector, search: SolverState) -> Vector:
        band = self._band(rows)
        penalty = damped(rows, band.size)
        # With fewer rows than columns most eigenvalues are exactly 1, and full scaling would spread them out.
        diagonal = band.diagonal()
        diagonal[:-1] = 1 + diagonal[:-1] / (1 + 10 * rows.sigma * rows.cost.mean() * len(right) / max(band.size, 1))
        diagonal[-1] += penalty[-1]
        return conjugate_gradients(lambda v: penalty * v + band.times(v), right, diagonal, search)
