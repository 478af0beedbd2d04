"""The objective of the model in the user's hands, recomputed in float64 from its public attributes."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse

from tests.oracles.kernel_check import dense, gram


@dataclass(frozen=True)
class Objective:
    norm: float
    loss: float
    dual: float
    rounding: float
    """What float64 itself may change in these sums."""

    @property
    def primal(self):
        return self.norm + self.loss


def objectives(model, X, y=None, sample_weight=None):
    """One for each class pair, or a single one. No intercept or scale is adjusted."""
    X = sparse.csr_array(X, dtype=np.float64) if sparse.issparse(X) else np.asarray(X, dtype=np.float64)
    weights = np.ones(X.shape[0]) if sample_weight is None else np.asarray(sample_weight, dtype=float)
    if hasattr(model, "classes_"):
        return list(_pairs(model, X, np.asarray(y), weights))
    beta = np.zeros(X.shape[0])
    beta[model.support_] = dense(model.dual_coef_).ravel()
    scores, norm, errors = _scores(model, X, beta, 0)
    if type(model).__name__ == "OneClassSVM":
        loss, gain, costs = weights @ np.maximum(-scores, 0), -model.intercept_[0] * beta.sum(), weights
    else:
        epsilon, costs = getattr(model, "epsilon_", None), model.C * weights
        epsilon = model.epsilon if epsilon is None else epsilon
        errors = errors + 1e-15 * np.abs(y)
        loss = costs @ np.maximum(np.abs(y - scores) - epsilon, 0)
        gain = beta @ (y - np.median(y)) - epsilon * np.abs(beta).sum()
        costs = costs * (np.abs(y - scores) > epsilon - errors)
    return [Objective(norm, loss, gain - norm, (costs + np.abs(beta)) @ errors)]


def _pairs(model, X, y, weights):
    labels = np.searchsorted(model.classes_, y)
    weights, sign = weights * model.class_weight_[labels], -1 if len(model.classes_) == 2 else 1
    coefficients = np.zeros((len(model.classes_) - 1, len(y)))
    coefficients[:, model.support_] = dense(model.dual_coef_)
    for pair, (first, second) in enumerate(combinations(range(len(model.classes_)), 2)):
        rows = np.flatnonzero((labels == first) | (labels == second))
        signs = sign * np.where(labels[rows] == first, 1.0, -1.0)
        beta = np.where(labels[rows] == first, coefficients[second - 1, rows], coefficients[first, rows])
        scores, norm, errors = _scores(model, X[rows], beta, pair)
        C = model.C_[pair] if hasattr(model, "C_") else getattr(model, "C", np.inf)
        slacks, dual = np.maximum(1 - signs * scores, 0), signs @ beta - norm
        costs = C * weights[rows] if np.isfinite(C) else np.zeros(len(rows))
        rounding = (costs * (signs * scores < 1 + errors) + np.abs(beta)) @ errors
        if not np.isfinite(C):
            assert np.all((slacks <= errors)[weights[rows] > 0]), "a row is inside a hard margin"
        if type(model).__name__ == "BudgetSVC":
            assert weights[rows] @ slacks <= model.budget_[pair] * (1 + model.tol) + weights[rows] @ errors
            yield Objective(norm, 0.0, min(dual - C * model.budget_[pair], norm), rounding)
        elif np.isin([-1, 1], signs[weights[rows] > 0]).all():
            yield Objective(norm, costs @ slacks, dual, rounding)
        else:
            yield Objective(0.0, 0.0, 0.0, 0.0)


def _scores(model, X, beta, pair):
    """f on each row, ½‖w‖², and each score's rounding error."""
    intercept, support = model.intercept_[pair], np.flatnonzero(beta)
    if model.kernel == "linear":
        w = dense(model.coef_)[pair]
        return X @ w + intercept, w @ w / 2, 1e-15 * (abs(X) @ np.abs(w) + abs(intercept))
    sums, sizes = np.zeros(X.shape[0]), np.zeros(X.shape[0])
    step = 4_000_000 // max(len(support), 1)
    for start in range(0, X.shape[0] if len(support) else 0, step):
        values = gram(X[start : start + step], X[support], model.kernel, model.gamma_, model.coef0, model.degree)
        sums[start : start + step] = values @ beta[support]
        sizes[start : start + step] = _rounding_scales(model, X, values) @ np.abs(beta[support])
    return sums + intercept, beta @ sums / 2, 1e-15 * (sizes + abs(intercept))


def _rounding_scales(model, X, values):
    """tanh is exact to a last place of 1, and RBF to that of the squared lengths that cancel in its distances."""
    if model.kernel == "rbf":
        return values * (1 + min(model.gamma_ * np.sum(np.ptp(dense(X), axis=0) ** 2), 1e5))
    return np.abs(values) + (model.kernel == "sigmoid")


def assert_report_is_the_models(model, X, y=None, sample_weight=None):
    """Its objectives are the model's own, and a converged one has a narrow gap."""
    for report, own in zip(model.report_.pairs or [model.report_], objectives(model, X, y, sample_weight), strict=True):
        if report.degenerate and not report.primal:  # An optimum of zero leaves nothing but rounding error to compare.
            continue
        size = max(abs(own.primal), abs(own.dual), abs(own.norm))
        allowed = (1e-6 if report.verified == "float64" else 1e-4) * size + own.rounding
        assert abs(report.primal - own.primal) <= allowed, f"primal {report.primal} against {own.primal}"
        assert abs(report.loss - own.loss) <= allowed, f"loss {report.loss} against {own.loss}"
        if report.status == "converged" and report.gap is not None:
            assert report.gap <= max(model.tol, 1e-3), f"gap {report.gap}"
            surplus = report.gap * size - (own.primal - own.dual)
            # A linear model's gap also holds ½‖w − Σβx‖², which `check` judges.
            assert (-surplus if model.kernel == "linear" else abs(surplus)) <= 2 * allowed, "the gap is not the model's"
