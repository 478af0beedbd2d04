"""Fit every class pair on every fold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from widemargin.operators.protocol import Kernel
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.job import Job, Overdue
from widemargin.solvers.kernel.batch import ENDING, INTERCEPT, Series
from widemargin.solvers.kernel.in_memory import SOLVED
from widemargin.solvers.report import Report
from widemargin.training.multiclass.batches import NO_COSTS, NO_TABLE, Batches, Round, fold_results
from widemargin.training.multiclass.one_vs_one import OneVsOne
from widemargin.training.selection.fold_path import ParameterPath, fit_fold_path


@dataclass(frozen=True)
class Fold:
    weights: Vector
    """The training weight of every row; 0 for a row that is held out."""
    held_out: Indices


@dataclass(frozen=True)
class FoldTables:
    """The models of all the folds, the settings of one fold after another."""

    beta: Array
    """For each model, a table of the problems' members."""
    intercepts: Array
    """Shaped (models, pairs)."""
    coefs: list[dict[int, Vector]]
    """For each model of dense linear data, the w that solvers found, by pair."""
    centre: Vector
    """The other pairs' intercepts are for rows measured from here. Empty for the origin."""
    unfinished: list[Report]


def fold_weights(problems: OneVsOne, folds: Sequence[Fold]) -> Array:
    """Each fold's weights, summed onto the problems' members."""
    rows = np.arange(len(problems.weights))
    return np.array([problems.merged.gather(rows, fold.weights)[problems.members] for fold in folds])


def fit_folds(problems: OneVsOne, folds: Sequence[Fold], path: ParameterPath, job: Job) -> FoldTables:
    weights, kernel, count = fold_weights(problems, folds), problems.open(job), len(folds) * len(path.costs)
    beta, results = problems.blank_tables(count), fold_results(count, len(problems.pair_sizes))
    if path.fit_intercept:
        series = Series(weights, path.costs.astype(np.float64), 1, NO_COSTS, NO_TABLE, beta, NO_TABLE)
        Batches(problems, kernel).solve([Round(series, results, problems.data.settings.tol)], job)
    intercepts, coefs = results[:, INTERCEPT].copy(), [dict[int, Vector]() for _ in range(count)]
    unfinished: dict[int, list[Report]] = {}

    def work(position: int, own_kernel: Kernel, share: Job) -> None:
        task = problems.task(position, own_kernel, share)
        models = fit_fold_path(task, weights[:, problems.places[task.rows]], path)
        problems.put_pair(beta, position, models.beta)
        intercepts[:, position], unfinished[position] = models.intercepts, models.unfinished
        for model, coef in models.coefs.items():
            coefs[model][position] = coef
        share.progress(1.0)

    if not problems.each(kernel, job, work, (results[:, ENDING] != SOLVED).any(axis=0).nonzero()[0]):
        raise Overdue
    reports = [report for position in sorted(unfinished) for report in unfinished[position]]
    return FoldTables(beta, intercepts, coefs, kernel.centre if problems.is_centred else np.zeros(0), reports)
