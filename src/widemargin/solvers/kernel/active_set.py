"""An active-set method (Scheinberg, 2006): minimise over the free variables exactly, and drop any that meets a bound.

One free variable in each group, its *pivot*, absorbs the others' changes, which removes the sum constraint. That
leaves the Hessian H(a, b) = K(a, b) − K(a, pivot b) − K(pivot a, b) + K(pivot a, pivot b), factored as RᵀR.
"""

import math

import numpy as np

from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import jit
from widemargin.solvers.kernel.variables import BETA, GRADIENT, LOWER, UPPER, group_of, moved

MOST_FREE = 2400  # One factor of this size takes about 0.15 s.
_JITTER = {4: 1e-6, 8: 1e-14}  # Relative to K's diagonal: a little above the rounding error of H.
_MOST_ENTRIES = 3e8  # Read by one descent, which bounds its time.


def factor_work(free: int) -> float:
    """The cost of starting a descent, in SMO steps times their block's size."""
    return 1e5 + 10 * free**2 + free**3 / 30


def minimise_over_free(gram: Array, slots: Indices, table: Array, groups: int) -> tuple[int, float]:
    """Move β, and return the number of steps and their cost in the units of `factor_work`."""
    members, pivots = _free_variables(table, groups)
    if not len(members):
        return 0, 0.0
    if len(members) > MOST_FREE:  # Those with most room to move.
        room = np.minimum(table[BETA] - table[LOWER], table[UPPER] - table[BETA])[members]
        chosen = np.argpartition(room, -MOST_FREE)[-MOST_FREE:]
        members, pivots = members[chosen], pivots[chosen]
    hessian, jitter = np.empty((len(members), len(members))), np.empty(len(members))
    for attempt in range(3):
        _fill_hessian(gram, slots, members, pivots, _JITTER[gram.itemsize] * 100**attempt, hessian, jitter)
        try:
            factor = np.ascontiguousarray(np.linalg.cholesky(hessian, upper=True))
        except np.linalg.LinAlgError:
            continue
        steps = _descend(factor, jitter, table, members, pivots, max(1, int(_MOST_ENTRIES / factor.size)))
        return steps, factor_work(len(members)) + steps * factor.size
    return 0, 3 * factor_work(len(members))  # An indefinite kernel: SMO goes on alone.


@jit
def _free_variables(table: Array, groups: int) -> tuple[Indices, Indices]:
    """The free variables other than pivots, and each one's pivot: the one in its group farthest from a bound."""
    members, pivots, count = np.empty(table.shape[1], np.int64), np.empty(table.shape[1], np.int64), 0
    for group in range(max(groups, 1)):
        first, pivot, most_room = count, -1, 0.0
        for k in range(table.shape[1]):
            room = min(table[BETA, k] - table[LOWER, k], table[UPPER, k] - table[BETA, k])
            if room > 0 and group_of(table[UPPER, k], groups) == group:
                member = k
                if room > most_room:
                    member, pivot, most_room = pivot, k, room
                members[count] = member
                count += member >= 0
        for place in range(first, count):
            pivots[place] = pivot
    return members[:count], pivots[:count]


@jit
def _fill_hessian(
    gram: Array, slots: Indices, members: Indices, pivots: Indices, share: float, hessian: Array, jitter: Vector
) -> None:
    for a in range(len(members)):
        row, pivot_row = gram[slots[members[a]]], gram[slots[pivots[a]]]
        for b in range(len(members)):
            member, pivot = np.uint64(members[b]), np.uint64(pivots[b])
            hessian[a, b] = (np.float64(row[member]) - row[pivot]) - (np.float64(pivot_row[member]) - pivot_row[pivot])
        jitter[a] = share * (abs(row[members[a]]) + abs(pivot_row[pivots[a]])) + 1e-150
        hessian[a, a] += jitter[a]


@jit
def _descend(factor: Array, jitter: Vector, table: Array, members: Indices, pivots: Indices, most_steps: int) -> int:
    size = len(members)
    beta, lower, upper = table[BETA], table[LOWER], table[UPPER]
    slope, direction, moves = np.empty(size), np.empty(size), np.empty(table.shape[1])
    for a in range(size):
        slope[a] = table[GRADIENT, members[a]] - table[GRADIENT, pivots[a]]
    for step in range(1, most_steps + 1):
        _solve(factor, slope, direction)
        for k in range(len(moves)):
            moves[k] = 0.0
        for a in range(size):
            moves[members[a]] = direction[a]
            moves[pivots[a]] -= direction[a]
        length, blocked = 1.0, -1
        for k in range(len(moves)):
            if moves[k] != 0:
                reach = ((upper[k] if moves[k] > 0 else lower[k]) - beta[k]) / moves[k]
                if not abs(moves[k]) < np.inf:
                    return step
                if reach < length:
                    length, blocked = reach, k
        for k in range(len(moves)):
            beta[k] = moved(beta[k], length * moves[k], lower[k], upper[k])
        if blocked < 0:
            return step
        beta[blocked] = upper[blocked] if moves[blocked] > 0 else lower[blocked]
        dropped = -1
        for a in range(size):
            slope[a] -= length * (slope[a] - jitter[a] * direction[a])
            dropped = a if members[a] == blocked else dropped
        if dropped < 0:
            return step  # A pivot met its bound, so the factor no longer applies.
        _drop(factor, dropped, direction)
        slope[dropped] = 0.0
    return most_steps


@jit
def _solve(factor: Array, right: Vector, answer: Vector) -> None:
    size = len(right)
    for a in range(size):
        answer[a] = right[a]
    for a in range(size):
        value = answer[a] = answer[a] / factor[a, a]
        row, rest = factor[a, a + 1 :], answer[a + 1 :]
        for b in range(len(rest)):
            rest[b] -= value * row[b]
    for a in range(size - 1, -1, -1):
        row, rest, total = factor[a, a + 1 :], answer[a + 1 :], 0.0
        for b in range(len(rest)):
            total += row[b] * rest[b]
        answer[a] = (answer[a] - total) / factor[a, a]


@jit
def _drop(factor: Array, dropped: int, spare: Vector) -> None:
    """Replace a variable's row and column by the identity's, and rotate what the row held into the rows below."""
    for a in range(len(spare)):
        spare[a] = factor[dropped, a]
        factor[dropped, a] = factor[a, dropped] = 0.0
    factor[dropped, dropped] = 1.0
    for a in range(dropped + 1, len(spare)):
        length = math.sqrt(factor[a, a] ** 2 + spare[a] ** 2)
        cosine, sine = factor[a, a] / length, spare[a] / length
        row, rest = factor[a, a:], spare[a:]
        for b in range(len(rest)):
            row[b], rest[b] = cosine * row[b] + sine * rest[b], cosine * rest[b] - sine * row[b]
