"""Fit small class pairs in batches that share a Gram matrix."""

from dataclasses import replace

import numpy as np

from widemargin.operators.cluster.rows import ShardedRows
from widemargin.operators.kernel import Kernel
from widemargin.runtime.job import Job
from widemargin.solvers.batch import solve_batch
from widemargin.solvers.ladder import SMALL
from widemargin.training.formulations import SoftMargin
from widemargin.training.pairs import Problems
from widemargin.training.task import Formulation, Machine

# Up to this many rows share one matrix. More are cut into groups of classes, and each two groups share one.
_ONE_MATRIX_UP_TO, _GROUP_ROWS = 2000, 500


def fit_small_pairs(problems: Problems, formulation: Formulation, job: Job) -> list[Machine] | None:
    """Each pair's machine on the merged rows, or None unless all the pairs are small C problems."""
    counts, data = problems.class_sizes, problems.data
    small = len(counts) > 1 and min(counts) > 0 and sum(sorted(counts)[-2:]) <= SMALL
    here = data.choice.device == "cpu" and not isinstance(data.X, ShardedRows)
    if not (small and here and isinstance(formulation, SoftMargin)):
        return None
    if not formulation.fit_intercept or data.settings.max_iter is not None:
        return None
    kernel = problems.open(job)
    groups = (np.cumsum(counts) // _GROUP_ROWS).tolist() if sum(counts) > _ONE_MATRIX_UP_TO else [0] * len(counts)
    batches: dict[tuple[int, int], list[int]] = {}
    for position, (first, second) in enumerate(problems.pairs):
        batches.setdefault((groups[first], groups[second]), []).append(position)
    machines: dict[int, Machine] = {}

    def run(positions: list[int]) -> None:
        share = job.part(len(positions) / len(problems.pairs))
        machines.update(zip(positions, _fit_batch(problems, formulation, kernel, positions, share), strict=True))
        share.progress(1.0)

    job.threads.side_by_side(run, list(batches.values()))
    return [machines[position] for position in range(len(machines))]


def _fit_batch(
    problems: Problems, formulation: SoftMargin, kernel: Kernel, positions: list[int], job: Job
) -> list[Machine]:
    unseen = job.part(0.0)
    tasks, machines = [problems.task(position, kernel, unseen) for position in positions], []
    if job.out_of_time():  # The general solver makes a usable model in one round.
        return [formulation.fit(task) for task in tasks]
    solutions = solve_batch(kernel, [formulation.problem(task) for task in tasks], problems.data.settings, job)
    for task, solution in zip(tasks, solutions, strict=True):
        if solution.report.status == "converged":
            fitted = formulation.read(task, solution)
        else:
            fitted = formulation.fit(replace(task, guess=solution.beta if np.isfinite(solution.beta).all() else None))
            steps = fitted.report.iterations + solution.report.iterations
            fitted = replace(fitted, report=replace(fitted.report, iterations=steps))
        machines.append(fitted)
    return machines
