"""Turn Dask collections into shards of equal size, each an actor on a worker, and exchange messages with them."""

import asyncio
import concurrent.futures
import uuid
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import dask
import distributed
import numpy as np
from scipy import sparse

from widemargin.operators.cluster.lazy import blocks_of
from widemargin.operators.cluster.shard import Shard, checked_column, checked_rows, is_collection
from widemargin.runtime.arrays import Indices

# Making a shard copies its chunks, so this is the spare memory that each of a worker's threads needs.
_LARGEST_SHARD = 2**29
_PATIENCE = 0.25  # Seconds between checks that the workers are alive and that the fit is still wanted.


class WorkerLost(Exception):
    """A worker left the cluster, and its shards went with it."""


def current_client() -> Any:
    try:
        return distributed.get_client()
    except ValueError:
        raise ValueError(
            "X is a Dask collection, but there is no Dask client. Start one with `dask.distributed.Client()`, "
            "or fit on one machine with `X.compute()`."
        ) from None


class Placement:
    """`spans` holds each shard's rows, as ranges of the rows of X. Call `release` whatever happens."""

    def __init__(self, client: Any, checkpoint: Callable[[], None]) -> None:
        self._client, self._checkpoint = client, checkpoint
        self._futures: list[Any] = []
        self._actors: list[Any] = []
        self._homes: set[str] = set()
        self.spans: list[list[tuple[int, int]]] = []
        self.count, self.is_sparse = 0, False

    def fill(self, X: Any, columns: dict[str, Any]) -> None:
        """Compute the collections, in one graph so that they share their work. Local columns are left out."""
        client, name = self._client, f"widemargin-{uuid.uuid4().hex}"
        lazy = {"X": X} | {key: column for key, column in columns.items() if is_collection(column)}
        # Every task has a key of its own, so that cancelling it cannot touch the caller's.
        tasks = {
            key: [
                dask.delayed(checked_rows if key == "X" else checked_column)(block, dask_key_name=(name, key, number))
                for number, block in enumerate(blocks_of(collection))
            ]
            for key, collection in lazy.items()
        }
        flat = [task for some in tasks.values() for task in some]
        self._futures = client.compute([*flat, *map(dask.delayed(_describe, pure=False), flat)], optimize_graph=False)
        distributed.wait(self._futures)  # An interrupted `gather` would log an error for each task.
        computed, described = iter(self._futures), iter(client.gather(self._futures[len(flat) :]))
        blocks = {key: [next(computed) for _ in some] for key, some in tasks.items()}
        facts = {key: np.array([next(described) for _ in some]) for key, some in tasks.items()}
        starts = {key: np.append(0, np.cumsum(table[:, 0])) for key, table in facts.items()}
        self.count, self.is_sparse = int(starts["X"][-1]), bool(facts["X"][:, 2].any())
        if not self.count:
            raise ValueError("X has no rows, while a minimum of 1 is required.")
        for key, column in columns.items():
            if (length := starts[key][-1] if key in lazy else len(column)) != self.count:
                raise ValueError(
                    f"X and {key} have inconsistent numbers of samples: {self.count} rows and {length} values."
                )
        client.wait_for_workers(1)
        threads, holders = client.nthreads(), client.who_has(blocks["X"])
        homes = [next(iter(holders.get(block.key, ())), None) for block in blocks["X"]]
        most_rows = max(1, int(_LARGEST_SHARD * self.count / max(facts["X"][:, 1].sum(), 1)))
        made: list[Any] = []
        for worker, spans in _deal(starts["X"], homes, threads).items():
            for some in _cut(spans, most_rows):
                pieces = {key: _pieces(blocks[key], starts[key], some) for key in lazy}
                given = threads[worker], pieces.pop("X"), pieces
                made.append(
                    client.submit(Shard, *given, actor=True, workers=[worker], key=(f"{name}-shard", len(made)))
                )
                self._futures.append(made[-1])
                self._homes.add(worker)
                self.spans.append(some)
        chunks, self._futures = self._futures[: -len(made)], [*made]
        for chunk in chunks:  # Each is then freed as soon as its shard has copied it.
            chunk.release()
        self._actors = self._wait(lambda: client.gather(made, asynchronous=True))

    def exchange(self, messages: Sequence[bytes | None]) -> list[bytes | None]:
        """One round: every shard that has a message answers it, all at once."""

        async def collect() -> list[bytes | None]:
            try:
                asked = [text and actor.answer(text) for actor, text in zip(self._actors, messages, strict=True)]
                return [await answer if answer else None for answer in asked]
            except Exception as error:  # A shard returns its own errors, so this one is the connection's.
                raise WorkerLost from error

        return self._wait(collect)  # type: ignore[no-any-return]

    def _wait(self, start: Callable[[], Any]) -> Any:
        async def run() -> Any:
            return await start()

        pending = asyncio.run_coroutine_threadsafe(run(), self._client.loop.asyncio_loop)
        try:
            while not concurrent.futures.wait([pending], _PATIENCE).done:
                self._checkpoint()
                if not self._homes <= self._client.nthreads().keys():
                    raise WorkerLost
            return pending.result()
        finally:
            pending.cancel()

    def release(self) -> None:
        futures, self._futures, self._actors = self._futures, [], []
        if futures and self._client.status == "running":
            self._client.cancel(futures)


def _describe(block: Any) -> tuple[int, int, bool]:
    is_sparse = sparse.issparse(block)
    return block.shape[0], 12 * block.nnz if is_sparse else block.nbytes, is_sparse


def _deal(starts: Indices, homes: Sequence[str | None], threads: dict[str, int]) -> dict[str, list[tuple[int, int]]]:
    """Give each worker rows in proportion to its threads. Rows stay where they are for as long as there is room."""
    room = {worker: -(-int(starts[-1]) * count // sum(threads.values())) for worker, count in threads.items()}
    spans: dict[str, list[tuple[int, int]]] = {}

    def give(worker: str | None, start: int, stop: int) -> int:
        if worker is None or not (taken := min(stop - start, room.get(worker, 0))):
            return start
        room[worker] -= taken
        spans.setdefault(worker, []).append((start, start + taken))
        return start + taken

    ranges = pairwise(starts.tolist())
    for start, stop in [(give(home, start, stop), stop) for home, (start, stop) in zip(homes, ranges, strict=True)]:
        while start < stop:
            start = give(max(room, key=room.__getitem__), start, stop)
    return {worker: sorted(some) for worker, some in spans.items()}


def _cut(spans: list[tuple[int, int]], most_rows: int) -> list[list[tuple[int, int]]]:
    """One worker's ranges as equal shards of at most `most_rows`."""
    total = sum(stop - start for start, stop in spans)
    size = -(-total // -(-total // most_rows))
    shards: list[list[tuple[int, int]]] = []
    room = 0
    for start, stop in spans:
        while start < stop:
            if not room:
                shards.append([])
                room = size
            taken = min(room, stop - start)
            shards[-1].append((start, start + taken))
            start, room = start + taken, room - taken
    return shards


def _pieces(blocks: Sequence[Any], starts: Indices, spans: list[tuple[int, int]]) -> list[tuple[Any, slice]]:
    """The parts of blocks that make up some ranges of rows."""
    return [
        (blocks[block], slice(max(start - int(starts[block]), 0), stop - int(starts[block])))
        for start, stop in spans
        for block in range(starts.searchsorted(start, "right") - 1, starts.searchsorted(stop))
        if starts[block + 1] > starts[block]
    ]
