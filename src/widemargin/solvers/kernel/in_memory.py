"""Solve one problem whose kernel values are in memory by SMO alone, in compiled code.

Class pairs and the folds of a search often take less time to solve than to set up in Python, so `batch` and `path`
loop over this function. It accepts only clear cases. A problem that needs active-set steps or more precision is left
unsolved, and the general solver goes on from where it stopped.
"""

import math
from typing import NamedTuple

from widemargin.operators.kernel.pair_rows import PairRows
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import inlined, linked, specialised
from widemargin.solvers.kernel.certificate import measure
from widemargin.solvers.kernel.shrinking import smo_with_shrinking
from widemargin.solvers.kernel.smo import STEP_OVERHEAD, smo, update_gradient
from widemargin.solvers.kernel.variables import GRADIENT, LINEAR, UPPER, kkt_in_table
from widemargin.solvers.stopping import DESCENT_REDUCTION, MOST_DESCENTS, descent_goal, is_settled, target_violation

# How a solve ends. An array of zeros has nothing solved, and a degenerate model is solved too.
LACKS_STEPS, LACKS_PRECISION, SOLVED, DEGENERATE = 0.0, 1.0, 2.0, 3.0
LIKELY_ERROR = 0.25  # Of its allowance. A fold's model is not certified, so the likely error is the one that counts.
_FINEST = 1e-15
# The clearance (see `clearance`), as a share of the violation that is allowed. It adds twice that share to the gap.
_CLEARANCE = 0.2
# The first fit of all is often a tiny one, which waits for these to compile.
_smo, linked_update_gradient = linked(smo), linked(update_gradient)
_kkt_in_table, _measure = inlined(kkt_in_table.py_func), inlined(measure.py_func)  # type: ignore[attr-defined]


class Accuracy(NamedTuple):
    tol: float
    aim: float
    """The violation to reach: `tol`, or less where small data is polished."""
    noise: float
    """A score's rounding error, for each unit of the coefficients' norm."""
    gap: float = math.inf
    """The relative gap to reach. If it is infinite there is none to meet."""
    hidden: float = math.inf
    """The share of the objective that rounding may hide. If it is infinite the model needs no certificate."""


class Outcome(NamedTuple):
    """All floats, so that it fills a row of an array."""

    ending: float
    steps: float
    work: float
    violation: float
    first_multiplier: float
    second_multiplier: float
    norm: float
    loss: float
    excess: float


@specialised
def solve_in_memory(
    gram: Array,
    slots: Indices,
    table: Array,
    groups: int,
    accuracy: Accuracy,
    most_steps: int,
    shrinking: bool,
    pair: PairRows | None,
    scratch: Vector,
) -> Outcome:
    """Move the variables in `table`, which have one group, or two and a margin between them.

    The rows of `gram` come from a class `pair` as they are needed. With None they are all there, and the problem is
    a fold, which needs no certificate. `scratch` has room for two numbers more than there are variables.
    """
    size, certify = table.shape[1], accuracy.hidden < math.inf
    no_errors, multipliers, by_variable = scratch[:0], scratch[:2], scratch[2:]
    ending, steps, work, finer, clearance = LACKS_STEPS, 0, 0.0, 1.0, 0.0
    violation = norm = loss = excess = 0.0
    for attempt in range(MOST_DESCENTS):
        high, low, beta_norm, score_range, _, _ = _kkt_in_table(table, groups, no_errors)
        violation = max(high[0] - low[0], high[1] - low[1], 0.0)
        multipliers[0], multipliers[1] = (high[0] + low[0]) / 2, (high[1] + low[1]) / 2
        unit, error = 1.0, accuracy.noise * beta_norm
        target = target_violation(accuracy.aim, score_range if beta_norm else 1.0)
        if groups == 2:
            unit = max((multipliers[1] - multipliers[0]) / 2, 0.0)
            target = accuracy.aim * unit
        goal = max(descent_goal(2 * clearance if clearance else target, error), _FINEST)
        is_last = steps >= most_steps or attempt == MOST_DESCENTS - 1
        if violation <= goal or is_last:
            worst, hidden = violation + 2 * (error + clearance), 0.0
            if pair is not None and certify:
                _widen_margin(table, -clearance)
                for i in range(size):
                    by_variable[i] = error
                norm, loss, excess, hidden = _measure(table, groups, multipliers, by_variable)
                _widen_margin(table, clearance)
            objective = abs(norm + loss)
            # float32 must also resolve a tolerance that shrank with the scores.
            is_precise = is_settled(worst, accuracy.tol, unit) and (
                worst <= target or gram.itemsize == 8 or not certify
            )
            is_clear, is_narrow = not hidden > accuracy.hidden * objective, not excess > accuracy.gap * objective
            if not violation <= goal:
                break
            if is_precise and is_clear and is_narrow and abs(multipliers[0]) + objective < math.inf:
                ending = SOLVED
                break
            may_clear = groups == 1 and not clearance and accuracy.aim == accuracy.tol
            if not is_precise or not (is_clear or may_clear):
                ending = LACKS_PRECISION
                break
            if is_last:
                break
            if may_clear:
                clearance = _CLEARANCE * target
                _widen_margin(table, clearance)
                goal = descent_goal(2 * clearance, error)
            else:
                finer *= min(1 / 3, max(1e-3, accuracy.gap * objective / (2 * excess)))
        goal = max(0.95 * finer * goal, DESCENT_REDUCTION * violation)
        if pair is None:
            taken, cost, _, _, _ = smo_with_shrinking(
                gram, slots, table, groups, goal, most_steps - steps, slots, shrinking
            )
        else:
            taken = _smo(gram, table, groups, goal, 0.0, most_steps - steps, pair)[0]
            cost = float(taken * (size + STEP_OVERHEAD))
            refresh_gradient(gram, slots, table, by_variable)
        steps, work = steps + taken, work + cost
    if pair is not None and clearance:
        _widen_margin(table, -clearance)
        high, low, _, _, _, _ = _kkt_in_table(table, groups, no_errors)
        violation = max(high[0] - low[0], 0.0)
    return Outcome(ending, float(steps), work, violation, multipliers[0], multipliers[1], norm, loss, excess)


@specialised
def refresh_gradient(gram: Array, slots: Indices, table: Array, scratch: Vector) -> None:
    """Compute it afresh, so that no rounding error builds up."""
    for i in range(table.shape[1]):
        table[GRADIENT, i], scratch[i] = table[LINEAR, i], 0.0
    linked_update_gradient(gram, slots, table, scratch)


@inlined
def _widen_margin(table: Array, clearance: float) -> None:
    for i in range(table.shape[1] if clearance else 0):
        change = clearance if table[UPPER, i] > 0 else -clearance
        table[LINEAR, i] += change
        table[GRADIENT, i] += change
