"""A coarse, seeded sweep over the shape and type of the data, to find where a fit is slower than scikit-learn's."""

import multiprocessing
import time
import warnings
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import svm

import widemargin
from widemargin.runtime.arrays import Array, Matrix

_ROWS_AND_CLASSES = (
    *((50, 2), (50, 10)),
    *((500, 2), (500, 10), (500, 100)),
    *((5000, 2), (5000, 10), (5000, 100), (5000, 1000)),
    *((50_000, 2), (50_000, 10), (50_000, 100)),
)
_FEATURES = 2, 50, 1000, 50_000
_MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "`SVC`": ("SVC", {}),
    "with probabilities": ("SVC", {"probability": True}),
    "linear kernel": ("SVC", {"kernel": "linear"}),
    "`LinearSVC`": ("LinearSVC", {}),
}
_INPUTS = "float64", "bits", "float32", "CSR"
_MOST_DENSE_VALUES = 25_000_000
_ENTRIES_A_ROW = 40
# scikit-learn is stopped once it is this far behind, and has had this many seconds.
_BEHIND, _LEAST_PATIENCE = 2.0, 0.5


def make(rows: int, features: int, classes: int, kind: str) -> tuple[Matrix, Array]:
    """Classes that overlap somewhat. A sparse row takes a third of its entries from its class's favourite features."""
    random, y = np.random.default_rng([rows, features, classes]), np.arange(rows) % classes
    if kind.startswith("float"):
        centres = random.standard_normal((classes, features), np.float32) * np.float32(3 / min(features, 200) ** 0.5)
        X = random.standard_normal((rows, features), np.float32) + centres[y]
        return (X / np.float32(features**0.5)).astype(kind), y
    entries = min(_ENTRIES_A_ROW, max(1, features // 4))
    favourites = random.integers(features, size=(classes, 2 * entries))
    columns = random.integers(features, size=(rows, entries))
    is_favourite = random.random(columns.shape) < 1 / 3
    columns[is_favourite] = favourites[y[:, None], random.integers(2 * entries, size=columns.shape)][is_favourite]
    values, starts = random.uniform(0.5, 1.5, columns.size) / entries**0.5, entries * np.arange(rows + 1)
    X = sparse.csr_matrix((values, columns.ravel(), starts), (rows, features))
    X.sum_duplicates()
    return X if kind == "CSR" else (X != 0).astype(np.uint8).toarray(), y


def cells() -> Iterator[tuple[tuple[int, int, int], list[str]]]:
    """Each shape, and each model's input for it. The inputs take turns, and are CSR where dense rows are too large."""
    for place, (rows, classes) in enumerate(_ROWS_AND_CLASSES):
        for turn, features in enumerate(_FEATURES, place):
            kinds = [_INPUTS[(turn + model) % len(_INPUTS)] for model in range(len(_MODELS))]
            yield (rows, features, classes), kinds if rows * features <= _MOST_DENSE_VALUES else ["CSR"] * len(kinds)


def _seconds(model: Any, X: Matrix, y: Array, sender: Connection | None = None) -> float:
    """The best of the fits in a tenth of a second. Each is also sent as it ends."""
    times: list[float] = []
    while sum(times) < 0.1:
        start = time.perf_counter()
        model.fit(X, y)
        times.append(time.perf_counter() - start)
        if sender is not None:
            sender.send(times[-1])
    return min(times)


def _peer_seconds(model: Any, X: Matrix, y: Array, patience: float) -> float | None:
    context, times = multiprocessing.get_context("fork"), []
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_seconds, args=(model, X, y, sender))
    process.start()
    while sum(times) < 0.1 and receiver.poll(patience):
        times.append(receiver.recv())
    process.kill()
    process.join()
    return min(times, default=None)


def compare(shape: tuple[int, int, int], kind: str, estimator: str, parameters: dict[str, Any]) -> tuple[float, str]:
    """Our seconds, and scikit-learn's time over them."""
    X, y = make(*shape, kind)
    with warnings.catch_warnings(action="ignore"):
        ours = getattr(widemargin, estimator)(**parameters)
        seconds = _seconds(ours, X, y)
        seconds = _seconds(ours, X, y) if seconds < 1 or shape[0] < 50_000 else seconds  # The first may have compiled.
        assert ours.report_.status == "converged", (shape, kind, ours)
        patience = max(_BEHIND * seconds, _LEAST_PATIENCE)
        theirs = _peer_seconds(getattr(svm, estimator)(**parameters), X, y, patience)
    return seconds, f"over {patience / seconds:.1f}" if theirs is None else f"{theirs / seconds:.1f}"


def _rows(peers: bool) -> Iterator[list[str]]:
    for shape, kinds in cells():
        ratios = (compare(shape, kind, *model)[1] for kind, model in zip(kinds, _MODELS.values(), strict=True))
        yield [*(f"{size:,}" for size in shape), *map("{} ({})".format, ratios, kinds)]


CLIFFS = {"No cliffs: scikit-learn's time to fit, over ours": (["rows", "features", "classes", *_MODELS], _rows)}
