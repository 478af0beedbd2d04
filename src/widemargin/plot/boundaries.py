"""`boundary`: the picture of a classifier or a one-class model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from scipy.spatial import KDTree
from sklearn.base import is_regressor

from widemargin.estimators.base.margins import margin_of
from widemargin.plot import marks, style, views
from widemargin.plot.fields import Field, limits_of
from widemargin.plot.plot_data import PlotData
from widemargin.plot.tubes import draw_tube
from widemargin.runtime.arrays import Array

Hyperplanes = Sequence[tuple[Any, float]] | Mapping[str, tuple[Any, float]]
_PAGE_SHAPE = np.array([1.35, 1.0])
# Axes share one scale, so that right angles look right, unless that would squeeze one by more than this.
_MOST_SQUEEZE = 4


def boundary(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    features: Any = None,
    lines: Hyperplanes = (),
    slack: bool = True,
    legend: bool = True,
    max_rows: int = 2000,
    ax: Axes | None = None,
) -> Axes:
    """Draw a model among its rows: regions, boundary, margin, support vectors and slack.

    A regressor is drawn with its ε-tube, and a one-class model with its region. Rows with more features than the
    page has axes are projected, and the title says how.

    Parameters
    ----------
    model : estimator
        A fitted widemargin estimator, a pipeline or search that ends in one, or a model from `widemargin train`.
    X : array-like, data frame or sparse matrix
        The rows to draw. Support vectors are ringed if these are the training rows.
    y : array-like of shape (n_samples,), optional
        Their classes or targets. A one-class model needs none.
    features : pair of int or str, optional
        The columns to draw along (one column for a regressor), with the others held at their medians.
    lines : sequence or dict of (w, b)
        Hyperplanes w·x + b = 0 of your own, each drawn with its margin. They need two features and two classes.
    slack : bool, default=True
        Whether to join each row that falls short of its edge to that edge.
    legend : bool, default=True
    max_rows : int, default=2000
        Beyond this many rows a sample is drawn, which keeps some of every class.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    data = PlotData.of(model, X, y).sample(max_rows, keep_rare_classes=True)
    return draw_boundary(data, ax, features, lines, slack, legend)


def draw_boundary(
    data: PlotData,
    ax: Axes | None,
    features: Any = None,
    lines: Hyperplanes = (),
    slack: bool = True,
    legend: bool = True,
) -> Axes:
    if len(lines) and (len(data.column_names), len(data.class_names)) != (2, 2):
        raise ValueError("lines needs two features and two classes. `margin_of` measures a hyperplane of any width.")
    if is_regressor(data.estimator):
        return draw_tube(data, ax, features, slack, legend)
    columns = views.chosen_columns(data, features, 2)
    if columns is not None:
        view = views.along_columns(data, columns)
    else:
        view = views.through_class_means(data) if len(data.class_names) > 2 else views.across_the_boundary(data)
    limits, is_to_scale = _frame(data, view)
    field = Field.over(data, view, limits)

    ax = style.axes(ax)
    if data.class_names:
        keys = _classifier(ax, data, view, field, slack, np.ones(2) if is_to_scale else np.ptp(limits, axis=1))
    else:
        keys = _one_class(ax, data, view, field)
    keys += _own_lines(ax, data, lines, columns or [], limits)
    ax.set(xlim=limits[0], ylim=limits[1], xlabel=view.labels[0], ylabel=view.labels[1])
    if is_to_scale:
        ax.set_aspect("equal")
    if not view.labels[1]:
        ax.set_yticks([])
    style.caption(ax, view.note, data.sample_note)
    if legend and keys:
        style.add_legend(ax, keys)
    return ax


def _frame(data: PlotData, view: views.View) -> tuple[Array, bool]:
    limits = limits_of(view.points)
    spans = np.ptp(limits, axis=1) / _PAGE_SHAPE
    if view.lift is None or not view.labels[1] or data.steps or spans.max() > _MOST_SQUEEZE * spans.min():
        return limits, False
    return limits.mean(axis=1, keepdims=True) + np.outer(spans.max() * _PAGE_SHAPE, [-0.5, 0.5]), True


def _classifier(
    ax: Axes, data: PlotData, view: views.View, field: Field | None, slack: bool, units: Array
) -> list[Artist]:
    clearance, place = data.clearances(data.features, data.y)
    keys, step = marks.rows(ax, view.points, data.y, data.class_names), None
    if field is not None:
        is_binary, regions = len(data.class_names) == 2, np.unique(field.winner)
        for region in regions:
            _shade(ax, field, region, style.colour(region), [0, 1, np.inf])
        _trace(ax, field, [1] if is_binary else regions, 0.0, "boundary", style.BOUNDARY)
        _trace(ax, field, regions, 1.0, "edges", style.EDGE)
        margin = views.unit_of(data) if is_binary else None
        edge = "margin's edge" if margin is None else f"edge (margin {margin:.3g})"
        keys += [style.key_line("boundary", **style.BOUNDARY), style.key_line(edge, **style.EDGE)]
        step = field.normal_step(view) if is_binary and not view.is_slice else None
        if step is not None and margin is not None:
            _measure(ax, field, step, view.points, margin)
    if hasattr(data.estimator, "support_"):
        keys += marks.rings(ax, view.points, data.support)
    else:
        keys += marks.rings(ax, view.points, place != "beyond", "not beyond its edge")
    if view.is_slice or field is None:
        return keys + marks.crosses(ax, view.points, data.predicted_places(data.features) != data.y)
    short = np.isin(place, ("inside", "misclassified")) & np.isfinite(view.points).all(axis=1) & slack
    ends = field.slack_ends(view.points[short], data.y[short], clearance[short], step, units)
    return keys + marks.slack(ax, view.points[short], ends)


