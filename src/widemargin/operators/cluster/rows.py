"""The driver's handle on rows that workers hold: rounds of calls, and the way back from a lost worker."""

import logging
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from widemargin.operators.cluster.shard import Call, SentWithoutZeros, Shard, checked_column, is_collection, stacked
from widemargin.runtime.arrays import Array, Indices, Matrix

Result = TypeVar("Result")
_MOST_LOSSES = 10
_BATCH_BYTES = 2**25
_LOG = logging.getLogger("widemargin.cluster")


@contextmanager
def sharded(X: Any, columns: dict[str, Any], checkpoint: Callable[[], None]) -> Iterator["ShardedRows"]:
    """Hold X on the current client's workers. `columns` have a value for each row, and may be local or lazy."""
    from widemargin.operators.cluster.clients import current_client

    with current_client() as client, closing(ShardedRows(client, X, columns, checkpoint)) as rows:
        rows.retrying(lambda: None)
        yield rows


class ShardedRows:
    def __init__(self, client: Any, X: Any, columns: dict[str, Any], checkpoint: Callable[[], None]) -> None:
        from widemargin.operators.cluster import lazy, placement

        self.header = lazy.row_like(X)
        """A stand-in with the same columns."""
        self.generation = 0
        """How many times the shards were made. They keep nothing from one generation to the next."""
        self.verify: Callable[[], None] = lambda: None
        """Called when shards were made again, by a fit that needs the same rows in the same order."""
        self._X, self._dask, self._client = X, placement, client
        self._columns = {key: each if is_collection(each) else checked_column(each) for key, each in columns.items()}
        self._checkpoint, self._lock = checkpoint, threading.RLock()
        self._placed, self._whole = placement.Placement(self._client, checkpoint), False
        self._rounds = self._sent = self._received = 0

    @property
    def shape(self) -> tuple[int, int]:
        return self._placed.count, self.header.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def is_sparse(self) -> bool:
        return self._placed.is_sparse

    @property
    def batch(self) -> int:
        """How many rows may pass through the driver at a time."""
        return max(1, _BATCH_BYTES * len(self) // self._placed.size)

    @property
    def shard_count(self) -> int:
        return len(self._placed.spans)

    def retrying(self, work: Callable[[], Result]) -> Result:
        """Do `work`, and if a worker is lost, make the shards again and do it again. One thread works at a time."""
        with self._lock:
            while True:
                try:
                    if not self._whole:
                        self._place()
                    return work()
                except self._dask.WorkerLost as error:
                    self._whole = False
                    if self.generation > _MOST_LOSSES:
                        raise RuntimeError(
                            f"The cluster lost a worker {self.generation} times during this fit. "
                            "The workers may have too little memory for their rows: see their logs."
                        ) from error
                    _LOG.info("A worker was lost, so the rows are being placed again.")

    def _place(self) -> None:
        self._checkpoint()
        self._placed.release()
        self.generation += 1
        placing = self._dask.Placement(self._client, self._checkpoint)
        try:
            placing.fill(self._X, self.header.shape[1], self._columns)
        except BaseException:
            placing.release()
            raise
        self._placed = placing  # Only now, because other threads read the sizes without the lock.
        vars(self).pop("_places", None)
        if local := {key: column for key, column in self._columns.items() if not is_collection(column)}:
            parts = zip(*map(self.split, local.values()), strict=True)
            self.ask([[(_keep_columns, (dict(zip(local, part, strict=True)),))] for part in parts])
        self.verify()
        self._whole = True

    def close(self) -> None:
        self._placed.release()
        figures = {"rounds": self._rounds, "sent": self._sent, "received": self._received}
        _LOG.info("%(rounds)d rounds, %(sent)d bytes sent and %(received)d received.", figures)

    def ask(self, calls: Sequence[Sequence[Call]]) -> list[Any]:
        """One round, with each shard's own calls, within `retrying`. A shard with none answers None."""
        import cloudpickle

        pickled = {id(some): cloudpickle.dumps(some) for some in {id(some): some for some in calls if some}.values()}
        messages = [pickled.get(id(some)) for some in calls]
        replies = self._placed.exchange(messages)
        self._rounds += 1
        self._sent += sum(map(len, filter(None, messages)))
        self._received += sum(map(len, filter(None, replies)))
        answers = [reply and pickle.loads(reply) for reply in replies]
        for answer in answers:
            if isinstance(answer, Exception):
                raise answer
        return answers

    def ask_all(self, function: Callable[..., Result], *given: Any) -> list[Result]:
        return self.ask([[(function, given)]] * self.shard_count)

    def split(self, values: Array) -> list[Array]:
        """Each shard's part of an array with a value for every row."""
        return [np.concatenate([values[start:stop] for start, stop in spans]) for spans in self._placed.spans]

    def collect(self, function: Callable[..., Array], *given: Any) -> Array:
        """In the order of X, what each shard gives for each of its rows."""
        values = np.concatenate(self.ask_all(function, *given))
        ordered = np.empty_like(values)
        ordered[np.concatenate(self.split(np.arange(len(self))))] = values
        return ordered

    def column(self, name: str) -> Array | None:
        """One of the columns, on the driver."""
        column: Array | None = self._columns.get(name)
        return self.retrying(lambda: self.collect(_column, name)) if is_collection(column) else column

    @cached_property
    def _places(self) -> tuple[Array, Indices]:
        owners, places = np.empty(len(self), np.int32), np.empty(len(self), np.int64)
        for owner, rows in enumerate(self.split(np.arange(len(self)))):
            owners[rows], places[rows] = owner, np.arange(len(rows))
        return owners, places

    def locate(self, rows: Indices) -> list[tuple[Indices, Indices]]:
        """For each shard, where its rows stand in `rows` and where it keeps them."""
        owners, places = self._places
        owners = owners[rows]
        found = [np.flatnonzero(owners == owner) for owner in range(self.shard_count)]
        return [(positions, places[rows[positions]]) for positions in found]

    def __getitem__(self, rows: Indices) -> Matrix:
        """Fetch some rows, in float64."""

        def fetch() -> Matrix:
            located = self.locate(rows)
            # The first shard is always asked, so that even no rows come in the right storage.
            calls = [[(_rows, (places,))] * (len(places) > 0 or not at) for at, (_, places) in enumerate(located)]
            parts = zip(located, self.ask(calls), strict=True)
            return interleaved([(positions, part) for (positions, _), part in parts if part is not None])

        return self.retrying(fetch)


def interleaved(parts: Sequence[tuple[Indices, Matrix]]) -> Matrix:
    """One float64 matrix from some of its rows' positions and values."""
    if sparse.issparse(parts[0][1]):
        positions, values = zip(*parts, strict=True)
        return stacked(values).astype(np.float64, copy=False)[np.concatenate(positions).argsort()]
    matrix = np.empty((sum(len(positions) for positions, _ in parts), parts[0][1].shape[1]))
    for some, part in parts:
        matrix[some] = part
    return matrix


def _keep_columns(shard: Shard, columns: dict[str, Array]) -> None:
    shard.columns.update(columns)


def _column(shard: Shard, name: str) -> Array:
    return shard.columns[name]


def _rows(shard: Shard, places: Indices) -> Any:
    return SentWithoutZeros(shard.X[places])
