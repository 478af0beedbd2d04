"""Platt's sigmoid for one class pair (Platt, 1999): the first class has probability 1 / (1 + exp(A·f + B))."""

import math

import numpy as np

from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import inlined, jit, specialised


@jit
def fit_sigmoids(
    held_out: Array,
    weights: Vector,
    starts: Indices,
    pairs: tuple[Indices, Indices],
    with_offset: bool,
    slopes: Vector,
    offsets: Vector,
    first: int,
    last: int,
) -> None:
    """For some class pairs, from a table of scores that is laid out like their coefficients. NaN is no score."""
    scores, signs, kept = np.empty(len(weights)), np.empty(len(weights)), np.empty(len(weights))
    for pair in range(first, last):
        a, b, count = pairs[0][pair], pairs[1][pair], 0
        for label, against, sign in (a, b - 1, 1.0), (b, a, -1.0):
            for row in range(starts[label], starts[label + 1]):
                if abs(held_out[against, row]) < math.inf:
                    scores[count], signs[count], kept[count] = held_out[against, row], sign, weights[row]
                    count += 1
        slopes[pair], offsets[pair] = _fit_sigmoid(scores[:count], signs[:count], kept[:count], with_offset)


@specialised
def _fit_sigmoid(scores: Vector, signs: Vector, weights: Vector, with_offset: bool) -> tuple[float, float]:
    """(A, B) by weighted maximum likelihood on Platt's smoothed targets, with the slope kept positive.

    The scores are standardised in place, and the signs become the targets.
    """
    total = positive = centre = spread = 0.0
    for i in range(len(scores)):
        total, positive = total + weights[i], positive + weights[i] * (signs[i] > 0)
        centre += weights[i] * scores[i] * with_offset
    if not total:
        return -1.0, 0.0
    centre /= total
    for i in range(len(scores)):
        spread += weights[i] * (scores[i] - centre) ** 2
    spread = max(math.sqrt(spread / total), 1e-9)
    for i in range(len(scores)):
        scores[i] = (scores[i] - centre) / spread
        signs[i] = (positive + 1) / (positive + 2) if signs[i] > 0 else 1 / (total - positive + 2)
    # Few rows or no signal can give a slope of either sign. One within its standard error of zero fits as well.
    slope, offset, least = 0.0, 0.0, min(1 / math.sqrt(total), spread)
    for fit_slope in True, False:
        if slope < least:
            slope, offset = _logistic(scores, signs, weights, 0.0 if fit_slope else least, fit_slope, with_offset)
    return -slope / spread, slope * centre / spread - offset


@inlined
def _logistic(
    x: Vector, targets: Vector, weights: Vector, slope: float, fit_slope: bool, fit_offset: bool
) -> tuple[float, float]:
    """Newton's method with step halving on the cross-entropy of σ(slope·x + offset)."""
    offset, best, step_slope, step_offset = 0.0, np.inf, 0.0, 0.0
    for _ in range(200):
        loss = pull_slope = pull_offset = mixed = 0.0
        bend_slope = bend_offset = 1e-12
        for i in range(len(x)):
            z = slope * x[i] + offset
            decay = math.exp(-abs(z))
            error = weights[i] * (targets[i] - (1.0 if z > 0 else decay) / (1 + decay))
            bend = weights[i] * decay / (1 + decay) ** 2
            loss += weights[i] * (max(z, 0.0) - targets[i] * z + math.log1p(decay))
            pull_slope, pull_offset = pull_slope + error * x[i] * fit_slope, pull_offset + error * fit_offset
            bend_slope, bend_offset, mixed = bend_slope + bend * x[i] ** 2, bend_offset + bend, mixed + bend * x[i]
        if loss > best * (1 + 1e-12):
            step_slope, step_offset = step_slope / 2, step_offset / 2
            slope, offset = slope - step_slope, offset - step_offset
            continue
        mixed *= fit_slope and fit_offset
        determinant = max(bend_slope * bend_offset - mixed**2, 1e-12 * bend_slope * bend_offset)
        step_slope = (bend_offset * pull_slope - mixed * pull_offset) / determinant
        step_offset = (bend_slope * pull_offset - mixed * pull_slope) / determinant
        slope, offset, best = slope + step_slope, offset + step_offset, loss
        if abs(step_slope) + abs(step_offset) < 1e-7:
            break
    return slope, offset
