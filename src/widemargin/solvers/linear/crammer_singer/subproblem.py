"""The rows' side of one augmented Lagrangian subproblem of Crammer and Singer's problem.

A row's alpha is the projection of z = multiplier + σ·(margin violations), where the multiplier is its alpha after
the last subproblem. It is linear in the scores for as long as the row's support stays the same.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from widemargin.operators.features.products import Features, tiled
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import jit
from widemargin.solvers.linear.crammer_singer.hessian import Hessian
from widemargin.solvers.linear.crammer_singer.problem import CrammerSingerProblem, in_support, project_row

Result = TypeVar("Result")

# The cost of projecting one class of one row, in the units of `tiled`.
_PROJECTION_WORK = 8


class Subproblem:
    """Newton's state for some rows. Call `advance` before reading `alpha`."""

    def __init__(
        self, features: Features, problem: CrammerSingerProblem, multiplier: Array, violations: Array, sigma: float
    ) -> None:
        self.features, self.problem = features, problem
        self._multiplier, self._sigma = multiplier, sigma
        # A row's z can be shifted freely, and is kept near zero for the classes in its support.
        self._z = multiplier + sigma * (violations - violations.max(axis=1, keepdims=True))
        self.alpha = np.empty(violations.shape)
        self._score_change = np.zeros(violations.shape)
        self._support = np.zeros(violations.shape, np.bool_)
        self._support_sizes = np.empty(features.size, np.int64)
        self._inverse_breakpoints = np.empty(features.size)
        """For each row, one over the step at which its alpha starts to change."""

    def set_direction(self, direction: Array) -> None:
        self._score_change = self.problem.score_differences(self.features, direction)

        def find(tile: slice) -> None:
            find_breakpoints(*self._rows(tile), self._support_sizes[tile], self._inverse_breakpoints[tile])

        self._on_tiles(find)

    def probe(self, step: float) -> tuple[float, float]:
        """How much the loss's slope along the direction has grown at `step`, and its curvature there."""

        def add(tile: slice) -> tuple[float, float]:
            more = self.problem.cost[tile], self._inverse_breakpoints[tile]
            return probe_rows(*self._rows(tile), *more, step * self._sigma)

        growth, curvature = zip(*self._on_tiles(add), strict=True)
        return sum(growth), self._sigma * sum(curvature)

    def advance(self, step: float) -> tuple[int, float]:
        """Take the step. Returns how often a class joined or left a support, and Σ cost·‖alpha − multiplier‖²/σ."""

        def move(tile: slice) -> tuple[int, float]:
            more = self.problem.cost[tile], self._multiplier[tile], self._support[tile], self._support_sizes[tile]
            return advance_rows(*self._rows(tile), *more, step * self._sigma)

        crossed, distance = zip(*self._on_tiles(move), strict=True)
        return sum(crossed), sum(distance) / self._sigma

    def hessian(self) -> Hessian:
        places = (self._support_sizes > 1).nonzero()[0]
        weights = self._sigma * self.problem.cost[places]
        return Hessian(self.features.restrict(places), self._support[places], self._support_sizes[places], weights)

    def _rows(self, tile: slice) -> tuple[Array, Array, Array, Indices]:
        return self._z[tile], self._score_change[tile], self.alpha[tile], self.problem.labels[tile]

    def _on_tiles(self, function: Callable[[slice], Result]) -> list[Result]:
        return tiled(self.features.threads, function, len(self._z), _PROJECTION_WORK * self._z.size)


def near_rows(alpha: Array, violations: Array, earlier: Array, labels: Indices, reach: float) -> Array:
    """Whether a row's alpha may change if violations move `reach` times as far as they have since `earlier`."""
    lead, move = np.empty((2, len(alpha)))
    _leads_and_moves(alpha, violations, earlier, labels, lead, move)
    near: Array = lead <= reach * (move + move.mean())
    return near


@jit
def _leads_and_moves(
    alpha: Array, violations: Array, earlier: Array, labels: Indices, lead: Vector, move: Vector
) -> None:
    """By how much a row's support leads the other classes (0 if it has several), and how far that has just moved."""
    for row in range(len(labels)):
        support_size = leader = runner_up = 0
        highest_outside = -np.inf
        for label in range(alpha.shape[1]):
            if in_support(alpha[row, label], label == labels[row]):
                leader = label
                support_size += 1
            elif violations[row, label] > highest_outside:
                highest_outside, runner_up = violations[row, label], label
        lead[row] = violations[row, leader] - highest_outside if support_size == 1 else 0.0
        now = violations[row, leader] - violations[row, runner_up]
        move[row] = abs(now - earlier[row, leader] + earlier[row, runner_up])


@jit
def find_breakpoints(
    z: Array, score_change: Array, alpha: Array, labels: Indices, support_sizes: Indices, inverse_breakpoints: Vector
) -> None:
    for row in range(len(z)):
        own = labels[row]
        height = speed = soonest = 0.0
        for label in range(z.shape[1]):
            leads = in_support(alpha[row, label], label == own)
            height = z[row, label] + (label == own) if leads else height
            speed = score_change[row, label] if leads else speed
        for label in range(z.shape[1]):
            room = max(height - 1 - z[row, label] - (label == own), 1e-300)
            soonest = max(soonest, (score_change[row, label] - speed) / room)
        inverse_breakpoints[row] = soonest if support_sizes[row] == 1 else np.inf


@jit
def probe_rows(
    z: Array, score_change: Array, alpha: Array, labels: Indices, cost: Vector, inverse_breakpoints: Vector, step: float
) -> tuple[float, float]:
    growth = curvature = 0.0
    trial, new = np.empty(z.shape[1]), np.empty(z.shape[1])
    for row in range(len(z)):
        if step * inverse_breakpoints[row] < 1:
            continue
        for label in range(len(trial)):
            trial[label] = z[row, label] + step * score_change[row, label]
        project_row(trial, labels[row], new)
        slope = total = square = count = 0.0
        for label in range(len(trial)):
            speed = score_change[row, label]
            counts = 1.0 * in_support(new[label], label == labels[row])
            slope += (new[label] - alpha[row, label]) * speed
            total += counts * speed
            square += counts * speed * speed
            count += counts
        growth += cost[row] * slope
        curvature += cost[row] * (square - total * total / count) if count > 1 else 0.0
    return growth, curvature


@jit
def advance_rows(
    z: Array,
    score_change: Array,
    alpha: Array,
    labels: Indices,
    cost: Vector,
    multiplier: Array,
    support: Array,
    support_sizes: Indices,
    step: float,
) -> tuple[int, float]:
    crossed, distance = 0, 0.0
    moved, new = np.empty(z.shape[1]), np.empty(z.shape[1])
    for row in range(len(z)):
        top = -np.inf
        for label in range(len(new)):
            moved[label] = z[row, label] + step * score_change[row, label]
            top = max(top, moved[label])
        for label in range(len(new)):
            z[row, label] = moved[label] = moved[label] - np.trunc(top)
        project_row(moved, labels[row], new)
        count, square = 0, 0.0
        for label in range(len(new)):
            inside = in_support(new[label], label == labels[row])
            crossed += inside != support[row, label]
            count += inside
            alpha[row, label] = new[label]
            support[row, label] = inside
            square += (new[label] - multiplier[row, label]) ** 2
        support_sizes[row] = count
        distance += cost[row] * square
    return crossed, distance
