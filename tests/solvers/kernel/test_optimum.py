"""The optimum, as a QP solver, LIBSVM and published figures give it."""

from collections import Counter

import clarabel
import numpy as np
import pytest
from scipy import sparse
from scipy.io import loadmat
from sklearn import svm
from sklearn.datasets import load_svmlight_files

import widemargin
from benchmarks.datasets import FOLDER
from tests.oracles.kernel_check import gram
from tests.random_problems import MORE_KINDS_FROM, judge
from tests.samples import assert_certified, blob, clusters, needs_shared_data, reference_case, wave
from widemargin.operators.kernel.computed import ComputedKernel
from widemargin.solvers.kernel.problem import BlockSizes
from widemargin.training.thresholds import Thresholds, using


def quadratic_program(matrix, signs, limits, fit_intercept):
    """The dual objective of the soft margin, by an interior-point method."""
    count, settings = len(signs), clarabel.DefaultSettings()
    settings.verbose = False
    rows = sparse.vstack([signs[None] * fit_intercept, -sparse.eye(count), sparse.eye(count)], format="csc")
    cones = [clarabel.ZeroConeT(1), clarabel.NonnegativeConeT(2 * count)]
    hessian = sparse.triu(matrix * np.outer(signs, signs), format="csc")
    right = np.r_[np.zeros(count + 1), limits]
    return -clarabel.DefaultSolver(hessian, -np.ones(count), rows, right, cones, settings).solve().obj_val


@pytest.mark.parametrize("seed", range(24))
def test_objective_equals_a_qp_solvers(seed):
    rng = np.random.default_rng(seed)
    X, y = blob(int(rng.choice([15, 80, 200, 520], p=[0.3, 0.3, 0.3, 0.1])), int(rng.integers(1, 9)), seed)
    kernel, C, weights = (
        ["rbf", "poly", "linear", "laplacian"][seed % 4],
        10 ** rng.uniform(-2, 3),
        rng.uniform(0.2, 2, len(y)),
    )
    model = widemargin.SVC(kernel=kernel, C=C, gamma=0.3, coef0=1, tol=1e-5, fit_intercept=seed % 3 > 0).fit(
        X, y, weights
    )
    optimum = quadratic_program(gram(X, X, kernel, 0.3, 1), 1.0 * y, C * weights, model.fit_intercept)
    assert assert_certified(model, X, y, weights).objective == pytest.approx(optimum, rel=1e-6)
    assert model.report_.dual == pytest.approx(optimum, rel=1e-6)
    assert model.report_.primal >= optimum * (1 - 1e-7)


@pytest.mark.parametrize("n", [120, 2600])
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"])
def test_scores_equal_libsvms(name, kernel, n):
    X, y = wave(n) if name.endswith("R") else clusters(n, classes=2 + (n < 1000))
    # A ν that fills a whole number of rows would leave the intercept not unique.
    parameters = {"kernel": kernel, "coef0": 1.0, "degree": 2, "tol": 1e-5} | ({"nu": 0.71} if name == "NuSVC" else {})
    ours, theirs = (getattr(module, name)(**parameters).fit(X, y) for module in (widemargin, svm))
    assert_certified(ours, X, y)
    method = "predict" if name.endswith("R") else "decision_function"
    expected = getattr(theirs, method)(X)
    np.testing.assert_allclose(getattr(ours, method)(X), expected, atol=2e-3 * max(1, np.abs(expected).max()))


@pytest.mark.parametrize(
    ("n", "d", "parameters"),
    [
        (6000, 3, {"gamma": 30.0, "C": 10}),  # Many free variables.
        (5000, 4, {"shrinking": False}),
        (3000, 150, {"C": 10}),  # The row cache, whole, wrapped, and too small to use.
        (3000, 150, {"C": 10, "cache_size": 4}),
        (3000, 150, {"C": 10, "cache_size": 0.01}),
        (3000, 4, {"fit_intercept": False}),
    ],
)
def test_each_large_path_is_certified_and_the_same_on_any_threads(n, d, parameters):
    X, y = blob(n, d)
    one, three = (widemargin.SVC(n_jobs=n_jobs, **parameters).fit(X, y) for n_jobs in (1, 3))
    assert_certified(one, X, y)
    assert "working sets" in one.report_.route or "rows on demand" in one.report_.route
    assert np.array_equal(one.dual_coef_, three.dual_coef_)
    assert np.array_equal(one.decision_function(X), three.decision_function(X))


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR"])
def test_the_sweeps_of_a_remote_kernel_are_certified(name, monkeypatch):
    monkeypatch.setattr(ComputedKernel, "location", "cluster")
    X, y = (wave if name == "SVR" else blob)(1500, 4)
    with using(Thresholds(blocks=BlockSizes(one_block=100, many_free=20, offloaded_neighbourhood=150, sweep=100))):
        model = getattr(widemargin, name)(gamma=1.0).fit(X, y)
    assert_certified(model, X, y)
    assert "sweeps" in model.report_.route


@pytest.mark.parametrize("first", [0, 100, 200, MORE_KINDS_FROM])
def test_awkward_problems_never_claim_falsely_and_most_converge(first):
    endings = Counter(judge(seed) for seed in range(first, first + 100))
    assert endings.keys() <= {"converged", "stalled", "refused"}
    assert endings["converged"] >= 90


def _reference_data(case):
    files = case["data"]
    if files["train"].endswith(".mat"):
        stored = loadmat(FOLDER / files["train"])
        test = (stored["Xval"], stored["yval"].ravel()) if "test" in files else (stored["X"], stored["y"].ravel())
        return stored["X"], stored["y"].ravel(), *test
    X, y, X_test, y_test = load_svmlight_files([FOLDER / files["train"], FOLDER / files["test"]])
    X, X_test = X.toarray(), X_test.toarray()
    if case["preprocessing"] != "none":
        low, span = X.min(axis=0), np.ptp(X, axis=0)
        X, X_test = (np.where(span > 0, 2 * (rows - low) / np.where(span > 0, span, 1) - 1, 0) for rows in (X, X_test))
    return X, y, X_test, y_test


@needs_shared_data
@pytest.mark.parametrize(
    "name",
    [*(f"svmguide{number}_{form}" for number in (1, 3) for form in ("raw", "scaled", "tuned")), "ex6data2", "ex6data3"],
)
def test_reference_values(name):
    case = reference_case(name)
    X, y, X_test, y_test = _reference_data(case)
    expected, allowed = case["expected"], case["tolerance"]
    model = widemargin.SVC(C=case["parameters"]["C"], gamma=case["parameters"]["gamma"]).fit(X, y)
    assert assert_certified(model, X, y).objective == pytest.approx(
        expected["dual_objective"], rel=allowed["dual_objective_rel"]
    )
    correct = expected.get("test_correct", expected.get("train_correct"))
    assert np.sum(model.predict(X_test) == y_test) == pytest.approx(correct, abs=allowed["correct_abs"])
    assert len(model.support_) == pytest.approx(expected["n_support"], rel=allowed["n_support_rel"])
    assert model.intercept_[0] == pytest.approx(expected["b"], abs=allowed["b_abs"])


@pytest.mark.parametrize(
    ("seed", "endings"),
    [(4090, {"converged", "stalled"}), (9533, {"converged"}), (10368, {"stalled"}), (11235, {"stalled"})],
)
def test_problems_that_crawl_come_to_an_end(seed, endings):
    assert judge(seed) in endings
