"""Place a Dask collection for a fit. Anything else passes through, and Dask is not imported for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn, cast

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array

from widemargin.estimators.base.validation import check_labels, check_weights
from widemargin.operators.cluster.rows import ShardedRows, sharded
from widemargin.operators.cluster.shard import Shard, is_collection
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.job import Job
from widemargin.training.linear_sharded import weights_of


@dataclass(frozen=True, eq=False)
class RowsElsewhere:
    """What a scorer is handed in place of a fold's sharded rows. Kernel models fit and predict on it."""

    whole: ShardedRows
    rows: Indices

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.whole.shape[1]

    def __len__(self) -> int:
        return len(self.rows)

    def __array__(self, *given: Any, **options: Any) -> NoReturn:
        raise ValueError("On a Dask collection, `scoring` may pass X to the model's methods, but cannot read it.")

    def batches(self) -> Iterator[Any]:
        """The rows as the model was fitted on them, a few at a time."""
        header, step = self.whole.header, self.whole.batch
        for first in range(0, len(self.rows), step):
            values = self.whole[self.rows[first : first + step]]
            yield type(header)(values, columns=header.columns) if hasattr(header, "columns") else values

    def among_all(self, y: Array, weights: Vector) -> tuple[ShardedRows, Array, Vector]:
        """The same fit on all the rows, of which the others have no weight."""
        targets = np.repeat(y[:1], len(self.whole))
        targets[self.rows] = y
        return self.whole, targets, np.bincount(self.rows, weights, len(targets)).astype(np.float64)


def refuse_kernels_without_features(kernel: Any) -> None:
    if callable(kernel) or kernel == "precomputed":
        raise ValueError("A Dask collection needs one of the built-in kernels, not a precomputed or callable one.")


@contextmanager
def placed(X: Any, y: Any, sample_weight: Any, job: Job) -> Iterator[Any]:
    """X itself, or if it is a Dask collection, its rows on the workers with y and the weights beside them."""
    if not is_collection(X):
        yield X
        return
    given = {"y": y, "sample_weight": sample_weight}
    columns = {name: column for name, column in given.items() if column is not None and not np.isscalar(column)}
    with sharded(X, columns, job.threads.checkpoint) as rows:
        yield rows


@contextmanager
def placed_for_kernels(estimator: Any, X: Any, y: Any, sample_weight: Any, job: Job) -> Iterator[tuple[Any, Any, Any]]:
    """The same, with y and the weights on the driver, where the kernel solver keeps a few numbers for each row."""
    if not is_collection(X):
        yield X.among_all(y, sample_weight) if isinstance(X, RowsElsewhere) else (X, y, sample_weight)
        return
    refuse_kernels_without_features(estimator.kernel)
    if estimator.device != "cpu":
        raise ValueError("A Dask collection is fitted on the workers' CPUs, so it needs device='cpu'.")
    lazy_y, lazy_weights = (each if is_collection(each) else None for each in (y, sample_weight))
    with placed(X, lazy_y, lazy_weights, job) as rows:
        weights = rows.column("sample_weight") if is_collection(sample_weight) else sample_weight
        yield rows, rows.column("y") if is_collection(y) else y, weights


def check_columns(estimator: Any, X: ShardedRows, y: Any, sample_weight: Any, labels: bool) -> tuple[Array, Vector]:
    """Validate y and the weights where they are. Returns the classes and each one's total weight, or one total."""
    if y is None:
        check_labels(estimator, y, 0)
    values, totals, ends = map(np.concatenate, zip(*X.retrying(lambda: X.ask_all(_tally, labels)), strict=True))
    check_weights(sample_weight if np.isscalar(sample_weight) else np.array([ends.min(), ends.max()]), 2)
    classes, places = np.unique(values, return_inverse=True)
    if labels and len(classes) < 2:
        check_labels(estimator, classes, 1)
    return classes, np.bincount(places, totals).astype(np.float64)


def common_weight(sample_weight: Any) -> float:
    """A weight that was given as one number for all the rows."""
    return float(cast(float, sample_weight)) if np.isscalar(sample_weight) else 1.0


def _tally(shard: Shard, labels: bool) -> tuple[Array, Array, Array]:
    y, given = shard.columns["y"], shard.columns.get("sample_weight", np.ones(1))
    given = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    ends = np.array([given.min(), given.max()])
    if not labels or y.dtype.kind not in "iubU":
        check_array(y, ensure_2d=False, dtype=None if labels else np.float64, input_name="y")
    if not labels:
        return np.zeros(1), weights_of(shard).sum(keepdims=True), ends
    classes, totals = np.unique(y, return_counts=True)
    if y.dtype.kind not in "iubU":
        check_classification_targets(np.tile(classes, 3))  # Repeated, or it would warn that every label is unique.
    if "sample_weight" in shard.columns:
        totals = np.bincount(classes.searchsorted(y), weights_of(shard))
    return classes, totals, ends
