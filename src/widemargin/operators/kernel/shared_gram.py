"""Gram matrices of class pairs that share each class's packed rows and its block with itself.

Very sparse data gains most: packing it costs half as much as its values, which cannot be computed a few at a time.
"""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from widemargin.operators.blocks import empty_block
from widemargin.operators.kernel import tiles
from widemargin.operators.kernel.computed import ComputedKernel
from widemargin.operators.kernel.panels import BATCH, Panels
from widemargin.operators.protocol import Kernel
from widemargin.runtime.arrays import Array, Indices

_FEWEST_CLASSES, _LARGEST_PAIR = 4, 2000


class _Class(NamedTuple):
    panels: Panels
    columns: list[tiles.Columns]
    own_block: Array


class SharedClasses:
    def __init__(self, source: ComputedKernel, members: Sequence[Indices]) -> None:
        self._source, self._members = source, members
        self._made: dict[int, _Class] = {}
        self._locks = [threading.Lock() for _ in members]

    @staticmethod
    def where_it_pays(kernel: Kernel, members: Sequence[Indices], budget: int) -> "SharedClasses | None":
        if not isinstance(kernel, ComputedKernel) or kernel.data.own.tail is None or len(members) < _FEWEST_CLASSES:
            return None
        sizes = sorted(map(len, members))
        lists = 8 * kernel.data.own.tail.shape[1]  # Each batch of columns says where every feature's list starts.
        fits = sum(size**2 * kernel.dtype.itemsize + (size // BATCH + 1) * lists for size in sizes) <= budget
        return SharedClasses(kernel, members) if fits and sizes[0] and sum(sizes[-2:]) <= _LARGEST_PAIR else None

    def pair(self, first: int, second: int) -> Kernel:
        return _Pair(self, self._source, first, second, np.concatenate([self._members[first], self._members[second]]))

    def block(self, first: int, second: int) -> Array:
        upper, lower = self._class(first), self._class(second)
        split, size = len(upper.own_block), len(upper.own_block) + len(lower.own_block)
        gram = empty_block(size, size, self._source.dtype)
        self._source.write_packed(upper.panels, lower.columns, gram, np.arange(split, size))
        gram[:split, :split], gram[split:, split:size] = upper.own_block[:, :split], lower.own_block[:, : size - split]
        gram[:split, split:size], gram[:, size:] = gram[split:, :split].T, 0
        return gram

    def _class(self, label: int) -> _Class:
        with self._locks[label]:
            if label not in self._made:
                source, rows = self._source, self._members[label]
                self._made[label] = _Class(
                    source.panels(rows, as_given=True), list(source.packed(rows)), source.block(rows)
                )
            return self._made[label]


class _Pair(ComputedKernel):
    """The ordinary operator, except for the block of the whole pair."""

    def __init__(self, shared: SharedClasses, source: ComputedKernel, first: int, second: int, rows: Indices) -> None:
        super().__init__(source.data, source.threads, source.dtype)
        self._shared, self._labels, self._rows = shared, (first, second), rows

    def block(self, rows: Indices) -> Array:
        return self._shared.block(*self._labels) if np.array_equal(rows, self._rows) else super().block(rows)
