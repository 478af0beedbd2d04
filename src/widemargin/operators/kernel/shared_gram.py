"""The kernel values that the problems of one fit share, under the one budget `cache_size`.

- Each class's block with itself is computed once for all the pairs that the class is in.
- Each thread's latest block of whole classes is kept, so that a pair's folds find the block of its fit.
- Each pair has a row cache for as long as it is worked on: through its fit, its path and its folds.

What is kept where depends on sizes alone, or else changes no value, so results do not follow the thread count.
"""

import math
import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from widemargin.operators.blocks import COSTLY, block_bytes, empty_block
from widemargin.operators.kernel import tiles
from widemargin.operators.kernel.cache import CachedKernel
from widemargin.operators.kernel.computed import ComputedKernel
from widemargin.operators.kernel.gram import Gram, RowWriter
from widemargin.operators.kernel.panels import BATCH, Panels
from widemargin.operators.kernel.prepared import Prepared
from widemargin.operators.protocol import Kernel
from widemargin.runtime.arrays import Array, Indices
from widemargin.runtime.sizes import LEAST_SHARED_WORK

# The multiply-adds that keeping a value must save, to pay for reading it back.
_CLASS_BLOCKS_FROM = 56  # Sharing took 1.2 times as long at 44, and 0.9 at 59.
_CLASS_ROWS_FROM = 300  # Row by row, it took 1.2 times as long at 94, about as long at 190 to 280, and 0.87 at 370.
_FEWEST_CLASSES = 4  # With fewer, a class's own block serves too few pairs to pay for being copied.
_LARGEST_PAIR = 4000  # Rows. With pairs of 12,000, sharing saved 6% of the time and took 40% more memory.
_FLOAT64 = np.dtype(np.float64)


class _Plan(NamedTuple):
    """What a fit keeps, which `_plan` alone decides."""

    class_blocks: list[np.dtype[Any]]
    """The precisions in which each class's own block is kept."""
    class_rows: bool
    """Whether rows that a solver asks for one by one go through those blocks too."""
    caches: bool
    spare_bytes: int
    """What the classes' blocks leave of the budget, for pairs."""


