"""A fitted model's sums for new rows, on a GPU."""

from typing import Any

import numpy as np

from widemargin.operators.gpu.device import Device
from widemargin.operators.gpu.device_rows import DeviceRows
from widemargin.operators.gpu.kernel import GpuKernel
from widemargin.operators.kernel.functions import KernelFunction
from widemargin.operators.kernel.prepared import Prepared
from widemargin.runtime.arrays import Array, Matrix, Vector, as_floats
from widemargin.runtime.threads import Threads


class GpuExpansion:
    """`Expansion`, always in float64: the tensor cores' error is biased, and a prediction has no audit to catch that.

    Each output is one segment of the list of columns, so a row's result never depends on its batch.
    """

    def __init__(
        self, vectors: Matrix, weights: Any, function: KernelFunction, threads: Threads, device_name: str
    ) -> None:
        data = Prepared(vectors, function, threads)
        self._vectors, self._weights = DeviceRows(data, data.own, Device.named(device_name)), weights.tocsc()
        self.dense_width = data.own.dense.shape[1]

    def at(self, X: Matrix, intercepts: Vector, tolerance: float | None, threads: Threads) -> Array:
        """Scores of shape (outputs, rows)."""
        data, device, weights = self._vectors.data, self._vectors.device, self._weights
        kernel = GpuKernel(self._vectors, threads, np.dtype(np.float64))
        rows = DeviceRows(data, data.prepare(as_floats(X), threads), device)
        with device.session():
            chosen = device.send(np.arange(X.shape[0], dtype=np.int32))
            sums = device.receive(kernel.sums(rows, chosen, weights.indices, weights.data, weights.indptr))
        return sums + intercepts[:, None]
