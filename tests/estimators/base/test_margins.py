import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import rbf_kernel

from tests.oracles.linear import blob
from widemargin import SVC, BudgetSVC, LinearSVC, MaxMarginClassifier, NuSVC, margin_of

LINE = [[0], [1], [5], [6]], ["a", "a", "b", "b"]


@pytest.mark.parametrize(
    "model",
    [
        SVC(kernel="linear"),
        LinearSVC(loss="hinge"),
        MaxMarginClassifier(),
        BudgetSVC(0),
        NuSVC(nu=0.1, kernel="linear"),
    ],
)
def test_each_place(model):
    with pytest.raises(NotFittedError):
        model.margins(*LINE)
    assert not hasattr(model, "margin_")
    table = model.fit(*LINE).margins([[7], [5], [4], [2], [1]], ["b", "b", "b", "b", "a"])
    assert_allclose(model.margin_, [2])
    assert_allclose(
        table[["score", "distance", "slack"]].T,
        [[2, 1, 0.5, -0.5, -1], [4, 2, 1, -1, -2], [0, 0, 0.5, 1.5, 0]],
        atol=1e-9,
    )
    assert table["place"].tolist() == ["beyond", "on", "inside", "misclassified", "on"]
    with pytest.raises(ValueError, match="'c', which is not among"):
        model.margins([[0]], ["c"])


@pytest.mark.parametrize("model", [SVC(gamma=0.5), NuSVC(gamma=0.5), BudgetSVC(30, kernel="rbf", gamma=0.5)])
def test_a_kernel_margin_is_one_over_the_norm(model):
    X, y = blob(80)
    beta = model.fit(X, y).dual_coef_[0]
    assert_allclose(model.margin_, (beta @ rbf_kernel(model.support_vectors_, gamma=0.5) @ beta) ** -0.5, rtol=1e-7)
    assert_array_equal(np.flatnonzero(model.margins(X, y)["place"] != "beyond"), np.sort(model.support_))


def test_pairs_of_classes():
    X, y = load_iris(return_X_y=True, as_frame=True)
    X, y = X[::-1], y[::-1]
    model = SVC(kernel="linear", decision_function_shape="ovo").fit(X, y)
    table, scores = model.margins(X, y), model.decision_function(X)
    clearances = {0: scores[:, [0, 1]], 1: scores[:, [0, 2]] * [-1, 1], 2: -scores[:, [1, 2]]}
    assert_allclose(table["slack"], [max(0, 1 - clearances[label][row].min()) for row, label in enumerate(y)])
    assert_allclose(table["distance"], (scores * model.margin_)[np.arange(150), table["boundary"]])
    assert_allclose(model.margin_, 1 / np.linalg.norm(model.coef_, axis=1))
    pd.testing.assert_index_equal(table.index, X.index)


def test_the_joint_problems_slack_is_its_loss():
    X, y = load_iris(return_X_y=True)
    model = LinearSVC(multi_class="crammer_singer").fit(X, y)
    table = model.margins(X, y)
    assert table["slack"].sum() == pytest.approx(model.report_.loss)
    assert_array_equal(table["place"] == "misclassified", model.predict(X) != y)


def test_margin_of():
    X, y = [[0, 0], [3, 4], [6, 8]], [-1, 1, 1]
    assert margin_of([3, 4], -10, X, y) == pytest.approx(2)
    assert margin_of([[3e200, 4e200]], [-10e200], sparse.csr_array(X), ["no", "yes", "yes"]) == pytest.approx(2)
    assert margin_of([3, 4], -30, X, y) == pytest.approx(-1)
    for w, labels, cause in [([0, 0], y, "all zeros"), ([1], y, "needs 2 weights"), ([1, 1], [0, 1, 2], "two classes")]:
        with pytest.raises(ValueError, match=cause):
            margin_of(w, 0, X, labels)


@pytest.mark.parametrize("model", [SVC(kernel="linear"), SVC(gamma=0.5), LinearSVC(), LinearSVC(loss="hinge")])
def test_the_margin_never_grows_with_C(model):
    X, y = blob(120, 3)
    model.set_params(class_weight={1: 2})
    margins = np.array([model.set_params(C=C).fit(X, y).margin_[0] for C in np.logspace(-3, 5, 17)])
    assert np.all(margins[1:] <= margins[:-1] * (1 + 1e-7))
    assert margins[-1] < margins[0] / 2


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("rows", [150, 1500])
def test_removing_other_rows_than_support_vectors_changes_nothing(kernel, rows):
    X, y = blob(rows, 3)
    model = SVC(kernel=kernel, gamma=0.5, class_weight={1: 2}, tol=1e-8).fit(X, y)
    before, support = model.decision_function(X), model.support_
    assert len(support) < 0.9 * rows
    assert_allclose(model.fit(X[support], y[support]).decision_function(X), before, atol=1e-6)
