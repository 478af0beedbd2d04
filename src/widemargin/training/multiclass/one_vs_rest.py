"""A linear classifier with a hyperplane for each class against the rest, or one for two classes."""

import time

import numpy as np

from widemargin.runtime.arrays import Vector
from widemargin.runtime.job import Job
from widemargin.solvers.report import Report, combine
from widemargin.training.linear_task import Hyperplanes, LinearRows, LinearTask, Options
from widemargin.training.multiclass.absent_classes import never_predict, present_classes

_NOTHING_TO_SOLVE = Report(
    "converged", primal=0.0, dual=0.0, norm=0.0, loss=0.0, gap=0.0, violation=0.0, iterations=0, seconds=0.0
)


def fit_one_vs_rest(
    rows: LinearRows, class_weights: Vector, options: Options, job: Job, warm: Hyperplanes | None
) -> tuple[Hyperplanes, Report]:
    """With more than two classes a class's weight counts only against the rest, as in LIBLINEAR."""
    began = time.perf_counter()
    present = present_classes(rows.class_totals, class_weights)
    if len(present) == 2:
        planes = rows.blank(1)
        task = LinearTask(options, class_factors=class_weights, positive_class=1)
        return planes, rows.solve([task], job, warm, planes)[0]

    def against_the_rest(label: int) -> LinearTask:
        factors = np.ones(len(present))
        factors[label] = class_weights[label]
        return LinearTask(options, planes=label, class_factors=factors, positive_class=label)

    planes = rows.blank(len(present))
    labels = np.flatnonzero(present).tolist()
    solved = rows.solve([against_the_rest(label) for label in labels], job, warm, planes)
    never_predict(planes, ~present)
    by_label = dict(zip(labels, solved, strict=True))
    reports = [by_label.get(label, _NOTHING_TO_SOLVE) for label in range(len(present))]
    return planes, combine(reports, time.perf_counter() - began)
