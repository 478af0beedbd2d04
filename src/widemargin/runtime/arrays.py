"""Names for the arrays that pass between layers, and the precision of their floats."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Vector: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
# Validated rows: a C-ordered float32 or float64 array, or a canonical CSR array. SciPy ships no types.
Matrix: TypeAlias = Any

EPSILON = float(np.finfo(np.float64).eps)


def frozen(array: Array) -> Array:
    """A read-only view. Numba compiles apart for writable arrays, so callers' data always enters as read-only."""
    view = array.view()
    view.flags.writeable = False
    return view
