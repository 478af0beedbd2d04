"""Probabilities to LIBSVM's own digits.

The estimators couple pairwise probabilities exactly. LIBSVM stops the iteration of Wu, Lin and Weng (2004, second
method) early, which changes the most probable class of a close row, so `svm-predict` stops where it does.
"""

import numpy as np
from scipy.special import expit

from widemargin.io.libsvm.text_model import DENSITY_MARKS
from widemargin.model.decision_function import DecisionFunction
from widemargin.runtime.arrays import Array, Matrix, Vector

_LEAST_PROBABILITY, _TOLERANCE, _LEAST_SWEEPS = 1e-7, 0.005, 100
_VALUES_AT_ONCE = 2**22
_LEAST_ONE_CLASS_PROBABILITY = 0.001
ROWS_A_SIDE = DENSITY_MARKS // 2


def density_marks(scores: Vector) -> Vector:
    """A one-class model's marks, from its training scores. Empty if either side has fewer than `ROWS_A_SIDE` rows.

    Each side of the boundary is cut into five groups of equal size, and a mark lies halfway across each group.
    Rows on the boundary are shared between the sides, as rounding shares them in LIBSVM.
    """
    n_outside = np.count_nonzero(scores < 0) + np.count_nonzero(scores == 0) // 2
    outside, inside = np.split(np.sort(scores), [n_outside])
    if min(len(outside), len(inside)) < ROWS_A_SIDE:
        return np.empty(0)
    groups = np.arange(ROWS_A_SIDE)
    starts_outside = outside[groups * len(outside) // ROWS_A_SIDE]
    ends_inside = inside[(groups + 1) * len(inside) // ROWS_A_SIDE - 1]
    edges: Vector = np.concatenate([starts_outside, [0.0], ends_inside])
    return (edges[:-1] + edges[1:]) / 2


def one_class_probabilities(marks: Vector, scores: Vector) -> Array:
    """Two columns: that a row is normal, which is the share of the marks that it reaches, and that it is an outlier."""
    reached = np.searchsorted(marks, scores, side="right") / len(marks)
    normal = np.clip(reached, _LEAST_ONE_CLASS_PROBABILITY, 1 - _LEAST_ONE_CLASS_PROBABILITY)
    return np.column_stack([normal, 1 - normal])


def libsvm_probabilities(function: DecisionFunction, features: Matrix) -> Array:
    """One column for each class of a function that has sigmoids."""
    n_classes, sigmoids = function.n_classes, function.sigmoids
    assert sigmoids is not None

    def reduce(scores: Array) -> Array:
        first_wins = np.clip(expit(sigmoids.logits(scores)), _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        return np.hstack([first_wins, 1 - first_wins]) if n_classes == 2 else _couple(first_wins, n_classes)

    step = max(_VALUES_AT_ONCE // n_classes**2, 1)
    return np.vstack(
        [function.apply(features[start : start + step], reduce) for start in range(0, features.shape[0], step)]
    )


def _couple(first_wins: Array, n_classes: int) -> Array:
    """For each row, minimise pᵀQp = ½ Σ (rⱼᵢpᵢ − rᵢⱼpⱼ)² over distributions p, one class at a time."""
    wins = np.zeros((len(first_wins), n_classes, n_classes))
    first, second = np.triu_indices(n_classes, 1)
    wins[:, first, second], wins[:, second, first] = first_wins, 1 - first_wins
    Q, classes = -wins * wins.transpose(0, 2, 1), np.arange(n_classes)
    Q[:, classes, classes] = np.sum(wins**2, axis=1)
    p = np.full((len(Q), n_classes), 1 / n_classes)
    for _ in range(max(_LEAST_SWEEPS, n_classes)):
        slopes = np.einsum("rij,rj->ri", Q, p)
        unfinished = np.abs(slopes - np.vecdot(p, slopes)[:, None]).max(axis=1) >= _TOLERANCE / n_classes
        if not unfinished.any():
            break
        for at in classes:
            change = unfinished * (np.vecdot(p, slopes) - slopes[:, at]) / Q[:, at, at]
            p[:, at] += change
            p /= 1 + change[:, None]
            slopes = (slopes + change[:, None] * Q[:, at]) / (1 + change[:, None])
    return p
