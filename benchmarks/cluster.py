"""Two one-thread Dask workers against two local threads. Each part writes its own table into docs/cluster.md.

python -m benchmarks.cluster [memory] [linear] [kernel] [growth] [workers]
"""

import argparse
import logging
import resource
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait
from sklearn.base import clone

from benchmarks.datasets import load
from benchmarks.tables import between_markers, table
from widemargin import SVC, LinearSVC

PAGE = Path(__file__).parents[1] / "docs" / "cluster.md"
_CHUNK_ROWS = 50_000
_TRAFFIC = ["rounds", "kB sent", "kB returned"]
_COMPARISON = ["fit", "local", "cluster", "ratio", *_TRAFFIC, "objectives differ by"]


class Traffic(logging.Handler):
    """The figures that the last fit logged."""

    def emit(self, record: logging.LogRecord) -> None:
        self.figures: Any = record.args

    def cells(self) -> list[str]:
        rounds = self.figures["rounds"]
        return [str(rounds), *(f"{self.figures[way] / rounds / 1e3:.1f}" for way in ("sent", "received"))]


TRAFFIC = Traffic()


@contextmanager
def cluster() -> Iterator[Client]:
    """A default client, with the compiled code loaded in every process."""
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as local, Client(local) as client:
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
    parts = np.array_split(values, 2 * -(-len(values) // (2 * _CHUNK_ROWS)))
    futures = client.scatter(parts, hash=False)
    chunks = [da.from_delayed(future, part.shape, part.dtype) for future, part in zip(futures, parts, strict=True)]
    wait(held := da.concatenate(chunks).persist())
    return held


def seconds(model: Any, X: Any, y: Any) -> float:
    began = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - began


def compare(client: Client, name: str, model: Any, X: Any, y: Any, repeats: int) -> list[str]:
    """Both sides start with the rows in memory, and take turns."""
    local, lazy = clone(model).set_params(n_jobs=2), (held_by_workers(client, X), held_by_workers(client, y))
    times = [(seconds(local, X, y), seconds(model, *lazy)) for _ in range(repeats)]
    here, there = map(statistics.median, zip(*times, strict=True))
    assert model.report_.status == local.report_.status == "converged"
    difference = abs(model.report_.primal / local.report_.primal - 1)
    return [name, f"{here:.2f} s", f"{there:.2f} s", f"{there / here:.2f}", *TRAFFIC.cells(), f"{difference:.0e}"]


def covtype() -> Any:
    return load("covtype").unit_range().one_against_rest(2)


def linear(client: Client) -> str:
    data, rows = covtype(), []
    for options in {}, {"loss": "hinge"}, {"tol": 1e-5}, {"loss": "hinge", "tol": 1e-5}:
        model = LinearSVC(**options)
        rows.append(compare(client, f"`{model}`", model, data.X, data.y, 5))
    return table(_COMPARISON, rows)


def kernel(client: Client) -> str:
    data, model = covtype().first(100_000), SVC(C=32, gamma=32)
    return table(_COMPARISON, [compare(client, f"`{model}`", model, data.X, data.y, 1)])


def memory(client: Client) -> str:
    """It runs first, because the peak is that of the whole process, which also holds the scheduler."""
    X, y = generated(10_000_000, 50)
    model = LinearSVC(tol=1e-5)
    taken, peak = seconds(model, X, y), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    assert model.report_.status == "converged"
    figures = [f"{X.nbytes / 1e9:.1f} GB", f"{peak / 1e9:.2f} GB", f"{taken:.1f} s", f"{model.report_.seconds:.1f} s"]
    return table(["data", "driver's peak", "time", "of which solving", *_TRAFFIC], [figures + TRAFFIC.cells()])


def growth(client: Client) -> str:
    cases = (LinearSVC(), (20_000, 200_000, 2_000_000)), (SVC(), (5_000, 20_000))
    rows = [
        compare(
            client, f"`{model}`, {count:,} rows", model, *da.compute(*generated(count, 50)), 1 if count > 1e6 else 3
        )
        for model, counts in cases
        for count in counts
    ]
    return table(_COMPARISON, rows)


def workers(client: Client) -> str:
    """It runs last, because it leaves four workers."""
    rows = []
    for count in 2, 4:
        client.cluster.scale(count)
        client.wait_for_workers(count)
        for model, size in (LinearSVC(), 200_000), (SVC(), 20_000):
            model.fit(*generated(size, 50))
            rows.append([f"`{model}`, {size:,} rows", str(count), *TRAFFIC.cells()])
    return table(["fit", "workers", *_TRAFFIC], sorted(rows))


def main() -> None:
    parts = {part.__name__: part for part in (memory, linear, kernel, growth, workers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"any of {', '.join(parts)}")
    wanted = parser.parse_args().parts
    if unknown := set(wanted) - parts.keys():
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    log = logging.getLogger("widemargin.cluster")
    log.addHandler(TRAFFIC)
    log.setLevel(logging.INFO)
    with cluster() as client:
        for name in filter(wanted.__contains__, parts):
            print(body := parts[name](client), flush=True)
            PAGE.write_text(between_markers(PAGE.read_text(encoding="utf-8"), name, body), encoding="utf-8")


if __name__ == "__main__":
    main()
