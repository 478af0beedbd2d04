"""A model with its rows, in one form whatever wraps the model and whatever holds the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, column_or_1d

from widemargin.estimators.base.fitted_attributes import fitted_kernel
from widemargin.estimators.base.kernel_machine import KernelMachine
from widemargin.estimators.base.linear_model import LinearModel
from widemargin.runtime.arrays import Array, Indices, Vector

_SCORES_AT_A_TIME = 2**22
_LEAST_OF_A_CLASS = 20


@dataclass(frozen=True)
class PlotData:
    estimator: Any
    """The SVM itself."""
    steps: Sequence[Callable[[Any], Any]]
    """What turns rows into the SVM's features."""
    X: Any
    y: Array
    """Each row's place in `classes_`, or its target."""
    column_names: Sequence[str]
    class_names: Sequence[str] = ()
    target_name: str = "y"
    target_centre: float = 0.0
    target_spread: float = 1.0
    whole: "PlotData | None" = None
    """The data that this is a sample of, and below, the sample's places in it."""
    rows: Indices | None = None

    @classmethod
    def of(cls, model: Any, X: Any, y: Any) -> Self:
        estimator, steps, prepared = unwrap(model)
        check_is_fitted(estimator)
        X, target_name = as_rows(X), str(getattr(y, "name", None) or "y")
        width = X.shape[1] if X.ndim == 2 else 0
        names = list(map(str, X.columns)) if isinstance(X, pd.DataFrame) else _Numbered(width)
        if not X.shape[0]:
            raise ValueError("X has no rows to draw.")
        if not is_classifier(estimator) and not is_regressor(estimator):
            return cls(estimator, steps, X, np.zeros(X.shape[0]), names)
        if y is None:
            raise ValueError(f"A picture of {type(estimator).__name__} needs y, the rows' true values.")
        if len(y := column_or_1d(y)) != X.shape[0]:
            raise ValueError(f"X has {X.shape[0]} rows, but y has {len(y)}.")
        if is_regressor(estimator):
            units = (prepared.target_centre, prepared.target_spread) if prepared else (0.0, 1.0)
            if not np.isfinite(y := y.astype(np.float64)).all():
                raise ValueError("y holds a blank or an infinity. Leave those rows out.")
            return cls(estimator, steps, X, y, names, (), target_name, *units)
        classes = (prepared or estimator).classes_.tolist()
        codes, found = pd.factorize(y, use_na_sentinel=False)
        if prepared:
            places = np.array([prepared.target.classes.place(str(label)) for label in found])
        else:
            places = np.array([classes.index(label) if label in classes else -1 for label in found.tolist()])
        if places.min() < 0:
            raise ValueError(f"y holds {found.tolist()[places.argmin()]!r}, which is not among the model's classes.")
        return cls(estimator, steps, X, places[codes], names, list(map(str, classes)), target_name)

    def __len__(self) -> int:
        return len(self.y)

    def sample(self, most: int, keep_rare_classes: bool = False) -> Self:
        """At most about `most` rows, the same ones every time."""
        if not most >= 1:
            raise ValueError(f"max_rows must be at least 1. Got {most!r}.")
        if len(self) <= most:
            return self
        order = np.random.default_rng(0).permutation(len(self))
        chosen = np.arange(len(self)) < most
        if keep_rare_classes and self.class_names:
            chosen |= pd.Series(order).groupby(self.y[order]).cumcount().to_numpy() < _LEAST_OF_A_CLASS
        rows = np.sort(order[chosen])
        return replace(self, X=take(self.X, rows), y=self.y[rows], whole=self, rows=rows)

    @property
    def sample_note(self) -> str:
        return "" if self.whole is None else f"A sample of {len(self):,} of {len(self.whole):,} rows"

    def prepare(self, X: Any) -> Any:
        for step in self.steps:
            X = step(X)
        return X

    @cached_property
    def features(self) -> Any:
        return as_rows(self.prepare(self.X))

    @cached_property
    def support(self) -> Array:
        """Which rows are support vectors. None is, unless these are the training rows."""
        if self.whole is not None:
            return self.whole.support[self.rows]
        found, estimator = np.zeros(len(self), dtype=bool), self.estimator
        if getattr(estimator, "shape_fit_", (0,))[0] != len(self) or not len(estimator.support_):
            return found
        if (kernel := fitted_kernel(estimator)) != "precomputed" and not callable(kernel):
            probes = np.unique(np.linspace(0, len(estimator.support_) - 1, 50).astype(np.int64))
            here = dense(self.prepare(take(self.X, estimator.support_[probes])))
            if not np.allclose(here, dense(estimator.support_vectors_[probes]), rtol=1e-5):
                return found
        found[estimator.support_] = True
        return found

    def clearances(self, features: Any, places: Array) -> tuple[Vector, Array]:
        """y·f(x) on each row's tightest boundary, and its place in relation to the margin."""
        step, labels = max(1, _SCORES_AT_A_TIME // len(self.estimator.intercept_)), self.estimator.classes_[places]
        table = pd.concat(
            self.estimator.margins(take(features, slice(start, start + step)), labels[start : start + step])
            for start in range(0, len(labels), step)
        )
        size, place = table["score"].abs().to_numpy(), table["place"].to_numpy()
        return np.where(place == "misclassified", -size, size), place

    def predicted_places(self, features: Any) -> Indices:
        """A classifier's predictions, as places in `classes_`, which a model read from LIBSVM does not sort."""
        order = np.argsort(self.estimator.classes_)
        return np.asarray(
            order[np.searchsorted(self.estimator.classes_, self.estimator.predict(features), sorter=order)]
        )

    def predictions(self, features: Any) -> Vector:
        """A regressor's, in the target's units."""
        return np.asarray(self.estimator.predict(features) * self.target_spread + self.target_centre)

    @cached_property
    def epsilon(self) -> float | None:
        """Half the width of a regressor's tube, in the target's units."""
        if self.whole is not None:
            return self.whole.epsilon
        if hasattr(self.estimator, "epsilon"):
            return float(self.estimator.epsilon * self.target_spread)
        if not self.support.any():
            return None
        # NuSVR finds its own tube. The support vectors whose multipliers are below the bound lie on its edges.
        rows = self.estimator.support_[np.argsort(np.abs(dense(self.estimator.dual_coef_)[0]))[:200]]
        return float(np.abs(self.y[rows] - self.predictions(self.prepare(take(self.X, rows)))).min())


class _Numbered(Sequence[str]):
    """x₁, x₂, …, without a string for each of a million sparse columns."""

    def __init__(self, width: int) -> None:
        self._numbers = range(1, width + 1)

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, place: Any) -> Any:
        return f"x{self._numbers[place]}".translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))


