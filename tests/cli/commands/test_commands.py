import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.datasets import dump_svmlight_file, load_iris
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import widemargin
from widemargin.io import files
from widemargin.tables.fitting import stages
from widemargin.tables.folds import make_folds

FIXED = "--C 2 --gamma 0.3"


@pytest.fixture
def people(run):
    rng, n = np.random.default_rng(0), 150
    frame = pd.DataFrame(
        {
            "name": [f"Person {row}" for row in range(n)],
            "income": rng.normal(50_000, 9_000, n).round(),
            "age": rng.normal(40, 9, n).round(1),
            "sex": rng.choice(["male", "female"], n),
        }
    )
    signal = (frame.income - 50_000) / 9_000 + (frame.sex == "male") + rng.normal(0, 0.3, n)
    frame["buys"] = np.where(signal > 0.5, "Yes", "No")
    frame.to_csv("people.csv", index=False)
    frame.drop(columns="buys").assign(spent=1000 * signal + 7000).to_csv("spending.csv", index=False)
    return frame


def table(outcome):
    return pd.read_csv(io.StringIO(outcome.out))


def test_from_a_file_to_predictions(run, people):
    trained = run("train people.csv --target buys --test people.csv --json")
    facts = trained.json()
    assert (facts["task"], facts["metric"], facts["report"]["status"]) == ("classification", "accuracy", "converged")
    assert facts["cv_score"] > 0.85 > facts["cv"]["baseline"]
    assert "Left out (free text; --keep uses it): 'name'" in trained.err
    run("predict people.wm people.csv -o out.csv")
    accuracy = np.mean(pd.read_csv("out.csv").prediction == people.buys)
    assert run("evaluate people.wm people.csv --json").json()["score"] == accuracy == facts["test_score"]
    inspected = run("inspect people.wm --json").json()
    assert (inspected["cv"], inspected["report"]["seconds"]) == (facts["cv"], None)
    for line in "constant guess", "recall of Yes", "margin", "support vectors", "duality gap", "'female', 'male'":
        assert line in run("inspect people.wm").out


def test_the_model_and_its_score_are_those_of_a_pipeline_fitted_in_each_fold(run, people):
    facts = run(f"train people.csv --target buys {FIXED} --json").json()
    prepare = make_column_transformer((StandardScaler(), ["income", "age"]), (OneHotEncoder(), ["sex"]))
    pipeline = make_pipeline(prepare, SVC(C=2, gamma=0.3, tol=1e-9))
    folds = make_folds(np.arange(len(people)), (people.buys == "Yes").to_numpy(int), seed=1)
    assert facts["cv_score"] == np.mean(cross_val_predict(pipeline, people, people.buys, cv=folds) == people.buys)
    expected = pipeline.fit(people, people.buys).decision_function(people)
    np.testing.assert_allclose(table(run("predict people.wm people.csv --scores")).score, expected, atol=1e-4)
    model = widemargin.load("people.wm")
    np.testing.assert_allclose(model.decision_function(pl.from_pandas(people)), expected, atol=1e-4)
    assert model.predict(people).tolist() == pipeline.predict(people).tolist()
    assert model.get_feature_names_out() == ["income", "age", "sex = female", "sex = male"]


def test_repeated_rows_with_random_labels_score_at_chance(run):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(150, 4)), columns=list("abcd")).assign(y=rng.integers(2, size=150))
    pd.concat([frame] * 3).to_csv("data.csv", index=False)
    facts = run("train data.csv --target y --C 100 --gamma 5 --test data.csv --json").json()
    assert facts["cv_score"] < 0.62
    assert facts["test_score"] == 1


def test_a_large_file_is_tuned_and_scored_on_samples_and_fitted_whole(run, people, monkeypatch):
    monkeypatch.setattr(stages, "TUNING_ROWS", 50)
    monkeypatch.setattr(stages, "SCORING_ROWS", 110)
    trained = run("train people.csv --target buys --json")
    assert "Tuning on a sample of 50 rows.\nRefining gamma on a sample of 110 rows." in trained.err
    assert (trained.json()["rows"], trained.json()["cv"]["rows"]) == (150, 110)
    assert trained.json()["cv_score"] > 0.8


@pytest.mark.parametrize(
    ("options", "degree", "coef0"),
    [("poly", 3, 1), ("poly --degree 2 --coef0 0.5", 2, 0.5), ("sigmoid --coef0 -1", 3, -1)],
)
def test_a_kernel_takes_its_own_parameters(run, people, options, degree, coef0):
    run(f"train people.csv --target buys --C 1 --gamma 0.1 --kernel {options}")
    fitted = widemargin.load("people.wm").estimator.kernel_params_
    assert (fitted["degree"], fitted["coef0"]) == (degree, coef0)


