"""The tuning benchmarks: a given grid, the default search and probabilities, each as a table."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn import svm
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, StratifiedKFold

import widemargin
from benchmarks.case import Case
from benchmarks.datasets import Data, bundled, load, scale_gamma
from benchmarks.libraries import LIBRARIES
from benchmarks.tables import OURS
from benchmarks.today import banking77, hiv

FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)
_COSTS = [0.25, 1, 4, 16, 64, 256]
_LIBSVM_GRID = {"Cs": 2.0 ** np.arange(-5, 16, 2), "gammas": 2.0 ** np.arange(-15, 4, 2)}
Sets = dict[str, Callable[[], Data]]

_INTELEX, _SCIKIT_LEARN = "intelex float32", "scikit-learn"
# With each set, its peers: intelex is far behind on many classes, and scikit-learn on many rows.
_GRID_SETS = {
    "spambase, z": (lambda: load("spambase").standardised(), [_INTELEX, _SCIKIT_LEARN]),
    "letter, z, 5,000 rows": (lambda: load("letter").standardised().first(5000), [_SCIKIT_LEARN]),
    "ijcnn1, 20,000 rows": (lambda: load("ijcnn1").first(20_000), [_INTELEX]),
    "banking77": (banking77, [_SCIKIT_LEARN]),
    "hiv": (hiv, [f"{_INTELEX}, CSR"]),
}
_UNSCALED = "banking77", "hiv"  # Their grids of gamma lie around "scale".
_SEARCH_SETS: Sets = {
    "breast cancer, z": lambda: bundled("breast_cancer").standardised(),
    "digits, 0–1": lambda: bundled("digits").unit_range(),
    "spambase, z": lambda: load("spambase").standardised(),
    "magic04, z, 3,000 rows": lambda: load("magic04").standardised().first(3000),
    "adult, 3,000 rows": lambda: load("adult").first(3000),
    "letter, z, 2,000 rows": lambda: load("letter").standardised().first(2000),
}
_PROBABILITY_SETS = {
    "spambase, z": (lambda: load("spambase").standardised(), 10, 0.02),
    "magic04, z": (lambda: load("magic04").standardised(), 10, 0.1),
    "adult, 8,000 rows": (lambda: load("adult").first(8000), 1, 0.05),
    "ijcnn1, 20,000 rows": (lambda: load("ijcnn1").first(20_000), 32, 2),
    "letter, z": (lambda: load("letter").standardised(), 16, 0.2),
}


def _fit_seconds(model: Any, data: Data, library: str = OURS) -> float:
    """The best of the runs that fit in two seconds, after a warm-up on a sample."""
    X, times, step = LIBRARIES[library].convert(data.X), [], max(1, len(data.y) // 1500)
    model.fit(X[::step], data.y[::step])
    while sum(times) < 2:
        start = time.perf_counter()
        model.fit(X, data.y)
        times.append(time.perf_counter() - start)
    return min(times)


def _grid_search(library: str, grid: dict[str, list[float]], data: Data) -> tuple[float, str, GridSearchCV]:
    case = Case("", "SVC", {}, lambda: data)
    try:
        model = LIBRARIES[library].build(case)
    except ImportError:
        return _grid_search(_SCIKIT_LEARN, grid, data)
    search = GridSearchCV(model, grid, cv=FOLDS, n_jobs=-1)
    return _fit_seconds(search, data, library), library, search


def _grid_rows(peers: bool) -> Iterator[list[str]]:
    for name, (make, libraries) in _GRID_SETS.items():
        data = make()
        unit = scale_gamma(data.X) if name in _UNSCALED else 1 / data.X.shape[1]
        grid = {"C": _COSTS, "gamma": [share * unit for share in (1 / 16, 1 / 4, 1, 4)]}
        ours = widemargin.SVCCV(Cs=grid["C"], gammas=grid["gamma"], cv=FOLDS)
        seconds = _fit_seconds(ours, data)
        runs = [_grid_search(library, grid, data) for library in (libraries if peers else [OURS])]
        other, library, search = min(runs, key=lambda run: run[0])
        apart = np.abs(search.cv_results_["mean_test_score"] - ours.cv_results_["mean_test_score"]).max()
        yield [name, f"{seconds:.3g}", f"{library} {other:.3g}", f"**{other / seconds:.1f}x**", f"{apart:.4f}"]


def _search_rows(peers: bool) -> Iterator[list[str]]:
    for name, make in _SEARCH_SETS.items():
        data, default, grid = make(), widemargin.SVCCV(cv=FOLDS), widemargin.SVCCV(cv=FOLDS, **_LIBSVM_GRID)
        short, long = _fit_seconds(default, data), _fit_seconds(grid, data)
        scores = (f"{100 * model.best_score_:.2f}" for model in (default, grid))
        yield [name, *scores, f"{short:.3g}", f"{long:.3g}", f"{short / long:.2f}"]


def _probability_rows(peers: bool) -> Iterator[list[str]]:
    for name, (make, C, gamma) in _PROBABILITY_SETS.items():
        data, ours = make(), widemargin.SVC(C=C, gamma=gamma, probability=True)
        cost = _fit_seconds(ours.fit(data.X, data.y), data) / _fit_seconds(widemargin.SVC(C=C, gamma=gamma), data)
        theirs = svm.SVC(C=C, gamma=gamma, probability=True, random_state=0).fit(data.X, data.y) if peers else ours
        losses = (log_loss(data.y_test[:20_000], model.predict_proba(data.X_test[:20_000])) for model in (ours, theirs))
        yield [name, f"{cost:.2f}", *(f"{loss:.4f}" for loss in losses)]


TUNING = {
    "Tuning: a given grid": (
        ["case", "`SVCCV`, s", "`GridSearchCV`, s", "ratio", "largest score difference"],
        _grid_rows,
    ),
    "Tuning: the default search against LIBSVM's 11 × 10 grid": (
        ["data", "default, %", "grid's best, %", "default, s", "grid by `SVCCV`, s", "share of the time"],
        _search_rows,
    ),
    "Tuning: probabilities": (["data", "cost in plain fits", "held-out log loss", "LIBSVM's"], _probability_rows),
}
