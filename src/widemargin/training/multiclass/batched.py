"""Fit small class pairs in batches that share a Gram matrix."""

from dataclasses import replace

import numpy as np

from widemargin.operators.cluster.rows import ShardedRows
from widemargin.operators.protocol import Kernel
from widemargin.runtime.job import Job
from widemargin.solvers.kernel.batch import solve_batch
from widemargin.solvers.kernel.problem import Solution
from widemargin.solvers.stopping import SMALL
from widemargin.training.formulations.soft_margin import SoftMargin
from widemargin.training.multiclass.one_vs_one import OneVsOne
from widemargin.training.task import BinaryModel, BinaryTask, Formulation

# Up to this many rows share one matrix. More are cut into groups of classes, and each two groups share one.
_ONE_MATRIX_UP_TO, _GROUP_ROWS = 2000, 500
_GROUP_CLASSES = 32  # So that a batch ends within a tenth of a second, which is how soon `max_time` is seen.


def fit_small_pairs(problems: OneVsOne, formulation: Formulation, job: Job) -> list[BinaryModel | None] | None:
    """None unless all the pairs are small C problems. Else each one's machine on the merged rows, if it had time."""
    counts, data = problems.class_sizes, problems.data
    small = len(counts) > 1 and min(counts) > 0 and sum(sorted(counts)[-2:]) <= SMALL
    here = data.choice.device == "cpu" and not isinstance(data.X, ShardedRows)
    if not (small and here and isinstance(formulation, SoftMargin)):
        return None
    if not formulation.fit_intercept or data.settings.max_iter is not None:
        return None
    kernel = problems.open(job)
    groups = [0] * len(counts)
    if sum(counts) > _ONE_MATRIX_UP_TO or len(counts) > 2 * _GROUP_CLASSES:
        groups = (np.cumsum(np.maximum(counts, _GROUP_ROWS // _GROUP_CLASSES)) // _GROUP_ROWS).tolist()
    batches: dict[tuple[int, int], list[int]] = {}
    for position, (first, second) in enumerate(problems.pairs):
        batches.setdefault((groups[first], groups[second]), []).append(position)
    models: dict[int, BinaryModel | None] = {}

    def run(positions: list[int]) -> None:
        if problems.too_late(job):
            return
        share = job.part(len(positions) / len(problems.pairs))
        models.update(zip(positions, _fit_batch(problems, formulation, kernel, positions, share), strict=True))
        share.progress(1.0)

    job.threads.side_by_side(run, list(batches.values()))
    return [models.get(position) for position in range(len(problems.pairs))]


def _fit_batch(
    problems: OneVsOne, formulation: SoftMargin, kernel: Kernel, positions: list[int], job: Job
) -> list[BinaryModel | None]:
    unseen = job.part(0.0)
    tasks = [problems.task(position, kernel, unseen) for position in positions]
    if job.out_of_time():  # The general solver makes a usable model in one round.
        return [None if problems.too_late(job) else formulation.fit(task) for task in tasks]

    def finish(task: BinaryTask, solution: Solution) -> BinaryModel | None:
        if solution.report.status == "converged":
            return formulation.read(task, solution)
        if problems.too_late(job):
            return None
        fitted = formulation.fit(replace(task, guess=solution.beta if np.isfinite(solution.beta).all() else None))
        steps = fitted.report.iterations + solution.report.iterations
        return replace(fitted, report=replace(fitted.report, iterations=steps))

    solutions = solve_batch(kernel, [formulation.problem(task) for task in tasks], problems.data.settings, job)
    return list(map(finish, tasks, solutions))
