"""Fit the small class pairs in batches, each of which shares one Gram matrix."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from widemargin.operators.protocol import Kernel
from widemargin.runtime.job import Job
from widemargin.runtime.sizes import SMALL
from widemargin.solvers.kernel.batch import Batch
from widemargin.solvers.kernel.problem import Solution
from widemargin.training.multiclass.one_vs_one import Coefficients, OneVsOne
from widemargin.training.routes import is_batched
from widemargin.training.runner import from_guess
from widemargin.training.task import BinaryModel, BinaryTask, Formulation, SingleProblem

_GROUP_CLASSES = 32  # So that a batch ends within a tenth of a second, which is how soon `max_time` is seen.


def fit_batches(
    problems: OneVsOne,
    kernel: Kernel,
    formulations: Sequence[Formulation],
    job: Job,
    guesses: Sequence[Coefficients] | None,
) -> dict[int, list[BinaryModel]]:
    """For each pair that a batch took and had time for, its model under each formulation, on the merged rows."""
    batchable = [each for each in formulations if isinstance(each, SingleProblem) and each.fit_intercept]
    if len(batchable) < len(formulations) or not (batches := _batches(problems, kernel)):
        return {}
    fitted: dict[int, list[BinaryModel]] = {}
    work = [size**2 for size in problems.pair_sizes]
    all_work = sum(work)

    def run(positions: list[int]) -> None:
        if job.out_of_time():  # The general solver makes a usable model in one round.
            return
        share = job.part(sum(map(work.__getitem__, positions)) / all_work)
        unseen = share.part(0.0)
        tasks = [
            problems.task(position, kernel, unseen, guesses[position] if guesses else None) for position in positions
        ]
        paths = zip(positions, _fit_batch(problems, tasks, batchable, unseen), strict=True)
        fitted.update((position, models) for position, models in paths if len(models) == len(formulations))
        share.progress(1.0)

    job.threads.side_by_side(run, batches)
    return fitted


def _batches(problems: OneVsOne, kernel: Kernel) -> list[list[int]]:
    """The positions of each batch's pairs."""
    counts, thresholds = problems.class_sizes, problems.data.thresholds
    taken = {size for size in set(problems.pair_sizes) if is_batched(size, kernel.location, thresholds)}
    if problems.classes is None or not taken:
        return []
    small = [count * (count < max(taken)) for count in counts]
    # Classes that do not fit one matrix are cut into groups, and each two groups share one.
    groups = [0] * len(counts)
    if sum(small) > thresholds.blocks.one_block or len(counts) > 2 * _GROUP_CLASSES:
        groups = (np.cumsum(np.maximum(small, SMALL // _GROUP_CLASSES)) // SMALL).tolist()
    batches: dict[tuple[int, int], list[int]] = {}
    for position, (first, second) in enumerate(problems.pairs):
        if counts[first] and counts[second] and counts[first] + counts[second] in taken:
            batches.setdefault((groups[first], groups[second]), []).append(position)
    return list(batches.values())


def _fit_batch(
    problems: OneVsOne, tasks: list[BinaryTask], formulations: Iterable[SingleProblem], job: Job
) -> list[list[BinaryModel]]:
    """For each task, its models for as long as there was time. Each starts from the one before."""
    batch = Batch(tasks[0].kernel, [task.rows for task in tasks])
    paths: list[list[BinaryModel]] = [[] for _ in tasks]
    for step, formulation in enumerate(formulations):
        if step:
            tasks = [task.following(path[-1]) for task, path in zip(tasks, paths, strict=True)]
        posed = [from_guess(task, formulation.problem(task)) for task in tasks]
        for task, solution, path in zip(tasks, batch.solve(posed, problems.data.settings, job), paths, strict=True):
            if solution.report.status == "converged":
                path.append(formulation.read(task, solution))
            elif problems.too_late(job):
                return paths
            else:
                path.append(problems.solve(formulation, _continued(task, solution)))
    return paths


def _continued(task: BinaryTask, unfinished: Solution) -> BinaryTask:
    task.steps.spend(unfinished.report.iterations, unfinished.report.route)
    return replace(task, guess=unfinished.beta if np.isfinite(unfinished.beta).all() else None)
