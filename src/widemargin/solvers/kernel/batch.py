"""Solve the classification problems of many class pairs in one compiled call, with no object for any of them.

Rows are numbered in the order of their classes. Coefficients are kept as in `model.coefficients`: for the classes
a < b, those of a are in row b − 1 of a table and those of b in row a.

Each pair has a series of models: for each row of weights (all the rows, or a fold), one for each setting in turn.
"""

import math
from typing import NamedTuple

import numpy as np

from widemargin.operators.blocks import padded
from widemargin.operators.kernel.pair_rows import (
    FIRST_SIZE,
    FIRST_START,
    SECOND_START,
    WRITTEN,
    Blocks,
    PairRows,
    slot_of,
)
from widemargin.runtime.arrays import EPSILON, Array, Indices, Vector
from widemargin.runtime.jit import inlined, jit, linked, specialised
from widemargin.runtime.simd import aligned
from widemargin.solvers.constant import follows_targets, has_negligible_norm, is_less_loss
from widemargin.solvers.kernel.in_memory import (
    DEGENERATE,
    LACKS_STEPS,
    SOLVED,
    Accuracy,
    Outcome,
    refresh_gradient,
    solve_in_memory,
)
from widemargin.solvers.kernel.smo import MOST_WORK
from widemargin.solvers.kernel.starts import make_feasible
from widemargin.solvers.kernel.variables import BETA, FIELDS, GRADIENT, LINEAR, LOWER, SCALE, UPPER
from widemargin.solvers.stopping import relative_gap

ROUTE = ("batch",)
# The rows of the array that says how each model came out. COST is the bound on a coefficient of weight 1. Only a
# certified model has the last six, which are `report.NUMBERS`.
ENDING, STEPS, INTERCEPT, COST, PRIMAL, DUAL, NORM, LOSS, GAP, VIOLATION = range(10)
# After so many steps for each variable, active-set steps are likely to do better than SMO. A certified model gets
# fewer, as the general solver has less to set up for it. That set-up takes as long as the spare steps do.
_STEPS_A_VARIABLE, _FOLD_STEPS_A_VARIABLE, _SPARE_STEPS = 12, 40, 4000
_SPARE_POLISHING_STEPS = 200  # SMO is slow to polish, and these count against `max_iter`.
_MODEL_OVERHEAD = 3000  # In the units of MOST_WORK.
_MOST_PAIR_WORK = 4 * MOST_WORK  # A call cannot end within a pair.
_make_feasible, _follows_targets = linked(make_feasible), linked(follows_targets)


class Pairs(NamedTuple):
    positions: Indices
    """Of the pairs to solve, among all the pairs."""
    first: Indices
    second: Indices
    """The two classes of every pair."""
    class_starts: Indices
    group_starts: tuple[int, int]
    """The number of the first row of each of the two blocks."""


class Series(NamedTuple):
    weights: Array
    """Shaped (folds, rows). A row that is held out has 0."""
    settings: Vector
    """Values of C, or with two groups of ν."""
    groups: int
    costs: Vector
    """For every pair, a factor on each C. Empty for none."""
    start: Array
    """The table of coefficients from which each fold starts. Empty for none."""
    beta: Array
    """For each model, the table to fill. Empty if they are not wanted."""
    held_out: Array
    """The table to fill with the score of each row that is held out. Empty if they are not wanted."""


