import numpy as np
import pandas as pd
import pytest

from widemargin.tables.examples import gather
from widemargin.tables.frames import from_frame
from widemargin.tables.schema import Choices, UnseenValues

N = 60
rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "row": np.arange(N)[::-1] + 892,
        "CustomerId": rng.permutation(N) * 17,
        "paid": rng.permutation(N) * 17,
        "code": [f"A{row}" for row in range(N)],
        "remark": [f"said {row} things" for row in range(N)],
        "day": pd.date_range("1970-01-02", periods=N),
        "sex": ["male", "female"] * (N // 2),
        "children": ["0", "1", "3+"] * (N // 3),
        "share": [f"{row}%" for row in rng.permutation(N)],
        "nothing": np.nan,
        "same": 1.0,
        "y": ["no", "yes", "None"] * (N // 3),
    }
)


def gathered(frame=FRAME, task=None, **choices):
    return gather(from_frame(frame, ()), "y", task, Choices(**choices))


def kinds(examples):
    return {column.name: column.reason or column.kind for column in examples.schema.columns}


def test_column_types():
    assert kinds(gathered()) == {
        "row": "row number",
        "CustomerId": "identifier",
        "paid": "number",
        "code": "identifier",
        "remark": "free text",
        "day": "dates",
        "sex": "category",
        "children": "category",
        "share": "number",
        "nothing": "blank",
        "same": "one value",
        "y": "target",
    }
    assert gathered().target.classes.values == ["no", "None", "yes"]


def test_options_override_the_types():
    examples = gathered(drop=["Sex,share", "children"], keep=["day", "1"], categorical=["paid"])
    assert [(column.name, column.kind) for column in examples.schema.used] == [
        ("row", "number"),
        ("paid", "category"),
        ("day", "date"),
    ]
    assert examples.values[:, 2].tolist() == list(range(1, N + 1))


def test_a_later_table_is_read_by_the_stored_types():
    later = pd.DataFrame(
        {"SHARE": [None, None], "children": [1.0, 0.0], "sex": [" Male", "other"], "Paid ": ["7", "?"]}
    )
    unseen = UnseenValues()
    values = gathered().schema.read(from_frame(later, ()), unseen)
    np.testing.assert_array_equal(values, [[7, 1, 1, np.nan], [np.nan, -2, 0, np.nan]])
    with pytest.warns(UserWarning, match="training") as notes:
        unseen.warn()
    assert "'paid' had no blanks in training, and is blank in 1 of 2 rows" in str(notes[0].message)
    assert "'sex' has 1 row with a category that training never saw: 'other'" in str(notes[-1].message)
    with pytest.raises(ValueError, match="lacks the column 'sex'"):
        gathered().schema.read(from_frame(later.drop(columns="sex"), ()), unseen)


def test_a_stray_word_among_numbers_is_an_error_until_it_is_named():
    frame = FRAME.assign(paid=["unknown", "-999", *map(str, range(2, N))])
    with pytest.raises(ValueError, match=r"row 0, column 'paid': 'unknown' is not a number.*--missing"):
        gathered(frame)
    np.testing.assert_array_equal(gathered(frame, missing=["unknown", "-999"]).values[:3, 0], [np.nan, np.nan, 2])


@pytest.mark.parametrize(
    ("y", "task"),
    [
        ([0.5, 1.5] * 150, "classification"),
        ([3, 4, 8] * 100, "classification"),
        (list(range(30)) * 10, "classification"),
        (rng.poisson(50, 300), "regression"),
        ([0.5, 1.5, 2.5] * 100, "regression"),
    ],
)
def test_the_task_follows_the_target(y, task):
    assert gathered(pd.DataFrame({"x": rng.normal(size=300), "y": y})).target.task == task


def test_labels_keep_their_commonest_spelling():
    frame = pd.DataFrame({"x": rng.normal(size=6), "y": ["+1", "1.0", "+1", "-1", "-1", ""]})
    with pytest.warns(UserWarning, match="Left out 1 row with no target"):
        examples = gathered(frame)
    assert (examples.target.classes.values, examples.truth.tolist()) == (["-1", "+1"], [1, 1, 1, 0, 0])


def test_case_is_ignored_unless_it_carries_meaning():
    genes = pd.DataFrame({"x": rng.normal(size=8), "y": ["AA", "Aa", "bb", "bb"] * 2})
    with pytest.warns(UserWarning, match="'AA', 'Aa' count as one value"):
        assert len(gathered(genes).target.classes) == 2
    assert len(gathered(genes, match_case=True).target.classes) == 3
    assert len(gathered(pd.DataFrame({"x": rng.normal(size=20), "y": list("abcdeABCDE" * 2)})).target.classes) == 10


def test_limits():
    frame = pd.DataFrame({"x": [f"c{row}" for row in range(50_001)], "y": np.arange(50_001) % 1001})
    with pytest.raises(ValueError, match="the limit is 1,000 classes"):
        gathered(frame, "classification")
    with pytest.raises(ValueError, match="50,001 categories, and the limit is 50,000"):
        gathered(frame, "regression", keep=["x"])
