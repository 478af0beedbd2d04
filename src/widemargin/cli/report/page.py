"""The report: one HTML page that needs no other file, runs no script and fetches nothing."""

from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, tostring

from widemargin import __version__
from widemargin.cli import summary
from widemargin.cli.report import tables
from widemargin.cli.report.markup import element, section, table
from widemargin.cli.report.pictures import pictures
from widemargin.cli.report.rows import plot_data_of
from widemargin.io.files import replacing
from widemargin.tables.examples import Examples
from widemargin.tables.model import PreparedModel

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_MOST_RECALLS = 6
Scored = tuple[str, dict[str, Any]]


def write_report(path: str, model: PreparedModel, examples: Examples, source: str, scored: Scored | None) -> None:
    """Draw `examples`, which came from `source`. `scored` is a file and the model's scores on it."""
    target = model.target
    title = target.task.capitalize() + (f" of {target.name}" if target.name else " model")
    head = element(
        "head",
        element("meta", charset="utf-8"),
        element("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        element("title", title),
        element("style", (files("widemargin.cli.report") / "report.css").read_text(encoding="utf-8")),
    )
    lead = f"A report by widemargin {__version__}. The pictures show the {len(examples):,} rows of {_name(source)}."
    sections = element("main", *_sections(model, examples, source, scored))
    page = element("html", head, element("body", element("h1", title), element("p", lead), sections), lang="en")
    with replacing(path) as stream:
        stream.write(b"<!doctype html>\n" + tostring(page, encoding="utf-8", method="html"))


def _name(source: str) -> str:
    """Without its folders, which are nobody's business when the page is passed on."""
    return "standard input" if source == "-" else Path(source).name


def _sections(model: PreparedModel, examples: Examples, source: str, scored: Scored | None) -> Iterator[Element]:
    facts, data, name = summary.describe(model), plot_data_of(model, examples), _name(source)
    yield section("The model", "", _figures(summary.model_rows(facts | {"cv": None, "report": None})))
    measured, warning = [("in cross-validation", "cross-validated", facts["cv"])] if facts["cv"] else [], ""
    if scored and scored[0] == source and data.support.any():
        measured.insert(0, ("on the training rows", "training", scored[1]))
        warning = f"{name} holds the training rows, so the model's score on it is better than new rows will get."
    elif scored:
        measured.append((f"on {_name(scored[0])}", _name(scored[0]), scored[1]))
    if measured:
        rows = [row for _, title, scores in measured for row in _score_rows(title, scores)]
        yield section("Scores", warning, _figures(rows))
    yield from pictures(model, data)
    yield tables.suspects(data, examples.lines, name)
    if hasattr(model.estimator, "coef_"):
        yield tables.weights(model)
    if measured and model.target.task == "classification":
        yield tables.confusion(measured[-1][2], measured[-1][0])
    if facts["report"]:
        yield tables.optimality(facts["report"])
    yield tables.columns(model)


def _score_rows(title: str, scores: dict[str, Any]) -> summary.Rows:
    recall = scores.get("recall", {})
    if len(recall) <= _MOST_RECALLS:
        return summary.score_rows(title, scores)
    worst = {label: recall[label] for label in sorted(recall, key=recall.get)[: _MOST_RECALLS // 2]}
    return [*summary.score_rows(title, scores | {"recall": worst}), ["  the other classes", "do at least as well"]]


def _figures(rows: summary.Rows) -> Element:
    """The terminal's rows, in which an indented name is a detail of the one above."""
    return table(
        [], ((element("th", name, scope="row", class_="detail" * name.startswith(" ")), text) for name, text in rows)
    )
