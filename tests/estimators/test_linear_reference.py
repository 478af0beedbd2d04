"""The linear, hard-margin and budget values that other solvers gave."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat
from sklearn.datasets import load_iris, load_svmlight_file
from sklearn.metrics import confusion_matrix

from benchmarks.datasets import FOLDER, load
from widemargin import SVC, BudgetSVC, LinearSVC, MaxMarginClassifier, NotSeparableError

if not (REFERENCE := FOLDER.parent / "reference.json").exists():
    pytest.skip("the reference values are not on this machine", allow_module_level=True)
CASES = {case["id"]: case for case in json.loads(REFERENCE.read_text())["cases"]}
HYPERPLANES = [name for name, case in CASES.items() if "w" in case["expected"]]


def rows_of(name):
    data = CASES[name]["data"]
    if "X" in data:
        return np.array(data["X"], dtype=float), np.array(data["y"])
    if "source" in data:
        first = int(data["rows"].split("..")[0])
        return tuple(part[first : first + 100] for part in load_iris(return_X_y=True))
    if not data["train"].endswith(".mat"):
        return load_svmlight_file(FOLDER / data["train"])
    stored, rows = loadmat(FOLDER / data["train"]), slice(50 if "no_outlier" in name else None)
    return stored["X"][rows].astype(float), stored["y"].ravel()[rows]


def models_of(parameters):
    if "budget" in parameters:
        return [BudgetSVC(parameters["budget"])]
    if "hard_margin" in parameters:
        return [MaxMarginClassifier(), SVC(kernel="linear", C=np.inf), BudgetSVC(0)]
    return [SVC(kernel="linear", C=parameters["C"]), LinearSVC(loss="hinge", C=parameters["C"])]


@pytest.mark.parametrize("name", HYPERPLANES)
def test_hyperplane(name):
    (X, y), expected = rows_of(name), CASES[name]["expected"]
    for model in models_of(CASES[name]["parameters"]):
        table = model.fit(X, y).margins(X, y)
        w, place = (model.coef_ @ np.eye(X.shape[1]))[0], table["place"]
        assert_allclose(w, expected["w"], atol=1e-6 * min(np.linalg.norm(w), 4))
        ours = {
            "b": model.intercept_[0],
            "margin": model.margin_[0],
            "objective": model.report_.primal,
            "sum_slack": table["slack"].sum(),
            "n_on_margin": sum(place == "on"),
            "n_inside_margin": sum(place > "on"),
            "on_margin": np.flatnonzero(place == "on"),
            "train_errors": sum(place == "misclassified"),
            "misclassified": np.flatnonzero(place == "misclassified"),
            "equivalent_C": getattr(model, "C_", [0])[0],
            "beta": w * model.margin_,
            "beta0": model.intercept_[0] * model.margin_[0],
        }
        if not isinstance(model, LinearSVC):
            order = np.argsort(model.support_)
            alpha = np.abs(model.dual_coef_ @ np.eye(len(order)))[0, order]
            ours |= {
                "support": model.support_[order],
                "n_support": len(order),
                "alpha": alpha,
                "max_alpha": alpha.max(),
            }
        for key in ours.keys() & expected.keys():
            assert_allclose(
                ours[key], expected[key], rtol=1e-6, atol=1e-6 * (key != "objective"), err_msg=f"{key} of {model}"
            )


def test_the_C_at_which_the_outlier_wins():
    (X, y), expected = rows_of(name := "ex6data1_outlier_threshold"), CASES[name]["expected"]
    for factor in (0.999, 1.001):
        model = SVC(kernel="linear", C=factor * expected["C_above_which_row50_is_correct"]).fit(X, y)
        assert (model.predict(X)[50] == y[50]) == (factor > 1)
    assert BudgetSVC(0).fit(X, y).C_[0] == pytest.approx(expected["C_from_which_hard_margin"], rel=1e-3)


def test_inseparable_iris():
    X, y = rows_of("hard_iris_versicolor_virginica")
    with pytest.raises(NotSeparableError):
        MaxMarginClassifier().fit(X, y)
    with pytest.raises(ValueError, match=r"range is 5\.6 <= budget"):
        BudgetSVC(5.5).fit(X, y)


def test_the_budgets_range():
    expected = CASES[name := "budget_heart_scale_range"]["expected"]
    with pytest.raises(ValueError, match=f"{expected['B_min']:.6f} <= budget < {expected['B_max']}:"):
        BudgetSVC(80).fit(*rows_of(name))


def test_spam():
    (X, y), expected, test = rows_of("ex6_spam"), CASES["ex6_spam"]["expected"], loadmat(FOLDER / "raw/spamTest.mat")
    model = SVC(kernel="linear", C=0.1).fit(X, y)
    assert sum(model.predict(X) == y) == pytest.approx(expected["train_correct"], abs=1)
    assert sum(model.predict(test["Xtest"]) == test["ytest"].ravel()) == pytest.approx(expected["test_correct"], abs=1)
    assert len(model.support_) == pytest.approx(expected["n_support"], rel=0.1)
    assert model.report_.dual == pytest.approx(expected["dual_objective"], rel=1e-5)
    assert model.intercept_[0] == pytest.approx(expected["b"], abs=0.005)
    assert_array_equal(np.argsort(-model.coef_[0])[:15], expected["top15_columns"])


@pytest.mark.parametrize("name", ["khan_raw", "khan_standardised"])
def test_khan(name):
    data, expected = load("khan"), CASES[name]["expected"]
    mean, spread = (0, 1) if name == "khan_raw" else (data.X.mean(axis=0), data.X.std(axis=0, ddof=1))
    model = SVC(kernel="linear", C=10).fit(X := (data.X - mean) / spread, data.y)
    assert_array_equal(model.predict(X), data.y)
    assert_array_equal(model.n_support_, expected["n_support_per_class"])
    predicted = model.predict((data.X_test - mean) / spread)
    assert_array_equal(confusion_matrix(data.y_test, predicted), expected["test_confusion_true_by_pred"])
