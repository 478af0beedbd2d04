"""The kernel operator on a GPU. Each call sends one list, runs one program and waits once."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import torch

from widemargin.operators.blocks import padded
from widemargin.operators.gpu import programs
from widemargin.operators.gpu.device import HOPPER, Device, Tensor
from widemargin.operators.gpu.device_rows import TORCH_TYPES, DeviceRows, method_for, padded_width
from widemargin.operators.kernel.functions import GaussianByDifferences
from widemargin.operators.kernel.on_features import KernelOnFeatures
from widemargin.operators.kernel.prepared import Prepared
from widemargin.operators.protocol import Location, Product
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.threads import Threads

_LOG2_E = math.log2(math.e)
# Multiply-adds in one launch, which cannot be interrupted: under 0.1 s on an H200.
_LAUNCH_WORK = {"halves": 4e12, "product": 4e11, "terms": 1e11}
_LARGE_SHARED_MEMORY = 200_000
_WAVES = 2  # Programs for each multiprocessor, below which the columns are divided as well as the rows.
_WIDE, _SEGMENTS_WHEN_WIDE = 256, 4  # Rows this wide fall out of the cache unless several programs share them.


def _shape(method: str, width: int, has_sparse_part: bool, device: Device) -> dict[str, int]:
    """The tile's size and how it is run. The two large shapes were tuned on an H200."""
    if method == "terms":
        rows, columns, depth, warps, stages = 64, 64, 4, 8, 2
    elif method == "product":
        # From 64 rows, Triton before 3.8 picks Blackwell's newest tensor cores, which have no float64, and fails.
        rows, columns, depth, warps, stages = 64 if device.generation <= HOPPER else 32, 64, 16, 4, 2
    elif has_sparse_part or device.shared_bytes < _LARGE_SHARED_MEMORY:
        rows, columns, depth, warps, stages = 64, 64, min(width, 64), 4, 2
    elif width <= 64:
        rows, columns, depth, warps, stages = 128, 64, width, 4, 3
    else:  # On Blackwell, Triton before 3.9 needs more shared memory for three stages than there is.
        rows, columns, depth, warps, stages = 128, 128, 64, 8, 3 if device.generation <= HOPPER else 2
    if device.interpreted:  # Its time goes by the number of tiles, not their size.
        rows = columns = 256
    options = {"num_warps": warps, "num_stages": stages, "enable_fp_fusion": True}
    return {"ROWS": rows, "COLUMNS": columns, "DEPTH": depth, **options}


