"""A usable model, made for all at once, for the class pairs that `max_time` left no time to start.

Each class is stood for by the mean of a few of its rows in feature space, and a pair's boundary lies midway between
its two means. That is a feasible point of the soft margin, so its report holds true bounds.
"""

from collections.abc import Sequence
from typing import cast

import numpy as np
from scipy import sparse

from widemargin.model.hyperplanes import sum_hyperplanes
from widemargin.model.scorer import Scorer
from widemargin.operators.protocol import Kernel
from widemargin.runtime.arrays import Array, Indices, Matrix
from widemargin.runtime.collector import collector_paused
from widemargin.runtime.job import Job
from widemargin.solvers.report import Report
from widemargin.solvers.stopping import relative_gap
from widemargin.training.multiclass.one_vs_one import OneVsOne
from widemargin.training.task import NO_LIMITS, BinaryModel, Formulation

# All the means together take up to this many rows, and this many multiply-adds to score: about 0.2 s.
_MOST_ROWS, _MOST_WORK = 1000, 4e9


def complete(
    problems: OneVsOne, models: Sequence[BinaryModel | None], formulation: Formulation, job: Job
) -> list[BinaryModel]:
    """The models, on the original rows, with one between centroids in place of each that is missing."""
    filled = list(models)
    if None not in filled:
        return cast(list[BinaryModel], filled)
    kernel, sizes = problems.open(job), problems.class_sizes
    centroids = _Centroids(problems, formulation, kernel, job)
    with collector_paused():
        for position, (first, second) in enumerate(problems.pairs):
            if filled[position] is None and sizes[first] and sizes[second]:
                filled[position] = centroids.model(first, second)
            elif filled[position] is None:  # A class with no weight leaves nothing to solve.
                filled[position] = problems.solve(formulation, problems.task(position, kernel, job))
    return cast(list[BinaryModel], filled)


class _Centroids:
    """Entry [a, b] of each table is for the pair of classes a and b, with a's side positive."""

    def __init__(self, problems: OneVsOne, formulation: Formulation, kernel: Kernel, job: Job) -> None:
        labels, weights, data = problems.targets, problems.weights, problems.data
        classes, self._job, self._handle = len(problems.class_sizes), job, data.handle
        # Where C had yet to be found, as from a ν or a budget, any will do.
        self._C, self._has_gap = getattr(formulation, "C", 1.0), kernel.positive_definite
        members = [np.flatnonzero((labels == label) & (weights > 0)) for label in range(classes)]
        most = max(1, int(min(_MOST_ROWS, _MOST_WORK / (len(labels) * kernel.cost)) / classes))
        self._rows = [rows[:: -(-len(rows) // most) or 1] for rows in members]
        self._shares = [np.full(len(rows), 1 / max(len(rows), 1)) for rows in self._rows]
        self._scorer, self._means = self._scorer_of_means(problems)

        products = np.array(
            [shares @ self._similarities(rows) for rows, shares in zip(self._rows, self._shares, strict=True)]
        )
        squares = products.diagonal()
        distances = squares[:, None] + squares - products - products.T
        limits = np.array([self._C * len(rows) * weights[rows].min(initial=weights.max()) for rows in self._rows])
        sizes = np.minimum(np.minimum.outer(limits, limits), 2 / np.maximum(distances, 1e-300))
        offsets = sizes * (squares - squares[:, None]) / 2 * getattr(formulation, "fit_intercept", True)
        losses, worst = np.zeros((2, classes, classes))
        for label, rows in enumerate(members):
            similarities = self._similarities(rows)
            slacks = np.maximum(1 - sizes[label] * (similarities[:, [label]] - similarities) - offsets[label], 0)
            losses[label], worst[label] = weights[rows] @ slacks, slacks.max(axis=0, initial=0.0)
        tables = sizes, offsets, sizes**2 * distances / 2, self._C * (losses + losses.T), worst + worst.T
        self._table = np.stack(tables, axis=-1)

    def _scorer_of_means(self, problems: OneVsOne) -> tuple[Scorer, Matrix | None]:
        """A scorer with an output for each class's mean, and with a linear kernel the means themselves."""
        choice, support = problems.data.choice, np.concatenate(self._rows)
        owners = np.repeat(np.arange(len(self._rows)), [len(rows) for rows in self._rows])
        entries = np.concatenate(self._shares), (np.arange(len(support)), owners)
        shares = sparse.csr_array(entries, shape=(len(support), len(self._rows)))
        vectors, means = None if choice.kernel == "precomputed" else self._handle.take(support), None
        if choice.kernel == "linear":
            means = sum_hyperplanes(shares, vectors)
        return Scorer(choice, vectors, support, lambda: shares, means), means

    def _similarities(self, rows: Indices) -> Array:
        """Each row's kernel value with each class's mean."""
        if not len(rows):
            return np.zeros((0, len(self._rows)))
        intercepts = np.zeros(len(self._rows))
        return self._scorer.apply(self._handle.take(rows), intercepts, 0.0, self._job.threads, np.transpose)

    def model(self, first: int, second: int) -> BinaryModel:
        size, offset, norm, loss, violation = self._table[first, second].tolist()
        primal, dual = norm + loss, 2 * size - norm
        gap = relative_gap(primal, dual) if self._has_gap else None
        report = Report("max_time", primal, dual, norm, loss, gap, violation, 1, 0.0)
        rows = np.concatenate((self._rows[first], self._rows[second]))
        beta = np.concatenate((size * self._shares[first], -size * self._shares[second]))
        coef = size * (self._means[first] - self._means[second]) if isinstance(self._means, np.ndarray) else None
        return BinaryModel(rows, beta, NO_LIMITS, offset, report, coef, self._C)
