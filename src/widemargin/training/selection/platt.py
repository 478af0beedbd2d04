"""Platt's sigmoid for one class pair (Platt, 1999): the first class has probability 1 / (1 + exp(A·f + B))."""

import math

import numpy as np

from widemargin.runtime.arrays import Vector
from widemargin.runtime.jit import jit


def fit_sigmoid(scores: Vector, signs: Vector, weights: Vector, with_offset: bool) -> tuple[float, float]:
    """(A, B) by weighted maximum likelihood on Platt's smoothed targets, with the slope kept positive."""
    total, positive = float(weights.sum()), float(weights[signs > 0].sum())
    if not total:
        return -1.0, 0.0
    targets = np.where(signs > 0, (positive + 1) / (positive + 2), 1 / (total - positive + 2))
    centre = float(weights @ scores) / total if with_offset else 0.0
    spread = max(math.sqrt(float(weights @ (scores - centre) ** 2) / total), 1e-9)
    standard = (scores - centre) / spread
    slope, offset = _logistic(standard, targets, weights, 0.0, True, with_offset)
    # Few rows or no signal can give a slope of either sign. One within its standard error of zero fits as well.
    least = min(1 / math.sqrt(total), spread)
    if slope < least:
        slope, offset = _logistic(standard, targets, weights, least, False, with_offset)
    return -slope / spread, slope * centre / spread - offset


@jit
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
