"""Fits on a real cluster: two worker processes on loopback, which all these tests share."""

import copy
import gc
import itertools
import runpy
import signal
import subprocess
import sys
import time

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score, r2_score
from sklearn.metrics.pairwise import rbf_kernel

import widemargin
from tests.oracles.linear import objective
from tests.samples import assert_certified, blob, clusters, may_be_degenerate, wave
from tests.test_docs import ROOT, code_blocks
from widemargin import SVC, SVCCV, SVR, SVRCV, BudgetSVC, LinearSVC, LinearSVR, NuSVC, OneClassSVM
from widemargin.estimators.search.cross_validation import CrossValidation
from widemargin.operators.cluster.placement import Placement
from widemargin.operators.cluster.rows import ShardedRows
from widemargin.training.reductions import low_rank
from widemargin.training.thresholds import Thresholds, using

pytestmark = pytest.mark.xdist_group("cluster")
TOL = 1e-5


def ragged(values):
    """Uneven chunks, two of them empty."""
    cuts = 0, 1, len(values) // 10, 0, len(values) // 2
    return da.from_array(values, chunks=((*cuts, len(values) - sum(cuts)), *values.shape[1:]))


def by_class(X, y):
    order = np.argsort(y, kind="stable")
    return X[order], y[order]


def assert_same_optimum(model, X, y, weights=None):
    local = clone(model).fit(X, y, weights)
    assert model.report_.status == "converged"
    if isinstance(model, LinearSVC | LinearSVR):
        found, wanted = (linear_objective(each, X, y, 1.0 if weights is None else weights) for each in (model, local))
        assert model.report_.primal == pytest.approx(found, rel=1e-9)
    else:
        found, wanted = (assert_certified(each, X, y, weights).objective for each in (model, local))
        assert model.gamma_ == pytest.approx(local.gamma_, rel=1e-12)
    if isinstance(model, NuSVC):  # Those are objectives at each model's own C. The ν problem's is before that scaling.
        found, wanted = map(nu_objective, (model, local))
    assert found == pytest.approx(wanted, rel=1e-6)


def linear_objective(model, X, y, weights):
    if getattr(model, "multi_class", "") != "crammer_singer" or len(model.coef_) > 1:
        return objective(model, X, y, weights)
    # Two hyperplanes ±w/2 have half the norm term of their difference.
    return objective(copy.copy(model).set_params(multi_class="ovr", loss="hinge"), X, y, 2 * weights) / 2


def nu_objective(model):
    beta = model.dual_coef_[0] / np.abs(model.dual_coef_).sum()
    return beta @ rbf_kernel(model.support_vectors_, gamma=model.gamma_) @ beta / 2


def assert_nothing_left(client):
    def left():
        return client.run(lambda dask_worker: len(dask_worker.state.tasks) + len(dask_worker.state.actors))

    deadline = time.monotonic() + 20
    while (any(left().values()) or client.cluster.scheduler.tasks) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not any(left().values())
    assert not client.cluster.scheduler.tasks


def at_round(monkeypatch, number, action):
    """Act just before a round, or with no number while shards are made. The returned list shows whether it came."""
    owner, name = (Placement, "_find_blocks") if number is None else (ShardedRows, "ask")
    method, calls, acted = getattr(owner, name), itertools.count(), []

    def counted(self, given):
        if next(calls) == (number or 0):
            acted.append(True)
            action()
        return method(self, given)

    monkeypatch.setattr(owner, name, counted)
    return acted


CASES = {
    "linear": (LinearSVC(), blob(3000, 5)),
    "linear hinge": (LinearSVC(loss="hinge"), blob(30_000, 5)),
    "linear multiclass": (LinearSVC(loss="hinge", intercept_scaling=1.0), clusters(3000)),
    "L1": (LinearSVC(penalty="l1", C=0.01), blob(3000, 20)),
    "L1 multiclass": (LinearSVC(penalty="l1", intercept_scaling=2.0), clusters(900)),
    "Crammer-Singer": (LinearSVC(multi_class="crammer_singer"), clusters(20_000)),
    "Crammer-Singer binary": (LinearSVC(multi_class="crammer_singer", fit_intercept=False), blob(900, 5)),
    "linear regression": (LinearSVR(epsilon=0.1), (wave(3000)[0] + 100, wave(3000)[1] + 1e4)),
    "kernel": (SVC(), blob(2500)),
    "kernel multiclass": (SVC(C=3), clusters(1500)),
    "kernel regression": (SVR(), wave(1200)),
    "pixels": (SVC(), (np.round(4 * blob(600, 64)[0]), blob(600)[1])),
    "mostly zeros": (SVC(), (np.maximum(blob(2100, 8)[0] - 0.7, 0), blob(2100)[1])),
    "nu": (NuSVC(nu=0.7), blob(700, 5)),
    "linear kernel": (SVC(kernel="linear"), blob(700, 5)),
}


