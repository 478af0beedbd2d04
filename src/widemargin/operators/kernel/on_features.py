"""What every operator that computes its values from prepared rows can say of them, wherever it runs."""

from typing import Any

import numpy as np

from widemargin.operators.kernel.gram import Gram
from widemargin.operators.kernel.prepared import Prepared
from widemargin.runtime.arrays import Indices, Vector


class KernelOnFeatures:
    def __init__(self, data: Prepared, dtype: np.dtype[Any] | None = None) -> None:
        self.data, self.centre = data, data.centre
        self.dtype = data.fastest_dtype if dtype is None else dtype
        self.positive_definite = data.function.positive_definite
        self.cost = data.cost * self.dtype.itemsize / 4

    def diagonal(self, rows: Indices) -> Vector:
        return self.data.function.diagonal(self.data.own.lengths[rows])

    def rounding_scales(self) -> tuple[Vector, Vector]:
        return self.data.own.row_scales, self.data.own.column_scales

    def block_on_demand(self, rows: Indices) -> Gram | None:
        return None
