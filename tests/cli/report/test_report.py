import base64
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.datasets import dump_svmlight_file, load_iris, make_blobs
from sklearn.metrics import confusion_matrix

import widemargin


class Page(HTMLParser):
    """Each section's table rows, prose and picture's texts, by its heading."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.rows, self.prose, self.pictures, self.title, self.within = set(), {}, {}, {}, "", None
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.within = tag
        if tag == "tr":
            self.rows.setdefault(self.title, []).append([])
        elif tag == "img":
            kind, data = dict(attributes)["src"].split(",")
            assert kind == "data:image/svg+xml;base64"
            self.pictures[self.title] = list(ElementTree.fromstring(base64.b64decode(data)).itertext())

    def handle_data(self, data):
        if self.within == "h2":
            self.title = data
        elif self.within == "p":
            self.prose[self.title] = data
        elif self.within in ("td", "th"):
            self.rows[self.title][-1].append(data)


@pytest.fixture
def table(run):
    X, y = make_blobs(80, centers=[(0, 0), (6, 0.5)], random_state=0)
    y[10] = 1 - y[10]
    table = pd.DataFrame({"wide": X[:, 0], "tall": X[:, 1], "kind": np.array(["low", "high"])[y]})
    table.to_csv("data.csv", index=False)
    return table


def test_the_page_finds_the_wrong_label_and_the_deciding_column(run, table):
    run("train data.csv --target kind --kernel linear -o model.wm --report page.html")
    page, model = Page("page.html"), widemargin.load("model.wm")
    assert list(page.pictures) == ["The boundary", "Room to spare", "Along w", "Tuning", "Along C"]
    assert {"wide", "tall", "low", "high"} <= set(page.pictures["The boundary"])
    line, label, predicted, slack = page.rows["Rows with most slack"][1]
    assert (line, label) == ("12", table.kind[10])
    assert predicted != label
    assert float(slack) == pytest.approx(1 + abs(model.decision_function(table)[10]), abs=0.01)
    assert page.rows["Largest weights"][1] == ["wide", "high", f"{model.estimator.coef_[0, 0]:+.3g}"]
    assert page.rows["Optimality"][0] == ["status", "converged"]
    scaling = f"number, scaled as (x − {table.wide.mean():.5g}) / {table.wide.std(ddof=0):.5g}"
    assert page.rows["What was done to each column"][0] == ["wide", scaling]
    assert "cross-validation" in page.prose["Confusion"]


def test_the_confusion_matrix_is_of_the_given_file_unless_the_model_has_seen_it(run):
    iris = load_iris(as_frame=True).frame
    iris[::2].to_csv("train.csv", index=False)
    iris[1::2].to_csv("test.csv", index=False)
    run("train train.csv --target target --C 0.2 --gamma 1 -o model.wm")
    run("report model.wm test.csv -o page.html")
    expected = confusion_matrix(iris.target[1::2], widemargin.load("model.wm").predict(iris[1::2]))
    assert (expected != expected.T).any()
    assert np.array(Page("page.html").rows["Confusion"][1:], dtype=int)[:, 1:].tolist() == expected.tolist()
    run("report model.wm train.csv")
    page = Page("report.html")
    assert "holds the training rows" in page.prose["Scores"]
    assert "cross-validation" in page.prose["Confusion"]


def test_users_text_stays_text(run, table):
    names = {"wide": "<script>$\\a$</script>", "tall": '"><a href=x>高', "kind": "</title><b>"}
    table.replace({"low": "<i>&amp;", "high": "$1 & $2"}).rename(columns=names).to_csv("data.csv", index=False)
    run("train data.csv --target 3 --budget 10 --report page.html")
    page = Page("page.html")
    assert not page.tags & {"script", "a", "b", "i", "link"}
    assert [row[0] for row in page.rows["What was done to each column"]] == list(names.values())
    assert {names["wide"], names["tall"], "<i>&amp;", "$1 & $2"} <= set(page.pictures["The boundary"])


def test_regression_is_shown_in_the_target_s_units(run, table):
    table = table.assign(price=1000 * table.wide + 5e4 + 9000 * (table.index == 3))[["wide", "price"]]
    table.to_csv("data.csv", index=False)
    run("train data.csv --target price --kernel linear --C 10 --epsilon 1 --report page.html")
    page = Page("page.html")
    assert "tube, ε = 1" in page.pictures["The tube"]
    assert page.rows["Rows with most slack"][1][0] == "5"
    assert float(page.rows["Rows with most slack"][1][-1]) == pytest.approx(8999, abs=3)
    assert list(page.pictures) == ["The tube", "Residuals", "Along C"]


def test_one_class_on_a_libsvm_file(run):
    X = np.random.default_rng(0).normal(size=(60, 3))
    dump_svmlight_file(X, np.ones(60), "train", zero_based=False)
    X[6] = 9
    dump_svmlight_file(X, np.ones(60), "test", zero_based=False)
    run("train train --one-class -o model.wm")
    run("report model.wm test")
    assert Page("report.html").rows["The most unusual rows"][1][0] == "7"


def test_an_estimator_saved_from_python(run, table):
    widemargin.save(widemargin.LinearSVC().fit(table[["wide", "tall"]], table.kind), "model.wm")
    run("report model.wm data.csv --target kind")
    page = Page("report.html")
    assert page.rows["Rows with most slack"][1][0] == "12"
    assert len(page.pictures) == 4


def test_the_saved_model_can_be_drawn_from_python(run, table):
    run("train data.csv --target kind --C 1 --gamma 1 -o model.wm")
    model = widemargin.load("model.wm")
    ax = widemargin.plot.boundary(model, table[["wide", "tall"]], table.kind, ax=Figure().add_subplot())
    (boundary,) = ax.findobj(lambda artist: artist.get_gid() == "boundary")
    points = pd.DataFrame(np.vstack(boundary.get_segments()), columns=["wide", "tall"])
    assert np.abs(model.decision_function(points)).max() < 0.01


def test_the_page_replaces_no_input(run, table):
    assert "one of the inputs" in run("train data.csv --target kind --report data.csv", status=1).err
    assert "file of its own" in run("train data.csv --target kind --report data.wm", status=2).err
    assert "one of the inputs" in run("report model.wm data.csv -o data.csv", status=1).err
    assert [path.name for path in Path().iterdir()] == ["data.csv"]
