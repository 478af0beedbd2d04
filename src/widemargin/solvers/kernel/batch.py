"""Solve many small problems on parts of one float64 Gram matrix, in one compiled call for each thread."""

import time
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from widemargin.operators.blocks import empty_block, gather_into
from widemargin.operators.protocol import Kernel
from widemargin.runtime.arrays import Array, Indices
from widemargin.runtime.jit import jit, linked
from widemargin.runtime.job import Job
from widemargin.solvers.kernel.certificate import Bounds
from widemargin.solvers.kernel.in_memory import SOLVED, Accuracy, Outcome, linked_update_gradient, solve_in_memory
from widemargin.solvers.kernel.problem import Problem, Settings, Solution
from widemargin.solvers.kernel.variables import BETA, FIELDS, GRADIENT, LINEAR, LOWER, SCALE, UPPER
from widemargin.solvers.report import Report
from widemargin.solvers.stopping import POLISHED_HIDDEN, widest_gap

ROUTE = ("batch",)
_STEPS_A_VARIABLE = 12  # After this many, active-set steps are likely to do better than SMO.
_NOISE = 3e-15  # What `refinement` allows for float64 among 500 variables, on the largest row.
_WORK_A_VALUE = 60  # Solving, in multiply-adds for each value of a problem's Gram matrix.
_gather_into = linked(gather_into)


class Batch:
    """The Gram matrix of some problems' rows. Several sets of problems on those same rows may share it."""

    def __init__(self, kernel: Kernel, rows_of_each: Sequence[Indices]) -> None:
        rows, (row_scales, column_scales) = np.concatenate(rows_of_each), kernel.rounding_scales()
        distinct, self._places = _first_appearances(rows, len(row_scales))
        self._sizes = [len(each) for each in rows_of_each]
        self._scales, self._noise = column_scales[rows], _NOISE * float(row_scales[distinct].max())
        self._gram, self._has_gap = kernel.in_float64().block(distinct), kernel.positive_definite

    def solve(self, problems: Sequence[Problem], settings: Settings, job: Job) -> list[Solution]:
        """The problems are of one kind, with an intercept. One that is left unfinished has the status "stalled"."""
        started, ends, largest = time.perf_counter(), np.cumsum([0, *self._sizes]), max(self._sizes)
        table, outcomes = np.empty((FIELDS, ends[-1])), np.zeros((len(problems), len(Outcome._fields)))
        for field, name in (BETA, "start"), (LINEAR, "linear"), (LOWER, "lower"), (UPPER, "upper"):
            np.concatenate([getattr(each, name) for each in problems], out=table[field])
        table[SCALE] = self._scales
        # A large C multiplies what is left of the violation, so a polished problem has a gap to meet as well.
        gap = POLISHED_HIDDEN if settings.polish else widest_gap(settings.tol)
        accuracy = Accuracy(settings.tol, settings.aim, gap if self._has_gap else np.inf, self._noise)
        groups = problems[0].groups

        def solve_some(first: int, last: int) -> None:
            block = empty_block(largest, largest, self._gram.dtype)
            given = self._gram, block, self._places, ends, table
            _solve_each(*given, groups, accuracy, settings.most_steps, outcomes, first, last)

        job.threads.split(solve_some, len(problems), _WORK_A_VALUE * len(self._places) ** 2 / len(problems))
        seconds = (time.perf_counter() - started) / len(problems)
        return [
            self._solution(table[:, start:stop], Outcome(*outcome), groups, seconds)
            for (start, stop), outcome in zip(pairwise(ends.tolist()), outcomes.tolist(), strict=True)
        ]

    def _solution(self, table: Array, outcome: Outcome, groups: int, seconds: float) -> Solution:
        is_solved, multipliers, unit = outcome.ending == SOLVED, [outcome.first_multiplier], 1.0
        if groups == 2 and is_solved:
            multipliers.append(outcome.second_multiplier)
            unit = (outcome.second_multiplier - outcome.first_multiplier) / 2
        bounds = Bounds(outcome.norm / unit**2, outcome.loss / unit**2, outcome.excess / unit**2)
        report = Report(
            "converged" if is_solved else "stalled",
            bounds.primal,
            bounds.dual,
            bounds.norm,
            bounds.loss,
            bounds.gap if is_solved and self._has_gap else None,
            outcome.violation / unit,
            max(int(outcome.steps), 1),
            seconds,
            route=ROUTE,
        )
        return Solution(table[BETA], np.array(multipliers), table[GRADIENT], report)


def _first_appearances(rows: Indices, total: int) -> tuple[Indices, Indices]:
    """The distinct rows, and each row's place among them. In this order a problem's block is a few stretches."""
    places, listed = np.full(total, len(rows)), np.arange(len(rows))
    np.minimum.at(places, rows, listed)
    distinct = rows[places[rows] == listed]
    places[distinct] = np.arange(len(distinct))
    return distinct, places[rows]


@jit
def _solve_each(
    gram: Array,
    block: Array,
    places: Indices,
    ends: Indices,
    tables: Array,
    groups: int,
    accuracy: Accuracy,
    most_steps: int,
    outcomes: Array,
    first: int,
    last: int,
) -> None:
    for k in range(first, last):
        start, size = ends[k], ends[k + 1] - ends[k]
        _gather_into(gram, places[start : start + size], places[start : start + size], block, 0, size)
        table, slots, zeros = np.empty((FIELDS, size)), np.empty(size, np.int64), np.empty(size)
        for i in range(size):
            for field in range(FIELDS):
                table[field, i] = tables[field, start + i]
            table[GRADIENT, i], slots[i], zeros[i] = table[LINEAR, i], i, 0.0
        linked_update_gradient(block, slots, table, zeros)
        steps = min(_STEPS_A_VARIABLE * size, most_steps)
        outcome = solve_in_memory(block, slots, table, groups, accuracy, steps, certify=True, shrinking=False)
        for field in range(len(outcome)):
            outcomes[k, field] = outcome[field]
        for i in range(size):
            tables[BETA, start + i], tables[GRADIENT, start + i] = table[BETA, i], table[GRADIENT, i]
