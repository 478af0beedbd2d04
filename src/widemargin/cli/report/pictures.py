"""The report's pictures, each a section with an SVG image inside the page."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from typing import Any
from xml.etree.ElementTree import Element

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from widemargin import plot
from widemargin.cli.report.markup import element, section
from widemargin.estimators.base.fitted_attributes import fitted_kernel
from widemargin.plot.boundaries import draw_boundary
from widemargin.plot.distributions import draw_margins, draw_projections
from widemargin.plot.plot_data import PlotData
from widemargin.tables.model import PreparedModel

# Narrow enough for the lettering to be read on a phone.
_WIDTH, _HEIGHT = 4.5, 4.3
_MARKED_ROWS, _COUNTED_ROWS, _REFITTED_ROWS, _SECONDS_A_REFIT = 1000, 20_000, 2000, 2.0
# Text stays text, so that the reader's fonts supply any script. The salt makes the same model give the same bytes.
_LOOK = {"svg.fonttype": "none", "svg.hashsalt": "widemargin"}
_WORDS = {
    "classification": (
        ("The boundary", "The pale band is the margin. A row that falls short of its class's dashed edge has slack."),
        ("Room to spare", "y·f(x) is below 0 for a row on the wrong side, and from 1 up for one clear of the margin."),
    ),
    "regression": (
        ("The tube", "Errors within the tube cost nothing. Slack is how far a row lies outside it."),
        ("Residuals", "A good fit leaves these centred on zero, with no long tail."),
    ),
    "one-class": (
        ("The boundary", "The shaded region is what the model takes for normal."),
        ("Outlier scores", "Rows below 0 are outliers, and the lower the score the more unusual the row."),
    ),
}


def pictures(model: PreparedModel, data: PlotData) -> Iterator[Element]:
    marked = data.sample(_MARKED_ROWS, keep_rare_classes=True)
    boundary_words, margins_words = _WORDS[model.target.task]
    yield _picture(*boundary_words, lambda ax: draw_boundary(marked, ax))
    yield _picture(*margins_words, lambda ax: draw_margins(data.sample(_COUNTED_ROWS), ax))
    if len(data.class_names) == 2:
        words = "Each row projected on w, the direction across the boundary. The shorter w is, the wider the margin."
        yield _picture("Along w", words, lambda ax: draw_projections(marked, ax))
    if model.training.get("search"):
        words = "The score of each setting that training tried. The star marks the one that it chose."
        yield _picture("Tuning", words, lambda ax: plot.search(model, ax=ax))
    if np.isfinite(getattr(model.estimator, "C", np.inf)) and len(np.unique(data.y)) > 1:
        sample = data.sample(_REFITTED_ROWS)
        words = (
            f"Models like this one, refitted on three quarters of {len(sample):,} rows and validated on the rest. "
            "A small C underfits, and a large one can overfit. The dotted line is this model's C."
        )
        yield _picture("Along C", words, lambda ax: _draw_path(sample, ax))


def _draw_path(data: PlotData, ax: Axes) -> None:
    estimator, C = clone(data.estimator), data.estimator.C
    if fitted_kernel(estimator) == "precomputed":
        raise ValueError("A precomputed kernel cannot be refitted on other rows.")
    changes = {"probability": False, "verbose": False, "max_time": _SECONDS_A_REFIT}
    estimator.set_params(**{name: value for name, value in changes.items() if hasattr(estimator, name)})
    y = data.y if data.class_names else (data.y - data.target_centre) / data.target_spread
    with warnings.catch_warnings(action="error", category=ConvergenceWarning):
        try:
            labels = data.estimator.classes_[y] if data.class_names else y
            panels = plot.path(estimator, data.features, labels, C * np.logspace(-3, 1.5, 10), ax=ax)
        except ConvergenceWarning:
            raise ValueError(f"A refit did not converge in {_SECONDS_A_REFIT:g} seconds.") from None
    if not data.class_names:  # The refits saw a scaled target.
        for curve in panels[0].lines:
            curve.set_ydata(curve.get_ydata() * data.target_spread)
        panels[0].relim()
    for panel in panels:
        panel.axvline(C, color="black", linestyle=":", linewidth=1)
        panel.autoscale_view()


def _picture(title: str, explanation: str, draw: Callable[[Axes], Any]) -> Element:
    image = io.BytesIO()
    with matplotlib.style.context(["default", _LOOK]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure = Figure((_WIDTH, _HEIGHT), layout="constrained")
        try:
            draw(figure.add_subplot())
        except ValueError as error:  # The rest of the report is still worth having.
            return section(title, f"There is no picture. {error}")
        figure.savefig(image, format="svg", dpi=150, metadata={"Date": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
    return section(title, explanation, element("img", src=source, alt=title))
