"""A fitted model's sums for new rows, on a GPU."""

from dataclasses import replace
from typing import Any

import numpy as np

from widemargin.operators.expansion import Expansion
from widemargin.operators.functions import KernelFunction
from widemargin.operators.gpu.card import Card
from widemargin.operators.gpu.kernel import GpuKernel
from widemargin.operators.gpu.resident import Resident
from widemargin.operators.prepared import Side
from widemargin.runtime.arrays import Array, Indices, Matrix, Vector
from widemargin.runtime.threads import Threads


class GpuExpansion(Expansion):
    """Each output is one segment of the list of columns, so a row's result never depends on its batch."""

    def __init__(self, vectors: Matrix, weights: Any, function: KernelFunction, threads: Threads, device: str) -> None:
        super().__init__(vectors, weights, function, threads)
        self._vectors, self._by_output = Resident(self._data, self._data.own, Card.named(device)), weights.tocsc()

    def _scores(self, side: Side, rows: Indices, dtype: Any, intercepts: Vector, threads: Threads) -> Array:
        card, weights = self._vectors.card, self._by_output
        if len(rows) < len(side.offsets):
            tail = None if side.tail is None else side.tail[rows]
            side = replace(side, head=side.head[rows], tail=tail, offsets=side.offsets[rows])
        kernel, new = GpuKernel(self._vectors, threads, np.dtype(dtype)), Resident(self._data, side, card)
        with card.session():
            chosen = card.send(np.arange(len(rows), dtype=np.int32))
            sums = card.receive(kernel.sums(new, chosen, weights.indices, weights.data, weights.indptr))
        return sums + intercepts[:, None]
