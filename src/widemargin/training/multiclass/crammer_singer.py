"""A linear classifier from Crammer and Singer's one problem for all the classes."""

from dataclasses import replace

import numpy as np

from widemargin.runtime.arrays import Vector
from widemargin.runtime.job import Job
from widemargin.solvers.constant import ROUNDING, may_be_constant
from widemargin.solvers.report import Report
from widemargin.training.linear_task import Hyperplanes, LinearRows, LinearTask, Options
from widemargin.training.multiclass.absent_classes import never_predict, present_classes


def fit_crammer_singer(
    rows: LinearRows, class_weights: Vector, options: Options, job: Job, warm: Hyperplanes | None
) -> tuple[Hyperplanes, Report]:
    """A hyperplane for each class; with two classes, their difference."""
    present = present_classes(rows.class_totals, class_weights)
    binary = len(present) == 2
    if binary and warm is not None:
        warm = _as_two(warm)
    planes = rows.blank(len(present))
    (report,) = rows.solve([LinearTask(options, planes=present, class_factors=class_weights)], job, warm, planes)
    never_predict(planes, ~present)
    if may_be_constant(report):
        costs = options.C * rows.class_totals * class_weights
        report = replace(report, degenerate=report.loss >= _constant_loss(costs, options) * (1 - ROUNDING))
    return _as_difference(planes) if binary else planes, report


def _constant_loss(class_costs: Vector, options: Options) -> float:
    """Equal scores lose 1 on every row. Letting the heaviest class lead by 1 loses 2 on each of the others' rows."""
    total = float(class_costs.sum())
    return min(total, 2 * (total - float(class_costs.max()))) if options.fit_intercept else total


def _as_difference(planes: Hyperplanes) -> Hyperplanes:
    scaled_alpha = None if planes.scaled_alpha is None else planes.scaled_alpha[1:]
    return Hyperplanes(np.diff(planes.weights, axis=0), np.diff(planes.intercepts), scaled_alpha)


def _as_two(difference: Hyperplanes) -> Hyperplanes:
    signs = np.array([[-1.0], [1.0]])
    scaled_alpha = None if difference.scaled_alpha is None else signs * difference.scaled_alpha
    return Hyperplanes(signs * difference.weights / 2, signs[:, 0] * difference.intercepts / 2, scaled_alpha)
