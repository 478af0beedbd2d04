from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.metrics.pairwise import rbf_kernel

from widemargin import SVC, SVR, LinearSVC, LinearSVR
from widemargin.estimators.base.fitted_attributes import attributes_of

X, SPECIES = load_iris(return_X_y=True)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_the_fields_give_the_scores_and_a_positive_one_means_the_first_class(n_classes, storage):
    rows, y = X[: 50 * n_classes], SPECIES[: 50 * n_classes]
    function = SVC(gamma=0.5).fit(storage(rows), y)._fitted_function()
    scores = function.apply(storage(rows), np.transpose)
    values = rbf_kernel(rows, function.vectors, gamma=function.kernel.gamma)
    np.testing.assert_allclose(scores, values @ function.coefficients + function.intercepts, atol=1e-12)
    for pair, (first, second) in enumerate(combinations(range(n_classes), 2)):
        assert np.median(scores[y == first, pair]) > 0 > np.median(scores[y == second, pair])


@pytest.mark.parametrize("model", [SVC(probability=True), SVC(kernel="linear"), SVR(kernel="poly")], ids=repr)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_function_holds_the_whole_model(model, n_classes):
    model.fit(X[: 50 * n_classes], SPECIES[: 50 * n_classes])
    rebuilt = attributes_of(model._fitted_function())
    assert ("probA_" in rebuilt) == hasattr(model, "predict_proba")
    assert ("coef_" in rebuilt) == (model.kernel == "linear")
    for name, value in rebuilt.items():
        np.testing.assert_equal(value, getattr(model, name))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_norms_agree_with_the_solvers(kernel):
    model = SVC(kernel=kernel).fit(X, SPECIES)
    np.testing.assert_allclose(model._fitted_function().norms() ** 2 / 2, [pair.norm for pair in model.report_.pairs])


@pytest.mark.parametrize("sparsified", [False, True])
@pytest.mark.parametrize(
    ("kind", "n_rows", "sign"), [(LinearSVC, 100, -1), (LinearSVC, 150, 1), (LinearSVR, 150, 1)], ids=str
)
def test_a_linear_estimator_gives_a_function_with_its_scores(kind, n_rows, sign, sparsified):
    model = kind().fit(X[:n_rows], SPECIES[:n_rows])
    expected = sign * getattr(model, "decision_function", model.predict)(X)
    function = (model.sparsify() if sparsified else model)._fitted_function()
    assert function.one_vs_rest == (kind is LinearSVC)
    np.testing.assert_allclose(function.apply(X, np.transpose).squeeze(), expected, atol=1e-12)


def test_an_intercept_that_is_changed_in_place_takes_effect():
    model = SVC().fit(X[:100], SPECIES[:100])
    before = model.decision_function(X)
    model.intercept_ += 0.5
    np.testing.assert_allclose(model.decision_function(X), before + 0.5)
