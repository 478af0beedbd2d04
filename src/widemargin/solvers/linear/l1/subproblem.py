"""The inner problem of `lasso`: least squares on the rows that have slack, with an L1 penalty, over some columns.

Coordinate descent on the columns themselves is cheapest when they are sparse or very many. Otherwise, or when that
is slow, it runs on their Gram matrix, where Newton steps on the non-zero weights undo any correlation.
"""

from dataclasses import dataclass

import numpy as np

from widemargin.operators.features.loops import Storage, row_add, row_dot
from widemargin.operators.features.products import Features
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import jit
from widemargin.solvers.linear.l1.gram_descent import GRAM_ROUNDS, newton_on_gram, shrunk, sweep_gram
from widemargin.solvers.linear.l2.coordinate_descent import BURST_WORK
from widemargin.solvers.linear.l2.newton import WIDEST_FACTOR
from widemargin.solvers.linear.problem import LinearProblem, SolverState

REDUCTION = 0.05
NARROW, _UNEVEN = 300, 1e4
_COLUMN_SWEEPS, _PATIENCE = 300, 300


@dataclass(frozen=True)
class Model:
    """The objective as it is near w, where the rows have `slack` and the loss falls fastest along `pull`."""

    features: Features
    problem: LinearProblem
    penalty: Vector
    w: Vector
    slack: Vector
    pull: Vector

    def minimise(self, columns: Indices, violation: float, search: SolverState) -> Vector:
        """Weights over `columns` that leave a small part of the `violation`."""
        features, places, wanted = self.features, np.flatnonzero(self.slack > 0), REDUCTION * violation
        stiffness, entries = 2 * self.problem.cost[places], np.append(columns, features.width - 1)
        weights, penalty = self.w[entries], self.penalty[entries]
        solved, can_factor = False, len(columns) <= WIDEST_FACTOR
        if not can_factor or (features.is_sparse and features.width > NARROW and len(places) and len(columns) > 20):
            roots = np.sqrt(stiffness)
            residual = np.append(roots * (self.problem.target * self.slack)[places], 0.0)
            by_column = features.scaled_columns(columns, places, roots)
            # A huge column's slope must be exact to many digits, which takes Newton's method.
            if can_factor and by_column.squared_norms.max(initial=0.0) > _UNEVEN * _middle(by_column.squared_norms):
                wanted = 0.0
            else:
                solved = _on_columns(by_column, features.constant * roots, residual, weights, penalty, wanted, search)
                # Sweeps over many sparse columns gain more for their cost than factors do, unless they have stalled.
                solved |= len(columns) > 2 * NARROW and search.idle_rounds < 2 and search.iterations < _PATIENCE
        if not solved and can_factor:
            rows = features.restrict(places)
            if 2 * len(entries) < features.width:
                hessian = rows.select(columns).gram(stiffness)
            else:
                hessian = rows.gram(stiffness)[np.ix_(entries, entries)]
            if search.exhausted():
                return self.w.copy()
            _mirror(hessian)
            downhill = self.pull[entries] - hessian @ (weights - self.w[entries])
            on_gram(hessian, downhill, weights, penalty, wanted * (len(entries) > NARROW), search)
        target = np.zeros(features.width)
        target[entries] = weights
        return target


def _middle(values: Vector) -> float:
    return float(np.median(values[values > 0])) if values.any() else 0.0


def _on_columns(
    columns: Features,
    constant: Vector,
    residual: Vector,
    weights: Vector,
    penalty: Vector,
    wanted: float,
    search: SolverState,
) -> bool:
    sweeps = int(min(BURST_WORK / (1 + columns.size * columns.row_work), _COLUMN_SWEEPS)) + 1
    for _ in range(0, _COLUMN_SWEEPS, sweeps):
        state = columns.squared_norms, constant, residual, weights, penalty
        if _sweep_columns(columns.storage, *state, wanted, sweeps) or search.exhausted():
            return True
    return False


def on_gram(
    hessian: Array, downhill: Vector, weights: Vector, penalty: Vector, wanted: float, search: SolverState
) -> None:
    for _ in range(GRAM_ROUNDS):
        if sweep_gram(hessian, downhill, weights, penalty, wanted) or search.exhausted():
            return
        if newton_on_gram(hessian, downhill, weights, penalty) or search.exhausted():
            return


@jit
def _mirror(lower: Array) -> None:
    for row in range(len(lower)):
        for column in range(row):
            lower[column, row] = lower[row, column]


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
        downhill, square = 0.0, 0.0
        for row in range(len(constant)):
            downhill += constant[row] * residual[row]
            square += constant[row] * constant[row]
        new = shrunk(weights[-1], downhill, square, penalty[-1])
        change, weights[-1] = new - weights[-1], new
        violation = abs(change) * square
        for row in range(len(constant)):
            residual[row] -= change * constant[row]
        for column in range(len(curvature)):
            new = shrunk(weights[column], row_dot(storage, column, residual), curvature[column], penalty[column])
            change, weights[column] = new - weights[column], new
            if change != 0:
                violation = max(violation, abs(change) * curvature[column])
                row_add(storage, column, -change, residual)
        if violation <= wanted:
            return True
    return False
