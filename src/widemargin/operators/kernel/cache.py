"""Keep one problem's kernel rows in memory, where a value costs much more to compute than to read.

As in LIBSVM (Chang and Lin, 2011, section 5.2), rows get shorter as the solver sets variables aside. Here the oldest
row is evicted, not the least recently used, so that the rows of one product are written side by side.
"""

import itertools
from functools import cached_property

import numpy as np

from widemargin.operators.blocks import combine, gather_into, gather_symmetric, padded
from widemargin.operators.kernel.computed import ComputedKernel
from widemargin.operators.kernel.gram import Gram
from widemargin.operators.kernel.on_features import KernelOnFeatures
from widemargin.operators.protocol import Kernel, Location, Product
from widemargin.runtime.arrays import Array, Indices, Vector, frozen
from widemargin.runtime.simd import aligned

_FEWEST_SLOTS = 64


class CachedKernel(KernelOnFeatures):
    """`source`, with `size` bytes for rows of the Gram matrix of `rows`. It serves one thread at a time.

    Each cached row has the same columns. While everything fits, these are the whole problem's, so that shrinking,
    restoring and later folds reuse the same rows. Once a row has been evicted, they follow the solver's active set.
    """

    location: Location = "host"

    def __init__(self, source: ComputedKernel, rows: Indices, size: int) -> None:
        super().__init__(source.data, source.dtype)
        self._source, self._threads, self._rows = source, source.threads, rows
        self._size = size // self.dtype.itemsize
        self._row_place = self._places_in(rows)
        self._columns, self._column_place = rows, self._row_place
        self._gram_if_any: Gram | None = None

    def in_float64(self) -> Kernel:
        return self if self.dtype == np.float64 else self._source.in_float64()

    def block(self, rows: Indices) -> Array:
        if self._is_empty:
            block = self._source.block(rows)
            if self._holds_all and np.array_equal(rows, self._rows):
                self._gram_if_any = Gram(block, len(rows))
            return block
        if not self._covers(rows):
            return self._source.block(rows)
        places = self._row_place[rows]
        absent = np.unique(places[self._gram.slots[places] < 0])
        # A fresh block is symmetric, so it takes half as many values as its rows do.
        cheaper = 2 * len(absent) * len(self._columns) <= len(rows) ** 2
        if len(absent) and not (self._holds_all and cheaper):
            return self._source.block(rows)
        self._gram.write(absent)
        slots, positions = self._gram.slots[places], self._column_place[rows]
        return gather_symmetric(frozen(self._gram.values), slots, positions, self._threads)

    def block_on_demand(self, rows: Indices) -> Gram | None:
        if self.data.own.sparse_part is not None:
            return self._source.block_on_demand(rows)
        if np.array_equal(rows, self._rows) and (self._is_empty or (self._holds_all and self._gram.room >= 0)):
            return self._gram
        if self._holds_all and self._covers(rows):
            positions = self._column_place[rows]
            return self._source.empty_gram(rows, lambda *given: self._copy_rows(positions, *given))
        # Cached rows would be computed again.
        return self._source.block_on_demand(rows) if self._is_empty else None

    def restrict(self, rows: Indices) -> Product:
        direct, calls = self._source.restrict(rows), itertools.count()

        def product(columns: Indices, weights: Vector) -> Vector:
            covered, places = self._column_place[rows].min() >= 0, self._row_place[columns]
            if next(calls) and (not covered or (self._is_full and 2 * len(rows) <= len(self._columns))):
                self._columns, self._column_place, self._gram_if_any = rows, self._places_in(rows), None
            elif not covered:
                return direct(columns, weights)
            if (places < 0).any():
                return direct(columns, weights)
            known = self._gram.slots[places] >= 0
            sums = self._read(rows, places[known], weights[known])
            places, weights, capacity = places[~known], weights[~known], len(self._gram.values)
            if len(places) and self._is_full and (capacity < _FEWEST_SLOTS or len(rows) < len(self._columns)):
                return sums + direct(self._rows[places], weights)
            for start in range(0, len(places), max(capacity, 1)):
                part = slice(start, start + capacity)
                self._gram.write(places[part])
                sums += self._read(rows, places[part], weights[part])
            return sums

        return product

    @cached_property
    def _memory(self) -> Array:
        """Its pages are touched only as they fill."""
        memory: Array = aligned(self._size, self.dtype)
        return memory

    @property
    def _gram(self) -> Gram:
        if self._gram_if_any is None:
            rows, write = self._rows, self._source.row_writer(self._columns)
            values = self._memory[: self._capacity * self._width].reshape(self._capacity, self._width)
            self._gram_if_any = Gram(values, len(rows), lambda places, *where: write(rows[places], *where))
        return self._gram_if_any

    @property
    def _width(self) -> int:
        return padded(len(self._columns), self.dtype.itemsize)

    @property
    def _capacity(self) -> int:
        return self._size // self._width

    @property
    def _is_empty(self) -> bool:
        return self._columns is self._rows and (self._gram_if_any is None or not self._gram_if_any.written)

    @property
    def _holds_all(self) -> bool:
        """Whether there is room for the problem's whole Gram matrix, so that nothing is ever evicted."""
        return self._columns is self._rows and self._capacity >= len(self._rows)

    @property
    def _is_full(self) -> bool:
        return not self._holds_all and (self._gram.written > self._capacity or self._capacity < _FEWEST_SLOTS)

    def _places_in(self, rows: Indices) -> Indices:
        """For each row of the data, its place among `rows`, or −1."""
        places = np.full(len(self.data.own.offsets), -1)
        places[rows] = np.arange(len(rows))
        return places

    def _covers(self, rows: Indices) -> bool:
        return bool(min(self._row_place[rows].min(), self._column_place[rows].min()) >= 0)

    def _copy_rows(self, positions: Indices, wanted: Indices, stored: Array, slots: Indices) -> None:
        """Fill a solver's own block, whose slots are consecutive, by way of the cache."""
        gram, places = self._gram, self._row_place[wanted]
        gram.write(np.unique(places[gram.slots[places] < 0]))
        gather_into(frozen(gram.values), gram.slots[places], positions, stored[slots[0] :], 0, len(slots))

    def _read(self, rows: Indices, places: Indices, weights: Vector) -> Vector:
        gram = self._gram
        return combine(frozen(gram.values), gram.slots[places], weights, self._column_place[rows], self._threads)
