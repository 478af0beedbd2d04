"""From the caller's choice of kernel to an operator on the training rows."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from widemargin.model.kernel_choice import KernelChoice, count_rows, take_rows
from widemargin.operators.cluster.kernel import ShardedKernel
from widemargin.operators.cluster.rows import ShardedRows
from widemargin.operators.gpu.availability import require
from widemargin.operators.kernel.computed import ComputedKernel
from widemargin.operators.kernel.functions import FUNCTIONS
from widemargin.operators.kernel.precomputed import CalledKernel, StoredKernel
from widemargin.operators.kernel.prepared import Prepared
from widemargin.operators.protocol import Kernel
from widemargin.runtime.arrays import Array, Matrix, Vector
from widemargin.runtime.threads import Threads
from widemargin.training.kernels_sharded import pooled

KERNEL_NAMES = (*FUNCTIONS, "precomputed")
_VALUES_A_PASS = 2**18
_ROUNDING_ASYMMETRY = 1e-5


def resolve_gamma(gamma: str | float, X: Matrix, weights: Vector) -> float:
    if not isinstance(gamma, str):
        return float(gamma)
    variance = _variance(X, weights / weights.sum()) if gamma == "scale" else 1.0
    if not np.isfinite(variance):
        raise ValueError(
            "The dual coefficients or intercepts are not finite, because the variance of X overflows float64. "
            "Scale the features."
        )
    return 1.0 / (X.shape[1] * variance) if variance > 1e-300 else 1.0


def _variance(X: Matrix, shares: Vector) -> float:
    """Of all the entries, with each row counted by its share."""
    width = X.shape[1]
    if isinstance(X, ShardedRows):
        return float(pooled(X, _moments, shares)[1])
    with np.errstate(over="ignore", invalid="ignore"):
        if sparse.issparse(X):
            counts = np.diff(X.indptr)
            values, entry_shares = X.data.astype(np.float64), np.repeat(shares, counts)
            mean = entry_shares @ values / width
            return float((entry_shares @ (values - mean) ** 2 + shares @ (width - counts) * mean**2) / width)
        # Moments about one of the entries: a constant X then has no variance at all, and a far one loses no digits.
        origin, first, second = np.float64(X[shares.argmax(), 0]), 0.0, 0.0
        for start in range(0, len(X), step := max(1, _VALUES_A_PASS // width)):
            part = shares[start : start + step]
            values = np.subtract(X[start : start + step], origin)
            values[part == 0] = 0
            first, second = first + (part @ values).sum(), second + part @ np.vecdot(values, values)
        return float(second / width - (first / width) ** 2)


def _moments(X: Matrix, shares: Vector) -> tuple[float, float]:
    """The mean and variance of a shard's entries."""
    origin = float(X[shares.argmax(), 0])
    return origin + float(shares @ (X.mean(axis=1, dtype=np.float64) - origin)), _variance(X, shares)


def check_device(device: str, kernel: Any) -> None:
    """Refuse a fit that cannot run where it was asked to."""
    if device == "cpu":
        return
    if callable(kernel) or kernel == "precomputed":
        raise ValueError(
            f"device={device!r} computes kernel values from features, so it has nothing to do for a precomputed or "
            "callable kernel. Use device='cpu', or one of the built-in kernels."
        )
    require(device)


def open_kernel(choice: KernelChoice, X: Any, threads: Threads, cache_bytes: int, centred: bool = False) -> Kernel:
    """`centred` allows a linear kernel to move the origin, which changes only the intercept."""
    if isinstance(X, ShardedRows):
        return ShardedKernel.of(X, choice.function(), threads, centred)
    if choice.has_features:
        data = Prepared(X, choice.function(), threads, centred)
        if choice.device == "cpu":
            return ComputedKernel(data, threads)
        from widemargin.operators.gpu.kernel import GpuKernel

        return GpuKernel.of(data, choice.device, threads)
    if not callable(choice.kernel):
        return StoredKernel(_symmetric(X), threads)
    if 8 * count_rows(X) ** 2 <= cache_bytes:
        return StoredKernel(_symmetric(choice.call(X, X)), threads)
    return CalledKernel(
        lambda rows, columns: choice.call(take_rows(X, rows), take_rows(X, columns)), count_rows(X), threads
    )


def _symmetric(matrix: Array) -> Array:
    # One product from each side exposes an asymmetric part, without the slow pass of a transpose.
    probe = np.cos(np.arange(len(matrix), dtype=matrix.dtype))
    left, right = probe @ matrix, matrix @ probe
    size = np.abs(matrix.diagonal()).max() * np.sqrt(len(matrix)) + np.abs(left).max()
    if np.abs(left - right).max() <= (_ROUNDING_ASYMMETRY if matrix.dtype == np.float32 else 1e-9) * size:
        return matrix
    if np.abs(left - right).max() > _ROUNDING_ASYMMETRY * size:
        warnings.warn("The kernel matrix is not symmetric, so its symmetric part (K + K.T) / 2 is used.", stacklevel=2)
    return (matrix + matrix.T) / 2  # type: ignore[no-any-return]
