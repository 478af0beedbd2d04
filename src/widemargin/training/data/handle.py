"""What a kernel fit asks of its rows, wherever they are."""

from typing import Any, Protocol

from widemargin.model.kernel_choice import KernelChoice
from widemargin.operators.cluster.rows import ShardedRows
from widemargin.operators.protocol import Kernel
from widemargin.runtime.arrays import Indices, Vector
from widemargin.runtime.threads import Threads
from widemargin.training.data.local import LocalData
from widemargin.training.data.sharded import ShardedData
from widemargin.training.data.statistics import Moments
from widemargin.training.duplicates import RowHashes


class DataHandle(Protocol):
    """For a precomputed or callable kernel there are no features, and only `take` and `kernel` apply."""

    @property
    def X(self) -> Any: ...

    @property
    def is_local(self) -> bool: ...

    @property
    def is_sparse(self) -> bool: ...

    @property
    def batch(self) -> int:
        """How many rows may be taken at a time."""

    def take(self, rows: Indices) -> Any: ...

    def moments(self, of: Moments, shares: Vector) -> tuple[Any, Any]:
        """The mean and variance that `of` would give for all the rows."""

    def hashes(self, threads: Threads) -> RowHashes: ...

    def projections(self) -> Vector:
        """What `statistics.projections` would give for all the rows."""

    def kernel(self, choice: KernelChoice, threads: Threads, cache_bytes: int, centred: bool) -> Kernel:
        """The operator. `centred` allows a linear kernel to move the origin, which changes only the intercept."""


def handle_of(X: Any) -> DataHandle:
    return ShardedData(X) if isinstance(X, ShardedRows) else LocalData(X)
