"""Fit all the problems of a kernel model. `fit`, `svc_path` and calibration all go through here."""

from collections.abc import Callable, Sequence

from widemargin.operators.protocol import Kernel
from widemargin.runtime.job import Job
from widemargin.training.multiclass.batched import fit_batches
from widemargin.training.multiclass.centroids import complete
from widemargin.training.multiclass.one_vs_one import Coefficients, OneVsOne
from widemargin.training.task import BinaryModel, BinaryTask, Formulation

# Given a pair's position, its task and its model, while its kernel values are still at hand.
FollowUp = Callable[[int, BinaryTask, BinaryModel], None]


def fit_path(
    problems: OneVsOne,
    formulations: Sequence[Formulation],
    job: Job,
    guesses: Sequence[Coefficients] | None = None,
    follow_ups: Sequence[FollowUp] = (),
) -> list[list[BinaryModel]]:
    """For each formulation, the model of each pair. Each starts from the one before, and may have a follow-up."""
    kernel = problems.open(job)
    by_pair = fit_batches(problems, kernel, formulations, job.part(0.0) if follow_ups else job, guesses)

    def work(position: int, own_kernel: Kernel, share: Job) -> None:
        part = 1 / (len(formulations) + len(follow_ups))
        task = problems.task(position, own_kernel, share.part(part), guesses[position] if guesses else None)
        if position not in by_pair:
            models = [problems.solve(formulations[0], task)]
            for formulation in formulations[1:]:
                models.append(problems.solve(formulation, task.following(models[-1], share.part(part))))
            by_pair[position] = models
        for follow_up, model in zip(follow_ups, by_pair[position], strict=False):
            follow_up(position, task, model)
        share.progress(1.0)

    positions = range(len(problems.pairs))
    if unfinished := [position for position in positions if follow_ups or position not in by_pair]:
        problems.each(kernel, job, work, unfinished)
    path = []
    for step, formulation in enumerate(formulations):
        found = [problems.on_original_rows(by_pair[place][step]) if place in by_pair else None for place in positions]
        path.append(complete(problems, found, formulation, job))
    return path
