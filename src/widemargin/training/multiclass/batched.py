"""Fit class pairs in batches, and accept the models that are clearly solved."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from widemargin.operators.protocol import Kernel
from widemargin.runtime.arrays import Array
from widemargin.runtime.job import Job
from widemargin.solvers.kernel.audit import measured_rounding
from widemargin.solvers.kernel.batch import ENDING, NORM, PRIMAL, ROUTE, STEPS, VIOLATION, Series
from widemargin.solvers.kernel.in_memory import DEGENERATE, LACKS_PRECISION, SOLVED
from widemargin.solvers.report import blank_report
from widemargin.training.multiclass.batches import NO_COSTS, NO_TABLE, Batches, Round
from widemargin.training.multiclass.one_vs_one import OneVsOne
from widemargin.training.multiclass.pair_models import PairModels
from widemargin.training.task import BatchForm

_SOLVED, _STOPPED = blank_report("converged", ROUTE), blank_report("max_iter", ROUTE)
_DEGENERATE = replace(_SOLVED, degenerate=True)
_LEAST_MARGIN = 2  # Of the allowance over the errors in the audit.


def first_round(
    problems: OneVsOne, forms: Sequence[BatchForm], guess: Array | None, beta: Array, results: Array
) -> Round:
    """The round that fills `beta` with a table for each form."""
    settings, start = np.array([float(form.setting) for form in forms]), NO_TABLE if guess is None else guess
    return Round(
        Series(problems.member_weights[None], settings, forms[0].groups, NO_COSTS, start, beta, NO_TABLE), results
    )


def fit_batches(
    problems: OneVsOne, kernel: Kernel, batches: Batches, rounds: list[Round], path: Sequence[PairModels], job: Job
) -> None:
    """Finish each of the `path`'s models where the first of the rounds settles it."""
    batches.solve(rounds, job)
    results, series, max_iter = rounds[0].results, rounds[0].series, problems.data.settings.max_iter
    is_audited = batches.in_float32.any()
    if is_audited and not _passes_audit(problems, kernel, batches, results, series.beta):
        doubtful = batches.in_float32.copy()
        results[:, ENDING, doubtful] = LACKS_PRECISION
        batches.solve_again(doubtful, rounds, job)
    for models, result in zip(path, results, strict=True):
        outcomes = [(_SOLVED, result[ENDING] == SOLVED), (_DEGENERATE, result[ENDING] == DEGENERATE)]
        if max_iter and series.groups == 1:  # A ν model may have no margin yet to be scaled by.
            is_short = (result[ENDING] < SOLVED) & (result[VIOLATION] > problems.data.settings.tol)
            outcomes.append((_STOPPED, (result[STEPS] >= max_iter) & is_short & np.isfinite(result[PRIMAL])))
        for like, chosen in outcomes:
            if is_audited:
                models.finish(chosen & batches.in_float32, replace(like, verified="audit"))
            models.finish(chosen & ~batches.in_float32, like)
        models.is_centred[:] = models.is_done


def _passes_audit(problems: OneVsOne, kernel: Kernel, batches: Batches, results: Array, beta: Array) -> bool:
    """Whether a few of the pairs that were solved in float32 show rounding errors well within their allowance."""
    solved = np.flatnonzero(batches.in_float32 & (results[:, ENDING] >= SOLVED).any(axis=0))
    if not len(solved):
        return True
    # The largest coefficients and the farthest row make the largest errors.
    largest = solved[results[-1, NORM, solved].argmax()]
    farthest = problems.labels[problems.members[kernel.rounding_scales()[1][problems.members].argmax()]]
    has_farthest = (problems.pairs[0][solved] == farthest) | (problems.pairs[1][solved] == farthest)
    models = (problems.take_pair(beta[-1], position) for position in {largest, solved[has_farthest.argmax()]})
    return all(_LEAST_MARGIN * measured_rounding(kernel, *model) <= batches.rounding for model in models)
