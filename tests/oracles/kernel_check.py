"""An independent float64 check of a fitted kernel model, from its public attributes alone.

It shares no code with the solvers. The tests and the benchmarks both judge by it, for us and for the peers.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations, islice
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import chi2_kernel, euclidean_distances
from sklearn.utils.extmath import row_norms

from widemargin.runtime.arrays import Array, Matrix

_DIRECT_DISTANCES_UP_TO = 3e7  # Terms. Beyond it, distances come from a matrix product.
_FARTHEST_FOR_PRODUCTS = 1e3


@dataclass(frozen=True)
class Verdict:
    objective: float
    """The dual objective, summed over class pairs."""
    violation: float
    gap: float
    """To the best primal value near the model's own, so that a peer's gap does not rest on its last digits."""


def dense(X: Matrix) -> Array:
    return X.toarray() if sparse.issparse(X) else np.asarray(X)


def gram(A: Matrix, B: Matrix, kernel: str, gamma: float, coef0: float = 0.0, degree: int = 3) -> Array:
    if kernel == "laplacian":
        return np.exp(-gamma * cdist(dense(A), dense(B), "cityblock"))
    if kernel == "chi2":
        return chi2_kernel(dense(A).copy(), dense(B).copy(), gamma=gamma)
    if kernel == "rbf":
        would_cancel = gamma * row_norms(B, squared=True).max() > _FARTHEST_FOR_PRODUCTS
        if would_cancel or A.shape[0] * B.shape[0] * A.shape[1] <= _DIRECT_DISTANCES_UP_TO:
            return np.exp(-gamma * cdist(dense(A), dense(B), "sqeuclidean"))
        return np.exp(-gamma * euclidean_distances(A, B, squared=True))
    products = dense(A @ B.T)
    if kernel == "linear":
        return products
    if kernel == "tanimoto":
        union = row_norms(A, squared=True)[:, None] + row_norms(B, squared=True) - products
        return np.divide(products, union, out=np.ones(union.shape), where=union != 0)
    return (gamma * products + coef0) ** degree if kernel == "poly" else np.tanh(gamma * products + coef0)


def check(
    model: Any,
    X: Matrix,
    y: Any,
    sample_weight: Any = None,
    *,
    form: str = "",
    bound_slack: float = 1e-11,
    pair_step: int = 1,
) -> Verdict:
    """Judge `model`, whose problem is named by `form` (by default, its class). `pair_step` skips class pairs."""
    X = sparse.csr_array(X, dtype=np.float64) if sparse.issparse(X) else np.asarray(X, dtype=np.float64)
    weights = np.ones(X.shape[0]) if sample_weight is None else np.asarray(sample_weight, dtype=float)
    form = form or type(model).__name__
    parts = partial(_classification, pair_step=pair_step) if form not in ("SVR", "NuSVR", "OneClassSVM") else _single
    verdicts = [_judge(*part, bound_slack=bound_slack) for part in parts(model, X, np.asarray(y), weights, form)]
    return Verdict(
        sum(verdict.objective for verdict in verdicts),
        max(verdict.violation for verdict in verdicts),
        max(verdict.gap for verdict in verdicts),
    )


def _scores(model: Any, X: Matrix, beta: Array, pair: int = 0) -> tuple[Array, float]:
    """Kβ, and what a linear model's gap owes to the difference between its w and Σβx."""
    support = np.flatnonzero(beta)
    if not len(support):
        return np.zeros(X.shape[0]), 0.0
    if (
        model.kernel == "linear"
        and not sparse.issparse(X)
        and getattr(model, "fit_intercept", True)
        and abs(beta.sum()) <= 1e-9 * np.abs(beta).sum()
    ):
        X = X - np.median(X, axis=0)  # A zero sum makes the shift a constant, and the products keep their digits.
    if model.kernel == "linear":
        # Σβx cancels on unscaled data, so the model's own w gives the scores. The gap then gains ½‖w − Σβx‖².
        summed, rounding = X.T @ beta, 1e-14 * (abs(X).T @ np.abs(beta))
        coef = getattr(model, "coef_", None)
        w = dense(coef[pair : pair + 1])[0] if coef is not None else summed
        w = -w if len(getattr(model, "classes_", ())) == 2 else w
        return X @ w, float(np.sum(np.maximum(np.abs(w - summed) - rounding, 0) ** 2)) / 2
    parameters = model.kernel, getattr(model, "gamma_", model.gamma), model.coef0, model.degree
    vectors, step = X[support], max(1, 4_000_000 // len(support))
    parts = [gram(X[i : i + step], vectors, *parameters) @ beta[support] for i in range(0, X.shape[0], step)]
    return np.concatenate(parts), 0.0


def _classification(
    model: Any, X: Matrix, y: Array, weights: Array, form: str, pair_step: int = 1
) -> Iterator[tuple[Any, ...]]:
    classes, labels = np.unique(y, return_inverse=True)
    weights = weights * getattr(model, "class_weight_", np.ones(len(classes)))[labels]
    coefficients = np.zeros((len(classes) - 1, len(y)))
    coefficients[:, model.support_] = np.abs(dense(model.dual_coef_))
    for pair, (first, second) in islice(enumerate(combinations(range(len(classes)), 2)), 0, None, pair_step):
        rows = np.flatnonzero(((labels == first) | (labels == second)) & (weights > 0))
        signs = np.where(labels[rows] == first, 1.0, -1.0)
        if abs(signs.sum()) == len(signs):
            continue  # A class with no weight has no problem to solve.
        alpha = np.where(signs > 0, coefficients[second - 1, rows], coefficients[first, rows])
        if form == "NuSVC":
            cost = alpha.sum() / ((model.nu_[pair] if hasattr(model, "nu_") else model.nu) * weights[rows].sum())
        else:
            cost = model.C_[pair] if form == "BudgetSVC" else getattr(model, "C", np.inf)
        bound, beta = signs * cost * weights[rows], signs * alpha
        groups = [np.arange(len(rows))] if getattr(model, "fit_intercept", True) else []
        yield *_scores(model, X[rows], beta, pair), beta, signs, np.minimum(bound, 0), np.maximum(bound, 0), groups


def _single(model: Any, X: Matrix, y: Array, weights: Array, form: str) -> Iterator[tuple[Any, ...]]:
    beta = np.zeros(X.shape[0])
    beta[model.support_] = dense(model.dual_coef_).ravel()
    rows = np.flatnonzero(weights > 0)
    scores, excess = _scores(model, X, beta)
    scores, beta, weights, zeros = scores[rows], beta[rows], weights[rows], np.zeros(len(rows))
    if form == "OneClassSVM":
        assert np.isclose(beta.sum(), model.nu * weights.sum(), rtol=1e-5)
        # Rows around the origin have an optimum of zero: both objectives are then rounding error, and so is their gap.
        longest = X[[int(row_norms(X).argmax())]]
        largest = abs(
            gram(
                longest, longest, model.kernel, getattr(model, "gamma_", model.gamma), model.coef0, model.degree
            ).item()
        )
        linear = zeros - np.ravel(model.intercept_)[0]
        yield scores, excess, beta, linear, zeros, weights, [np.arange(len(rows))], 1e-13 * largest * beta.sum() ** 2
        return
    y, bound = y[rows], model.C * weights
    epsilon = model.epsilon if form == "SVR" else getattr(model, "epsilon_", None)
    epsilon = _tube(y - scores, beta, bound) if epsilon is None else epsilon
    halves = np.r_[np.maximum(beta, 0), np.minimum(beta, 0)]
    limits = np.r_[zeros, -bound], np.r_[bound, zeros]
    # A tube that holds every row has an optimum of zero too.
    linear, rounding = np.r_[y - epsilon, y + epsilon], 1e-14 * np.abs(beta) @ np.abs(y)
    yield np.r_[scores, scores], excess, halves, linear, *limits, [np.arange(2 * len(rows))], rounding


def _tube(residuals: Array, beta: Array, bound: Array) -> float:
    """The ε for which a ν-SVR model violates the ε-SVR conditions least."""
    slack = 1e-6 * bound

    def edge(residuals: Array, beta: Array) -> float:
        ends = residuals[beta < bound - slack].max(initial=-np.inf), residuals[beta > 0].min(initial=np.inf)
        return float(np.mean([end for end in ends if np.isfinite(end)]))

    return max(0.0, (edge(residuals, beta) + edge(-residuals, -beta)) / 2)


def _judge(
    scores: Array,
    excess: float,
    beta: Array,
    linear: Array,
    lower: Array,
    upper: Array,
    groups: list[Array],
    negligible: float = 0.0,
    *,
    bound_slack: float,
) -> Verdict:
    size = np.abs(beta).max()
    room = bound_slack * np.where(np.isfinite(upper - lower), upper - lower, size)
    assert np.all((lower - room <= beta) & (beta <= upper + room)), "a coefficient is out of bounds"
    gradient = linear - scores
    high = gradient[beta < upper - room * (upper != 0)].max(initial=-np.inf)
    low = gradient[beta > lower + room * (lower != 0)].min(initial=np.inf)
    violation = max(high - low if groups else max(high, -low), 0.0)
    if groups and lower.any():
        assert abs(beta.sum()) <= 100 * bound_slack * np.abs(beta).sum(), "the coefficients do not sum to zero"
    # An infinite bound is an exact penalty at any size above the largest coefficient.
    lower, upper = np.where(np.isfinite(lower), lower, -2 * size), np.where(np.isfinite(upper), upper, 2 * size)
    square = beta @ scores
    dual = linear @ beta - square / 2

    def primal(stretch: float) -> float:
        residuals, intercept = linear - stretch * scores, 0.0
        if groups:  # The best intercept is a weighted quantile of the residuals.
            order = np.argsort(-residuals)
            place = np.searchsorted(np.cumsum((upper - lower)[order]), beta.sum() - lower.sum())
            intercept = residuals[order[min(place, len(order) - 1)]]
        residuals = residuals - intercept
        return stretch**2 * square / 2 + np.maximum(residuals * upper, residuals * lower).sum() + intercept * beta.sum()

    best = min(primal(1 + share * violation) for share in (0, 0.25, 0.5, 0.75, 1, 2))
    size = max(abs(best), abs(dual))
    return Verdict(float(dual), float(violation), float((best - dual + excess) / size) if size > negligible else 0.0)