@pytest.mark.parametrize("name", CASES)
def test_the_optimum_is_that_of_one_machine(client, name):
    model, (X, y) = clone(CASES[name][0]).set_params(tol=TOL), by_class(*CASES[name][1])
    clone(model).fit(X, y)  # Compiles once for all three processes.
    assert_same_optimum(model.fit(ragged(X), da.from_array(y, chunks=777)), X, y)
    assert_nothing_left(client)


@pytest.mark.parametrize("name", ["linear", "L1", "Crammer-Singer", "kernel"])
@may_be_degenerate
def test_weights_and_chunks_of_unknown_size(client, name):
    model, (X, y) = clone(CASES[name][0]).set_params(tol=TOL), clusters(900)
    weights, kept = np.where(np.arange(900) < 600, 0.0, np.arange(900) % 3), X[:, 0] > -1
    lazy = ragged(X)
    model.fit(lazy[lazy[:, 0] > -1], y[kept], ragged(weights)[lazy[:, 0] > -1])
    assert_same_optimum(model, X[kept], y[kept], weights[kept])


@pytest.mark.parametrize("classes", [2, 3])
def test_a_joint_problem_starts_from_the_last_fit(client, classes):
    X, y = clusters(900)
    X, y = ragged(X + 10), np.minimum(y, classes - 1)
    model = LinearSVC(multi_class="crammer_singer", class_weight="balanced", warm_start=True)
    best = model.fit(X, y).report_.primal
    with pytest.warns(ConvergenceWarning):
        assert model.set_params(max_time=1e-9).fit(X, y).report_.primal == pytest.approx(best, rel=1e-9)


def test_more_weights_than_an_l1_step_can_move(client):
    X, y = blob(900, 20)
    model = LinearSVC(penalty="l1", tol=TOL)
    steps_on_all = model.fit(ragged(X), y).n_iter_
    with using(Thresholds(factor_columns=8)):
        model.fit(ragged(X), y)
    assert model.n_iter_ > steps_on_all
    assert_same_optimum(model, X, y)


RARE_NOISE = by_class(blob(3000, 3)[0], np.random.default_rng(1).random(3000) < 0.1)
MOSTLY_CONSTANT = by_class(blob(3000, 3)[0], 7.0 + (np.random.default_rng(1).random(3000) < 0.1))


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (LinearSVC(loss="hinge"), RARE_NOISE),
        (LinearSVC(penalty="l1", C=1e-5), RARE_NOISE),
        (LinearSVR(epsilon=100), wave(100)),
        (LinearSVR(), MOSTLY_CONSTANT),
    ],
)
def test_a_degenerate_linear_model_says_so(client, model, data):
    for X in data[0], ragged(data[0]):
        with pytest.warns(widemargin.DegenerateModelWarning):
            assert model.fit(X, data[1]).report_.degenerate


def test_shards_start_from_samples_within_the_budget_of_steps(client):
    X, y = blob(30_000, 5)
    model = LinearSVC(loss="hinge")
    with using(Thresholds(sampled_hessian_work=0)):
        assert model.fit(ragged(X), y).report_.route == ("sample", "newton")
        with pytest.warns(ConvergenceWarning, match="max_iter"):
            assert model.set_params(max_iter=2).fit(ragged(X), y).n_iter_ == 2


