"""What users of `LinearSVC`, `LinearSVR` and `l1_min_c` rely on."""

import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_iris, make_classification
from sklearn.exceptions import ConvergenceWarning

from tests.oracles.linear import KINDS, blob, clarabel_optimum, make, objective
from tests.samples import may_be_degenerate
from widemargin import SVC, LinearSVC, LinearSVR, l1_min_c
from widemargin.runtime.job import Job

IRIS = load_iris(return_X_y=True)
HINGES = [LinearSVC(loss="hinge"), SVC(kernel="linear")]


def scores(model, X):
    return model.predict(X) if isinstance(model, LinearSVR) else model.decision_function(X)


def test_far_from_the_origin():
    x = np.array([-2.3, -1, 1, 2.7])
    X = x[:, None] + 100000.1
    assert_allclose(SVC(kernel="linear", C=10).fit(X, [0, 0, 1, 1]).decision_function(X), x, atol=1e-9)


@pytest.mark.parametrize(("loss", "w", "b"), [("hinge", 1, -100), ("squared_hinge", 0.8, -80)])
def test_the_intercept_is_free(loss, w, b):
    model = LinearSVC(loss=loss).fit([[98], [99], [101], [102]], [0, 0, 1, 1])
    assert_allclose([model.coef_[0, 0], model.intercept_[0], model.margin_[0]], [w, b, 1 / w], rtol=1e-9)


@pytest.mark.parametrize("kind", ["absolute", "squared"])
def test_a_constant_target(kind):
    X, _ = blob(20)
    assert_array_equal(make(kind).fit(X, np.full(20, 1000.0)).predict(X), 1000)


@pytest.mark.parametrize("model", HINGES)
@pytest.mark.parametrize(("change", "expected"), [(np.add, 9.34), (np.multiply, 7.34)])
def test_shifted_and_stretched_blob(model, change, expected):
    X, y = blob(20)
    model.fit(X := change(X, 1e6), y)
    assert objective(HINGES[0], X, y, 1.0, model.coef_, model.intercept_) == pytest.approx(expected, abs=0.005)


def awkward_columns(flaw):
    X, y = blob(300, 5)
    extra = {"timestamps": 1.7e9 + np.random.default_rng(1).uniform(0, 3e7, 300), "repeated": np.c_[X, np.ones(300)]}
    return (X * np.logspace(-6, 9, 5) if flaw == "scales" else np.c_[X, extra[flaw]]), y


@pytest.mark.parametrize("flaw", ["timestamps", "scales", "repeated"])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("kind", ["hinge", "squared_hinge", "l1", "SVC"])
def test_awkward_columns_are_certified(flaw, storage, copies, kind):
    X, y = awkward_columns(flaw)
    X, y = np.concatenate([X * (1 + copy * 1e-3) for copy in range(copies)]), np.tile(y, copies)
    judge = make("hinge" if kind == "SVC" else kind)
    model = (SVC(kernel="linear") if kind == "SVC" else judge).fit(storage(X), y)
    coef = model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_
    assert objective(judge, X, y, 1.0, coef, model.intercept_) <= clarabel_optimum(judge, X, y) * (1 + model.tol)


@pytest.mark.parametrize("kind", KINDS)
def test_a_number_for_intercept_scaling_is_liblinears_problem(kind):
    X, y = IRIS[0] - IRIS[0].mean(axis=0) + 1, IRIS[1]
    estimator, parameters = KINDS[kind]
    parameters = parameters | {"intercept_scaling": 2.0, "C": 0.3, "random_state": 0}
    parameters |= {"class_weight": {0: 0.5, 1: 3}} if estimator is LinearSVC else {}
    theirs = getattr(sklearn.svm, estimator.__name__)(**parameters, tol=1e-8, max_iter=10**6).fit(X, y)
    ours = estimator(**parameters).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=2e-4)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=2e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_shifting_the_rows_changes_only_the_intercept(kind):
    X, y = IRIS
    model, shift = make(kind).fit(X, y), np.array([1e5, -3e4, 7, 0])
    shifted = make(kind).fit(X + shift, y)
    assert_allclose(shifted.coef_, model.coef_, atol=1e-7)
    assert_allclose(scores(shifted, X + shift), scores(model, X), atol=1e-6)


@pytest.mark.parametrize("kind", ["hinge", "l1", "crammer_singer"])
def test_balanced_weights_mean_repetition(kind):
    X, y = IRIS
    counts = np.random.default_rng(0).integers(0, 3, len(y)) * (1 + y)
    weighted = make(kind, class_weight="balanced").fit(X, y, counts)
    repeated = make(kind, class_weight="balanced").fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-6)


@pytest.mark.parametrize("multi_class", ["ovr", "crammer_singer"])
def test_a_class_without_weight_is_never_predicted(multi_class):
    X, y = np.array([[0], [1], [5], [6], [10], [11]]), [0, 0, 1, 1, 2, 2]
    model = LinearSVC(multi_class=multi_class).fit(X, y, [0, 0, 1, 1, 1, 1])
    assert_array_equal(model.predict(X), [1, 1, 1, 1, 2, 2])
    with pytest.raises(ValueError, match="same class"):
        model.fit(X, y, [0, 0, 0, 0, 1, 1])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kind", KINDS)
