"""Choose the class pairs that are solved in compiled batches, and run the batches side by side."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from widemargin.model.coefficients import pair_position
from widemargin.operators.blocks import COSTLY
from widemargin.operators.kernel.group_blocks import GroupBlocks
from widemargin.operators.kernel.pair_rows import Blocks
from widemargin.operators.protocol import ROUNDING, Kernel
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.job import Job
from widemargin.runtime.sizes import LEAST_SHARED_WORK
from widemargin.solvers.kernel.audit import rounding_allowance
from widemargin.solvers.kernel.batch import COST, ENDING, Pairs, Series, solve_pairs
from widemargin.solvers.kernel.in_memory import LACKS_PRECISION, LIKELY_ERROR, Accuracy
from widemargin.solvers.stopping import MOST_HIDDEN, POLISHED_HIDDEN, widest_gap
from widemargin.training.multiclass.one_vs_one import OneVsOne
from widemargin.training.routes import batched_rows

# Rows in a group of classes. The block across two groups should stay in cache, unless its values are so costly that
# the padding of a small group matters more. A tiny class counts as a few rows, to bound a batch's pairs.
_GROUP_ROWS, _COSTLY_GROUP_ROWS, _LEAST_CLASS_ROWS = 512, 1024, 4
_SOLVING_COST = 30  # In multiply-adds, for each value of a pair's Gram matrix.
_PAIR_COST = 1e5  # The least that a pair takes.
_ALONE_COST = 5e7  # What the general solver takes to set up and finish a pair.
# With fewer multiply-adds for each row of a pair's Gram matrix, float64 is as fast as float32 and its audit.
_FLOAT32_FROM = 4000
NO_COSTS, NO_TABLE, NO_TABLES = np.empty(0), np.empty((0, 0)), np.empty((0, 0, 0))


@dataclass(frozen=True)
class Round:
    """One call of `solve_pairs` for each batch. The rounds of a batch share its kernel values."""

    series: Series
    results: Array
    tol: float | None = None
    """For folds, which are solved this finely and have no certificate."""

    @property
    def certified(self) -> bool:
        return self.tol is None


def fold_results(models: int, pairs: int) -> Array:
    return np.zeros((models, COST + 1, pairs))


class Batches:
    """The pairs of one fit that go to batches."""

    def __init__(self, problems: OneVsOne, kernel: Kernel) -> None:
        self._problems, self._kernel, data = problems, kernel, problems.data
        classes, sizes = len(problems.classes or ()), problems.class_sizes
        given = classes, kernel.location, kernel.cost, data.handle.is_sparse, data.linear_features, data.thresholds
        self.is_taken: Array = problems.pair_sizes <= batched_rows(*given)
        """Whether each pair goes to a batch."""
        if not sizes.all():
            self.is_taken &= (sizes[problems.pairs[0]] > 0) & (sizes[problems.pairs[1]] > 0)
        self.in_float32 = np.zeros(len(self.is_taken), bool)
        """Whether each pair's results come from float32 kernel values."""
        self.rounding = ROUNDING[4]
        """The allowance for their errors."""

    def solve(self, rounds: list[Round], job: Job) -> None:
        """Solve in the fastest precision, and then in float64 where that fell short."""
        problems, kernel, sizes = self._problems, self._kernel, self._problems.pair_sizes[self.is_taken]
        if not len(sizes):
            return
        is_small = sizes.max() * kernel.cost < _FLOAT32_FROM or self._work(sizes) < LEAST_SHARED_WORK
        if kernel.dtype == np.float64 or problems.data.settings.polish or is_small:
            self._solve(kernel.in_float64(), self.is_taken, rounds, job)
            return
        if rounds[0].certified:
            self.rounding = rounding_allowance(kernel, problems.members)
        self._solve(kernel, self.is_taken, rounds, job)
        lacking = np.any([(each.results[:, ENDING] == LACKS_PRECISION).any(axis=0) for each in rounds], axis=0)
        self.solve_again(lacking, rounds, job)

    def solve_again(self, chosen: Array, rounds: list[Round], job: Job) -> None:
        """The pairs in this mask, in float64, and a certified model from where it stands."""
        if chosen.any():
            resumed = [_resumed(each) if each.certified else each for each in rounds]
            self._solve(self._kernel.in_float64(), chosen, resumed, job.part(0.0), is_second_pass=True)

    def _work(self, pair_sizes: Indices) -> float:
        return float(pair_sizes @ pair_sizes) * _SOLVING_COST + _PAIR_COST * len(pair_sizes)

    def _solve(
        self, kernel: Kernel, chosen: Array, rounds: list[Round], job: Job, is_second_pass: bool = False
    ) -> None:
        problems, most_steps = self._problems, self._problems.data.settings.most_steps
        starts, members, sizes = problems.class_starts, problems.members, problems.pair_sizes
        groups = self._groups(chosen)
        rows = [members[starts[group.start] : starts[group.stop]] for group in groups]
        store = GroupBlocks(kernel, rows, problems.data.cache_bytes // 2)
        scales = cast(tuple[Vector, Vector], tuple(each[members] for each in kernel.rounding_scales()))
        accuracies, all_work = [self._accuracy(kernel, each.tol) for each in rounds], self._work(sizes)
        models = sum(len(each.results) for each in rounds)

        def solve_some(blocks: Blocks, pairs: Pairs, first: int, last: int) -> None:
            for each, accuracy in zip(rounds, accuracies, strict=True):
                done = first
                while done < last and not job.out_of_time():
                    done = solve_pairs(
                        blocks, pairs, each.series, scales, accuracy, most_steps, each.results, done, last
                    )

        def run(batch: tuple[int, int]) -> None:
            (a, b), positions = batch, self._positions(groups[batch[0]], groups[batch[1]], chosen)
            # A few pairs that fell short take less time alone than their groups' blocks would.
            least = len(rows[a]) * len(rows[b]) * kernel.cost / _ALONE_COST if is_second_pass else 0
            if len(positions) <= least or job.out_of_time():  # The general solver makes a usable model in one round.
                return
            pairs = Pairs(positions, *problems.pairs, starts, (starts[groups[a].start], starts[groups[b].start]))
            work = self._work(sizes[positions])
            job.threads.split(partial(solve_some, store.between(a, b), pairs), len(positions), models * work)
            # A float64 pass that ran out of time may have left some of them as they were.
            self.in_float32[positions] = kernel.dtype == np.float32 or (is_second_pass and job.out_of_time())
            job.part(work / all_work).progress(1.0)

        # Neighbouring groups come first, so that threads do not wait for each other's own blocks.
        batches = [(a, a + apart) for apart in range(len(groups)) for a in range(len(groups) - apart)]
        job.threads.side_by_side(run, batches, None if models * all_work > LEAST_SHARED_WORK else 1)

    def _accuracy(self, kernel: Kernel, fold_tol: float | None) -> Accuracy:
        settings, noise = self._problems.data.settings, self.rounding if kernel.dtype == np.float32 else ROUNDING[8]
        if fold_tol is not None:
            return Accuracy(fold_tol, replace(settings, tol=fold_tol).aim, LIKELY_ERROR * noise)
        # A large C multiplies what is left of the violation, so a polished problem has a gap to meet as well.
        gap, hidden = (POLISHED_HIDDEN,) * 2 if settings.polish else (widest_gap(settings.tol), MOST_HIDDEN)
        return Accuracy(settings.tol, settings.aim, noise, gap if kernel.positive_definite else math.inf, hidden)

    def _groups(self, chosen: Array) -> list[range]:
        """Runs of the classes that have a chosen pair."""
        problems, groups, load = self._problems, list[range](), 0
        is_used: Any = problems.class_sizes > 0 if chosen.all() else chosen[problems.pair_table].any(axis=1)
        most = _COSTLY_GROUP_ROWS if self._kernel.cost >= COSTLY else _GROUP_ROWS
        for label, size in zip(is_used.nonzero()[0].tolist(), problems.class_sizes[is_used].tolist(), strict=True):
            load += (size := max(size, _LEAST_CLASS_ROWS))
            if groups and load <= most and groups[-1].stop == label:
                groups[-1] = range(groups[-1].start, label + 1)
            else:
                groups.append(range(label, label + 1))
                load = size
        return groups

    def _positions(self, first: range, second: range, chosen: Array) -> Indices:
        """Of the chosen pairs that have a class in each group."""
        if len(first) == self._problems.n_classes:
            return chosen.nonzero()[0]
        a, b = np.arange(first.start, first.stop)[:, None], np.arange(second.start, second.stop)
        positions: Indices = pair_position(a, b, self._problems.n_classes)[a < b]
        return positions[chosen[positions]]


def _resumed(earlier: Round) -> Round:
    return replace(earlier, series=earlier.series._replace(start=earlier.series.beta[0]))
