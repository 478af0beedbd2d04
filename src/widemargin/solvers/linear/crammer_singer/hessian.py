"""The generalised Hessian of the smoothed loss of Crammer and Singer's problem.

A row with k > 1 classes in its support is active, and adds weight·(I − 11ᵀ/k) ⊗ xxᵀ over those classes.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from widemargin.operators.features.loops import Storage, add_outer, row_add, row_dot
from widemargin.operators.features.products import Features, tiled
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import jit


@dataclass(frozen=True)
class Hessian:
    active: Features
    support: Array
    """For each active row and each class, whether the class is in the row's support."""
    support_sizes: Indices
    weights: Vector

    def matrix(self) -> Array:
        """Only the lower triangle is meaningful."""
        active, n_classes = self.active, self.support.shape[1]
        pair_weights = self.weights / self.support_sizes

        def add(tile: slice, out: Array) -> None:
            by_class = self.support[tile].T.copy()
            scratch = np.empty((active.width, active.width))
            add_pairs(active.storage, active.rows[tile], by_class, pair_weights[tile], active.block(), scratch, out)

        pairs_a_row = float(self.support_sizes @ (self.support_sizes - 1)) / 2 / max(active.size, 1)
        row_work = pairs_a_row * active.outer_work + n_classes**2 / 4
        return active.square_sum(add, active.size, row_work, n_classes * active.width)

    def times(self, V: Array) -> Array:
        active = self.active

        def add(tile: slice) -> Array:
            image = np.zeros_like(V)
            _multiply(active.storage, active.rows[tile], self.support[tile], self.weights[tile], V, image)
            return image

        work = 2 * float(self.support_sizes.sum()) * active.row_work
        image: Array = reduce(np.add, tiled(active.threads, add, active.size, work, most=work / (8 * V.size)))
        return image

    def mean_diagonal(self) -> Vector:
        """The diagonal's mean over the classes."""
        return self.active.squares(self.weights * (self.support_sizes - 1) / self.support.shape[1])


@jit
def add_pairs(
    storage: Storage, rows: Indices, by_class: Array, weights: Vector, block: Array, gram: Array, out: Array
) -> None:
    """Each pair of classes adds (e₁ − e₂)(e₁ − e₂)ᵀ ⊗ the Gram matrix of the rows that have both in their support."""
    width, factors = len(gram), np.empty(len(rows))
    for second in range(len(by_class)):
        for first in range(second):
            count = 0
            for place in range(len(rows)):
                both = by_class[first, place] & by_class[second, place]
                factors[place] = weights[place] * both
                count += both
            if not count:
                continue
            gram.fill(0.0)
            add_outer(storage, rows, factors, block, gram)
            one, other = first * width, second * width
            for row in range(width):
                for column in range(row + 1):
                    out[one + row, one + column] += gram[row, column]
                    out[other + row, other + column] += gram[row, column]
                for column in range(width):
                    out[other + row, one + column] -= gram[max(row, column), min(row, column)]


@jit
def _multiply(storage: Storage, rows: Indices, support: Array, weights: Vector, V: Array, image: Array) -> None:
    scores = np.empty(len(V))
    for place in range(len(rows)):
        total, count = 0.0, 0
        for label in range(len(V)):
            if support[place, label]:
                scores[label] = row_dot(storage, rows[place], V[label])
                total += scores[label]
                count += 1
        for label in range(len(V)):
            if support[place, label]:
                row_add(storage, rows[place], weights[place] * (scores[label] - total / count), image[label])