@may_be_degenerate
def test_warm_start(kind, classes):
    X, y = make_classification(1500, 12, n_informative=6, n_classes=classes, random_state=0)
    warm, cold = make(kind, warm_start=True, tol=1e-7).fit(X, y), make(kind, C=1.2, tol=1e-7).fit(X, y)
    assert not hasattr(cold, "_warm")
    assert warm.set_params(C=1.2).fit(X, y).report_.primal == pytest.approx(cold.report_.primal, rel=2e-7)
    assert warm.n_iter_ <= cold.n_iter_
    assert warm.fit(X, y).report_.iterations < cold.report_.iterations / 2
    for rows, labels in [(1e4 - 50 * X[::-1], y), (X[:700], y[:700]), (X[:, :5], y), (X, y % 2)]:
        assert warm.fit(rows, labels).report_.primal == pytest.approx(cold.fit(rows, labels).report_.primal, rel=2e-7)


@pytest.mark.parametrize("limit", [{"max_iter": 1}, {"max_time": 1e-9}])
@pytest.mark.parametrize("kind", KINDS)
def test_limits_warn_and_leave_true_bounds(kind, limit):
    X, y = IRIS[0][50:], IRIS[1][50:] - 1
    with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
        model = make(kind, **limit, **{"epsilon": 0.2} if kind == "squared" else {}).fit(X, y)
    assert model.report_.status in limit
    assert model.n_iter_ == 1
    assert model.report_.dual <= clarabel_optimum(model, X, y) <= model.report_.primal


def test_an_interrupted_fit_leaves_the_last_model(monkeypatch):
    model = LinearSVC().fit(*IRIS)
    before = model.decision_function(IRIS[0])

    def interrupt(job):
        raise KeyboardInterrupt

    monkeypatch.setattr(Job, "out_of_time", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*blob(100))
    assert_array_equal(model.decision_function(IRIS[0]), before)


@pytest.mark.parametrize("kind", KINDS)
def test_values_whose_squares_overflow_are_refused(kind):
    X, y = blob(20)
    with pytest.raises(ValueError, match="Scale the features"):
        make(kind).fit(X * 1e200, y)


@pytest.mark.parametrize("kind", ["l1", "absolute"])
def test_sparsify_changes_no_score(kind):
    model = make(kind, C=0.05).fit(*IRIS)
    dense, before = model.coef_, scores(model, IRIS[0])
    assert model.sparsify().coef_.nnz == np.count_nonzero(dense)
    for storage in (np.asarray, sparse.csr_array):
        assert_allclose(scores(model, storage(IRIS[0])), before, atol=1e-12)
    assert_array_equal(model.densify().coef_, dense)


LAYOUTS = [np.array, np.asfortranarray, np.float32, sparse.csr_array, sparse.csc_matrix]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("size", [1, 40_000])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_prediction_is_the_product_and_refuses_what_is_not_finite(layout, size, classes):
    X = np.random.default_rng(0).integers(-8, 8, (40_000, 30)) / 4
    X[:90, 7] = 0  # So that the column has no weight.
    model, X = LinearSVC(n_jobs=2).fit(X[:90], X[:90, :classes].argmax(axis=1)), X[-size:]
    expected = X @ model.coef_.T + model.intercept_
    assert_allclose(model.decision_function(layout(X)).reshape(size, -1), expected, atol=1e-12)
    assert_array_equal(model.predict(layout(X)), expected.argmax(axis=1) if classes > 2 else expected[:, 0] > 0)
    for column, value, name in [(7, np.nan, "NaN"), (7, np.inf, "infinity"), (0, -np.inf, "infinity")]:
        X[-1, 7], X[-1, column] = 0, value
        with pytest.raises(ValueError, match=name):
            model.predict(layout(X))


def test_prediction_refuses_broken_indices_and_overflow():
    model = LinearSVC(C=100).fit(*IRIS)
    for part, value in [("indices", 4), ("indices", -1), ("indptr", 10**6)]:
        X = sparse.csr_array(IRIS[0])
        getattr(X, part)[5] = value
        with pytest.raises(ValueError, match="ind"):
            model.predict(X)
    with pytest.raises(ValueError, match="overflow"):
        model.predict(np.array([[0, 0, 0, 1e308]]))


@pytest.mark.parametrize("intercept", [{}, {"intercept_scaling": 1.0}, {"fit_intercept": False}])
@may_be_degenerate
def test_l1_min_c_is_where_the_first_weight_appears(intercept):
    X, y = IRIS[0][20:], IRIS[1][20:]
    least = l1_min_c(X, y, **intercept)
    assert not LinearSVC(penalty="l1", C=least, **intercept).fit(X, y).coef_.any()
    assert LinearSVC(penalty="l1", C=1.001 * least, **intercept).fit(X, y).coef_.any()
    if intercept:
        for loss in ("log", "squared_hinge"):
            assert l1_min_c(X, y, loss=loss, **intercept) == pytest.approx(
                sklearn.svm.l1_min_c(X, y, loss=loss, **intercept)
            )


def test_l1_min_c_refuses_constant_features():
    with pytest.raises(ValueError, match="Ill-posed"):
        l1_min_c(np.full((3, 2), 0.1), [0, 1, 1])


@pytest.mark.parametrize(
    "parameters",
    [{"penalty": "l1", "loss": "hinge"}, {"penalty": "l1", "dual": True}, {"loss": "hinge", "dual": False}],
)
def test_unsupported_arguments(parameters):
    with pytest.raises(ValueError, match="Unsupported set of arguments"):
        LinearSVC(**parameters).fit(*IRIS)
