"""`search`: the map of a search over C and gamma."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from scipy.spatial import KDTree
from sklearn.pipeline import Pipeline

from widemargin.plot import style
from widemargin.runtime.arrays import Vector

_STAR: dict[str, Any] = {"marker": "*", "markersize": 15, "linestyle": "", "color": "white", "markeredgecolor": "black"}


def search(cv_model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the cross-validated score over C and gamma, with a dot on each cell tried and a star on the chosen one.

    Each place takes the colour of the nearest cell tried. Where a third parameter varied, a cell shows its best score.
    If only one of C and gamma varied, the picture is a curve.

    Parameters
    ----------
    cv_model : estimator
        A fitted `SVCCV` or `SVRCV`, one of scikit-learn's searches over an SVM or a pipeline, or a model that
        `widemargin train` tuned.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    cells, chosen, score_name = _cells(cv_model)
    names = [name for name in ("C", "gamma") if name in cells and cells[name].nunique() > 1]
    names = names or [name for name in ("C", "gamma") if name in cells and cells[name].notna().any()][:1]
    cells = cells.dropna(subset=[*names, "score"])
    if not names or cells.empty:
        raise ValueError("This search scored no numeric C or gamma, so it has no map.")
    lower_is_better = score_name == "RMSE"
    best = cells.groupby(names)["score"].agg("min" if lower_is_better else "max").reset_index()

    ax = style.axes(ax)
    if len(names) == 1:
        ax.plot(best[names[0]], best["score"], marker="o", markersize=4, color=style.colour(0), gid="cells")
        ax.set(xscale="log", xlabel=names[0], ylabel=f"cross-validated {score_name}")
        star = best.loc[np.isclose(best[names[0]], chosen.get(names[0], np.nan), atol=0)].to_numpy()
    else:
        _map(ax, best, score_name, lower_is_better)
        star = np.array([[chosen.get(name, np.nan) for name in names]])
    for axis in [ax.xaxis, ax.yaxis][: len(names)]:
        style.plain_log_ticks(axis)
    ax.plot(*star.T, gid="chosen", **_STAR)
    if values := ", ".join(f"{name} = {chosen[name]:.3g}" for name in names if name in chosen):
        style.caption(ax, f"Chosen: {values}")
    return ax


def _cells(model: Any) -> tuple[pd.DataFrame, dict[str, float], str]:
    if isinstance(model, Pipeline):
        model = model[-1]
    if cells := getattr(model, "training", {}).get("search"):
        chosen = _numbers({"C": model.estimator.C, "gamma": model.estimator.gamma_})
        weighted = "weighted " if getattr(model.estimator, "class_weight", None) else ""
        return pd.DataFrame(cells), chosen, "RMSE" if model.target.task == "regression" else f"{weighted}accuracy"
    if not hasattr(model, "cv_results_"):
        raise ValueError(f"This {type(model).__name__} holds no search. Fit SVCCV, SVRCV or GridSearchCV first.")
    results, metric = model.cv_results_, "score" if "mean_test_score" in model.cv_results_ else model.refit
    if f"mean_test_{metric}" not in results:
        raise ValueError("This search has several scores. Name the one to draw in its `refit`.")
    table = pd.DataFrame([_numbers(cell) for cell in results["params"]]).assign(score=results[f"mean_test_{metric}"])
    return (
        table,
        _numbers(model.best_params_),
        style.literal(model.scoring if isinstance(model.scoring, str) else metric),
    )


def _numbers(parameters: dict[str, Any]) -> dict[str, float]:
    """Those that can lie on a logarithmic axis, without a pipeline's prefixes."""
    values = {name.rpartition("__")[2]: float(value) for name, value in parameters.items() if isinstance(value, Real)}
    return {name: value for name, value in values.items() if 0 < value < np.inf}


def _map(ax: Axes, cells: pd.DataFrame, score_name: str, lower_is_better: bool) -> None:
    tried, scores = np.log(cells[["C", "gamma"]].to_numpy()), cells["score"].to_numpy()
    across, up = _borders(tried[:, 0]), _borders(tried[:, 1])
    middles = np.stack(np.meshgrid((across[1:] + across[:-1]) / 2, (up[1:] + up[:-1]) / 2), axis=-1)
    # The hopeless cells share one colour, which leaves the scale to those worth telling apart.
    if lower_is_better:
        scale, colours, clipped = Normalize(scores.min(), np.quantile(scores, 0.75)), "cividis_r", "max"
    else:
        scale, colours, clipped = Normalize(np.quantile(scores, 0.25), scores.max()), "cividis", "min"
    nearest = scores[KDTree(tried).query(middles)[1]]
    mesh = ax.pcolormesh(np.exp(across), np.exp(up), nearest, cmap=colours, norm=scale, rasterized=True, gid="map")
    ax.scatter(cells["C"], cells["gamma"], s=9, c="white", edgecolors=style.INK, linewidths=0.5, gid="cells")
    ax.set(xscale="log", yscale="log", xlabel="C", ylabel="gamma")
    ax.figure.colorbar(mesh, ax=ax, label=f"cross-validated {score_name}", extend=clipped)


def _borders(values: Vector) -> Vector:
    """Halfway between neighbouring values, and as far again at both ends."""
    distinct = np.unique(values.round(9))
    if len(distinct) == 1:
        return np.asarray(distinct + np.array([-0.5, 0.5]))
    padded = np.pad(distinct, 1, mode="reflect", reflect_type="odd")
    return (padded[1:] + padded[:-1]) / 2
