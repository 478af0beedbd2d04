"""Choose the working set: the worst violators from both ends of each group, and the last round's free variables."""

import numpy as np

from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import jit
from widemargin.solvers.variables import BETA, GRADIENT, LOWER, UPPER, group_of


@jit
def choose(table: Array, groups: int, last: Indices, keep: int, fresh: int, violation: float, seed: int) -> Indices:
    """Up to `keep` free variables from `last`, newest first, then about `fresh` violators. The newest come first."""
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
        for i in range(count):
            eligible, key = (
                (betas[i] != bounds[i]) & (group_of(uppers[i], groups) == end // 2),
                sign * gradients[i] + bonus[i],
            )
            keys[i] = key if eligible else -np.inf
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
    for place in range(size):
        least[place], heap[place] = -np.inf, -1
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
