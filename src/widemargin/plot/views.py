"""How rows of any width are laid on a page, and how a point of the page leads back to the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from widemargin.estimators.base.fitted_attributes import fitted_kernel
from widemargin.plot.plot_data import PlotData, dense
from widemargin.plot.style import literal
from widemargin.runtime.arrays import Array, Vector

# A plane through wider data costs more to evaluate than it shows.
_WIDEST_PLANE = 5_000
_POWER_STEPS = 20


@dataclass(frozen=True)
class View:
    points: Array
    labels: tuple[str, str]
    lift: Callable[[Array], Any] | None = None
    """The SVM's features at points of the page."""
    margin: float | None = None
    """Where there is no lift: the horizontal distance over which the score grows by 1."""
    is_slice: bool = False
    """Whether the rows lie off the plane that is shaded, so that their slack cannot be drawn on it."""
    note: str = ""


def chosen_columns(data: PlotData, features: Any, count: int) -> list[int] | None:
    """The `count` columns that were asked for, or all of them if they are numbers and no more than that."""
    names = data.column_names
    if features is None:
        fits = 0 < len(names) <= count and fitted_kernel(data.estimator) != "precomputed"
        return list(range(len(names))) if fits and all(_is_numeric(data.X, at) for at in range(len(names))) else None
    if fitted_kernel(data.estimator) == "precomputed":
        raise ValueError("A precomputed kernel has no features to choose from.")
    wanted = [features] if np.isscalar(features) else list(features)
    places = []
    for feature in wanted:
        if isinstance(feature, str) and feature in names:
            places.append(names.index(feature))
        elif isinstance(feature, int | np.integer) and -len(names) <= feature < len(names):
            places.append(int(feature) % len(names))
        else:
            raise ValueError(f"features holds {feature!r}, which is not the name or the place of a column of X.")
        if not _is_numeric(data.X, places[-1]):
            raise ValueError(f"The column {feature!r} does not hold numbers, so it cannot be an axis.")
    if len(set(places)) != count or len(places) != count:
        raise ValueError(f"features must name {'one column' if count == 1 else 'two different columns'} here.")
    return places


def _is_numeric(X: Any, column: int) -> bool:
    return bool(pd.api.types.is_numeric_dtype(X.dtypes.iloc[column] if isinstance(X, pd.DataFrame) else X.dtype))


def along_columns(data: PlotData, columns: Sequence[int]) -> View:
    """One or two columns in their own units, with any others held at their typical values."""
    X, others = data.X, len(data.column_names) - len(columns)
    if isinstance(X, pd.DataFrame):
        points = X.iloc[:, columns].to_numpy(dtype=np.float64, na_value=np.nan)
    else:
        points = dense(X[:, columns])
    typical = _typical_row(X)

    def lift(grid: Array) -> Any:
        rows = _repeated(typical, len(grid), columns, grid[:, : len(columns)])
        return _allowed(data, data.prepare(rows))

    labels = [literal(data.column_names[column]) for column in columns]
    if len(columns) == 1:
        points, labels = np.column_stack([points, jitter(len(points))]), [*labels, ""]
    held = "feature at its median" if others == 1 else f"{others:,} features at their medians"
    note = f"A slice, with the other {held}" if others else ""
    return View(points, (labels[0], labels[1]), lift, is_slice=others > 0, note=note)


def _typical_row(X: Any) -> Any:
    """Medians, and the commonest value of what is not a number."""
    if isinstance(X, pd.DataFrame):
        row = X.iloc[:1].copy()
        for at, (_, column) in enumerate(X.items()):
            if column.notna().any():
                is_amount = pd.api.types.is_any_real_numeric_dtype(column)
                row.isetitem(at, [column.quantile(0.5, interpolation="lower") if is_amount else column.mode().iloc[0]])
        return row
    if not sparse.issparse(X):
        return pd.DataFrame(X).median().to_numpy()[None]
    row, common = np.zeros((1, X.shape[1])), np.bincount(X.indices, minlength=X.shape[1]) >= X.shape[0] / 2
    row[0, common] = np.median(dense(X[:, common]), axis=0)
    return sparse.csr_array(row)


