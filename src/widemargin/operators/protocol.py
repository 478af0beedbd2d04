"""What solvers may ask of a kernel matrix. Rows and columns are always named by their place in the prepared data."""

from collections.abc import Callable
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np

from widemargin.operators.kernel.gram import Gram
from widemargin.runtime.arrays import Array, Indices, Vector

Product: TypeAlias = Callable[[Indices, Vector], Vector]
Location: TypeAlias = Literal["host", "device", "cluster"]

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

    @property
    def location(self) -> Location:
        """Where values are computed.

        Off the host, the host's own work is what counts. On a cluster, so does the number of products, because each
        is a round trip.
        """

    @property
    def centre(self) -> Vector:
        """The point from which dense rows are measured. Empty if the caller gives the values."""

    def diagonal(self, rows: Indices) -> Vector:
        """K(x, x) for each row, in float64. It costs no pass over the features."""

    def rounding_scales(self) -> tuple[Vector, Vector]:
        """For every row, two factors: K(i, j) is wrong by about ROUNDING · first[i] · second[j]."""

    def in_float64(self) -> "Kernel": ...

    def block(self, rows: Indices) -> Array:
        """The Gram matrix of a few rows, laid out by `blocks.empty_block`. It may be shared: do not write to it."""

    def block_on_demand(self, rows: Indices) -> Gram | None:
        """The same matrix, with room for some or all of its rows, which are computed as they are asked for.

        None where rows are not worth computing a few at a time. It may be the cache itself, so drop it before the
        next product.
        """

    def restrict(self, rows: Indices) -> Product:
        """A function of (columns, weights) that gives K[rows, columns] @ weights without storing the matrix.

        It may hold a prepared copy of the rows, so keep it for as long as they are in use. No row or column repeats.
        """
