"""The rows' side of one augmented Lagrangian subproblem of Crammer and Singer's problem.

A row's blame is the projection of z = anchor + σ·gain. It is linear in the scores of the classes that *share* the
row, so the Hessian joins each two of those as a spring would.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from widemargin.operators.features.loops import Storage, add_outer, row_add, row_dot
from widemargin.operators.features.products import Features, tiled
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import jit
from widemargin.solvers.linear.crammer_singer.problem import CrammerSinger, project_row

# The cost of projecting one class of one row, in the units of `tiled`.
_PROJECTION_WORK = 8


class Subproblem:
    """Newton's state for the rows in `places` (or all). The other rows keep their blame."""

    def __init__(self, whole: CrammerSinger, blame: Array, gains: Array, sigma: float, places: Indices | None) -> None:
        self.sigma, self._before, self._places = sigma, blame, places
        self.problem, self._anchor, self._pull_of_others = whole, blame, np.zeros(1)
        if places is not None:
            self.problem, self._anchor, gains = whole.restrict(places), blame[places], gains[places]
            others = blame.copy()
            others[places] = 0.0
            self._pull_of_others = whole.pull(others)
        # A row's z can be shifted freely, and is kept near zero for the classes that share it.
        self._z = self._anchor + sigma * (gains - gains.max(axis=1, keepdims=True))
        self._motion, self._blame = np.zeros(gains.shape), np.empty(gains.shape)
        self._sharing, self._counts = np.zeros(gains.shape, np.bool_), np.empty(len(gains), np.int64)
        self._haste = np.empty(len(gains))
        """For each row, one over the step at which its blame starts to change."""
        self.advance(0.0)

    def pull(self) -> Array:
        pull: Array = self.problem.pull(self._blame) + self._pull_of_others
        return pull

    def aim(self, direction: Array) -> None:
        self._motion = self.problem.leads(direction)
        self._add_up(_time_rows, 1.0, self._counts, self._haste)

    def probe(self, step: float) -> tuple[float, float]:
        """How much the loss's slope along the direction has grown at `step`, and its curvature there."""
        growth, curvature = self._add_up(_probe_rows, step, self._haste)
        return growth, self.sigma * curvature

    def advance(self, step: float) -> tuple[float, float]:
        """Take the step. Returns how often a class joined or left a row, and Σ cost·‖blame − anchor‖²/σ."""
        crossed, distance = self._add_up(_advance_rows, step, self._anchor, self._sharing, self._counts)
        return crossed, distance / self.sigma

    def _add_up(self, loop: Callable[..., tuple[float, ...]], step: float, *more: Array) -> Iterable[float]:
        arrays = self._z, self._motion, self._blame, self.problem.labels, self.problem.cost, *more

        def add(tile: slice) -> tuple[float, ...]:
            return loop(step * self.sigma, *[array[tile] for array in arrays])

        parts = tiled(self.problem.features.threads, add, len(self._z), _PROJECTION_WORK * self._z.size)
        return map(sum, zip(*parts, strict=True))

    def springs(self) -> "Springs":
        places = (self._counts > 1).nonzero()[0]
        stiffness = self.sigma * self.problem.cost[places]
        return Springs(self.problem.features.restrict(places), self._sharing[places], self._counts[places], stiffness)

    def all_blame(self) -> Array:
        if self._places is None:
            return self._blame
        blame = self._before.copy()
        blame[self._places] = self._blame
        return blame


@dataclass(frozen=True)
class Springs:
    """The loss's Hessian, from the rows that several classes share."""

    band: Features
    sharing: Array
    counts: Indices
    stiffness: Vector

    def matrix(self) -> Array:
        """Only the lower triangle is meaningful."""
        band, n_classes, strengths = self.band, self.sharing.shape[1], self.stiffness / self.counts

        def add(tile: slice, out: Array) -> None:
            by_class, scratch = self.sharing[tile].T.copy(), np.empty((band.width, band.width))
            _add_springs(band.storage, band.rows[tile], by_class, strengths[tile], band.block(), scratch, out)

        pairs = float(self.counts @ (self.counts - 1)) / 2 / max(band.size, 1)
        return band.square_sum(add, band.size, pairs * band.outer_work + n_classes**2 / 4, n_classes * band.width)

    def times(self, V: Array) -> Array:
        band = self.band

        def add(tile: slice) -> Array:
            image = np.zeros_like(V)
            _stretch(band.storage, band.rows[tile], self.sharing[tile], self.stiffness[tile], V, image)
            return image

        work = 2 * float(self.counts.sum()) * band.row_work
        image: Array = reduce(np.add, tiled(band.threads, add, band.size, work, most=work / (8 * V.size)))
        return image

    def mean_diagonal(self) -> Vector:
        """The diagonal's mean over the classes."""
        return self.band.squares(self.stiffness * (self.counts - 1) / self.sharing.shape[1])[1]


def rows_in_play(problem: CrammerSinger, blame: Array, gains: Array, earlier: Array, reach: float) -> Indices | None:
    """The rows whose blame may change if gains move `reach` times as far again; None if that is most rows."""
    lead, move = np.empty((2, len(blame)))
    _leads_and_moves(blame, gains, earlier, problem.labels, lead, move)
    near = lead <= reach * (move + move.mean())
    return np.flatnonzero(near) if 0 < 2 * np.count_nonzero(near) < len(near) else None


