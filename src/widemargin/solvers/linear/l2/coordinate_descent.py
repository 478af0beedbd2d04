"""Dual coordinate descent with shrinking, for `LinearProblem`s with an L2 penalty.

    maximise Σ (βᵢ·targetᵢ − ε|βᵢ|) − ½‖Xᵀβ‖²,   less Σ βᵢ²/(4·costᵢ) for a squared loss,

one βᵢ at a time within its bounds. Each round checks all rows, then `sweeps` over those that are free or want to move.
Several problems on the same rows, such as classes against the rest, go through their rounds together: one pass over
the rows then scores them all. `descent` says how a free intercept is handled.

Hsieh, Chang, Lin, Keerthi and Sundararajan, "A dual coordinate descent method for large-scale linear SVM" (2008);
Ho and Lin, "Large-scale linear support vector regression" (2012).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from widemargin.operators.features.products import Features
from widemargin.solvers.linear.descent import should_go_on, sum_penalty
from widemargin.solvers.linear.l2.measure import loss_of, offer_measured
from widemargin.solvers.linear.l2.sweeps import ROUND, check, sweep
from widemargin.solvers.linear.problem import LinearProblem
from widemargin.solvers.linear.state import WORK_BETWEEN_CHECKS, Bounds, Point, SolverState
from widemargin.solvers.linear.summary import Summary

# A round leaves this share of the distance to the tolerance, as rows that it has left out would undo more. Near the
# optimum few are, and it goes further.
_REDUCTION = 0.05


@dataclass
class Descent:
    """One problem of a group. They differ only in their targets, costs and labels."""

    problem: LinearProblem
    summary: Summary
    state: SolverState
    start: Point | None
    work: float
    """How much more may be done before giving up."""


def solve_by_coordinates(features: Features, descents: Sequence[Descent]) -> None:
    """Leave the best point found for each of up to `PLANES` problems in its `state`."""
    group = _Group(features, descents)
    live = list(range(len(descents)))
    while live:
        checked = zip(live, group.check(live), strict=True)
        live = [number for number, bounds in checked if group.plan(number, bounds)]
        group.sweep(live)


class _Group:
    """The arrays of all the problems, with a row for each."""

    def __init__(self, features: Features, descents: Sequence[Descent]) -> None:
        self._features, self._descents = features, descents
        problems = [descent.problem for descent in descents]
        count, size = len(descents), features.size
        self._form = loss_of(problems[0])
        self._W, self._dual_weights = np.zeros((2, count, features.width))
        self._scaled_alpha = np.zeros((count, size))
        self._order = np.empty((count, size), np.int64)
        self._rounds = np.zeros(count, ROUND)
        self._rounds["seed"] = 1
        self._rounds["rho"] = [sum_penalty(descent.summary) for descent in descents]
        target = np.array([problem.target for problem in problems])
        cost = np.array([problem.cost for problem in problems])
        label = np.array([problem.label for problem in problems])
        self._by_row = features.rows, target, cost, label, self._scaled_alpha, np.empty((count, size))
        for number, (problem, descent) in enumerate(zip(problems, descents, strict=True)):
            if (start := descent.start) is not None:
                self._W[number] = start.w
                self._scaled_alpha[number] = problem.feasible(start.scaled_alpha) if start.scaled_alpha.size else 0.0
            elif problem.free_intercept and not problem.is_regression:
                # The mean label keeps most of a large class from ever moving.
                self._W[number, -1] = problem.target @ problem.cost / (size * descent.summary.mean_cost)

    def check(self, live: list[int]) -> list[Bounds]:
        """Certify those problems, and offer each its point."""
        features, W = self._features, self._W[live]
        if W[:, :-1].any():
            scores = features.scores_on_planes(W)
        else:
            scores = np.repeat(features.constant * W[:, -1:], features.size, axis=1)
        found = check(features.storage, self._by_row, self._form, np.array(live), W, scores, self._dual_weights)
        all_bounds = [Bounds(*fields) for fields in found.tolist()]
        for number, bounds in zip(live, all_bounds, strict=True):
            descent, point = self._descents[number], Point(self._W[number], self._scaled_alpha[number])
            offer_measured(features, descent.problem, descent.summary, descent.state, point, bounds)
            descent.work -= descent.summary.pass_work / len(live)
        return all_bounds

    def plan(self, number: int, bounds: Bounds) -> bool:
        """Set the goals of a problem's next round, if it is to have one."""
        descent = self._descents[number]
        state, polish = descent.state, descent.state.polish
        if not should_go_on(state, bounds, descent.work):
            return False
        shortfall = polish.shortfall(bounds)
        aim = max(min(1.0, shortfall / 2), min(_REDUCTION, math.sqrt(bounds.gap)) * shortfall)
        plan = self._rounds[number]
        plan["wanted_gap"], plan["wanted_violation"] = aim * polish.gap, aim * polish.violation / 2
        plan["last_gap"] = min(aim, 1.0) * polish.gap
        plan["dual"], plan["violation"], plan["active"] = bounds.dual, bounds.violation, -1
        # The estimate of the gap can linger after the gap has closed, so rounds are kept short.
        plan["passes_left"] = state.steps_allowed(10 + state.iterations // 2)
        return True

    def sweep(self, live: list[int]) -> None:
        """One round of each of those problems, in calls of bounded work."""
        features, rounds = self._features, self._rounds
        most_visits = int(WORK_BETWEEN_CHECKS / features.visit_work) + 1
        given = features.storage, self._by_row, features.squared_norms, self._form, self._W, self._dual_weights

        def go_on(first: int, stop: int) -> None:
            sweep(*given, self._order, rounds, np.array(live[first:stop]), most_visits)

        while live:
            features.threads.split(go_on, len(live), len(live) * features.size * features.row_work)
            tallies = rounds[["passes", "visits", "passes_left"]].tolist()
            for number in live:
                descent, (passes, visits, _) = self._descents[number], tallies[number]
                descent.state.spend(passes)
                descent.work -= visits * features.visit_work
            live = [number for number in live if tallies[number][2] and self._may_go_on(self._descents[number])]

    @staticmethod
    def _may_go_on(descent: Descent) -> bool:
        return descent.work > 0 and not descent.state.exhausted()