@pytest.mark.parametrize("options", [{}, {"penalty": "l1"}], ids=str)
def test_class_weights_and_a_warm_start(client, options):
    X, y = blob(2000, 4)
    y[:600] = 1
    model = LinearSVC(class_weight="balanced", tol=1e-9, warm_start=True, **options)
    local = clone(model).fit(X, y)
    cold = model.fit(ragged(X), ragged(y)).n_iter_
    assert model.fit(ragged(X), ragged(y)).n_iter_ < cold
    np.testing.assert_allclose(model.decision_function(X), local.decision_function(X), atol=1e-4)


def sparse_chunks(X):
    return da.from_array(sparse.csr_matrix(X), chunks=((300, 0, X.shape[0] - 300), -1), asarray=False)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_sparse_chunks_for_a_kernel(client, kernel):
    common, y = blob(2100, 3)
    X = sparse.hstack([common, sparse.random_array((2100, 900), density=0.004, rng=0)], format="csr")
    model = SVC(kernel=kernel, tol=TOL).fit(sparse_chunks(X), y)
    assert sparse.issparse(model.support_vectors_)
    assert_same_optimum(model, X.toarray(), y)
    np.testing.assert_array_equal(model.predict(sparse_chunks(X)).compute(), model.predict(X))


@pytest.mark.parametrize(
    "model",
    [SVC(C=1e8, gamma=0.5), SVC(C=1e4, kernel="poly"), SVC(C=1e4, kernel="linear"), SVR(C=1e5, gamma=0.5)],
    ids=repr,
)
def test_a_factor_of_low_rank_stays_on_the_workers(client, model, monkeypatch):
    X, y = by_class(*blob(1500))
    monkeypatch.delattr(low_rank, "factor")
    assert_certified(model.fit(ragged(X), y), X, y)
    assert model.report_.iterations < 100_000


@pytest.mark.parametrize("C", [30, 1000, 1e4])
def test_unscaled_columns_at_a_large_C(client, C):
    X, y = load_breast_cancer(return_X_y=True)
    assert_same_optimum(LinearSVC(loss="hinge", C=C, tol=TOL).fit(ragged(X), y), X, y)


def test_the_driver_may_hold_fewer_rows_than_move(client, monkeypatch):
    monkeypatch.setattr(ShardedRows, "batch", 300)
    X, y = CASES["kernel"][1]
    assert_same_optimum(SVC(tol=TOL).fit(ragged(X), y), X, y)


def test_persisted_chunks_are_used_where_they_lie_and_left_alone(client):
    def rows_of_a_blob(_, block_info=None):
        return blob(70_000, 50)[0][slice(*block_info[0]["array-location"][0])]

    X, y = blob(70_000, 50)
    weights = np.where(np.arange(70_000) < 21_000, 0.0, np.arange(70_000) % 3)
    chunks = (21_000, 500, 21_000, 21_000, 6500), (50,)
    lazy = da.zeros(X.shape, chunks=chunks).map_blocks(rows_of_a_blob, meta=X[:0]).persist()
    assert_same_optimum(LinearSVC(tol=1e-7).fit(lazy, y, weights), X, y, weights)
    assert_same_optimum(LinearSVC(tol=1e-7, loss="hinge").fit(lazy, y), X, y)
    assert lazy.sum().compute() == pytest.approx(X.sum())
    del lazy
    gc.collect()
    assert_nothing_left(client)


def test_rounds_may_go_through_the_scheduler(client, monkeypatch):
    monkeypatch.setattr(client, "direct_to_workers", False)
    X, y = blob(2500)
    for model in LinearSVC(tol=TOL), SVC(tol=TOL):
        assert_same_optimum(model.fit(ragged(X), y), X, y)


@pytest.mark.parametrize("model", [LinearSVC(), SVC(), LinearSVR(), SVR(), SVCCV(Cs=[1], gammas=[1])], ids=repr)
@may_be_degenerate
def test_score_takes_frames_and_unknown_sizes(client, model):
    X, y = blob(200)
    table = pd.DataFrame(X, columns=["a", "b"]).assign(label=y, weight=np.arange(200) % 3)
    lazy = dd.from_pandas(table, npartitions=4).shuffle("label", shuffle_method="tasks")
    lazy, table = lazy[lazy.a > -1], table[table.a > -1]
    predicted = model.fit(table[["a", "b"]], table.label).predict(table[["a", "b"]])
    metric = accuracy_score if is_classifier(model) else r2_score
    wanted = metric(table.label, predicted, sample_weight=table.weight)
    assert model.score(lazy[["a", "b"]], lazy.label, lazy.weight) == pytest.approx(wanted)


