"""Guesses that could ruin a model: an index or a measurement, classes or amounts, a blank or a class."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

from widemargin.io.data import Dialect, read_table
from widemargin.io.tabular.header import Expected
from widemargin.tables.examples import gather
from widemargin.tables.frames import from_frame
from widemargin.tables.schema import Choices, UnseenValues

N = 360


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def gathered(tmp_path):
    """From a CSV file, with `y` as the target."""

    def gathered(frame, task=None, written=None, **choices):
        frame.to_csv(path := tmp_path / "data.csv", **(written or {"index": False}))
        target = "y" if (written or {}).get("header", True) else str(frame.shape[1] + 1)
        return gather(read_table(path, Dialect(), Expected([target])), target, task, Choices(**choices))

    return gathered


def used(examples):
    return [column.name for column in examples.schema.used]


@pytest.fixture
def by_class(rng):
    return pd.DataFrame({"a": rng.normal(size=N), "y": np.repeat(["no", "yes"], N // 2)})


INDEXED = {
    "sampled": lambda frame: (frame.sample(frac=0.5, random_state=0), {}),
    "with replacement": lambda frame: (frame.sample(frac=3, replace=True, random_state=0), {}),
    "a few rows": lambda frame: (frame.iloc[[0, 7, 200, 301]], {}),
    "saved twice": lambda frame: (frame[frame.a > 0].reset_index(names="Unnamed: 0"), {}),
    "two levels": lambda frame: (frame.set_index([frame.index // 3, frame.index * 7]), {}),
    "R's write.table": lambda frame: (frame[frame.a > 0], {"index_label": False, "sep": " "}),
    "R's read.csv": lambda frame: (frame[frame.a > 0], {"index_label": "X"}),
    "readr": lambda frame: (frame[frame.a > 0], {"index_label": "...1"}),
    "numbered": lambda frame: (frame, {"index_label": "S.No."}),
}


@pytest.mark.parametrize("way", INDEXED)
def test_a_saved_index_is_left_out(gathered, by_class, way):
    frame, written = INDEXED[way](by_class)
    assert used(gathered(frame, written={"index": True} | written)) == ["a"]


@pytest.mark.parametrize("name", ["day", "DayOfYear", "jour"])
def test_a_counter_that_a_seasonal_target_follows_is_used(gathered, rng, name):
    days = np.arange(1, N + 1)
    frame = pd.DataFrame({name: days, "a": rng.normal(size=N), "y": np.sin(days / 58) + rng.normal(0, 0.3, N)})
    assert used(gathered(frame.sample(frac=1, random_state=0))) == [name, "a"]
    assert used(gathered(frame.rename(columns={name: "day"}).assign(y=frame.y > 0))) == ["day", "a"]


def test_a_counter_of_unknown_meaning_needs_an_answer_only_if_it_matters(gathered, by_class):
    frame = by_class.reset_index(names="specimen")
    for rows in frame, frame[frame.a > 0], frame.assign(y=np.sort(frame.a)):
        with pytest.raises(ValueError, match=r"--drop 'specimen'.*--keep 'specimen'"):
            gathered(rows)
    with pytest.raises(ValueError, match="--drop 'X'"):
        gathered(by_class.assign(X=97 * by_class.index))
    with pytest.raises(ValueError, match="--drop 'column 1'"):
        gathered(by_class[by_class.a > 0], written={"header": False})
    assert used(gathered(frame, drop=["specimen"])) == used(gathered(frame.assign(y=frame.a > 0))) == ["a"]
    assert used(gathered(frame, keep=["specimen"])) == ["specimen", "a"]


@pytest.mark.parametrize(
    "spell",
    [
        lambda x: f"({-x:,.2f})" if x < 0 else f"{x:,.2f}",
        lambda x: f"(${-x:,.2f})" if x < 0 else f"${x:,.2f}",
        lambda x: f"({-x:.2f}) €".replace(".", ",") if x < 0 else f"{x:.2f} €".replace(".", ","),
        lambda x: f"{-x}-" if x < 0 else f"{x}",
        lambda x: f"{x} CC",
        lambda x: f"{x:,.2f}kg",
        lambda x: f"{x}\xa0m²",
        lambda x: f"{x} km/h",
        lambda x: f"{x} °C",
    ],
)
def test_dressed_numbers_are_numbers(gathered, rng, spell):
    numbers = rng.normal(0, 2000, N).round(2)
    examples = gathered(pd.DataFrame({"a": map(spell, numbers), "y": map(spell, numbers[::-1])}))
    assert (examples.values[:, 0].tolist(), examples.truth.tolist()) == (numbers.tolist(), numbers[::-1].tolist())


def test_another_unit_is_never_read_as_the_same(gathered, by_class):
    weights = [f"{row / 4} kg" for row in range(N)]
    schema = gathered(by_class.assign(a=weights)).schema
    assert schema.read(from_frame({"a": ["70kg", "71", None]}, ()), UnseenValues())[:2, 0].tolist() == [70, 71]
    with pytest.raises(ValueError, match="'150 lb' is not a number"):
        schema.read(from_frame({"a": ["150 lb"]}, ()), UnseenValues())
    assert used(gathered(by_class.assign(b=[*weights[1:], "150 lb"]))) == ["a"]


@pytest.mark.parametrize(
    "codes", [["3.1", "3.10", "3.2"], ["007", "7", "8"], ["1E3", "1000", "5"], ["3.1", "3.10", "x"]]
)
def test_spellings_of_one_number_stay_apart(gathered, codes):
    examples = gathered(pd.DataFrame({"a": codes * 20, "y": codes * 20}))
    for vocabulary, places in (
        (examples.target.classes, examples.truth),
        (examples.schema.used[0].categories, examples.values[:, 0]),
    ):
        assert [vocabulary.values[int(place)] for place in places] == codes * 20


def test_another_spelling_matches_where_only_one_value_fits(gathered, by_class):
    classes = gathered(by_class.assign(y=["1", "1.0", "007", "3.1", "3.10", "1"] * 60)).target.classes
    assert classes.values == ["1", "3.1", "3.10", "007"]
    assert [classes.place(word) for word in ("1.00", "7", "3.10", "3.100")] == [0, 3, 2, -2]


@pytest.mark.parametrize(
    "labels", [["NA", "EU", "APAC"], ["NA", "Europe", "Asia"], ["NA", *(f"C{c}" for c in "ABCDEFGHIJK")]]
)
def test_na_as_common_as_a_class_needs_an_answer(gathered, by_class, labels):
    frame = by_class.assign(y=labels * (N // len(labels)))
    with pytest.raises(ValueError, match=r"line 2, column 'y'.*--missing \"\".*--missing NA"):
        gathered(frame)
    assert set(gathered(frame, missing=[""]).target.classes.values) == set(labels)
    with pytest.warns(UserWarning, match=f"Left out {N // len(labels)} rows"):
        assert set(gathered(frame, missing=["NA"]).target.classes.values) == set(labels[1:])


@pytest.mark.parametrize(
    "labels", [["NA"] * 6 + ["cat", "dog"] * 177, ["NA"] * 6 + ["POS", "NEG"] * 177, ["NA", "0", "1"] * 120]
)
def test_na_is_a_blank_if_it_is_rare_or_among_numbers(gathered, by_class, labels):
    with pytest.warns(UserWarning, match=f"Left out {labels.count('NA')} rows"):
        assert len(gathered(by_class.assign(y=labels)).target.classes) == 2


def clusters(rng, weights, n_rows=1500):
    labels = rng.choice(len(weights), n_rows, p=weights / weights.sum())
    return 3 * rng.normal(size=(len(weights), 4))[labels] + rng.normal(size=(n_rows, 4)), labels


def test_class_numbers_of_uneven_frequency(gathered, rng, tmp_path):
    for weights in rng.random(25) + 0.05, 1 / np.arange(1, 26):
        X, y = clusters(rng, weights)
        frame = pd.DataFrame(X, columns=list("abcd"))
        assert len(gathered(frame.assign(y=y + 1)).target.classes) == 25
        assert len(gathered(frame.assign(y=[f"{7 * label:05}" for label in y])).target.classes) == 25
        with pytest.raises(ValueError, match="--task classification or --task regression"):
            gathered(frame.assign(y=10 * y + 100))
        assert gathered(frame.assign(y=10 * y + 100), "regression").target.task == "regression"
    dump_svmlight_file(*clusters(rng, rng.random(77) + 0.2, 3000), path := str(tmp_path / "data.svm"))
    assert len(gather(read_table(path, Dialect(), Expected()), None, None, Choices()).target.classes) == 77


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, x: rng.poisson(np.exp(2 + 0.6 * x)),
        lambda rng, x: (x > 0) * rng.geometric(0.1, len(x)),
        lambda rng, x: np.clip(
            np.where(rng.random(len(x)) < 0.5, 5 * np.rint(10 + 3 * x), np.rint(50 + 15 * x)), 0, 100
        ),
    ],
    ids=["counts", "mostly zeros", "ratings that people round"],
)
def test_counts_and_ratings_stay_amounts(gathered, rng, draw):
    frame = pd.DataFrame(rng.normal(size=(3000, 3)), columns=list("abc"))
    assert gathered(frame.assign(y=draw(rng, frame.a))).target.task == "regression"
