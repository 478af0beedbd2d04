"""Rows of a Gram matrix in memory, each computed when it is first asked for.

The solver's blocks and the row cache both keep their rows in this form.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from widemargin.operators.blocks import block_bytes
from widemargin.runtime.arrays import Array, Indices

if TYPE_CHECKING:
    from widemargin.operators.protocol import Kernel

# Given (wanted, stored, slots), it puts each wanted row of the matrix in its slot, a row of `stored`.
RowWriter: TypeAlias = Callable[[Indices, Array, Indices], None]

# A solver copies its active rows in every round, so it must not have many. The C library also hands back memory of up
# to 32 MiB without the cost of fresh pages.
SOLVER_BYTES = 30 * 2**20


def solver_rows(columns: int, dtype: np.dtype[Any]) -> int:
    """The most rows that a solver may ask for on demand."""
    return SOLVER_BYTES // block_bytes(1, columns, dtype)


class Gram:
    """Row k is values[slots[k]], or absent while its slot is −1. Without `write`, all rows are there, in order."""

    def __init__(self, values: Array, size: int, write: RowWriter | None = None) -> None:
        self.values, self._write = values, write
        self.slots = np.arange(size) if write is None else np.full(size, -1)
        self.written = size if write is None else 0
        """The rows computed so far, counting those that have been evicted."""

    @staticmethod
    def whole(kernel: "Kernel", rows: Indices) -> "Gram":
        return Gram(kernel.block(rows), len(rows))

    @property
    def is_whole(self) -> bool:
        return self._write is None

    @property
    def room(self) -> int:
        """How many more rows a solver may ask for."""
        return min(len(self.values), solver_rows(self.values.shape[1], self.values.dtype)) - self.written

    def fill(self, absent: Indices) -> bool:
        """Compute these rows for a solver, if there is room for them."""
        has_room = len(absent) <= self.room
        if has_room:
            self.write(absent)
        return has_room

    def write(self, absent: Indices) -> None:
        """Compute these rows, at most as many as there are slots. Once all slots are taken, the oldest give way."""
        if not len(absent):
            return
        assert self._write is not None
        capacity = len(self.values)
        first = self.written % capacity
        if self.written + len(absent) > capacity:
            self.slots[(self.slots - first) % capacity < len(absent)] = -1
        slots = (first + np.arange(len(absent))) % capacity
        self._write(absent, self.values, slots)
        self.slots[absent] = slots
        self.written += len(absent)