def test_running_out_of_time_leaves_a_model_and_says_so(run):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(3000, 3)), columns=list("abc")).assign(y=rng.integers(2, size=3000))
    frame.to_csv("noise.csv", index=False)
    trained = run("train noise.csv --target y --C 1e5 --gamma 1 --max-time 0.001 --json")
    assert (trained.json()["report"]["status"], trained.json()["cv_score"]) == ("max_time", None)
    assert "--max-time ran out during the fit" in trained.err
    assert len(table(run("predict noise.wm noise.csv"))) == 3000


def test_a_class_of_one_row_is_noted_and_trains(run, people):
    people.assign(buys=["Maybe", *people.buys[1:]]).to_csv("people.csv", index=False)
    trained = run("train people.csv --target buys --probability --json")
    assert "Only one row has the class 'Maybe' (see line 2)" in trained.err
    assert trained.json()["cv_score"] > 0.8


def test_regression_is_in_the_targets_units(run, people):
    facts = run("train spending.csv --target spent --epsilon 50 --json").json()
    assert (facts["task"], facts["metric"]) == ("regression", "rmse")
    assert facts["parameters"]["epsilon"] == pytest.approx(50)
    assert 250 < facts["cv_score"] < 400
    errors = table(run("predict spending.wm spending.csv")).prediction - pd.read_csv("spending.csv").spent
    assert run("evaluate spending.wm spending.csv --json").json()["score"] == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_later_files_may_be_reordered_respelled_and_long(run, people, monkeypatch):
    run(f"train people.csv --target buys {FIXED} --probability")
    expected = run("predict people.wm people.csv --proba --scores")
    assert list(table(expected)) == ["prediction", "probability_No", "probability_Yes", "score"]
    assert table(expected).probability_Yes.corr(table(expected).score) > 0.9
    later = people[["sex", "age", "income"]].assign(sex=people.sex.str.title(), extra=1).rename(columns=str.upper)
    later.to_csv("later.csv", index=False, sep=";", decimal=",")
    people.drop(columns="buys").to_csv("bare.csv", index=False, header=False)
    monkeypatch.setattr(files, "_BLOCK_BYTES", 500)
    for words in "later.csv", "bare.csv --header-line 0":
        pd.testing.assert_frame_equal(table(run(f"predict people.wm {words} --proba --scores")), table(expected))
    people.assign(age="", sex=["other", "male"] * 75).to_csv("odd.csv", index=False)
    odd = run("predict people.wm odd.csv")
    assert len(table(odd)) == 150
    assert "'sex' has 75 rows with a category that training never saw" in odd.err


def test_a_late_fault_leaves_earlier_files_as_they_were(run, people, monkeypatch):
    run(f"train people.csv --target buys {FIXED}")
    run("predict people.wm people.csv -o out.csv")
    Path("bad.csv").write_text(Path("people.csv").read_text() + "Last,lots,30,male,No\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    monkeypatch.setattr(files, "_BLOCK_BYTES", 500)
    for command in (
        "predict people.wm bad.csv -o out.csv",
        "predict people.wm bad.csv",
        "train bad.csv --target buys -o people.wm",
    ):
        failed = run(command, status=1)
        assert "error: bad.csv, line 152, column 'income': 'lots' is not a number" in failed.err
        assert failed.out == ""
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train people.csv", "with --target. Its columns are 'name', 'income'"),
        ("train absent.csv --target buys", "absent.csv: No such file"),
        ("train people.csv --target buys -o people.csv", "one of the inputs"),
        ("train people.csv --target name", "150 different values in 150 rows"),
        ("train people.csv --target buys --task regression", "line 2, column 'buys'"),
        ("train people.csv --target buys --class-weight Maybe=2", "the classes are 'No', 'Yes'"),
        ("train people.csv --target buys --hard-margin", "separates the classes: the rows on lines"),
        ("train people.csv --target buys --hard-margin --C 1", "Give one of them"),
        ("train people.csv --target buys --test spending.csv", "spending.csv has no column 'buys'"),
        ("train spending.csv --target spent --probability", "--probability is for classification"),
        ("train people.csv --target buys --degree 2", "--degree is for --kernel poly"),
        ("train people.csv --target buys --kernel sigmoid --degree 3", "--degree is for --kernel poly"),
        ("train people.csv --target buys --kernel rbf --coef0 0", "--coef0 is for --kernel poly or sigmoid"),
        ("predict people.csv people.csv", "not a widemargin model file"),
    ],
)
def test_errors_name_their_cause(run, people, command, message):
    assert message in run(command, status=1).err
    assert not list(Path().glob("*.wm"))


