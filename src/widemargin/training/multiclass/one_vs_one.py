"""Split a fit into its problems (one for each pair of classes, or a single one) and solve them side by side."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, TypeVar

import numpy as np

from widemargin.operators.kernel.shared_gram import for_pair, pairs_at_once, shared
from widemargin.operators.protocol import Kernel
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.job import Job
from widemargin.runtime.sizes import LEAST_SHARED_WORK
from widemargin.solvers.report import Report
from widemargin.solvers.stopping import StepBudget
from widemargin.training.duplicates import Deduplicated
from widemargin.training.task import NO_LIMITS, BinaryModel, BinaryTask, Formulation, TrainingSet

Result = TypeVar("Result")
Coefficients = tuple[Indices, Vector]
_OFFLOADED_LANES = 4  # Beside a GPU most of a round is Python, and more threads only queue for its lock.
_SECONDS_A_PAIR = 1e-5  # To complete and store a model once solving has stopped.
_NOTHING_TO_SOLVE = Report("converged", 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1, 0.0)


@dataclass(frozen=True)
class OneVsOne:
    data: TrainingSet
    targets: Array
    """Each row's place in `classes`, or its regression target."""
    weights: Vector
    classes: Sequence[Any] | None = None
    shift_invariant: bool = True
    """Whether moving all the rows changes only the intercept of a linear model."""
    unbalanced_weights: Vector | None = None
    """The weights before any class weights."""

    @property
    def sample_weights(self) -> Vector:
        return self.weights if self.unbalanced_weights is None else self.unbalanced_weights

    def with_data(self, data: TrainingSet) -> "OneVsOne":
        """The same problems under another kernel, without merging the rows again."""
        other = replace(self, data=data)
        vars(other).update(merged=self.merged, _members=self._members)
        return other

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        return [(0, 0)] if self.classes is None else list(combinations(range(len(self.classes)), 2))

    @cached_property
    def merged(self) -> Deduplicated:
        return Deduplicated.of(self.data.row_hashes, self.targets, self.weights)

    @cached_property
    def _members(self) -> list[Indices]:
        rows = self.merged.rows
        if self.classes is None:
            return [rows]
        labels = self.targets[rows]
        return [rows[labels == label] for label in range(len(self.classes))]

    @cached_property
    def class_sizes(self) -> list[int]:
        """In distinct rows of positive weight."""
        return [len(members) for members in self._members]

    @cached_property
    def pair_sizes(self) -> list[int]:
        counts = self.class_sizes
        return [counts[first] + counts[second] * (first != second) for first, second in self.pairs]

    def open(self, job: Job) -> Kernel:
        data = self.data
        centred = self.shift_invariant and data.choice.kernel == "linear" and not data.handle.is_sparse
        kernel = data.handle.kernel(data.choice, job.threads, data.cache_bytes, centred)
        return shared(kernel, self._members, data.cache_bytes)

    def task(self, position: int, kernel: Kernel, job: Job, guess: Coefficients | None = None) -> BinaryTask:
        if self.classes is None:
            rows, classes = self._members[0], []
            targets = self.targets[rows].astype(np.float64)
        else:
            first, second = self.pairs[position]
            rows = np.concatenate([self._members[first], self._members[second]])
            targets = np.ones(len(rows))
            targets[len(self._members[first]) :] = -1
            classes = [self.classes[first], self.classes[second]]
        start = None if guess is None else self.merged.gather(*guess)[rows]
        steps = StepBudget(self.data.settings.max_iter)
        return BinaryTask(
            self.data, kernel, job, steps, rows, targets, self.merged.weights[rows], start, tuple(classes)
        )

    def time_to_solve(self, job: Job) -> Job:
        return job.leaving(_SECONDS_A_PAIR * (len(self.pairs) - 1))

    def too_late(self, job: Job) -> bool:
        """Whether to leave the remaining pairs to `centroids`, which needs the rows at hand."""
        return len(self.pairs) > 1 and job.overdue() and self.data.handle.is_local

    def each(
        self, kernel: Kernel, job: Job, work: Callable[[int, Kernel, Job], Result], positions: Sequence[int]
    ) -> list[Result | None]:
        """Call `work` with each of the positions, its own cache over `kernel`, and its share of the job.

        A pair that it is too late to begin gives None.
        """
        sizes, lanes = self.pair_sizes, math.inf if kernel.location == "host" else _OFFLOADED_LANES
        total = sum(size**2 for size in sizes)

        def run(position: int) -> Result | None:
            if self.too_late(job):
                return None
            return work(position, for_pair(kernel, *self.pairs[position]), job.part(sizes[position] ** 2 / total))

        at_most = pairs_at_once(kernel, max(sizes)) if total * kernel.cost > LEAST_SHARED_WORK else 1
        largest_first = sorted(positions, key=sizes.__getitem__, reverse=True)
        results = dict(
            zip(
                largest_first,
                job.threads.side_by_side(run, largest_first, int(min(at_most, lanes, len(sizes)))),
                strict=True,
            )
        )
        return [results[position] for position in positions]

    def solve(self, formulation: Formulation, task: BinaryTask) -> BinaryModel:
        """Fit one problem. Where a class has no weight, the other always wins."""
        if self.classes is not None and abs(task.targets.sum()) == len(task.targets):
            winner = float(np.sign(task.targets.sum()))
            return BinaryModel(task.rows[:0], np.empty(0), np.empty(0), winner, _NOTHING_TO_SOLVE)
        fitted = formulation.fit(task)
        report = replace(fitted.report, iterations=max(task.steps.spent, 1), route=task.steps.route)
        return replace(fitted, report=report)

    def on_original_rows(self, fitted: BinaryModel) -> BinaryModel:
        if self.merged.owner is None and fitted.scores is None:
            return fitted
        rows, beta = self.merged.expand(fitted.rows, fitted.beta, fitted.limits)
        return replace(fitted, rows=rows, beta=beta, limits=NO_LIMITS, scores=None)
