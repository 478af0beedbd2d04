"""Rows in this process: a dense or sparse matrix, a precomputed kernel, or whatever a callable kernel accepts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from widemargin.model.kernel_choice import KernelChoice, count_rows, take_rows
from widemargin.operators.kernel.computed import ComputedKernel
from widemargin.operators.kernel.precomputed import CalledKernel, StoredKernel, symmetric_part
from widemargin.operators.kernel.prepared import Prepared
from widemargin.operators.protocol import Kernel
from widemargin.runtime.arrays import Indices, Matrix, Vector
from widemargin.runtime.sizes import CACHED_VALUES
from widemargin.runtime.threads import Threads
from widemargin.training.data import statistics
from widemargin.training.duplicates import RowHashes


@dataclass(frozen=True)
class LocalData:
    X: Any
    is_local = True

    @property
    def is_sparse(self) -> bool:
        return bool(sparse.issparse(self.X))

    @property
    def batch(self) -> int:
        return count_rows(self.X)

    def take(self, rows: Indices) -> Any:
        return take_rows(self.X, rows)

    def take_float64(self, rows: Indices) -> Matrix:
        """With no float32 copy of them all on the way."""
        if self.is_sparse or self.X.dtype == np.float64:
            return self.X[rows].astype(np.float64, copy=False)
        taken = np.empty((len(rows), self.X.shape[1]))
        step = max(1, CACHED_VALUES // self.X.shape[1])
        for start in range(0, len(rows), step):
            taken[start : start + step] = self.X[rows[start : start + step]]
        return taken

    def moments(self, of: statistics.Moments, shares: Vector) -> tuple[Any, Any]:
        return of(self.X, shares)

    def hashes(self, threads: Threads) -> RowHashes:
        return RowHashes.of(self.X, threads)

    def projections(self) -> Vector:
        return statistics.projections(self.X)

    def kernel(self, choice: KernelChoice, threads: Threads, cache_bytes: int, centred: bool) -> Kernel:
        if choice.has_features:
            data = Prepared(self.X, choice.function(), threads, centred)
            if choice.device == "cpu":
                return ComputedKernel(data, threads)
            from widemargin.operators.gpu.kernel import GpuKernel

            return GpuKernel.of(data, choice.device, threads)
        if not callable(choice.kernel):
            return StoredKernel(symmetric_part(self.X), threads)
        count = count_rows(self.X)
        if 8 * count**2 <= cache_bytes:
            return StoredKernel(symmetric_part(choice.call(self.X, self.X)), threads)
        return CalledKernel(lambda rows, columns: choice.call(self.take(rows), self.take(columns)), count, threads)
