"""`margins` and `projections`: all rows along the one direction that matters to the model."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.base import is_regressor

from widemargin.plot import marks, style, views
from widemargin.plot.plot_data import PlotData
from widemargin.runtime.arrays import Array, Vector

_HATCHES = ("", "////", "....", "xxxx", "\\\\\\\\", "----")


def margins(model: Any, X: Any, y: Any = None, *, max_rows: int = 20_000, ax: Axes | None = None) -> Axes:
    """Draw the distribution of y·f(x): below 0 a row is misclassified, and below 1 it has slack.

    With several classes each row is measured on its tightest boundary. A regressor shows its residuals against the
    ε-tube, and a one-class model its scores.

    Parameters
    ----------
    model, X, y
        As for `boundary`, with any number of features.
    max_rows : int, default=20000
        Beyond this many rows a random sample is counted.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    return draw_margins(PlotData.of(model, X, y).sample(max_rows), ax)


def draw_margins(data: PlotData, ax: Axes | None) -> Axes:
    edges: list[float] = []
    if data.class_names:
        values, place = data.clearances(data.features, data.y)
        values = np.where(place == "on", 1.0, values)  # Rounding must not spread these over two bars.
        label, zero, edge, edges = "y·f(x)", "boundary", "margin's edge", [1.0]
        note = f"{np.mean(values < 0):.1%} on the wrong side, {np.mean(place == 'inside'):.1%} inside the margin"
    elif is_regressor(data.estimator):
        values = data.y - data.predictions(data.features)
        label, zero, edge, note = f"residual: {style.literal(data.target_name)} − prediction", "no error", "", ""
        if (epsilon := data.epsilon) is not None:
            edge, edges = f"tube, ε = {epsilon:.3g}", [-epsilon, epsilon]
            note = f"{np.mean(np.abs(values) > epsilon * 1.001):.1%} outside the tube"
    else:
        values = data.estimator.decision_function(data.features)
        label, zero, edge, note = "score f(x)", "boundary", "", f"{np.mean(values < 0):.1%} outliers"

    ax = style.axes(ax)
    keys = _histogram(ax, data, values, _bins(values, edges))
    keys.append(ax.axvline(0, label=zero, gid="boundary", **style.BOUNDARY))
    keys += [ax.axvline(at, label=edge, gid="edges", **style.EDGE) for at in edges][:1]
    ax.set(xlabel=label, ylabel="rows")
    ax.yaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    style.caption(ax, note, data.sample_note)
    style.add_legend(ax, keys)
    return ax


def _bins(values: Vector, edges: list[float]) -> Vector:
    """Bars that end at 0 and, where they are narrow enough, at the margin's edge, so that none straddles either."""
    low, high = min(values.min(), 0, *edges), max(values.max(), 0, *edges)
    width = (high - low) / np.clip(2 * np.sqrt(len(values)), 10, 50) or 1.0
    if edges and edges[-1] >= width / 2:
        per_edge = round(edges[-1] / width)
        width = edges[-1] / per_edge
        return np.asarray(np.arange(np.floor(low / width) - 1, high / width + 2) / per_edge * edges[-1])
    return np.asarray(np.arange(np.floor(low / width) - 1, high / width + 2) * width)


def _histogram(ax: Axes, data: PlotData, values: Vector, bins: Vector) -> list[Artist]:
    by_class = 0 < len(data.class_names) <= len(_HATCHES)
    groups: Array = data.y if by_class else np.zeros(len(values), dtype=np.int64)
    below, keys = np.zeros(len(bins) - 1), list[Artist]()
    for place in np.unique(groups):
        above = below + np.histogram(values[groups == place], bins)[0]
        look: dict[str, Any] = {
            "facecolor": style.colour(place),
            "hatch": _HATCHES[place],
            "edgecolor": "white",
            "linewidth": 0,
        }
        name = style.class_label(data.class_names[place]) if by_class else "rows"
        keys.append(ax.stairs(above, bins, baseline=below, fill=True, label=name, gid=f"bars-{place}", **look))
        below = above
    return keys


def projections(model: Any, X: Any, y: Any, *, max_rows: int = 2000, ax: Axes | None = None) -> Axes:
    """Draw the rows of two classes projected on w, as signed distances from the boundary.

    A row clears the margin when its projection times ‖w‖ reaches 1. So the smaller ‖w‖ is, the farther out the rows
    must lie, and the wider the margin. With a kernel, w and the distances are in the kernel's feature space.

    Parameters
    ----------
    model, X, y, max_rows
        As for `boundary`, with any number of features.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    return draw_projections(PlotData.of(model, X, y).sample(max_rows, keep_rare_classes=True), ax)


def draw_projections(data: PlotData, ax: Axes | None) -> Axes:
    if len(data.class_names) != 2:
        raise ValueError("projections needs a classifier of two classes, which has one w. `margins` draws any model.")
    if (margin := views.unit_of(data)) is None:
        raise ValueError("This model has no w to project on: its length is zero.")
    distances = data.estimator.decision_function(data.features) * margin
    points = np.column_stack([distances, data.y + 0.32 * views.jitter(len(data))])

    ax = style.axes(ax, (style.SIZE[0], 3.4))
    keys = marks.rows(ax, points, data.y, data.class_names) + marks.rings(ax, points, data.support)
    ax.axvspan(-margin, margin, color=style.GREY, alpha=0.12, linewidth=0, zorder=0)
    keys.append(ax.axvline(0, label="boundary", gid="boundary", **style.BOUNDARY))
    keys += [ax.axvline(at, label="margin's edge", gid="edges", **style.EDGE) for at in (-margin, margin)][:1]
    ax.set(xlabel="projection on w, from the boundary", yticks=[], ylim=(-0.6, 1.6))
    style.caption(ax, f"‖w‖ = {1 / margin:.3g}, so the margin is 1/‖w‖ = {margin:.3g}", data.sample_note)
    style.add_legend(ax, keys)
    return ax
