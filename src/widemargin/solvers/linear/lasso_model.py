"""The inner problem of `lasso`: least squares on the rows that have slack, with an L1 penalty, over some columns.

Coordinate descent on the columns themselves is cheapest when they are sparse or very many. Otherwise, or when that
is slow, it runs on their Gram matrix, where Newton steps on the non-zero weights undo any correlation.
"""

from dataclasses import dataclass

import numpy as np

from widemargin.operators.feature_loops import Storage, row_add, row_dot
from widemargin.operators.features import Features
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import inlined, jit
from widemargin.solvers.linear.coordinate import BURST_WORK
from widemargin.solvers.linear.newton import WIDEST_FACTOR
from widemargin.solvers.linear.problem import LinearProblem, Search
from widemargin.solvers.linear.systems import cholesky, solve_factored

_REDUCTION = 0.05
_NARROW, _UNEVEN = 300, 1e4
_COLUMN_SWEEPS, _GRAM_ROUNDS, _PATIENCE = 300, 10, 300


@dataclass(frozen=True)
class Model:
    """The objective as it is near w, where the rows have `slack` and the loss falls fastest along `pull`."""

    features: Features
    problem: LinearProblem
    penalty: Vector
    w: Vector
    slack: Vector
    pull: Vector

    def minimise(self, columns: Indices, violation: float, search: Search) -> Vector:
        """Weights over `columns` that leave a small part of the `violation`."""
        features, places, wanted = self.features, np.flatnonzero(self.slack > 0), _REDUCTION * violation
        stiffness, entries = 2 * self.problem.cost[places], np.append(columns, features.width - 1)
        weights, penalty = self.w[entries], self.penalty[entries]
        solved, can_factor = False, len(columns) <= WIDEST_FACTOR
        if not can_factor or (features.is_sparse and features.width > _NARROW and len(places) and len(columns) > 20):
            roots = np.sqrt(stiffness)
            residual = np.append(roots * (self.problem.target * self.slack)[places], 0.0)
            by_column = features.scaled_columns(columns, places, roots)
            # A huge column's slope must be exact to many digits, which takes Newton's method.
            if can_factor and by_column.squared_norms.max(initial=0.0) > _UNEVEN * _middle(by_column.squared_norms):
                wanted = 0.0
            else:
                solved = _on_columns(by_column, features.constant * roots, residual, weights, penalty, wanted, search)
                # Sweeps over many sparse columns gain more for their cost than factors do, unless they have stalled.
                solved |= len(columns) > 2 * _NARROW and search.idle_rounds < 2 and search.iterations < _PATIENCE
        if not solved and can_factor:
            rows = features.restrict(places)
            if 2 * len(entries) < features.width:
                lower = np.tril(rows.select(columns).gram(stiffness))
            else:
                lower = np.tril(rows.gram(stiffness)[np.ix_(entries, entries)])
            hessian = lower + np.tril(lower, -1).T
            downhill = self.pull[entries] - hessian @ (weights - self.w[entries])
            _on_gram(hessian, downhill, weights, penalty, wanted * (len(entries) > _NARROW), search)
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
    search: Search,
) -> bool:
    sweeps = int(min(BURST_WORK / (1 + columns.size * columns.row_work), _COLUMN_SWEEPS)) + 1
    for _ in range(0, _COLUMN_SWEEPS, sweeps):
        state = columns.squared_norms, constant, residual, weights, penalty
        if _sweep_columns(columns.storage, *state, wanted, sweeps) or search.exhausted():
            return True
    return False


def _on_gram(hessian: Array, downhill: Vector, weights: Vector, penalty: Vector, wanted: float, search: Search) -> None:
    # Each weight that Newton's step brings to zero costs a new factor, so large models allow few, after more sweeps.
    size = len(weights)
    drops, sweeps = max(1, int(min(size, 1e8 / size**3))), min(10 + size // 10, int(4 * BURST_WORK / size**2))
    for _ in range(_GRAM_ROUNDS):
        if _sweep_gram(hessian, downhill, weights, penalty, wanted, sweeps):
            return
        for _ in range(drops):
            free = np.flatnonzero(((weights != 0) | (penalty == 0)) & (hessian.diagonal() > 0))
            if not len(free) or search.exhausted():
                return
            factor = cholesky(hessian[np.ix_(free, free)], 1.0, np.zeros(len(free)))
            step = solve_factored(factor, downhill[free] - (penalty * np.sign(weights))[free])
            to_zero = np.where((step * weights[free] < 0) & (penalty[free] > 0), -weights[free] / step, np.inf)
            first = int(to_zero.argmin())
            step *= min(to_zero[first], 1.0)
            weights[free] += step
            downhill -= step @ hessian[free]
            if not to_zero[first] <= 1:
                if np.all((np.abs(downhill) <= penalty * (1 + 1e-12)) | (weights != 0)):
                    return
                break
            weights[free[first]] = 0.0


@inlined
def _shrunk(weight: float, downhill: float, curvature: float, penalty: float) -> float:
    z = weight * curvature + downhill
    return (max(z - penalty, 0.0) + min(z + penalty, 0.0)) / curvature if curvature > 0 else weight * (penalty == 0)


@jit
def _sweep_gram(hessian: Array, downhill: Vector, weights: Vector, penalty: Vector, wanted: float, sweeps: int) -> bool:
    for _ in range(sweeps):
        violation = 0.0
        for column in range(len(weights)):
            new = _shrunk(weights[column], downhill[column], hessian[column, column], penalty[column])
            change, weights[column] = new - weights[column], new
            if change != 0:
                violation = max(violation, abs(change) * hessian[column, column])
                for other in range(len(weights)):
                    downhill[other] -= change * hessian[column, other]
        if violation <= wanted:
            return True
    return False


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
        new = _shrunk(weights[-1], downhill, square, penalty[-1])
        change, weights[-1] = new - weights[-1], new
        violation = abs(change) * square
        for row in range(len(constant)):
            residual[row] -= change * constant[row]
        for column in range(len(curvature)):
            new = _shrunk(weights[column], row_dot(storage, column, residual), curvature[column], penalty[column])
            change, weights[column] = new - weights[column], new
            if change != 0:
                violation = max(violation, abs(change) * curvature[column])
                row_add(storage, column, -change, residual)
        if violation <= wanted:
            return True
    return False