@jit
def solve_pairs(
    blocks: Blocks,
    pairs: Pairs,
    series: Series,
    scales: tuple[Vector, Vector],
    accuracy: Accuracy,
    most_steps: int,
    results: Array,
    first: int,
    last: int,
) -> int:
    """Fill `results`, shaped (models, fields, pairs), for some of the positions. Returns the next one to solve.

    Steps that `results` already has count against `most_steps`. `accuracy.noise` is for rows whose rounding
    `scales` are 1.
    """
    starts, largest = pairs.class_starts, 0
    for place in pairs.positions[first:last]:
        a, b = pairs.first[place], pairs.second[place]
        largest = max(largest, starts[a + 1] - starts[a] + starts[b + 1] - starts[b])
    dtype, itemsize = blocks.first.dtype, blocks.first.itemsize
    gram = aligned(largest * padded(largest, itemsize), dtype).reshape(largest, padded(largest, itemsize))
    state, scratch, work = np.empty(4, np.int64), np.empty(largest + 2), 0.0
    table, slots, rows = np.empty((FIELDS, 0)), np.empty(0, np.int64), np.empty(largest, np.int64)
    certify, groups = accuracy.hidden < math.inf, series.groups
    spare = _SPARE_STEPS if accuracy.aim == accuracy.tol else _SPARE_POLISHING_STEPS
    for number in range(first, last):
        if work > MOST_WORK:
            return number
        place = pairs.positions[number]
        a, b = pairs.first[place], pairs.second[place]
        split = starts[a + 1] - starts[a]
        size = split + starts[b + 1] - starts[b]
        if size != len(slots):
            table, slots = np.empty((FIELDS, size)), np.empty(size, np.int64)
        state[FIRST_START], state[SECOND_START] = starts[a] - pairs.group_starts[0], starts[b] - pairs.group_starts[1]
        state[FIRST_SIZE], state[WRITTEN] = split, 0
        pair, row_scale = PairRows(blocks, state, slots), 0.0
        for i in range(size):
            rows[i], slots[i] = starts[a] + i if i < split else starts[b] + i - split, -1
            table[SCALE, i], row_scale = scales[1][rows[i]], max(row_scale, scales[0][rows[i]])
        # A running sum over rows that are grouped by class can reach a good part of Σ|β| before it cancels.
        noise = (accuracy.noise + EPSILON / 2 * math.sqrt(size)) * row_scale
        own_accuracy = Accuracy(accuracy.tol, accuracy.aim, noise, accuracy.gap, accuracy.hidden)
        enough, own_work = (_STEPS_A_VARIABLE if certify else _FOLD_STEPS_A_VARIABLE) * size + spare, 0.0
        for model in range(len(results)):
            fold, setting = divmod(model, len(series.settings))
            cost = 1.0 if groups == 2 else series.settings[setting] * (series.costs[place] if len(series.costs) else 1)
            first_total, second_total, absent = _pose(table, series, fold, cost, rows, split)
            if not (first_total and second_total) or (len(series.held_out) and not absent):
                # The class that is left always wins. A fold that has no rows to score needs no model.
                results[model, INTERCEPT, place] = 1.0 if first_total else -1.0 if second_total else 0.0
                results[model, ENDING, place] = SOLVED
                continue
            for i in range(0 if setting else size):
                table[BETA, i] = series.start[b - 1 if i < split else a, rows[i]] if len(series.start) else 0.0
            if setting or len(series.start) or groups == 2:
                total = series.settings[setting] * (first_total + second_total) / 2 if groups == 2 else 0.0
                _make_feasible(table[BETA], table[LOWER], table[UPPER], groups, (total, -total))
                for i in range(size):
                    if table[BETA, i]:
                        slot_of(pair, gram, i)
                refresh_gradient(gram, slots, table, scratch)
            spent = results[model, STEPS, place] if certify else 0.0
            steps = min(enough, most_steps - int(spent), int((_MOST_PAIR_WORK - own_work) / size))
            outcome = solve_in_memory(gram, slots, table, groups, own_accuracy, steps, False, pair, scratch)
            own_work += outcome.work + _MODEL_OVERHEAD
            result, lighter = results[model, :, place], min(first_total, second_total)
            scale = _record(result, outcome, spent, cost, groups)
            if certify:
                _record_certificate(result, outcome, scale, lighter, groups, accuracy.gap < math.inf, table)
            elif result[ENDING] < SOLVED:  # All the pair's folds will be solved another way.
                break
            for i in range(size):
                against = b - 1 if i < split else a
                if len(series.beta) and (table[BETA, i] or certify):  # Pages of folds' zeros stay untouched.
                    series.beta[model, against, rows[i]] = scale * table[BETA, i]
                if len(series.held_out) and table[LOWER, i] == table[UPPER, i]:
                    series.held_out[against, rows[i]] = table[LINEAR, i] - table[GRADIENT, i] + result[INTERCEPT]
        work += own_work + state[WRITTEN] * size
    return last


@inlined
def _record(result: Vector, outcome: Outcome, spent: float, cost: float, groups: int) -> float:
    """Returns the factor on β. A ν model is scaled so that the edges of its margin score ±1."""
    ending, intercept, scale = outcome.ending, outcome.first_multiplier, 1.0
    if groups == 2:
        margin = (outcome.second_multiplier - outcome.first_multiplier) / 2
        scale, ending = (1 / margin, ending) if 0 < margin < math.inf else (1.0, LACKS_STEPS)
        intercept = scale * (outcome.first_multiplier + outcome.second_multiplier) / 2
    result[ENDING], result[STEPS] = ending, spent + outcome.steps
    result[INTERCEPT], result[COST] = intercept, scale * cost
    return scale


@specialised
def _record_certificate(
    result: Vector, outcome: Outcome, scale: float, lighter: float, groups: int, has_gap: bool, table: Array
) -> None:
    """`lighter` is the weight of the lighter class."""
    norm, loss = scale**2 * outcome.norm, scale**2 * outcome.loss
    primal, dual = norm + loss, norm + loss - scale**2 * outcome.excess
    result[PRIMAL], result[DUAL], result[NORM], result[LOSS] = primal, dual, norm, loss
    result[GAP], result[VIOLATION] = relative_gap(primal, dual) if has_gap else math.nan, scale * outcome.violation
    # The best constant score puts the heavier class on its margin, and the other 2 short of its own.
    is_constant = has_negligible_norm(norm, primal, dual) and not is_less_loss(loss, 2 * result[COST] * lighter)
    if result[ENDING] == SOLVED and (is_constant and groups == 1 if has_gap else _is_reversed(table)):
        result[ENDING] = DEGENERATE


@specialised
def _is_reversed(table: Array) -> bool:
    weights, signs, scores = np.empty(table.shape[1]), np.empty(table.shape[1]), np.empty(table.shape[1])
    for i in range(table.shape[1]):
        weights[i], signs[i] = table[UPPER, i] - table[LOWER, i], 1.0 if table[UPPER, i] > 0 else -1.0
        scores[i] = table[LINEAR, i] - table[GRADIENT, i]
    return not _follows_targets(weights, signs, scores)


@inlined
def _pose(table: Array, series: Series, fold: int, cost: float, rows: Indices, split: int) -> tuple[float, float, int]:
    """Set all but β, with the gradient of β = 0. Returns each class's weight, and the number of rows held out."""
    first_total, second_total, absent = 0.0, 0.0, 0
    for i in range(table.shape[1]):
        weight, is_first = series.weights[fold, rows[i]], i < split
        table[LOWER, i], table[UPPER, i] = (0.0, cost * weight) if is_first else (-cost * weight, 0.0)
        table[LINEAR, i] = table[GRADIENT, i] = 0.0 if series.groups == 2 else 1.0 if is_first else -1.0
        first_total, second_total = first_total + weight * is_first, second_total + weight * (not is_first)
        absent += weight == 0
    return first_total, second_total, absent
