"""The look that all pictures share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator

INK, GREY = "#1a1a1a", "#6b6b6b"
# Okabe and Ito's colours for colour-blind readers. Shapes and dashes repeat what they say, for print in grey.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#555555", "#B8A800")
_MARKERS = ("o", "^", "s", "D", "v", "P", "<")
DASHES = ("-", "--", "-.", ":")
BOUNDARY: dict[str, Any] = {"color": INK, "linewidth": 1.6, "linestyle": "-"}
EDGE: dict[str, Any] = {"color": INK, "linewidth": 0.9, "linestyle": "--"}
_LONGEST_NAME = 32
SIZE = (6.0, 4.8)


def colour(place: int) -> str:
    return _COLOURS[place % len(_COLOURS)]


def marker(place: int) -> str:
    return _MARKERS[place % len(_MARKERS)]


def literal(name: object) -> str:
    """A user's label as Matplotlib must be given it: short, on one line, and never read as mathematics."""
    text = "".join(character if character.isprintable() else " " for character in str(name))
    if len(text) > _LONGEST_NAME:
        text = text[: _LONGEST_NAME - 1] + "…"
    return text.replace("$", r"\$")


def class_label(name: str) -> str:
    """A bare number in a legend would say nothing."""
    return literal(f"class {name}" if name.lstrip("+-").replace(".", "").isdigit() else name)


def axes(ax: Axes | None, size: tuple[float, float] = SIZE) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.figure(figsize=size, layout="constrained").add_subplot()
    return ax


def plain_log_ticks(axis: Axis) -> None:
    """0.01 and 100 for powers of ten, with 2s and 5s between them where the range is short."""
    low, high = sorted(axis.get_view_interval())
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("")


def caption(ax: Axes, *notes: str) -> None:
    if any(notes):
        ax.set_title("\n".join(filter(None, notes)), fontsize="small", color="#4a4a4a")


def key_line(label: str, **look: Any) -> Line2D:
    """An entry for the legend alone."""
    return Line2D([], [], label=label, **look)


def _inches(labels: Sequence[str], columns: int) -> float:
    """About how wide a legend is."""
    return float(sum(0.42 + 0.064 * lengths.max() for lengths in np.array_split(list(map(len, labels)), columns)))


def add_legend(ax: Axes, handles: Sequence[Artist]) -> None:
    """Under the axes, where it hides nothing, if the figure's layout will make room for it."""
    figure = ax.get_figure(root=True)
    assert figure is not None
    labels = [str(handle.get_label()) for handle in handles]
    look: dict[str, Any] = {"fontsize": "small", "handlelength": 1.8, "handletextpad": 0.5, "columnspacing": 1.2}
    if figure.get_layout_engine() is None:
        ax.legend(handles, labels, loc="best", **look)
        return
    inches = ax.get_position(original=True).width * figure.get_figwidth()
    columns = max([1] + [count for count in range(1, len(labels) + 1) if _inches(labels, count) <= inches])
    look |= {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 4.0}
    ax.legend(handles, labels, ncols=columns, frameon=False, **look)
