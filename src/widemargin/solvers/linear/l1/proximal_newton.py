"""The squared hinge with an L1 penalty, by proximal Newton steps on a working set of columns.

    minimise ‖w‖₁ + Σ costᵢ · max(0, 1 − yᵢ xᵢ·w)²

Its dual is that of the L2 problem with |Xᵀβ| ≤ 1 in place of the norm term, so the loss's gradient, scaled down
until it meets that, gives the lower bound.

Yuan, Ho and Lin, "An improved GLMNET for L1-regularized logistic regression" (2012), with another loss.
"""

import math

import numpy as np

from widemargin.operators.parts import Parts
from widemargin.runtime.arrays import EPSILON, Indices, Vector
from widemargin.solvers.linear.duals import alpha_at_hand
from widemargin.solvers.linear.l1.part import L1Part
from widemargin.solvers.linear.l1.rules import HALVINGS, decreases_enough, kkt_violation
from widemargin.solvers.linear.l1.subproblem import QuadraticModel
from widemargin.solvers.linear.state import Bounds, Point, SolverState
from widemargin.solvers.linear.summary import Summary

_FIRST_COLUMNS = 100
# Each stage of the continuation lowers the penalty to this share of the last.
_STAGE = 0.3
_MOST_IDLE_CHECKS = 15
_MOST_STEPS = 2000


def first_weights(parts: Parts[L1Part], summary: Summary, start: Point | None) -> Vector:
    """The best constant, or the start if that is better."""
    w = np.zeros(summary.width)
    if summary.form.free_intercept:
        signed, total = parts.sum(L1Part.label_sums)
        w[-1] = signed / total
    if start is None:
        return w

    def objective(w: Vector) -> float:
        return _norm(summary.penalty, w) + parts.sum(L1Part.try_weights, w, False)

    return min(w, start.w.copy(), key=objective)


def minimise(
    parts: Parts[L1Part], summary: Summary, state: SolverState, w: Vector, cold: bool, widest_factor: int
) -> None:
    """Go on from w, and leave the best point found in `state`. A Hessian has at most `widest_factor` columns."""
    penalty = summary.penalty
    loss = parts.sum(L1Part.try_weights, w, False)
    parts.later(L1Part.accept)
    # With many columns, a start far from the answer takes in far too many. Continuation avoids it: the penalty is
    # multiplied by a factor that falls to 1.
    factor = math.inf if cold and 10 * summary.width > summary.size else 1.0
    lowest = math.inf
    for _ in range(_MOST_STEPS):
        imbalance = parts.prefetch(L1Part.imbalance)
        negative_gradient = parts.sum(L1Part.negative_gradient)
        violations = kkt_violation(w, negative_gradient, penalty)
        norm, violation = _norm(penalty, w), max(float(violations.max()), 0.0)
        improved = norm + loss < lowest * (1 - 1e-12)
        lowest = min(norm + loss, lowest)
        # The gap is about the violation, and the lower bound costs a pass, so it waits until it can matter.
        dual = 0.0
        if not improved or violation <= 100 * state.tolerance.gap or state.exhausted():
            if summary.form.free_intercept:
                parts.later(L1Part.rebalance, imbalance())
            dual = _lower_bound(parts, penalty, w, allow_for_rounding=state.idle_checks > 0)
        state.offer(w, alpha_at_hand(parts), Bounds(norm, loss, dual, violation))
        if improved:  # The lower bound can stand still for long while w improves.
            state.idle_checks = min(state.idle_checks, 1)
        patience = 3 if state.converged else _MOST_IDLE_CHECKS
        if state.finished or state.idle_checks >= patience or not math.isfinite(norm + loss):
            return
        if factor > 1:
            factor = _next_factor(factor, w, negative_gradient, penalty)
            violations = kkt_violation(w, negative_gradient, factor * penalty)
            state.idle_checks = 0
        model = QuadraticModel(parts, factor * penalty, w, negative_gradient, widest_factor)
        target = model.minimise(_working_set(w, violations), violations, state)
        state.spend(1)
        w, loss = _backtrack(model, target, loss)


def _norm(penalty: Vector, w: Vector) -> float:
    return float(penalty @ np.abs(w))


def _lower_bound(parts: Parts[L1Part], penalty: Vector, w: Vector, allow_for_rounding: bool) -> float:
    rounding_scales = parts.prefetch(L1Part.rounding_scales) if allow_for_rounding else None
    linear, quadratic, dual_weights = parts.sum(L1Part.dual_sums)
    sizes, allowance = np.abs(dual_weights), 0.0
    if rounding_scales:  # In a huge column the error of Xᵀβ passes 1, but costs only that much times a tiny weight.
        total, by_column = rounding_scales()
        excused = np.clip(sizes - 1, 0, 16 * EPSILON * np.sqrt(total * by_column))
        sizes = sizes - excused
        allowance = float(excused @ (penalty * np.abs(w)))
    scale = 1 / max(float((penalty * sizes).max()), 2 * quadratic / linear) if linear else 0.0
    return scale * (linear - scale * quadratic - allowance)


def _next_factor(factor: float, w: Vector, negative_gradient: Vector, penalty: Vector) -> float:
    """A lower one, once the present stage is roughly solved."""
    if factor < math.inf and not kkt_violation(w, negative_gradient, factor * penalty).max() < factor:
        return factor
    steepest_unused = float(np.abs(negative_gradient[w == 0]).max(initial=0.0))
    return max(1.0, _STAGE * min(factor, steepest_unused))


def _working_set(w: Vector, violations: Vector) -> Indices:
    """The columns in use and as many again that most want to be. The constant column always takes part."""
    used = np.flatnonzero(w[:-1] != 0)
    waiting = np.flatnonzero((w[:-1] == 0) & (violations[:-1] > 0))
    room = max(len(used), _FIRST_COLUMNS)
    if len(waiting) > room:
        waiting = waiting[np.argpartition(-violations[waiting], room)[:room]]
    return np.sort(np.concatenate([used, waiting]))


def _backtrack(model: QuadraticModel, target: Vector, loss: float) -> tuple[Vector, float]:
    """Back off from the model's minimum until the objective falls as it should. Returns w and its loss."""
    parts = model.parts
    used = np.flatnonzero((model.w != 0) | (target != 0))
    old, new, penalty = model.w[used], target[used], model.penalty[used]
    objective = _norm(penalty, old) + loss
    promised = float(penalty @ (np.abs(new) - np.abs(old)) - model.negative_gradient[used] @ (new - old))
    trial_loss = parts.sum(L1Part.try_weights, target, True)
    for halvings in range(HALVINGS):
        if decreases_enough(_norm(penalty, new) + trial_loss, objective, promised, halvings):
            parts.later(L1Part.accept)
            target[used] = new
            return target, trial_loss
        new = (old + new) / 2
        trial_loss = parts.sum(L1Part.halve_step)
    return model.w, loss
