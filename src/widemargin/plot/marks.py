"""Rows as marks on the page. Each function returns its entries for the legend."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from widemargin.plot import style
from widemargin.runtime.arrays import Array

# Classes too many for a legend are named where they lie, until the names would hide the rows.
_MOST_IN_LEGEND, _MOST_NAMED = 10, 40
# More rings or crosses than this are drawn faintly, or they would hide the rows.
_CROWD = 150


def _area(count: int) -> float:
    return float(np.clip(420 / np.sqrt(max(count, 1)), 7, 42))


def rows(ax: Axes, points: Array, places: Array, names: Sequence[str]) -> list[Artist]:
    area, keys = _area(len(points)), []
    counts = np.bincount(places)
    for place in np.flatnonzero(counts).tolist():
        look = {"color": style.colour(place), "marker": style.marker(place)}
        ax.scatter(
            points[places == place, 0],
            points[places == place, 1],
            s=area * (1.3 if look["marker"] in "^v<P" else 1),  # These shapes look smaller.
            c=look["color"],
            marker=look["marker"],
            edgecolors="white",
            linewidths=area / 90,
            zorder=3 - counts[place] / (2 * len(points)),  # Rare classes lie on top.
            gid=f"rows-{place}",
        )
        keys.append(style.key_line(style.class_label(names[place]), linestyle="", **look))
    if len(keys) <= _MOST_IN_LEGEND:
        return list(keys)
    if len(keys) <= _MOST_NAMED:
        for place in np.flatnonzero(counts).tolist():
            middle = np.nanmedian(points[places == place], axis=0)
            tag(ax, style.literal(names[place]), middle)
    return []


def tag(ax: Axes, text: str, at: Array) -> None:
    """Words that stay readable over whatever lies beneath."""
    box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none", "alpha": 0.85}
    ax.annotate(text, (at[0], at[1]), ha="center", va="center", fontsize="small", bbox=box, zorder=5)


def rings(ax: Axes, points: Array, chosen: Array, label: str = "support vector") -> list[Artist]:
    if not chosen.any():
        return []
    area, crowded = 3.4 * _area(len(points)), chosen.sum() > _CROWD
    ax.scatter(
        points[chosen, 0],
        points[chosen, 1],
        s=area,
        facecolors="none",
        edgecolors=style.INK,
        linewidths=0.35 if crowded else 0.8,
        alpha=0.55 if crowded else 1.0,
        zorder=2.4,
        gid="support",
    )
    return [style.key_line(label, linestyle="", marker="o", markersize=9, fillstyle="none", color=style.INK)]


def crosses(ax: Axes, points: Array, chosen: Array) -> list[Artist]:
    if not chosen.any():
        return []
    look: dict[str, Any] = {"linewidths": 0.8} if chosen.sum() <= _CROWD else {"linewidths": 0.4, "alpha": 0.45}
    x, y = points[chosen].T
    ax.scatter(x, y, s=_area(len(points)), marker="x", c=style.INK, zorder=4, gid="wrong", **look)
    return [style.key_line("misclassified", linestyle="", marker="x", color=style.INK)]


def slack(ax: Axes, starts: Array, ends: Array) -> list[Artist]:
    segments = np.stack([starts, ends], axis=1)
    if not len(segments := segments[np.isfinite(segments).all(axis=(1, 2))]):
        return []
    width, alpha = (1.1, 1.0) if len(segments) <= 40 else (0.6, (40 / len(segments)) ** 0.8)
    lines = LineCollection(list(segments), colors=style.GREY, linewidths=width, alpha=alpha, zorder=2.2, gid="slack")
    ax.add_collection(lines, autolim=False)
    return [style.key_line("slack", color=style.GREY, linewidth=1.1)]
