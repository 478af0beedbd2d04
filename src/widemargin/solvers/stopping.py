"""When a solve is finished. Every route asks these functions, from Python or from compiled code.

A solve has converged when the violation of its optimality conditions is within `tol`, with rounding error counted
against it, and its relative duality gap is narrow. A descent aims somewhat lower, so that its first check passes.
"""

import math

from widemargin.runtime.jit import also_compiled

POLISH = 1e-10  # Small data is solved this finely, so that row order, weights and storage leave no trace.
LOOSEST_GAP = 1e-3
DESCENT_REDUCTION = 1e-4  # Of the violation, before the goal is set again: it follows the scores, which change.
MOST_DESCENTS = 12  # Each to a finer goal or in a finer precision.
LEAST_RESOLVED_NORM = 0.01  # Of the objective. float32 resolves their sum, and so not a norm that the loss dwarfs.
# Shares of the objective that the allowances for rounding may hide: at most, and in a problem that is polished.
MOST_HIDDEN, POLISHED_HIDDEN = 8e-4, 1e-8


@also_compiled
def relative_gap(primal: float, dual: float) -> float:
    """The gap over the larger objective in size. A primal value of zero cannot be bettered."""
    if not abs(primal - dual) < math.inf:
        return math.inf
    return (primal - dual) / max(abs(primal), abs(dual)) if primal > dual and primal != 0 else 0.0


@also_compiled
def widest_gap(tol: float) -> float:
    """The relative gap that counts as converged, with room for another computation's rounding."""
    return 0.8 * max(tol, LOOSEST_GAP)


@also_compiled
def target_violation(aim: float, score_range: float) -> float:
    """Where the scores span less than 1, the tolerance shrinks with them."""
    return aim * min(1.0, score_range)


@also_compiled
def descent_goal(target: float, error: float) -> float:
    """The violation to descend to, so that `target` still holds with each score off by `error`."""
    return max(0.85 * target - 2 * error, 0.5 * target)


@also_compiled
def is_settled(violation: float, tol: float, unit: float) -> bool:
    """`violation` has rounding error counted against it. `unit` is the score on the edge of the margin."""
    return violation <= tol * unit


@also_compiled
def is_narrow(gap: float, hidden_share: float, tol: float) -> bool:
    return gap <= widest_gap(tol) and hidden_share <= MOST_HIDDEN


class StepBudget:
    """One problem's `max_iter`, which all its routes and repeated solves draw on, and the routes that they took."""

    def __init__(self, max_iter: int | None) -> None:
        self._max_iter = max_iter
        self.spent = 0
        self.route: tuple[str, ...] = ()

    @property
    def left(self) -> int | None:
        return None if self._max_iter is None else max(self._max_iter - self.spent, 0)

    @property
    def exhausted(self) -> bool:
        return self.left == 0

    def at_most(self, steps: int | None) -> int | None:
        """What a solver may take that is itself to give up after `steps`."""
        limits = [limit for limit in (self.left, steps) if limit is not None]
        return min(limits, default=None)

    def spend(self, steps: int, route: tuple[str, ...]) -> None:
        self.spent += steps if self.left is None else min(steps, self.left)
        self.route = tuple(dict.fromkeys(self.route + route))
