"""Crammer and Singer's problem, with a row of W for each class:

    minimise ½‖W‖² + Σ costᵢ · maxₘ vᵢₘ,   with the margin violations vᵢₘ = [m ≠ yᵢ] + xᵢ·Wₘ − xᵢ·W_yᵢ.

A row has a dual variable alpha for each rival class, from 0 up and at most 1 together; its own class holds minus
their sum. So with 1 added for its own class they lie on the simplex, and the classes with a positive entry are the
row's support. At the optimum W = −XᵀC·alpha, and with free intercepts each column of C·alpha sums to zero.

Crammer and Singer, "On the algorithmic implementation of multiclass kernel-based vector machines" (2001).
"""

from dataclasses import dataclass, replace

import numpy as np

from widemargin.operators.features.loops import Storage, add_rows, dot_rows
from widemargin.operators.features.products import Features, tiled
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import inlined, jit
from widemargin.solvers.linear.summary import Form, Summary


@dataclass(frozen=True)
class CrammerSingerProblem:
    labels: Indices
    cost: Vector
    n_classes: int
    free_intercept: bool

    def take(self, rows: Indices | slice) -> "CrammerSingerProblem":
        return replace(self, labels=self.labels[rows], cost=self.cost[rows])

    def summary(self, features: Features) -> Summary:
        form = Form("crammer_singer", self.n_classes, False, False, self.free_intercept)
        return Summary.of(form, features, self.cost, 1.0)

    def feasible(self, alpha: Array) -> Array:
        """The nearest feasible dual variables."""
        nearest = np.empty(alpha.shape)
        _project(np.ascontiguousarray(alpha), self.labels, nearest)
        return nearest

    def score_differences(self, features: Features, W: Array, margin: float = 0.0) -> Array:
        """Each rival's score plus `margin`, less the score of the row's own class."""
        differences = np.empty((len(self.labels), len(W)))

        def score(tile: slice) -> None:
            score_rows(features.storage, features.rows[tile], self.labels[tile], W, margin, differences[tile])

        tiled(features.threads, score, features.size, differences.size * features.row_work)
        return differences

    def dual_weights(self, features: Features, alpha: Array) -> Array:
        """The W that these dual variables stand for."""
        W = np.zeros((self.n_classes, features.width))

        def add(classes: slice) -> None:
            add_classes(features.storage, features.rows, self.cost, alpha, classes.start, classes.stop, W)

        tiled(features.threads, add, len(W), 2 * alpha.size + features.size * features.row_work)
        return W


@jit
def score_rows(storage: Storage, rows: Indices, labels: Indices, W: Array, margin: float, differences: Array) -> None:
    scores = np.empty((len(W), len(rows)))
    for label in range(len(W)):
        dot_rows(storage, rows, W[label], scores[label])
    for place in range(len(rows)):
        for label in range(len(W)):
            differences[place, label] = scores[label, place] - scores[labels[place], place]
    for place in range(len(rows)):  # Apart, or the margin could be added first and lost in a large score.
        for label in range(len(W)):
            differences[place, label] += margin * (label != labels[place])


@jit
def add_classes(storage: Storage, rows: Indices, cost: Vector, alpha: Array, first: int, stop: int, W: Array) -> None:
    factors = np.empty(len(rows))
    for label in range(first, stop):
        for place in range(len(rows)):
            factors[place] = -cost[place] * alpha[place, label]
        add_rows(storage, rows, factors, W[label])


@inlined
def in_support(alpha: float, is_own: bool) -> bool:
    return alpha + is_own > 0


@inlined
def project_row(z: Vector, own: int, alpha: Vector) -> None:
    """The nearest feasible alpha to z: lower all by one level, and clip. The level only rises as classes drop out."""
    top = second = -np.inf
    leader = own
    for label in range(len(z)):
        alpha[label] = 0.0
        height = z[label] + (label == own)
        leader = label if height > top else leader
        second = max(second, min(top, height))
        top = max(top, height)
    if second <= top - 1:  # Most rows have one class alone in their support.
        alpha[leader] += 1
        alpha[own] -= 1
        return
    level, last_count = top - 1, -1
    for _ in range(len(z) + 1):
        total, count = 0.0, 0
        for label in range(len(z)):
            floor = -1.0 if label == own else 0.0
            kept = z[label] - floor > level
            total += z[label] if kept else floor
            count += kept
        if count in (last_count, 0):
            break
        level, last_count = total / count, count
    total = 0.0
    for label in range(len(z)):
        alpha[label] = 0.0 if label == own else max(z[label] - level, 0.0)
        total += alpha[label]
    if total > 1 or (total > 0 and z[own] + 1 <= level):
        for label in range(len(z)):
            alpha[label] /= total
        total = 1.0
    alpha[own] = -total


@jit
def _project(z: Array, labels: Indices, alpha: Array) -> None:
    for row in range(len(labels)):
        project_row(z[row], labels[row], alpha[row])