@jit
def _leads_and_moves(blame: Array, gains: Array, earlier: Array, labels: Indices, lead: Vector, move: Vector) -> None:
    """By how much the classes that share a row lead the rest (0 if several do), and how far that has just moved."""
    for row in range(len(labels)):
        inside, outside, count, holder, rival = 0.0, -np.inf, 0, 0, 0
        for label in range(blame.shape[1]):
            if blame[row, label] + (label == labels[row]) > 0:
                inside, count, holder = gains[row, label], count + 1, label
            elif gains[row, label] > outside:
                outside, rival = gains[row, label], label
        lead[row] = inside - outside if count == 1 else 0.0
        move[row] = abs(gains[row, holder] - gains[row, rival] - earlier[row, holder] + earlier[row, rival])


@jit
def _time_rows(
    _: float, z: Array, motion: Array, blame: Array, labels: Indices, cost: Vector, counts: Indices, haste: Vector
) -> tuple[()]:
    for row in range(len(z)):
        own, height, speed, most = labels[row], 0.0, 0.0, 0.0
        for label in range(z.shape[1]):
            held = blame[row, label] + (label == own) > 0
            height, speed = (z[row, label] + (label == own), motion[row, label]) if held else (height, speed)
        for label in range(z.shape[1]):
            room = max(height - 1 - z[row, label] - (label == own), 1e-300)
            most = max(most, (motion[row, label] - speed) / room)
        haste[row] = most if counts[row] == 1 else np.inf
    return ()


@jit
def _probe_rows(
    step: float, z: Array, motion: Array, blame: Array, labels: Indices, cost: Vector, haste: Vector
) -> tuple[float, float]:
    growth, curvature, trial, new = 0.0, 0.0, np.empty(z.shape[1]), np.empty(z.shape[1])
    for row in range(len(z)):
        if step * haste[row] < 1:
            continue
        for label in range(len(trial)):
            trial[label] = z[row, label] + step * motion[row, label]
        project_row(trial, labels[row], new)
        slope, total, square, count = 0.0, 0.0, 0.0, 0.0
        for label in range(len(trial)):
            shares, speed = 1.0 * (new[label] + (label == labels[row]) > 0), motion[row, label]
            slope += (new[label] - blame[row, label]) * speed
            total, square, count = total + shares * speed, square + shares * speed * speed, count + shares
        growth += cost[row] * slope
        curvature += cost[row] * (square - total * total / count) if count > 1 else 0.0
    return growth, curvature


@jit
def _advance_rows(
    step: float,
    z: Array,
    motion: Array,
    blame: Array,
    labels: Indices,
    cost: Vector,
    anchor: Array,
    sharing: Array,
    counts: Indices,
) -> tuple[float, float]:
    crossed, distance, moved, new = 0.0, 0.0, np.empty(z.shape[1]), np.empty(z.shape[1])
    for row in range(len(z)):
        top, count, square = -np.inf, 0, 0.0
        for label in range(len(new)):
            moved[label] = z[row, label] + step * motion[row, label]
            top = max(top, moved[label])
        for label in range(len(new)):
            z[row, label] = moved[label] = moved[label] - np.trunc(top)
        project_row(moved, labels[row], new)
        for label in range(len(new)):
            shares = new[label] + (label == labels[row]) > 0
            crossed, count = crossed + (shares != sharing[row, label]), count + shares
            blame[row, label], sharing[row, label] = new[label], shares
            square += (new[label] - anchor[row, label]) ** 2
        counts[row], distance = count, distance + cost[row] * square
    return crossed, distance


@jit
def _add_springs(
    storage: Storage, rows: Indices, by_class: Array, strengths: Vector, block: Array, spring: Array, out: Array
) -> None:
    width, factors = len(spring), np.empty(len(rows))
    for second in range(len(by_class)):
        for first in range(second):
            count = 0
            for place in range(len(rows)):
                both = by_class[first, place] & by_class[second, place]
                factors[place], count = strengths[place] * both, count + both
            if not count:
                continue
            spring.fill(0.0)
            add_outer(storage, rows, factors, block, spring)
            one, other = first * width, second * width
            for row in range(width):
                for column in range(row + 1):
                    out[one + row, one + column] += spring[row, column]
                    out[other + row, other + column] += spring[row, column]
                for column in range(width):
                    out[other + row, one + column] -= spring[max(row, column), min(row, column)]


@jit
def _stretch(storage: Storage, rows: Indices, sharing: Array, stiffness: Vector, V: Array, image: Array) -> None:
    scores = np.empty(len(V))
    for place in range(len(rows)):
        total, count = 0.0, 0
        for label in range(len(V)):
            if sharing[place, label]:
                scores[label] = row_dot(storage, rows[place], V[label])
                total, count = total + scores[label], count + 1
        for label in range(len(V)):
            if sharing[place, label]:
                row_add(storage, rows[place], stiffness[place] * (scores[label] - total / count), image[label])
