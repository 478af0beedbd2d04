"""Solve one problem whose Gram matrix is in memory by SMO alone, in compiled code.

Small class pairs and the folds of a search take less time to solve than to set up in Python, so `batch` and `path`
loop over this function. It accepts only clear cases. A problem that needs active-set steps, a clearance or more
precision is left unsolved, and the general solver goes on from where it stopped.
"""

import math
from typing import NamedTuple

import numpy as np

from widemargin.runtime.arrays import Array, Indices
from widemargin.runtime.jit import linked, specialised
from widemargin.solvers.kernel.certificate import measure
from widemargin.solvers.kernel.shrinking import smo_with_shrinking
from widemargin.solvers.kernel.smo import smo, update_gradient
from widemargin.solvers.kernel.variables import GRADIENT, LINEAR, kkt_in_table
from widemargin.solvers.stopping import (
    DESCENT_REDUCTION,
    MOST_DESCENTS,
    POLISHED_HIDDEN,
    descent_goal,
    is_settled,
    target_violation,
)

SOLVED, LACKS_PRECISION, LACKS_STEPS = 0.0, 1.0, 2.0
_FINEST = 1e-15
# The first fit of all is often a tiny one, which waits for these to compile.
_smo, linked_update_gradient = linked(smo), linked(update_gradient)
_kkt_in_table, _measure = linked(kkt_in_table), linked(measure)


class Accuracy(NamedTuple):
    tol: float
    aim: float
    """The violation to reach: `tol`, or less where small data is polished."""
    gap: float
    """The relative gap to reach. If it is infinite there is none to meet."""
    noise: float
    """A score's rounding error, for each unit of the coefficients' norm."""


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
    certify: bool,
    shrinking: bool,
) -> Outcome:
    """Move the variables in `table`, which have one group, or two and a margin between them.

    With `certify` the solve is plain SMO, and is measured for a certificate. A fold's model needs none, as it only
    scores held-out rows. Pass a constant, so that a first small fit compiles only its own half.
    """
    size = table.shape[1]
    no_errors, multipliers, scratch = np.empty(0), np.empty(2), np.empty(size)
    ending, steps, work, finer = LACKS_STEPS, 0, 0.0, 1.0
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
        goal = max(descent_goal(target, error), _FINEST)
        if violation <= goal:
            is_resolved = is_settled(violation + 2 * error, accuracy.tol, unit) and abs(multipliers[0]) < math.inf
            allowed_excess = math.inf
            if certify:
                for i in range(size):
                    scratch[i] = error
                norm, loss, excess, hidden = _measure(table, groups, multipliers, scratch)
                is_resolved = is_resolved and hidden <= POLISHED_HIDDEN * abs(norm + loss)
                allowed_excess = accuracy.gap * abs(norm + loss)
            if not is_resolved or excess <= allowed_excess:
                ending = SOLVED if is_resolved else LACKS_PRECISION
                break
            finer *= min(1 / 3, max(1e-3, allowed_excess / (2 * excess)))
        if steps >= most_steps or attempt == MOST_DESCENTS - 1:
            break
        goal = max(0.95 * finer * goal, DESCENT_REDUCTION * violation)
        if certify:
            steps += _smo(gram, table, groups, goal, 0.0, most_steps - steps)[0]
            for i in range(size):  # Afresh, so that no rounding error builds up.
                table[GRADIENT, i], scratch[i] = table[LINEAR, i], 0.0
            linked_update_gradient(gram, slots, table, scratch)
        else:
            taken, cost, _, _, _ = smo_with_shrinking(
                gram, slots, table, groups, goal, most_steps - steps, slots, shrinking
            )
            steps, work = steps + taken, work + cost
    return Outcome(ending, float(steps), work, violation, multipliers[0], multipliers[1], norm, loss, excess)