def test_a_sharded_search_scores_probabilities(client):
    X, y = blob(150)
    table = pd.DataFrame(X, columns=["a", "b"])
    model = SVCCV(Cs=[1, 10], gammas=[0.5], cv=2, probability=True, scoring="neg_log_loss", tol=TOL)
    wanted = clone(model).fit(table, y).cv_results_["mean_test_score"]
    model.fit(dd.from_pandas(table, npartitions=3), y)
    np.testing.assert_allclose(model.cv_results_["mean_test_score"], wanted, atol=2e-3)


@pytest.mark.parametrize("options", [{}, {"penalty": "l1"}, {"multi_class": "crammer_singer"}], ids=str)
def test_wide_sparse_chunks(client, options):
    X = sparse.random_array((800, 3100), density=0.01, format="csr", rng=0)
    y = X @ np.cos(np.arange(3100)) > 0
    assert_same_optimum(LinearSVC(tol=1e-7, **options).fit(sparse_chunks(X), y), X, y)


def test_the_other_formulations_and_probabilities(client):
    X, y = blob(600, 3)
    for model, method in [
        (SVC(probability=True, tol=TOL), "predict_proba"),
        (OneClassSVM(nu=0.2, tol=TOL), "decision_function"),
        (BudgetSVC(450, tol=TOL), "decision_function"),
    ]:
        wanted = getattr(clone(model).fit(X, y), method)(X)
        np.testing.assert_allclose(getattr(model.fit(ragged(X), y), method)(ragged(X)).compute(), wanted, atol=5e-3)


@pytest.mark.parametrize("model", [LinearSVC(), SVC()], ids=["linear", "kernel"])
def test_frames_in_and_lazy_predictions_out(client, model):
    X, y = clusters(600)
    table = pd.DataFrame(X, columns=list("abcd")).assign(kind=np.array(["x", "y", "z"])[y])
    lazy = dd.from_pandas(table, npartitions=4)
    shuffled = lazy.shuffle("a", shuffle_method="tasks")
    model.fit(shuffled[list("abcd")], shuffled["kind"])
    features = table[list("abcd")]
    assert list(model.feature_names_in_) == list("abcd")
    assert model.report_.primal == pytest.approx(clone(model).fit(features, table["kind"]).report_.primal, rel=1e-3)
    labels, scores = model.predict(lazy[list("abcd")]), model.decision_function(lazy[list("abcd")])
    wanted = model.predict(features), model.decision_function(features)
    assert isinstance(labels, da.Array)
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(lazy[list("dcba")])
    model.fit(features, y[::-1])
    np.testing.assert_array_equal(labels.compute(), wanted[0])
    np.testing.assert_allclose(scores.compute(), wanted[1], atol=1e-9)


def test_prediction_computes_nothing_until_asked(client):
    def fail():
        raise KeyError("computed")

    scores = LinearSVR().fit(*wave(50)).predict(da.from_delayed(dask.delayed(fail)(), (9, 3), float))
    assert scores.shape == (9,)
    with pytest.raises(KeyError, match="computed"):
        scores.compute()


def test_no_linear_message_grows_with_the_rows(client, caplog):
    with caplog.at_level("INFO", "widemargin.cluster"):
        LinearSVC().fit(*map(ragged, blob(50_000, 5)))
    (traffic,) = (record.args for record in caplog.records if record.name == "widemargin.cluster")
    assert traffic["rounds"] < 50
    assert traffic["sent"] + traffic["received"] < 50_000


