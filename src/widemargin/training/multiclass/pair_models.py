"""The models of all the problems of a fit, in arrays: a thousand classes have half a million pairs."""

from dataclasses import replace
from typing import Any

import numpy as np

from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import jit
from widemargin.solvers.kernel.batch import COST, INTERCEPT, PRIMAL, STEPS
from widemargin.solvers.report import Report, ReportTable
from widemargin.training.multiclass.one_vs_one import OneVsOne
from widemargin.training.task import BinaryModel, BinaryTask

_NO_ROWS, _NO_VALUES = np.empty(0, np.int64), np.empty(0)


class PairModels:
    """Threads may fill in different pairs at once."""

    def __init__(self, problems: OneVsOne, beta: Array, results: Array) -> None:
        """It keeps the arrays, which a batch may fill: a table of the problems' members, and `batch`'s results."""
        count = len(problems.pair_sizes)
        self._problems, self.beta = problems, beta
        self.steps, self.intercepts, self.numbers = results[STEPS], results[INTERCEPT], results[PRIMAL:]
        self.costs = results[COST]
        """The bound on a coefficient of weight 1."""
        self.is_done = np.zeros(count, bool)
        self.is_centred = np.zeros(count, bool)
        """Whether a linear model's intercept is for rows measured from the operator's centre."""
        self.alone: dict[int, BinaryModel] = {}
        """The pairs that were solved one by one."""
        self.lacked_time = False
        """Whether time ran out after the pairs were solved."""
        self._kinds, self._likes = np.zeros(count, np.uint8), list[Report]()

    def put(self, position: int, task: BinaryTask, model: BinaryModel) -> None:
        beta = np.zeros(len(task.rows))
        beta[task.places_of(model.rows)] = model.beta
        self._problems.put_pair(self.beta, position, beta)
        self.intercepts[position], self.is_centred[position] = model.intercept, False
        self.costs[position] = model.limits[0] / self._problems.merged.weights[model.rows[0]] if len(model.rows) else 0
        self.alone[position], self.is_done[position] = model, True

    def drop_arrays(self, position: int) -> None:
        """Of a pair that was solved alone, once nothing more starts from it. The table has its coefficients."""
        if (model := self.alone.get(position)) is not None:
            self.alone[position] = replace(model, rows=_NO_ROWS, beta=_NO_VALUES, limits=_NO_VALUES, scores=None)

    def finish(self, chosen: Array, like: Report) -> None:
        """Accept the `numbers` of the pairs in this mask. Their reports are otherwise `like` this one."""
        if chosen.any():
            self._kinds[chosen] = len(self._likes)
            self._likes.append(like)
            self.is_done |= chosen

    def gathered(self, name: str, default: Any) -> Vector:
        """A field of `BinaryModel` for every pair, with a default where a pair has none."""
        values = np.full(len(self.intercepts), default, np.float64)
        for position, model in self.alone.items():
            values[position] = getattr(model, name, None) or values[position]
        return values

    @property
    def remedy(self) -> str:
        return next((model.remedy for _, model in sorted(self.alone.items()) if model.remedy), "")

    def report(self, seconds: float) -> Report:
        count, alone = len(self.intercepts), {position: model.report for position, model in self.alone.items()}
        report = alone.get(0) if count == 1 else None
        if report is None:  # Pairs that were solved together share the time evenly.
            times = np.full(count, seconds / count, np.float32)
            table = ReportTable(self.numbers, np.maximum(self.steps, 1), times, self._kinds, tuple(self._likes))
            report = table.with_reports(alone).combined(seconds)
        return replace(report, status="max_time", pairs=vars(report)["pairs"]) if self.lacked_time else report

    def on_original_rows(self) -> tuple[Indices, Array]:
        """The support vectors, grouped by class, and the table of their coefficients."""
        problems, merged = self._problems, self._problems.merged
        is_used: Any = self.beta.any(axis=0)
        if merged.owner is None:
            return problems.members[is_used], self.beta if is_used.all() else self.beta.compress(is_used, axis=1)
        rows = np.flatnonzero((merged.owner >= 0) & is_used[problems.places[merged.owner]])
        rows = rows[problems.labels[rows].argsort(kind="stable")]
        owners, table = merged.owner[rows], np.empty((len(self.beta), len(rows)))
        by_row = problems.places[owners], problems.labels[rows], merged.own_weights[rows], merged.weights[owners]
        _share_among_copies(self.beta, by_row, self.costs, problems.pair_table, table)
        is_used = table.any(axis=0)
        return rows[is_used], table.compress(is_used, axis=1)


@jit
def _share_among_copies(
    beta: Array, by_row: tuple[Indices, Indices, Vector, Vector], costs: Vector, pairs: Array, shares: Array
) -> None:
    """Hand each coefficient to the copies of its row, filling each to its own bound before the next."""
    members, labels, own_weights, total_weights = by_row
    left = np.empty(beta.shape[1])
    for against in range(len(beta)):
        for member in members:
            left[member] = abs(beta[against, member])
        for row in range(len(members)):
            member, cost = members[row], costs[pairs[labels[row], against]]
            size, share = abs(beta[against, member]), 0.0
            if own_weights[row] == total_weights[row]:
                share = size
            elif left[member] > 1e-13 * size:
                is_at_bound = size >= (1 - 1e-15) * cost * total_weights[row]
                share = cost * own_weights[row] if is_at_bound else min(cost * own_weights[row], left[member])
                left[member] -= share
            shares[against, row] = -share if beta[against, member] < 0 and share else share
