"""Values and labels keep their types, from Excel, Parquet and data frames."""

import datetime
import io
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

import widemargin

N = 60
X = np.linspace(-3, 3, N).round(3)
FIXED = "--target y --C 10 --gamma 1 -o model.wm"


def predictions(run, data, *options):
    return pd.read_csv(io.StringIO(run("predict model.wm", data, *options).out))


def test_typed_numbers_ignore_the_decimal_mark(run):
    frame = pd.DataFrame({"x": X, "y": np.where(X > 1, "a", "b")})
    frame.assign(x=[np.nan, *X[1:]]).to_csv("plain.csv", index=False)
    frame.assign(x=["NA", "-2,898", *X[2:]]).to_excel("mixed.xlsx", index=False)
    frame.assign(x=[None, *(Decimal(f"{x:.3f}") for x in X[1:])]).to_parquet("decimal.parquet")
    run(f"train plain.csv {FIXED}")
    expected = predictions(run, "plain.csv", "--scores")
    for data in "mixed.xlsx", "decimal.parquet":
        pd.testing.assert_frame_equal(predictions(run, data, "--scores", "--decimal", ","), expected)
    run(f"train mixed.xlsx --decimal , {FIXED}")
    pd.testing.assert_frame_equal(predictions(run, "plain.csv", "--scores"), expected)


@pytest.mark.parametrize(("start", "options"), [(pd.Timedelta(hours=5), ""), (pd.Timestamp("2024-01-02"), "--keep x")])
def test_durations_and_dates_mean_the_same_in_any_unit(run, start, options):
    frame = pd.DataFrame({"x": start + pd.to_timedelta(np.arange(N), "min"), "y": np.where(X > 1, "a", "b")})
    units = {unit: frame.assign(x=frame.x.dt.as_unit(unit)) for unit in ("ns", "us", "s")}
    for unit, rows in units.items():
        rows.to_parquet(f"{unit}.parquet")
    frame.to_csv("text.csv", index=False)
    book = openpyxl.Workbook()
    for row in [list(frame), *frame.to_numpy().tolist()]:
        book.active.append(row)
    book.save("sheet.xlsx")
    run(f"train ns.parquet {FIXED} {options}")
    expected = predictions(run, "ns.parquet", "--scores")
    assert np.mean(expected.prediction == frame.y) > 0.95
    for data in "us.parquet", "s.parquet", "text.csv", "sheet.xlsx":
        pd.testing.assert_frame_equal(predictions(run, data, "--scores"), expected)
    for rows in *units.values(), pl.from_pandas(units["us"]):
        np.testing.assert_allclose(widemargin.load("model.wm").decision_function(rows), expected.score)


def test_a_duration_is_never_mistaken_for_a_bare_number(run):
    numbers = pd.DataFrame({"x": np.arange(N) ** 2, "y": X > 1})
    numbers.to_parquet("numbers.parquet")
    numbers.assign(x=pd.to_timedelta(numbers.x, "s")).to_parquet("durations.parquet")
    run(f"train numbers.parquet {FIXED}")
    assert "'0 days 00:00:00' is not a number" in run("predict model.wm durations.parquet", status=1).err
    run(f"train durations.parquet {FIXED}")
    assert "'0' is not a duration" in run("predict model.wm numbers.parquet", status=1).err


def test_a_duration_is_predicted_as_one(run):
    frame = pd.DataFrame({"x": X, "y": pd.to_timedelta(60 + 10 * X, "min")})
    frame.to_parquet("data.parquet")
    run(f"train data.parquet {FIXED}")
    run("predict model.wm data.parquet -o out.parquet")
    for predicted in (
        widemargin.load("model.wm").predict(frame),
        pd.read_parquet("out.parquet").prediction,
        pd.to_timedelta(predictions(run, "data.parquet").prediction),
    ):
        assert abs(predicted - frame.y).max() < pd.Timedelta(minutes=3)


def test_booleans_and_their_numbers_are_interchangeable(run):
    flags = pd.get_dummies(pd.Series(["a", "b", "c"] * 20))
    frames = {"flags": flags.assign(y=flags.a), "numbers": flags.astype(int).assign(y=flags.a)}
    for name, frame in frames.items():
        frame.to_parquet(f"{name}.parquet")
        frame.to_csv(f"{name}.csv", index=False)
    frames["flags"].to_excel("flags.xlsx", index=False)
    for trained_on in None, "flags.parquet", "numbers.csv":
        if trained_on:
            run(f"train {trained_on} {FIXED}")
        else:
            widemargin.save(widemargin.SVC().fit(flags, flags.a), "model.wm")
        for data in "flags.parquet", "flags.csv", "flags.xlsx", "numbers.parquet":
            assert run("evaluate model.wm --target y --json", data).json()["score"] == 1


