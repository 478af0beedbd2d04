"""Names for the arrays that pass between layers, and the precision of their floats."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Vector: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
# Validated rows: a C-ordered array of floats or of 8-bit integers, or a canonical CSR array of floats.
# SciPy ships no types.
Matrix: TypeAlias = Any

EPSILON = float(np.finfo(np.float64).eps)


def as_floats(X: Matrix) -> Matrix:
    """The same rows, or a float32 copy of 8-bit ones."""
    return X if X.dtype.kind == "f" else X.astype(np.float32)


def frozen(array: Array) -> Array:
    """A read-only view. Numba compiles apart for writable arrays, so callers' data always enters as read-only."""
    view = array.view()
    view.flags.writeable = False
    return view
