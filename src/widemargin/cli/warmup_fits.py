"""Public calls on made-up data that, between them, reach every compiled function with every signature."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

import widemargin as wm
from widemargin.operators.kernel.functions import FUNCTIONS
from widemargin.runtime.arrays import Array, Matrix

_PRECISIONS = (np.float64, np.float32)
# Few rows are solved in float64, more in float32, and many in working sets.
_FEW, _MORE, _MANY = 60, 700, 2600


def _data(rows: int, columns: int, zeros: float = 0.0) -> tuple[Array, Array]:
    """Rows from 0 to 1, and three overlapping classes."""
    random = np.random.default_rng(0)
    X = random.random((rows, columns)) * (random.random((rows, columns)) >= zeros)
    scores = X @ random.normal(size=columns)
    noisy = scores + scores.std() * random.normal(size=rows)
    return X, np.searchsorted(np.quantile(noisy, [1 / 3, 2 / 3]), noisy)


def _forms(X: Array) -> Iterator[Matrix]:
    for dtype in _PRECISIONS:
        yield X.astype(dtype)
        yield sparse.csr_array(X.astype(dtype))
    if X.max() <= 127 and np.array_equal(X, np.rint(X)):
        yield from (X.astype(dtype) for dtype in (np.uint8, np.int8))


def _use(model: Any, X: Matrix, y: Array) -> None:
    """Fit, then predict a batch and one row, in either precision."""
    model.fit(X, y)
    for method in "predict", "decision_function", "predict_proba":
        if hasattr(model, method):
            for dtype in _PRECISIONS:
                getattr(model, method)(X[:_FEW].astype(dtype))
            getattr(model, method)(X[:1])


def _kernel(kernel: str) -> None:
    narrow, wide, rare = _data(_MORE, 4), _data(_MORE, 200), _data(_MORE, 200, zeros=0.97)
    pixels, far = (np.rint(127 * wide[0]), wide[1]), (1e4 * narrow[0], narrow[1])
    bits, few_and_wide = (np.rint(wide[0]), wide[1]), (np.rint(127 * _data(_FEW, 1000)[0]), _data(_FEW, 4)[1])
    square = _data(_MORE, _MORE)  # With fewer columns, the linear kernel goes to the linear solvers.
    cases = [_data(_FEW, 4), narrow, wide, rare, pixels, bits, few_and_wide]
    cases += {"rbf": [far], "linear": [square, (np.rint(3 * square[0]), square[1])]}.get(kernel, [])
    for X, y in cases:
        for rows in _forms(X):
            gamma = 1 / X.shape[1] / (127**2 if X.max() == 127 else 1)
            _use(wm.SVC(kernel=kernel, gamma=gamma), rows, y > 0)
            _use(wm.OneClassSVM(kernel=kernel, gamma=gamma, nu=0.8), rows, y)


def _kernel_models() -> None:
    for count in _FEW, _MORE, _MANY:
        X, y = _data(count, 4)
        for model in wm.SVC(probability=True), wm.NuSVC(), wm.SVR(), wm.NuSVR(), wm.SVC(C=1e4, fit_intercept=False):
            _use(model, X, y)
    _use(wm.SVC(probability=True), _data(_MORE, 4)[0], np.arange(_MORE) % 50)
    X, y = _data(_FEW, 4)
    for kernel in "linear", "rbf":
        _use(wm.BudgetSVC(budget=_FEW / 2, kernel=kernel), X, y)
        _use(wm.MaxMarginClassifier(kernel=kernel), X, X[:, 0] > 0.5)


def _gammas() -> None:
    X, y = _data(_MANY, 4)
    for rows in _forms(np.rint(127 * X)):
        _use(wm.SVC(gamma=0.006), rows, y > 0)
        wm.SVC(gamma="scale").fit(rows[:_FEW], y[:_FEW])


def _searches() -> None:
    for count, columns in (_FEW, 4), (_MORE, 4), (_MORE, 200), (_MANY, 4):
        X, y = _data(count, columns)
        _use(wm.SVCCV(Cs=[1, 300], gammas=[0.1, 1], cv=2), X, y)
        _use(wm.SVRCV(Cs=[1, 10], gammas=[1], epsilons=[0.5], cv=2), X, y)


def _given_kernels() -> None:
    for count, dtype in product((_FEW, _MORE, _MANY), _PRECISIONS):
        X, y = _data(count, 40)
        X = X.astype(dtype)
        _use(wm.SVC(kernel="precomputed", probability=True), X @ X.T / 40, y)
        _use(wm.SVC(kernel=lambda rows, others: rows @ others.T / 40), X, y)


def _linear_models() -> None:
    models: tuple[Any, ...] = (
        wm.LinearSVC(), wm.LinearSVC(loss="hinge"), wm.LinearSVC(penalty="l1"),
        wm.LinearSVC(multi_class="crammer_singer"), wm.LinearSVR(), wm.SVC(kernel="linear"),
    )  # fmt: skip
    for X, y in _data(_FEW, 4), _data(_FEW, 200), _data(_MORE, 40, 0.9), _data(_MORE, 500), _data(_MORE, 3000, 0.99):
        for model, rows in product(models, _forms(X)):
            _use(model.set_params(max_iter=5), rows, y)
    for dtype in _PRECISIONS:
        rows = sparse.csr_array(X.astype(dtype))
        rows.indices, rows.indptr = rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
        models[0].predict(rows)
    X, y = _data(_MORE, 400, 0.9)
    for byte in np.uint8, np.int8:
        _use(wm.LinearSVC(), (X > 0).astype(byte), y > 0)
    X = _data(_MORE, 400)[0]  # Enough classes to be fitted in groups, and predicted in float32.
    for rows in _forms(X):
        wm.LinearSVC(C=0.01).fit(rows, np.arange(_MORE) % 30).predict(rows)
    wm.LinearSVC(multi_class="crammer_singer", warm_start=True).fit(*_data(_FEW, 4)).fit(*_data(_FEW, 4))
    # Too many weights for a Cholesky factor, and columns too unlike in scale for coordinate descent.
    X = _data(100, 70)[0] * np.logspace(0, 4, 70)
    for dtype in _PRECISIONS:
        wm.LinearSVC(multi_class="crammer_singer", tol=0.1).fit(X.astype(dtype), np.arange(100) % 35)


STAGES: dict[str, Callable[[], None]] = {
    "kernel models": _kernel_models,
    "linear models": _linear_models,
    **{f"the {kernel} kernel": partial(_kernel, kernel) for kernel in FUNCTIONS},
    "precomputed and callable kernels": _given_kernels,
    "large and default gammas": _gammas,
    "tuning": _searches,
}


def rehearse(stage: str) -> str:
    with warnings.catch_warnings(action="ignore"):  # Nobody needs these models to be good.
        STAGES[stage]()
    return stage
