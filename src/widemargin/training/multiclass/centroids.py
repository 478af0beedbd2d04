"""A usable model, made for all at once, for the class pairs that `max_time` left no time to start.

Each class is stood for by the mean of a few of its rows in feature space, and a pair's boundary lies midway between
its two means. That is a feasible point of the soft margin, so its report holds true bounds.
"""

import numpy as np
from scipy import sparse

from widemargin.model.hyperplanes import sum_hyperplanes
from widemargin.model.scorer import Scorer
from widemargin.operators.protocol import Kernel
from widemargin.runtime.arrays import Array, Indices
from widemargin.runtime.job import Job
from widemargin.runtime.sizes import PIECE_VALUES
from widemargin.solvers.report import blank_report
from widemargin.solvers.stopping import relative_gap
from widemargin.training.multiclass.one_vs_one import OneVsOne
from widemargin.training.multiclass.pair_models import PairModels
from widemargin.training.task import Formulation

# All the means together take up to this many rows, and this many multiply-adds to score: about 0.2 s.
_MOST_ROWS, _MOST_WORK = 1000, 4e9
_STOPPED = blank_report("max_time")


def complete(problems: OneVsOne, models: PairModels, formulation: Formulation, kernel: Kernel, job: Job) -> None:
    """Give a model between centroids to each pair that has none."""
    if models.is_done.all():
        return
    (first, second), sizes = problems.pairs, problems.class_sizes
    lacks_class = (sizes[first] == 0) | (sizes[second] == 0)
    for position in np.flatnonzero(lacks_class & ~models.is_done).tolist():  # There is nothing to solve.
        task = problems.task(position, kernel, job)
        models.put(position, task, problems.solve(formulation, task))
    _Centroids(problems, formulation, kernel, job).fill(models)


class _Centroids:
    """Entry [a, b] of each table is for the pair of classes a and b, with a's side positive."""

    def __init__(self, problems: OneVsOne, formulation: Formulation, kernel: Kernel, job: Job) -> None:
        weights, data, classes = problems.merged.weights, problems.data, problems.n_classes
        self._problems, self._job, self._handle, self._centre = problems, job, data.handle, kernel.centre
        # Where C had yet to be found, as from a ν or a budget, any will do.
        self._C, self._has_gap = getattr(formulation, "C", 1.0), kernel.positive_definite
        members = [problems.members[problems.columns_of(label)] for label in range(classes)]
        most = max(1, int(min(_MOST_ROWS, _MOST_WORK / (len(weights) * kernel.cost)) / classes))
        self._rows = [rows[:: -(-len(rows) // most) or 1] for rows in members]
        self._shares = [np.full(len(rows), 1 / max(len(rows), 1)) for rows in self._rows]
        self._scorer = self._scorer_of_means()
        similar = self._similarities(problems.members)

        products = np.array(
            [shares @ similar[problems.places[rows]] for rows, shares in zip(self._rows, self._shares, strict=True)]
        )
        squares = products.diagonal()
        distances = squares[:, None] + squares - products - products.T
        limits = np.array([self._C * len(rows) * weights[rows].min(initial=weights.max()) for rows in self._rows])
        sizes = np.minimum(np.minimum.outer(limits, limits), 2 / np.maximum(distances, 1e-300))
        offsets = sizes * (squares - squares[:, None]) / 2 * getattr(formulation, "fit_intercept", True)
        losses, worst = np.zeros((2, classes, classes))
        for label, rows in enumerate(members):
            similarities = similar[problems.columns_of(label)]
            slacks = np.maximum(1 - sizes[label] * (similarities[:, [label]] - similarities) - offsets[label], 0)
            losses[label], worst[label] = weights[rows] @ slacks, slacks.max(axis=0, initial=0.0)
        self._tables = sizes, offsets, sizes**2 * distances / 2, self._C * (losses + losses.T), worst + worst.T

    def _scorer_of_means(self) -> Scorer:
        """It has an output for each class's mean."""
        choice, support = self._problems.data.choice, np.concatenate(self._rows)
        owners = np.repeat(np.arange(len(self._rows)), [len(rows) for rows in self._rows])
        entries = np.concatenate(self._shares), (np.arange(len(support)), owners)
        shares = sparse.csc_array(entries, shape=(len(support), len(self._rows)))
        vectors = None if choice.kernel == "precomputed" else self._handle.take(support)
        means = sum_hyperplanes(shares, vectors) if choice.kernel == "linear" else None
        return Scorer(choice, vectors, support, lambda: shares, means)

    def _similarities(self, rows: Indices) -> Array:
        """Each row's kernel value with each class's mean."""
        intercepts, step = np.zeros(len(self._rows)), max(1, PIECE_VALUES // max(len(self._centre), 1))
        parts = (self._handle.take(rows[start : start + step]) for start in range(0, len(rows), step))
        return np.concatenate([self._scorer.apply(X, intercepts, 0.0, self._job.threads, np.transpose) for X in parts])

    def fill(self, models: PairModels) -> None:
        problems, positions = self._problems, np.flatnonzero(~models.is_done)
        for label, (rows, shares) in enumerate(zip(self._rows, self._shares, strict=True)):
            against = np.flatnonzero(~models.is_done[problems.pair_table[label]])
            sizes = np.where(against < label, -1, 1) * self._tables[0][label, against + (against >= label)]
            models.beta[against, problems.columns_of(label)] = 0
            models.beta[against[:, None], problems.places[rows]] = sizes[:, None] * shares
        first, second = (classes[positions] for classes in problems.pairs)
        size, offset, norm, loss, violation = (table[first, second] for table in self._tables)
        primal, dual = norm + loss, 2 * size - norm
        gap = np.frompyfunc(relative_gap, 2, 1)(primal, dual) if self._has_gap else np.nan
        models.intercepts[positions], models.costs[positions] = offset, self._C
        for numbers, values in zip(models.numbers, (primal, dual, norm, loss, gap, violation), strict=True):
            numbers[positions] = values
        models.finish(~models.is_done, _STOPPED)