def _repeated(row: Any, count: int, columns: Sequence[int], values: Array) -> Any:
    copies = np.zeros(count, dtype=np.int64)
    if isinstance(row, pd.DataFrame):
        rows = row.iloc[copies].reset_index(drop=True)
        rows.isetitem(list(columns), values)
    elif sparse.issparse(row):
        placed = sparse.csr_array((np.ones(len(columns)), (range(len(columns)), columns)), (len(columns), row.shape[1]))
        rows = row[copies] + sparse.csr_array(values - dense(row[:, columns])) @ placed
    else:
        rows = row[copies].astype(np.float64)
        rows[:, columns] = values
    return rows


def _allowed(data: PlotData, features: Any) -> Any:
    """The page reaches past the data, and so perhaps below zero, where the chi2 kernel is not defined."""
    if fitted_kernel(data.estimator) != "chi2":
        return features
    return features.maximum(0) if sparse.issparse(features) else np.maximum(features, 0)


def jitter(count: int) -> Vector:
    """Evenly scattered offsets within ±1 that keep equal values from hiding each other."""
    return np.asarray(2 * (np.arange(count) * (np.sqrt(5) - 1) / 2 % 1) - 1)


def across_the_boundary(data: PlotData) -> View:
    """Each row at its true distance from the one boundary, whatever the kernel and the number of features."""
    estimator, matrix = data.estimator, _numbers(data)
    scores, margin = estimator.decision_function(data.features), unit_of(data)
    across = "score f(x)" if margin is None else "distance from the boundary, along w"
    margin = margin or 1.0
    if matrix is None:
        height, up = jitter(len(data)), ""
    else:
        w = dense(estimator.coef_).ravel() if hasattr(estimator, "coef_") else None
        height = _principal_component(matrix, w)
        up = "first principal component" + ("" if w is None else " across w")
    note = "A projection that keeps each row's side and slack"
    return View(np.column_stack([scores * margin, height]), (across, up), margin=margin, note=note)


def unit_of(data: PlotData) -> float | None:
    """The margin of a model with one boundary, if it has a finite one."""
    margin = float(getattr(data.estimator, "margin_", [np.inf])[0])
    return margin if 0 < margin < np.inf else None


def through_class_means(data: PlotData) -> View:
    """The plane in which the means of several classes lie farthest apart."""
    if (matrix := _numbers(data)) is None or matrix.shape[1] < 2:
        raise ValueError("These rows have no plane to draw several classes in. `margins` draws any model.")
    members = sparse.csr_array((1 / np.bincount(data.y)[data.y], (data.y, np.arange(len(data)))))
    means = dense(members[np.unique(data.y)] @ matrix)
    centre = means.mean(axis=0)
    # A trace of the first rows settles any direction that the means leave open.
    spread = np.vstack([means - centre, 1e-6 * (dense(matrix[[0, -1]]) - centre)])
    directions = np.linalg.svd(spread, full_matrices=False)[2][:2]

    def lift(grid: Array) -> Any:
        features = _allowed(data, centre + grid @ directions)
        is_named = isinstance(data.features, pd.DataFrame)
        return pd.DataFrame(features, columns=data.features.columns) if is_named else features

    points = matrix @ directions.T - directions @ centre
    is_shaded = matrix.shape[1] <= _WIDEST_PLANE and fitted_kernel(data.estimator) != "precomputed"
    note = "A projection on the plane of the class means" + (",\nshaded as the model is on that plane" * is_shaded)
    return View(points, ("direction 1", "direction 2"), lift if is_shaded else None, is_slice=True, note=note)


def _numbers(data: PlotData) -> Any:
    """The features as a numeric matrix, or None if a callable kernel reads something else."""
    features = data.features
    if sparse.issparse(features):
        return features
    is_numeric = features.ndim == 2 and all(_is_numeric(features, at) for at in range(features.shape[1]))
    return dense(features) if is_numeric else None


def _principal_component(matrix: Any, w: Vector | None) -> Vector:
    """By power iteration, which needs no centred copy of a sparse matrix."""
    unit = np.zeros(matrix.shape[1]) if w is None else w / (np.linalg.norm(w) or 1.0)
    component: Vector = np.random.default_rng(0).normal(size=matrix.shape[0])
    for _ in range(_POWER_STEPS):
        direction = matrix.T @ (component - component.mean())
        direction -= unit * (unit @ direction)
        component = matrix @ (direction / (np.linalg.norm(direction) or 1.0))
    return np.asarray(component - component.mean())
