"""Feasible starting points."""

import numpy as np

from widemargin.runtime.arrays import Indices, Vector
from widemargin.solvers.problem import Problem


def fill(room: Vector, total: float, order: Indices | None = None) -> Vector:
    """Amounts that sum to `total`, each filled to its room before the next. By default the order is a fair shuffle."""
    if order is None:
        order = np.argsort(np.arange(len(room)) * 2654435761 % 2**32)
    amounts, sorted_room = np.empty(len(room)), np.minimum(room[order], total)
    amounts[order] = np.clip(total - (np.cumsum(sorted_room) - sorted_room), 0, sorted_room)
    return amounts


def start_near(problem: Problem, guess: Vector) -> Vector:
    """A feasible point near `guess`, which has one coefficient a row."""
    lower, upper = problem.lower, problem.upper
    beta = np.clip(
        np.tile(guess, len(lower) // len(guess)), np.where(lower < 0, -np.inf, 0), np.where(upper > 0, np.inf, 0)
    )
    members = [upper > 0, upper <= 0] if problem.groups == 2 else [np.ones(len(beta), bool)] * problem.groups
    totals = [problem.start[group].sum() for group in members]
    for group, total in zip(members, totals, strict=True):
        if total and beta[group].any():  # A fixed sum sets the scale, whatever the guess's was.
            beta[group] *= total / beta[group].sum()
    beta = np.clip(beta, lower, upper)
    # Scaling leaves a coefficient that was at its bound a rounding error short of it.
    beta = np.where(beta > upper * (1 - 1e-12), upper, np.where(beta < lower * (1 - 1e-12), lower, beta))
    for group, total in zip(members, totals, strict=True):
        beta[group] = _with_sum(beta[group], lower[group], upper[group], total)
    return beta


def _with_sum(beta: Vector, lower: Vector, upper: Vector, total: float) -> Vector:
    """Free coefficients take up the difference in proportion to their room, then the others one by one."""
    missing = total - beta.sum()
    if not missing:
        return beta
    target = upper if missing > 0 else lower
    room = np.minimum(np.abs(target - beta), abs(missing))
    free_room = np.where((lower < beta) & (beta < upper), room, 0.0)
    if free_room.sum() >= abs(missing):
        moves = free_room * (abs(missing) / free_room.sum())
    else:
        moves = free_room + fill(room - free_room, abs(missing) - free_room.sum())
    return np.where(moves >= np.abs(target - beta), target, beta + np.sign(missing) * moves)
