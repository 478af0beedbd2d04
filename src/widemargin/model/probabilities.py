"""From pair scores to class probabilities: Platt's sigmoid for each pair, then pairwise coupling.

The probability of a pair's first class is 1 / (1 + exp(A·f + B)), where f is positive for that class and A < 0.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from widemargin.runtime.arrays import Array, Indices, Vector, frozen
from widemargin.runtime.jit import inlined, jit
from widemargin.runtime.simd import exp2, lane_count, load, store, where_greater

_SUREST = 1e-7  # Pair probabilities stay this far from 0 and 1, which keeps the coupling well posed.
_LEAD = 1e-9
_LOG2_E = math.log2(math.e)
_SPARE = 8  # So that a whole register can be loaded at the last pair.
_RESOLVED = 1e-28  # A squared residual.


@dataclass(frozen=True)
class Sigmoids:
    """A and B for each pair."""

    slopes: Vector
    offsets: Vector

    def logits(self, scores: Array) -> Array:
        """From scores of shape (pairs, rows), the log-odds of each pair's first class, of shape (rows, pairs)."""
        return -(self.slopes * scores.T + self.offsets)


def probabilities(scores: Array, sigmoids: Sigmoids, classes: int) -> Array:
    """From scores of shape (pairs, rows), each positive for its pair's first class, an array of (rows, classes)."""
    if classes == 2:
        logits = sigmoids.logits(scores)
        return np.column_stack([expit(logits[:, 0]), expit(-logits[:, 0])])
    shares = np.empty((scores.shape[1], classes))
    slopes, offsets = (frozen(np.ascontiguousarray(each, np.float64)) for each in (sigmoids.slopes, sigmoids.offsets))
    _couple(np.ascontiguousarray(scores), slopes, offsets, shares)
    return shares


@jit
def _couple(scores: Array, slopes: Vector, offsets: Vector, shares: Array) -> None:
    """Minimise Σ (rⱼᵢ·pᵢ − rᵢⱼ·pⱼ)² over p that sum to 1 (Wu, Lin and Weng, 2004, second method).

    With Q the matrix of that sum, p is a multiple of the solution of (Q + 11ᵀ)·p = 1. The added ones keep it regular.
    Conjugate gradients reach rounding error in a dozen passes over the pairs, however many classes there are.
    """
    pairs, classes = len(slopes), shares.shape[1]
    wins, lanes = np.empty(pairs + _SPARE), lane_count(slopes, 1)
    vectors = np.empty((5, classes))
    diagonal, p, residual, direction, product = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    for row in range(len(shares)):
        for pair in range(pairs + _SPARE):
            wins[pair] = slopes[pair] * scores[pair, row] + offsets[pair] if pair < pairs else 0.0
        for pair in range(0, pairs, lanes):
            exponent = load(wins, pair, 1)
            decay = exp2(abs(exponent) * -_LOG2_E)
            lesser = max(decay / (1 + decay), _SUREST)
            store(wins, pair, where_greater(exponent, 0, lesser, 1 - lesser))
        _square_losses(wins, diagonal)
        size = 0.0
        for i in range(classes):
            p[i], residual[i], direction[i] = 0.0, 1.0, 1 / (1 + diagonal[i])
            size += direction[i]
        for _ in range(2 * classes + 20):
            step, new_size = size / _multiply(wins, diagonal, direction, product), 0.0
            for i in range(classes):
                p[i], residual[i] = p[i] + step * direction[i], residual[i] - step * product[i]
                new_size += residual[i] ** 2 / (1 + diagonal[i])
            if not new_size > _RESOLVED:
                break
            for i in range(classes):
                direction[i] = residual[i] / (1 + diagonal[i]) + new_size / size * direction[i]
            size = new_size
        total = 0.0
        for i in range(classes):
            total += max(p[i], 1e-300)
        for i in range(classes):
            shares[row, i] = max(p[i], 1e-300) / total


@inlined
def _square_losses(wins: Vector, diagonal: Vector) -> None:
    """Fill in Q's diagonal, and replace each pair's probability by its entry of −Q."""
    classes, start = len(diagonal), 0
    for i in range(classes):
        diagonal[i] = 0.0
    for first in range(classes):
        own, later = 0.0, np.uint64(first + 1)
        for k in range(np.uint64(classes - first - 1)):
            won = wins[np.uint64(start) + k]
            own, wins[np.uint64(start) + k] = own + (1 - won) ** 2, won * (1 - won)
            diagonal[later + k] += won * won
        diagonal[first], start = diagonal[first] + own, start + classes - first - 1


@inlined
def _multiply(entries: Vector, diagonal: Vector, x: Vector, product: Vector) -> float:
    """Set `product` to (Q + 11ᵀ)·x, and return its inner product with x."""
    classes, start, total, square = len(x), 0, 0.0, 0.0
    for i in range(classes):
        total += x[i]
    for i in range(classes):
        product[i] = diagonal[i] * x[i] + total
    for first in range(classes):
        own, later, weight = 0.0, np.uint64(first + 1), x[first]
        for k in range(np.uint64(classes - first - 1)):
            own += entries[np.uint64(start) + k] * x[later + k]
            product[later + k] -= entries[np.uint64(start) + k] * weight
        product[first], start = product[first] - own, start + classes - first - 1
        square += weight * product[first]
    return square


def consistent_with(shares: Array, winners: Indices) -> Array:
    """The nearest probabilities in which each row's winner is the most probable: it is pooled with those above it."""
    wrong = np.flatnonzero(shares.argmax(axis=1) != winners)
    rows, own = shares[wrong], (np.arange(len(wrong)), winners[wrong])
    mine = rows[own]
    rows[own] = 0
    pooled = (mine[:, None] + np.cumsum(-np.sort(-rows, axis=1), axis=1)) / np.arange(2, shares.shape[1] + 2)
    level = pooled.max(axis=1)
    rows = np.minimum(rows, level[:, None])
    rows[own] = level + _LEAD
    shares[wrong] = rows / rows.sum(axis=1, keepdims=True)
    return shares
