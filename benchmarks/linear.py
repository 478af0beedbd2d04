"""The linear cases, and a float64 check of `LinearSVC` and `LinearSVR` models."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import widemargin
from benchmarks.case import Case
from benchmarks.check import Verdict
from benchmarks.datasets import Data, fashion, load, synthetic
from widemargin.runtime.arrays import Array


def judge_linear_model(case: Case, model: Any, data: Data, library: str) -> Verdict:
    """The primal objective, and how far above the optimum of the library's own problem that can be at most.

    These models keep no dual variables, so the lower bound uses those of a finer fit. Its origin does not matter:
    feasibility and the bound are computed here.
    """
    finer = getattr(widemargin, case.estimator)(**case.parameters, intercept_scaling=model.intercept_scaling)
    finer.set_params(tol=1e-7, warm_start=True).fit(data.X, data.y)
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
    if model.intercept_scaling is None:
        assert abs(beta.sum()) <= 1e-12 * np.abs(beta).sum()
    else:
        w, pull = np.append(w, b / model.intercept_scaling), np.append(pull, model.intercept_scaling * beta.sum())
    if getattr(model, "penalty", "l2") == "l1":
        norm, dual_norm, beta = np.abs(w).sum(), 0.0, beta / max(1.0, np.abs(pull).max())
    else:
        norm, dual_norm = w @ w / 2, pull @ pull / 2
    gain = target @ beta - (epsilon or 0.0) * np.abs(beta).sum() - squared * (beta @ beta) / (4 * model.C)
    return norm + model.C * (over ** (1 + squared)).sum(), gain - dual_norm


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
    _case("news20 as CSR, 20 classes", "LinearSVC", lambda: load("news20"), False, C=1, penalty="l1"),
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
