"""Two one-thread Dask workers against two local threads: time, rounds and bytes, and the driver's memory.

python -m benchmarks.cluster [linear] [kernel] [memory] [growth]
"""

import argparse
import logging
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait
from sklearn.base import clone

from benchmarks.datasets import load
from widemargin import SVC, LinearSVC

_SCATTERED_ROWS = 50_000


class Traffic(logging.Handler):
    """The figures that the last fit logged."""

    def emit(self, record: logging.LogRecord) -> None:
        self.figures: Any = record.args

    def __str__(self) -> str:
        rounds, sent, received = (self.figures[name] for name in ("rounds", "sent", "received"))
        return f"{rounds} rounds, {sent / rounds / 1e3:.1f} kB out and {received / rounds / 1e3:.1f} kB back a round"


TRAFFIC = Traffic()


@contextmanager
def cluster(workers: int, direct: bool) -> Iterator[Client]:
    """With the compiled code loaded in every process."""
    options = {"n_workers": workers, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as local, Client(local, direct_to_workers=direct) as client:
        X, y = generated(4000, 12)
        for rows in X, (X > 1).astype(float):
            for model in LinearSVC(loss="hinge"), SVC():
                model.fit(rows, y).fit(rows.compute(), y.compute())
        yield client


def generated(rows: int, columns: int) -> tuple[Any, Any]:
    random, chunk = da.random.default_rng(0), min(rows // 4, 125_000)
    X = random.standard_normal((rows, columns), chunks=(chunk, -1))
    noise = random.standard_normal(rows, chunks=chunk)
    return X, (X * np.cos(np.arange(columns))).sum(axis=1) + 2 * noise > 0


def held_by_workers(client: Client, values: Any) -> Any:
    parts = np.array_split(values, 2 * -(-len(values) // (2 * _SCATTERED_ROWS)))
    futures = client.scatter(parts, hash=False)
    chunks = [da.from_delayed(f, p.shape, p.dtype) for f, p in zip(futures, parts, strict=True)]
    wait(held := da.concatenate(chunks).persist())
    return held


def seconds(model: Any, X: Any, y: Any) -> float:
    began = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - began


def compare(client: Client, name: str, model: Any, X: Any, y: Any, repeats: int = 1) -> None:
    """Both sides start with the rows in memory."""
    local, lazy = clone(model).set_params(n_jobs=2), (held_by_workers(client, X), held_by_workers(client, y))
    here = min(seconds(local, X, y) for _ in range(repeats))
    there = min(seconds(model, *lazy) for _ in range(repeats))
    difference = abs(model.report_.dual / local.report_.dual - 1), abs(model.report_.primal / local.report_.primal - 1)
    print(
        f"{name}: local {here:.2f} s, cluster {there:.2f} s, ratio {there / here:.2f}; {TRAFFIC}; "
        f"{model.report_.status}, dual differs by {difference[0]:.0e} and primal by {difference[1]:.0e}",
        flush=True,
    )


def covtype() -> Any:
    return load("covtype").unit_range().one_against_rest(2)


def linear(client: Client) -> None:
    data = covtype()
    for loss in "squared_hinge", "hinge":
        compare(client, f"covtype, {loss}", LinearSVC(loss=loss, tol=1e-5), data.X, data.y, repeats=2)


def kernel(client: Client) -> None:
    data = covtype().first(100_000)
    compare(client, "covtype, RBF, 100,000 rows", SVC(C=32, gamma=32), data.X, data.y)


def memory(client: Client) -> None:
    """Run it first or alone: the peak is that of the whole process, which also holds the scheduler."""
    X, y = generated(10_000_000, 50)
    model = LinearSVC(tol=1e-5)
    taken, peak = seconds(model, X, y), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(
        f"{X.nbytes / 1e9:.1f} GB made on the workers: {taken:.1f} s, {model.report_.seconds:.1f} s of it solving; "
        f"{model.report_.status}; the driver's peak is {peak / 1e9:.2f} GB; {TRAFFIC}",
        flush=True,
    )


def growth(client: Client) -> None:
    for model, sizes in (LinearSVC(tol=1e-5), (20_000, 200_000, 2_000_000)), (SVC(), (5_000, 20_000)):
        for rows in sizes:
            X, y = da.compute(*generated(rows, 50))
            compare(client, f"{type(model).__name__}, {rows:,} × 50", model, X, y)


def main() -> None:
    parts = {part.__name__: part for part in (memory, linear, kernel, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"any of {', '.join(parts)}")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--through-scheduler", action="store_true", help="as a client does without direct_to_workers")
    options = parser.parse_args()
    log = logging.getLogger("widemargin.cluster")
    log.addHandler(TRAFFIC)
    log.setLevel(logging.INFO)
    with cluster(options.workers, not options.through_scheduler) as client:
        for name in options.parts:
            parts[name](client)


if __name__ == "__main__":
    main()
