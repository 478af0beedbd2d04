"""Join the models of all the pairs into one decision function."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from widemargin.model.coefficients import by_pair
from widemargin.model.decision_function import DecisionFunction
from widemargin.model.hyperplanes import hyperplanes_of, sum_hyperplanes
from widemargin.runtime.arrays import EPSILON, Array, Indices, Matrix, Vector
from widemargin.training.data.handle import handle_of
from widemargin.training.multiclass.one_vs_one import OneVsOne
from widemargin.training.multiclass.pair_models import PairModels

_MOST_GROWTH = 2  # A linear model keeps its w while that is at most this many times the rest of it.
_NEGLIGIBLE = 1e-3  # Of `tol`, in a score.


def decision_function(X: Any, problems: OneVsOne, models: PairModels, centre: Vector) -> DecisionFunction:
    """`X` is as the caller stores it, and `centre` is the operator's."""
    kernel, given, tol = problems.data.choice, handle_of(X), problems.data.settings.tol
    support, dual_coef = models.on_original_rows()
    n_support = np.bincount(problems.labels[support], minlength=problems.n_classes)
    vectors: Any = np.empty((0, 0)) if kernel.kernel == "precomputed" else given.take(support)
    if kernel.has_features and given.is_sparse:
        vectors = vectors.astype(np.float64, copy=False)
    coef, intercepts = None, models.intercepts
    if kernel.kernel == "linear":
        known = {position: model.coef for position, model in models.alone.items() if model.coef is not None}
        centre = centre if problems.is_centred else np.zeros(0)
        as_fitted = vectors if given.is_sparse == problems.data.handle.is_sparse else problems.data.handle.take(support)
        coef, shifts = linear_part(dual_coef, n_support, as_fitted, known, centre, tol)
        intercepts = intercepts - shifts * models.is_centred
    return DecisionFunction(kernel, vectors, support, n_support, dual_coef, intercepts, tol, coef)


def linear_part(
    table: Array, counts: Indices, vectors: Matrix, known: Mapping[int, Matrix], centre: Vector, tol: float
) -> tuple[Matrix | None, Vector]:
    """Each pair's w and its product with the `centre`, which may be empty. `known` holds the w that solvers found.

    Many classes have more weights than all the rest of the model has numbers. Their w is None, if the vectors give
    the same scores.
    """
    pairs, is_sparse = max(len(counts) * (len(counts) - 1) // 2, 1), sparse.issparse(vectors)
    if len(known) == pairs:
        return _stacked([known[position] for position in range(pairs)]), np.zeros(pairs)
    size = np.count_nonzero(table) * vectors.size / max(vectors.shape[0], 1) if is_sparse else pairs * vectors.shape[1]
    if size > _MOST_GROWTH * (table.size + vectors.size) and _vectors_suffice(table, counts, vectors, known, tol):
        along = (vectors @ centre - centre @ centre)[:, None] if len(centre) else np.zeros((len(table.T), 1))
        return None, hyperplanes_of(table, counts, along, np.zeros(0)).ravel()
    coef = hyperplanes_of(table, counts, vectors, centre)
    if known and is_sparse:
        places = np.arange(pairs)
        places[list(known)] = pairs + np.arange(len(known))
        coef = sparse.vstack([coef, _stacked(list(known.values()))], format="csr")[places]
    elif known:
        coef[list(known)] = _stacked(list(known.values()))
    return coef, coef @ centre if len(centre) else np.zeros(pairs)


def _stacked(hyperplanes: list[Matrix]) -> Matrix:
    return sparse.vstack(hyperplanes, format="csr") if sparse.issparse(hyperplanes[0]) else np.array(hyperplanes)


def _vectors_suffice(table: Array, counts: Indices, vectors: Matrix, known: Mapping[int, Matrix], tol: float) -> bool:
    """Σβ·x loses digits on rows far from the origin, and may be less exact than a solver's own w."""
    square = float((vectors.astype(np.float64) ** 2).sum(axis=1).max() if vectors.size else 0)
    error = EPSILON * square * 2 * counts.max() * max(table.max(initial=0), -table.min(initial=0))
    if known:
        summed = sum_hyperplanes(by_pair(table, counts)[:, list(known)], vectors)
        error += np.sqrt(square * ((summed - _stacked(list(known.values()))) ** 2).sum(axis=1).max())
    return bool(error <= _NEGLIGIBLE * tol)
