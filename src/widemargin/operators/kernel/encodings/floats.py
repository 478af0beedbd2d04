"""Features as floats in the precision of the kernel values. This suits any data."""

from typing import TYPE_CHECKING, Any

import numpy as np

from widemargin.operators.kernel.encodings.protocol import Encoded
from widemargin.operators.kernel.functions import term, value_of
from widemargin.runtime.arrays import Array
from widemargin.runtime.threads import Threads

if TYPE_CHECKING:
    from widemargin.operators.kernel.prepared import Prepared


class Floats:
    def __init__(self, data: "Prepared", dtype: np.dtype[Any]) -> None:
        self.formula, self._centre, self._scale, self._dtype = data.formula, data.centre, data.scale, dtype

    def accepts(self) -> bool:
        return True

    def pack(self, dense: Array, threads: Threads) -> Encoded:
        """No copy is made: values are converted as they go into panels."""
        return Encoded(dense, self._centre, self._scale, self._dtype)


def add_term(self: Any, total: Any, x: Any, z: Any) -> Any:
    return total + term(self, x, z)


def kernel_value(self: Any, total: Any, offsets: Any) -> Any:
    return value_of(self, total, offsets)
