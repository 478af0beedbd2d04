"""Solve many small C problems on one float64 Gram matrix in compiled bursts, where Python would take longer than they.

Only clear cases end here: SMO gets there soon, rounding error is far below `tol`, and the model's own gap is narrow.
The rest go to `ladder`, which starts where the burst stopped.
"""

import time
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from widemargin.operators.blocks import empty_block, gather_into
from widemargin.operators.protocol import ROUNDING, Kernel
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import jit, linked
from widemargin.runtime.job import Job
from widemargin.solvers.kernel.certificate import Bounds, measure
from widemargin.solvers.kernel.problem import Problem, Settings, Solution
from widemargin.solvers.kernel.smo import smo, update_gradient
from widemargin.solvers.kernel.variables import BETA, GRADIENT, LINEAR, LOWER, SCALE, UPPER, kkt_in_table
from widemargin.solvers.report import Report
from widemargin.solvers.stopping import POLISH, POLISHED_HIDDEN, widest_gap

_PATIENCE = 12  # SMO steps for each variable before Newton steps are likely to do better.
_ATTEMPTS = 6
_POLISHED_GAP = 1e-8  # A large C multiplies what is left of the violation.
# Of spread × the largest row scale: ten times what `ladder` allows for rounding among 500 variables.
_ROUNDING = 3e-14
_WORK_A_VALUE = 60  # Solving, in multiply-adds for each value of a problem's Gram matrix.
# The first fit of all is often a tiny one, which waits for these to compile.
_gather_into, _smo, _update_gradient = linked(gather_into), linked(smo), linked(update_gradient)
_kkt_in_table, _measure = linked(kkt_in_table), linked(measure)


def solve_batch(kernel: Kernel, problems: Sequence[Problem], settings: Settings, job: Job) -> list[Solution]:
    """For problems with one group that start from zero. An unfinished one has the status "stalled"."""
    started, (row_scales, column_scales) = time.perf_counter(), kernel.rounding_scales()
    rows, sizes = np.concatenate([each.rows for each in problems]), [len(each.rows) for each in problems]
    distinct, places = _first_appearances(rows, len(row_scales))
    table, ends, outcomes = np.empty((6, len(rows))), np.cumsum([0, *sizes]), np.zeros((len(problems), 7))
    for field, name in ((LINEAR, "linear"), (LOWER, "lower"), (UPPER, "upper")):
        np.concatenate([getattr(each, name) for each in problems], out=table[field])
    table[SCALE] = column_scales[rows]
    aim = min(settings.tol, POLISH) if settings.polish else settings.tol
    gap = _POLISHED_GAP if settings.polish else widest_gap(settings.tol)
    largest_scale = float(row_scales[distinct].max())
    largest_spread = settings.tol / (100 * _ROUNDING * largest_scale)
    limits = aim, gap if kernel.positive_definite else np.inf, largest_spread, ROUNDING[8] * largest_scale
    gram = kernel.in_float64().block(distinct)

    def burst(first: int, last: int) -> None:
        _solve(
            gram, empty_block(max(sizes), max(sizes), gram.dtype), places, ends, table, limits, outcomes, first, last
        )

    job.threads.split(burst, len(problems), _WORK_A_VALUE * len(rows) ** 2 / len(problems))
    seconds = (time.perf_counter() - started) / len(problems)
    return [
        _solution(table[:, start:stop], outcome, kernel.positive_definite, seconds)
        for (start, stop), outcome in zip(pairwise(ends.tolist()), outcomes.tolist(), strict=True)
    ]


def _first_appearances(rows: Indices, total: int) -> tuple[Indices, Indices]:
    """The distinct rows, and each row's place among them. In this order a problem's block is a few stretches."""
    places, listed = np.full(total, len(rows)), np.arange(len(rows))
    np.minimum.at(places, rows, listed)
    distinct = rows[places[rows] == listed]
    places[distinct] = np.arange(len(distinct))
    return distinct, places[rows]


def _solution(table: Array, outcome: list[float], has_gap: bool, seconds: float) -> Solution:
    solved, steps, violation, intercept, *terms = outcome
    bounds = Bounds(*terms)
    objectives, gap = (bounds.primal, bounds.dual, bounds.norm, bounds.loss), bounds.gap if solved and has_gap else None
    report = Report("converged" if solved else "stalled", *objectives, gap, violation, max(int(steps), 1), seconds)
    return Solution(table[BETA], np.array([intercept]), table[GRADIENT], report)


@jit
def _solve(
    gram: Array,
    block: Array,
    places: Indices,
    ends: Indices,
    tables: Array,
    limits: tuple[float, float, float, float],
    outcomes: Array,
    first: int,
    last: int,
) -> None:
    aim, widest, largest_spread, noise = limits
    no_errors, intercept = np.empty(0), np.empty(1)
    for k in range(first, last):
        start, size = ends[k], ends[k + 1] - ends[k]
        _gather_into(gram, places[start : start + size], places[start : start + size], block, 0, size)
        table, slots, zeros = np.empty((6, size)), np.empty(size, np.int64), np.empty(size)
        errors = np.empty(size)
        for i in range(size):
            for field in range(6):
                table[field, i] = tables[field, start + i]
            table[BETA, i], table[GRADIENT, i], slots[i], zeros[i] = 0.0, table[LINEAR, i], i, 0.0
        goal, steps = aim, 0
        for _ in range(_ATTEMPTS):
            taken, reached = _smo(block, table, 1, 0.85 * goal, 0.0, _PATIENCE * size - steps)
            for i in range(size):
                table[GRADIENT, i] = table[LINEAR, i]
            _update_gradient(block, slots, table, zeros)
            high, low, spread, score_range, _, _ = _kkt_in_table(table, 1, no_errors)
            steps, violation, intercept[0] = steps + taken, max(high[0] - low[0], 0.0), (high[0] + low[0]) / 2
            for i in range(size):
                errors[i] = noise * spread
            norm, loss, excess, hidden = _measure(table, 1, intercept, errors)
            wanted = aim * min(1.0, score_range)
            resolved = spread <= largest_spread and hidden <= POLISHED_HIDDEN * abs(norm + loss)
            solved = violation <= 0.9 * wanted and excess <= widest * abs(norm + loss) and resolved
            outcome: Vector = outcomes[k]
            outcome[0], outcome[1], outcome[2], outcome[3] = solved, steps, violation, intercept[0]
            outcome[4], outcome[5], outcome[6] = norm, loss, excess
            if solved or not (reached and resolved):
                break
            goal = min(wanted, goal * min(1 / 3, max(1e-3, widest * abs(norm + loss) / (2 * excess))))
        for i in range(size):
            tables[BETA, start + i], tables[GRADIENT, start + i] = table[BETA, i], table[GRADIENT, i]