def unwrap(model: Any) -> tuple[Any, list[Callable[[Any], Any]], Any]:
    """The SVM inside searches and pipelines, the steps before it, and the command line's model if this is one."""
    steps: list[Callable[[Any], Any]] = []
    prepared = None
    while not isinstance(model, KernelMachine | LinearModel):
        if hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        elif isinstance(model, Pipeline):
            steps += [step.transform for _, step in model.steps[:-1] if step not in (None, "passthrough")]
            model = model[-1]
        elif hasattr(model, "target_spread"):
            steps.append(model.transform)
            prepared, model = model, model.estimator
        else:
            raise TypeError(
                "Pictures need a widemargin estimator, alone or at the end of a pipeline or a refitted search. "
                f"Got {type(model).__module__}.{type(model).__name__}."
            )
    return model, steps, prepared


def as_rows(X: Any) -> Any:
    """A pandas frame, a CSR array or a NumPy array."""
    if isinstance(X, pd.DataFrame):
        return X
    if hasattr(X, "columns"):
        return pd.DataFrame({name: X[name].to_numpy() for name in X.columns})
    if sparse.issparse(X):
        return sparse.csr_array(X)
    is_objects = isinstance(X, list | tuple) and len(X) and isinstance(X[0], str | dict)
    return np.array(X, dtype=object) if is_objects else np.asarray(X)


def take(X: Any, rows: Any) -> Any:
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


def dense(X: Any) -> Array:
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=np.float64)
