"""The compiled side of `coordinate_descent`. Its arrays have a row for each problem of a group."""

import math
from typing import Any, TypeAlias

import numpy as np

from widemargin.operators.features.loops import Storage, prefetch_row, row_add, row_dot
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import inlined, jit
from widemargin.solvers.linear.descent import shuffle
from widemargin.solvers.linear.l2.measure import Loss, measure
from widemargin.solvers.linear.problem import upper_bound

# A row at a bound is set aside once it is held there by this share of the violation. The next check may recall it.
_SETTLED = 0.1
# A rare class first meets about this many other rows for each of its own, and only briefly.
_FIRST_ROWS, _FIRST_PASSES = 10, 3

ROUND = np.dtype(
    [
        ("wanted_gap", np.float64),
        ("last_gap", np.float64),  # What to go on to if most of the rows take part, as a check would add few.
        ("wanted_violation", np.float64),
        ("passes_left", np.int64),  # Zero once the round is over.
        ("active", np.int64),  # How many rows take part, at the front of the order. Negative until they are chosen.
        ("dual", np.float64),
        ("violation", np.float64),
        ("beta_sum", np.float64),
        ("rho", np.float64),
        ("seed", np.uint64),
        ("passes", np.int64),  # These two count the last call alone.
        ("visits", np.int64),
    ]
)
"""The goals and the progress of one problem's round."""

_Group: TypeAlias = tuple[Indices, Array, Array, Array, Array, Array]
"""The rows' places in the storage, then their targets, costs, labels, scaled alphas and residuals."""
_Rows: TypeAlias = tuple[Indices, Vector, Vector, Array, Vector]
"""The same for one problem, without the residuals."""


@jit
def check(
    storage: Storage, group: _Group, form: Loss, live: Indices, W: Array, scores: Array, dual_weights: Array
) -> Array:
    """The fields of `Bounds` for the problems at `live`. W and `scores` have rows for those alone."""
    rows, target, cost, label, scaled_alpha, residuals = group
    found = np.empty((len(live), 4))
    for place, number in enumerate(live):
        by_row = rows, target[number], cost[number], label[number], scaled_alpha[number]
        fields = measure(storage, by_row, form, W[place], scores[place], dual_weights[number], residuals[number])
        for row in range(len(rows)):
            residuals[number, row] = scores[place, row]
        for field in range(4):
            found[place, field] = fields[field]
    return found


@jit
def sweep(
    storage: Storage,
    group: _Group,
    squared_norms: Vector,
    form: Loss,
    W: Array,
    dual_weights: Array,
    orders: Array,
    rounds: Array,
    live: Indices,
    most_visits: int,
) -> None:
    """Go on with the rounds of the problems at `live`, each until it is over or has made that many visits to rows."""
    rows, target, cost, label, scaled_alpha, residuals = group
    for number in live:
        by_row = rows, target[number], cost[number], label[number], scaled_alpha[number]
        w, order, progress = W[number], orders[number], rounds[number]
        if progress.active < 0:
            for column in range(len(w) - form[2]):
                w[column] = dual_weights[number, column]
            progress.active = _first_sample(label[number], scaled_alpha[number], order)
            if not progress.active:
                progress.active = _candidates(by_row, residuals[number], form, order)
            elif progress.passes_left > _FIRST_PASSES:
                progress.passes_left = _FIRST_PASSES
            progress.violation, progress.beta_sum = math.inf, 0.0
        progress.passes = progress.visits = 0
        while progress.passes_left and progress.visits < most_visits:
            progress.seed = shuffle(order, progress.active, progress.seed)
            progress.visits += progress.active + 10
            gap = _one_pass(storage, by_row, squared_norms, form, w, order, progress)
            progress.passes += 1
            progress.passes_left -= 1
            wanted_gap = progress.last_gap if 2 * progress.active > len(rows) else progress.wanted_gap
            if gap <= wanted_gap * (progress.dual + gap) and progress.violation <= progress.wanted_violation:
                progress.passes_left = 0


