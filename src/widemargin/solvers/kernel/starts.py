"""Feasible starting points."""

import numpy as np

from widemargin.runtime.arrays import Indices, Vector
from widemargin.runtime.jit import jit
from widemargin.solvers.kernel.problem import Problem
from widemargin.solvers.kernel.variables import group_of

_AT_BOUND = 1 - 1e-12  # Scaling leaves a coefficient that was at its bound a rounding error short of it.
_MANY_BOUNDED, _LARGEST_SCALE = 0.4, 64


def fill(room: Vector, total: float, order: Indices | None = None) -> Vector:
    """Amounts that sum to `total`, each filled to its room before the next. By default the order is a fair shuffle."""
    if order is None:
        order = np.argsort(np.arange(len(room)) * 2654435761 % 2**32)
    amounts, sorted_room = np.empty(len(room)), np.minimum(room[order], total)
    left, rounding = total - (np.cumsum(sorted_room) - sorted_room), 1e-14 * total
    amounts[order] = np.where(left >= sorted_room - rounding, sorted_room, np.where(left > rounding, left, 0.0))
    return amounts


def start_near(problem: Problem, guess: Vector) -> Vector:
    """A feasible point near `guess`, which has one coefficient a row."""
    beta = np.tile(guess, len(problem.rows) // len(guess))
    if problem.groups == 2:
        totals = problem.start[problem.upper > 0].sum(), problem.start[problem.upper <= 0].sum()
    else:
        totals = problem.start.sum(), 0.0
    make_feasible(beta, problem.lower, problem.upper, problem.groups, (float(totals[0]), float(totals[1])))
    return beta


@jit
def make_feasible(beta: Vector, lower: Vector, upper: Vector, groups: int, totals: tuple[float, float]) -> float:
    """Move the solution of a related problem into these bounds and sums. Returns the factor that it was scaled by."""
    for i in range(len(beta)):
        beta[i] = beta[i] if (upper[i] if beta[i] > 0 else lower[i]) != 0 else 0.0
    scale = 1.0 if totals[0] else _scale_of_bounds(beta, lower, upper)
    for group in range(max(groups, 1)):
        total, held = totals[1] if group else totals[0], 0.0
        for i in range(len(beta)):
            held += beta[i] if group_of(upper[i], groups) == group else 0.0
        scale = total / held if total and held else scale  # A fixed sum sets the scale, whatever the guess's was.
        missing, size = total, 0.0
        for i in range(len(beta)):
            if group_of(upper[i], groups) == group:
                bound = upper[i] if beta[i] > 0 else lower[i]
                beta[i] = bound if beta[i] and scale * beta[i] / bound > _AT_BOUND else scale * beta[i]
                missing, size = missing - beta[i], size + abs(beta[i])
        if groups and abs(missing) > 1e-15 * size:  # Making up a rounding error would pull a coefficient off its bound.
            _make_up(missing, beta, lower, upper, groups, group)
    return scale


@jit
def _scale_of_bounds(beta: Vector, lower: Vector, upper: Vector) -> float:
    """The change of C, if many coefficients were at their bounds and should follow it; else 1."""
    fullest, support, bounded = 0.0, 0, 0
    for i in range(len(beta)):
        if beta[i]:
            fill = beta[i] / (upper[i] if beta[i] > 0 else lower[i])
            bounded = 1 if fill * _AT_BOUND > fullest else bounded + (fill > fullest * _AT_BOUND)
            fullest, support = max(fullest, fill), support + 1
    return 1 / fullest if bounded > _MANY_BOUNDED * support and fullest * _LARGEST_SCALE > 1 else 1.0


@jit
def _make_up(missing: float, beta: Vector, lower: Vector, upper: Vector, groups: int, group: int) -> None:
    """Add `missing` to a group's sum: over its free coefficients in proportion to their room, then one by one."""
    ends, size, free_room = upper if missing > 0 else lower, abs(missing), 0.0
    for i in range(len(beta)):
        if lower[i] < beta[i] < upper[i] and group_of(upper[i], groups) == group:
            free_room += min(abs(ends[i] - beta[i]), size)
    share, left = size / max(free_room, size, 1e-300), max(size - free_room, 0.0)
    for i in range(len(beta)):
        if group_of(upper[i], groups) == group:
            room = abs(ends[i] - beta[i])
            if lower[i] < beta[i] < upper[i]:
                move = share * min(room, size)
            else:
                move = min(room, left)
                left -= move
            beta[i] = ends[i] if move >= room else beta[i] + (move if missing > 0 else -move)
