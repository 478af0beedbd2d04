"""Rows in this process: a dense or sparse matrix, a precomputed kernel, or whatever a callable kernel accepts."""

from dataclasses import dataclass
from typing import Any

from scipy import sparse

from widemargin.model.kernel_choice import KernelChoice, count_rows, take_rows
from widemargin.operators.kernel.computed import ComputedKernel
from widemargin.operators.kernel.precomputed import CalledKernel, StoredKernel, symmetric_part
from widemargin.operators.kernel.prepared import Prepared
from widemargin.operators.kernel.wide import WideKernel, pays_to_keep
from widemargin.operators.protocol import Kernel
from widemargin.runtime.arrays import Indices, Vector, as_floats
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

    def moments(self, of: statistics.Moments, shares: Vector) -> tuple[Any, Any]:
        return of(self.X, shares)

    def hashes(self, threads: Threads) -> RowHashes:
        return RowHashes.of(self.X, threads)

    def projections(self) -> Vector:
        return statistics.projections(self.X)

    def kernel(self, choice: KernelChoice, threads: Threads, cache_bytes: int, centred: bool) -> Kernel:
        if choice.has_features:
            return self._on_features(choice, threads, cache_bytes, centred)
        if not callable(choice.kernel):
            return StoredKernel(symmetric_part(self.X), threads)
        count = count_rows(self.X)
        if 8 * count**2 <= cache_bytes:
            return StoredKernel(symmetric_part(choice.call(self.X, self.X)), threads)
        return CalledKernel(lambda rows, columns: choice.call(self.take(rows), self.take(columns)), count, threads)

    def _on_features(self, choice: KernelChoice, threads: Threads, cache_bytes: int, centred: bool) -> Kernel:
        X, function = self.X, choice.function()
        if choice.device != "cpu":
            from widemargin.operators.gpu.kernel import GpuKernel

            return GpuKernel.of(Prepared(as_floats(X), function, threads, centred), choice.device, threads)
        if pays_to_keep(X, function, cache_bytes) and (wide := WideKernel.of(X, function, threads, centred)):
            return wide
        return ComputedKernel(Prepared(X, function, threads, centred, allow_counts=True), threads)
