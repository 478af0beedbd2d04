"""Whole fits on the GPU, judged by the float64 check and against the CPU's."""

import pickle
import sys

import numpy as np
import pytest
from scipy import sparse

from tests.oracles.kernel_check import gram
from tests.samples import assert_certified, blob, clusters, wave
from widemargin import SVC, SVCCV, SVR, BudgetSVC, MaxMarginClassifier, NuSVC, NuSVR, OneClassSVM, load, save
from widemargin.operators.kernel.functions import FUNCTIONS
from widemargin.solvers.kernel.problem import BlockSizes
from widemargin.training.thresholds import Thresholds, using

pytestmark = pytest.mark.gpu

ROWS = 520  # Just enough for a fit to start in float32.
MODELS = {
    "C": lambda **shared: SVC(C=2, **shared),
    "no intercept": lambda **shared: SVC(C=2, fit_intercept=False, **shared),
    "nu": lambda **shared: NuSVC(nu=0.78, **shared),
    "budget": lambda **shared: BudgetSVC(budget=378, **shared),
    "epsilon tube": lambda **shared: SVR(C=2, **shared),
    "nu tube": lambda **shared: NuSVR(C=2, **shared),
    "one class": lambda **shared: OneClassSVM(nu=0.2, **shared),
}


def objective(model, X, y):
    """Of the model's own problem. The check's is that of an equivalent C problem, whose C is known only to `tol`."""
    verdict = assert_certified(model, X, y)
    if isinstance(model, BudgetSVC):
        return verdict.objective - model.C_[0] * model.budget
    if not hasattr(model, "nu"):
        return verdict.objective
    beta, vectors = model.dual_coef_[0], model.support_vectors_
    square = beta @ gram(vectors, vectors, model.kernel, model.gamma_, model.coef0, model.degree) @ beta
    return y[model.support_] @ beta - square / 2 if isinstance(model, NuSVR) else square / np.abs(beta).sum() ** 2


def assert_same_optimum(make, X, y, **shared):
    cpu, gpu = (make(tol=1e-5, device=device, **shared).fit(X, y) for device in ("cpu", "cuda"))
    assert gpu.report_.status == cpu.report_.status
    assert objective(gpu, X, y) == pytest.approx(objective(cpu, X, y), rel=1e-6, abs=0)
    scores = [getattr(model, "decision_function", model.predict)(X[:40]) for model in (gpu, cpu)]
    np.testing.assert_allclose(*scores, atol=2e-3)


@pytest.mark.parametrize("kernel", FUNCTIONS)
@pytest.mark.parametrize("model", MODELS)
def test_same_optimum_as_the_cpu(model, kernel):
    X, y = wave(ROWS, 4) if "tube" in model else blob(ROWS, 4)
    shared = {"gamma": 0.01} if kernel == "sigmoid" else {"gamma": 0.2, "coef0": 1}
    shift = -X.min() if kernel == "chi2" else 1.0 if model == "one class" else 0.5
    assert_same_optimum(MODELS[model], X + shift, y, kernel=kernel, **shared)


@pytest.mark.parametrize("kernel", FUNCTIONS)
def test_same_hard_margin_as_the_cpu(kernel):
    X, y = blob(ROWS, 4)
    X[:, 0] += 4 * y
    gamma = 0.001 if kernel == "sigmoid" else 0.1
    assert_same_optimum(MaxMarginClassifier, X - X.min() if kernel == "chi2" else X, y, kernel=kernel, gamma=gamma)


def test_class_pairs_side_by_side_on_sparse_rows():
    X, y = clusters(900)
    X = sparse.csr_array(sparse.hstack([X, sparse.random_array((900, 500), density=0.002, rng=0)]))
    assert_same_optimum(SVC, X, y, gamma=0.2, n_jobs=3)


def test_threads_do_not_change_the_model():
    X, y = clusters(900, 20)
    one, three = (SVC(device="cuda", n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3))
    assert (one.dual_coef_ == three.dual_coef_).all()


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_values_outside_half_precision(scale):
    X, y = blob(ROWS, 4)
    X = scale * X * [1, 1e-3, 1e-6, 1]
    X[0] = 0
    model = SVC(device="cuda").fit(X, y)
    assert_certified(model, X, y)
    assert model.report_.verified == "audit"


def test_search_and_probabilities():
    X, y = blob(ROWS, 4)
    cpu, gpu = (
        SVCCV(Cs=[0.1, 10], gammas=[0.1, 1], cv=2, probability=True, device=device).fit(X, y)
        for device in ("cpu", "cuda")
    )
    assert gpu.best_params_ == cpu.best_params_
    assert gpu.best_estimator_.device == "cuda"
    np.testing.assert_allclose(gpu.predict_proba(X), cpu.predict_proba(X), atol=5e-3)


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_arrays_on_the_device_are_accepted(library):
    module, (X, y) = pytest.importorskip(library), blob(60)
    weights = np.arange(60) % 3 + 1.0
    if library == "torch":
        given = [
            module.tensor(each, device="cuda" if module.cuda.is_available() else "cpu") for each in (X, y, weights)
        ]
        given[0].requires_grad_()
    else:
        given = [module.asarray(each) for each in (X, y, weights)]
    expected, model = SVC(device="cuda").fit(X, y, weights), SVC(device="cuda").fit(*given)
    assert (model.decision_function(given[0]) == expected.decision_function(X)).all()


def test_a_saved_model_predicts_without_the_packages(tmp_path, monkeypatch):
    X, y = clusters(90)
    model = SVC(device="cuda").fit(X, y)
    scores = model.decision_function(X)
    save(model, tmp_path / "model.wm")
    pickled = pickle.dumps(model)
    monkeypatch.setitem(sys.modules, "triton", None)
    for opened in (load(tmp_path / "model.wm"), pickle.loads(pickled)):
        with pytest.warns(UserWarning, match="predicts on the CPU"):
            np.testing.assert_allclose(opened.decision_function(X), scores, atol=1e-9)


def test_wide_neighbourhoods_reach_the_same_optimum():
    with using(
        Thresholds(blocks=BlockSizes(one_block=100, many_free=60, neighbourhood=30, offloaded_neighbourhood=50))
    ):
        assert_same_optimum(MODELS["C"], *blob(ROWS, 4), gamma=1.0)
