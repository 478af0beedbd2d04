"""The smallest call and the largest: predicting one row, and fitting all of covtype."""

import time
import timeit
from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn import svm

import widemargin
from benchmarks.datasets import Data, bundled, fashion, load
from benchmarks.measure import with_peak_memory
from tests.oracles.kernel_check import gram

_CHECKED_ROWS = 5000
_ONE_ROW = {
    "SVC, iris": ("SVC", {}, lambda: bundled("iris")),
    "SVC, iris, linear kernel": ("SVC", {"kernel": "linear"}, lambda: bundled("iris")),
    "SVC, wine as a data frame": ("SVC", {}, lambda: bundled("wine").as_frames()),
    "SVC, breast cancer, z": ("SVC", {}, lambda: bundled("breast_cancer").standardised()),
    "SVC, digits": ("SVC", {}, lambda: bundled("digits")),
    "SVR, diabetes": ("SVR", {"C": 100}, lambda: bundled("diabetes")),
    "SVC, magic04, z": ("SVC", {}, lambda: load("magic04").standardised()),
    "SVC, letter, z, 5,000 rows": ("SVC", {}, lambda: load("letter").standardised().first(5000)),
    "SVC, Fashion-MNIST, 3,000 rows": ("SVC", {}, lambda: fashion().first(3000)),
    "SVC, w8a as CSR, 10,000 rows": ("SVC", {}, lambda: load("w8a").as_csr().first(10_000)),
    "SVC, news20 as CSR, 1,000 rows": ("SVC", {}, lambda: load("news20").first(1000)),
    "LinearSVC, iris": ("LinearSVC", {}, lambda: bundled("iris")),
    "LinearSVC, wine as a data frame": ("LinearSVC", {}, lambda: bundled("wine").standardised().as_frames()),
    "LinearSVC, news20 as CSR, 1,000 rows": ("LinearSVC", {}, lambda: load("news20").first(1000)),
}


def one_row(peers: bool) -> Iterator[list[str]]:
    for name, (estimator, parameters, make) in _ONE_ROW.items():
        try:
            data = make()
        except FileNotFoundError:
            continue
        models = (getattr(library, estimator)(**parameters).fit(data.X, data.y) for library in (widemargin, svm))
        calls = [partial(model.predict, data.X_test[:1]) for model in models]
        ours, theirs = (1e6 * np.median(timeit.repeat(call, number=1, repeat=300)) for call in calls)
        yield [name, f"{ours:.0f}", f"{theirs:.0f}", f"**{theirs / ours:.1f}x**"]


def growth(peers: bool) -> Iterator[list[str]]:
    everything = load("covtype").unit_range().one_against_rest(2)
    model = widemargin.SVC(C=32, gamma=32).fit(everything.X[:20_000], everything.y[:20_000])
    for count in 46_481, 147_000, len(everything.y):
        data, start = everything.first(count), time.perf_counter()
        memory = with_peak_memory(partial(model.fit, data.X, data.y))[1]
        seconds, violation = time.perf_counter() - start, _sampled_violation(model, data)
        figures = f"{seconds:.3g}", f"{memory:.0f}", f"{len(model.support_):,}"
        yield [f"{count:,}", *figures, model.report_.status, f"{violation:.2g}"]


def _sampled_violation(model: widemargin.SVC, data: Data) -> float:
    """In float64, on a sample: the whole check would take several times as long as the fit."""
    alpha, signs = np.zeros(len(data.y)), 2.0 * data.y - 1
    alpha[model.support_] = np.abs(model.dual_coef_[0])
    rows = np.random.default_rng(0).choice(len(alpha), _CHECKED_ROWS, replace=False)
    parts = np.array_split(data.X[rows], 50)
    scores = np.concatenate([gram(part, model.support_vectors_, "rbf", 32) @ model.dual_coef_[0] for part in parts])
    gradient, positive, below, above = signs[rows] - scores, signs[rows] > 0, alpha[rows] < model.C, alpha[rows] > 0
    return float(gradient[np.where(positive, below, above)].max() - gradient[np.where(positive, above, below)].min())


EXTREMES = {
    "One row through `predict`": (["model", "widemargin, µs", "scikit-learn, µs", "ratio"], one_row),
    "Growth: covtype, 0–1, C 32, gamma 32": (
        ["rows", "fit, s", "memory, MB", "support vectors", "status", "KKT violation on 5,000 rows"],
        growth,
    ),
}
