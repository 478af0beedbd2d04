"""Crammer and Singer's problem, with a row of W for each class, and its certificate:

    minimise ½‖W‖² + Σ costᵢ · maxₘ gainᵢₘ,   gainᵢₘ = [m ≠ yᵢ] + xᵢ·Wₘ − xᵢ·W_yᵢ.

A row's dual variables are the *blame* it puts on each rival class, from 0 up and at most 1 together; its own class
holds minus their sum. At the optimum W = −XᵀC·blame, and with free intercepts each column of C·blame sums to zero.
"""

from dataclasses import dataclass

import numpy as np

from widemargin.operators.features import Features
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import inlined, jit
from widemargin.solvers.linear.certificate import EPSILON
from widemargin.solvers.linear.problem import Bounds, Point, Search


@dataclass(frozen=True)
class Multiclass:
    features: Features
    labels: Indices
    n_classes: int
    cost: Vector
    free_intercept: bool

    @property
    def penalty(self) -> Vector:
        return np.append(np.ones(self.features.width - 1), not self.free_intercept)

    @property
    def own(self) -> tuple[Indices, Indices]:
        """The index of each row's own class."""
        return np.arange(len(self.labels)), self.labels

    @property
    def origin(self) -> Point:
        return Point(np.zeros((self.n_classes, self.features.width)), np.zeros((len(self.labels), self.n_classes)))

    def leads(self, W: Array) -> Array:
        """Each class's score less that of the row's own class."""
        scores = np.column_stack([self.features.scores(w) for w in W])
        scores -= scores[self.own][:, None]
        return scores

    def gains(self, W: Array) -> Array:
        gains = self.leads(W) + 1
        gains[self.own] = 0.0
        return gains

    def pull(self, blame: Array) -> Array:
        """The W that these dual variables stand for."""
        return -np.array([self.features.combine(self.cost * column, int(np.sum(column != 0))) for column in blame.T])

    def certify(self, W: Array, blame: Array, search: Search) -> tuple[Bounds, Array]:
        """Offer the pair to the search. Returns its bounds and the gains."""
        W = W - W.mean(axis=0)  # What the classes share changes no gain, and only adds to the norm.
        gains, feasible = self.gains(W), self._balanced(blame) if self.free_intercept else blame
        dual = -float(self.cost @ feasible[self.own]) - 0.5 * float((self.penalty * self.pull(feasible) ** 2).sum())
        blamed = blame > 0
        blamed[self.own] = blame[self.own] > -1
        worst = gains.max(axis=1)
        violation = float((worst - np.where(blamed, gains, np.inf).min(axis=1)).max())
        norm = 0.5 * float((self.penalty * W**2).sum())
        # A huge C multiplies the rounding error of rows on the margin. Moving them just beyond it costs far less.
        choices = [(1.0, worst)]
        if (excess := 2 * violation + 16 * EPSILON) < 1e-6:
            choices.append((1 + excess, np.maximum(worst - excess * (1 - worst), 0.0)))
        stretch, losses = min(choices, key=lambda choice: choice[0] ** 2 * norm + self.cost @ choice[1])
        bounds = Bounds(stretch**2 * norm, float(self.cost @ losses), dual, violation)
        search.offer(stretch * W, blame, bounds)
        return bounds, gains

    def _balanced(self, blame: Array) -> Array:
        """Scale each class's rows down until every class receives as much blame as it gives."""
        flows = np.array([np.bincount(self.labels, self.cost * column, self.n_classes) for column in blame.T])
        if not np.isfinite(flows).all():
            return np.zeros_like(blame)
        if np.abs(flows.sum(axis=1)).max() <= 1e-11 * np.abs(flows).sum():  # As near as rounding allows.
            return blame
        scales = np.maximum(1 - np.linalg.lstsq(flows, flows.sum(axis=1), rcond=1e-13)[0], 0.0)
        balanced: Array = blame * (scales / (scales.max() or 1.0))[self.labels, None]
        return balanced


@inlined
def project_row(z: Vector, own: int, blame: Vector) -> None:
    """The nearest feasible blame to z: lower all by one level, and clip. The level only rises as classes drop out."""
    level, counted = -np.inf, -1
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
