"""Score each fold's held-out rows against all its models in one pass."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from widemargin.model.coefficients import by_pair
from widemargin.model.scorer import Scorer
from widemargin.model.votes import Voting
from widemargin.operators.kernel.expansion import UNAUDITED
from widemargin.runtime.arrays import Array, Indices
from widemargin.runtime.job import Job
from widemargin.runtime.sizes import SMALL
from widemargin.training.multiclass.joined import linear_part
from widemargin.training.multiclass.one_vs_one import OneVsOne
from widemargin.training.selection.folds import FoldTables


class HeldOutScores:
    """Scores rows with the models that `fit_folds` returned."""

    def __init__(self, problems: OneVsOne, tables: FoldTables, settings: int, job: Job) -> None:
        self._problems, self._data, self._tables = problems, problems.data, tables
        self._settings, self._job = settings, job

    def scores(
        self, fold: int, rows: Indices, reduce: Callable[[Array], Array], tolerance: float | None
    ) -> list[Array]:
        """For each setting, what `reduce` makes of the fold's scores of shape (pairs, rows)."""
        self._job.abandon_if_overdue()
        data, first = self._data, fold * self._settings
        if len(rows) > (step := data.handle.batch):
            parts = (self.scores(fold, rows[at : at + step], reduce, tolerance) for at in range(0, len(rows), step))
            return [np.concatenate(pieces) for pieces in zip(*parts, strict=True)]
        X = data.handle.take(rows)
        if data.choice.kernel == "linear":  # One setting at a time, because w may be as large as the data.
            return [self._apply(X, slice(k, k + 1), reduce, tolerance) for k in range(first, first + self._settings)]

        def reduce_each(scores: Array) -> Array:
            self._job.abandon_if_overdue()
            return np.stack([reduce(part) for part in scores.reshape(self._settings, -1, scores.shape[1])], axis=1)

        each = replace(reduce, by_model=True) if isinstance(reduce, Voting) else reduce_each
        return list(self._apply(X, slice(first, first + self._settings), each, tolerance).swapaxes(0, 1))

    def _apply(self, X: Array, models: slice, reduce: Callable[[Array], Array], tolerance: float | None) -> Array:
        problems, data, tables = self._problems, self._data, self._tables
        is_used = tables.beta[models].any(axis=(0, 1))
        beta, support = tables.beta[models].compress(is_used, axis=2), problems.members[is_used]
        counts = np.bincount(problems.labels[support], minlength=problems.n_classes)
        vectors = None if data.choice.kernel == "precomputed" else data.handle.take(support)
        coef, intercepts = None, tables.intercepts[models].ravel()
        if data.choice.kernel == "linear":
            known = tables.coefs[models.start]
            coef, shifts = linear_part(beta[0], counts, vectors, known, tables.centre, data.settings.tol)
            shifts[list(known)] = 0
            intercepts = intercepts - shifts
        settled = self._settled if len(support) > SMALL else None
        scorer = Scorer(data.choice, vectors, support, lambda: by_pair(beta, counts), coef, settled)
        return scorer.apply(X, intercepts, tolerance, self._job.threads, reduce)

    def _settled(self, scores: Array, errors: Array) -> Array:
        """A model is only within `tol` of the optimum, so a smaller rounding error cannot make a sign less right."""
        harmless = errors <= UNAUDITED * self._data.settings.tol
        return (np.abs(scores) > np.where(harmless, -1.0, errors)).all(axis=0)  # type: ignore[return-value]