def _plan(data: Prepared, sizes: Sequence[int], budget: int) -> _Plan:
    # A class is in one pair with each other class, and the first of those must still compute its block.
    saved = data.cost * (1 - 1 / max(len(sizes) - 1, 1))
    # Very sparse rows take half as long to pack as their values take, however cheap those are.
    is_costly = saved >= _CLASS_BLOCKS_FROM or data.own.sparse_part is not None
    largest_pair = sum(sorted(sizes)[-2:])
    pays = is_costly and len(sizes) >= _FEWEST_CLASSES and largest_pair <= _LARGEST_PAIR
    for_pairs = max(budget // 2, block_bytes(largest_pair, largest_pair, data.fastest_dtype))
    precisions, spare = [], budget
    for dtype in dict.fromkeys([data.fastest_dtype, _FLOAT64]) if pays else ():
        if (left := spare - _class_bytes(data, sizes, dtype)) >= for_pairs:
            precisions.append(dtype)
            spare = left
    class_rows = saved >= _CLASS_ROWS_FROM and data.own.is_dense
    return _Plan(precisions, class_rows, data.cost >= COSTLY, spare)


def _class_bytes(data: Prepared, sizes: Sequence[int], dtype: np.dtype[Any]) -> int:
    """For each class: its own block, and its features packed both as rows and as columns."""
    own = data.own
    dense = sum(block_bytes(size + 2 * own.dense.shape[1], size, dtype) for size in sizes)
    if own.sparse_part is None:
        return dense
    # Each batch of packed columns says where every rare feature's list starts.
    batches = sum(size // BATCH + 1 for size in sizes)
    return dense + 8 * batches * int(own.sparse_part.shape[1])


def shared(kernel: Kernel, members: Sequence[Indices], budget: int) -> Kernel:
    """`kernel` with a store, if its values are computed on the host. Each class's rows are in ascending order."""
    sizes = [len(rows) for rows in members]
    if not isinstance(kernel, ComputedKernel) or sum(sizes) ** 2 * kernel.cost < LEAST_SHARED_WORK:
        return kernel
    return SharedGram(kernel, members, _plan(kernel.data, sizes, budget), _Latest())


def for_pair(kernel: Kernel, first: int, second: int) -> Kernel:
    """The operator for the problem of two classes, or of one if they are the same."""
    return kernel.for_pair(first, second) if isinstance(kernel, SharedGram) else kernel


def serves_one_thread(kernel: Kernel) -> bool:
    """Whether a pair's operator holds a row cache, which only one thread at a time may use."""
    return isinstance(kernel, CachedKernel)


def pairs_at_once(kernel: Kernel, rows: int) -> float:
    """How many pairs of this many rows the budget has caches for."""
    if isinstance(kernel, SharedGram) and (size := kernel.cache_bytes(rows)):
        return kernel.plan.spare_bytes // size
    return math.inf


class _Latest(threading.local):
    """The last block of whole classes that this thread asked for."""

    rows: Indices = np.empty(0, np.int64)
    block: Array | None = None


class SharedGram(ComputedKernel):
    """The ordinary operator, except that it finds blocks and rows of whole classes in the store. Threads share it."""

    def __init__(self, source: ComputedKernel, members: Sequence[Indices], plan: _Plan, latest: _Latest) -> None:
        super().__init__(source.data, source.threads, source.dtype)
        self.plan, self._source, self._members, self._latest = plan, source, members, latest
        self._label_by_first_row = {int(rows[0]): label for label, rows in enumerate(members) if len(rows)}
        self._classes = [_OneClass(source, rows) for rows in members] if self.dtype in plan.class_blocks else []

    def cache_bytes(self, rows: int) -> int:
        """Each cache has the size that it would have alone, so results do not depend on how many run at once."""
        return min(self.plan.spare_bytes, block_bytes(rows, rows, self.dtype)) if self.plan.caches else 0

    def for_pair(self, first: int, second: int) -> Kernel:
        rows = self._rows_of(first, second)
        if not np.array_equal(rows, self._latest.rows):
            self._latest.block = None
        return CachedKernel(self, rows, size) if (size := self.cache_bytes(len(rows))) else self

    def in_float64(self) -> ComputedKernel:
        return self if self.dtype == np.float64 else self._in_float64

    def block(self, rows: Indices) -> Array:
        if not self._starts_with_class(rows):
            return super().block(rows)
        latest = self._latest
        if latest.block is not None and latest.block.dtype == self.dtype and np.array_equal(rows, latest.rows):
            return latest.block
        latest.block = None  # First, so that the next block can have its memory.
        pair = self._pair_of(rows)
        block = super().block(rows) if pair is None else self._pair_block(*pair)
        for_each_thread = block.nbytes + self.cache_bytes(len(rows))
        if for_each_thread * self.threads.count <= self.plan.spare_bytes:
            latest.rows, latest.block = rows, block
        return block

    def row_writer(self, columns: Indices) -> RowWriter:
        if not self.plan.class_rows or (pair := self._pair_of(columns)) is None:
            return super().row_writer(columns)
        first, second = pair
        split, size = len(first.rows), len(columns)
        sides = (first, slice(split), second, slice(split, size)), (second, slice(split, size), first, slice(split))

        def write(wanted: Indices, stored: Array, slots: Indices) -> None:
            stored[slots, size:] = 0
            for own, own_columns, other, other_columns in sides:
                places, is_own = own.find(wanted)
                if len(places):
                    stored[slots[is_own], other_columns] = other.values_against(wanted[is_own])
                    stored[slots[is_own], own_columns] = own.own_rows(places)

        return write

    @cached_property
    def _in_float64(self) -> "SharedGram":
        return SharedGram(self._source.in_float64(), self._members, self.plan, self._latest)

    def _rows_of(self, first: int, second: int) -> Indices:
        if first == second:
            return self._members[first]
        return np.concatenate([self._members[first], self._members[second]])

    def _starts_with_class(self, rows: Indices) -> bool:
        label = self._label_by_first_row.get(int(rows[0]))
        return label is not None and np.array_equal(rows[: len(self._members[label])], self._members[label])

    def _pair_of(self, rows: Indices) -> "tuple[_OneClass, _OneClass] | None":
        """The two classes whose rows these are, if classes' blocks are kept."""
        first = self._label_by_first_row.get(int(rows[0])) if self._classes else None
        if first is None or len(self._members[first]) >= len(rows):
            return None
        second = self._label_by_first_row.get(int(rows[len(self._members[first])]))
        if second is None or not np.array_equal(rows, self._rows_of(first, second)):
            return None
        return self._classes[first], self._classes[second]

    def _pair_block(self, first: "_OneClass", second: "_OneClass") -> Array:
        split, size = len(first.rows), len(first.rows) + len(second.rows)
        block = empty_block(size, size, self.dtype)
        self.write_packed(first.panels(), second.columns(), block, np.arange(split, size))
        block[:split, :split] = first.own_block()
        block[split:, split:size] = second.own_block()
        block[:split, split:size] = block[split:, :split].T
        block[:, size:] = 0
        return block


class _OneClass:
    """A class's packed rows and its block with itself, each made when a pair first needs it."""

    def __init__(self, kernel: ComputedKernel, rows: Indices) -> None:
        self.rows, self._kernel, self._lock = rows, kernel, threading.RLock()
        self._panels: Panels | None = None
        self._columns: list[tiles.PackedColumns] = []
        self._gram: Gram | None = None

    def find(self, wanted: Indices) -> tuple[Indices, Array]:
        """The places in the class of the wanted rows that belong to it, and which those are."""
        places = np.minimum(self.rows.searchsorted(wanted), len(self.rows) - 1)
        is_own = self.rows[places] == wanted
        return places[is_own], is_own

    def panels(self) -> Panels:
        with self._lock:
            if self._panels is None:
                self._panels = self._kernel.panels(self.rows, as_given=True)
            return self._panels

    def columns(self) -> list[tiles.PackedColumns]:
        with self._lock:
            self._columns = self._columns or list(self._kernel.packed(self.rows))
            return self._columns

    def values_against(self, others: Indices) -> Array:
        """K[others, rows]."""
        values = empty_block(len(others), len(self.rows), self._kernel.dtype)
        self._kernel.write(self.panels(), others, values, np.arange(len(others)))
        return values[:, : len(self.rows)]

    def own_rows(self, places: Indices) -> Array:
        """Some rows of the class's own block."""
        size = len(self.rows)
        with self._lock:
            if self._gram is None:
                kernel, rows, panels = self._kernel, self.rows, self.panels()
                values = empty_block(size, size, kernel.dtype)
                self._gram = Gram(values, size, lambda places, *where: kernel.write(panels, rows[places], *where))
            gram = self._gram
            gram.write(places[gram.slots[places] < 0])
            slots = gram.slots[places]
        return gram.values[slots, :size]

    def own_block(self) -> Array:
        size = len(self.rows)
        with self._lock:
            if self._gram is None:
                self._gram = Gram.whole(self._kernel, self.rows)
            gram = self._gram
        return gram.values[:, :size] if gram.is_whole else self.own_rows(np.arange(size))
