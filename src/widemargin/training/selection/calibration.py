"""Fit a classifier together with each pair's sigmoid, on scores from folds that start at the full solution."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.job import Job, Overdue
from widemargin.runtime.sizes import SMALL
from widemargin.training.multiclass.one_vs_one import OneVsOne
from widemargin.training.selection.fold_path import FoldModels, ParameterPath, fit_fold_path
from widemargin.training.selection.folds import Fold, fold_weights
from widemargin.training.selection.held_out import HeldOutScores
from widemargin.training.selection.platt import fit_sigmoid
from widemargin.training.task import BinaryModel, BinaryTask, Formulation

_FOLDS = 5
# A sigmoid has two parameters, so folds stop once every class has had about this many distinct rows held out.
_ENOUGH_ROWS = 650
# A fold stopped early understates its held-out rows' margins by about this much, and never overstates them.
_FOLD_TOLERANCE = 0.03
_USUAL_SLOPE = -2.0  # For a fit with no time left to calibrate: a row on the margin is then 88% sure.


class Calibration:
    """One model's folds, gathered pair by pair. Class weights shape the boundary but not the probabilities."""

    def __init__(self, problems: OneVsOne, formulation: Formulation, with_offset: bool) -> None:
        self._problems, self._with_offset = problems, with_offset
        self._fit_intercept = getattr(formulation, "fit_intercept", True)
        self._folds = _folds(problems)
        self._weights = fold_weights(problems, self._folds)
        self._fold_models: dict[int, FoldModels] = {}

    def fit_folds(self, position: int, task: BinaryTask, fitted: BinaryModel) -> None:
        """The follow-up to a pair's own fit."""
        if task.data.distinct_rows > SMALL:
            task = task.with_tol(max(task.data.settings.tol, _FOLD_TOLERANCE))
        path = ParameterPath(np.array([_equivalent_cost(task, fitted)]), fit_intercept=self._fit_intercept)
        with suppress(Overdue):
            weights = self._weights[:, task.rows]
            self._fold_models[position] = fit_fold_path(replace(task, guess=None), weights, path, fitted)

    def finish(self, models: list[BinaryModel], job: Job) -> tuple[list[BinaryModel], Vector, Vector]:
        """The models, which say so if time ran out, and each pair's A and B."""
        if len(self._fold_models) == len(models):
            in_order = [self._fold_models[position] for position in range(len(models))]
            with suppress(Overdue):
                held_out = HeldOutScores(self._problems, in_order, 1, job)
                sigmoids = _sigmoids(self._problems, self._folds, held_out, self._with_offset, job)
                return models, sigmoids[:, 0].copy(), sigmoids[:, 1].copy()
        first = replace(models[0], report=replace(models[0].report, status="max_time"))
        return [first, *models[1:]], np.full(len(models), _USUAL_SLOPE), np.zeros(len(models))


def _equivalent_cost(task: BinaryTask, fitted: BinaryModel) -> float:
    """The C whose soft margin is this model. Folds use it, because a ν or a budget may be infeasible on a fold."""
    if not len(fitted.rows):
        return 1.0
    weights = task.weights[task.places_of(fitted.rows)]
    cost = float(fitted.limits[0] / weights[0])
    return cost if math.isfinite(cost) else 10 * float((np.abs(fitted.beta) / weights).max())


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


def _sigmoids(problems: OneVsOne, folds: Sequence[Fold], held_out: HeldOutScores, with_offset: bool, job: Job) -> Array:
    labels, weights, classes = problems.targets, problems.sample_weights, len(problems.classes or ())
    pair_of = np.zeros((classes, classes), np.int64)
    pair_of[np.triu_indices(classes, 1)] = np.arange(len(problems.pairs))
    pair_of += pair_of.T
    # against[row, other] is the row's score in its own class's pair with `other`; NaN where there is none.
    against = np.full((len(labels), classes), np.nan)
    for number, fold in enumerate(folds):
        rows, done = fold.held_out, 0

        def own_pairs(scores: Array, rows: Indices = rows) -> Array:
            nonlocal done
            part, done = rows[done : done + scores.shape[1]], done + scores.shape[1]
            return scores[pair_of[labels[part]], np.arange(len(part))[:, None]]

        against[rows] = held_out.scores(number, rows, own_pairs, None)[0]
        trained = np.bincount(labels, fold.weights, classes) > 0
        against[rows] = np.where(trained & trained[labels[rows], None], against[rows], np.nan)
    members = [np.flatnonzero(labels == label) for label in range(classes)]
    sigmoids = np.empty((len(problems.pairs), 2))
    for position, (first, second) in enumerate(problems.pairs):
        job.abandon_if_overdue()
        rows = np.concatenate([members[first], members[second]])
        scores = np.concatenate([against[members[first], second], against[members[second], first]])
        rows, scores = rows[~np.isnan(scores)], scores[~np.isnan(scores)]
        sigmoids[position] = fit_sigmoid(scores, np.where(labels[rows] == first, 1.0, -1.0), weights[rows], with_offset)
        if not (problems.weights[members[first]].any() and problems.weights[members[second]].any()):
            sigmoids[position] = -30.0, 0.0  # The score is ±1, and a class with no weight has no chance.
    return sigmoids