@inlined
def _first_sample(label: Array, scaled_alpha: Vector, order: Indices) -> int:
    """List a rare class's rows and some others, unless a variable has moved already. Returns their number, or zero."""
    balance = moved = count = 0
    for row in range(len(label)):
        balance += label[row]
        moved += scaled_alpha[row] != 0
    rare = (len(label) - abs(balance)) // 2
    if moved or not 0 < 2 * _FIRST_ROWS * rare < len(label):
        return 0
    for row in range(len(label)):
        order[count] = row
        count += label[row] * balance < 0
    for row in range(0, len(label), len(label) // (_FIRST_ROWS * rare)):
        order[count] = row
        count += label[row] * balance > 0
    return count


@inlined
def _candidates(by_row: _Rows, residual: Vector, form: Loss, order: Indices) -> int:
    """List the rows that are off their bounds, or want to be. Returns their number."""
    _, _, _, label, scaled_alpha = by_row
    epsilon, upper = form[0], upper_bound(form[1])
    count = 0
    for row in range(len(label)):
        alpha, r = scaled_alpha[row], residual[row]
        is_held = (abs(alpha) == upper) & (alpha * r > epsilon)
        order[np.uint64(count)] = row
        count += ((alpha != 0) | (_error(r, label[row]) > epsilon)) & (not is_held)
    return count


@inlined
def _error(residual: float, label: int) -> float:
    return label * residual if label else abs(residual)


@inlined
def _one_pass(
    storage: Storage, by_row: _Rows, squared_norms: Vector, form: Loss, w: Vector, order: Indices, progress: Any
) -> float:
    """Step on each active row, and drop those that have settled. Returns the sum of the gaps that it met."""
    rows, target, cost, label, scaled_alpha = by_row
    epsilon, squared, free_intercept = form
    bound, ridge = upper_bound(squared), 0.5 if squared else 0.0
    rho, settled = progress.rho, _SETTLED * progress.violation
    of_constant = rho * storage[3][-1] ** 2
    count, kept = progress.active, 0
    highest = lowest = gap = gain = beta_sum = 0.0
    for place in range(count):
        row = np.uint64(order[place])
        prefetch_row(storage, rows[order[min(place + 1, count - 1)]])
        old, residual = scaled_alpha[row], target[row] - row_dot(storage, rows[row], w)
        slope = residual - ridge * old
        lower = 0.0 if label[row] > 0 else -bound
        upper = 0.0 if label[row] < 0 else bound
        up = slope + (epsilon if old < 0 else -epsilon) if old < upper else -math.inf
        down = slope - (epsilon if old > 0 else -epsilon) if old > lower else math.inf
        order[np.uint64(kept)] = row
        kept += not (up < -settled and down > settled)
        if up > 0 or down < 0:
            highest, lowest = max(highest, up), min(lowest, down)
            slack = max(_error(residual, label[row]) - epsilon, 0.0)
            loss = slack * slack if squared else slack
            gap += cost[row] * (loss - old * (residual - 0.5 * ridge * old) + epsilon * abs(old))
            curvature = max(cost[row] * (squared_norms[row] + of_constant) + ridge, 1e-300)
            z = curvature * old + slope
            unbounded = (max(z - epsilon, 0.0) + min(z + epsilon, 0.0)) / curvature
            scaled_alpha[row] = new = min(max(unbounded, lower), upper)
            change = cost[row] * (new - old)
            gain += change * (slope - 0.5 * curvature * (new - old)) - cost[row] * epsilon * (abs(new) - abs(old))
            row_add(storage, rows[row], change, w)
            if free_intercept:
                w[-1] += (rho - 1) * change
                beta_sum += change
    progress.beta_sum += beta_sum
    w[-1] += rho * progress.beta_sum
    progress.violation = max(highest - lowest, rho * abs(progress.beta_sum))
    progress.active = kept
    progress.dual += gain
    return gap