@pytest.mark.parametrize("model", [LinearSVC(), SVC()], ids=["linear", "kernel"])
def test_bad_input_is_named(client, model):
    X, y = blob(100)
    for rows, labels, message in [
        (np.where(X > 2, np.nan, X), y, "NaN"),
        (X, y[:-1], "inconsistent numbers of samples"),
        (X, 0 * y, "1 class"),
        (X, X[:, 0], "continuous"),
        (X[:, 0], y, "2D"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(ragged(rows), ragged(labels))
    with pytest.raises(ValueError, match="zero or negative weights"):
        model.fit(ragged(X), y, ragged(np.zeros(100)))
    assert not hasattr(model, "classes_")
    assert_nothing_left(client)


def test_what_cannot_be_sharded_is_refused(client):
    X, y = blob(100)
    with pytest.raises(ValueError, match="built-in kernels"):
        SVC(kernel="precomputed").fit(ragged(X @ X.T), y)


@pytest.mark.parametrize(("search", "data"), [(SVCCV, blob(200)), (SVRCV, wave(200))], ids=["SVCCV", "SVRCV"])
def test_a_search_spreads_its_gammas(client, search, data, monkeypatch):
    model = search(Cs=[1, 10], gammas=[0.1, 0.5, 2], cv=3)
    wanted = clone(model).fit(*data).cv_results_["mean_test_score"]
    np.testing.assert_allclose(model.fit(*map(ragged, data)).cv_results_["mean_test_score"], wanted, atol=1e-6)
    monkeypatch.delattr(CrossValidation, "_score_fold")  # The driver now cannot score anything itself.
    with joblib.parallel_config(backend="dask"):
        np.testing.assert_allclose(model.fit(*data).cv_results_["mean_test_score"], wanted, atol=1e-9)
    gc.collect()
    assert_nothing_left(client)


@pytest.mark.parametrize("chunked", [ragged, sparse_chunks])
def test_a_search_takes_its_scale_from_all_the_shards(client, chunked):
    X, y = by_class(*blob(400, 3))
    X = X * [1, 2, 3] + 5 * y[:, None]
    found = SVCCV(Cs=[1], gammas=1, cv=2).fit(chunked(X), y)
    assert found.gamma_ == pytest.approx(1 / X.var(axis=0).sum(), rel=5e-3)


def test_the_example_saves_a_model(client, tmp_path, monkeypatch):
    X, y = blob(300)
    table = pd.DataFrame(X, columns=["a", "b"])
    dd.from_pandas(table.assign(label=y), npartitions=3).to_parquet(tmp_path / "parts")
    options = ["--target", "label", "--address", client.scheduler.address, "-o", str(tmp_path / "model.wm")]
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "parts"), *options])
    runpy.run_path(str(ROOT / "examples" / "cluster" / "parquet_to_model.py"), run_name="__main__")
    np.testing.assert_allclose(widemargin.load(tmp_path / "model.wm").coef_, LinearSVC().fit(table, y).coef_)


def test_the_manual_runs(client, monkeypatch):
    monkeypatch.setattr("dask.distributed.Client", lambda *given, **options: client)
    names = {}
    for block in code_blocks(ROOT / "docs" / "cluster.md"):
        if block.info == "python":
            exec(block.content, names)
    assert names["model"].report_.status == "converged"
    names.clear()
    gc.collect()


@pytest.mark.parametrize(("name", "number"), [("linear", None), ("linear hinge", 12), ("kernel multiclass", 8)])
def test_ctrl_c_leaves_nothing_on_the_workers(client, monkeypatch, name, number):
    model, (X, y) = clone(CASES[name][0]), CASES[name][1]
    at_round(monkeypatch, number, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        model.fit(ragged(X), y)
    assert not hasattr(model, "classes_")
    assert_nothing_left(client)


@pytest.mark.parametrize(
    ("name", "number"), [("linear", None), ("linear hinge", 20), ("L1", 12), ("Crammer-Singer", 30), ("kernel", 12)]
)
def test_a_killed_worker_costs_only_time(client, monkeypatch, name, number):
    model, (X, y) = clone(CASES[name][0]).set_params(tol=TOL), CASES[name][1]
    client.wait_for_workers(2, timeout=120)
    youngest = max(
        (psutil.Process(nanny.pid) for nanny in client.cluster.workers.values()), key=psutil.Process.create_time
    )
    killed = at_round(monkeypatch, number, youngest.kill)
    assert_same_optimum(model.fit(ragged(X), ragged(y)), X, y)
    assert killed
    client.wait_for_workers(2, timeout=120)
    assert_nothing_left(client)


def test_local_fits_never_import_dask():
    code = "import sys; from widemargin import SVCCV, LinearSVC, LinearSVR; assert 'dask' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT / "src")
