"""Split a fit into its problems (one for each pair of classes, or a single one) and solve them side by side."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from widemargin.model.coefficients import class_pairs, pair_table
from widemargin.operators.kernel.shared_gram import for_pair, pairs_at_once, shared
from widemargin.operators.protocol import Kernel
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.job import Job
from widemargin.runtime.sizes import LEAST_SHARED_WORK
from widemargin.solvers.report import Report
from widemargin.solvers.stopping import StepBudget
from widemargin.training.duplicates import Deduplicated
from widemargin.training.task import BinaryModel, BinaryTask, Formulation, TrainingSet

_OFFLOADED_LANES = 4  # Beside a GPU most of a round is Python, and more threads only queue for its lock.
_PAIRS_AT_A_TIME = 2000  # So that few are left to pass over once time has run out.
_SECONDS_A_PAIR = 5e-7  # To complete and store a model once solving has stopped.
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
        vars(other).update({name: value for name, value in vars(self).items() if name != "data"})
        return other

    @cached_property
    def labels(self) -> Indices:
        """Each row's class. Regression and one-class problems have one."""
        return np.zeros(len(self.targets), np.int64) if self.classes is None else self.targets

    @cached_property
    def n_classes(self) -> int:
        return 1 if self.classes is None else len(self.classes)

    @cached_property
    def pairs(self) -> tuple[Indices, Indices]:
        """The first and the second class of each problem. A single class is paired with itself."""
        return class_pairs(self.n_classes)

    @cached_property
    def pair_table(self) -> Array:
        return pair_table(self.n_classes)

    @cached_property
    def merged(self) -> Deduplicated:
        return Deduplicated.of(self.data.row_hashes, self.targets, self.weights)

    @cached_property
    def members(self) -> Indices:
        """The distinct rows of positive weight, in the order of their classes.

        A *table* has a column for each, and holds their coefficients as `model.coefficients` describes.
        """
        rows = self.merged.rows
        return rows if self.classes is None else rows[self.labels[rows].argsort(kind="stable")]

    @cached_property
    def member_weights(self) -> Vector:
        return self.merged.weights[self.members]

    @cached_property
    def places(self) -> Indices:
        """For each row that is a member, its column in a table."""
        places = np.zeros(len(self.targets), np.int64)
        places[self.members] = np.arange(len(self.members))
        return places

    @cached_property
    def class_sizes(self) -> Indices:
        """In members."""
        return np.bincount(self.labels[self.members], minlength=self.n_classes)

    @cached_property
    def class_starts(self) -> Indices:
        starts = np.zeros(self.n_classes + 1, np.int64)
        self.class_sizes.cumsum(out=starts[1:])
        return starts

    @cached_property
    def pair_sizes(self) -> Indices:
        first, second = self.pairs
        return self.class_sizes if self.classes is None else self.class_sizes[first] + self.class_sizes[second]

    def columns_of(self, label: int) -> slice:
        return slice(self.class_starts[label], self.class_starts[label + 1])

    def blank_tables(self, count: int) -> Array:
        return np.zeros((count, max(self.n_classes - 1, 1), len(self.members)))

    def table_of(self, rows: Indices, coefficients: Array) -> Array | None:
        """Another model's coefficients on these members, if it has as many classes."""
        table: Array = self.blank_tables(1)[0]
        owner = self.merged.owner
        if len(coefficients) != len(table):
            return None
        known = np.flatnonzero(rows < len(self.weights))
        known = known[self.weights[rows[known]] > 0]
        np.add.at(table.T, self.places[rows[known] if owner is None else owner[rows[known]]], coefficients.T[known])
        return table

    def _parts_of(self, position: int) -> list[tuple[int, slice]]:
        """Where a problem's coefficients are in a table."""
        first, second = self.pairs[0][position], self.pairs[1][position]
        if first == second:
            return [(0, slice(None))]
        return [(second - 1, self.columns_of(first)), (first, self.columns_of(second))]

    def take_pair(self, table: Array, position: int) -> tuple[Indices, Vector]:
        """A problem's rows, and its coefficient for each."""
        parts = self._parts_of(position)
        return self._rows_of(parts), np.concatenate([table[part] for part in parts])

    def put_pair(self, table: Array, position: int, values: Array) -> None:
        """Set a problem's entry for each of its rows. With several tables, `values` has a row for each."""
        start = 0
        for against, columns in self._parts_of(position):
            part = table[..., against, columns]
            part[:], start = values[..., start : start + part.shape[-1]], start + part.shape[-1]

    def _rows_of(self, parts: list[tuple[int, slice]]) -> Indices:
        return np.concatenate([self.members[columns] for _, columns in parts])

    @property
    def is_centred(self) -> bool:
        """Whether the kernel is linear, on rows measured from the operator's centre."""
        return self.shift_invariant and self.data.choice.kernel == "linear" and not self.data.handle.is_sparse

    def open(self, job: Job) -> Kernel:
        data = self.data
        kernel = data.handle.kernel(data.choice, job.threads, data.cache_bytes, self.is_centred)
        return shared(kernel, len(self.members), data.cache_bytes)

    def task(self, position: int, kernel: Kernel, job: Job, guess: Array | None = None) -> BinaryTask:
        """`guess` is a table of coefficients to start from."""
        rows = self._rows_of(self._parts_of(position))
        start = None if guess is None else self.take_pair(guess, position)[1]
        if start is not None and not np.isfinite(start).all():
            start = None
        if self.classes is None:
            targets, classes = self.targets[rows].astype(np.float64), []
        else:
            first, second = self.pairs[0][position], self.pairs[1][position]
            targets, classes = np.ones(len(rows)), [self.classes[first], self.classes[second]]
            targets[self.class_sizes[first] :] = -1
        steps = StepBudget(self.data.settings.max_iter)
        return BinaryTask(
            self.data, kernel, job, steps, rows, targets, self.merged.weights[rows], start, tuple(classes)
        )

    def time_to_solve(self, job: Job) -> Job:
        return job.leaving(_SECONDS_A_PAIR * (len(self.pair_sizes) - 1))

    def too_late(self, job: Job) -> bool:
        """Whether to leave the remaining pairs to `centroids`, which needs the rows at hand."""
        return len(self.pair_sizes) > 1 and job.overdue() and self.data.handle.is_local

    def each(self, kernel: Kernel, job: Job, work: Callable[[int, Kernel, Job], None], positions: Indices) -> bool:
        """Call `work` with each of the positions, its own cache over `kernel`, and its share of the job.

        Returns whether there was time to begin them all.
        """
        if not len(positions):
            return True
        sizes, lanes = self.pair_sizes, math.inf if kernel.location == "host" else _OFFLOADED_LANES
        total = float(sizes @ sizes)

        def run(position: int) -> bool:
            if self.too_late(job):
                return False
            own_kernel = for_pair(kernel, self._rows_of(self._parts_of(position)))
            work(position, own_kernel, job.part(int(sizes[position]) ** 2 / total))
            return True

        at_most = pairs_at_once(kernel, int(sizes[positions].max())) if total * kernel.cost > LEAST_SHARED_WORK else 1
        largest_first = positions[(-sizes[positions]).argsort(kind="stable")]
        for start in range(0, len(positions), _PAIRS_AT_A_TIME):
            some = largest_first[start : start + _PAIRS_AT_A_TIME].tolist()
            if not all(job.threads.side_by_side(run, some, int(min(at_most, lanes, len(some))))):
                return False
        return True

    def solve(self, formulation: Formulation, task: BinaryTask) -> BinaryModel:
        """Fit one problem. Where a class has no weight, the other always wins."""
        if self.classes is not None and abs(task.targets.sum()) == len(task.targets):
            winner = float(np.sign(task.targets.sum()))
            return BinaryModel(task.rows[:0], np.empty(0), np.empty(0), winner, _NOTHING_TO_SOLVE)
        fitted = formulation.fit(task)
        report = replace(fitted.report, iterations=max(task.steps.spent, 1), route=task.steps.route)
        return replace(fitted, report=report)
