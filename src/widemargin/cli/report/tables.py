"""The report's tables."""

from collections import Counter
from itertools import combinations
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from scipy import sparse

from widemargin.cli.report.markup import Content, element, section, table
from widemargin.plot.plot_data import PlotData, take
from widemargin.runtime.arrays import Array, Indices
from widemargin.tables.encoders import Encoder
from widemargin.tables.model import PreparedModel
from widemargin.tables.schema import Schema
from widemargin.tables.wording import count, listing

_MOST_LISTED, _LARGEST_MATRIX, _MOST_COLUMNS = 12, 30, 500


def _largest(values: Array) -> Indices:
    """The places of the few largest values above zero."""
    order = np.argsort(-values, kind="stable")[:_MOST_LISTED]
    return order[values[order] > 0]


def confusion(scores: dict[str, Any], origin: str) -> Element:
    counts = Counter({(true, predicted): rows for true, predicted, rows in scores["confusion"]})
    sizes = scores["class_rows"]
    labels = list(dict.fromkeys([*sizes, *(predicted for _, predicted in counts)]))
    if len(labels) > _LARGEST_MATRIX:
        mistakes = [(*pair, f"{rows:,}") for pair, rows in counts.most_common() if pair[0] != pair[1]]
        listed = table(["true class", "predicted", "rows"], mistakes[:_MOST_LISTED], "numbers-last")
        return section("Confusion", f"The commonest mistakes {origin}.", listed)

    def cell(true: str, predicted: str) -> Element:
        rows, kind = counts[true, predicted], "right" if true == predicted else "wrong"
        return element("td", f"{rows:,}", class_=kind if rows else "none", style=f"--share:{rows / sizes[true]:.2f}")

    rows = [[element("th", true, scope="row"), *(cell(true, label) for label in labels)] for true in sizes]
    words = f"Counts {origin}. Each row is a true class, and each column a prediction."
    return section("Confusion", words, table(["", *labels], rows, "matrix"), wide=len(labels) > 10)


def suspects(data: PlotData, lines: Indices, source: str) -> Element:
    """The rows that the model disagrees with most."""
    if data.class_names:
        clearance, place = data.clearances(data.features, data.y)
        slack = np.where(place == "on", 0, 1 - clearance)
        worst, names = _largest(slack), data.class_names
        predicted = data.predicted_places(take(data.features, worst)) if len(worst) else worst
        rows = [
            [names[data.y[at]], names[guess], f"{slack[at]:.2f}"] for at, guess in zip(worst, predicted, strict=True)
        ]
        headings, title = ["label", "predicted", "slack"], "Rows with most slack"
        words = "Check these labels. Slack above 1 is on the wrong side, and above 2 is clear of the margin there."
    elif hasattr(data.estimator, "decision_function"):
        scores = data.estimator.decision_function(data.features)
        worst, headings, title, words = _largest(-scores), ["score"], "The most unusual rows", "Lowest score first."
        rows = [[f"{scores[at]:.4g}"] for at in worst]
    else:
        amounts = data.predictions(data.features)
        slack = np.abs(data.y - amounts) - (data.epsilon or 0)
        worst, headings, title = _largest(slack), [data.target_name, "predicted", "slack"], "Rows with most slack"
        rows = [[f"{data.y[at]:.6g}", f"{amounts[at]:.6g}", f"{slack[at]:.4g}"] for at in worst]
        words = "Check these targets, which lie farthest outside the tube."
    if not rows:
        return section(title, f"There are none in {source}.")
    listed = [[str(lines[at]), *row] for at, row in zip(worst, rows, strict=True)]
    return section(title, f"{words} Lines are those of {source}.", table(["line", *headings], listed, "numbers-last"))


def weights(model: PreparedModel) -> Element:
    coef = model.estimator.coef_
    found = sparse.coo_array(coef if sparse.issparse(coef) else np.atleast_2d(coef))
    values, names, classes = (
        found.data * model.target_spread,
        model.get_feature_names_out(),
        model.target.classes.values,
    )
    if len(classes) == 2:
        sides = [(classes[1], classes[0])]
    elif hasattr(model.estimator, "support_"):
        sides = [(f"{first} over {second}", f"{second} over {first}") for first, second in combinations(classes, 2)]
    else:
        sides = [(name, f"not {name}") for name in classes]
    sides = sides or [("more", "less") if model.target.task == "regression" else ("inlier", "outlier")]
    rows: list[list[Content]] = []
    for at in _largest(np.abs(values)):
        share = abs(values[at]) / np.abs(values).max()
        bar = element("td", f"{values[at]:+.3g}", class_="bar", style=f"--share:{share:.2f}")
        rows.append([names[found.col[at]], sides[found.row[at]][int(values[at] < 0)], bar])
    words = "What one unit of each prepared feature adds to the score. Features that move together share their weight."
    return section("Largest weights", words, table(["feature", "points to", "weight"], rows, "numbers-last"))


def columns(model: PreparedModel) -> Element:
    schema, encoder = model.schema, model.encoder
    if not isinstance(schema, Schema) or not isinstance(encoder, Encoder):
        scaled = "" if np.isin(getattr(encoder, "factor", 1), (0, 1)).all() else ", each scaled to a range of 1"
        return section("Columns", f"The file's {encoder.width:,} indices in use were kept sparse{scaled}.")
    rows: list[list[Content]] = []
    numbers = zip(encoder.centre, encoder.spread, encoder.fill, strict=True)
    for column in schema.columns[:_MOST_COLUMNS]:
        blanks = count(column.blanks, "blank")
        if column.kind in ("target", "unused"):
            done = "the target" if column.kind == "target" else f"left out: {column.reason}"
        elif column.categories is not None:
            done = f"a feature for each of {listing(column.categories.values, 8)}"
            done += f", and one for {blanks}" if column.blanks else ""
        else:
            centre, spread, fill = next(numbers)
            done = {"date": "days", "duration": "seconds"}.get(column.kind, "number")
            shift = f"(x {'+' if centre < 0 else '−'} {abs(centre):.5g})" if centre else "x"
            done += ", as it stands" if (centre, spread) == (0, 1) else f", scaled as {shift} / {spread:.5g}"
            done += f"; {blanks} filled with {fill:.5g} and flagged" if column.blanks else ""
        rows.append([element("th", column.name, scope="row"), done])
    more = len(schema.columns) - len(rows)
    words = f"The first {len(rows)}. `widemargin inspect` lists the other {more:,}." if more else ""
    return section("What was done to each column", words, table([], rows), wide=True)


def optimality(report: dict[str, Any]) -> Element:
    gap = "none for this kernel" if report["gap"] is None else f"{report['gap']:.2g}"
    rows = {
        "status": report["status"],
        "objective, an upper bound on the best": f"{report['primal']:.9g}",
        "dual objective, a lower bound": f"{report['dual']:.9g}",
        "relative gap between them": gap,
        "largest KKT violation": f"{report['violation']:.2g}",
        "steps": f"{report['iterations']:,}",
    }
    words = "The best model for these settings has an objective between the two bounds."
    return section("Optimality", words if report["gap"] is not None else "", table([], rows.items(), "numbers-last"))
