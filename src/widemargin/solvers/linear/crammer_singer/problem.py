"""Crammer and Singer's problem, with a row of W for each class, and its certificate:

    minimise ½‖W‖² + Σ costᵢ · maxₘ gainᵢₘ,   gainᵢₘ = [m ≠ yᵢ] + xᵢ·Wₘ − xᵢ·W_yᵢ.

A row's dual variables are the *blame* it puts on each rival class, from 0 up and at most 1 together; its own class
holds minus their sum. At the optimum W = −XᵀC·blame, and with free intercepts each column of C·blame sums to zero.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from widemargin.operators.features.loops import Storage, add_rows, dot_rows
from widemargin.operators.features.products import Features, tiled
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import inlined, jit
from widemargin.solvers.linear.certificate import EPSILON
from widemargin.solvers.linear.problem import Bounds, Point, SolverState


@dataclass(frozen=True)
class CrammerSinger:
    features: Features
    labels: Indices
    n_classes: int
    cost: Vector
    free_intercept: bool

    @cached_property
    def penalty(self) -> Vector:
        return np.append(np.ones(self.features.width - 1), not self.free_intercept)

    @cached_property
    def own(self) -> tuple[Indices, Indices]:
        """The index of each row's own class."""
        return np.arange(len(self.labels)), self.labels

    @property
    def origin(self) -> Point:
        return Point(np.zeros((self.n_classes, self.features.width)), np.zeros((len(self.labels), self.n_classes)))

    def restrict(self, places: Indices) -> "CrammerSinger":
        return replace(
            self, features=self.features.restrict(places), labels=self.labels[places], cost=self.cost[places]
        )

    def leads(self, W: Array, handicap: float = 0.0) -> Array:
        """Each rival's score and handicap, less the score of the row's own class. With a handicap of 1, the gains."""
        features, leads = self.features, np.empty((len(self.labels), len(W)))

        def score(tile: slice) -> None:
            _lead_rows(features.storage, features.rows[tile], self.labels[tile], W, handicap, leads[tile])

        tiled(features.threads, score, features.size, leads.size * features.row_work)
        return leads

    def pull(self, blame: Array) -> Array:
        """The W that these dual variables stand for."""
        features, W = self.features, np.zeros((self.n_classes, self.features.width))

        def add(classes: slice) -> None:
            _pull_classes(features.storage, features.rows, self.cost, blame, classes.start, classes.stop, W)

        tiled(features.threads, add, len(W), 2 * blame.size + features.size * features.row_work)
        return W

    def certify(self, W: Array, blame: Array, search: SolverState) -> tuple[Bounds, Array]:
        """Offer the pair to the search. Returns its bounds and the gains."""
        W = W - W.sum(axis=0) / len(W)  # What the classes share changes no gain, and only adds to the norm.
        gains, worst, loss, violation, flows = self.measure(W, blame)
        gain, pull = self.dual_sums(blame, _balancing(flows) if self.free_intercept else None)
        dual = gain - self._norm(pull)
        bounds, stretch = Bounds(self._norm(W), loss, dual, violation), 1.0
        # A huge C multiplies the rounding error of rows on the margin. Moving them just beyond it costs far less.
        if (excess := 2 * violation + 16 * EPSILON) < 1e-6:
            loss = self.stretched_loss(worst, excess)
            if (norm := (1 + excess) ** 2 * bounds.norm) + loss < bounds.primal:
                bounds, stretch = Bounds(norm, loss, dual, violation), 1 + excess
        search.offer(stretch * W, blame, bounds)
        return bounds, gains

    def measure(self, W: Array, blame: Array) -> tuple[Array, Vector, float, float, Array]:
        """The gains, each row's largest, the loss, the violation, and the blame on each class from each class."""
        gains, worst, flows = self.leads(W, 1.0), np.empty(len(blame)), np.zeros((len(W), len(W)))
        violation = _measure_rows(gains, blame, self.labels, self.cost, worst, flows)
        return gains, worst, float(self.cost @ worst), violation, flows

    def stretched_loss(self, worst: Vector, excess: float) -> float:
        return float(self.cost @ np.maximum(worst - excess * (1 - worst), 0.0))

    def dual_sums(self, blame: Array, scales: Vector | None) -> tuple[float, Array]:
        """The dual objective's linear term and the pull, with each class's rows scaled."""
        if scales is not None:
            blame = blame * scales[self.labels, None] if scales.any() else np.zeros_like(blame)
        return -float(self.cost @ blame[self.own]), self.pull(blame)

    def _norm(self, W: Array) -> float:
        return float(np.vdot(self.penalty * W, W)) / 2