class GpuKernel(KernelOnFeatures):
    """There is no cache, because a value is computed here sooner than the host could read it."""

    location: Location = "device"

    def __init__(self, own: DeviceRows, threads: Threads, dtype: np.dtype[Any] | None = None) -> None:
        super().__init__(own.data, dtype)
        self._own, self._device, self._threads = own, own.device, threads
        self._method, formula = method_for(self.data, self.dtype.itemsize), self.data.formula
        self._width = padded_width(own.prepared.dense.shape[1], self._method)
        self._shape = _shape(self._method, self._width, own.prepared.sparse_part is not None, self._device)
        self._one_step = self._method == "halves" and self._width == self._shape["DEPTH"]
        factor = -_LOG2_E * (formula.gamma if isinstance(formula, GaussianByDifferences) else 2)
        with self._device.session():
            constants = self._device.send(np.array([getattr(formula, "coef0", 0.0), factor]))
            constants = constants.to(TORCH_TYPES[self.dtype.itemsize])
        self._function = constants, getattr(formula, "degree", 0), self._width, type(formula).__name__, self._method

    @staticmethod
    def of(data: Prepared, device_name: str, threads: Threads) -> "GpuKernel":
        return GpuKernel(DeviceRows(data, data.own, Device.named(device_name)), threads)

    def in_float64(self) -> "GpuKernel":
        return self if self.dtype == np.float64 else self._in_float64

    @cached_property
    def _in_float64(self) -> "GpuKernel":
        return GpuKernel(self._own, self._threads, np.dtype(np.float64))

    def block(self, rows: Indices) -> Array:
        device, shape, count, stride = self._device, self._shape, len(rows), padded(len(rows), self.dtype.itemsize)
        dense, sparse_parts = self._own.form(self.dtype.itemsize)
        with device.session():
            matrix, chosen = device.empty((count, stride), dense.scalars.dtype), device.send(rows.astype(np.int32))
            for first, last, table in self._own.tables(rows, sparse_parts):
                grid = -(-stride // shape["ROWS"]), -(-(last - first) // shape["COLUMNS"])
                programs.gram[grid](matrix, stride, dense, chosen, count, first, last, table, *self._function, **shape)
            return device.receive(matrix)

    def restrict(self, rows: Indices) -> Product:
        sent: Tensor | None = None

        def product(columns: Indices, weights: Vector) -> Vector:
            nonlocal sent
            if not len(columns) or not len(rows):
                return np.zeros(len(rows))
            with self._device.session():
                chosen = self._device.send(rows.astype(np.int32)) if sent is None else sent
                sums = self._device.receive(self.apply(chosen, columns, weights))
            sent = chosen  # Other threads' streams may read it only now that it has arrived.
            return sums

        return product

    def apply(self, chosen: Tensor, columns: Indices, weights: Vector) -> Tensor:
        """K[chosen, columns] @ weights, on the device. Call it within a session."""
        tiles, step = -(-len(chosen) // self._shape["ROWS"]), self._shape["COLUMNS"]
        wanted = max(_WAVES * self._device.processors // tiles, _SEGMENTS_WHEN_WIDE if self._width >= _WIDE else 1)
        length = -(-len(columns) // (wanted * step)) * step
        starts = np.append(np.arange(0, len(columns), length), len(columns))
        sums = self.sums(self._own, chosen, columns, weights, starts)
        return sums[0] if len(sums) == 1 else sums.sum(0)

    def sums(self, other: DeviceRows, chosen: Tensor, columns: Indices, weights: Vector, starts: Indices) -> Tensor:
        """For each segment of the columns, from one of `starts` to the next, the weighted sums on rows of `other`."""
        rows, sparse_parts = other.form(self.dtype.itemsize)
        if self._own.prepared.sparse_part is None or not len(columns):
            return self._launch(rows, chosen, columns, weights, starts, None)
        sums = self._device.empty((len(starts) - 1, len(chosen)), torch.float64).zero_()
        for first, last, table in self._own.tables(columns, sparse_parts):
            low, high = np.searchsorted(starts, first, "right") - 1, np.searchsorted(starts, last)
            within = np.clip(starts[low : high + 1], first, last) - first
            sums[low:high] += self._launch(rows, chosen, columns[first:last], weights[first:last], within, table)
        return sums

    def _launch(
        self, rows: programs.DenseRows, chosen: Tensor, columns: Indices, weights: Vector, starts: Indices, table: Any
    ) -> Tensor:
        listed, segments, shape, device = len(columns), len(starts) - 1, self._shape, self._device
        # Weights, columns and starts travel as one array, because a copy costs more to start than to make.
        plan = np.empty(2 * listed + len(starts), self.dtype)
        indices = plan[listed:].view(np.int32)
        plan[:listed], indices[:listed], indices[listed : listed + len(starts)] = weights, columns, starts
        given = self._own.form(self.dtype.itemsize)[0], device.send(plan), segments, listed, table, *self._function
        # Long work is cut by rows, which changes no sum, so that Ctrl-C is seen between the pieces.
        step = max(
            int(_LAUNCH_WORK[self._method] / (max(listed, 1) * (self._width + 32))),
            -(-_WAVES * device.processors // segments) * shape["ROWS"],
        )
        step, parts = -(-step // shape["ROWS"]) * shape["ROWS"], []
        for start in range(0, len(chosen), step):
            if start:
                device.wait()
            self._threads.checkpoint()
            some = chosen if len(chosen) <= step else chosen[start : start + step]
            parts.append(device.empty((segments, len(some)), torch.float64))
            grid = (-(-len(some) // shape["ROWS"]) * segments,)
            programs.weighted_sums[grid](parts[-1], rows, some, len(some), *given, ONE_STEP=self._one_step, **shape)
        return parts[0] if len(parts) == 1 else torch.cat(parts, 1)
