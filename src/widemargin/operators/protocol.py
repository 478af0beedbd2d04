"""What solvers may ask of a kernel matrix. Rows and columns are always named by their place in the prepared data."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import numpy as np

from widemargin.operators.kernel.tiles import PANEL_BYTES
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.simd import aligned

Product: TypeAlias = Callable[[Indices, Vector], Vector]
# From a kernel's optional `writer(rows)`: given (places, stored, slots), it sets stored[slots] = K[rows[places], rows].
Writer: TypeAlias = Callable[[Indices, Array, Indices], None]

# The rounding error of a score, over ‖β∘column_scales‖·row_scale. Measured, not proved: see docs/architecture.md.
ROUNDING = {4: 4e-7, 8: 7e-16}


class Kernel(Protocol):
    @property
    def dtype(self) -> np.dtype[Any]:
        """The precision of kernel values. Sums are always float64."""

    @property
    def positive_definite(self) -> bool: ...

    @property
    def cost(self) -> float:
        """The work for one value, in multiply-adds."""

    def rounding_scales(self) -> tuple[Vector, Vector]:
        """For every row, two factors: K(i, j) is wrong by about ROUNDING · first[i] · second[j]."""

    def in_float64(self) -> "Kernel": ...

    def block(self, rows: Indices) -> Array:
        """The Gram matrix of a few rows, laid out by `empty_block`."""

    def restrict(self, rows: Indices) -> Product:
        """A function of (columns, weights) that gives K[rows, columns] @ weights without storing the matrix.

        It may hold a prepared copy of the rows, so keep it for as long as they are in use. No row or column repeats.
        """


def offloaded(kernel: Kernel) -> bool:
    """Whether an operator says that its values come from elsewhere, so that the host's work is what counts."""
    return bool(getattr(kernel, "offloaded", False))


def remote(kernel: Kernel) -> bool:
    """Whether each product is a round trip to other processes, so that their number is what counts."""
    return bool(getattr(kernel, "remote", False))


def padded(count: int, dtype: np.dtype[Any]) -> int:
    """`count`, rounded up to whole panels."""
    lanes = PANEL_BYTES // dtype.itemsize
    return -(-count // lanes) * lanes


def empty_block(rows: int, columns: int, dtype: np.dtype[Any]) -> Array:
    """Room for a matrix whose rows are padded for vector loads. Whoever fills it leaves the padding finite."""
    width = padded(columns, dtype)
    block: Array = aligned(rows * width, dtype).reshape(rows, width)
    return block
