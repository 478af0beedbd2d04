"""A fitted model's scores for new rows, a bounded number of rows at a time."""

import warnings
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from widemargin.model.kernel_choice import KernelChoice, count_rows, take_rows
from widemargin.operators.gpu.availability import DeviceError, require
from widemargin.operators.kernel.expansion import Expansion, Settled
from widemargin.runtime.arrays import Array, Indices, Matrix, Vector
from widemargin.runtime.sizes import PIECE_VALUES
from widemargin.runtime.sparse_columns import is_wide, select_columns, stored_columns
from widemargin.runtime.threads import Threads, limited_blas

if TYPE_CHECKING:
    from widemargin.operators.gpu.expansion import GpuExpansion

OVERFLOW = "X has values so large that its scores overflow float64. Scale it as the training data was."


class Scorer:
    """`weights` makes a sparse array of shape (vectors, outputs). It and the vectors are prepared on first use.

    With a linear kernel, `coef` holds each output's w and takes their place. `settled` is for `Expansion`.
    """

    def __init__(
        self,
        choice: KernelChoice,
        vectors: Any,
        support: Array,
        weights: Callable[[], Any],
        coef: Any,
        settled: Settled | None = None,
    ) -> None:
        self._choice, self._vectors, self._support = choice, vectors, support
        self._weights, self._coef, self._settled = weights, coef, settled

    @cached_property
    def weights(self) -> Any:
        return self._weights()

    @cached_property
    def _expansion(self) -> "Expansion | GpuExpansion":
        vectors = (
            sparse.csr_array(self._vectors) if sparse.issparse(self._vectors) else np.ascontiguousarray(self._vectors)
        )
        given = vectors, self.weights, self._choice.function(), Threads()
        if self._choice.device == "cpu":
            return Expansion(*given, self._settled)
        try:
            require(self._choice.device)
        except DeviceError as error:
            warnings.warn(f"This model predicts on the CPU here, because {error}", stacklevel=2)
            return Expansion(*given, self._settled)
        from widemargin.operators.gpu.expansion import GpuExpansion

        return GpuExpansion(*given, self._choice.device)

    def apply(
        self, X: Any, intercepts: Vector, tolerance: float | None, threads: Threads, reduce: Callable[[Array], Array]
    ) -> Array:
        """`reduce` turns scores of shape (pairs, rows) into results by row. With no tolerance only signs are exact."""
        count = count_rows(X)
        step = max(256, PIECE_VALUES // max(len(intercepts), self._width(X)))
        if count <= step:
            return reduce(self._scores(X, intercepts, tolerance, threads))
        parts = (
            X[start : start + step] if hasattr(X, "shape") else take_rows(X, np.arange(start, min(start + step, count)))
            for start in range(0, count, step)
        )
        return np.concatenate([reduce(self._scores(part, intercepts, tolerance, threads)) for part in parts])

    def _width(self, X: Any) -> int:
        """The values held for each row while it is scored."""
        if not self._choice.has_features:
            return len(self._support)
        if self._coef is not None:
            return 1
        return int(self._expansion.dense_width) if len(self._support) else 1

    def _scores(self, X: Any, intercepts: Vector, tolerance: float | None, threads: Threads) -> Array:
        if self._coef is not None:
            sums = self._products(X, threads)
        elif not len(self._support):
            sums = np.zeros((len(intercepts), count_rows(X)))
        elif self._choice.has_features:
            return _finite(self._expansion.at(X, intercepts, tolerance, threads))
        else:
            values = self._choice.call(X, self._vectors) if callable(self._choice.kernel) else X[:, self._support]
            sums = self.weights.T @ values.T
        return _finite((sums.toarray() if sparse.issparse(sums) else sums) + intercepts[:, None])

    def _products(self, X: Matrix, threads: Threads) -> Matrix:
        """w·x for each output and row."""
        if sparse.issparse(self._coef) and is_wide(X):  # SciPy's product would make an index of all the columns.
            columns, narrow = self._narrow_coef
            return narrow @ select_columns(X, columns).T
        with limited_blas(threads, X.size * self._coef.shape[0]):
            return self._coef @ X.T

    @cached_property
    def _narrow_coef(self) -> tuple[Indices, Matrix]:
        """The columns that have any weight, and the weights there."""
        columns = stored_columns(self._coef)
        return columns, select_columns(self._coef, columns)


def _finite(scores: Array) -> Array:
    if not np.isfinite(scores).all():
        raise ValueError(OVERFLOW)
    return scores
