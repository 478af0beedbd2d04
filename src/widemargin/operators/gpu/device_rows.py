"""Prepared rows in device memory, in the form that each precision and kernel function reads."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from widemargin.operators.gpu.availability import DeviceError
from widemargin.operators.gpu.device import Device, Tensor
from widemargin.operators.gpu.programs import OTHER_FORMULAS, PRODUCT_FORMULAS, DenseRows, SparseRows
from widemargin.operators.kernel.prepared import Prepared, PreparedRows
from widemargin.runtime.arrays import Indices

TORCH_TYPES = {4: torch.float32, 8: torch.float64}
_VALUES_A_COPY = 2**24
_TABLE_VALUES = 2**24  # The most that a table of sparse parts holds, unless one column alone has more.
# Each row's largest value is scaled to just under 2^15. Half precision ends at 2^16, and its steps at 2^-24.
_HALF_EXPONENT, _LEAST_EXPONENT = 15, -100


def method_for(data: Prepared, itemsize: int) -> str:
    """How `programs` sums over the features."""
    if (formula := type(data.formula).__name__) in OTHER_FORMULAS:
        return "terms"
    if formula not in PRODUCT_FORMULAS:
        raise DeviceError(f"The kernel {formula} has no GPU program. Use device='cpu'.")
    return "halves" if itemsize == 4 else "product"


def padded_width(features: int, method: str) -> int:
    """Whole steps of the program's loop over the features, so that no load needs a mask."""
    step = {"terms": 4, "product": 16, "halves": 16 if features <= 16 else 32 if features <= 32 else 64}[method]
    return max(-(-features // step), 1) * step


class DeviceRows:
    """Rows cross to the device once, and each precision's form is made there when first used."""

    def __init__(self, data: Prepared, prepared: PreparedRows, device: Device) -> None:
        self.data, self.prepared, self.device = data, prepared, device
        self._forms: dict[int, tuple[DenseRows, tuple[Tensor, ...]]] = {}
        self._lock = device.lock()
        count, self._features = prepared.dense.shape
        with device.session():
            self._values = device.empty((count, padded_width(self._features, method_for(data, 8))), torch.float64)
            self._values[:, self._features :] = 0
            centre = device.send(data.centre)
            for part in self._parts():
                values = self._values[part, : self._features]
                torch.sub(device.send(prepared.dense[part]), centre, out=values).mul_(data.scale)

    def form(self, itemsize: int) -> tuple[DenseRows, tuple[Tensor, ...]]:
        """The dense parts, and the arrays of the sparse parts if there are any."""
        with self._lock:
            if itemsize not in self._forms:
                with self.device.session():
                    self._forms[itemsize] = self._dense_form(itemsize), self._sparse_form(itemsize)
            return self._forms[itemsize]

    def _parts(self) -> Iterator[slice]:
        step = max(1, _VALUES_A_COPY // self._values.shape[1])
        return (slice(start, start + step) for start in range(0, len(self._values), step))

    def _dense_form(self, itemsize: int) -> DenseRows:
        count, dtype = len(self._values), TORCH_TYPES[itemsize]
        scalars = self.device.empty((count, 2), dtype)
        scalars[:, 0], scalars[:, 1] = self.device.send(self.prepared.offsets), 1
        if method_for(self.data, itemsize) != "halves":
            return DenseRows(self._values.to(dtype), scalars)
        halves = self.device.empty((count, 2, padded_width(self._features, "halves")), torch.float16).zero_()
        for part in self._parts():
            values = self._values[part]
            exponents = torch.frexp(values.abs().amax(1, keepdim=True)).exponent.clamp(min=_LEAST_EXPONENT)
            units = ((exponents.long() + (1023 - _HALF_EXPONENT)) << 52).view(torch.float64)  # Exact powers of two.
            scaled, (high, low) = values / units, halves[part, :, : values.shape[1]].unbind(1)
            high.copy_(scaled)
            low.copy_(scaled.sub_(high))
            scalars[part, 1:] = units
        return DenseRows(halves, scalars)

    def _sparse_form(self, itemsize: int) -> tuple[Tensor, ...]:
        if (sparse_part := self.prepared.sparse_part) is None:
            return ()
        starts, features = (
            self.device.send(np.asarray(part, np.int64)) for part in (sparse_part.indptr, sparse_part.indices)
        )
        return starts, features, self.device.send(sparse_part.data).to(TORCH_TYPES[itemsize])

    def tables(self, columns: Indices, against: tuple[Tensor, ...]) -> Iterator[tuple[int, int, SparseRows | None]]:
        """Cut these rows, as columns, into stretches whose sparse parts fit one table.

        `against` holds the sparse parts of the rows that they will meet.
        """
        if self.prepared.sparse_part is None:
            yield 0, len(columns), None
            return
        sparse_part, pending = self.prepared.sparse_part, [(0, len(columns))]
        sizes = np.cumsum(np.append(0, sparse_part.indptr[columns + 1] - sparse_part.indptr[columns]))
        while pending:
            first, last = pending.pop()
            if (
                last - first > 1
                and min(sizes[last] - sizes[first], sparse_part.shape[1]) * (last - first) > _TABLE_VALUES
            ):
                pending += [((first + last) // 2, last), (first, (first + last) // 2)]
            else:
                yield first, last, self._table(sparse_part[columns[first:last]], against) if against else None

    def _table(self, chosen: Any, against: tuple[Tensor, ...]) -> SparseRows:
        count, stride = chosen.shape[0], -(-chosen.shape[0] // 16) * 16
        lines = np.full(chosen.shape[1], -1, np.int32)
        lines[chosen.indices] = 0
        used = np.flatnonzero(lines == 0)
        lines[used] = np.arange(len(used))
        places = lines[chosen.indices] * np.int64(stride) + np.repeat(np.arange(count), np.diff(chosen.indptr))
        table = against[2].new_zeros(max(len(used), 1) * stride)
        table[self.device.send(places)] = self.device.send(chosen.data).to(table.dtype)
        return SparseRows(against[0], against[1], against[2], self.device.send(lines), table, stride)
