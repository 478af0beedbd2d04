"""The augmented Lagrangian method of `newton`, for Crammer and Singer's problem.

A row's blame is the projection of anchor + σ·gain. It is linear in the scores of the classes that *share* the
row, so the Hessian joins each two of those as a spring would.
"""

import math
from itertools import combinations

import numpy as np

from widemargin.operators.feature_loops import Storage, row_add, row_dot
from widemargin.operators.features import tiled
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import jit
from widemargin.solvers.linear.line_search import line_search
from widemargin.solvers.linear.multiclass import Multiclass, project
from widemargin.solvers.linear.newton import MOST_STEPS, ROUGH, Schedule, small_gradient
from widemargin.solvers.linear.problem import Point, Search
from widemargin.solvers.linear.systems import cholesky, conjugate_gradients, solve_factored

WIDEST_FACTOR = 2000
_DAMPING = 1e-11


def solve_by_newton(problem: Multiclass, search: Search, start: Point | None) -> None:
    """Leave the best point found in `search`."""
    start = start or problem.origin
    W, blame, schedule = start.w, start.share, Schedule(problem.features, problem.cost, 1.0)
    bounds, gains = problem.certify(W, blame, search)
    while not search.finished and math.isfinite(bounds.primal):
        closing = search.idle_rounds >= 2 or bounds.gap < 100 * search.goal.gap
        W, blame, steps = _minimise(problem, W, blame, gains, schedule.sigma, search, closing)
        bounds, gains = problem.certify(W, blame, search)
        if not schedule.advance(steps, search):
            return


def _minimise(
    problem: Multiclass, W: Array, anchor: Array, gains: Array, sigma: float, search: Search, closing: bool
) -> tuple[Array, Array, int]:
    # A row's z can be shifted freely, and is kept near zero for the classes that share it.
    z, penalty = anchor + sigma * (gains - gains.max(axis=1, keepdims=True)), problem.penalty
    blame, sharing = _project(problem, z)
    crossed, last_descent, size = True, math.inf, problem.features.typical_square
    small = small_gradient(problem.features, search, search.bounds.dual)
    for steps in range(1, MOST_STEPS + 1):
        downhill = problem.pull(blame) - penalty * W
        if steps > 1 and np.vdot(downhill, downhill) + size * downhill[:, -1] @ downhill[:, -1] <= small:
            break
        direction = _direction(problem, sharing, sigma, downhill, search)
        descent = float(np.vdot(downhill, direction))
        search.iterations += 1
        if not 0 < descent < math.inf or (not crossed and descent > 0.25 * last_descent):
            break
        motion = problem.leads(direction)
        step = _search_line(problem, z, blame, motion, sigma, descent, float((penalty * direction**2).sum()))
        z += step * sigma * motion
        z -= np.trunc(z.max(axis=1, keepdims=True))
        W, last_descent, before = W + step * direction, descent, sharing
        blame, sharing = _project(problem, z)
        crossed = not np.array_equal(before, sharing)
        distance = problem.cost @ ((blame - anchor) ** 2).sum(axis=1) / sigma
        if search.exhausted() or (not closing and descent <= ROUGH * distance):
            break
    return W, blame, steps


def _project(problem: Multiclass, z: Array) -> tuple[Array, Array]:
    """The blame, and which classes share each row."""
    blame = np.empty_like(z)
    tiled(
        problem.features.threads, lambda tile: project(z[tile], problem.labels[tile], blame[tile]), len(z), 8 * z.size
    )
    sharing = blame > 0
    sharing[problem.own] = blame[problem.own] > -1
    return blame, sharing


def _search_line(
    problem: Multiclass, z: Array, blame: Array, motion: Array, sigma: float, descent: float, curvature: float
) -> float:
    def probe(step: float) -> tuple[float, float]:
        problem.features.threads.checkpoint()
        new, sharing = _project(problem, z + step * sigma * motion)
        shared, counts = motion * sharing, np.maximum(sharing.sum(axis=1), 1)
        bends = np.einsum("ij,ij->i", shared, shared) - shared.sum(axis=1) ** 2 / counts
        return float(problem.cost @ np.einsum("ij,ij->i", new - blame, motion)), sigma * float(problem.cost @ bends)

    return line_search(probe, descent, curvature)


def _direction(problem: Multiclass, sharing: Array, sigma: float, downhill: Array, search: Search) -> Array:
    counts = sharing.sum(axis=1)
    places = np.flatnonzero(counts > 1)
    band, sharing, counts = problem.features.restrict(places), sharing[places], counts[places]
    stiffness, (n_classes, width) = sigma * problem.cost[places], downhill.shape
    # Nothing holds the intercepts' mean, nor the intercept of a class that shares no row.
    penalty = np.tile(problem.penalty, (n_classes, 1))
    if problem.free_intercept:
        penalty[:, -1] = sigma * problem.cost.min() * np.where(sharing.any(axis=0), 1e-7, 1e-2)
    # Nor does much hold two groups of classes apart in a huge column, and a long step there drowns their details.
    penalty[:, :-1] += _DAMPING * sigma * problem.cost.mean() * problem.features.typical_entries[:-1] ** 2
    if downhill.size <= WIDEST_FACTOR:
        hessian = np.zeros((n_classes, width, n_classes, width))
        for first, second in combinations(range(n_classes), 2):
            if (both := sharing[:, first] & sharing[:, second]).any():
                band.threads.checkpoint()
                spring = np.tril(band.gram(stiffness / counts * both))
                hessian[first, :, first] += spring
                hessian[second, :, second] += spring
                hessian[second, :, first] -= spring + np.tril(spring, -1).T
        factor = cholesky(hessian.reshape(downhill.size, -1), 1.0, penalty.ravel())
        return solve_factored(factor, downhill.ravel()).reshape(downhill.shape)

    def apply(V: Array) -> Array:
        def add(tile: slice) -> Array:
            image = np.zeros_like(V)
            _add_springs(band.storage, band.rows[tile], sharing[tile], stiffness[tile], V, image, np.empty(n_classes))
            return image

        work = 2 * float(counts.sum()) * band.row_work
        image: Array = sum(tiled(band.threads, add, band.size, work, most=work / (8 * V.size)), penalty * V)
        return image

    # One diagonal for all classes keeps the rows of the direction summing to zero, as those of the optimum do.
    diagonal = penalty.max(axis=0) + band.squares(stiffness * (counts - 1) / n_classes)[1]
    return conjugate_gradients(apply, downhill, diagonal, search)


@jit
def _add_springs(
    storage: Storage, rows: Indices, sharing: Array, stiffness: Vector, V: Array, image: Array, scores: Vector
) -> None:
    for place in range(len(rows)):
        total, count = 0.0, 0
        for label in range(len(V)):
            if sharing[place, label]:
                scores[label] = row_dot(storage, rows[place], V[label])
                total, count = total + scores[label], count + 1
        for label in range(len(V)):
            if sharing[place, label]:
                row_add(storage, rows[place], stiffness[place] * (scores[label] - total / count), image[label])
