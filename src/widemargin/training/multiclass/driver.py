"""Fit all the problems of a kernel model. `fit`, `svc_path` and calibration all go through here."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from widemargin.operators.protocol import Kernel
from widemargin.runtime.arrays import Array
from widemargin.runtime.job import Job
from widemargin.solvers.kernel.batch import ROUTE, VIOLATION
from widemargin.training.multiclass.batched import first_round, fit_batches
from widemargin.training.multiclass.batches import Batches, Round
from widemargin.training.multiclass.centroids import complete
from widemargin.training.multiclass.one_vs_one import OneVsOne
from widemargin.training.multiclass.pair_models import PairModels
from widemargin.training.task import BinaryTask, Formulation


class FollowUp(Protocol):
    """Further problems on each pair's rows, to be solved while its kernel values are still at hand."""

    def round(self, models: PairModels) -> Round:
        """For pairs in batches, after the round that fills in these models."""

    def unfinished(self) -> Array:
        """Whether each pair is still to be done."""

    def fit_alone(self, position: int, task: BinaryTask, models: PairModels) -> None: ...


def fit_path(
    problems: OneVsOne,
    formulations: Sequence[Formulation],
    job: Job,
    guess: Array | None = None,
    follow_ups: Sequence[FollowUp] = (),
) -> tuple[list[PairModels], Kernel]:
    """For each formulation, the model of each pair. Each starts from the one before, and may have a follow-up.

    `guess` is a table of coefficients for the first to start from.
    """
    kernel, beta = problems.open(job), problems.blank_tables(len(formulations))
    results = np.zeros((len(beta), VIOLATION + 1, len(problems.pair_sizes)))
    path = [PairModels(problems, *arrays) for arrays in zip(beta, results, strict=True)]
    forms = [form for each in formulations if (form := getattr(each, "batch_form", None))]
    if len(forms) == len(formulations) and (batches := Batches(problems, kernel)).is_taken.any():
        others = [follow_up.round(models) for follow_up, models in zip(follow_ups, path, strict=False)]
        fit_batches(problems, kernel, batches, [first_round(problems, forms, guess, beta, results), *others], path, job)
    # A follow-up of a model that has yet to be finished must be made again.
    lacks_follow_up = [each.unfinished() | ~models.is_done for each, models in zip(follow_ups, path, strict=False)]

    def work(position: int, own_kernel: Kernel, share: Job) -> None:
        part = 1 / (len(formulations) + len(follow_ups))
        for step, (formulation, models) in enumerate(zip(formulations, path, strict=True)):
            if not models.is_done[position]:
                steps = int(models.steps[position])
                start = beta[step] if steps else beta[step - 1] if step else guess
                task = problems.task(position, own_kernel, share.part(part), start)
                task.steps.spend(steps, ROUTE if steps else ())
                models.put(position, task, problems.solve(formulation, task))
        for follow_up, models, lacks in zip(follow_ups, path, lacks_follow_up, strict=False):
            if lacks[position]:
                follow_up.fit_alone(position, problems.task(position, own_kernel, share.part(part)), models)
        for models in path:
            models.drop_arrays(position)
        share.progress(1.0)

    is_left = np.any([~models.is_done for models in path] + lacks_follow_up, axis=0)
    problems.each(kernel, job, work, is_left.nonzero()[0])
    for formulation, models in zip(formulations, path, strict=True):
        complete(problems, models, formulation, kernel, job)
    return path, kernel