def _one_class(ax: Axes, data: PlotData, view: views.View, field: Field | None) -> list[Artist]:
    assert field is not None
    _shade(ax, field, 1, style.colour(0), [0, np.inf])
    _trace(ax, field, [1], 0.0, "boundary", style.BOUNDARY)
    is_outlier = data.estimator.predict(data.features) < 0
    keys = marks.rows(ax, view.points, is_outlier.astype(np.int64), ["inlier", "outlier"])
    return [*keys, style.key_line("boundary", **style.BOUNDARY), *marks.rings(ax, view.points, data.support)]


def _shade(ax: Axes, field: Field, region: int, colour: str, levels: Sequence[float]) -> None:
    """The region beyond the edge is darker than the margin, so that the margin shows as a pale band."""
    tints = [to_rgba(colour, alpha) for alpha in (0.06, 0.2)][-(len(levels) - 1) :]
    ax.contourf(field.xs, field.ys, field.of_class(region), levels, colors=tints, zorder=0).set_gid(f"region-{region}")


def _trace(ax: Axes, field: Field, regions: Any, level: float, name: str, look: dict[str, Any]) -> None:
    lines = [line for region in regions for line in field.lines(region, level)]
    ax.add_collection(LineCollection(lines, zorder=3.5, gid=name, **look), autolim=False)


def _measure(ax: Axes, field: Field, step: Array, points: Array, margin: float) -> None:
    """An arrow from the boundary to an edge, in the emptiest place where it and its label fit."""
    if not (lines := field.lines(1, 0.0)):
        return
    corner, sides = np.array([field.xs[0], field.ys[0]]), np.array([np.ptp(field.xs), np.ptp(field.ys)])
    outward = step / sides / np.linalg.norm(step / sides)
    starts = np.tile(np.concatenate(lines), (2, 1))
    signs = np.repeat([1.0, -1.0], len(starts) // 2)[:, None]
    ends = starts + signs * step
    labels = ends + signs * outward * (0.07, 0.05) * sides
    on_page = (np.stack([starts, ends, labels]) - corner) / sides
    fits = (np.abs(on_page - 0.5) < (0.44, 0.45)).all(axis=(0, 2))
    if not fits.any():
        return
    rows = KDTree((points[np.isfinite(points).all(axis=1)] - corner) / sides)
    room = np.minimum(rows.query(on_page)[0].min(axis=0), 0.12) - 0.01 * np.abs(on_page[0] - 0.5).sum(axis=1)
    best = np.where(fits, room, -1).argmax()
    arrow = {"arrowstyle": "<|-|>", "color": style.INK, "mutation_scale": 7, "shrinkA": 0, "shrinkB": 0, "lw": 1}
    ax.annotate("", tuple(ends[best]), tuple(starts[best]), arrowprops=arrow, zorder=5, gid="width")
    marks.tag(ax, f"{margin:.3g}", labels[best])


def _own_lines(ax: Axes, data: PlotData, lines: Hyperplanes, columns: Sequence[int], limits: Array) -> list[Artist]:
    named = lines.items() if isinstance(lines, Mapping) else ((f"line {at}", line) for at, line in enumerate(lines, 1))
    whole, keys = data.whole or data, list[Artist]()
    for at, (name, (w, b)) in enumerate(named):
        margin, length = margin_of(w, b, whole.X, whole.y), np.linalg.norm(w)
        normal, middle = np.ravel(w)[list(columns)] / length, limits.mean(axis=1)
        foot = middle - normal * (normal @ middle + np.ravel(b)[0] / length)
        ends = foot + np.outer([-1, 1], [-normal[1], normal[0]]) * np.ptp(limits, axis=1).sum()
        verdict = f"margin {margin:.3g}" if margin >= 0 else "does not separate"
        colour, label = style.colour(at + 2), f"{style.literal(name)} ({verdict})"
        keys += ax.plot(*ends.T, color=colour, linestyle=("-.", ":", "-")[at % 3], label=label, gid=f"line-{at}")
        if margin > 0:
            band = np.vstack([ends + margin * normal, ends[::-1] - margin * normal])
            ax.fill(*band.T, color=colour, alpha=0.2, linewidth=0, zorder=1, gid=f"band-{at}")
    return keys
