"""The squared hinge with an L1 penalty, by proximal Newton steps on a working set of columns.

    minimise ‖w‖₁ + Σ costᵢ · max(0, 1 − yᵢ xᵢ·w)²

Its dual is that of the L2 problem with |Xᵀβ| ≤ 1 in place of the norm term, so the loss's gradient, scaled down
until it meets that, gives the lower bound.
"""

import math

import numpy as np

from widemargin.operators.features.products import Features
from widemargin.runtime.arrays import Indices, Vector
from widemargin.solvers.linear.certificate import EPSILON, Duals
from widemargin.solvers.linear.l1.compiled import improve_in_a_burst
from widemargin.solvers.linear.l1.subproblem import Model
from widemargin.solvers.linear.problem import Bounds, LinearProblem, Point, SolverState

_FIRST_COLUMNS = 100
_STAGE = 0.3
_IDLE_STEPS, _MOST_STEPS = 15, 2000


class Hinges:
    """All that reads a number for each row. A cluster has its own, which leaves those on the workers."""

    model = Model

    def __init__(self, features: Features, problem: LinearProblem) -> None:
        self.features, self.problem = features, problem

    def slack_at(self, w: Vector, mostly_zero: bool = False) -> Vector:
        return 1 - self.problem.target * (self.features.sparse_scores if mostly_zero else self.features.scores)(w)

    def loss(self, slack: Vector) -> float:
        return float(self.problem.cost @ np.maximum(slack, 0) ** 2)

    def duals(self, slack: Vector) -> Duals:
        return Duals(self.features, self.problem, 2 * self.problem.target * np.maximum(slack, 0))

    def dual_sums(self, duals: Duals) -> tuple[float, float]:
        """The linear and the quadratic term of the dual objective."""
        return float(self.problem.cost @ np.abs(duals.share)), float(self.problem.cost @ duals.share**2) / 4

    def reach(self, slack: Vector) -> tuple[float, Vector]:
        """Two factors of the squared rounding error of Xᵀβ."""
        reach = self.problem.cost * (slack > 0) * (2 + slack)
        return float(reach.sum()), self.features.squares(reach)[1]


def solve_lasso(
    features: Features, problem: LinearProblem, search: SolverState, start: Point | None, kind: type[Hinges] = Hinges
) -> None:
    """Leave the best point found in `search`."""
    signs, penalty, rows = problem.target, problem.penalty(features.width), kind(features, problem)
    w = np.zeros(features.width)
    w[-1] = problem.cost @ signs / problem.cost.sum() if problem.free_intercept else 0.0
    if start is not None:
        w = min(w, start.w.copy(), key=lambda w: _objective(rows, penalty, w, rows.slack_at(w)))
    cold = not improve_in_a_burst(features, problem, search, w) and start is None
    # With many columns, a start far from the answer takes in far too many. Lowering the penalty in stages avoids it.
    slack, lowest, level = rows.slack_at(w), math.inf, math.inf if cold and 10 * features.width > features.size else 1.0
    for _ in range(_MOST_STEPS):
        duals = rows.duals(slack)
        pull = duals.pull.copy()
        excess = excess_of(w, pull, penalty)
        primal, violation = _objective(rows, penalty, w, slack), max(float(excess.max()), 0.0)
        improved, lowest = primal < lowest * (1 - 1e-12), min(primal, lowest)
        # The gap is about the violation, and the lower bound costs a pass, so it waits until it can matter.
        if improved and violation > 100 * search.goal.gap and not search.exhausted():
            norm = float(penalty @ np.abs(w))
            bounds = Bounds(norm, primal - norm, 0.0, violation)
        else:
            bounds = _bounds(rows, duals, w, slack, violation, allow_for_rounding=search.idle_rounds > 0)
        search.offer(w, duals.share, bounds)
        if improved:  # The lower bound can stand still for long while w improves.
            search.idle_rounds = min(search.idle_rounds, 1)
        patience = 3 if search.converged else _IDLE_STEPS
        if search.finished or search.idle_rounds >= patience or not math.isfinite(bounds.primal):
            return
        if level > 1:
            if level == math.inf or excess_of(w, pull, level * penalty).max() < level:
                level = max(1.0, _STAGE * min(level, float(np.abs(pull[w == 0]).max(initial=0.0))))
            excess, search.idle_rounds = excess_of(w, pull, level * penalty), 0
        model = rows.model(features, problem, level * penalty, w, slack, pull)
        target = model.minimise(_working_set(w, excess), float(excess.max()), search)
        search.iterations += 1
        w, slack = _step(rows, model, target, rows.slack_at(target, mostly_zero=True))


def excess_of(w: Vector, pull: Vector, penalty: Vector) -> Vector:
    """How far each weight is from its optimality condition."""
    excess = np.abs(pull) - penalty
    used = np.flatnonzero(w != 0)
    excess[used] = np.abs(pull[used] - penalty[used] * np.sign(w[used]))
    return excess


def _objective(rows: Hinges, penalty: Vector, w: Vector, slack: Vector) -> float:
    return float(penalty @ np.abs(w)) + rows.loss(slack)


def _bounds(rows: Hinges, duals: Duals, w: Vector, slack: Vector, violation: float, allow_for_rounding: bool) -> Bounds:
    penalty, doubt = duals.penalty, 0.0
    if duals.problem.free_intercept:
        duals.balance()
    linear, quadratic = rows.dual_sums(duals)
    sizes = np.abs(duals.pull)
    if allow_for_rounding:  # In a huge column the error of Xᵀβ passes 1, but costs only that much times a tiny weight.
        error = 16 * EPSILON * np.sqrt(np.multiply(*rows.reach(slack)))
        excused = np.clip(sizes - 1, 0, error)
        sizes, doubt = sizes - excused, float(excused @ (penalty * np.abs(w)))
    scale = 1 / max(float((penalty * sizes).max()), 2 * quadratic / linear) if linear else 0.0
    return Bounds(float(penalty @ np.abs(w)), rows.loss(slack), scale * (linear - scale * quadratic - doubt), violation)


def _working_set(w: Vector, excess: Vector) -> Indices:
    """The columns in use and as many again that most want to be. The constant column always takes part."""
    used = np.flatnonzero(w[:-1] != 0)
    waiting, room = np.flatnonzero((w[:-1] == 0) & (excess[:-1] > 0)), max(len(used), _FIRST_COLUMNS)
    if len(waiting) > room:
        waiting = waiting[np.argpartition(-excess[waiting], room)[:room]]
    return np.sort(np.concatenate([used, waiting]))


def _step(rows: Hinges, model: Model, target: Vector, its_slack: Vector) -> tuple[Vector, Vector]:
    """Back off from the model's minimum until the objective falls as it should."""
    penalty, w, slack, pull = model.penalty, model.w, model.slack, model.pull
    used = np.flatnonzero((w != 0) | (target != 0))
    old, new, penalty = w[used], target[used], penalty[used]
    objective = _objective(rows, penalty, old, slack) * (1 + 8 * EPSILON)
    promised = float(penalty @ (np.abs(new) - np.abs(old)) - pull[used] @ (new - old))
    for halvings in range(60):
        if _objective(rows, penalty, new, its_slack) <= objective + 0.01 * promised / 2**halvings:
            target[used] = new
            return target, its_slack
        new, its_slack = (old + new) / 2, (slack + its_slack) / 2
    return w, slack
