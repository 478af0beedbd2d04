"""Check the caller's data once, at the boundary. The caller's arrays are never changed."""

import sys
import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from widemargin.operators.cluster.rows import ShardedRows
from widemargin.operators.gpu.availability import on_host, require
from widemargin.runtime.arrays import Array, Indices, Matrix, Vector

_FLOATS = (np.float64, np.float32)
_BYTES = (np.uint8, np.int8)
_SMALL_FRAME = 20_000  # Values. Beside more, scikit-learn's validation costs little.


def check_rows(estimator: Any, X: Any, *, reset: bool) -> Matrix:
    """Finite rows as an `arrays.Matrix`. `reset` records the columns for later calls."""
    X = as_numbers(X)
    if not reset and (values := frame_values(estimator, X)) is not None and np.isfinite(values).all():
        return np.ascontiguousarray(values)
    if _is_ready(estimator, X, reset):
        if reset:
            estimator.n_features_in_ = X.shape[1]
        return X
    if isinstance(X, ShardedRows):  # The workers have checked the values.
        validate_data(estimator, X.header, reset=reset, skip_check_array=True)
        return X
    if reset or not _is_ready_sparse(estimator, X):
        X = validate_data(estimator, on_host(X), reset=reset, accept_sparse="csr", dtype=_types_for(X), order="C")
    if not sparse.issparse(X):
        return X
    X = sparse.csr_array(X)
    X.check_format()  # Compiled code trusts the indices.
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def as_numbers(X: Any) -> Any:
    """A Boolean array as a view of its bytes. Anything else stays as it is."""
    return X.view(np.uint8) if type(X) is np.ndarray and X.dtype == bool else X


def _types_for(X: Any) -> tuple[type, ...]:
    """What X may stay as, led by what it otherwise becomes. float32 holds 16-bit numbers exactly."""
    kinds = list(X.dtypes) if hasattr(X, "iloc") and X.ndim == 2 else [getattr(X, "dtype", None)]
    if not all(isinstance(kind, np.dtype) and kind.kind in "biuf" and kind.itemsize <= 2 for kind in kinds):
        return _FLOATS
    if sparse.issparse(X):
        return (np.float32,)
    return (np.uint8,) if all(kind in (bool, np.uint8) for kind in kinds) else (np.float32, np.int8)


def frame_values(estimator: Any, X: Any) -> Array | None:
    """The values of a small pandas frame with the fitted columns and plain numbers, unchecked; else None."""
    names = vars(estimator).get("feature_names_in_")
    if names is None or type(X) is not getattr(sys.modules.get("pandas"), "DataFrame", None):
        return None
    if not 0 < X.size <= _SMALL_FRAME or X.columns.tolist() != names.tolist():
        return None
    if (values := X.to_numpy()).dtype.kind not in "fiu":
        return None
    return values if values.dtype in _FLOATS else values.astype(np.float64)  # type: ignore[no-any-return]


def _is_ready(estimator: Any, X: Any, reset: bool) -> bool:
    """Whether scikit-learn's validation would change nothing. It takes longer than a tiny fit or one prediction."""
    if (
        type(X) is not np.ndarray
        or X.ndim != 2
        or X.dtype not in _FLOATS + _BYTES
        or not X.flags.c_contiguous
        or not X.size
    ):
        return False
    if hasattr(estimator, "feature_names_in_") or not (reset or _has_fitted_width(estimator, X)):
        return False
    # Not BLAS: its threads would spin on for a tenth of a second, on the cores that ours need next.
    return X.dtype in _BYTES or bool(np.isfinite(np.einsum("ij->", X)))


def _has_fitted_width(estimator: Any, X: Any) -> bool:
    """A linear model whose weights were set by hand has no width on record."""
    return bool(X.shape[1] == getattr(estimator, "n_features_in_", None))


def _is_ready_sparse(estimator: Any, X: Any) -> bool:
    if type(X) not in (sparse.csr_array, sparse.csr_matrix) or X.ndim != 2 or hasattr(estimator, "feature_names_in_"):
        return False
    fits = X.dtype in _FLOATS and X.shape[0] > 0 and _has_fitted_width(estimator, X)
    return fits and bool(np.isfinite(X.data).all())


def check_labels(estimator: object, y: Any, n_rows: int) -> tuple[Array, Indices]:
    """The sorted classes, and each row's place among them."""
    y = _one_for_each_row(estimator, y, n_rows)
    if y.dtype.kind not in "iubU":
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(y)
    classes = np.unique(y, return_counts=True)[0]  # Asking for counts makes it sort, which is the quickest way.
    labels = classes.searchsorted(y)
    if len(classes) < 2:
        raise ValueError(f"The number of classes has to be greater than one; got 1 class, {classes.tolist()[0]!r}.")
    if n_rows > 20 and len(classes) > n_rows / 2:
        check_classification_targets(y)  # It warns that this looks like regression.
    return classes, labels


def check_targets(estimator: object, y: Any, n_rows: int) -> Vector:
    """Finite regression targets."""
    targets: Vector = check_array(
        _one_for_each_row(estimator, y, n_rows), ensure_2d=False, dtype=np.float64, input_name="y"
    )
    return targets


def _one_for_each_row(estimator: object, y: Any, n_rows: int) -> Array:
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    column: Array = y if type(y) is np.ndarray and y.ndim == 1 else column_or_1d(on_host(y), warn=True)
    if len(column) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: X has {n_rows} rows, but y has {len(column)}.")
    return column


def check_weights(sample_weight: Any, n_rows: int) -> Vector:
    """Each row's weight, from 0 up. A weight means repetition."""
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights: Vector = check_array(on_host(sample_weight), ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows: give one weight a row.")
    if weights.max() <= 0:
        raise ValueError(
            "Invalid input - all samples have zero or negative weights. "
            "Sample weights must contain at least one non-zero number."
        )
    if weights.min() < 0:
        warnings.warn(f"{np.sum(weights < 0)} rows have a negative sample_weight and are left out.", stacklevel=3)
    return np.maximum(weights, 0.0)


def class_weights(class_weight: Any, classes: Array, labels: Indices, weights: Vector) -> Vector:
    """The factor on each class's rows. "balanced" counts a row as often as its weight says."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str):
        totals = np.bincount(labels, weights, len(classes))
        share = totals.sum() / np.count_nonzero(totals)
        return np.where(totals > 0, share / np.where(totals > 0, totals, 1), 1.0)
    factors: Vector = compute_class_weight(dict(class_weight), classes=classes, y=classes)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"class_weight must hold finite numbers from 0 up. Got {class_weight!r} instead.")
    return factors


def check_device(device: str, kernel: Any) -> None:
    """Refuse a fit that cannot run where it was asked to."""
    if device == "cpu":
        return
    if callable(kernel) or kernel == "precomputed":
        raise ValueError(
            f"device={device!r} computes kernel values from features, so it has nothing to do for a precomputed or "
            "callable kernel. Use device='cpu', or one of the built-in kernels."
        )
    require(device)
