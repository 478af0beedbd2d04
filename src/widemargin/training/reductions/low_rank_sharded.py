"""The route of `low_rank` on a cluster, where the factor stays with the rows.

The driver picks pivots among a few rows. With L the Cholesky factor of their Gram matrix, a row's features are
L⁻¹·K[pivots, row]. Rows that these fit badly join the next choice, until there are none.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack, solve_triangular

from widemargin.operators.cluster.kernel import ShardedKernel, on_rows
from widemargin.operators.cluster.rows import ShardedRows
from widemargin.operators.cluster.shard import Shard
from widemargin.operators.features.storage import prepare
from widemargin.operators.kernel.prepared import Prepared
from widemargin.operators.parts import total
from widemargin.runtime.arrays import Array, Indices, Matrix, Vector
from widemargin.solvers.kernel.problem import Problem, Settings
from widemargin.solvers.linear.problem import LinearProblem
from widemargin.solvers.linear.summary import Summary
from widemargin.training.linear import new_state, target_level
from widemargin.training.linear_sharded import hold, solve_on_shards
from widemargin.training.reductions.low_rank import (
    LARGEST_FACTOR,
    LARGEST_RANK,
    NOISE,
    SAMPLE_RANK,
    SAMPLE_ROWS,
)
from widemargin.training.reductions.primal import as_linear
from widemargin.training.task import BinaryTask

_CHOICES = 8
_FLOAT64 = np.dtype(np.float64)


@dataclass(frozen=True)
class _Basis:
    data: Prepared
    pivots: Matrix
    lower: Array

    def features(self, shard: Shard, places: Indices) -> Array:
        """A row for each of `places`."""
        own, pivots = (on_rows(self.data, X, shard.threads, _FLOAT64) for X in (shard.X, self.pivots))
        panels, values = own.panels(places), np.empty((len(places), len(self.lower)))
        for pivot in range(len(self.lower)):
            values[:, pivot] = pivots.sums(panels, pivots.batches(np.array([pivot]), np.ones(1)), 1)[0]
        solved = solve_triangular(self.lower, values.T, lower=True, overwrite_b=True, check_finite=False)
        return np.ascontiguousarray(solved.T)


def solve(task: BinaryTask, problem: Problem, settings: Settings, error: float) -> tuple[Vector, int] | None:
    """β on features whose products are within about `error` of the kernel, and the steps taken. None if many."""
    X: ShardedRows = task.data.X
    if not task.kernel.positive_definite or (basis := X.retrying(lambda: _basis(task, error))) is None:
        return None
    linear, tolerance = as_linear(problem, settings)
    if linear.free_intercept and linear.is_regression:
        linear = replace(linear, target=linear.target - target_level(linear.target, linear.epsilon))

    def attempt() -> tuple[Vector, int]:
        located = X.locate(task.rows)
        summary = total(X.ask([[(_pose, (basis, places, linear.take(positions)))] for positions, places in located]))
        state = new_state(summary, tolerance, settings.max_iter, task.job.part(0.0))
        solve_on_shards(X, summary, state, task.data.thresholds, None)
        scaled_alpha = np.empty(len(task.rows))
        for (positions, _), part in zip(located, X.ask_all(_give_up_alpha), strict=True):
            scaled_alpha[positions] = part
        beta = np.resize(linear.cost * scaled_alpha, len(problem.rows))
        return np.clip(beta, problem.lower, problem.upper), state.iterations

    with np.errstate(all="ignore"):
        return X.retrying(attempt)


def _basis(task: BinaryTask, error: float) -> _Basis | None:
    X, rows, kernel = task.data.X, task.rows, task.kernel.in_float64()
    assert isinstance(kernel, ShardedKernel)
    pool, most = _spaced(rows), SAMPLE_RANK
    for _ in range(_CHOICES):
        gram = kernel.block(pool)[:, : len(pool)]
        enough = max(error, 10 * NOISE * gram.diagonal().max())
        factor, order, rank, _ = lapack.dpstrf(gram, tol=enough, lower=True)
        if not 0 < rank <= min(most, LARGEST_FACTOR * X.shard_count / len(rows)) or task.job.out_of_time():
            return None
        pivots = pool[order[:rank] - 1]
        basis = _Basis(kernel.data, X[pivots], np.tril(factor[:rank, :rank]))
        left, located = np.zeros(len(rows)), X.locate(rows)
        answers = X.ask([[(_left_over, (basis, places))] for _, places in located])
        for (positions, _), part in zip(located, answers, strict=True):
            left[positions] = part
        if not len(poor := np.flatnonzero(left > 4 * enough)):
            break
        pool, most = np.union1d(pivots, rows[_spaced(poor[np.argsort(-left[poor])])]), LARGEST_RANK
    return basis  # Even a rough one leaves the kernel solver little to do.


def _spaced(rows: Indices) -> Indices:
    count = min(len(rows), SAMPLE_ROWS)
    return rows[np.arange(count) * len(rows) // count]


def _left_over(shard: Shard, basis: _Basis, places: Indices) -> Vector:
    """The part of each row's K(x, x) that its features miss."""
    if not len(places):
        return np.empty(0)
    features, whole = (
        basis.features(shard, places),
        on_rows(basis.data, shard.X, shard.threads).diagonal(places),
    )
    return whole - np.vecdot(features, features)  # type: ignore[no-any-return]


def _pose(shard: Shard, basis: _Basis, places: Indices, problem: LinearProblem) -> Summary | None:
    shard.parts = []
    if not len(places):
        return None
    features = prepare(basis.features(shard, places), shard.threads, float(problem.free_intercept), False)
    return hold(shard, [features], problem)


def _give_up_alpha(shard: Shard) -> Vector:
    parts, shard.parts = shard.parts, []
    return parts[0].scaled_alpha if parts else np.empty(0)
