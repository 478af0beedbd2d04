"""Fitted attributes, inputs, weights and errors of the kernel estimators."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import widemargin
from tests.oracles.kernel_check import dense, gram
from tests.samples import assert_certified, blob, clusters, may_be_degenerate, wave
from widemargin import SVC, SVR, BudgetSVC, MaxMarginClassifier, NuSVC, NuSVR, OneClassSVM
from widemargin.io import read_libsvm_model, write_libsvm_model

FAMILY = [SVC, NuSVC, SVR, NuSVR, OneClassSVM]


def data_for(kind, n=90):
    return wave(n) if kind in (SVR, NuSVR) else clusters(n)


def scores(model, X):
    return model.predict(X) if isinstance(model, SVR | NuSVR) else model.decision_function(X)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_attributes_have_scikit_learns_layout_and_signs(kernel, classes):
    X, y = clusters(120, classes=classes)
    y = np.array(["d", "a", "c", "b"])[y]
    parameters = {"kernel": kernel, "tol": 1e-7, "decision_function_shape": "ovo", "class_weight": {"a": 2}}
    ours, theirs = SVC(**parameters).fit(X, y), svm.SVC(**parameters).fit(X, y)
    names = ["support_", "support_vectors_", "n_support_", "dual_coef_", "intercept_", "class_weight_"]
    for name in names + ["coef_"] * (kernel == "linear"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=2e-4)
        assert getattr(ours, name).dtype == getattr(theirs, name).dtype
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)
    assert (ours.predict(X) == theirs.predict(X)).all()
    assert hasattr(ours, "coef_") == (kernel == "linear")


def test_the_report_of_several_classes_is_the_worst_pairs():
    X, y = clusters(1800)
    model = SVC().fit(X, y)
    report, verdict = model.report_, assert_certified(model, X, y)
    assert len(report.pairs) == 3
    assert report.violation == max(pair.violation for pair in report.pairs)
    assert report.gap == max(pair.gap for pair in report.pairs)
    assert report.iterations == model.n_iter_.sum()
    assert report.dual == pytest.approx(verdict.objective, rel=1e-6)
    assert report.violation == pytest.approx(verdict.violation, abs=1e-4)


def test_free_support_vectors_are_on_the_margin_after_a_float32_fit_and_a_libsvm_file(tmp_path):
    X, y = blob(3000, 8)
    model = SVC().fit(X, y)
    free = model.support_[np.abs(model.dual_coef_[0]) < 1]
    write_libsvm_model(model, tmp_path / "model")
    for each in (model, read_libsvm_model(tmp_path / "model")):
        assert (each.margins(X, y)["place"][free] == "on").all()
        assert each.margin_ == pytest.approx(model.margin_, rel=1e-3)


def _read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def _unsorted_with_wide_indices(X):
    matrix = sparse.csr_array(X[:, ::-1])
    indices = X.shape[1] - 1 - matrix.indices.astype(np.int64)
    return sparse.csr_array((matrix.data, indices, matrix.indptr.astype(np.int64)), shape=X.shape)


CONTAINERS = [
    *(sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.lil_matrix, _unsorted_with_wide_indices),
    *(pd.DataFrame, pl.DataFrame, np.asfortranarray, _read_only, np.float32, np.int16, np.ndarray.tolist),
]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("kind", [SVC, NuSVR, OneClassSVM])
def test_every_container_gives_the_same_model_and_stays_unchanged(kind, container):
    X, y = data_for(kind)
    X = (2 * X).round()
    given = container(X)
    before = pickle.dumps(given.indices) if container is _unsorted_with_wide_indices else None
    np.testing.assert_allclose(scores(kind().fit(given, y), given), scores(kind().fit(X, y), X), atol=1e-8)
    assert np.array_equal(dense(given), X)
    assert before is None or pickle.dumps(given.indices) == before


def test_memory_mapped_and_boolean_rows(tmp_path):
    X, y = clusters(700)
    np.save(tmp_path / "rows.npy", (X > 0) * 1.0)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    assert np.array_equal(SVC().fit(mapped, y).decision_function(mapped), SVC().fit(X > 0, y).decision_function(X > 0))


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "laplacian", "chi2", "tanimoto"])
def test_wide_sparse_rows_are_never_made_dense(kernel):
    rng = np.random.default_rng(0)
    y, narrow = np.arange(900) % 2, sparse.random_array((900, 2000), density=0.01, rng=rng, format="csr")
    narrow = sparse.hstack([narrow, (y + rng.random(900))[:, None]], format="csr")
    X = sparse.csr_array((narrow.data, narrow.indices.astype(np.int64) * 2**22, narrow.indptr), shape=(900, 2**34))
    model = SVC(kernel=kernel, gamma=0.1, tol=1e-5).fit(X[:800], y[:800])
    support = narrow[model.support_]
    expected = gram(narrow, support, kernel, 0.1) @ dense(model.dual_coef_)[0] + model.intercept_
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-5)
    assert model.decision_function(X[[850]])[0] == model.decision_function(X)[850]
    assert sparse.issparse(model.support_vectors_)
    assert_certified(SVC(kernel=kernel, gamma=0.1).fit(narrow, y), narrow, y)


@pytest.mark.parametrize(
    ("kind", "rows", "options"),
    [
        pytest.param(SVC, 600, {}, id="by SMO"),
        pytest.param(SVC, 3300, {}, id="by the linear solvers"),
        pytest.param(NuSVC, 3300, {}, id="nu"),
        pytest.param(SVC, 600, {"max_time": 1e-9}, id="out of time"),
        pytest.param(SVC, 3300, {"class_weight": {0: 0}}, id="a class without weight"),
    ],
)
@pytest.mark.filterwarnings("ignore:Solver terminated early")
def test_the_weights_of_each_pair_stay_sparse(kind, rows, options, monkeypatch):
    monkeypatch.setattr("widemargin.runtime.job._GRACE", 0.0)
    rng = np.random.default_rng(0)
    y, narrow = np.arange(rows) % 3, sparse.random_array((rows, 2000), density=0.005, rng=rng, format="csr")
    narrow = sparse.hstack([narrow, np.eye(3)[y] * rng.random((rows, 1))], format="csr")
    X = sparse.csr_array((narrow.data, narrow.indices.astype(np.int64) * 2**26, narrow.indptr), shape=(rows, 2**38))
    wide, expected = (kind(kernel="linear", tol=1e-6, **options).fit(each, y) for each in (X, narrow))
    assert wide.coef_.shape == (3, 2**38)
    np.testing.assert_allclose(wide.decision_function(X), expected.decision_function(narrow), atol=1e-4)
    np.testing.assert_allclose(wide.margin_, expected.margin_, rtol=1e-4)


@pytest.mark.filterwarnings("ignore::widemargin.DegenerateModelWarning")
@pytest.mark.parametrize("rows", [30, 2400])
def test_wide_rows_with_no_values_give_no_weights(rows):
    X = sparse.csr_array((rows, 2**20))
    model = SVC(kernel="linear").fit(X, np.arange(rows) % 3 > 0)
    assert (model.coef_.shape, model.coef_.nnz) == ((1, 2**20), 0)
    assert model.predict(X).all()


@pytest.mark.parametrize("kind", FAMILY)
def test_fit_on_one_storage_and_predict_on_the_other(kind):
    X, y = data_for(kind, 700)
    X *= np.abs(X) > 0.5
    for fitted_on in (X, sparse.csr_array(X)):
        model = kind().fit(fitted_on, y)
        np.testing.assert_allclose(scores(model, sparse.csr_array(X)), scores(model, X), atol=1e-12)


@pytest.mark.parametrize("cache_size", [None, 0.001])
@pytest.mark.parametrize("kind", [*FAMILY, BudgetSVC])
def test_precomputed_and_callable_kernels_equal_the_named_one(kind, cache_size):
    X, y = data_for(kind)
    expected, matrix = scores(kind(kernel="rbf", gamma=0.3).fit(X, y), X), gram(X, X, "rbf", 0.3)
    called = kind(kernel=lambda a, b: gram(a, b, "rbf", 0.3), cache_size=cache_size).fit(X, y)
    np.testing.assert_allclose(scores(called, X), expected, atol=1e-4)
    np.testing.assert_allclose(scores(kind(kernel="precomputed").fit(matrix, y), matrix), expected, atol=1e-4)


def test_a_callable_takes_strings_and_meets_only_support_vectors():
    texts, seen = ["a", "aa", "aaa", "aaaa", "b", "bb", "bbb", "bbbb"], []

    def kernel(rows, columns):
        seen.append(list(columns))
        return np.array([[sum(x.count(c) * z.count(c) for c in "ab") for z in columns] for x in rows])

    model = SVC(kernel=kernel, C=10).fit(texts, [0] * 4 + [1] * 4)
    assert model.predict(["aab", "abb"]).tolist() == [0, 1]
    assert seen[-1] == ["a", "b"]


@pytest.mark.parametrize("kind", FAMILY)
def test_a_weight_is_repetition(kind):
    X, y = data_for(kind)
    weights = np.random.default_rng(1).integers(0, 4, len(y))
    parameters = {"class_weight": "balanced"} if kind in (SVC, NuSVC) else {}
    weighted, repeated = (
        kind(**parameters).fit(X, y, weights),
        kind(**parameters).fit(X.repeat(weights, 0), y.repeat(weights)),
    )
    np.testing.assert_allclose(scores(weighted, X), scores(repeated, X), atol=1e-8)
    assert weights[weighted.support_].all()
    assert np.array_equal(weighted.support_vectors_, X[weighted.support_])
    assert_certified(repeated, X.repeat(weights, 0), y.repeat(weights))


def test_nu_follows_class_weights():
    X, y = blob(100)
    by_class, by_row = (
        NuSVC(nu=0.4, class_weight={1: 3}).fit(X, y),
        NuSVC(nu=0.4, gamma=1 / (2 * X.var())).fit(X, y, 2 + y),
    )
    np.testing.assert_allclose(by_class.decision_function(X), by_row.decision_function(X), rtol=1e-6, atol=1e-6)


def test_a_negative_weight_drops_the_row_with_a_warning():
    X, y = blob(40)
    with pytest.warns(UserWarning, match="negative sample_weight"):
        model = SVC().fit(X, y, np.r_[-1, np.ones(39)])
    np.testing.assert_allclose(model.decision_function(X), SVC().fit(X[1:], y[1:]).decision_function(X), atol=1e-8)


def test_an_infeasible_nu_states_the_largest_feasible_one():
    X, y = blob(100)[0], np.array(["a"] * 6 + ["b"] * 94)
    with pytest.raises(ValueError, match=r"classes 'a' and 'b' the largest feasible nu is 0\.12"):
        NuSVC().fit(X, y)
    assert_certified(NuSVC(nu=0.12).fit(X, y), X, y)


def test_a_nu_with_no_margin_warns_and_leaves_a_useful_model():
    X, y = blob(400)
    with pytest.warns(ConvergenceWarning, match="Raise nu"):
        model = NuSVC(nu=0.1, kernel="linear").fit(X, y)
    assert model.report_.status == "stalled"
    assert model.score(X, y) == pytest.approx(SVC(kernel="linear").fit(X, y).score(X, y), abs=0.02)


@may_be_degenerate
def test_regression_with_no_support_vectors_and_with_an_infinite_penalty():
    X, y = wave(60)
    flat = SVR(epsilon=100).fit(X, y)
    assert flat.support_.size == 0
    np.testing.assert_allclose(flat.predict(X), (y.min() + y.max()) / 2)
    assert np.abs(SVR(C=np.inf).fit(X, y).predict(X) - y).max() == pytest.approx(0.1, abs=1e-6)


def test_an_infinite_penalty_that_no_function_can_meet_ends_with_a_warning():
    with pytest.warns(ConvergenceWarning, match="lower C"):
        model = SVR(C=np.inf).fit([[0.0], [0.0], [1.0]], [0, 1, 2])
    assert np.isfinite(model.predict([[0.0], [1.0]])).all()


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
@may_be_degenerate
def test_rows_that_are_all_zero_predict_the_larger_class(kernel, storage):
    X, y = storage(np.zeros((600, 3))), np.arange(600) % 3 > 0
    assert SVC(kernel=kernel).fit(X, y).predict(X).all()


X20, Y20 = blob(20)


def _with(value):
    X = X20.copy()
    X[3, 1] = value
    return X


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({}, (_with(np.nan), Y20), "NaN"),
        ({}, (_with(np.inf), Y20), "infinity"),
        ({}, (sparse.csr_array(_with(np.nan)), Y20), "NaN"),
        ({}, (X20, np.where(Y20 > 0, 1, np.nan)), "NaN"),
        ({}, (X20, np.ones(20)), "greater than one; got 1 class"),
        ({}, (X20[:0], Y20[:0]), "0 sample"),
        ({}, (X20, Y20[1:]), "X has 20 rows, but y has 19"),
        ({}, (X20[:, 0], Y20), "2D array"),
        ({}, (X20, X20[:, 0]), "continuous"),
        ({}, (X20, Y20, np.ones(19)), "one weight a row"),
        ({}, (X20, Y20, np.full(20, np.nan)), "sample_weight contains NaN"),
        ({}, (X20 * 1e200, Y20), "overflows float64"),
        ({"kernel": "poly", "gamma": 1, "degree": 400}, (X20 * 100, Y20), "overflow float64"),
        ({"kernel": "chi2"}, (X20, Y20), "Negative values"),
        ({"kernel": "precomputed"}, (X20, Y20), "square"),
        ({"kernel": lambda a, b: np.ones((2, 2))}, (X20, Y20), r"returned shape \(2, 2\)"),
        ({"class_weight": {1: -1}}, (X20, Y20), "class_weight"),
        *(
            ({name: value}, (X20, Y20), f"'{name}' parameter")
            for name, value in [
                ("C", 0),
                ("C", np.nan),
                ("gamma", -1),
                ("kernel", "gauss"),
                ("tol", 0),
                ("degree", 1.5),
                ("n_jobs", 0),
                ("max_time", -1),
                ("cache_size", 0),
                ("probability", "yes"),
            ]
        ),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(parameters, arguments, message):
    model = SVC().fit(X20, Y20)
    before = model.decision_function(X20)
    defaults = model.get_params()
    with pytest.raises(ValueError, match=message):
        model.set_params(**parameters).fit(*arguments)
    assert np.array_equal(model.set_params(**defaults).decision_function(X20), before)


@pytest.mark.parametrize("kind", [*FAMILY, MaxMarginClassifier])
@pytest.mark.parametrize("change", ["parameter", "weights", "data"])
def test_a_warm_start_reaches_the_cold_optimum(kind, change):
    X, y = data_for(kind, 700 if kind is not MaxMarginClassifier else 60)
    model, weights = kind(kernel="rbf", gamma=1.0, tol=1e-6, warm_start=True).fit(X, y), None
    if change == "parameter":
        model.set_params(**{name: value for name, value in {"C": 4, "nu": 0.6}.items() if name in model.get_params()})
    elif change == "weights":
        weights = 1.0 + np.arange(len(y)) % 3
    else:
        X, y = X[::-1][:-9] + 1, y[::-1][:-9]
    assert_certified(model.fit(X, y, weights), X, y, weights)
    np.testing.assert_allclose(scores(model, X), scores(sklearn.clone(model).fit(X, y, weights), X), atol=1e-4)


@pytest.mark.parametrize("kind", FAMILY)
def test_a_warm_start_saves_steps(kind):
    X, y = data_for(kind, 1800)
    model = kind(warm_start=True).fit(X, y)
    cold = model.report_.iterations
    assert model.fit(X, y).report_.iterations < cold / 10


def test_a_warm_start_with_no_free_coefficient_keeps_the_middle_intercept():
    X, y = blob(520, 4)
    warm = SVC(C=0.003, warm_start=True).fit(X, y)
    for C in (0.0037, 0.0011, 0.0029):
        cold = SVC(C=C).fit(X, y)
        assert np.all(np.abs(cold.dual_coef_) == C)
        assert warm.set_params(C=C).fit(X, y).intercept_ == pytest.approx(cold.intercept_, abs=1e-6)


def test_metadata_routing_carries_weights_through_a_pipeline():
    X, y = blob(80)
    weights = 1.0 + 9 * (y > 0)
    with sklearn.config_context(enable_metadata_routing=True):
        model = SVC().set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model)
        fitted = cross_validate(pipeline, X, y, params={"sample_weight": weights}, return_estimator=True)["estimator"]
    assert np.abs(fitted[0][-1].dual_coef_).max() > 1


def test_a_linear_kernel_whose_rows_are_cached_in_float64():
    X, y = 1e6 * np.random.default_rng(0).random((30, 300)), np.arange(30) % 2
    model = MaxMarginClassifier(kernel="linear").fit(X, y)
    assert ((2 * y - 1) * (X @ model.coef_[0] + model.intercept_)).min() == pytest.approx(1)


def test_labels_equal_the_votes_of_exact_scores():
    X, y = clusters(3000, classes=12)
    model, rows = SVC(C=30, decision_function_shape="ovo").fit(X, y), clusters(4000, classes=12, seed=1)[0]
    scores = model.set_params(tol=1e-300).decision_function(rows)
    first, second = np.triu_indices(12, 1)
    wins = np.array([np.bincount(row, minlength=12) for row in np.where(scores > 0, first, second)])
    assert (model.predict(rows) == wins.argmax(axis=1)).all()


@pytest.mark.parametrize("name", ["SVC", "LinearSVC"])
def test_frames_are_checked_when_predicting(name):
    X, y = clusters(90)
    frame = pd.DataFrame(X, columns=list("abcd")).astype({"a": int})
    model = getattr(widemargin, name)().fit(frame, y)
    assert (
        model.predict(frame) == getattr(widemargin, name)().fit(frame.to_numpy(), y).predict(frame.to_numpy())
    ).all()
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[list("bacd")])
    with pytest.raises(ValueError, match="NaN"):
        model.predict(frame.assign(b=np.nan))
