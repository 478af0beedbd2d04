"""What an encoding of the dense features must provide."""

from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from widemargin.runtime.arrays import Array, Vector
from widemargin.runtime.threads import Threads

if TYPE_CHECKING:
    from widemargin.operators.kernel.prepared import Prepared


class Encoded(NamedTuple):
    """Rows from which panels are packed, as (values − centre) · scale in `dtype`."""

    values: Array
    centre: Vector
    scale: float
    dtype: np.dtype[Any]
    fits: Array | None = None
    """Which rows the encoding can hold, unless it can hold any."""


class Encoding(Protocol):
    def __init__(self, data: "Prepared", dtype: np.dtype[Any]) -> None:
        """For kernel values of `dtype` on these rows."""

    def accepts(self) -> bool:
        """Whether the rows are likely to fit, and to gain by it. A sample may tell: `pack` finds out for sure."""

    def pack(self, dense: Array, threads: Threads) -> Encoded:
        """The dense part of the data's own rows, or of new ones."""

    @property
    def formula(self) -> Any:
        """The kernel's formula as a named tuple that reads the packed values.

        If those are no plain floats, it has its own methods `add_term` and `kernel_value`.
        """
