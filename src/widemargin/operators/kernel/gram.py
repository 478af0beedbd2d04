"""A block's Gram matrix, with each row computed only when a solver asks for it."""

import numpy as np

from widemargin.operators.blocks import empty_block, padded
from widemargin.operators.protocol import Kernel, RowWriter
from widemargin.runtime.arrays import Array, Indices

# The C library hands back memory of up to 32 MiB without the cost of fresh pages.
_MOST_BYTES = 30 * 2**20


class Gram:
    """Row k is values[slots[k]], or absent while its slot is −1."""

    def __init__(self, values: Array, size: int, write: RowWriter | None = None) -> None:
        self.values, self._write, self._held = values, write, 0
        self.slots = np.arange(size) if write is None else np.full(size, -1)

    @staticmethod
    def whole(kernel: Kernel, rows: Indices) -> "Gram":
        return Gram(kernel.block(rows), len(rows))

    @staticmethod
    def on_demand(kernel: Kernel, rows: Indices) -> "Gram | None":
        """An empty matrix with room for some of its rows, if the kernel can compute a few at a time."""
        if (write := kernel.row_writer(rows)) is None:
            return None
        room = min(len(rows), _MOST_BYTES // (padded(len(rows), kernel.dtype.itemsize) * kernel.dtype.itemsize))
        return Gram(empty_block(room, len(rows), kernel.dtype), len(rows), write)

    def fill(self, absent: Indices) -> bool:
        """Compute these rows, if there is room for them."""
        if self._write is None or self._held + len(absent) > len(self.values):
            return False
        self.slots[absent] = slots = np.arange(self._held, self._held + len(absent))
        self._write(absent, self.values, slots)
        self._held += len(absent)
        return True
