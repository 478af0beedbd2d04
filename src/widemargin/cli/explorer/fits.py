"""The explorer's one question: given these points and settings, what is there to draw?"""

import warnings
from typing import Any

import numpy as np

from widemargin.estimators.budget import BudgetSVC
from widemargin.estimators.classifiers import SVC, MaxMarginClassifier
from widemargin.plot.fields import Field
from widemargin.plot.plot_data import PlotData
from widemargin.plot.views import along_columns
from widemargin.runtime.arrays import Array
from widemargin.training.formulations.hard_margin import NotSeparableError

MOST_POINTS = 500
# The page's viewBox.
_LIMITS = np.array([[-4.0, 4.0], [-3.0, 3.0]])
_RANGES = {"C": (1e-3, 1e4), "budget": (0.0, MOST_POINTS), "gamma": (1e-2, 1e2)}
_CHOICES = {"kernel": ("linear", "poly", "rbf"), "slack": ("C", "budget", "none")}
_GRID, _MOST_SECONDS = 120, 2.0


def read_question(question: Any) -> tuple[Array, Array, Any]:
    """The rows, their classes and an unfitted model. Whatever the page itself would not send is a ValueError."""
    if not isinstance(question, dict):
        raise ValueError("The request must be a JSON object.")
    for name, options in _CHOICES.items():
        if question.get(name) not in options:
            raise ValueError(f"{name} must be one of {', '.join(options)}.")
    for name, (low, high) in _RANGES.items():
        if not _is_within(question.get(name), low, high):
            raise ValueError(f"{name} must be a number from {low:g} to {high:g}.")
    points = question.get("points")
    if not isinstance(points, list) or len(points) > MOST_POINTS or not all(map(_is_point, points)):
        raise ValueError(f"points must be at most {MOST_POINTS} lists [x, y, class], on the page and of class 0 or 1.")
    shared = {"kernel": question["kernel"], "gamma": question["gamma"], "coef0": 1.0, "max_time": _MOST_SECONDS}
    models = {
        "C": SVC(C=question["C"], **shared),
        "budget": BudgetSVC(budget=question["budget"], **shared),
        "none": MaxMarginClassifier(**shared),
    }
    table = np.array(points, dtype=np.float64).reshape(-1, 3)
    return table[:, :2], table[:, 2].astype(np.int64), models[question["slack"]]


def _is_within(value: Any, low: float, high: float) -> bool:
    return type(value) in (int, float) and bool(low <= value <= high)


def _is_point(point: Any) -> bool:
    if not isinstance(point, list) or len(point) != 3:
        return False
    return all(map(_is_within, point, *_LIMITS.T.tolist())) and point[2] in (0, 1)


def answer(X: Array, y: Array, model: Any) -> dict[str, Any]:
    """The shapes, as SVG paths, and the figures. If there is no model, `problem` says why."""
    if len(np.unique(y)) < 2:
        return {"problem": "Add a point of each class."}
    try:
        with warnings.catch_warnings(action="ignore"):  # The page shows the status itself.
            model.fit(X, y)
    except NotSeparableError as error:
        proof = "No boundary of this kernel separates the ringed points. Allow some slack, or move one."
        return {"problem": proof, "ringed": np.asarray(error.rows).tolist()}
    except ValueError as error:
        return {"problem": str(error)}
    data, rows = PlotData.of(model, X, y), model.margins(X, y)
    view = along_columns(data, [0, 1])
    field = Field.over(data, view, _LIMITS, _GRID)
    assert field is not None
    clearance, short = (2 * y - 1) * rows["score"].to_numpy(), (rows["place"] > "on").to_numpy()
    ends = field.slack_ends(X[short], y[short], clearance[short], field.normal_step(view), np.ones(2))
    margin, C = model.margin_[0], model.C_[0] if isinstance(model, BudgetSVC) else getattr(model, "C", np.inf)
    return {
        "ringed": model.support_.tolist(),
        "paths": {
            "boundary": _path(field.lines(1, 0.0)),
            "edges": _path(field.lines(0, 1.0) + field.lines(1, 1.0)),
            "slacks": _path(list(np.stack([X[short], ends], axis=1)[np.isfinite(ends).all(axis=1)])),
            **{f"side-{place}": _path(field.outlines(place, 0.0)) for place in (0, 1)},
            **{f"beyond-{place}": _path(field.outlines(place, 1.0)) for place in (0, 1)},
        },
        "figures": {
            "margin": f"{margin:.3g}".replace("inf", "∞"),
            "support": f"{len(model.support_)} of {len(y)}",
            "total-slack": f"{rows['slack'].sum():.2f}",
            "wrong": f"{np.sum(clearance < 0)}",
            "price": f"{C:.3g}".replace("inf", "∞"),
            "status": model.report_.status.replace("max_time", "out of time"),
        },
    }


def _path(lines: list[Array]) -> str:
    return "".join("M" + " ".join(f"{value:.3f}" for value in line.ravel().tolist()) for line in lines)


def warm_up() -> None:
    """Load the compiled code that the page will need, so that its first answers are as quick as the rest."""
    X = np.random.default_rng(0).uniform(-2, 2, (200, 2))
    points = [[*row, int(row[0] + np.sin(40 * row[1]) > 0)] for row in X.tolist()]
    for kernel in _CHOICES["kernel"]:
        for slack in _CHOICES["slack"]:
            question = {"points": points, "kernel": kernel, "slack": slack, "C": 100, "budget": 100, "gamma": 1}
            answer(*read_question(question))
