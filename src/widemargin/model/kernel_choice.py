"""A kernel with its parameters, and the rows of whatever input it accepts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from widemargin.operators.kernel.functions import FUNCTIONS, KernelFunction
from widemargin.runtime.arrays import Array, Indices

KERNEL_NAMES = (*FUNCTIONS, "precomputed")


@dataclass(frozen=True)
class KernelChoice:
    kernel: str | Callable[[Any, Any], Any]
    gamma: float
    coef0: float
    degree: int
    device: str = "cpu"

    @property
    def has_features(self) -> bool:
        return isinstance(self.kernel, str) and self.kernel != "precomputed"

    def function(self) -> KernelFunction:
        return FUNCTIONS[str(self.kernel)](float(self.gamma), float(self.coef0), int(self.degree))

    def call(self, rows: Any, columns: Any) -> Array:
        """The caller's function, with its answer checked."""
        assert callable(self.kernel)
        values = self.kernel(rows, columns)
        values = np.ascontiguousarray(values.toarray() if sparse.issparse(values) else values, dtype=np.float64)
        if values.shape != (expected := (count_rows(rows), count_rows(columns))):
            raise ValueError(f"The kernel function returned shape {values.shape} where {expected} was expected.")
        if not np.isfinite(values).all():
            raise ValueError("The kernel function returned NaN or infinity.")
        return values


def count_rows(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def take_rows(X: Any, rows: Indices) -> Any:
    """Rows of whatever a callable kernel accepts: arrays, frames or a list of any objects."""
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    return X[rows] if hasattr(X, "shape") else [X[row] for row in rows]
