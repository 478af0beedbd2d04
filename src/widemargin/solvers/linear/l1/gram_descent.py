"""Minimise a quadratic with an L1 penalty, given its Hessian: sweeps find the non-zeros, and Newton's steps their size.

Both change `weights` in place, keep `downhill` at minus the quadratic's gradient, and return whether they are done.
"""

import math

import numpy as np

from widemargin.runtime.arrays import Array, Vector
from widemargin.runtime.jit import inlined, jit
from widemargin.runtime.lapack import substitute
from widemargin.solvers.linear.l2.coordinate_descent import BURST_WORK
from widemargin.solvers.linear.systems import cholesky

GRAM_ROUNDS = 10


@inlined
def shrunk(weight: float, downhill: float, curvature: float, penalty: float) -> float:
    z = weight * curvature + downhill
    return (max(z - penalty, 0.0) + min(z + penalty, 0.0)) / curvature if curvature > 0 else weight * (penalty == 0)


@jit
def sweep_gram(hessian: Array, downhill: Vector, weights: Vector, penalty: Vector, wanted: float) -> bool:
    size = len(weights)
    for _ in range(min(10 + size // 10, int(4 * BURST_WORK / size**2))):
        violation = 0.0
        for column in range(size):
            new = shrunk(weights[column], downhill[column], hessian[column, column], penalty[column])
            change, weights[column] = new - weights[column], new
            if change != 0:
                violation = max(violation, abs(change) * hessian[column, column])
                for other in range(size):
                    downhill[other] -= change * hessian[column, other]
        if violation <= wanted:
            return True
    return False


@jit
def newton_on_gram(hessian: Array, downhill: Vector, weights: Vector, penalty: Vector) -> bool:
    size, free = len(weights), np.empty(len(weights), np.int64)
    # Each weight that a step brings to zero costs a new factor, so large models allow few.
    for _ in range(max(1, min(size, int(1e8 / size**3)))):
        count = 0
        for column in range(size):
            free[count] = column
            count += (weights[column] != 0 or penalty[column] == 0) and hessian[column, column] > 0
        if not count:
            return True
        part, step = np.empty((count, count)), np.empty(count)
        for place in range(count):
            step[place] = downhill[free[place]] - math.copysign(penalty[free[place]], weights[free[place]])
            for other in range(place + 1):
                part[place, other] = hessian[free[place], free[other]]
        substitute(cholesky(part, 1.0, np.zeros(count)), step)
        length, first = 1.0, -1
        for place in range(count):
            weight = weights[free[place]]
            if step[place] * weight < 0 and penalty[free[place]] > 0 and -weight / step[place] <= length:
                length, first = -weight / step[place], free[place]
        for place in range(count):
            weights[free[place]] += length * step[place]
            for other in range(size):
                downhill[other] -= length * step[place] * hessian[free[place], other]
        if first < 0:
            settled = True
            for column in range(size):
                settled &= weights[column] != 0 or abs(downhill[column]) <= penalty[column] * (1 + 1e-12)
            return settled
        weights[first] = 0.0
    return False
