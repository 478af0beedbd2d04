"""AᵀCA for the active rows A and their costs C, updated as rows enter and leave the active set."""

from typing import Any

import numpy as np

from widemargin.operators.features.loops import Storage, add_outer
from widemargin.operators.features.products import Features
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import also_compiled, jit, linked

# Rows that leave are subtracted. Start afresh once the rounding error of that could reach 1e-10.
_LARGEST_CANCELLATION = 1e5


@also_compiled
def has_cancelled(peak: Any, now: Any, penalty: Any, weight: float) -> Any:
    """Whether diagonal entries have fallen too far from their peaks, for the Hessian penalty + weight·AᵀCA."""
    return peak > _LARGEST_CANCELLATION * (now + penalty / weight)


class ActiveGram:
    """It lasts through all the subproblems of a solve, each of which may have screened out other rows."""

    def __init__(self, features: Features, cost: Vector, penalty: Vector) -> None:
        self.matrix = np.zeros((features.width, features.width))
        """Only the lower triangle is meaningful."""
        self._penalty = penalty
        self._peak = np.zeros(features.width)
        self._all_features, self._all_cost = features, cost
        self._features, self._cost = features, cost
        self._places: Indices | slice = slice(None)
        self._all_counted = np.zeros(features.size, np.int8)
        self._counted = self._all_counted
        """For each row at `_places`, 1 if it is in the matrix."""

    def narrow_to(self, places: Indices | slice, features: Features, cost: Vector) -> None:
        """From now on only the rows at `places`, which have these features and costs, can be active."""
        self._all_counted[self._places] = self._counted
        self._places, self._features, self._cost = places, features, cost
        self._counted = self._all_counted[places]
        if np.count_nonzero(self._counted) != np.count_nonzero(self._all_counted):
            left_behind = self._all_counted.copy()
            left_behind[places] = 0
            self.matrix -= self._all_features.gram(self._all_cost * left_behind)
            self._all_counted -= left_behind

    def update(self, active: Array, active_count: int, weight: float) -> int:
        """`active` is 1 for an active row and 0 for another. Returns how many rows entered or left."""
        change = active - self._counted
        changed = int(np.count_nonzero(change))
        if 0 < changed < active_count:
            self.matrix += self._features.gram(self._cost * change)
        now = self.matrix.diagonal()
        np.maximum(self._peak, now, out=self._peak)
        if changed >= active_count or has_cancelled(self._peak, now, self._penalty, weight).any():
            self.matrix = self._features.gram(self._cost * active)
            self._peak = self.matrix.diagonal().copy()
        self._counted = active
        return changed


@linked
@jit
def update_gram(
    storage: Storage,
    rows: Indices,
    cost: Vector,
    piece: Array,
    counted: Array,
    change: Vector,
    gram: Array,
    peak: Vector,
    block: Array,
    penalty: Vector,
    weight: float,
) -> int:
    """`ActiveGram.update` for compiled callers. Returns the number of active rows: those whose `piece` is odd.

    `change` and `block` are scratch.
    """
    changed = active_count = 0
    for place in range(len(rows)):
        active = piece[place] & 1
        change[place] = cost[place] * (active - counted[place])
        changed += active != counted[place]
        active_count += active
        counted[place] = active
    afresh = changed >= active_count
    if changed and not afresh:
        add_outer(storage, rows, change, block, gram)
    for column in range(len(gram)):
        peak[column] = max(peak[column], gram[column, column])
        afresh |= has_cancelled(peak[column], gram[column, column], penalty[column], weight)
    if afresh:
        for place in range(len(rows)):
            change[place] = cost[place] * counted[place]
        for column in range(len(gram)):
            for other in range(column + 1):
                gram[column, other] = 0.0
        add_outer(storage, rows, change, block, gram)
        for column in range(len(gram)):
            peak[column] = gram[column, column]
    return active_count
