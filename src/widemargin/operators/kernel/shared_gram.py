"""The kernel values that the problems on one class pair's rows share, under the one budget `cache_size`.

- Each thread's latest block of whole classes is kept, so that a pair's folds find the block of its fit.
- Each pair has a row cache for as long as it is worked on: through its fit, its path and its folds.

What is kept where depends on sizes alone, or else changes no value, so results do not follow the thread count.
"""

import math
import threading
from functools import cached_property

import numpy as np

from widemargin.operators.blocks import COSTLY, block_bytes
from widemargin.operators.kernel.cache import CachedKernel
from widemargin.operators.kernel.computed import ComputedKernel
from widemargin.operators.protocol import Kernel
from widemargin.runtime.arrays import Array, Indices
from widemargin.runtime.sizes import LEAST_SHARED_WORK


def shared(kernel: Kernel, rows: int, budget: int) -> Kernel:
    """`kernel` with a store, if the values of its `rows` are computed on the host."""
    if not isinstance(kernel, ComputedKernel) or rows**2 * kernel.cost < LEAST_SHARED_WORK:
        return kernel
    return SharedGram(kernel, budget, _Latest())


def for_pair(kernel: Kernel, rows: Indices) -> Kernel:
    """The operator for the problems on these rows."""
    return kernel.for_pair(rows) if isinstance(kernel, SharedGram) else kernel


def serves_one_thread(kernel: Kernel) -> bool:
    """Whether a pair's operator holds a row cache, which only one thread at a time may use."""
    return isinstance(kernel, CachedKernel)


def pairs_at_once(kernel: Kernel, rows: int) -> float:
    """How many pairs of this many rows the budget has caches for."""
    if isinstance(kernel, SharedGram) and (size := kernel.cache_bytes(rows)):
        return kernel.budget // size
    return math.inf


class _Latest(threading.local):
    """The pair that this thread last began, and its block once that has been asked for."""

    rows: Indices = np.empty(0, np.int64)
    block: Array | None = None


class SharedGram(ComputedKernel):
    """The ordinary operator, except that it keeps the block of a whole pair. Threads share it."""

    def __init__(self, source: ComputedKernel, budget: int, latest: _Latest) -> None:
        super().__init__(source.data, source.threads, source.dtype)
        self.budget, self._source, self._latest = budget, source, latest

    def cache_bytes(self, rows: int) -> int:
        """Each cache has the size that it would have alone, so results do not depend on how many run at once."""
        return min(self.budget, block_bytes(rows, rows, self.dtype)) if self.data.cost >= COSTLY else 0

    def for_pair(self, rows: Indices) -> Kernel:
        self._latest.rows, self._latest.block = rows, None
        return CachedKernel(self, rows, size) if (size := self.cache_bytes(len(rows))) else self

    def in_float64(self) -> ComputedKernel:
        return self if self.dtype == np.float64 else self._in_float64

    def block(self, rows: Indices) -> Array:
        latest = self._latest
        if not np.array_equal(rows, latest.rows):
            return super().block(rows)
        if latest.block is not None and latest.block.dtype == self.dtype:
            return latest.block
        latest.block = None  # First, so that the next block can have its memory.
        block = super().block(rows)
        if (block.nbytes + self.cache_bytes(len(rows))) * self.threads.count <= self.budget:
            latest.block = block
        return block

    @cached_property
    def _in_float64(self) -> "SharedGram":
        return SharedGram(self._source.in_float64(), self.budget, self._latest)
