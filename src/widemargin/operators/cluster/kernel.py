"""The kernel operator on a cluster. Workers multiply their own rows by the rows that moved, which are sent to all.

The driver computes a working set's small Gram matrix itself. Once the solver has narrowed down to a few rows that
have mostly moved, it also computes any product on them that is quicker than a round.
"""

import copy
import functools
import itertools
import weakref
from typing import Any

import numpy as np

from widemargin.operators.cluster.recent import RecentRows
from widemargin.operators.cluster.rows import ShardedRows
from widemargin.operators.cluster.shard import Call, SentWithoutZeros, Shard, stacked
from widemargin.operators.kernel.computed import ComputedKernel
from widemargin.operators.kernel.encodings.floats import Floats
from widemargin.operators.kernel.encodings.protocol import Encoded, Encoding
from widemargin.operators.kernel.functions import KernelFunction
from widemargin.operators.kernel.layout import FeatureSplit
from widemargin.operators.kernel.on_features import KernelOnFeatures
from widemargin.operators.kernel.panels import Panels
from widemargin.operators.kernel.prepared import Prepared
from widemargin.operators.protocol import Location, Product
from widemargin.runtime.arrays import Array, Indices, Matrix, Vector
from widemargin.runtime.threads import Threads

# Enough to judge whether pruning pays, unless the rows are long.
_FEWEST_SAMPLED, _MOST_SAMPLED, _SAMPLE_VALUES = 127, 1024, 2**17
_ROUND_WORK = 2e10  # Multiply-adds for one shard: under a second, which is how soon a cancelled fit leaves a worker.
_QUICKER_THAN_A_ROUND = 5e7
_NAMES = itertools.count()


class _Shared(Prepared):
    """Prepared from a sample, and sent to every worker. A sample cannot vouch for any encoding but floats."""

    def __init__(
        self,
        X: Matrix,
        function: KernelFunction,
        threads: Threads,
        centred: bool,
        splits: tuple[FeatureSplit, FeatureSplit],
    ) -> None:
        self._splits = splits
        super().__init__(X, function, threads, centred)
        del self._lock, self._encoded, self._splits

    def _split_of(self, X: Matrix, all_dense: bool) -> FeatureSplit:
        return self._splits[all_dense]

    def _use_differences(self, X: Matrix, threads: Threads) -> bool:
        widest = self._splits[True]  # Rows outside the sample must have no sparse part either.
        fits = widest.features is None or widest.dense_width == len(widest.features)
        return fits and super()._use_differences(X, threads)

    def encoded(self, dtype: np.dtype[Any], threads: Threads) -> tuple[Encoding, Encoded]:
        encoding = Floats(self, dtype)
        return encoding, encoding.pack(self.own.dense, threads)


