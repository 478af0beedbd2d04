"""Rows on a cluster. What a fit must know of them all is gathered from the shards as sums and hashes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from widemargin.model.kernel_choice import KernelChoice
from widemargin.operators.cluster.kernel import ShardedKernel
from widemargin.operators.cluster.rows import ShardedRows
from widemargin.operators.cluster.shard import Shard
from widemargin.operators.protocol import Kernel
from widemargin.runtime.arrays import Array, Indices, Matrix, Vector
from widemargin.runtime.threads import Threads
from widemargin.training.data import statistics
from widemargin.training.duplicates import RowHashes


@dataclass(frozen=True)
class ShardedData:
    X: ShardedRows
    is_local = False

    @property
    def is_sparse(self) -> bool:
        return self.X.is_sparse

    @property
    def batch(self) -> int:
        return self.X.batch

    def take(self, rows: Indices) -> Matrix:
        return self.X[rows]

    def moments(self, of: statistics.Moments, shares: Vector) -> tuple[Any, Any]:
        X = self.X
        answers = X.retrying(lambda: X.ask([[(_moments, (of, part))] for part in X.split(shares)]))
        totals, means, variances = map(np.array, zip(*filter(None, answers), strict=True))
        apart = means - means[0]  # Equal means then add no variance at all.
        return totals @ means, totals @ (variances + (apart - totals @ apart) ** 2)

    def hashes(self, threads: Threads) -> RowHashes:
        """Every row counts as distinct. The hashes also show whether the same rows come back after a lost worker."""
        X = self.X
        hashes = X.retrying(lambda: X.collect(_hashes))

        def verify() -> None:
            if not np.array_equal(X.collect(_hashes), hashes):
                raise RuntimeError(
                    "A worker was lost, and computing X again gave other rows or another order, as a shuffle or an "
                    "unseeded sample does. Write X to files and fit on those."
                )

        X.verify = verify
        return RowHashes(np.arange(len(X)), hashes)

    def projections(self) -> Vector:
        return self.X.retrying(lambda: self.X.collect(_projections))

    def kernel(self, choice: KernelChoice, threads: Threads, cache_bytes: int, centred: bool) -> Kernel:
        return ShardedKernel.of(self.X, choice.function(), threads, centred)


def _moments(shard: Shard, of: statistics.Moments, shares: Vector) -> Any:
    total = float(shares.sum())
    return (total, *of(shard.X, shares / total)) if total else None


def _hashes(shard: Shard) -> Array:
    return RowHashes.of(shard.X, shard.threads).hashes


def _projections(shard: Shard) -> Vector:
    return statistics.projections(shard.X)
