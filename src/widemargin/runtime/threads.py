"""The threads of one fit or prediction. Nothing outlives it, so forks and concurrent fits are safe."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any, Self, TypeVar

from widemargin.runtime.native_pools import native_pools, serial_blas
from widemargin.runtime.resources import blas_is_within, thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")

# Handing work to another thread takes about 50 µs, so a piece should hold several times that.
# Work is counted in multiply-adds, of which a core does some 30,000 a microsecond.
_LEAST_PIECE = 4e6
# Pieces end within a few hundredths of a second, which is how soon a stop request is seen.
_LARGEST_PIECE = 6e8
# A smaller product takes some 50 µs, and asking for the limits takes a tenth of that.
_LEAST_FOR_BLAS_THREADS = 2.5e5


class Stopped(BaseException):
    """Unwinds a worker thread after another thread was interrupted or failed."""


class Threads:
    """A pool that starts its threads on demand. Use it as a context manager."""

    def __init__(self, n_jobs: int | None = 1) -> None:
        self.n_jobs = n_jobs
        self._pool: ThreadPoolExecutor | None = None
        self._stopping = False
        self._lanes: set[int] = set()

    @cached_property
    def count(self) -> int:
        """Looked up only for work that is worth sharing: that takes half as long as a one-row prediction."""
        return thread_count(self.n_jobs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._stopping = True
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)

    def checkpoint(self) -> None:
        """Leave the current thread's work if the whole job is being abandoned."""
        if self._stopping:
            raise Stopped

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Run short pieces of work on this thread and on any that are idle. Results keep the items' order."""
        results: list[Any] = [None] * len(items)
        drain = self._drainer(function, items, results)
        idle = self.count - max(len(self._lanes), 1) if len(items) > 1 else 0
        helpers = [self._executor().submit(drain) for _ in range(min(idle, len(items) - 1))]
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return results

    def split(self, function: Callable[[int, int], Result], size: int, work: float) -> list[Result]:
        """Call `function(start, stop)` over range(size). The cuts follow the thread count: results must not."""
        if (pieces := min(int(work / _LEAST_PIECE), size)) > 1:
            pieces = min(pieces, max(4 * self.count if self.count > 1 else 1, int(work / _LARGEST_PIECE)))
        if pieces <= 1:
            self.checkpoint()
            return [function(0, size)]
        return self.map(lambda piece: function(size * piece // pieces, size * (piece + 1) // pieces), range(pieces))

    def side_by_side(
        self, function: Callable[[Item], Result], items: Sequence[Item], at_most: int | None = None
    ) -> list[Result]:
        """Run whole problems concurrently. A thread that runs out of them helps the others through `map`."""
        lanes = min(len(items), at_most or len(items))
        lanes = min(lanes, self.count) if lanes > 1 else lanes
        if lanes <= 1 or self._lanes:
            return [function(item) for item in items]
        results: list[Any] = [None] * len(items)
        drain = self._drainer(function, items, results)

        def lane() -> None:
            self._lanes.add(threading.get_ident())
            try:
                drain()
            finally:
                self._lanes.discard(threading.get_ident())

        running = {self._executor().submit(lane) for _ in range(lanes)}
        while running:  # A timed wait, because Windows delivers Ctrl-C only between waits.
            finished, running = wait(running, timeout=0.1, return_when=FIRST_EXCEPTION)
            for future in finished:
                future.result()
        return results

    def _executor(self) -> ThreadPoolExecutor:
        if self._pool is None:
            self._pool = ThreadPoolExecutor(self.count, "widemargin", native_pools.hold_this_thread)
        return self._pool

    def _drainer(
        self, function: Callable[[Item], Any], items: Sequence[Item], results: list[Any]
    ) -> Callable[[], None]:
        positions, lock = iter(range(len(items))), threading.Lock()

        def drain() -> None:
            while True:
                self.checkpoint()
                with lock:
                    position = next(positions, None)
                if position is None:
                    return
                results[position] = function(items[position])

        return drain


def limited_blas(threads: Threads, work: float) -> AbstractContextManager[None]:
    """Outside a job BLAS keeps its own threads, unless it has more of them than `threads` may use."""
    return nullcontext() if work < _LEAST_FOR_BLAS_THREADS or blas_is_within(threads.n_jobs) else serial_blas()
