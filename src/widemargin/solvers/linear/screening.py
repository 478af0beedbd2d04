"""Which rows a subproblem reads."""

import numpy as np

from widemargin.runtime.arrays import Array, Indices

ALL_ROWS = slice(None)


def screened(near: Array) -> Indices | slice:
    """The marked rows, or all if those are most of them and gathering them would not pay."""
    return np.flatnonzero(near) if 0 < 2 * np.count_nonzero(near) < len(near) else ALL_ROWS
