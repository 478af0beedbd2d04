"""Turn Dask collections into shards of equal size, each an actor on a worker, and exchange messages with them."""

import asyncio
import concurrent.futures
import math
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from itertools import chain, pairwise
from pickle import dumps, loads
from typing import Any, NamedTuple

import dask
import dask.array
import distributed
import numpy as np
from dask.core import flatten
from distributed.actor import ProxyRPC
from scipy import sparse

from widemargin.operators.cluster.clients import check_workers
from widemargin.operators.cluster.lazy import blocks_of
from widemargin.operators.cluster.shard import Shard, is_collection
from widemargin.runtime.arrays import Indices

# A shard may copy its chunks, so this is the spare memory that each of a worker's threads needs.
_LARGEST_SHARD = 2**29
_UNEVEN = 1.15  # A worker keeps this much more than its share: moving one row takes its whole chunk along.
_PATIENCE = 0.25  # Seconds between checks that the workers are alive and that the fit is still wanted.


class WorkerLost(Exception):
    """A worker left the cluster, and its shards went with it."""


class Placement:
    """`spans` holds each shard's rows, as ranges of the rows of X. Call `release` whatever happens."""

    def __init__(self, client: Any, checkpoint: Callable[[], None]) -> None:
        self._client, self._checkpoint, self._lock = client, checkpoint, threading.Lock()
        self._futures: list[Any] = []
        self._actors: list[tuple[Any, Any]] = []
        self._workers: set[str] = set()
        self.spans: list[list[tuple[int, int]]] = []
        self.count, self.size, self.is_sparse = 0, 0, False

    def fill(self, X: Any, width: int, columns: dict[str, Any]) -> None:
        """Compute the collections and make the shards. Local columns are left out."""
        name = f"widemargin-{uuid.uuid4().hex}"
        lazy = {"X": X} | {key: column for key, column in columns.items() if is_collection(column)}
        checked = check_workers(self._client)
        blocks = self._computed(lazy, name)
        threads, found = self._find_blocks([block.key for some in blocks.values() for block in some])
        if threads.keys() - checked:  # An adaptive cluster starts its workers only once there is work.
            check_workers(self._client)
        starts = {key: np.cumsum([0] + [found[block.key].rows for block in some]) for key, some in blocks.items()}
        chunks = [found[block.key] for block in blocks["X"]]
        self.count, self.is_sparse = int(starts["X"][-1]), any(chunk.is_sparse for chunk in chunks)
        if not self.count:
            raise ValueError("X has no rows, while a minimum of 1 is required.")
        for key, column in columns.items():
            if (length := starts[key][-1] if key in lazy else len(column)) != self.count:
                raise ValueError(
                    f"X and {key} have inconsistent numbers of samples: {self.count} rows and {length} values."
                )
        self.size = max(sum(chunk.size for chunk in chunks), 1)
        most_rows = max(1, _LARGEST_SHARD * self.count // self.size)
        dealt = _deal(starts["X"], [chunk.worker for chunk in chunks], threads)
        plan = [(worker, some) for worker, spans in dealt.items() for some in _cut(spans, most_rows)]
        self._workers, self.spans = set(dealt), [spans for _, spans in plan]

        computed, made = [*self._futures], []
        for number, (worker, spans) in enumerate(plan):
            pieces = {key: _pieces(blocks[key], starts[key], spans) for key in lazy}
            given = threads[worker], width, self.is_sparse, pieces.pop("X"), pieces
            made.append((given, {"actor": True, "workers": [worker], "key": (name, number)}))
            self._actors.append((self._way_to(worker), (name, number)))

        async def make() -> None:  # On the client's own loop, so that all leave in one batch.
            with self._lock:
                if self._actors:  # Or Ctrl-C has released everything meanwhile.
                    self._futures = [self._client.submit(Shard, *given, **options) for given, options in made]
            for chunk in computed:  # Only the shards then keep them.
                chunk.release()
            await distributed.wait(self._futures)

        self._wait(make)
        _raise_any_error(self._futures)

    def _computed(self, lazy: dict[str, Any], name: str) -> dict[str, list[Any]]:
        """Each collection's blocks as finished futures, from one graph so that they share their work."""
        blocks = {key: _persisted(collection, self._client) for key, collection in lazy.items()}
        # Every task has a key of its own, so that cancelling it cannot touch the caller's.
        tasks = {
            key: [
                dask.delayed(_same)(block, dask_key_name=(f"{name}-{key}", number))
                for number, block in enumerate(blocks_of(collection))
            ]
            for key, collection in lazy.items()
            if not blocks[key]
        }
        if tasks:
            self._futures = self._client.compute([*chain(*tasks.values())], optimize_graph=False)
            computed = iter(self._futures)
            blocks |= {key: [next(computed) for _ in some] for key, some in tasks.items()}
        futures = [*chain(*blocks.values())]
        distributed.wait(futures)  # An interrupted `gather` would log an error for each task.
        _raise_any_error(futures)
        return blocks

    def _find_blocks(self, keys: list[Any]) -> tuple[dict[str, int], dict[Any, "_Chunk"]]:
        """Each worker's threads, and each block's worker and size. Tasks would take a millisecond a block."""
        try:
            answers = self._wait(lambda: self._client.run(_describe, keys, asynchronous=True))
        except OSError as error:
            raise WorkerLost from error
        found = {
            key: _Chunk(worker, *facts) for worker, (_, held) in answers.items() for key, facts in loads(held).items()
        }
        if not found.keys() >= set(keys):
            time.sleep(_PATIENCE)  # The client has yet to hear of the loss.
            raise WorkerLost
        return {worker: threads for worker, (threads, _) in answers.items()}, found

    def _way_to(self, worker: str) -> Any:
        """As an `Actor` chooses it, except that the workers of a `LocalCluster` are known to be within reach."""
        client, direct = self._client, self._client.direct_to_workers
        if direct is None:
            direct = isinstance(client.cluster, distributed.LocalCluster)
        return client.rpc(worker) if direct else ProxyRPC(client.scheduler, worker)

    def exchange(self, messages: Sequence[bytes | None]) -> list[bytes | None]:
        """One round: every shard that has a message answers it, all at once."""

        async def ask(way: Any, key: Any, message: bytes | None) -> Any:
            if message is None:
                return None
            try:
                return (await way.actor_execute(actor=key, function="answer", args=[message]))["result"]
            except Exception as error:  # A shard returns its own errors, so this one is the connection's.
                raise WorkerLost from error

        asked = zip(self._actors, messages, strict=True)
        return self._wait(lambda: asyncio.gather(*(ask(*actor, message) for actor, message in asked)))  # type: ignore[no-any-return]

    def _wait(self, start: Callable[[], Any]) -> Any:
        async def run() -> Any:
            return await start()

        pending = asyncio.run_coroutine_threadsafe(run(), self._client.loop.asyncio_loop)
        try:
            while not concurrent.futures.wait([pending], _PATIENCE).done:
                self._checkpoint()
                if not self._workers <= self._client.nthreads().keys():
                    raise WorkerLost
            return pending.result()
        finally:
            pending.cancel()

    def release(self) -> None:
        with self._lock:
            futures, self._futures, self._actors = self._futures, [], []
        if futures and self._client.status == "running":
            self._client.cancel(futures)


class _Chunk(NamedTuple):
    worker: str
    rows: int
    size: int
    """In bytes, as a shard will hold it."""
    is_sparse: bool


def _persisted(collection: Any, client: Any) -> list[Any]:
    """The futures of a collection's blocks, if it has them already and they hold whole rows."""
    keys = list(flatten(collection.__dask_keys__()))
    if not isinstance(collection, dask.array.Array) or len(keys) != collection.numblocks[0]:
        return []
    layers = getattr(collection.dask, "layers", {})  # With query planning, the graph has none.
    futures = [layers.get(collection.name, {}).get(key) for key in keys]
    return futures if all(isinstance(each, distributed.Future) and each.client is client for each in futures) else []


def _same(block: Any) -> Any:
    return block


def _raise_any_error(futures: Sequence[Any]) -> None:
    for future in futures:
        if future.status == "error":
            future.result()


def _describe(keys: Sequence[Any], dask_worker: Any) -> tuple[int, bytes]:
    def facts(block: Any) -> tuple[int, int, bool]:
        is_sparse = sparse.issparse(block)
        return block.shape[0], 12 * block.nnz if is_sparse else 8 * math.prod(block.shape), is_sparse

    held = dask_worker.data
    return dask_worker.state.nthreads, dumps({key: facts(held[key]) for key in keys if key in held})


def _deal(starts: Indices, holders: Sequence[str], threads: dict[str, int]) -> dict[str, list[tuple[int, int]]]:
    """Give each worker rows in proportion to its threads. Rows stay where they are for as long as there is room."""
    room = {worker: -(-int(starts[-1]) * count // sum(threads.values())) for worker, count in threads.items()}
    spans: dict[str, list[tuple[int, int]]] = {}

    def give(worker: str, start: int, stop: int, most: int) -> int:
        if (taken := min(stop - start, most)) <= 0:
            return start
        room[worker] -= taken
        spans.setdefault(worker, []).append((start, start + taken))
        return start + taken

    spare, left = {worker: int((_UNEVEN - 1) * share) for worker, share in room.items()}, []
    for worker, (start, stop) in zip(holders, pairwise(starts.tolist()), strict=True):
        fits = stop - start <= room[worker] + spare[worker]
        left.append((give(worker, start, stop, stop - start if fits else room[worker]), stop))
    for start, stop in left:
        while start < stop:
            emptiest = max(room, key=room.__getitem__)
            start = give(emptiest, start, stop, room[emptiest])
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
