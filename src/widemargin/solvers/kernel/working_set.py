"""Choose each round's working set: violators, and free variables from the last one (Serafini and Zanni, 2005)."""

from typing import NamedTuple

import numpy as np

from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import jit
from widemargin.solvers.kernel.problem import BlockSizes
from widemargin.solvers.kernel.products import Scores
from widemargin.solvers.kernel.variables import BETA, GRADIENT, LOWER, UPPER, KKTState, Variables, group_of

_FRESH, _KEPT = 768, 384  # Violators that enter a working set, and free variables that stay from the last one.
# While few variables are free, most moves go to a bound. The worst violators lie close together and undo each
# other's moves, so all that are off by this share of the first violation count as equally bad, and a fair sample
# of them is taken: that halves the kernel values on noisy data.
_FEW_FREE, _BAD_ENOUGH = 512, 0.05
# With many free variables, a set of the worst violators seldom holds the near neighbours between which the slowest
# errors lie. So the set is the worst violator's neighbourhood, with a few violators from elsewhere.
_FILL = 3  # Where the kernel couples too few rows to fill a neighbourhood, every third vacancy goes to a violator.
# That holds only where the kernel is local. So each round takes the kind of set that has lately gained more for each
# kernel value. Gains fall as the solve goes on, and so the other kind gets its turn again. The slow errors that a
# neighbourhood removes are worth a little more than their gain.
_NEIGHBOURHOOD_WORTH, _RATE_MEMORY = 1.2, 0.9
_ROUND_COLUMNS = 150  # What a round costs beyond the columns that moved.
_NONE = np.empty(0, np.int64)


class _Neighbourhood(NamedTuple):
    size: int
    strangers: int
    """Violators from elsewhere."""
    faintest: float
    """The least kernel value that makes a neighbour."""


class WorkingSet(NamedTuple):
    members: Indices
    reduction: float
    """The factor by which its own violation should fall."""


class Selection:
    def __init__(self, offloaded: bool, sizes: BlockSizes) -> None:
        self._last, self._many_free = _NONE, sizes.many_free
        self._offloaded, self._is_local, self._rates = offloaded, False, [np.inf, np.inf]
        if offloaded:
            self._shape = _Neighbourhood(sizes.offloaded_neighbourhood, 64, -np.inf)
        else:
            self._shape = _Neighbourhood(sizes.neighbourhood, 16, 1e-9)

    def next(
        self, variables: Variables, kkt: KKTState, scores: Scores, first_violation: float, seed: int
    ) -> WorkingSet:
        self._is_local = kkt.free >= self._many_free and (self._offloaded or self._neighbourhoods_pay)
        if self._is_local:
            return self.around_worst(variables, kkt, scores, seed, 0.0)
        enough = _BAD_ENOUGH * first_violation if kkt.free < _FEW_FREE else np.inf
        given = variables.table, variables.groups, kkt.levels
        self._last = _violators(*given, self._last, _KEPT, _FRESH, enough, kkt.violation, seed)
        return WorkingSet(self._last, 0.2)

    @property
    def _neighbourhoods_pay(self) -> bool:
        return _NEIGHBOURHOOD_WORTH * self._rates[True] >= self._rates[False]

    def record(self, gain: float, moved: int) -> None:
        """What the last set gained."""
        rate, earlier = max(gain, 0.0) / (moved + _ROUND_COLUMNS), self._rates[self._is_local]
        self._rates[self._is_local] = rate if earlier == np.inf else rate + _RATE_MEMORY * (earlier - rate)

    def around_worst(
        self, variables: Variables, kkt: KKTState, scores: Scores, seed: int, farthest: float
    ) -> WorkingSet:
        (size, strangers, faintest), distances = self._shape, variables.kkt_distance(kkt.levels, kkt.levels)
        nearness = scores(variables.rows[[distances.argmin()]], np.ones(1))
        near = ((nearness > faintest) & (distances <= farthest)).nonzero()[0]
        if len(near) > size:
            near = near[np.argpartition(nearness[near], -size)[-size:]]
        given, strangers = (variables.table, variables.groups, kkt.levels), strangers + (size - len(near)) // _FILL
        worst = _violators(*given, _NONE, 0, strangers, np.inf, kkt.violation, seed)
        return WorkingSet(_union(near, worst, len(variables)), 0.05)


def _union(some: Indices, others: Indices, count: int) -> Indices:
    is_member = np.zeros(count, bool)
    is_member[some] = is_member[others] = True
    return is_member.nonzero()[0]


@jit
def _violators(
    table: Array,
    groups: int,
    levels: tuple[float, float],
    last: Indices,
    keep: int,
    fresh: int,
    enough: float,
    violation: float,
    seed: int,
) -> Indices:
    """About `fresh` variables from both ends of each group, then up to `keep` free ones from the front of `last`."""
    betas, gradients, uppers = table[BETA], table[GRADIENT], table[UPPER]
    count, ends = len(betas), 4 if groups == 2 else 2
    side = max(fresh // ends, 1)
    chosen, size, held = np.empty(ends * side + keep, np.int64), 0, 0
    bonus, keys, least = np.empty(count), np.empty(count), np.empty(side)
    for i in range(count):  # Ties break by a hash, so that the first round is a fair sample of rows that may be sorted.
        bonus[i] = 4e-16 * violation * np.int32(np.int32(i + seed) * np.int32(-1640531535))
    for i in last:
        if held < keep and table[LOWER, i] < betas[i] < uppers[i]:
            bonus[i], chosen[ends * side + held] = -np.inf, i
            held += 1
    for end in range(ends):
        sign, bounds, heap = 1.0 - 2 * (end % 2), table[LOWER if end % 2 else UPPER], chosen[size : size + side]
        level = levels[1] if end >= 2 else levels[0]
        for i in range(count):
            key = sign * (gradients[i] - level)
            eligible = (betas[i] != bounds[i]) & (group_of(uppers[i], groups) == end // 2)
            keys[i] = min(key, enough) + bonus[i] if eligible else -np.inf
        _largest(keys, least, heap)
        for place in range(side):
            if heap[place] >= 0:
                bonus[heap[place]], chosen[size] = -np.inf, heap[place]
                size += 1
    for place in range(held):
        chosen[size + place] = chosen[ends * side + place]
    return chosen[: size + held]


@jit
def _largest(keys: Vector, least: Vector, heap: Indices) -> None:
    """Fill `heap` with the places of the largest finite keys, or −1. `least` holds their keys as a min-heap."""
    size = np.uint64(len(heap))
    for slot in range(len(heap)):
        least[slot], heap[slot] = -np.inf, -1
    threshold, one = -np.inf, np.uint64(1)
    for i in range(len(keys)):
        if keys[i] > threshold:
            place = np.uint64(0)
            while place + place + one < size:
                left = place + place + one
                right = min(left + one, size - one)
                child = left + np.uint64(least[right] < least[left])
                if least[child] >= keys[i]:
                    break
                least[place], heap[place], place = least[child], heap[child], child
            least[place], heap[place] = keys[i], i
            threshold = least[0]
