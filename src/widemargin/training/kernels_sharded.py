"""What a kernel fit must know of all the rows before it starts, gathered from the shards as sums and hashes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from widemargin.operators.cluster.rows import ShardedRows
from widemargin.operators.cluster.shard import Shard
from widemargin.runtime.arrays import Array, Matrix, Vector
from widemargin.training.duplicates import RowHashes


def hashes_of(X: ShardedRows) -> RowHashes:
    """Every row counts as distinct. The hashes also show whether the rows come back the same after a lost worker."""
    hashes = X.surviving(lambda: X.collect(_hashes))

    def verify() -> None:
        if not np.array_equal(X.collect(_hashes), hashes):
            raise RuntimeError(
                "A worker was lost, and computing X again gave other rows or another order, as a shuffle or an "
                "unseeded sample does. Write X to files and fit on those."
            )

    X.verify = verify
    return RowHashes(np.arange(len(X)), hashes)


def pooled(X: ShardedRows, moments: Callable[[Matrix, Vector], tuple[Any, Any]], shares: Vector) -> tuple[Any, Any]:
    """The mean and variance over all rows, where `moments` gives them for some rows with shares that sum to 1."""
    answers = X.surviving(lambda: X.ask([[(_moments, (moments, part))] for part in X.split(shares)]))
    totals, means, variances = map(np.array, zip(*filter(None, answers), strict=True))
    apart = means - means[0]  # Equal means then add no variance at all.
    return totals @ means, totals @ (variances + (apart - totals @ apart) ** 2)


def _moments(shard: Shard, moments: Callable[[Matrix, Vector], tuple[Any, Any]], shares: Vector) -> Any:
    return (total, *moments(shard.X, shares / total)) if (total := float(shares.sum())) else None


def _hashes(shard: Shard) -> Array:
    return RowHashes.of(shard.X, shard.threads).hashes
