"""The inner problem of `proximal_newton`: least squares on the active rows, with an L1 penalty, over some columns.

Coordinate descent on the columns themselves is cheapest when they are sparse or very many. Otherwise, or when that
is slow, it runs on their Gram matrix, where Newton steps on the non-zero weights undo any correlation.
"""

from dataclasses import dataclass

import numpy as np

from widemargin.operators.features.gram import mirror
from widemargin.operators.features.loops import Storage, row_add, row_dot
from widemargin.operators.parts import Parts
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import jit
from widemargin.solvers.linear.l1.gram_descent import GRAM_ROUNDS, newton_on_gram, soft_threshold, sweep_gram
from widemargin.solvers.linear.l1.part import L1Part
from widemargin.solvers.linear.state import WORK_BETWEEN_CHECKS, SolverState

# The share of the violation that a solve may leave. On up to `_FEW_COLUMNS` it is cheap enough to leave none.
_REDUCTION = 0.05
_FEW_COLUMNS = 300
# A column is huge if its squared norm is this many times the median.
_HUGE_COLUMN = 1e4
_MOST_SWEEPS = 300
_MOST_STEPS_BY_SWEEPS_ALONE = 300


@dataclass(frozen=True)
class QuadraticModel:
    """The objective as it is near w, where the loss has that negative gradient."""

    parts: Parts[L1Part]
    penalty: Vector
    w: Vector
    negative_gradient: Vector
    widest_factor: int

    def minimise(self, columns: Indices, violations: Vector, state: SolverState) -> Vector:
        """w with the weights of `columns` changed, so as to leave a small part of the largest violation."""
        local, widest = self.parts.local, self.widest_factor
        if local is None and len(columns) > widest:
            # A cluster has only the Gram matrix. The other columns have their turn in a later step.
            columns = np.sort(columns[np.argpartition(violations[columns], -widest)[-widest:]])
        entries = np.append(columns, len(self.w) - 1)
        weights, penalty = self.w[entries], self.penalty[entries]
        wanted = _REDUCTION * float(violations.max())
        needs_gram = can_factor = len(columns) <= widest
        if local is not None and (not can_factor or _suits_sweeps(local, columns)):
            least_squares = _LeastSquares(local, columns)
            if can_factor and least_squares.has_huge_column():
                wanted = 0.0  # Its slope must be exact to many digits, which takes Newton's method.
            else:
                solved = least_squares.sweep(weights, penalty, wanted, state)
                # Sweeps over many sparse columns gain more for their cost than factors do, unless they have stalled.
                gaining = state.idle_checks < 2 and state.iterations < _MOST_STEPS_BY_SWEEPS_ALONE
                needs_gram = can_factor and not solved and not (len(columns) > 2 * _FEW_COLUMNS and gaining)
        target = self.w.copy()
        if needs_gram:
            hessian = self.parts.sum(L1Part.hessian, columns).matrix
            if state.exhausted():
                return target
            mirror(hessian)
            negative_gradient = self.negative_gradient[entries] - hessian @ (weights - self.w[entries])
            if len(entries) <= _FEW_COLUMNS:
                wanted = 0.0
            _on_gram(hessian, negative_gradient, weights, penalty, wanted, state)
        target[entries] = weights
        return target


def _suits_sweeps(part: L1Part, columns: Indices) -> bool:
    features = part.features
    return features.is_sparse and features.width > _FEW_COLUMNS and len(columns) > 20 and bool((part.slack > 0).any())


class _LeastSquares:
    """The model's loss as ½‖residual‖², with a copy of the active rows that is stored by column."""

    def __init__(self, part: L1Part, columns: Indices) -> None:
        places = np.flatnonzero(part.slack > 0)
        roots = np.sqrt(2 * part.problem.cost[places])
        self._residual = np.append(roots * (part.problem.target * part.slack)[places], 0.0)
        self._columns = part.features.scaled_columns(columns, places, roots)
        self._constant = part.features.constant * roots

    def has_huge_column(self) -> bool:
        squares = self._columns.squared_norms
        return bool(squares.any() and squares.max() > _HUGE_COLUMN * np.median(squares[squares > 0]))

    def sweep(self, weights: Vector, penalty: Vector, wanted: float, state: SolverState) -> bool:
        """Change `weights` in place. Returns whether there is no more to do."""
        columns = self._columns
        sweeps = int(min(WORK_BETWEEN_CHECKS / (1 + columns.size * columns.row_work), _MOST_SWEEPS)) + 1
        data = columns.storage, columns.squared_norms, self._constant
        for _ in range(0, _MOST_SWEEPS, sweeps):
            if _sweep_columns(*data, self._residual, weights, penalty, wanted, sweeps) or state.exhausted():
                return True
        return False


def _on_gram(
    hessian: Array, negative_gradient: Vector, weights: Vector, penalty: Vector, wanted: float, state: SolverState
) -> None:
    for _ in range(GRAM_ROUNDS):
        if sweep_gram(hessian, negative_gradient, weights, penalty, wanted) or state.exhausted():
            return
        if newton_on_gram(hessian, negative_gradient, weights, penalty) or state.exhausted():
            return


@jit
def _sweep_columns(
    storage: Storage,
    curvature: Vector,
    constant: Vector,
    residual: Vector,
    weights: Vector,
    penalty: Vector,
    wanted: float,
    sweeps: int,
) -> bool:
    for _ in range(sweeps):
        product = square = 0.0
        for row in range(len(constant)):
            product += constant[row] * residual[row]
            square += constant[row] * constant[row]
        new = soft_threshold(weights[-1], product, square, penalty[-1])
        change = new - weights[-1]
        weights[-1] = new
        violation = abs(change) * square
        for row in range(len(constant)):
            residual[row] -= change * constant[row]
        for column in range(len(curvature)):
            product = row_dot(storage, column, residual)
            new = soft_threshold(weights[column], product, curvature[column], penalty[column])
            change = new - weights[column]
            weights[column] = new
            if change != 0:
                violation = max(violation, abs(change) * curvature[column])
                row_add(storage, column, -change, residual)
        if violation <= wanted:
            return True
    return False
