"""The fastest linear solvers on PyPI, each at its loosest setting that comes within our default `tol` of the optimum.

They all solve our problem when there is no intercept. The search for that setting is not timed.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

import widemargin
from benchmarks.case import Case
from benchmarks.datasets import Data, load
from benchmarks.linear import judge_linear_model
from widemargin.runtime.arrays import Array, Matrix

_TOL = widemargin.LinearSVC().tol
_TOLERANCES = tuple(2.0**-power for power in range(-2, 34))
_PASSES = tuple(dict.fromkeys(round(2 ** (power / 2)) for power in range(40)))
_NO_LIMIT = 10**6
# The fastest peer takes hundredths of a second on most of these, so the others need not be waited for.
_PATIENCE = 0.5


@dataclass
class LinearPeer:
    """A peer with scikit-learn's interface. `train(peer, X, signs)` gives its weights and its prediction of signs."""

    train: Callable[["LinearPeer", Matrix, Array], tuple[Array, Callable[[Matrix], Array]]]
    settings: Sequence[float]
    """From the loosest."""
    C: float
    loss: str
    setting: float = 0.0
    intercept_scaling = 1.0
    fit_intercept = False

    @property
    def squared(self) -> bool:
        return self.loss == "squared_hinge"

    def fit(self, X: Matrix, y: Array) -> "LinearPeer":
        weights, self.predict = self.train(self, X, y)
        self.coef_, self.intercept_, self.classes_ = np.ravel(weights), np.zeros(1), np.array([-1, 1])
        return self

    def search(self, X: Matrix, data: Data) -> Iterator[None]:
        """Leave `setting` at the first that is fine enough. It pauses before each fit, so that it can be stopped."""
        finer = widemargin.LinearSVC(C=self.C, loss=self.loss, fit_intercept=False, tol=_TOL / 100)
        optimum = finer.fit(data.X, data.y).report_.primal
        self.setting = self.settings[0]
        one_of_each = np.unique(data.y, return_index=True)[1]
        self.fit(X[one_of_each], data.y[one_of_each])  # Some peers compile their first call.
        for setting in self.settings:
            yield
            self.setting = setting
            w = self.fit(X, data.y).coef_.astype(np.float64)
            slack = np.maximum(1 - data.y * (data.X @ w), 0)
            if w @ w / 2 + self.C * np.sum(slack ** (1 + self.squared)) <= optimum * (1 + _TOL):
                return
        raise NeverReached


class NeverReached(Exception):
    """None of a peer's settings is fine enough."""


def _liblinear(peer: LinearPeer, X: Matrix, y: Array, dual: bool, threads: int) -> tuple[Array, Any]:
    api = import_module("liblinear.liblinearutil")
    solver = 2 if not dual else 1 if peer.squared else 3
    model = api.train(y, X, f"-s {solver} -c {peer.C} -e {peer.setting} -q" + f" -m {threads}" * (threads > 1))
    weights = np.ctypeslib.as_array(model.w, (X.shape[1],)) * model.label[0]
    return weights, lambda rows: api.predict([], rows, model, "-q")[0]


def _snapml(peer: LinearPeer, X: Matrix, y: Array, threads: int) -> tuple[Array, Any]:
    options = {"regularizer": 1 / peer.C, "max_iter": peer.setting, "tol": 0.0, "n_jobs": threads}
    model = import_module("snapml").SupportVectorMachine(loss=peer.loss, **options).fit(X, y)
    return model.coef_, model.predict


def _rehline(peer: LinearPeer, X: Matrix, y: Array) -> tuple[Array, Any]:
    loss = {"name": "squared hinge" if peer.squared else "hinge"}
    model = import_module("rehline").plqERM_Ridge(loss=loss, C=peer.C, tol=peer.setting, max_iter=_NO_LIMIT)
    model.fit(X, y)
    return model.coef_, lambda rows: np.sign(model.decision_function(rows))


def _cyanure(peer: LinearPeer, X: Matrix, y: Array) -> tuple[Array, Any]:
    options = {"lambda_1": 1 / (2 * peer.C * len(y)), "tol": 1e-12, "max_iter": peer.setting}
    model = import_module("cyanure.estimators").LinearSVC(fit_intercept=False, **options)
    model.fit(X, y)
    return model.coef_, model.predict


def _scikit_learn(peer: LinearPeer, X: Matrix, y: Array, dual: bool) -> tuple[Array, Any]:
    options = {"C": peer.C, "loss": peer.loss, "dual": dual, "tol": peer.setting, "max_iter": _NO_LIMIT}
    model = import_module("sklearn.svm").LinearSVC(fit_intercept=False, random_state=0, **options).fit(X, y)
    return model.coef_, model.predict


def _builder(module: str, train: Any, settings: Sequence[float], **options: Any) -> Callable[[Case], LinearPeer]:
    def build(case: Case) -> LinearPeer:
        import_module(module)
        return LinearPeer(partial(train, **options), settings, case.parameters["C"], case.parameters["loss"])

    return build


# Likely fastest first, so that the others are stopped sooner.
BUILDERS = {
    "LIBLINEAR primal, 2 threads": _builder("liblinear", _liblinear, _TOLERANCES, dual=False, threads=2),
    "LIBLINEAR dual": _builder("liblinear", _liblinear, _TOLERANCES, dual=True, threads=1),
    "LIBLINEAR dual, 2 threads": _builder("liblinear", _liblinear, _TOLERANCES, dual=True, threads=2),
    "LIBLINEAR primal": _builder("liblinear", _liblinear, _TOLERANCES, dual=False, threads=1),
    "Snap ML": _builder("snapml", _snapml, _PASSES, threads=1),
    "Snap ML, 2 threads": _builder("snapml", _snapml, _PASSES, threads=2),
    "ReHLine": _builder("rehline", _rehline, _TOLERANCES),
    "Cyanure": _builder("cyanure", _cyanure, _PASSES),
    "scikit-learn dual": _builder("sklearn", _scikit_learn, _TOLERANCES, dual=True),
    "scikit-learn primal": _builder("sklearn", _scikit_learn, _TOLERANCES, dual=False),
}


def _peers(loss: str, is_sparse: bool) -> tuple[str, ...]:
    """Each with the storage that it is faster on."""
    only_squared = ("LIBLINEAR primal", "scikit-learn primal", "Cyanure")
    names = [name for name in BUILDERS if loss == "squared_hinge" or not name.startswith(only_squared)]
    return tuple(f"{name}, CSR" for name in names) + (() if is_sparse else ("Snap ML, 2 threads", "ReHLine"))


def _with_signs(data: Data) -> Data:
    signs = [np.where(y == data.y.max(), 1, -1) for y in (data.y, data.y_test)]
    return Data(data.X, signs[0], data.X_test, signs[1])


_DATA: dict[str, Callable[[], Data]] = {
    "adult": lambda: load("adult"),
    "ijcnn1": lambda: load("ijcnn1"),
    "w8a": lambda: load("w8a"),
    "news20 as CSR, even against odd": lambda: load("news20").even_against_odd(),
    "covtype, 0–1": lambda: load("covtype").unit_range().one_against_rest(2),
}
PEER_CASES = [
    Case(
        name,
        "LinearSVC",
        {"C": 1, "loss": loss, "fit_intercept": False},
        lambda data=data: _with_signs(data()),
        peers=_peers(loss, "CSR" in name),
        judge=judge_linear_model,
        patience=_PATIENCE,
    )
    for name, data in _DATA.items()
    for loss in ("hinge", "squared_hinge")
]
