"""The picture of a regressor: its function inside the ε-tube."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from widemargin.plot import marks, style, views
from widemargin.plot.fields import limits_of
from widemargin.plot.plot_data import PlotData


def draw_tube(data: PlotData, ax: Axes | None, features: Any, slack: bool, legend: bool) -> Axes:
    predicted, target = data.predictions(data.features), style.literal(data.target_name)
    if (columns := views.chosen_columns(data, features, 1)) is None:
        points = np.column_stack([predicted, data.y])
        view = views.View(points, (f"predicted {target}", ""), note="Each row against its prediction")
    else:
        view = views.along_columns(data, columns)
        points = np.column_stack([view.points[:, 0], data.y])
    low, high = limits_of(points)[0]
    xs = np.linspace(low, high, 400)
    curve = xs if view.lift is None else data.predictions(view.lift(xs[:, None]))

    ax = style.axes(ax)
    keys = marks.rows(ax, points, np.zeros(len(points), dtype=np.int64), ["row"])
    keys += ax.plot(xs, curve, label="f(x)", zorder=3.5, gid="boundary", **style.BOUNDARY)
    keys += marks.rings(ax, points, data.support)
    if (epsilon := data.epsilon) is not None:
        ax.fill_between(xs, curve - epsilon, curve + epsilon, color=style.colour(1), alpha=0.25, linewidth=0)
        edges = np.column_stack([curve - epsilon, curve + epsilon])
        keys.append(ax.plot(xs, edges, label=f"tube, ε = {epsilon:.3g}", zorder=3.5, gid="edges", **style.EDGE)[0])
        if slack and not view.is_slice:
            ends = np.column_stack([points[:, 0], np.clip(data.y, predicted - epsilon, predicted + epsilon)])
            outside = ~np.isclose(ends[:, 1], data.y, rtol=0, atol=1e-3 * epsilon)
            keys += marks.slack(ax, points[outside], ends[outside])
    ax.set(xlim=xs[[0, -1]], xlabel=view.labels[0], ylabel=target)
    style.caption(ax, view.note, data.sample_note)
    if legend:
        style.add_legend(ax, keys)
    return ax