def test_hard_margin_budget_weights_and_one_class(run, people):
    Path("line.csv").write_text("x,y\n0,a\n1,a\n3,b\n4,b\n")
    assert run("train line.csv --target y --hard-margin --no-scale --json").json()["margin"] == pytest.approx(1)
    run("train people.csv --target buys --budget 60")
    margins = table(run("predict people.wm people.csv --scores")).score * np.where(people.buys == "Yes", 1, -1)
    assert np.maximum(0, 1 - margins).sum() == pytest.approx(60, rel=1e-2)
    plain = run(f"train people.csv --target buys {FIXED} --json").json()["cv"]["recall"]
    weighted = run(f"train people.csv --target buys {FIXED} --class-weight yes=30 --json").json()["cv"]["recall"]
    assert weighted["Yes"] > plain["Yes"]
    assert weighted["No"] < plain["No"]
    run("train people.csv --one-class --nu 0.2 --drop buys")
    assert 0.05 < np.mean(table(run("predict people.wm people.csv")).prediction == -1) <= 0.2


def test_sparse_files_stay_sparse(run):
    X, y = load_iris(return_X_y=True)
    wide = sparse.csr_matrix((X.ravel(), np.tile([0, 5, 70_000, 2 * 10**9], 150), np.arange(0, 601, 4)))
    dump_svmlight_file(wide, y, "iris.svm", zero_based=False)
    assert run(f"train iris.svm {FIXED} --json").json()["cv_score"] > 0.9
    predicted = table(run("predict iris.wm iris.svm")).prediction
    model = widemargin.load("iris.wm")
    assert sparse.issparse(model.transform(wide))
    assert model.predict(wide).tolist() == predicted.tolist()


def test_an_estimator_saved_from_python_reads_files_too(run):
    X, y = load_iris(return_X_y=True, as_frame=True)
    model = widemargin.SVC().fit(X, y.map({0: "=A1", 1: "b", 2: "c"}))
    widemargin.save(model, "model.wm")
    X.iloc[:, ::-1].to_csv("iris.csv", index=False)
    dump_svmlight_file(X, y, "iris.svm", zero_based=False)
    for data in "iris.csv", "iris.svm":
        predicted = table(run("predict model.wm", data)).prediction
        assert predicted.tolist() == [label.replace("=", "'=") for label in model.predict(X)]


def test_an_estimator_wider_than_any_table_reads_libsvm_files(run):
    X, y = sparse.eye_array(4, 200_000, k=150_000, format="csr"), [0, 1, 0, 1]
    widemargin.save(widemargin.LinearSVC().fit(X, y), "model.wm")
    dump_svmlight_file(X, y, "rows.svm", zero_based=False)
    assert run("inspect model.wm --json").json()["columns"] is None
    assert table(run("predict model.wm rows.svm")).prediction.astype(int).tolist() == y


def test_a_precomputed_kernel_needs_a_table(run):
    widemargin.save(widemargin.SVC(kernel="precomputed").fit(np.eye(2), [0, 1]), "model.wm")
    Path("rows.svm").write_text("0 1:1\n")
    assert "precomputed kernel" in run("predict model.wm rows.svm", status=1).err


def test_terminal_codes_in_a_file_are_shown_and_not_sent(run):
    Path("data.csv").write_text("x,y\n" + "0,\x1b[2Ja\n1,b\n2,b\n3,\x1b[2Ja\n")
    outcome = run(f"train data.csv --target y {FIXED}")
    assert "\x1b" not in outcome.out + outcome.err
    assert "recall of \\x1b[2Ja" in outcome.out


def test_help_imports_nothing_heavy():
    environment = os.environ | {"PYTHONPATH": str(Path(widemargin.__file__).parents[1])}
    command = [sys.executable, "-X", "importtime", "-m", "widemargin", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=environment)
    assert "svm-train" in done.stdout
    assert not {line.split("|")[-1].strip() for line in done.stderr.splitlines()} & {"numpy", "pandas", "sklearn"}


@pytest.mark.parametrize(
    ("words", "low", "high"),
    [
        ("titanic.csv --target survived", 0.81, 1),
        ("penguins.csv --target species", 0.98, 1),
        ("winequality-red.csv --target quality --task regression", 0, 0.66),
    ],
)
def test_real_tables(run, raw, words, low, high):
    name, *options = words.split()
    assert low <= run("train --json", raw / name, *options).json()["cv_score"] <= high
