"""Try the rounding rule: on awkward random problems, `converged` must never be said of a fit that float64 faults."""

import warnings
from collections import defaultdict
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from tests.oracles.kernel_check import check, dense
from widemargin import SVC, SVR, NuSVC, OneClassSVM
from widemargin.operators.gpu.kernel import GpuKernel
from widemargin.operators.kernel.functions import FUNCTIONS
from widemargin.operators.kernel.prepared import Prepared
from widemargin.operators.protocol import ROUNDING
from widemargin.runtime.arrays import Array, Matrix
from widemargin.runtime.threads import Threads

_KERNELS = ("rbf", "rbf", "rbf", "poly", "linear", "sigmoid", "laplacian", "chi2")
_SECONDS_A_FIT = 3.0


def _rows(random: np.random.Generator, non_negative: bool) -> Matrix:
    count, width = int(random.integers(600, 1800)), int(random.choice([3, 10, 50, 200, 800]))
    X = random.normal(size=(count, width))
    match random.integers(7):
        case 0:  # Columns in different units.
            X *= 10 ** random.uniform(-3, 3, width)
        case 1:  # A few far rows.
            X[:5] *= 10 ** random.uniform(1, 2)
        case 2:  # Tight clusters, far apart, where products cancel and their rounding errors agree.
            X += 10 ** random.uniform(0, 1.5) * random.normal(size=(4, width))[random.integers(4, size=count)]
        case 3:  # Pixels.
            X = np.clip(np.round(100 * X), 0, 255)
        case 4:  # Far from the origin.
            X += 10 ** random.uniform(0, 2)
        case 5:  # Rare features beside common ones.
            X = sparse.csr_array(sparse.hstack([X[:, :10], 3 * sparse.random(count, 2000, 0.01, rng=random)]))
    return (abs(X) if non_negative else X) * 10 ** random.uniform(-6, 6)


def _problem(seed: int) -> tuple[Any, Matrix, Array]:
    random, kernel = np.random.default_rng(seed), _KERNELS[seed % len(_KERNELS)]
    X = _rows(random, kernel == "chi2")
    if kernel == "linear":
        X = X / np.sqrt((dense(X) ** 2).sum(axis=1).mean())
    rows = dense(X)
    centred = rows - np.median(rows, axis=0)
    signal = centred @ random.normal(size=rows.shape[1])
    y = np.sin(2 * signal / np.median(np.abs(signal) + 1e-300)) + random.choice([0, 0.3]) * random.normal(
        size=len(rows)
    )
    sizes = {"rbf": centred**2, "laplacian": np.abs(centred), "chi2": np.abs(centred)}.get(kernel, rows**2).sum(axis=1)
    gamma = 10 ** random.uniform(-1.5, 2 if kernel == "rbf" else 0.3) / sizes.mean()
    shared = {"kernel": kernel, "gamma": gamma, "coef0": float(kernel == "poly"), "tol": random.choice([1e-3, 1e-4])}
    C = 10 ** random.uniform(-1, 2.5)
    model = [SVC(C=C), SVR(C=C), NuSVC(nu=0.4), OneClassSVM(nu=random.uniform(0.02, 0.6))][random.integers(4)]
    model.set_params(**shared, device="cuda", max_time=_SECONDS_A_FIT, n_jobs=1)
    return model, X, y if isinstance(model, SVR) else y > np.median(y)


def _error_over_estimate(model: Any, X: Matrix) -> float:
    """The worst float32 score's error against float64, over the estimate that is made before the audit."""
    data = Prepared(X, FUNCTIONS[model.kernel](model.gamma_, model.coef0, model.degree), Threads())
    kernel, support, beta = GpuKernel.of(data, "cuda", Threads()), model.support_, dense(model.dual_coef_)[0]
    fast, exact = (each.restrict(np.arange(X.shape[0]))(support, beta) for each in (kernel, kernel.in_float64()))
    row_scales, column_scales = kernel.rounding_scales()
    estimate = ROUNDING[4] * np.linalg.norm(beta * column_scales[support]) * row_scales
    return float((np.abs(fast - exact) / (estimate + 1e-300)).max())


def trial(seed: int) -> tuple[str, str, float, float]:
    """The kernel, how the fit ended, its true violation over `tol`, and its error over the estimate."""
    model, X, y = _problem(seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        try:
            model.fit(X, y)
        except ValueError as error:
            if "nu is infeasible" not in str(error):
                raise
            return model.kernel, "refused", 0.0, 0.0
    if model.report_.status != "converged":
        return model.kernel, "unfinished", 0.0, 0.0
    return (
        model.kernel,
        model.report_.verified,
        check(model, X, y).violation / model.tol,
        _error_over_estimate(model, X),
    )


def report(count: int = 400) -> bool:
    by_kernel = defaultdict(list)
    for seed, (kernel, *outcome) in enumerate(Parallel(n_jobs=8)(delayed(trial)(seed) for seed in range(count))):
        by_kernel[kernel].append(outcome)
        if outcome[1] > 1:
            print(f"Problem {seed} ({kernel}, {outcome[0]}) claims `converged` at {outcome[1]:.2f} times tol.")
    print(
        "| kernel | fits | converged | in float32 | falsely | worst violation / tol | error / estimate: median, worst |"
    )
    print("|---|---|---|---|---|---|---|")
    for kernel, outcomes in by_kernel.items():
        endings, violations, errors = map(np.array, zip(*outcomes, strict=True))
        audited = errors[endings == "audit"] if "audit" in endings else [np.nan]
        print(
            f"| {kernel} | {len(endings)} | {np.isin(endings, ['audit', 'float64']).sum()} "
            f"| {(endings == 'audit').sum()} | {(violations > 1).sum()} | {violations.max():.2f} "
            f"| {np.median(audited):.2f}, {np.max(audited):.1f} |"
        )
    return all(violation <= 1 for outcomes in by_kernel.values() for _, violation, _ in outcomes)
