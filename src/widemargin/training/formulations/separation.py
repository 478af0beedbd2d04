"""Whether a hyperplane separates two classes, and the least slack if none does.

Neither depends on the columns' units, so both are asked of columns scaled alike, at a penalty so large that the
norm term only breaks ties.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from widemargin.operators.features.products import Features
from widemargin.operators.features.storage import prepare
from widemargin.runtime.arrays import Indices, Matrix, Vector
from widemargin.runtime.job import Job
from widemargin.runtime.sizes import SMALL
from widemargin.solvers.linear.problem import LinearProblem
from widemargin.solvers.linear.state import Point, Tolerance
from widemargin.solvers.report import Report
from widemargin.training.linear import solve
from widemargin.training.task import BinaryTask

# Margins narrower than this, in units of the columns' spread, count as none.
NARROWEST_MARGIN = 1e-10
_SLACK_PENALTIES = 1e2, 1e4, 1e6, 1e9, 1e12


@dataclass(frozen=True)
class Separation:
    separable: bool
    places: Indices
    beta: Vector
    """Coefficients of the rows at `places`. They give the separator, or else a point in both classes' hulls."""
    w: Vector
    """Weights under which, if the classes are separable, every y·f(x) is at least 1."""
    widest: float
    """A bound on the margin."""


def scaled_alike(X: Matrix, rows: Indices, fit_intercept: bool, job: Job) -> tuple[Features, Vector]:
    """A copy of the rows with each column at a root mean square of 1, and the factors that it took."""
    features = prepare(X, job.threads, float(fit_intercept), fit_intercept, rows)
    spread = np.sqrt(features.squares(np.full(len(rows), 1 / len(rows)))[:-1])
    factors, scaled = 1 / np.where(spread > 0, spread, 1.0), features.matrix()
    if sparse.issparse(scaled):
        scaled.data *= factors[scaled.indices]
    else:
        scaled *= factors
    return prepare(scaled, job.threads, float(fit_intercept), False), factors


def separate(features: Features, signs: Vector, narrowest: float, task: BinaryTask) -> Separation | None:
    """Decide on a few rows, adding those that a separator gets wrong. None if a limit came first."""
    batch = max(2 * features.width, 10)
    by_class = (np.flatnonzero(signs == sign) for sign in (-1, 1))
    places = np.concatenate([members[:: max(1, len(members) // batch)] for members in by_class])
    penalty = 1e-12 * narrowest**-2
    while True:
        rows, sides = features.restrict(places), signs[places]
        problem = LinearProblem(
            sides, np.full(len(places), penalty), sides.astype(np.int8), 0.0, True, features.constant != 0
        )
        point, report = _solve(rows, problem, 1e-3, task)
        if report.status in ("max_iter", "max_time"):
            return None
        clearance, beta = signs * features.scores(point.w), penalty * point.scaled_alpha
        widest = float(np.linalg.norm(rows.combine(beta)[:-1]) / np.abs(beta).sum()) if beta.any() else np.inf
        if clearance[places].min() < 0.5:
            if widest <= narrowest or penalty > 0.5 * narrowest**-2:
                return Separation(False, places, beta, point.w[:-1], widest)
            penalty *= 1e4
            continue
        wrong = np.flatnonzero(clearance < 0.5)
        if not len(wrong):
            return Separation(True, places, beta, point.w[:-1] / clearance.min(), widest)
        places = np.concatenate([places, wrong[np.argsort(clearance[wrong])[: max(batch, len(places) // 2)]]])


def least_slack(features: Features, signs: Vector, weights: Vector, task: BinaryTask) -> float:
    """The least weighted total of hinge losses that any hyperplane has."""
    least, point = np.inf, None
    for penalty in _SLACK_PENALTIES:
        costs = penalty * weights / weights.mean()
        problem = LinearProblem(signs, costs, signs.astype(np.int8), 0.0, False, features.constant != 0)
        point, report = _solve(features, problem, 1e-7, task, point)
        slack = float(weights @ np.maximum(1 - signs * features.scores(point.w), 0))
        if slack <= 1e-7 * weights.min():
            return 0.0
        settled, least = slack > least * (1 - 1e-7) and features.size > SMALL, min(slack, least)
        if settled or report.status != "converged":
            break
    return least


def _solve(
    features: Features, problem: LinearProblem, gap: float, task: BinaryTask, start: Point | None = None
) -> tuple[Point, Report]:
    job = task.job.part(0.0)
    point, report = solve(features, problem, Tolerance(gap), task.steps.left, job, task.data.thresholds, start)
    task.steps.spend(report.iterations, ("separation",))
    return point, report
