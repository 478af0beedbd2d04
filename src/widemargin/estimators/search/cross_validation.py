"""One search's folds, and the scores of the settings that it has tried."""

import copy
import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.metrics import check_scoring

from widemargin.estimators.base.fitted_attributes import flip_if_binary
from widemargin.estimators.base.on_cluster import RowsElsewhere
from widemargin.estimators.base.validation import class_weights
from widemargin.estimators.search.held_out import HeldOutModel
from widemargin.estimators.search.on_dask import map_on_workers, on_dask_back_end
from widemargin.estimators.search.ranges import ranges_of, uses_gamma
from widemargin.estimators.search.results import Result, tabulate
from widemargin.estimators.search.scoring import make_splits, route_metadata
from widemargin.model.kernel_choice import take_rows
from widemargin.model.votes import Voting
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.job import Job, Overdue, running
from widemargin.solvers.report import Report
from widemargin.training.multiclass.one_vs_one import OneVsOne
from widemargin.training.selection.fold_path import ParameterPath
from widemargin.training.selection.folds import Fold, fit_folds
from widemargin.training.selection.held_out import HeldOutScores
from widemargin.training.selection.search import Candidate

_ACCURACY_METRICS = (None, "accuracy")


class CrossValidation:
    """`owner` is the searching estimator, whose parameters these follow."""

    def __init__(self, owner: Any, X: Any, y: Any, sample_weight: Any, metadata: dict[str, Any], job: Job) -> None:
        self._template, self._owner = owner._template().set_params(gamma=1.0, warm_start=False), owner
        self._problems: OneVsOne
        self._X, self._problems = self._template._prepare(X, y, sample_weight, job)
        self._job: Job = self._problems.time_to_solve(job)
        targets = self._problems.targets
        self._y = self._template.classes_[targets] if is_classifier(owner) else targets
        self._weights = self._problems.sample_weights
        self._scorer = check_scoring(self._template, owner.scoring)
        checked_weights = None if sample_weight is None else self._weights
        for_splitter, self._for_scorer = route_metadata(
            owner, self._scorer, metadata | {"sample_weight": checked_weights}
        )
        if owner.scoring is None:  # Unweighted accuracy would favour the setting that undoes the class weights.
            self._for_scorer = {"sample_weight": self._problems.weights}
        self._splits = make_splits(owner, X, self._y, self._problems, for_splitter)
        counted = self._problems.weights if owner.scoring is None else self._weights
        if not self._splits or not all(counted[part].any() for split in self._splits for part in split):
            raise ValueError(
                "cv must give at least one split, each with training and held-out rows of positive weight."
            )
        self.folds = [Fold(self._training_weights(train), test) for train, test in self._splits]
        # A scorer of the caller's own may name the columns and index of a frame.
        if callable(owner.scoring) and hasattr(X, "columns") and owner.kernel != "precomputed":
            self._X = X
        self._y_as_given = y if callable(owner.scoring) and hasattr(y, "iloc") and y.ndim == 1 else self._y
        self._results: dict[Candidate, Result] = {}
        self.unfinished: list[Report] = []
        self.failures: list[Exception] = []
        """What the scorer raised. Those scores are NaN."""
        self.ranges = ranges_of(owner, self._problems, self._job)
        self._bar_left = 1.0

    def _training_weights(self, train: Indices) -> Vector:
        weights: Vector = self._weights * np.bincount(train, minlength=len(self._weights))
        labels = self._problems.targets
        if self._problems.classes is None:
            return weights
        factors = class_weights(self._template.class_weight, self._template.classes_, labels, weights)
        return weights * factors.take(np.asarray(labels, np.int64))

    def out_of_time(self) -> bool:
        return self._job.out_of_time()

    def parameters(self, candidate: Candidate) -> dict[str, float]:
        tube = {"epsilon": candidate.epsilon} if self._problems.classes is None else {}
        return {"C": candidate.C} | tube | ({"gamma": candidate.gamma} if uses_gamma(self._problems) else {})

    def announce(self, batches: list[list[Candidate]]) -> None:
        """Under joblib's Dask back end, score each batch on a worker now. Sharded rows keep all busy as it is."""
        if not batches or not on_dask_back_end() or not self._problems.data.handle.is_local or self._job.out_of_time():
            return
        blank = copy.copy(self)
        vars(blank).update(_job=None, _results={}, unfinished=[], failures=[])
        for results, unfinished, failures in map_on_workers(
            CrossValidation._on_worker, blank, batches, self._job.seconds_left()
        ):
            self._results.update(results)
            self.unfinished += unfinished
            self.failures += failures

    def _on_worker(
        self, candidates: list[Candidate], seconds: float
    ) -> tuple[dict[Candidate, Result], list[Report], list[Exception]]:
        with running("", self._owner.n_jobs, seconds) as self._job, suppress(Overdue):
            self.evaluate(candidates)
        return self._results, self.unfinished, self.failures

    def evaluate(self, candidates: list[Candidate]) -> list[float]:
        """The mean scores of settings that share one gamma, and so their kernel values."""
        if candidates[0] in self._results:
            return [float(self._results[candidate].fold_scores.mean()) for candidate in candidates]
        self._job.abandon_if_overdue()
        data, classes = self._problems.data, self._problems.classes
        problems = self._problems.with_data(replace(data, choice=replace(data.choice, gamma=candidates[0].gamma)))
        tubes = np.array([candidate.epsilon for candidate in candidates]) if classes is None else None
        path = ParameterPath(
            np.array([candidate.C for candidate in candidates]), tubes, getattr(self._template, "fit_intercept", True)
        )
        # The length of a free search is not known, so each step takes a share of the bar that is left.
        share = 1 / len(self.ranges[0].values) if all(each.unit is None for each in self.ranges) else self._bar_left / 6
        self._bar_left, started = self._bar_left - share, time.perf_counter()
        fold_models = fit_folds(problems, self.folds, path, self._job.part(share))
        self.unfinished += fold_models.unfinished
        held_out, fitted = HeldOutScores(problems, fold_models, len(candidates), self._job), time.perf_counter()
        scores = np.array(list(self._fold_scores(held_out, candidates))).T
        seconds = (fitted - started) / scores.size, (time.perf_counter() - fitted) / scores.size
        self._results.update(
            {candidate: Result(row, *seconds) for candidate, row in zip(candidates, scores, strict=True)}
        )
        return [float(row.mean()) for row in scores]

    def _fold_scores(self, held_out: HeldOutScores, candidates: list[Candidate]) -> Iterator[list[float]]:
        data, threads = self._problems.data, self._job.threads
        # The caller's own functions, and a cluster's rounds, stay on this thread.
        step = threads.count if data.choice.has_features and data.handle.is_local else 1
        for first in range(0, len(self.folds), step):
            numbers = range(first, min(first + step, len(self.folds)))
            outputs = threads.side_by_side(partial(self._outputs, held_out), numbers)
            yield from (
                self._score_fold(number, candidates, each) for number, each in zip(numbers, outputs, strict=True)
            )

    @property
    def _signs_suffice(self) -> bool:
        by_accuracy = bool(self._problems.classes) and self._owner.scoring in _ACCURACY_METRICS
        return by_accuracy and not self._template.break_ties

    def _outputs(self, held_out: HeldOutScores, number: int) -> list[Array]:
        """For each setting, the decision function on a fold's held-out rows."""
        classes = len(self._problems.classes or ())
        voting = Voting(classes, "decisions", zero_wins=False)
        reduce = voting if classes > 2 else lambda scores: flip_if_binary(scores[0], classes)
        tolerance = None if self._signs_suffice else self._template.tol
        return held_out.scores(number, self._splits[number][1], reduce, tolerance)

    def _score_fold(self, number: int, candidates: list[Candidate], outputs: list[Array]) -> list[float]:
        (train, test), signs_suffice = self._splits[number], self._signs_suffice
        X, y = self._part(test, train), take_rows(self._y_as_given, test)
        options = {name: self._part_of_metadata(value, test) for name, value in self._for_scorer.items()}

        def score(candidate: Candidate, scores: Array) -> float:
            def fit() -> Any:
                self._job.abandon_if_overdue()
                left = self._owner.max_time and max(self._job.seconds_left(), 1e-9)
                model = clone(self._template).set_params(**self.parameters(candidate), max_time=left)
                return model.fit(self._part(train, train), self._y[train], self._weights[train])

            model = HeldOutModel(self._template, X, scores, fit)
            if signs_suffice:  # scikit-learn takes longer to check these labels than a small problem takes to solve.
                return float(np.average(model.predict(X) == y, weights=options.get("sample_weight")))
            if self._owner.scoring is None:
                return float(type(self._template).score(model, X, y, **options))
            try:
                return float(self._scorer(model, X, y, **options))
            except Overdue:
                raise
            except Exception as error:
                self.failures.append(error)
                return math.nan

        return [score(candidate, scores) for candidate, scores in zip(candidates, outputs, strict=True)]

    def _part_of_metadata(self, value: Any, rows: Indices) -> Any:
        has_rows = not isinstance(value, str | dict) and np.ndim(value) > 0 and len(value) == len(self._y)
        return take_rows(value, rows) if has_rows else value

    def record_untried(self) -> Candidate:
        """The middle of the grid, for a search that had no time to score anything."""
        candidate = Candidate(*(each.middle for each in self.ranges))
        self._results[candidate] = Result(np.full(len(self.folds), np.nan), 0.0, 0.0)
        return candidate

    def _part(self, rows: Indices, train: Indices) -> Any:
        if not self._problems.data.handle.is_local:
            return RowsElsewhere(self._X, rows)
        return self._X[np.ix_(rows, train)] if self._owner.kernel == "precomputed" else take_rows(self._X, rows)

    def results(self) -> dict[str, Any]:
        return tabulate(self._results, self.ranges, self.parameters)
