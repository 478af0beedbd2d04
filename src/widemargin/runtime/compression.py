"""Dense rows that are mostly zeros, as a CSR array."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from scipy import sparse

from widemargin.runtime.arrays import Array, Indices, Matrix, frozen
from widemargin.runtime.jit import inlined, jit
from widemargin.runtime.simd import count_bits, non_zero_bits
from widemargin.runtime.sizes import CENTRE_SAMPLE
from widemargin.runtime.threads import Threads

# Dense rows are read faster as they are if they are narrow, or have more than this share of non-zeros.
_LEAST_COLUMNS, _MOST_NON_ZEROS = 256, 0.05


def is_mostly_zeros(X: Array) -> bool:
    """By a sample of the rows."""
    if X.shape[1] < _LEAST_COLUMNS or np.count_nonzero(X[len(X) // 2]) > 10 * _MOST_NON_ZEROS * X.shape[1]:
        return False
    sample = X[:: max(1, len(X) // CENTRE_SAMPLE)]
    return bool(np.count_nonzero(sample) <= _MOST_NON_ZEROS * sample.size)


def compressed(X: Matrix, threads: Threads) -> Matrix:
    """In float32 unless X is float64. SciPy's own conversion takes thirty times as long."""
    if sparse.issparse(X):
        return X if X.format == "csr" else sparse.csr_array(X)
    X, starts, work = frozen(np.ascontiguousarray(X)), np.zeros(len(X) + 1, np.int64), 3 * X.nbytes
    threads.split(lambda *part: _count(X, starts[1:], *part), len(X), work)
    np.cumsum(starts, out=starts)
    values, columns = np.empty(starts[-1], np.result_type(X, np.float32)), np.empty(starts[-1], np.int32)
    threads.split(lambda *part: _copy(X, starts, values, columns, *part), len(X), work + 200 * len(values))
    rows = sparse.csr_array((values, columns, starts.astype(np.int32) if len(values) < 2**31 else starts), X.shape)
    rows.has_canonical_format = True
    return rows


@inlined
def _marks(X: Array, row: int, first: int) -> int:
    """A bit for each non-zero among 64 columns."""
    if first + 64 <= X.shape[1]:
        return non_zero_bits(X, row * X.shape[1] + first)  # type: ignore[no-any-return]
    bits = np.uint64(0)
    for column in range(first, X.shape[1]):
        bits |= np.uint64(X[row, column] != 0) << np.uint64(column - first)
    return bits  # type: ignore[return-value]


@jit
def _count(X: Array, counts: Indices, first: int, last: int) -> None:
    for row in range(first, last):
        for start in range(0, X.shape[1], 64):
            counts[row] += count_bits(_marks(X, row, start))


@jit
def _copy(X: Array, starts: Indices, values: Array, columns: Array, first: int, last: int) -> None:
    for row in range(first, last):
        at = np.uint64(starts[row])
        for start in range(0, X.shape[1], 64):
            bits = np.uint64(_marks(X, row, start))
            while bits:
                column = np.uint64(start) + trailing_zeros(bits)
                values[at], columns[at] = X[row, column], column
                at, bits = at + np.uint64(1), bits & (bits - np.uint64(1))
