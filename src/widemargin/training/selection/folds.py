"""Fit every class pair on every fold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from widemargin.operators.protocol import Kernel
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.job import Job, Overdue
from widemargin.training.multiclass.one_vs_one import OneVsOne
from widemargin.training.selection.fold_path import FoldModels, ParameterPath, fit_fold_path


@dataclass(frozen=True)
class Fold:
    weights: Vector
    """The training weight of every row; 0 for a row that is held out."""
    held_out: Indices


def fold_weights(problems: OneVsOne, folds: Sequence[Fold]) -> Array:
    """Each fold's weights, summed onto the rows that stand for their copies."""
    rows = np.arange(len(problems.weights))
    return np.array([problems.merged.gather(rows, fold.weights) for fold in folds])


def fit_folds(problems: OneVsOne, folds: Sequence[Fold], path: ParameterPath, job: Job) -> list[FoldModels]:
    """For each class pair, its models on all the folds."""
    weights = fold_weights(problems, folds)

    def work(position: int, kernel: Kernel, share: Job) -> FoldModels:
        task = problems.task(position, kernel, share)
        fold_models = fit_fold_path(task, weights[:, task.rows], path)
        share.progress(1.0)
        return fold_models

    fold_models = problems.each(problems.open(job), job, work, range(len(problems.pairs)))
    if None in fold_models:
        raise Overdue
    return cast(list[FoldModels], fold_models)
