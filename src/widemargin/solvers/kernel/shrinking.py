"""SMO with shrinking (Joachims, 1999) in one compiled call, on a Gram matrix that is in memory whole or in part.

Each round copies the block of the variables that can violate and whose rows are present, solves it, and brings every
gradient up to date. Once the worst violators are among the absent rows, the call ends and asks for some of them.
"""

import numpy as np

from widemargin.operators.blocks import ROW_GROUP, gather_into, padded
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import jit
from widemargin.runtime.simd import aligned
from widemargin.solvers.kernel.smo import STEP_OVERHEAD, smo, update_gradient
from widemargin.solvers.kernel.variables import BETA, LOWER, UPPER, kkt_distances, kkt_in_table

SHRINK_FROM, _COPY_BELOW = 400, 0.28  # A larger share of the variables is not worth copying.
# How far a round takes its violation: with rows absent, with variables that may soon be set aside, and otherwise.
_WHILE_GROWING, _BEFORE_SHRINKING, _OTHERWISE = 0.1, 0.15, 0.01
_FIRST_ROWS, _GROWTH = 8 * ROW_GROUP, 0.75
_NEARLY = 0.05  # A variable this share of the violation short of violating is likely to violate next.
_MOST_ROUNDS = 40


@jit
def smo_with_shrinking(
    gram: Array, slots: Indices, table: Array, groups: int, goal: float, most_steps: int, wanted: Indices, shrinks: bool
) -> tuple[int, float, float, int, bool]:
    """Step until the violation is within `goal`. Row k of K is gram[slots[k]], and a whole K has slots[k] = k.

    Returns the steps, their cost, the fall of the objective, the rows now in `wanted`, and whether it got there.
    """
    size, present, in_order = len(slots), 0, True
    for i in range(size):
        present, in_order = present + (slots[i] >= 0), in_order & (slots[i] == i)
    members, places, before, no_errors = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size), np.empty(0)
    steps, work, gain = 0, 0.0, 0.0
    may_shrink = shrinks and size > SHRINK_FROM
    for _ in range(_MOST_ROUNDS):
        high, low, _, _, free, free_level = kkt_in_table(table, groups, no_errors)
        violation = max(high[0] - low[0], high[1] - low[1])
        if not violation > goal or steps >= most_steps:
            return steps, work, gain, 0, violation <= goal
        distances, count = kkt_distances(table, groups, high, low), 0
        for i in range(size):
            before[i], members[count], places[count] = table[BETA, i], i, slots[i]
            count += (distances[i] <= 0) & (slots[i] >= 0)
        if in_order and (not may_shrink or count > _COPY_BELOW * size):
            count, block, subset, reduction = size, gram, table, _BEFORE_SHRINKING if may_shrink else 0.0
        else:
            subset, reduction = np.empty((len(table), count)), _OTHERWISE
            for row in range(len(table)):
                for k in range(count):
                    subset[row, k] = table[row, np.uint64(members[k])]
            if present < size:
                inner_high, inner_low, _, _, _, _ = kkt_in_table(subset, groups, no_errors)
                inner, reduction = max(inner_high[0] - inner_low[0], inner_high[1] - inner_low[1]), _WHILE_GROWING
                if inner <= max(goal, violation / 2):
                    levels = free_level if groups == 1 and free else (high[0] + low[0]) / 2, (high[1] + low[1]) / 2
                    distances = kkt_distances(table, groups, levels, levels)
                    most = max(_FIRST_ROWS, int(_GROWTH * present) // ROW_GROUP * ROW_GROUP)
                    return steps, work, gain, _draw(table, slots, distances, _NEARLY * violation, most, wanted), False
            width = padded(count, gram.itemsize)
            block = aligned(count * width, gram.dtype).reshape(count, width)
            gather_into(gram, places[:count], members[:count], block, 0, count)
        taken = smo(block, subset, groups, 0.9 * goal, reduction, most_steps - steps, None)[0]
        for k in range(count if subset is not table else 0):
            table[BETA, members[k]] = subset[BETA, k]
        gain += update_gradient(gram, slots, table, before)
        steps, work = steps + taken, work + taken * (count + STEP_OVERHEAD)
        if not taken:
            break
    return steps, work, gain, 0, False


@jit
def _draw(table: Array, slots: Indices, distances: Vector, nearly: float, most: int, wanted: Indices) -> int:
    """List the absent rows that are free, and about `most` of those that violate, each by its violation's share.

    The very worst lie close together, and a step on one of them would cure the rest.
    """
    total, candidates, count, owed = 0.0, 0, 0, 0.5
    for i in range(len(slots)):
        if slots[i] < 0 and distances[i] < nearly:
            total, candidates = total + (nearly - distances[i]) ** 2, candidates + 1
    for i in range(len(slots)):
        if slots[i] < 0 and table[LOWER, i] < table[BETA, i] < table[UPPER, i]:
            wanted[count], count = i, count + 1
        elif slots[i] < 0 and distances[i] < nearly:
            owed += 1.0 if candidates <= most else most * (nearly - distances[i]) ** 2 / total
            if owed >= 1:
                wanted[count], count, owed = i, count + 1, owed - 1
    return count
