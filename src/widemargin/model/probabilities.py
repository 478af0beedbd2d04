"""From pair scores to class probabilities: Platt's sigmoid for each pair, then pairwise coupling.

The probability of a pair's first class is 1 / (1 + exp(A·f + B)), where f is positive for that class and A < 0.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from widemargin.runtime.arrays import Array, Indices, Vector

_SUREST = 1e-7  # Pair probabilities stay this far from 0 and 1, which keeps the coupling well posed.
_LEAD = 1e-9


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
    logits = sigmoids.logits(scores)
    if classes == 2:
        return np.column_stack([expit(logits[:, 0]), expit(-logits[:, 0])])
    # Wu, Lin and Weng (2004), second method: minimise Σ (rⱼᵢ·pᵢ − rᵢⱼ·pⱼ)² over p that sum to 1.
    first, second = np.triu_indices(classes, 1)
    wins = np.zeros((len(logits), classes, classes))
    wins[:, first, second] = np.clip(expit(logits), _SUREST, 1 - _SUREST)
    wins[:, second, first] = 1 - wins[:, first, second]
    system = 1 - wins * wins.transpose(0, 2, 1)  # The added 1 keeps it regular and only rescales the answer.
    system[:, range(classes), range(classes)] += (wins**2).sum(axis=1)
    shares = np.maximum(np.linalg.solve(system, np.ones(classes)), 1e-300)
    return shares / shares.sum(axis=1, keepdims=True)  # type: ignore[no-any-return]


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
