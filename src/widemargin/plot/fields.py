"""A model's scores over the page, and the geometry that follows from them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from contourpy import contour_generator
from scipy.spatial import KDTree

from widemargin.plot.plot_data import PlotData, dense
from widemargin.plot.views import View
from widemargin.runtime.arrays import Array, Vector

# The grid is as fine as this many multiplications allow, which is about half a second's worth.
_WORK, _COARSEST, _FINEST = 2e10, 40, 200
# What a kernel value and a pair's vote cost, in multiplications.
_KERNEL_COST, _PAIR_COST = 30, 2000
_MOST_VALUES = 2**24


@dataclass(frozen=True)
class Field:
    xs: Vector
    ys: Vector
    winner: Array
    """The class predicted at each point, of shape (ys, xs)."""
    lead: Array
    """y·f(x) for that class: 0 on a boundary and 1 on the edge of a margin."""

    @classmethod
    def over(cls, data: PlotData, view: View, limits: Array, count: int | None = None) -> Self | None:
        if view.lift is None and view.margin is None:
            return None
        count = count or _resolution(data)
        xs, ys = (np.linspace(low, high, count) for low, high in limits)
        grid, estimator = _grid(xs, ys), data.estimator
        if view.lift is None:
            scores = grid[:, 0] / (view.margin or 1.0)
        elif len(data.class_names) <= 2:
            scores = estimator.decision_function(view.lift(grid))
        else:
            winner = data.predicted_places(features := view.lift(grid))
            # Where the votes go round in a circle the winner has lost a pair, but the point is still in its region.
            lead = np.maximum(data.clearances(features, winner)[0], 1e-9)
            return cls(xs, ys, winner.reshape(count, count), lead.reshape(count, count))
        scores = scores.reshape(count, count)
        return cls(xs, ys, (scores >= 0).astype(np.int64), np.abs(scores))

    def of_class(self, place: int) -> Array:
        """Positive in this class's region, and 1 on its edge."""
        return np.where(self.winner == place, self.lead, -self.lead)

    def lines(self, place: int, level: float) -> list[Array]:
        found = contour_generator(self.xs, self.ys, self.of_class(place), line_type="Separate").lines(level)
        return [np.asarray(line) for line in found]

    def outlines(self, place: int, level: float) -> list[Array]:
        """Closed curves around where a class leads by at least `level`, and around the holes in that."""
        generator = contour_generator(self.xs, self.ys, self.of_class(place), fill_type="OuterOffset")
        areas: Any = generator.filled(level, np.inf)
        return [ring for points, starts in zip(*areas, strict=True) for ring in np.split(points, starts[1:-1])]

    def slack_ends(self, points: Array, places: Array, clearances: Vector, step: Vector | None, units: Vector) -> Array:
        """Where each row that falls short would reach its own edge."""
        if step is not None:
            return np.asarray(points + np.outer((2 * places - 1) * (1 - clearances), step))
        ends = np.empty_like(points)
        for place in np.unique(places):
            ends[places == place] = self._nearest_on_edge(place, points[places == place], units)
        return ends

    def _nearest_on_edge(self, place: int, points: Array, units: Vector) -> Array:
        """The nearest point of a class's edge, in `units` of each axis. NaN if the page has no such edge."""
        if not (lines := self.lines(place, 1.0)):
            return np.full_like(points, np.nan)
        shares = np.linspace(0, 1, 9)[:, None, None]
        edge = np.concatenate([(line[:-1] + shares * np.diff(line, axis=0)).reshape(-1, 2) for line in lines])
        return np.asarray(edge[KDTree(edge / units).query(points / units)[1]])

    def normal_step(self, view: View) -> Vector | None:
        """For two classes whose score is linear on the page: the move along the model's normal that adds 1 to it."""
        scores, corner = self.of_class(1), np.array([self.xs[0], self.ys[0]])
        sides = np.array([self.xs[-1], self.ys[-1]]) - corner
        gradient = np.array([scores[0, -1] - scores[0, 0], scores[-1, 0] - scores[0, 0]]) / sides
        flat = (_grid(self.xs, self.ys) - corner) @ gradient + scores[0, 0]
        if not np.abs(flat - scores.ravel()).max() < 1e-6 * np.ptp(scores):
            return None
        normal = gradient
        if view.lift is not None:  # A scaler changes what is at right angles to the boundary.
            features = dense(view.lift(corner + np.vstack([np.zeros(2), np.diag(sides)])))
            stretch = features[1:] - features[0]
            normal = sides * (np.linalg.pinv(stretch @ stretch.T, rcond=1e-24) @ (gradient * sides))
        return np.asarray(normal / (gradient @ normal))


def _grid(xs: Vector, ys: Vector) -> Array:
    return np.column_stack([np.tile(xs, len(ys)), np.repeat(ys, len(xs))])


def _resolution(data: PlotData) -> int:
    estimator = data.estimator
    width = getattr(estimator, "n_features_in_", 1)
    vectors = 1 if hasattr(estimator, "coef_") else len(estimator.support_)
    cost = vectors * (width + _KERNEL_COST) + _PAIR_COST * len(estimator.intercept_)
    return int(np.clip(np.sqrt(min(_WORK / cost, _MOST_VALUES / width)), _COARSEST, _FINEST))


def limits_of(points: Array) -> Array:
    """The low and high end of each axis, a little beyond the points."""
    if not len(points := points[np.isfinite(points).all(axis=1)]):
        raise ValueError("Every row has a blank in the columns to draw.")
    low, high = points.min(axis=0), points.max(axis=0)
    padding = np.where(high > low, 0.09 * (high - low), np.maximum(0.1 * np.abs(high), 1.0))
    return np.column_stack([low - padding, high + padding])
