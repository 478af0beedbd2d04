"""What a kernel fit must know of all the rows before it starts, gathered from the shards as sums and hashes."""

import numpy as np

from widemargin.operators.cluster.rows import ShardedRows
from widemargin.operators.cluster.shard import Shard
from widemargin.runtime.arrays import Array
from widemargin.training.rows import Contents


def contents_of(X: ShardedRows) -> Contents:
    """Every row counts as distinct. The hashes also show whether the rows come back the same after a lost worker."""
    hashes = X.surviving(lambda: X.collect(_hashes))

    def verify() -> None:
        if not np.array_equal(X.collect(_hashes), hashes):
            raise RuntimeError(
                "A worker was lost, and computing X again gave other rows or another order, as a shuffle or an "
                "unseeded sample does. Write X to files and fit on those."
            )

    X.verify = verify
    return Contents(np.arange(len(X)), hashes)


def _hashes(shard: Shard) -> Array:
    return Contents.of(shard.X, shard.threads).hashes
