"""A fitted model's scores for new rows, a bounded number of rows at a time."""

import warnings
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from widemargin.model import many_pairs
from widemargin.model.kernel_choice import KernelChoice, count_rows, take_rows
from widemargin.model.votes import Voting
from widemargin.operators.compression import compressed, is_mostly_zeros
from widemargin.operators.features.scores import score_rows
from widemargin.operators.gpu.availability import DeviceError, require
from widemargin.operators.kernel.expansion import ExactValues, Expansion, Settled
from widemargin.runtime.arrays import Array, Indices, Matrix, Vector, as_floats
from widemargin.runtime.native_pools import serial_blas
from widemargin.runtime.sizes import CACHED_VALUES, PIECE_VALUES
from widemargin.runtime.sparse_columns import is_wide, select_columns, stored_columns
from widemargin.runtime.threads import Threads, limited_blas

if TYPE_CHECKING:
    from widemargin.operators.gpu.expansion import GpuExpansion

OVERFLOW = "X has values so large that its scores overflow float64. Scale it as the training data was."
_LEAST_ROWS = 256
# With this many scores a row, reducing them is real work. Threads then take whole batches, which stay in cache.
_SHARED_FROM_OUTPUTS = 40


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

    @property
    def _vectors_to_pack(self) -> Matrix:
        if sparse.issparse(self._vectors):
            return sparse.csr_array(self._vectors)
        vectors = np.ascontiguousarray(self._vectors)
        if self._choice.device != "cpu":
            return as_floats(vectors)
        return compressed(vectors, Threads()) if vectors.size > CACHED_VALUES and is_mostly_zeros(vectors) else vectors

    @cached_property
    def _expansion(self) -> "Expansion | GpuExpansion":
        given = self._vectors_to_pack, self.weights, self._choice.function(), Threads()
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
        count, has_many_pairs = count_rows(X), self._has_many_pairs(len(intercepts))
        is_shared = has_many_pairs or (len(intercepts) >= _SHARED_FROM_OUTPUTS and self._choice.device == "cpu")
        step = many_pairs.ROWS if has_many_pairs else self._batch_rows(X, len(intercepts), is_shared)

        def score(rows: Any) -> Array:
            if has_many_pairs:
                return _finite(
                    self._many_pairs.reduced(self._values(rows, threads), count_rows(rows), intercepts, reduce)
                )
            return reduce(self._scores(rows, intercepts, tolerance, threads))

        def score_from(start: int) -> Array:
            stop = min(start + step, count)
            return score(X[start:stop] if hasattr(X, "shape") else take_rows(X, np.arange(start, stop)))

        if count <= step:
            return score(X)
        if not is_shared or callable(self._choice.kernel):  # The caller's own function stays on this thread.
            return np.concatenate(list(map(score_from, range(0, count, step))))
        with serial_blas():
            at_most = None if isinstance(reduce, Voting) else many_pairs.threads_at_most(len(intercepts))
            return np.concatenate(threads.side_by_side(score_from, range(0, count, step), at_most))

    def _batch_rows(self, X: Any, outputs: int, is_shared: bool) -> int:
        rows = PIECE_VALUES // max(outputs, self._width(X))
        return _LEAST_ROWS * max(1, min(rows, CACHED_VALUES // outputs if is_shared else rows) // _LEAST_ROWS)

    def _has_many_pairs(self, outputs: int) -> bool:
        if outputs < many_pairs.FEWEST or self._coef is not None or not len(self._support):
            return False
        cost = self._vectors.size / len(self._support) if self._choice.has_features else 0.0
        return many_pairs.pays(outputs, len(self._support), self.weights.nnz, cost)

    @cached_property
    def _many_pairs(self) -> many_pairs.ManyPairs:
        return many_pairs.ManyPairs(self.weights)

    @cached_property
    def _exact_values(self) -> ExactValues:
        return ExactValues(self._vectors_to_pack, self._choice.function())

    def _values(self, X: Any, threads: Threads) -> Array:
        """K[vectors, X], as a block."""
        if self._choice.has_features:
            return self._exact_values.at(X, threads)
        values = np.zeros((len(self._support), many_pairs.ROWS))
        values[:, : count_rows(X)] = self._given_values(X).T
        return values

    def _given_values(self, X: Any) -> Array:
        return self._choice.call(X, self._vectors) if callable(self._choice.kernel) else X[:, self._support]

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
            sums = self.weights.T @ self._given_values(X).T
        return _finite((sums.toarray() if sparse.issparse(sums) else sums) + intercepts[:, None])

    def _products(self, X: Matrix, threads: Threads) -> Matrix:
        """w·x for each output and row."""
        if sparse.issparse(self._coef) and is_wide(X):  # SciPy's product would make an index of all the columns.
            columns, narrow = self._narrow_coef
            return narrow @ select_columns(X, columns).T
        if isinstance(X, np.ndarray) and X.dtype != np.float64 and self._has_few_dense_weights:  # NumPy would copy X.
            return _finite(score_rows(X, self._coef, np.zeros(1), threads.n_jobs, winners=False)).T
        with limited_blas(threads, X.size * self._coef.shape[0]):
            return self._coef @ X.T

    @property
    def _has_few_dense_weights(self) -> bool:
        return isinstance(self._coef, np.ndarray) and len(self._coef) < _SHARED_FROM_OUTPUTS

    @cached_property
    def _narrow_coef(self) -> tuple[Indices, Matrix]:
        """The columns that have any weight, and the weights there."""
        columns = stored_columns(self._coef)
        return columns, select_columns(self._coef, columns)


def _finite(scores: Array | None) -> Array:
    if scores is None or not np.isfinite(scores).all():
        raise ValueError(OVERFLOW)
    return scores
