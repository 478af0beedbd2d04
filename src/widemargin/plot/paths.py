"""`path`: what happens to a model as C grows."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.base import clone, is_classifier
from sklearn.metrics import root_mean_squared_error, zero_one_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import Pipeline

from widemargin.estimators.base.fitted_attributes import fitted_kernel
from widemargin.plot import style
from widemargin.plot.plot_data import unwrap

_DEFAULT_CS = np.logspace(-2, 3, 11)


def path(
    model: Any, X: Any, y: Any, Cs: Any = None, *, validation: tuple[Any, Any] | None = None, ax: Any = None
) -> Any:
    """Draw the training and validation error, the margin and the number of support vectors along C.

    Parameters
    ----------
    model : estimator, or the result of `svc_path`
        An estimator that has a C, or a pipeline or fitted search that ends in one. A copy is fitted at each C, and
        starts from the last solution. The models from `svc_path` are drawn as they are.
    X, y : array-like
        The training rows.
    Cs : array-like, optional
        The default is 11 values from 0.01 to 1000.
    validation : (X, y), optional
        Rows to measure the validation error on. Without them a quarter of X is held out, except from `svc_path`'s
        models, which have seen it all and so show the training error alone.
    ax : matplotlib.axes.Axes or a sequence of them, optional
        One for each panel, or a single one to divide among them.

    Returns
    -------
    ndarray of matplotlib.axes.Axes
        The panels of error, margin and support vectors. A regressor has no margin, and `LinearSVR` only an error.
    """
    fits: Iterator[Any]
    if hasattr(model, "models"):
        if Cs is not None:
            raise ValueError("A path that is already fitted has its own Cs.")
        Cs, fits = np.sort(model.Cs), iter(sorted(model.models, key=lambda fit: fit.C))
    else:
        model = _unfitted(model)
        Cs = np.unique(np.asarray(_DEFAULT_CS if Cs is None else Cs, dtype=np.float64))
        if not hasattr(svm := unwrap(model)[0], "C"):
            raise ValueError(f"{type(svm).__name__} has no C to vary.")
        if validation is None:
            X, y, validation = _hold_out(model, X, y)
        fits = _refits(model, svm, X, y, Cs)
    if not len(Cs) or not np.all((Cs > 0) & (Cs < np.inf)):
        raise ValueError("Cs must be positive and finite, to lie on a logarithmic axis.")
    return _draw(Cs, [_measures(fit, X, y, validation) for fit in fits], ax)


def _unfitted(model: Any) -> Any:
    """A fresh copy, in which a search has given way to the model that it chose."""
    model = getattr(model, "best_estimator_", model)
    if isinstance(model, Pipeline):
        return clone(Pipeline([*model.steps[:-1], (model.steps[-1][0], _unfitted(model[-1]))]))
    if unwrap(model)[2] is not None:
        raise ValueError("A model from `widemargin train` cannot be refitted here. `widemargin report` draws its path.")
    return clone(model)


def _hold_out(model: Any, X: Any, y: Any) -> tuple[Any, Any, tuple[Any, Any]]:
    sizes = np.unique(np.asarray(y), return_counts=True)[1]
    strata = y if is_classifier(model) and sizes.min() > 1 and sizes.sum() >= 4 * len(sizes) else None
    kept, _ = train_test_split(np.arange(len(y)), stratify=strata, random_state=0)
    if fitted_kernel(model) == "precomputed":
        X = np.asarray(X)[:, kept]
    X, X_validation, y, y_validation = train_test_split(X, y, stratify=strata, random_state=0)
    return X, y, (X_validation, y_validation)


def _refits(model: Any, svm: Any, X: Any, y: Any, Cs: Any) -> Iterator[Any]:
    for C in Cs:
        svm.set_params(C=float(C), warm_start=True)
        yield model.fit(X, y)


def _measures(model: Any, X: Any, y: Any, validation: tuple[Any, Any] | None) -> dict[str, float]:
    (svm, steps, _), error = unwrap(model), zero_one_loss if is_classifier(model) else root_mean_squared_error
    measures = {"training": error(y, model.predict(X))}
    if validation is not None:
        measures["validation"] = error(validation[1], model.predict(validation[0]))
    if is_classifier(svm):
        measures["margin" if len(svm.margin_) == 1 else "narrowest margin"] = svm.margin_.min()
    if hasattr(svm, "support_"):
        measures["support vectors"] = len(svm.support_)
    elif is_classifier(svm):
        for step in steps:
            X = step(X)
        measures["support vectors"] = (svm.margins(X, y)["place"] != "beyond").sum()
    return measures


def _draw(Cs: Any, measures: Sequence[dict[str, float]], ax: Any) -> Any:
    curves = {name: np.array([point[name] for point in measures]) for name in measures[0]}
    errors: dict[str, Any] = {name: curves.pop(name) for name in ("training", "validation") if name in curves}
    panels = _panels(ax, 1 + len(curves))
    for at, (name, values) in enumerate(errors.items()):
        look = {"color": style.colour(at), "marker": style.marker(at), "linestyle": style.DASHES[1 - at]}
        panels[0].plot(Cs, values, label=name, markersize=4, gid=name, **look)
    is_classification = any("margin" in name for name in curves)
    panels[0].set_ylabel("error" if is_classification else "RMSE")
    panels[0].legend(frameon=False, fontsize="small")
    if is_classification:
        panels[0].yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    for panel, (name, values) in zip(panels[1:], curves.items(), strict=True):
        panel.plot(Cs, values, color=style.INK, marker="o", markersize=3, gid=name)
        panel.set_ylabel(name.replace(" ", "\n"))
        if "margin" not in name:
            panel.yaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
        elif np.isfinite(values).any() and values[np.isfinite(values)].max() > 10 * values.min():
            panel.set_yscale("log")
            style.plain_log_ticks(panel.yaxis)
    for panel in panels:
        panel.set(xscale="log", xlabel="C" if panel.xaxis.get_tick_params()["labelbottom"] else "")
        style.plain_log_ticks(panel.xaxis)
        panel.grid(alpha=0.25)
    return panels


def _panels(ax: Any, count: int) -> Any:
    if ax is not None and not isinstance(ax, Axes):
        if len(panels := np.ravel(np.asarray(ax, dtype=object))) != count:
            raise ValueError(f"This path has {count} panels, so ax must be {count} axes or one. Got {len(panels)}.")
        return panels
    whole = style.axes(ax, (style.SIZE[0], 5.6))
    if (place := whole.get_subplotspec()) is None:
        raise ValueError(f"Only a subplot can be divided into panels. Give ax as {count} axes.")
    panels = place.subgridspec(count, 1, height_ratios=[1.7, 1, 1][:count]).subplots(sharex=True, squeeze=False)
    whole.remove()
    return panels.ravel()
