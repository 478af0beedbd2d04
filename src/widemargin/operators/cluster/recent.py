"""The few rows that a kernel fit keeps on the driver, to spare the round that would fetch them again."""

import numpy as np

from widemargin.operators.cluster.rows import ShardedRows, interleaved
from widemargin.runtime.arrays import Array, Indices, Matrix


class RecentRows:
    """The last working set and, if they are dense, one batch of the rows that moved last or are likely to move."""

    def __init__(self, X: ShardedRows) -> None:
        self._X, self._next = X, 0
        room = 0 if X.is_sparse else min(X.batch, len(X))
        self._slots, self._owners = np.full(len(X), -1, np.int32), np.full(room, -1)
        self._moved = np.empty((room, X.shape[1]))
        self._last_rows: Indices = np.full(1, -1)
        self._last: Matrix = None

    def working_set(self, rows: Indices) -> Matrix:
        values = self._get(rows)
        if len(new := np.flatnonzero(self._slots[rows] < 0)):
            order = new[rows[new].argsort()]
            self._last_rows, self._last = rows[order], values[order]
        return values

    def keep(self, rows: Indices) -> Matrix:
        """For distinct rows. They take the places of the oldest."""
        values = self._get(rows)
        if len(new := np.flatnonzero(self._slots[rows] < 0)[: len(self._owners)]):
            slots = (self._next + np.arange(len(new))) % len(self._owners)
            leaving = self._owners[slots]
            self._slots[leaving[leaving >= 0]] = -1
            self._slots[rows[new]], self._owners[slots], self._moved[slots] = slots, rows[new], values[new]
            self._next = slots[-1] + 1
        return values

    def _get(self, rows: Indices) -> Matrix:
        slots = self._slots[rows]
        places = np.minimum(self._last_rows.searchsorted(rows), len(self._last_rows) - 1)
        in_last = (slots < 0) & (self._last_rows[places] == rows)
        sources: tuple[tuple[Array, Matrix, Array], ...] = (
            (slots >= 0, self._moved, slots),
            (in_last, self._last, places),
            ((slots < 0) & ~in_last, self._X, rows),
        )
        parts = [(np.flatnonzero(some), source[index[some]]) for some, source, index in sources if some.any()]
        return interleaved(parts) if parts else self._X[rows]
