"""Seeded awkward problems over formulation, kernel, storage, scale and C, judged by the independent check.

`python -m tests.random_problems FIRST LAST` runs many more than the test suite does.
"""

import sys
import time
import warnings
from collections import Counter

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import widemargin
from tests.samples import assert_certified

# Later seeds also draw counts, wide rows, many classes and the Tanimoto kernel. Tests name some of the earlier ones.
MORE_KINDS_FROM = 10_000


def _widened(X, rng):
    """Bits, counts or floats, each a function of the row."""
    mixed = X @ rng.normal(size=(X.shape[1], 200 if len(X) > 200 else 1200))
    counts = np.maximum(np.ceil((mixed - mixed.mean()) / (mixed.std() or 1) - rng.uniform(0, 2)), 0)
    return [np.sign(counts), counts, mixed][rng.integers(3)]


def problem(seed):
    rng = np.random.default_rng(seed)
    n, d = (
        int(rng.choice([6, 30, 150, 600, 1100, 2200], p=[0.15, 0.27, 0.27, 0.22, 0.06, 0.03])),
        int(rng.choice([1, 2, 5, 30, 120], p=[0.2, 0.25, 0.25, 0.2, 0.1])),
    )
    X = rng.normal(size=(n, d))
    signal = np.sin(2 * X[:, 0]) + X[:, -1] + rng.choice([0, 0.3, 2]) * rng.normal(size=n)
    quirk = rng.integers(8)
    if quirk == 0:
        X = X.round()
    elif quirk == 1:
        X *= rng.random((n, d)) < rng.choice([0.3, 0.3, 0.03])
    elif quirk == 2:
        X *= 10 ** rng.uniform(-3, 3, d)
    elif quirk == 3:
        X[rng.random(n) < rng.choice([0.01, 0.5]), 0] += 10 ** rng.uniform(1, 7)
    elif quirk == 4:
        X += 10 ** rng.uniform(0, 6)
    X *= 10 ** rng.choice([0, rng.uniform(-6, 9)])
    other = np.random.default_rng([seed, 1])
    more = seed >= MORE_KINDS_FROM
    if more and other.random() < 0.5:
        X = _widened(X, other)
        d = X.shape[1]
    name = rng.choice(["SVC", "SVC", "SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"])
    kernel = rng.choice(["rbf", "rbf", "rbf", "poly", "sigmoid", "laplacian", "chi2", "linear"])
    kernel = "tanimoto" if more and other.random() < 0.15 else kernel
    X = np.abs(X) if kernel == "chi2" else X
    size = {"laplacian": X.std(), "chi2": X.mean()}.get(
        kernel, np.median(X.var(axis=0)) if kernel == "rbf" else np.mean(X**2)
    )
    parameters = {
        "kernel": str(kernel),
        "gamma": 10 ** rng.uniform(-3, 2.5) / (d * size or 1),
        "coef0": float(rng.integers(2)),
    }
    if name in ("SVC", "SVR", "NuSVR"):
        parameters["C"] = 10 ** rng.choice([rng.uniform(-1, 3), rng.uniform(-6, 8)])
    if name not in ("SVC", "SVR"):
        parameters["nu"] = rng.uniform(0.02, 0.7)
    if name == "SVC":
        parameters["fit_intercept"] = bool(rng.random() < 0.85)
    classes = np.argsort(np.argsort(signal)) * rng.choice([2, 2, 3, 5]) // n
    if more and other.random() < 0.5:
        classes = np.argsort(np.argsort(signal)) * max(2, min(n // 4, 15)) // n
    y = signal * 10 ** rng.choice([0, rng.uniform(-3, 5)]) if name.endswith("R") else classes
    weights = rng.uniform(0.1, 3, n) if rng.random() < 0.2 else None
    X = [X, X, X.astype(np.float32), sparse.csr_array(X)][rng.integers(4)]
    return getattr(widemargin, name)(tol=rng.choice([1e-3, 1e-3, 1e-6]), max_time=60, **parameters), X, y, weights


def judge(seed):
    """How the fit ended. It fails if the fit claims more than the check finds, or does not warn."""
    model, X, y, weights = problem(seed)
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            model.fit(X, y, weights)
        except ValueError as error:
            if "largest feasible nu" not in str(error):
                raise
            return "refused"
    falls_short = model.report_.status != "converged" or model.report_.degenerate
    assert [issubclass(each.category, ConvergenceWarning) for each in caught] == [True] * falls_short
    predictions = model.predict(X)
    assert len(predictions) == X.shape[0]
    assert model.kernel == "linear" or model.predict(X[1:2])[0] == predictions[1]
    if model.report_.status == "converged":
        assert_certified(model, X, y, weights)
    return model.report_.status


if __name__ == "__main__":
    endings = Counter()
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        start = time.perf_counter()
        try:
            ending = judge(seed)
        except Exception as error:
            ending = f"FAILED {error!r:.80}"
        endings[ending.split()[0]] += 1
        if ending not in ("converged", "stalled", "refused") or time.perf_counter() - start > 3:
            model, X, *_ = problem(seed)
            print(
                seed, ending, f"{time.perf_counter() - start:.1f} s", X.shape, " ".join(repr(model).split()), flush=True
            )
    print(dict(endings))
