"""The linear cases, and a float64 check of `LinearSVC` and `LinearSVR` models."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import widemargin
from benchmarks.case import Case
from benchmarks.datasets import Data, bundled, fashion, load, synthetic
from tests.oracles.kernel_check import Verdict
from widemargin.runtime.arrays import Array


def judge_linear_model(case: Case, model: Any, data: Data, library: str) -> Verdict:
    """The primal objective, and how far above the optimum of the library's own problem that can be at most.

    These models keep no dual variables, so the lower bound uses those of a finer fit. Its origin does not matter:
    feasibility and the bound are computed here.
    """
    finer = getattr(widemargin, case.estimator)(**case.parameters, intercept_scaling=model.intercept_scaling)
    finer.set_params(tol=1e-7, warm_start=True).fit(data.X, data.y)
    if getattr(model, "multi_class", "") == "crammer_singer":
        primal, dual = _joint_bounds(model, data, finer._warm)
        return Verdict(primal, math.nan, 1 - dual / primal)
    regression = case.estimator == "LinearSVR"
    targets = [data.y] if regression else [np.where(data.y == label, 1.0, -1.0) for label in model.classes_]
    planes = zip(targets[-len(finer._warm) :], np.atleast_2d(model.coef_), model.intercept_, finer._warm, strict=True)
    bounds = np.array([_bounds(model, data, *plane) for plane in planes])
    return Verdict(float(bounds[:, 0].sum()), math.nan, float((1 - bounds[:, 1] / bounds[:, 0]).max()))


def _bounds(model: Any, data: Data, target: Array, w: Array, b: float, share: Array) -> tuple[float, float]:
    squared, epsilon = model.loss.startswith("squared"), getattr(model, "epsilon", None)
    residual, beta = target - data.X @ w - b, model.C * share
    over = np.maximum(target * residual if epsilon is None else np.abs(residual) - epsilon, 0)
    assert squared or np.abs(share).max() <= 1
    assert epsilon is not None or (target * share).min() >= 0
    pull = data.X.T @ beta
    if model.fit_intercept and model.intercept_scaling is None:
        assert abs(beta.sum()) <= 1e-12 * np.abs(beta).sum()
    elif model.fit_intercept:
        w, pull = np.append(w, b / model.intercept_scaling), np.append(pull, model.intercept_scaling * beta.sum())
    if getattr(model, "penalty", "l2") == "l1":
        norm, dual_norm, beta = np.abs(w).sum(), 0.0, beta / max(1.0, np.abs(pull).max())
    else:
        norm, dual_norm = w @ w / 2, pull @ pull / 2
    gain = target @ beta - (epsilon or 0.0) * np.abs(beta).sum() - squared * (beta @ beta) / (4 * model.C)
    return norm + model.C * (over ** (1 + squared)).sum(), gain - dual_norm


def _joint_bounds(model: Any, data: Data, shares: Array) -> tuple[float, float]:
    """The same for Crammer and Singer's problem, with three classes or more."""
    own, beta = data.y[:, None] == model.classes_, model.C * shares.T
    assert shares.T[~own].max() <= 0
    assert shares.max() <= 1
    assert np.abs(shares.sum(axis=0)).max() <= 1e-12
    scores, W, pull = data.X @ model.coef_.T + model.intercept_, model.coef_.T, data.X.T @ beta
    if model.intercept_scaling is None:
        assert np.abs(beta.sum(axis=0)).max() <= 1e-6 * np.abs(beta).sum()
    else:
        W = np.vstack([W, model.intercept_ / model.intercept_scaling])
        pull = np.vstack([pull, model.intercept_scaling * beta.sum(axis=0)])
    loss = ((scores + ~own).max(axis=1) - scores[own]).sum()
    return (W**2).sum() / 2 + model.C * loss, beta[own].sum() - (pull**2).sum() / 2


def _case(name: str, estimator: str, data: Callable[[], Data], quick: bool, **parameters: Any) -> Case:
    return Case(name, estimator, parameters, data, quick, peers=("scikit-learn",), judge=judge_linear_model)


_CLASSIFICATION: list[tuple[str, float, Callable[[], Data]]] = [
    ("adult", 1, lambda: load("adult")),
    ("adult", 100, lambda: load("adult")),
    ("spambase, unscaled", 1, lambda: load("spambase")),
    ("covtype, 0–1", 1, lambda: load("covtype").unit_range().one_against_rest(2)),
    ("Fashion-MNIST, even against odd", 1, lambda: fashion().even_against_odd()),
    ("synthetic 1,000,000 × 50, z", 1, lambda: synthetic(10**6, 50, n_informative=20, flip_y=0.05).standardised()),
    ("news20 as CSR, 20 classes", 1, lambda: load("news20")),
]
LINEAR_CASES = [
    *(
        _case(name, "LinearSVC", data, name.startswith("spambase"), C=C, loss=loss)
        for name, C, data in _CLASSIFICATION
        for loss in ("hinge", "squared_hinge")
    ),
    *(
        _case("news20 as CSR, 20 classes", "LinearSVC", lambda: load("news20"), False, C=C, penalty="l1")
        for C in (1, 100, 10_000)
    ),
    *(
        _case(
            "LinearSVR, cadata, z",
            "LinearSVR",
            lambda: load("cadata").standardised().target_over(1e5),
            False,
            C=10,
            epsilon=0.1,
            loss=loss,
        )
        for loss in ("epsilon_insensitive", "squared_epsilon_insensitive")
    ),
]

_UNTUNED: list[tuple[str, Callable[[], Data], dict[str, Any]]] = [
    ("iris", lambda: bundled("iris"), {}),
    ("wine, z", lambda: bundled("wine").standardised(), {"loss": "hinge"}),
    ("wine, z", lambda: bundled("wine").standardised(), {"multi_class": "crammer_singer"}),
    ("digits", lambda: bundled("digits"), {}),
    ("breast cancer, unscaled", lambda: bundled("breast_cancer"), {"penalty": "l1"}),
    ("khan, 63 × 2,308, 4 classes", lambda: load("khan"), {}),
    ("mammography, 2% positive", lambda: load("mammography"), {"loss": "hinge"}),
    ("w8a", lambda: load("w8a"), {"C": 0.001}),
    ("w8a", lambda: load("w8a"), {"penalty": "l1"}),
    ("ijcnn1", lambda: load("ijcnn1"), {"C": 10_000}),
    ("letter, unscaled, 26 classes", lambda: load("letter"), {}),
    ("shuttle, z, 7 classes", lambda: load("shuttle").standardised(), {"multi_class": "crammer_singer"}),
    ("news20 as CSR, even against odd", lambda: load("news20").even_against_odd(), {"C": 100}),
]
UNTUNED_CASES = [
    *(_case(name, "LinearSVC", data, False, **parameters) for name, data, parameters in _UNTUNED),
    _case("LinearSVR, abalone, z", "LinearSVR", lambda: load("abalone").standardised(), False),
]
