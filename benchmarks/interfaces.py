"""The other ways in: a new process, the commands, model files and pictures, each as a table."""

import functools
import io
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn import datasets
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.svm import SVC as TheirSVC

import widemargin
from benchmarks.tables import table
from widemargin import SVC, LinearSVC, plot

Rows = Iterator[list[str]]
_OURS = sys.executable, "-m", "widemargin"
_FIRST_PROGRAM = """
from sklearn.datasets import load_iris
from {} import SVC
X, y = load_iris(return_X_y=True)
SVC().fit(X, y).predict(X)
"""
_LARGE_ROWS, _LARGE_FEATURES = 10_000, 50


def _seconds(action: Callable[[], object], patience: float = 2.0) -> float:
    """The best of the runs that start within `patience` seconds, and of at most five."""
    times: list[float] = []
    while not times or (sum(times) < patience and len(times) < 5):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)


def _process(*words: object, folder: Path, **variables: str) -> Callable[[], object]:
    # An installed package has its bytecode.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"} | variables
    command = list(map(str, words))
    return lambda: subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)


def _compared(ours: float, theirs: float | None) -> list[str]:
    return [f"{ours:.3g}", *(["–", "–"] if theirs is None else [f"{theirs:.3g}", f"{theirs / ours:.2g}x"])]


def _start_rows(folder: Path) -> Rows:
    def program(module: str, **variables: str) -> Callable[[], object]:
        return _process(sys.executable, "-c", _FIRST_PROGRAM.format(module), folder=folder, **variables)

    ours, peer = program("widemargin", NUMBA_CACHE_DIR=str(folder / "cache")), program("sklearn.svm")
    first = _seconds(ours, 0)
    # In turns, as the difference is small beside the drift of a shared machine.
    again, theirs = np.min([[_seconds(ours, 0), _seconds(peer, 0)] for _ in range(5)], axis=0)
    for name, seconds in ("compiled before", again), ("first run ever", first):
        yield [name, f"{seconds:.2f}", f"{theirs:.2f}", f"{seconds - theirs:.2f}"]


def _warmup_rows(folder: Path) -> Rows:
    seconds = _seconds(_process(*_OURS, "warmup", folder=folder, NUMBA_CACHE_DIR=str(folder)), 0)
    sizes = [path.stat().st_size for path in folder.rglob("*.nbc")]
    yield [f"{seconds:.0f}", str(len(sizes)), f"{sum(sizes) / 1e6:.0f}"]


@functools.cache
def _large_data() -> tuple[Any, Any]:
    X, y = datasets.make_classification(_LARGE_ROWS, _LARGE_FEATURES, n_informative=10, random_state=0)
    return X.round(5), y


def _command_rows(folder: Path) -> Rows:
    inputs = {"iris": datasets.load_iris(return_X_y=True), f"{_LARGE_ROWS:,} × {_LARGE_FEATURES}": _large_data()}
    for name, (X, y) in inputs.items():
        datasets.dump_svmlight_file(X, y, str(folder / "data.svm"), zero_based=False)
        pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv(folder / "data.csv", index=False)
        commands = {
            "svm-scale": ["data.svm"],
            "svm-train": ["data.svm", "data.model"],
            "svm-predict": ["data.svm", "data.model", "answers"],
            "train": ["data.csv", "--target", "label", "-o", "data.wm"],
            "predict": ["data.wm", "data.csv", "-o", "answers"],
        }
        for command, words in commands.items():
            has_peer = command.startswith("svm-") and shutil.which(command)
            theirs = _seconds(_process(command, *words, folder=folder)) if has_peer else None
            ours = _seconds(_process(*_OURS, command, *words, folder=folder), 1.0)
            yield [f"`{command}`", name, *_compared(ours, theirs)]


def _file_rows(folder: Path) -> Rows:
    random = np.random.default_rng(0)
    inputs = datasets.load_iris(return_X_y=True), (random.normal(size=(8000, 784)), random.integers(10, size=8000))
    ours, theirs = folder / "model.wm", folder / "model.pickle"
    for X, y in inputs:
        model = SVC().fit(X, y)
        pairs = {
            "save": (functools.partial(widemargin.save, model, ours), functools.partial(_pickle, model, theirs)),
            "load": (lambda: widemargin.load(ours), lambda: pickle.loads(theirs.read_bytes())),
        }
        for call, actions in pairs.items():
            milliseconds = [1000 * _seconds(action) for action in actions]
            yield [f"`{call}`", "{:,} × {}".format(*model.support_vectors_.shape), *_compared(*milliseconds)]


def _pickle(model: object, path: Path) -> None:
    with path.open("wb") as file:
        pickle.dump(model, file, pickle.HIGHEST_PROTOCOL)
        file.flush()
        os.fsync(file.fileno())  # As `save` does.


def _picture_rows(folder: Path) -> Rows:
    def drawing(draw: Callable[..., object], *arguments: object) -> float:
        def picture() -> None:
            figure = Figure(layout="constrained")
            draw(*arguments, ax=figure.add_subplot())
            figure.savefig(io.BytesIO())

        return _seconds(picture, 1.0)

    def their_boundary(model: Any, X: Any, y: Any, ax: Any) -> None:
        DecisionBoundaryDisplay.from_estimator(model, X, ax=ax)
        ax.scatter(*X.T, c=y)

    cases = {
        "`SVC`, 200 × 2": (SVC(), *datasets.make_moons(200, noise=0.25, random_state=0)),
        "`SVC`, 20,000 × 2": (SVC(), *datasets.make_moons(20_000, noise=0.25, random_state=0)),
        "`LinearSVC`, 100,000 × 50": (LinearSVC(), *datasets.make_classification(100_000, 50, random_state=0)),
    }
    for name, (model, X, y) in cases.items():
        model.fit(X, y)
        for draw in plot.boundary, plot.margins, plot.projections:
            has_peer = draw is plot.boundary and X.shape[1] == 2
            theirs = drawing(their_boundary, TheirSVC().fit(X, y), X, y) if has_peer else None
            yield [f"`{draw.__name__}`", name, *_compared(drawing(draw, model, X, y), theirs)]


INTERFACES: dict[str, tuple[list[str], Callable[[Path], Rows]]] = {
    "Interfaces: a new process that imports, fits iris and predicts": (
        ["run", "widemargin, s", "scikit-learn, s", "more, s"],
        _start_rows,
    ),
    "Interfaces: `warmup` from an empty cache": (["seconds", "compiled functions", "MB"], _warmup_rows),
    "Interfaces: commands": (["command", "data", "widemargin, s", "LIBSVM's tool, s", "ratio"], _command_rows),
    "Interfaces: model files": (["call", "support vectors", "widemargin, ms", "pickle, ms", "ratio"], _file_rows),
    "Interfaces: pictures, saved as PNG": (
        ["picture", "model and data", "widemargin, s", "`DecisionBoundaryDisplay`, s", "ratio"],
        _picture_rows,
    ),
}


def run(title: str) -> str:
    header, rows = INTERFACES[title]
    with tempfile.TemporaryDirectory() as folder:
        return f"### {title}\n\n" + table(header, list(rows(Path(folder))))