@pytest.mark.parametrize(
    "labels",
    [
        [False, True],
        ["1", "2"],
        [2**60, 2**60 + 1],
        [1.0, 2.0],
        [Decimal("0.10"), Decimal("0.20")],
        [datetime.date(2024, 1, 2), datetime.date(2024, 1, 3)],
        [pd.Timestamp("2024-01-02 10:00"), pd.Timestamp("2024-01-03")],
    ],
    ids=lambda labels: type(labels[0]).__name__,
)
def test_labels_come_back_in_their_own_type(run, labels):
    frame = pd.DataFrame({"x": np.sign(X) + X, "y": [labels[int(x > 0)] for x in X]})
    frame.to_parquet("data.parquet")
    run(f"train data.parquet {FIXED}")
    run("predict model.wm data.parquet -o out.parquet")
    for predicted in widemargin.load("model.wm").predict(frame), pd.read_parquet("out.parquet").prediction:
        found = pd.Series(predicted).tolist()
        assert (found, type(found[0])) == (frame.y.tolist(), type(labels[0]))


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["01234", "98765"], ["01234", "98765"]),
        (["3.10", "3.2"], ["3.10", "3.2"]),
        (["-1", "+1"], [-1, 1]),
        (["0.5", "1.0"], [0.5, 1.0]),
        (["0.000e+00", "1.000e+00"], [0.0, 1.0]),
    ],
)
def test_labels_from_text_keep_their_spelling(run, written, meant):
    Path("data.csv").write_text("x,y\n" + "".join(f"{x},{written[int(x > 0)]}\n" for x in X))
    run(f"train data.csv {FIXED}")
    assert widemargin.load("model.wm").predict({"x": [-2, 2]}).tolist() == meant
    assert list(dict.fromkeys(run("predict model.wm data.csv").out.split()[1:])) == written


def test_whole_labels_from_a_workbook_are_integers(run):
    pd.DataFrame({"x": X, "y": 1 + (X > 0)}).to_excel("data.xlsx", index=False)
    run(f"train data.xlsx {FIXED}")
    assert repr(widemargin.load("model.wm").predict({"x": [-2, 2]})) == "array([1, 2])"


def typed_table():
    steps = np.arange(N)
    return pd.DataFrame(
        {
            "wait": pd.to_timedelta(steps * 7 % 11, "h").as_unit("us"),
            "share": [Decimal(f"1.{step:03}") for step in steps],
            "code": np.array(["3.1", "3.10", "x"])[steps % 3],
            "weight": [f"{step % 4} kg" for step in steps],
            "y": steps % 2 == 0,
        }
    )


def test_a_model_of_format_1_reads_its_training_file_as_it_did(run):
    """It learnt durations as microseconds, 1.001 as 1001, 3.10 as 3.1, and the weights as categories."""
    typed_table().to_parquet("data.parquet")
    model = Path(__file__).parents[2] / "io" / "saved" / "typed-table-format-1.wm"
    found = pd.read_csv(io.StringIO(run("predict --scores --decimal ,", model, "data.parquet").out))
    np.testing.assert_allclose(found.score[:4], [0.96106, -1.0108308, 1.0, -0.9570289], atol=1e-6)


def test_a_frame_may_hold_columns_of_any_other_type(run):
    frame = pd.DataFrame({"x": X, "y": X > 0})
    frame.to_parquet("data.parquet")
    run(f"train data.parquet {FIXED}")
    odd = frame.iloc[[0, -1]].assign(huge=[10**30, 1], band=pd.cut([1, 2], 2), lists=[[1], [2]], mixed=[1.5, "a"])
    assert widemargin.load("model.wm").predict(odd).tolist() == [False, True]


def test_a_hidden_sheet_is_passed_over(run):
    with pd.ExcelWriter("book.xlsx", engine="openpyxl") as book:
        pd.DataFrame({"key": range(500), "value": 1}).to_excel(book, sheet_name="Lookup", index=False)
        pd.DataFrame({"x": X, "y": X > 0}).to_excel(book, sheet_name="Data", index=False)
        book.sheets["Lookup"].sheet_state = "hidden"
    assert run(f"train book.xlsx {FIXED} --json").json()["rows"] == N
    assert "Its columns are 'key', 'value'" in run(f"train book.xlsx {FIXED} --sheet lookup", status=1).err


def test_arff_declares_its_categories(run):
    header = "@relation r\n@attribute x real\n@attribute code {1,2,3}\n@attribute y {0.5,1.5,2.5}\n@data\n"
    Path("data.arff").write_text(header + "".join(f"{x},{at % 3 + 1},{at // 20}.5\n" for at, x in enumerate(X)))
    facts = run("train data.arff --target y --no-tune --json").json()
    assert [column["type"] for column in facts["columns"]] == ["number", "category", "target"]
    assert (facts["classes"], facts["file"]) == (["0.5", "1.5", "2.5"], "data.wm")
