import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_iris

import widemargin
from tests.samples import blob, clusters
from widemargin.io import read_libsvm_model, write_libsvm_model


def copies(model, folder):
    widemargin.save(model, folder / "model.wm")
    return (
        copy.copy(model),
        copy.deepcopy(model),
        pickle.loads(pickle.dumps(model)),
        widemargin.load(folder / "model.wm"),
    )


@pytest.mark.parametrize(
    "change",
    [{"degree": 2}, {"coef0": 3.0}, {"gamma": 9.0}, {"kernel": "linear"}, {"kernel": "precomputed"}, {"tol": 0.5}],
)
@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "OneClassSVM", "SVCCV"])
def test_set_params_after_a_fit_changes_no_score(name, change, tmp_path):
    X, y = clusters(90) if name == "SVCCV" else clusters(1200)
    model = getattr(widemargin, name)(kernel="poly", coef0=1.0)
    model.set_params(**{"nu": 0.95} if name == "NuSVC" else {}).fit(X, y)
    method = "predict" if name == "SVR" else "decision_function"
    expected = getattr(model, method)(X)
    model.set_params(**{key: value for key, value in change.items() if key in model.get_params()})
    for each in model, *copies(model, tmp_path):
        assert np.array_equal(getattr(each, method)(X), expected)


def test_a_libsvm_file_has_the_kernel_that_was_fitted(tmp_path):
    X, y = load_iris(return_X_y=True)
    model = widemargin.SVC(kernel="poly").fit(X, y).set_params(degree=2, kernel="rbf")
    write_libsvm_model(model, tmp_path / "model")
    np.testing.assert_allclose(read_libsvm_model(tmp_path / "model").decision_function(X), model.decision_function(X))


def test_assigned_coefficients_take_effect_in_the_model_and_its_copies(tmp_path):
    X, y = blob(60)
    model = widemargin.SVC().fit(X, y)
    expected = -model.decision_function(X)
    model.dual_coef_, model.intercept_ = -model.dual_coef_, -model.intercept_
    for each in model, *copies(model, tmp_path):
        np.testing.assert_allclose(each.decision_function(X), expected)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("weights", [np.array([[2.0, -1.0]]), np.array([[2, -1]]), sparse.csr_array([[2.0, -1.0]])])
def test_a_linear_model_built_by_hand_predicts(storage, weights):
    X, model = blob(20)[0], widemargin.LinearSVC()
    model.coef_, model.intercept_, model.classes_ = weights, np.array([0.5]), np.array(["no", "yes"])
    expected = X @ [2, -1] + 0.5
    np.testing.assert_allclose(model.decision_function(storage(X)), expected)
    assert np.array_equal(model.predict(storage(X)), np.where(expected > 0, "yes", "no"))
    with pytest.raises(ValueError, match="3 features"):
        model.predict(storage(np.ones((4, 3))))
