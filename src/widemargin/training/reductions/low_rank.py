"""Explicit features for a kernel of low rank, such as a polynomial one or RBF on two or three columns.

At a large C decomposition needs millions of steps on those, and the linear solvers a hundred.
"""

import numpy as np
from scipy.linalg import lapack

from widemargin.operators.protocol import Kernel
from widemargin.runtime.arrays import Array, Indices
from widemargin.runtime.job import Job
from widemargin.runtime.memory import spare_memory

SAMPLE_ROWS, SAMPLE_RANK = 480, 360
LARGEST_RANK, LARGEST_FACTOR = 1000, 1e8
_LARGEST_FETCHED = 4e6  # Of a factor whose columns come from a cluster.
_PEAK_BYTES_A_VALUE = 20  # The factor is held twice while it is transposed, and the solver needs some room too.
NOISE = 2e-15


def factor(kernel: Kernel, rows: Indices, error: float, job: Job) -> Array | None:
    """Pivoted Cholesky: F with FFᵀ within `error` (or rounding) of K[rows, rows], or None if F would be wide."""
    if not kernel.positive_definite:
        return None
    kernel, count = kernel.in_float64(), min(len(rows), SAMPLE_ROWS)
    sample = kernel.block(rows[np.arange(count) * len(rows) // count])[:, :count]
    if lapack.dpstrf(sample, tol=max(error, 10 * NOISE * sample.diagonal().max()))[2] > SAMPLE_RANK:
        return None
    left, room = kernel.diagonal(rows), _LARGEST_FETCHED if kernel.location == "cluster" else LARGEST_FACTOR
    room = min(room, max(spare_memory(), 0) / _PEAK_BYTES_A_VALUE)
    enough, product = np.maximum(error, NOISE * left), kernel.restrict(rows)
    columns = np.empty((int(min(LARGEST_RANK, room / len(rows))), len(rows)))
    for rank in range(len(columns)):
        pivot = int(np.where(left > enough, left, 0.0).argmax())
        if left[pivot] <= enough[pivot]:
            return np.ascontiguousarray(columns[:rank].T) if rank else None
        if job.out_of_time():
            break
        column = product(rows[pivot : pivot + 1], np.ones(1)) - columns[:rank, pivot] @ columns[:rank]
        columns[rank] = column / np.sqrt(left[pivot])
        left -= columns[rank] ** 2
        left[pivot] = 0.0
    return None
