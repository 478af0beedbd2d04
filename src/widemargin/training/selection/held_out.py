"""Score each fold's held-out rows against all its models in one pass."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from widemargin.model.hyperplanes import sum_hyperplanes
from widemargin.model.scorer import Scorer
from widemargin.operators.kernel.expansion import UNAUDITED
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.job import Job
from widemargin.runtime.sizes import SMALL
from widemargin.training.multiclass.one_vs_one import OneVsOne
from widemargin.training.selection.fold_path import FoldModels


class HeldOutScores:
    """Scores rows with the models that `fit_folds` returned."""

    def __init__(self, problems: OneVsOne, fold_models: Sequence[FoldModels], settings: int, job: Job) -> None:
        self._data, self._fold_models, self._settings, self._job = problems.data, fold_models, settings, job
        self._labels = problems.targets
        self._intercepts = np.array([pair.intercepts for pair in fold_models]).T

    def scores(
        self, fold: int, rows: Indices, reduce: Callable[[Array], Array], tolerance: float | None
    ) -> list[Array]:
        """For each setting, what `reduce` makes of the fold's scores of shape (pairs, rows)."""
        self._job.abandon_if_overdue()
        data, first, pairs = self._data, fold * self._settings, len(self._fold_models)
        if len(rows) > (step := data.handle.batch):
            parts = (self.scores(fold, rows[at : at + step], reduce, tolerance) for at in range(0, len(rows), step))
            return [np.concatenate(pieces) for pieces in zip(*parts, strict=True)]
        X, threads = data.handle.take(rows), self._job.threads
        if data.choice.kernel == "linear":  # One setting at a time, because w may be as large as the data.
            models = range(first, first + self._settings)
            return [self._scorer(k, k + 1).apply(X, self._intercepts[k], tolerance, threads, reduce) for k in models]

        def reduce_each(scores: Array) -> Array:
            self._job.abandon_if_overdue()
            return np.stack([reduce(part) for part in scores.reshape(self._settings, pairs, -1)], axis=1)

        intercepts = self._intercepts[first : first + self._settings].ravel()
        results = self._scorer(first, first + self._settings).apply(X, intercepts, tolerance, threads, reduce_each)
        return list(results.swapaxes(0, 1))

    def _scorer(self, first: int, last: int) -> Scorer:
        data, pairs = self._data, len(self._fold_models)
        spans = [(pair, slice(*pair.models.searchsorted([first, last]))) for pair in self._fold_models]
        rows = np.concatenate([pair.rows[span] for pair, span in spans])
        outputs = np.concatenate(
            [(pair.models[span] - first) * pairs + place for place, (pair, span) in enumerate(spans)]
        )
        support, places = self._in_class_order(np.bincount(rows).nonzero()[0])
        beta = np.concatenate([pair.beta[span] for pair, span in spans])
        weights = _by_vector(beta, places[rows], outputs, (len(support), (last - first) * pairs))
        vectors, coefs = None if data.choice.kernel == "precomputed" else data.handle.take(support), None
        if data.choice.kernel == "linear":
            coefs = self._coefs(first, weights, vectors)
        return Scorer(
            data.choice, vectors, support, lambda: weights, coefs, self._settled if len(support) > SMALL else None
        )

    def _settled(self, scores: Array, errors: Array) -> Array:
        """A model is only within `tol` of the optimum, so a smaller rounding error cannot make a sign less right."""
        harmless = errors <= UNAUDITED * self._data.settings.tol
        return (np.abs(scores) > np.where(harmless, -1.0, errors)).all(axis=0)  # type: ignore[return-value]

    def _in_class_order(self, support: Indices) -> tuple[Indices, Indices]:
        """Neighbouring vectors then weigh on the same outputs, which the operator sums much faster."""
        if len(self._fold_models) > 1:
            support = support[self._labels[support].argsort(kind="stable")]
        places = np.zeros(len(self._labels), np.int64)
        places[support] = np.arange(len(support))
        return support, places

    def _coefs(self, model: int, weights: Any, vectors: Any) -> Any:
        if sparse.issparse(vectors):
            return sum_hyperplanes(weights, vectors)
        return np.array([pair.coefs.get(model, np.zeros(vectors.shape[1])) for pair in self._fold_models])


def _by_vector(beta: Vector, vectors: Indices, outputs: Indices, shape: tuple[int, int]) -> Any:
    """A CSR array of entries that never repeat, without the time that SciPy takes to find that out."""
    order = vectors.astype(np.min_scalar_type(shape[0])).argsort(kind="stable")
    starts = np.append(0, np.bincount(vectors, minlength=shape[0]).cumsum())
    return sparse.csr_array((beta[order], outputs[order], starts), shape)
