"""Linear support vector regression."""

from widemargin.runtime.job import Job
from widemargin.solvers.report import Report
from widemargin.training.linear_task import Hyperplanes, LinearRows, LinearTask, Options


def fit_regression(
    rows: LinearRows, epsilon: float, options: Options, job: Job, warm: Hyperplanes | None
) -> tuple[Hyperplanes, Report]:
    planes = rows.blank(1)
    (report,) = rows.solve([LinearTask(options, epsilon=epsilon)], job, warm, planes)
    return planes, report
