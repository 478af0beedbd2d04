"""Fit a classifier together with each pair's sigmoid, on scores from folds that start at the full solution."""

import math
from contextlib import suppress

import numpy as np

from widemargin.runtime.arrays import Array, Vector
from widemargin.runtime.job import Job, Overdue
from widemargin.runtime.sizes import SMALL
from widemargin.solvers.kernel.batch import ENDING, Series
from widemargin.solvers.kernel.in_memory import LACKS_STEPS, SOLVED
from widemargin.training.multiclass.batches import NO_TABLES, Round, fold_results
from widemargin.training.multiclass.one_vs_one import OneVsOne
from widemargin.training.multiclass.pair_models import PairModels
from widemargin.training.selection.fold_path import FoldModels, ParameterPath, Seed, fit_fold_path
from widemargin.training.selection.folds import Fold, fold_weights
from widemargin.training.selection.platt import fit_sigmoids
from widemargin.training.task import BinaryTask, Formulation

_FOLDS = 5
# A sigmoid has two parameters, so folds stop once every class has had about this many distinct rows held out.
_ENOUGH_ROWS = 650
# A fold stopped early understates its held-out rows' margins by about this much, and never overstates them.
_FOLD_TOLERANCE = 0.03
_USUAL_SLOPE = -2.0  # For a fit with no time left to calibrate: a row on the margin is then 88% sure.
_CERTAIN_SLOPE = -30.0  # Against a class with no weight the score is ±1, and that class has no chance.
_WORK_A_SCORE = 5000  # Fitting a sigmoid, in multiply-adds.


class Calibration:
    """The `driver.FollowUp` that fits one model's folds. Class weights shape the boundary, not the probabilities."""

    def __init__(self, problems: OneVsOne, formulation: Formulation, with_offset: bool) -> None:
        self._problems, self._with_offset = problems, with_offset
        self._fit_intercept = getattr(formulation, "fit_intercept", True)
        self._weights, tol = fold_weights(problems, _folds(problems)), problems.data.settings.tol
        self._tol = max(tol, _FOLD_TOLERANCE) if problems.data.distinct_rows > SMALL else tol
        self._held_out = np.full_like(problems.blank_tables(1)[0], np.nan)
        """A table of each row's score in each of its pairs, by the fold that holds it out. NaN where there is none."""
        self._results = fold_results(len(self._weights), len(problems.pair_sizes))

    def round(self, models: PairModels) -> Round:
        """Folds use the C whose soft margin is the model, because a ν or a budget may be infeasible on a fold."""
        series = Series(self._weights, np.ones(1), 1, models.costs, models.beta, NO_TABLES, self._held_out)
        return Round(series, self._results, self._tol)

    def unfinished(self) -> Array:
        return (self._results[:, ENDING] != SOLVED).any(axis=0)  # type: ignore[no-any-return]

    def fit_alone(self, position: int, task: BinaryTask, models: PairModels) -> None:
        problems, beta = self._problems, self._problems.take_pair(models.beta, position)[1]
        self._results[:, ENDING, position] = LACKS_STEPS
        cost = float(models.costs[position]) or 1.0
        # A hard margin is the soft one of any C above its largest coefficient.
        cost = cost if math.isfinite(cost) else 10 * float((np.abs(beta) / task.weights).max())
        path = ParameterPath(np.array([cost]), fit_intercept=self._fit_intercept)
        weights = self._weights[:, problems.places[task.rows]]
        with suppress(Overdue):
            seed = Seed(beta, models.alone[position].scores if position in models.alone else None)
            fold_models = fit_fold_path(task.with_tol(self._tol), weights, path, seed)
            problems.put_pair(self._held_out, position, _held_out_scores(task, weights, fold_models))
            self._results[:, ENDING, position] = SOLVED

    def sigmoids(self, job: Job) -> tuple[Vector, Vector, bool]:
        """Each pair's A and B, and whether there was time to fit them."""
        problems, count = self._problems, len(self._problems.pair_sizes)
        slopes, offsets = np.full(count, _USUAL_SLOPE), np.zeros(count)
        if self.unfinished().any():
            return slopes, offsets, False
        counted = problems.sample_weights * (problems.weights > 0)
        weights = problems.merged.gather(np.arange(len(counted)), counted)[problems.members]
        given = self._held_out, weights, problems.class_starts, problems.pairs, self._with_offset
        work = _WORK_A_SCORE * self._held_out.size
        job.threads.split(lambda *part: fit_sigmoids(*given, slopes, offsets, *part), count, work)
        lacks_class = (problems.class_sizes[problems.pairs[0]] == 0) | (problems.class_sizes[problems.pairs[1]] == 0)
        slopes[lacks_class], offsets[lacks_class] = _CERTAIN_SLOPE, 0.0
        return slopes, offsets, True


def _held_out_scores(task: BinaryTask, weights: Array, models: FoldModels) -> Vector:
    scores = np.full(len(task.rows), np.nan)
    for fold, is_held_out in enumerate(weights == 0):
        task.job.abandon_if_overdue()
        has_both = abs(task.targets @ ~is_held_out) < np.count_nonzero(~is_held_out)
        if has_both and is_held_out.any():
            scores[is_held_out] = models.scores(task, fold, is_held_out.nonzero()[0])
    return scores


def _folds(problems: OneVsOne) -> list[Fold]:
    """Deal the distinct rows of each class out in the order of their hashes, so that copies share a fold."""
    labels, rows = problems.targets, problems.weights.nonzero()[0]
    distinct, copies = np.unique(problems.data.row_hashes.hashes[rows], return_inverse=True)
    lowest_label, dealt = np.full(len(distinct), len(labels)), np.empty(len(distinct), np.int64)
    np.minimum.at(lowest_label, copies, labels[rows])
    dealt[lowest_label.argsort(kind="stable")] = np.arange(len(distinct)) % _FOLDS
    fold_of, counts = np.full(len(labels), -1), np.bincount(lowest_label)
    fold_of[rows] = dealt[copies]
    needed = min(_FOLDS, len(distinct), max(1, round(_FOLDS * _ENOUGH_ROWS / counts[counts > 0].min())))
    return [Fold(problems.weights * (fold_of != fold), rows[fold_of[rows] == fold]) for fold in range(needed)]
