"""Prepared rows in device memory, in the form that each precision and kernel function reads."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from widemargin.operators.gpu.availability import DeviceError
from widemargin.operators.gpu.card import Card, Tensor
from widemargin.operators.gpu.programs import Rows, Tails
from widemargin.operators.kernel import functions
from widemargin.operators.kernel.prepared import Prepared, Side
from widemargin.runtime.arrays import Indices

TORCH_TYPES = {4: torch.float32, 8: torch.float64}
_VALUES_A_COPY = 2**24
_TABLE_VALUES = 2**24  # The most that a table of tails holds, unless one column alone has more.
# Each row's largest value is scaled to just under 2^15. Half precision ends at 2^16, and its steps at 2^-24.
_HALF_EXPONENT, _LEAST_EXPONENT = 15, -100
# The formulas that `programs` has a branch for.
_PRODUCTS = functions.Linear, functions.Polynomial, functions.Sigmoid, functions.Gaussian
_OTHER_TERMS = functions.Laplacian, functions.ChiSquared, functions.GaussianByDifferences


def method_for(data: Prepared, itemsize: int) -> str:
    """How `programs` sums over the features."""
    if (formula := type(data.formula)) in _OTHER_TERMS:
        return "terms"
    if formula not in _PRODUCTS:
        raise DeviceError(f"The kernel {formula.__name__} has no GPU program. Use device='cpu'.")
    return "halves" if itemsize == 4 else "product"


def padded_width(features: int, method: str) -> int:
    """Whole steps of the program's loop over the features, so that no load needs a mask."""
    step = {"terms": 4, "product": 16, "halves": 16 if features <= 16 else 32 if features <= 32 else 64}[method]
    return max(-(-features // step), 1) * step


class Resident:
    """One side's rows. They cross to the device once, and each precision's form is made there when first used."""

    def __init__(self, data: Prepared, side: Side, card: Card) -> None:
        self.data, self.side, self.card = data, side, card
        self._forms: dict[int, tuple[Rows, tuple[Tensor, ...]]] = {}
        self._lock = card.lock()
        count, self._features = side.head.shape
        with card.session():
            self._values = card.empty((count, padded_width(self._features, method_for(data, 8))), torch.float64)
            self._values[:, self._features :] = 0
            centre = card.send(data.centre)
            for part in self._parts():
                values = self._values[part, : self._features]
                torch.sub(card.send(side.head[part]), centre, out=values).mul_(data.scale)

    def form(self, itemsize: int) -> tuple[Rows, tuple[Tensor, ...]]:
        """The heads, and the arrays of the tails if there are any."""
        with self._lock:
            if itemsize not in self._forms:
                with self.card.session():
                    self._forms[itemsize] = self._heads(itemsize), self._tails(itemsize)
            return self._forms[itemsize]

    def _parts(self) -> Iterator[slice]:
        step = max(1, _VALUES_A_COPY // self._values.shape[1])
        return (slice(start, start + step) for start in range(0, len(self._values), step))

    def _heads(self, itemsize: int) -> Rows:
        count, dtype = len(self._values), TORCH_TYPES[itemsize]
        scalars = self.card.empty((count, 2), dtype)
        scalars[:, 0], scalars[:, 1] = self.card.send(self.side.offsets), 1
        if method_for(self.data, itemsize) != "halves":
            return Rows(self._values.to(dtype), scalars)
        halves = self.card.empty((count, 2, padded_width(self._features, "halves")), torch.float16).zero_()
        for part in self._parts():
            values = self._values[part]
            exponents = torch.frexp(values.abs().amax(1, keepdim=True)).exponent.clamp(min=_LEAST_EXPONENT)
            units = ((exponents.long() + (1023 - _HALF_EXPONENT)) << 52).view(torch.float64)  # Exact powers of two.
            scaled, (high, low) = values / units, halves[part, :, : values.shape[1]].unbind(1)
            high.copy_(scaled)
            low.copy_(scaled.sub_(high))
            scalars[part, 1:] = units
        return Rows(halves, scalars)

    def _tails(self, itemsize: int) -> tuple[Tensor, ...]:
        if (tail := self.side.tail) is None:
            return ()
        starts, features = (self.card.send(np.asarray(part, np.int64)) for part in (tail.indptr, tail.indices))
        return starts, features, self.card.send(tail.data).to(TORCH_TYPES[itemsize])

    def tables(self, columns: Indices, against: tuple[Tensor, ...]) -> Iterator[tuple[int, int, Tails | None]]:
        """Cut these rows, as columns, into stretches whose tails fit one table. `against` is the other side's tails."""
        if self.side.tail is None:
            yield 0, len(columns), None
            return
        tail, pending = self.side.tail, [(0, len(columns))]
        sizes = np.cumsum(np.append(0, tail.indptr[columns + 1] - tail.indptr[columns]))
        while pending:
            first, last = pending.pop()
            if last - first > 1 and min(sizes[last] - sizes[first], tail.shape[1]) * (last - first) > _TABLE_VALUES:
                pending += [((first + last) // 2, last), (first, (first + last) // 2)]
            else:
                yield first, last, self._table(tail[columns[first:last]], against) if against else None

    def _table(self, chosen: Any, against: tuple[Tensor, ...]) -> Tails:
        count, stride = chosen.shape[0], -(-chosen.shape[0] // 16) * 16
        lines = np.full(chosen.shape[1], -1, np.int32)
        lines[chosen.indices] = 0
        used = np.flatnonzero(lines == 0)
        lines[used] = np.arange(len(used))
        places = lines[chosen.indices] * np.int64(stride) + np.repeat(np.arange(count), np.diff(chosen.indptr))
        table = against[2].new_zeros(max(len(used), 1) * stride)
        table[self.card.send(places)] = self.card.send(chosen.data).to(table.dtype)
        return Tails(against[0], against[1], against[2], self.card.send(lines), table, stride)
