"""One fit's threads, time limit and progress bar, as solvers see them."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from widemargin.runtime.native_pools import serial_blas
from widemargin.runtime.threads import Threads

# Past its limit a job still gives each problem one round, but for no longer than this many seconds in all.
_GRACE = 0.3


class Overdue(Exception):
    """Abandons work that is of no use unless it is finished, once the time has run out."""


class Job:
    """A piece of work that owns a share of the progress bar."""

    def __init__(
        self, threads: Threads, deadline: float = math.inf, advance: Callable[[float], None] | None = None
    ) -> None:
        self.threads = threads
        self._deadline = deadline
        self._advance = advance
        self._done = 0.0

    def part(self, share: float) -> "Job":
        """A sub-job that fills `share` of this job's bar."""
        advance = self._advance
        return self if advance is None else Job(self.threads, self._deadline, lambda step: advance(step * share))

    def leaving(self, seconds: float) -> "Job":
        """The same job, ending early enough to leave time for what must follow it."""
        return Job(self.threads, self._deadline - seconds, self._advance)

    def out_of_time(self) -> bool:
        """Call between bursts. It also leaves the thread's work when the fit was interrupted."""
        self.threads.checkpoint()
        return time.perf_counter() > self._deadline

    def overdue(self) -> bool:
        """Whether it is too late even to begin a problem."""
        return self.out_of_time() and self.seconds_left() < -_GRACE

    def abandon_if_overdue(self) -> None:
        if self.overdue():
            raise Overdue

    def seconds_left(self) -> float:
        return self._deadline - time.perf_counter()

    def progress(self, done: float) -> None:
        """Say what fraction of this job is done. The bar never moves back."""
        if self._advance is not None and (done := min(done, 1.0)) > self._done:
            self._advance(done - self._done)
            self._done = done


@contextmanager
def running(title: str, n_jobs: int | None, max_time: float | None = None, verbose: int = 0) -> Iterator[Job]:
    """Open a job, with BLAS held to one thread so that results do not depend on the thread count."""
    deadline = math.inf if max_time is None else time.perf_counter() + max_time
    with ExitStack() as stack:
        advance = stack.enter_context(_progress_bar(title)) if verbose else None
        stack.enter_context(serial_blas())
        yield Job(stack.enter_context(Threads(n_jobs)), deadline, advance)


@contextmanager
def _progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False, redirect_stderr=False) as bar:
        task = bar.add_task(title, total=1.0)
        yield lambda step: bar.advance(task, step)
        bar.update(task, completed=1.0)
