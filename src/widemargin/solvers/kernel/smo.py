"""Sequential minimal optimisation on a block whose Gram matrix K is in memory.

Each step takes the variable i that most wants to rise and the j whose fall then gains most (Fan, Chen and Lin,
2005), and moves them by ±t. The search runs in K's precision on a copy g of the gradient; β stays in float64.
"""

import numpy as np

from widemargin.operators.kernel.pair_rows import PairRows, diagonal_value, slot_of
from widemargin.runtime.arrays import Array, Indices
from widemargin.runtime.jit import jit
from widemargin.runtime.simd import REGISTER_BYTES, add_into, aligned, filled, largest, load, store, where_greater
from widemargin.solvers.kernel.variables import BETA, GRADIENT, LOWER, UPPER, group_of, moved

STEP_OVERHEAD = 150  # What a step costs beyond its two loops, in variables.
MOST_WORK = 3e8  # Steps times variables in one compiled call: about 0.1 s, which is how soon a limit is seen.
_REGISTERS = 2  # Two independent maxima hide the latency of each.
_RUN = 16  # Terms summed in K's precision before float64 takes over.


@jit
def smo(
    gram: Array, table: Array, groups: int, goal: float, reduction: float, most_steps: int, pair: PairRows | None
) -> tuple[int, bool]:
    """Step until the violation is under `goal`, or under `reduction` of what it was. Updates β only.

    Returns the number of steps and whether they got there. Two groups take turns. `gram` is K, or with a class
    `pair` the room for those of its rows that are needed.
    """
    size, stride = table.shape[1], gram.shape[1]
    lanes = _REGISTERS * REGISTER_BYTES // gram.itemsize
    width = -(-size // lanes) * lanes
    # Rows: g, K's diagonal, each variable's number, and for each group what bars a rise (-inf) or a fall (+inf).
    work = aligned(7 * width, gram.dtype)
    beta, lower, upper = table[BETA], table[LOWER], table[UPPER]
    for k in range(width):
        work[k], work[width + k], work[2 * width + k] = 0.0, 0.0, k
        for row in range(3, 7):
            work[row * width + k] = -np.inf if row % 2 else np.inf
    for k in range(size):
        work[width + k] = gram[k, k] if pair is None else diagonal_value(pair, k)
    for group in range(max(groups, 1)):
        high, rises, falls = -np.inf, (3 + 2 * group) * width, (4 + 2 * group) * width
        for k in range(size):
            if group_of(upper[k], groups) == group and beta[k] < upper[k]:
                high = max(high, table[GRADIENT, k])
        for k in range(size):
            if group_of(upper[k], groups) == group and high > -np.inf:
                work[k] = table[GRADIENT, k] - high  # Small numbers keep their digits in float32.
                work[rises + k] = 0.0 if beta[k] < upper[k] else -np.inf
                work[falls + k] = 0.0 if beta[k] > lower[k] else np.inf
    flat = 1.2e-7 if gram.itemsize == 4 else 2.2e-16  # Curvature below this share of K's size is rounding error.
    steps = group = settled = 0
    row_i = row_j = 0 if pair is None else slot_of(pair, gram, 0)
    step, worst, passes = 0.0, 0.0, 0
    while steps < most_steps:
        rises, falls = (3 + 2 * group) * width, (4 + 2 * group) * width
        best, winner = filled(work, -np.inf, _REGISTERS), filled(work, 0, _REGISTERS)
        for k in range(0, width, lanes):
            g = load(work, k, _REGISTERS) - step * (
                load(gram, row_i * stride + k, _REGISTERS) - load(gram, row_j * stride + k, _REGISTERS)
            )
            store(work, k, g)
            g = g + load(work, rises + k, _REGISTERS)
            winner, best = where_greater(g, best, load(work, 2 * width + k, _REGISTERS), winner), max(g, best)
        high = largest(best)
        i = int(largest(where_greater(filled(work, high, _REGISTERS), best, 0, winner)))
        row_i = i if pair is None else slot_of(pair, gram, i)

        least_curvature = flat * abs(work[width + i]) + 1e-30
        best, top = filled(work, 0, _REGISTERS), filled(work, 0, _REGISTERS)
        for k in range(0, width, lanes):
            gain = max(high - (load(work, k, _REGISTERS) + load(work, falls + k, _REGISTERS)), 0)
            across = load(gram, row_i * stride + k, _REGISTERS)
            curvature = (load(work, width + k, _REGISTERS) + work[width + i]) - 2 * across
            score = gain * gain / max(curvature, least_curvature)
            winner, best = where_greater(score, best, load(work, 2 * width + k, _REGISTERS), winner), max(score, best)
            top = max(gain, top)
        violation, promise = largest(top), largest(best)
        j = int(largest(where_greater(filled(work, promise, _REGISTERS), best, 0, winner)))

        passes += 1
        worst = max(worst, violation) if passes <= 2 else worst
        if violation <= max(goal, reduction * worst) or not promise > 0:
            step, settled = 0.0, settled + 1
            if settled >= groups:
                return steps, True
        else:
            rise, fall = upper[i] - beta[i], beta[j] - lower[j]
            row_j, between = j if pair is None else slot_of(pair, gram, j), gram[row_i, j]
            bend = (np.float64(work[width + i]) - between) + (np.float64(work[width + j]) - between)
            step = min((high - work[j]) / max(bend, least_curvature), rise, fall)
            beta[i], beta[j] = moved(beta[i], step, lower[i], upper[i]), moved(beta[j], -step, lower[j], upper[j])
            work[rises + i], work[falls + i] = 0.0 if beta[i] < upper[i] else -np.inf, 0.0
            work[rises + j], work[falls + j] = 0.0, 0.0 if beta[j] > lower[j] else np.inf
            steps, settled = steps + 1, 0
        group = 1 - group if groups == 2 else 0
    return steps, False


@jit
def update_gradient(gram: Array, slots: Indices, table: Array, before: Array) -> float:
    """Bring the gradient up to date with β's change from `before`, and return the fall of the objective.

    Variable k's row of K is gram[slots[k]].
    """
    size, stride = table.shape[1], gram.shape[1]
    lanes = 4 * REGISTER_BYTES // gram.itemsize
    starts, change, count = np.empty(size, np.int64), np.empty(size), 0
    for k in range(size):
        starts[count], change[count] = slots[k] * stride, table[BETA, k] - before[k]
        count += change[count] != 0
    sums = np.empty(stride)  # `np.zeros` takes longer to compile than the rest of this function.
    for k in range(stride):
        sums[k] = 0.0
    for start in range(0, count, _RUN):
        for k in range(0, size, lanes):
            total = filled(gram, 0, 4)
            for entry in range(start, min(start + _RUN, count)):
                total = total + load(gram, starts[entry] + k, 4) * change[entry]
            add_into(sums, k, total)
    gain = 0.0
    for k in range(size):
        gain += (table[BETA, k] - before[k]) * (table[GRADIENT, k] - sums[k] / 2)
        table[GRADIENT, k] -= sums[k]
    return gain
