"""The inner problem of `proximal_newton`: least squares on the active rows, with an L1 penalty, over some columns.

Coordinate descent on the columns themselves is cheapest when they are sparse or very many. Otherwise, or when that
is slow, it runs on their Gram matrix, where Newton steps on the non-zero weights undo any correlation.
"""

import math
from dataclasses import dataclass

import numpy as np

from widemargin.operators.features.gram import mirror
from widemargin.operators.features.loops import Storage, copy_into, row_add, row_dot
from widemargin.operators.parts import Parts
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import inlined, jit
from widemargin.solvers.linear.l1.gram_descent import GRAM_ROUNDS, newton_on_gram, soft_threshold, sweep_gram
from widemargin.solvers.linear.l1.part import L1Part
from widemargin.solvers.linear.state import WORK_BETWEEN_CHECKS, SolverState

# The share of the violation that a solve may leave. On up to `_FEW_COLUMNS` it is cheap enough to leave none.
_REDUCTION = 0.05
_FEW_COLUMNS = 300
# A column is huge if its squared norm is this many times the median.
_HUGE_COLUMN = 1e4
_ROWS_AN_ACTIVE_ONE = 1.3
# The limit on sweeps follows the cost of the factor that would take over from them.
_SWEEPS_A_COLUMN, _LEAST_SWEEPS, _MOST_SWEEPS = 4, 300, 5000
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
    """The loss as ½‖residual‖², with a copy of the rows that are active or nearly so, which is stored by column.

    A row's residual is its scaled slack plus its room: how far it lies beyond the margin, which is a variable too. So
    rows can enter and leave, and a step seldom has to be cut back.
    """

    def __init__(self, part: L1Part, columns: Indices) -> None:
        count = min(int(_ROWS_AN_ACTIVE_ONE * np.count_nonzero(part.slack > 0)), len(part.slack))
        places = np.sort(np.argpartition(part.slack, -count)[-count:])
        roots, signs = np.sqrt(2 * part.problem.cost[places]), part.problem.target[places]
        slack = np.append(roots * part.slack[places], 0.0)
        self._residual, self._room = np.maximum(slack, 0.0), np.maximum(-slack, 0.0)
        self._columns = part.features.scaled_columns(columns, places, signs * roots)
        self._constant = part.features.constant * signs * roots

    def has_huge_column(self) -> bool:
        squares = self._columns.squared_norms
        return bool(squares.any() and squares.max() > _HUGE_COLUMN * np.median(squares[squares > 0]))

    def sweep(self, weights: Vector, penalty: Vector, wanted: float, state: SolverState) -> bool:
        """Change `weights` in place. Returns whether there is no more to do."""
        columns = self._columns
        most = min(max(_SWEEPS_A_COLUMN * columns.size, _LEAST_SWEEPS), _MOST_SWEEPS)
        # Each call starts without momentum, so the calls are as long as Ctrl-C allows.
        sweeps = int(min(8 * WORK_BETWEEN_CHECKS / (1 + columns.size * columns.row_work), most)) + 1
        data = columns.storage, columns.squared_norms, self._constant
        for _ in range(0, most, sweeps):
            if _sweep_columns(*data, self._residual, self._room, weights, penalty, wanted, sweeps) or state.exhausted():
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
    room: Vector,
    weights: Vector,
    penalty: Vector,
    wanted: float,
    sweeps: int,
) -> bool:
    """Sweeps with momentum, which is dropped whenever it raises the objective. Returns whether `wanted` was reached."""
    earlier_weights, earlier_residual, earlier_room = weights.copy(), residual.copy(), room.copy()
    lowest, run = math.inf, 0
    for _ in range(sweeps):
        _push_on(weights, earlier_weights, run / (run + 3))
        _push_on(residual, earlier_residual, run / (run + 3))
        _push_on(room, earlier_room, run / (run + 3))
        violation = _sweep_once(storage, curvature, constant, residual, weights, penalty)
        objective = 0.0
        for row in range(len(residual)):
            slack = residual[row] - room[row]
            residual[row], room[row] = max(slack, 0.0), max(-slack, 0.0)
            objective += residual[row] * residual[row] / 2
        for column in range(len(weights)):
            objective += penalty[column] * abs(weights[column])
        if run and not objective <= lowest:
            copy_into(earlier_weights, weights)
            copy_into(earlier_residual, residual)
            copy_into(earlier_room, room)
            run = 0
        elif violation <= wanted:
            return True
        else:
            lowest, run = objective, run + 1
    return False


@inlined
def _push_on(now: Vector, earlier: Vector, share: float) -> None:
    """Go on by that share of the last move."""
    for place in range(len(now)):
        now[place], earlier[place] = now[place] + share * (now[place] - earlier[place]), now[place]


@inlined
def _sweep_once(
    storage: Storage, curvature: Vector, constant: Vector, residual: Vector, weights: Vector, penalty: Vector
) -> float:
    """Returns the largest violation that it met."""
    product = square = 0.0
    for row in range(len(constant)):
        product += constant[row] * residual[row]
        square += constant[row] * constant[row]
    new = soft_threshold(weights[-1], product, square, penalty[-1])
    change = new - weights[-1]
    weights[-1] = new
    violation: float = abs(change) * square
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
    return violation
