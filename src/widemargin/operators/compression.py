"""Dense rows that are mostly zeros, as a CSR array."""

import numpy as np
from scipy import sparse

from widemargin.operators.features.packing import packed
from widemargin.runtime.arrays import Array, Matrix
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
    """SciPy's own conversion of dense rows is many times slower."""
    if sparse.issparse(X):
        return X if X.format == "csr" else sparse.csr_array(X)
    entries = packed(np.ascontiguousarray(X), np.arange(len(X)), np.zeros(X.shape[1]), 1.0, threads)
    assert entries is not None
    values, columns, starts = entries
    index = np.int32 if len(columns) < 2**31 else np.int64
    arrays = np.array(values) if len(values) else np.ones(len(columns)), columns.astype(index), starts.astype(index)
    rows = sparse.csr_array(arrays, X.shape)
    rows.has_canonical_format = True
    return rows
