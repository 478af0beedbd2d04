"""Keep kernel columns in memory, where one costs much more to compute than to read."""

import itertools

import numpy as np

from widemargin.operators.blocks import combine, gather, padded
from widemargin.operators.kernel.computed import ComputedKernel
from widemargin.operators.kernel.prepared import KernelOnFeatures
from widemargin.operators.protocol import Kernel, Location, Product, RowWriter
from widemargin.runtime.arrays import Array, Indices, Vector, frozen
from widemargin.runtime.simd import aligned

# In multiply-adds a value. Below it, touching fresh memory and reading it back cost more than computing again.
_WORTH_CACHING = 100
_FEWEST_SLOTS = 64


def wanted_bytes(kernel: Kernel, rows: int, budget: int) -> int:
    """The most memory that a cache for a problem of this many rows may take; 0 if it would not pay."""
    if not isinstance(kernel, ComputedKernel) or kernel.cost * 4 / kernel.dtype.itemsize < _WORTH_CACHING:
        return 0
    return min(budget, rows * padded(rows, kernel.dtype.itemsize) * kernel.dtype.itemsize)


def cached(kernel: Kernel, rows: Indices, budget: int) -> Kernel:
    """`kernel`, for problems on `rows`, with a cache if one pays."""
    size = wanted_bytes(kernel, len(rows), budget)
    return CachedKernel(kernel, rows, size) if size and isinstance(kernel, ComputedKernel) else kernel


class CachedKernel(KernelOnFeatures):
    """Columns, keyed by original row, in a ring of slots whose pages are touched only as they fill.

    Each column covers the *home* rows. While everything fits, home stays the whole problem, so that shrinking and
    restoring reuse the same columns. Once the ring has wrapped, home follows the rows that the solver works on.
    """

    location: Location = "host"

    def __init__(self, source: ComputedKernel, rows: Indices, size: int) -> None:
        super().__init__(source.data, source.dtype)
        self._source, self._threads = source, source.threads
        self._memory = aligned(size // source.dtype.itemsize, source.dtype)
        self._move_home(rows)

    def in_float64(self) -> Kernel:
        return self if self.dtype == np.float64 else self._source.in_float64()

    def block(self, rows: Indices) -> Array:
        slots, positions = self._slot[rows], self._position[rows]
        if min(slots.min(), positions.min()) < 0:
            return self._source.block(rows)
        return gather(frozen(self._store), slots, positions, self.dtype, self._threads)

    def row_writer(self, rows: Indices) -> RowWriter | None:
        """None once the cache has columns, which would otherwise be computed again."""
        return None if self._filled else self._source.row_writer(rows)

    def restrict(self, rows: Indices) -> Product:
        direct, calls = self._source.restrict(rows), itertools.count()

        def product(columns: Indices, weights: Vector) -> Vector:
            covered = self._position[rows].min() >= 0
            if next(calls) and (not covered or (self._wrapped and 2 * len(rows) <= len(self._home))):
                self._move_home(rows)
            elif not covered:
                return direct(columns, weights)
            known = self._slot[columns] >= 0
            sums = self._read(rows, columns[known], weights[known])
            columns, weights, capacity = columns[~known], weights[~known], len(self._store)
            if capacity < _FEWEST_SLOTS or (self._wrapped and len(rows) < len(self._home)):
                return sums + direct(columns, weights)
            for start in range(0, len(columns), capacity):
                part = slice(start, start + capacity)
                self._fill(columns[part])
                sums += self._read(rows, columns[part], weights[part])
            return sums

        return product

    def _move_home(self, rows: Indices) -> None:
        width, total = padded(len(rows), self.dtype.itemsize), len(self._source.data.own.offsets)
        capacity = len(self._memory) // width
        self._store = self._memory[: capacity * width].reshape(capacity, width)
        self._home, self._home_panels, self._filled = rows, self._source.panels_when_needed(rows, as_given=True), 0
        self._slot, self._position, self._owner = np.full(total, -1), np.full(total, -1), np.full(capacity, -1)
        self._position[rows] = np.arange(len(rows))

    @property
    def _wrapped(self) -> bool:
        return self._filled > len(self._store) or len(self._store) < _FEWEST_SLOTS

    def _fill(self, columns: Indices) -> None:
        slots = (self._filled + np.arange(len(columns))) % len(self._store)
        evicted = self._owner[slots]
        self._slot[evicted[evicted >= 0]] = -1
        self._source.write(self._home_panels(), columns, self._store, slots)
        self._slot[columns], self._owner[slots] = slots, columns
        self._filled += len(columns)

    def _read(self, rows: Indices, columns: Indices, weights: Vector) -> Vector:
        return combine(frozen(self._store), self._slot[columns], weights, self._position[rows], self._threads)