def _balancing(flows: Array) -> Vector | None:
    """Factors on each class's rows with which every class receives as much blame as it gives, if any are needed."""
    if not np.isfinite(flows).all():
        return np.zeros(len(flows))
    if np.abs(flows.sum(axis=1)).max() <= 1e-11 * np.abs(flows).sum():  # As near as rounding allows.
        return None
    scales: Vector = np.maximum(1 - np.linalg.lstsq(flows, flows.sum(axis=1), rcond=1e-13)[0], 0.0)
    return scales / float(scales.max() or 1.0)


@jit
def _lead_rows(storage: Storage, rows: Indices, labels: Indices, W: Array, handicap: float, leads: Array) -> None:
    scores = np.empty((len(W), len(rows)))
    for label in range(len(W)):
        dot_rows(storage, rows, W[label], scores[label])
    for place in range(len(rows)):
        for label in range(len(W)):
            leads[place, label] = scores[label, place] - scores[labels[place], place]
    for place in range(len(rows)):  # Apart, or the handicap could be added first and lost in a large score.
        for label in range(len(W)):
            leads[place, label] += handicap * (label != labels[place])


@jit
def _pull_classes(storage: Storage, rows: Indices, cost: Vector, blame: Array, first: int, stop: int, W: Array) -> None:
    factors = np.empty(len(rows))
    for label in range(first, stop):
        for place in range(len(rows)):
            factors[place] = -cost[place] * blame[place, label]
        add_rows(storage, rows, factors, W[label])


@jit
def _measure_rows(gains: Array, blame: Array, labels: Indices, cost: Vector, worst: Vector, flows: Array) -> float:
    """Find each row's largest gain, and the blame on each class from each class. Returns the violation."""
    violation = 0.0
    for row in range(len(labels)):
        top, least = -np.inf, np.inf
        for label in range(len(flows)):
            gain = gains[row, label]
            top = max(top, gain if abs(gain) < np.inf else np.inf)  # NaN scores must not pass for no loss.
            least = min(least, gain if blame[row, label] + (label == labels[row]) > 0 else np.inf)
            flows[label, labels[row]] += cost[row] * blame[row, label]
        worst[row], violation = top, max(violation, top - least)
    return violation


@inlined
def project_row(z: Vector, own: int, blame: Vector) -> None:
    """The nearest feasible blame to z: lower all by one level, and clip. The level only rises as classes drop out."""
    top, second, leader = -np.inf, -np.inf, own
    for rival in range(len(z)):
        height, blame[rival] = z[rival] + (rival == own), 0.0
        top, second, leader = max(top, height), max(second, min(top, height)), rival if height > top else leader
    if second <= top - 1:  # Most rows belong to one class alone.
        blame[leader] += 1
        blame[own] -= 1
        return
    level, counted = top - 1, -1
    for _ in range(len(z) + 1):
        total, count = 0.0, 0
        for rival in range(len(z)):
            floor = -1.0 if rival == own else 0.0
            kept = z[rival] - floor > level
            total += z[rival] if kept else floor
            count += kept
        if count in (counted, 0):
            break
        level, counted = total / count, count
    total = 0.0
    for rival in range(len(z)):
        blame[rival] = 0.0 if rival == own else max(z[rival] - level, 0.0)
        total += blame[rival]
    if total > 1 or (total > 0 and z[own] + 1 <= level):
        for rival in range(len(z)):
            blame[rival] /= total
        total = 1.0
    blame[own] = -total


@jit
def project(z: Array, labels: Indices, blame: Array) -> None:
    for row in range(len(labels)):
        project_row(z[row], labels[row], blame[row])