class ShardedKernel(KernelOnFeatures):
    location: Location = "cluster"

    def __init__(self, source: "_Source", dtype: np.dtype[Any]) -> None:
        super().__init__(source.data, dtype)
        self._source = source

    @staticmethod
    def of(X: ShardedRows, function: KernelFunction, threads: Threads, centred: bool) -> "ShardedKernel":
        """A sample sets the centre for all shards, and each one's farthest row has its say in the precision."""
        count = min(len(X), _MOST_SAMPLED, max(_FEWEST_SAMPLED, _SAMPLE_VALUES // X.shape[1]))
        sample = X[np.arange(count) * len(X) // count]
        given = function, threads, centred, _splits(X)
        rough = _Shared(sample, *given)
        farthest = X.retrying(lambda: X.ask_all(_farthest_row, rough))
        data = _Shared(stacked([sample, *farthest]), *given)
        return ShardedKernel(_Source(X, data, threads), data.fastest_dtype)

    def diagonal(self, rows: Indices) -> Vector:
        return self.data.function.diagonal(self._source.lengths[rows])

    def rounding_scales(self) -> tuple[Vector, Vector]:
        return self._source.scales

    def in_float64(self) -> "ShardedKernel":
        return self if self.dtype == np.float64 else ShardedKernel(self._source, np.dtype(np.float64))

    def block(self, rows: Indices) -> Array:
        source = self._source
        values = source.rows.retrying(lambda: source.recent.working_set(rows))
        return on_rows(self.data, values, source.threads, self.dtype).block(np.arange(len(rows)))

    def restrict(self, rows: Indices) -> Product:
        return _Restriction(self._source, rows, self.dtype, self.cost)


class _Source:
    """What the operators of both precisions share. Use it within `retrying`, which is also its lock."""

    def __init__(self, rows: ShardedRows, data: Prepared, threads: Threads) -> None:
        self.rows, self.data, self.threads = rows, data, threads
        self.unused: list[int] = []
        """Restrictions that the workers may forget."""
        self.has_moved = np.zeros(len(rows), bool)
        self._generation, self.recent = 0, RecentRows(rows)
        self.lengths, row_scales, column_scales = rows.retrying(self._prepared).T.copy()
        self.scales = row_scales, column_scales

    def _prepared(self) -> Array:
        self._generation = self.rows.generation
        return self.rows.collect(_prepare, self.data)

    def prepare(self) -> None:
        if self._generation != self.rows.generation:
            self._prepared()


class _Restriction:
    """Workers pack its rows once, and keep them under its name for as long as it lives."""

    def __init__(self, source: _Source, rows: Indices, dtype: np.dtype[Any], cost: float) -> None:
        self._source, self._rows, self._dtype, self._name = source, rows, dtype, next(_NAMES)
        self._generation = 0
        self._located: list[tuple[Indices, Indices]] = []
        self._column_work = cost * max(len(rows), 1)
        self._here: Panels | None = None
        self._step = max(
            1,
            min(int(_ROUND_WORK * source.rows.shard_count / self._column_work), source.rows.batch),
        )
        weakref.finalize(self, source.unused.append, self._name)

    def __call__(self, columns: Indices, weights: Vector) -> Vector:
        sums = np.zeros(len(self._rows))
        for start in range(0, len(columns) if len(sums) else 0, self._step):
            self._source.threads.checkpoint()
            some = slice(start, start + self._step)
            self._source.rows.retrying(functools.partial(self._add, columns[some], weights[some], sums))
        return sums

    def _panels_here(self) -> Panels | None:
        source, rows = self._source, self._rows
        few = len(rows) <= source.rows.batch
        if self._here is None and few and 2 * np.count_nonzero(source.has_moved[rows]) >= len(rows):
            kernel = on_rows(source.data, source.recent.keep(rows), source.threads, self._dtype)
            self._here = kernel.panels(np.arange(len(rows)))
        return self._here

    def _add(self, columns: Indices, weights: Vector, sums: Vector) -> None:
        source, X = self._source, self._source.rows
        values, source.has_moved[columns] = source.recent.keep(columns), True
        if len(columns) * self._column_work < _QUICKER_THAN_A_ROUND and (panels := self._panels_here()):
            sums += _sums(source.data, panels, self._dtype, values, weights, source.threads)
            return
        source.prepare()
        unused = [source.unused.pop() for _ in range(len(source.unused))]
        forget: list[Call] = [(_forget, (unused,))] if unused else []
        fresh = self._generation != X.generation
        if fresh:
            self._located, self._generation = X.locate(self._rows), X.generation

        def multiply(places: Indices | None) -> list[Call]:
            return [*forget, (_product, (self._name, places, self._dtype, SentWithoutZeros(values), weights))]

        again = multiply(None)  # One list, so that it is pickled once.
        calls = [(multiply(places) if fresh else again) if len(places) else forget for _, places in self._located]
        for (positions, _), part in zip(self._located, X.ask(calls), strict=True):
            if len(positions):
                sums[positions] += part


def _splits(X: ShardedRows) -> tuple[FeatureSplit, FeatureSplit]:
    """The usual split and the one with no sparse part, for the features of all the shards."""
    if not X.is_sparse:
        return FeatureSplit(), FeatureSplit()
    used, counts = map(np.concatenate, zip(*X.retrying(lambda: X.ask_all(_features_in_use)), strict=True))
    features, places = np.unique(used, return_inverse=True)
    counts = np.bincount(places, counts).astype(np.int64)
    return FeatureSplit.counted(features, counts, len(X), False), FeatureSplit.counted(features, counts, len(X), True)


def _features_in_use(shard: Shard) -> Any:
    return np.unique(shard.X.indices, return_counts=True)


def on_rows(data: Prepared, X: Matrix, threads: Threads, dtype: np.dtype[Any] | None = None) -> ComputedKernel:
    """The local operator on other rows, with the same centre and formula."""
    other = copy.copy(data)
    other.own = data.prepare(X, threads)
    return ComputedKernel(other, threads, dtype)


def _farthest_row(shard: Shard, data: Prepared) -> Any:
    return shard.X[[data.prepare(shard.X, shard.threads).column_scales.argmax()]]


def _prepare(shard: Shard, data: Prepared) -> Array:
    data = on_rows(data, shard.X, shard.threads).data
    shard.state = data, dict[int, Panels]()
    return np.column_stack([data.own.lengths, data.own.row_scales, data.own.column_scales])


def _forget(shard: Shard, names: list[int]) -> None:
    for name in names:
        shard.state[1].pop(name, None)


def _product(
    shard: Shard, name: int, places: Indices | None, dtype: np.dtype[Any], columns: Matrix, weights: Vector
) -> Any:
    data, panels = shard.state
    if places is not None:
        panels[name] = ComputedKernel(data, shard.threads, dtype).panels(places)
    return _sums(data, panels[name], dtype, columns, weights, shard.threads)


def _sums(
    data: Prepared, panels: Panels, dtype: np.dtype[Any], columns: Matrix, weights: Vector, threads: Threads
) -> Any:
    kernel = on_rows(data, columns, threads, dtype)
    return kernel.sums(panels, kernel.batches(np.arange(len(weights)), weights), 1)[0]
