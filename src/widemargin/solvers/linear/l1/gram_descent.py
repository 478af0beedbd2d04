"""Minimise a quadratic with an L1 penalty, given its Hessian: sweeps find the non-zeros, and Newton's steps their size.

Both change `weights` in place, keep the quadratic's `negative_gradient` up to date, and return whether they are done.
The sweeps are the covariance updates of Friedman, Hastie and Tibshirani, "Regularization paths for generalized linear
models via coordinate descent" (2010).
"""

import math

import numpy as np

from widemargin.runtime.arrays import Array, Vector
from widemargin.runtime.jit import inlined, jit
from widemargin.solvers.linear.cholesky import cholesky, substitute
from widemargin.solvers.linear.state import WORK_BETWEEN_CHECKS

GRAM_ROUNDS = 10


@inlined
def soft_threshold(weight: float, negative_gradient: float, curvature: float, penalty: float) -> float:
    """The best value of one weight, with the others fixed."""
    if not curvature > 0:
        return weight if penalty == 0 else 0.0
    z = weight * curvature + negative_gradient
    return (max(z - penalty, 0.0) + min(z + penalty, 0.0)) / curvature


@jit
def sweep_gram(hessian: Array, negative_gradient: Vector, weights: Vector, penalty: Vector, wanted: float) -> bool:
    size = len(weights)
    for _ in range(min(10 + size // 10, int(4 * WORK_BETWEEN_CHECKS / size**2))):
        violation = 0.0
        for column in range(size):
            new = soft_threshold(weights[column], negative_gradient[column], hessian[column, column], penalty[column])
            change = new - weights[column]
            weights[column] = new
            if change != 0:
                violation = max(violation, abs(change) * hessian[column, column])
                for other in range(size):
                    negative_gradient[other] -= change * hessian[column, other]
        if violation <= wanted:
            return True
    return False


@jit
def newton_on_gram(hessian: Array, negative_gradient: Vector, weights: Vector, penalty: Vector) -> bool:
    size = len(weights)
    free = np.empty(size, np.int64)
    # Each weight that a step brings to zero costs a new factor, so large models allow few.
    for _ in range(max(1, min(size, int(1e8 / size**3)))):
        count = 0
        for column in range(size):
            if (weights[column] != 0 or penalty[column] == 0) and hessian[column, column] > 0:
                free[count] = column
                count += 1
        if not count:
            return True
        free_hessian, step = np.empty((count, count)), np.empty(count)
        for place in range(count):
            column = free[place]
            step[place] = negative_gradient[column] - math.copysign(penalty[column], weights[column])
            for other in range(place + 1):
                free_hessian[place, other] = hessian[column, free[other]]
        substitute(cholesky(free_hessian, 1.0, np.zeros(count)), step)
        length, first_at_zero = 1.0, -1
        for place in range(count):
            weight = weights[free[place]]
            if step[place] * weight < 0 and penalty[free[place]] > 0 and -weight / step[place] <= length:
                length, first_at_zero = -weight / step[place], free[place]
        for place in range(count):
            weights[free[place]] += length * step[place]
            for other in range(size):
                negative_gradient[other] -= length * step[place] * hessian[free[place], other]
        if first_at_zero < 0:
            settled = True
            for column in range(size):
                settled &= weights[column] != 0 or abs(negative_gradient[column]) <= penalty[column] * (1 + 1e-12)
            return settled
        weights[first_at_zero] = 0.0
    return False
