"""Seeded awkward problems over loss, penalty, classes, storage, scale and C, judged against Clarabel.

`python -m tests.random_linear_problems FIRST LAST` runs many more than the test suite does.
"""

import sys
import time
import warnings
from collections import Counter

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from tests.oracles.linear import KINDS, awkward, clarabel_optimum, objective, rounding


def problem(seed):
    rng = np.random.default_rng([seed, 1])
    kind = list(KINDS)[seed % len(KINDS)]
    sizes = {"rows": (520, 700), "columns": (1, 3, 12)} if rng.random() < 0.2 else {"rows": (4, 20, 60, 150)}
    model, X, y, weights = awkward(kind, seed, **sizes)
    if rng.random() < 0.2:
        X = X * (rng.random(X.shape) < 0.2)
    if kind in ("hinge", "squared_hinge", "l1") and len(y) > 4 and rng.random() < 0.2:
        y[-len(y) // 4 :] = 2
    X = X * 10 ** rng.choice([0, rng.uniform(-6, 9 - np.log10(1 + np.abs(X).max()).clip(0, 9))])
    model.set_params(C=rng.choice([model.C, 10 ** rng.uniform(-6, 8)]), tol=rng.choice([1e-4, 1e-4, 1e-7]), max_time=60)
    return model, [X, X, X.astype(np.float32), sparse.csr_array(X)][rng.integers(4)], y, weights


def judge(seed):
    """How the fit ended. It fails if the fit claims more than the check finds, or does not warn."""
    model, X, y, weights = problem(seed)
    with warnings.catch_warnings(record=True, action="always") as caught:
        report = model.fit(X, y, weights).report_
    falls_short = report.status != "converged" or report.degenerate
    assert [issubclass(each.category, ConvergenceWarning) for each in caught] == [True] * falls_short
    assert report.status in ("converged", "stalled")
    X = X.toarray() if sparse.issparse(X) else X.astype(np.float64)
    problems = [(y == label).astype(int) for label in model.classes_] if report.pairs else [y]
    with np.errstate(all="ignore"):
        best = sum(clarabel_optimum(model, X, each, weights) for each in problems)
    ours, noise = objective(model, X, y, weights), rounding(model, X, y, weights)
    assert abs(report.primal - ours) <= 1e-7 * ours + noise
    if np.isfinite(best):
        assert report.dual <= best * (1 + 1e-8) + noise
        assert report.status != "converged" or ours * (1 - model.tol) <= best + noise
    return report.status


if __name__ == "__main__":
    endings = Counter()
    for seed in range(*map(int, sys.argv[1:3])):
        began = time.process_time()
        try:
            ending = judge(seed)
        except (AssertionError, ValueError) as error:
            ending = f"failed at line {error.__traceback__.tb_next.tb_lineno}"
        endings[ending] += 1
        if (seconds := time.process_time() - began) > 2 or ending != "converged":
            print(seed, list(KINDS)[seed % len(KINDS)], ending, f"{seconds:.1f} s", flush=True)
    print(dict(endings))
