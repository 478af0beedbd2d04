"""Kernel values for many class pairs, each computed once.

Classes are put in *groups* of a few hundred rows. A group's block with itself serves all the pairs of its classes,
and the block across two groups serves all the pairs that have a class in each.
"""

import threading
from collections.abc import Sequence
from typing import cast

import numpy as np

from widemargin.operators.blocks import block_bytes, empty_block
from widemargin.operators.kernel.computed import ComputedKernel
from widemargin.operators.kernel.pair_rows import Blocks
from widemargin.operators.kernel.precomputed import GivenKernel
from widemargin.operators.protocol import Kernel
from widemargin.runtime.arrays import Array, Indices
from widemargin.runtime.simd import aligned

_LINE_BYTES = 64


class GroupBlocks:
    """Keeps groups' own blocks while `budget` bytes last. The rest are computed again, to the same values."""

    def __init__(self, kernel: Kernel, groups: Sequence[Indices], budget: int) -> None:
        self._kernel, self._groups = kernel, groups
        packed = 2 * kernel.data.own.dense.shape[1] if isinstance(kernel, ComputedKernel) else 0
        sizes = [block_bytes(len(rows) + packed, len(rows), kernel.dtype) for rows in groups]
        self._has_room = np.cumsum(sizes) <= budget
        self._kept: dict[int, _Group] = {}
        self._locks = [threading.Lock() for _ in groups]

    def between(self, first: int, second: int) -> Blocks:
        one = self._group(first)
        if first == second:
            return Blocks(one.block, one.block, one.block)
        other = self._group(second)
        # Columns are read too. Rows of an odd number of cache lines spread a column over all the sets of a cache.
        width = one.block.shape[1] + _LINE_BYTES // one.block.itemsize
        across = aligned(len(other.block) * width, one.block.dtype).reshape(-1, width)
        one.write(other, across)
        return Blocks(one.block, other.block, across)

    def _group(self, number: int) -> "_Group":
        with self._locks[number]:
            group = self._kept.get(number) or _Group(self._kernel, self._groups[number])
            if self._has_room[number]:
                self._kept[number] = group
            return group


class _Group:
    """A group's own block, and its rows packed for the blocks across."""

    def __init__(self, kernel: Kernel, rows: Indices) -> None:
        self._kernel, self._rows = kernel, rows
        if isinstance(kernel, ComputedKernel):
            self._packed = kernel.panels(rows, as_given=True), list(kernel.packed(rows))
            self.block = kernel.block_of_packed(*self._packed)
            # A row's product with itself only grows as it is summed, and so has by far the largest rounding error.
            self.block.ravel()[:: self.block.shape[1] + 1] = kernel.diagonal(rows)
        else:
            self.block = kernel.block(rows)

    def write(self, other: "_Group", stored: Array) -> None:
        """Fill it with K[the other's rows, these rows]."""
        if isinstance(self._kernel, ComputedKernel):
            self._kernel.write_packed(self._packed[0], other._packed[1], stored, np.arange(len(stored)))
        else:
            stored[:, : len(self._rows)] = cast(GivenKernel, self._kernel).between(other._rows, self._rows)


def values_between(kernel: Kernel, rows: Indices, columns: Indices) -> Array:
    """K[rows, columns] as the blocks of any groups would have it, for a kernel that computes its values."""
    values = empty_block(len(rows), len(columns), kernel.dtype)
    cast(ComputedKernel, kernel).row_writer(columns)(rows, values, np.arange(len(rows)))
    return np.where(
        rows[:, None] == columns, kernel.diagonal(rows)[:, None].astype(kernel.dtype), values[:, : len(columns)]
    )
