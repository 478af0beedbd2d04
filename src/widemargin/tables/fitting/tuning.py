"""Choose the options that the user left open, by a search on a sample."""

from dataclasses import replace
from typing import Any

import numpy as np

from widemargin.estimators.tuned import SVCCV, SVRCV
from widemargin.tables.examples import Examples
from widemargin.tables.fitting.fit import prepare
from widemargin.tables.fitting.options import TrainingOptions
from widemargin.tables.fitting.schedule import TUNING_SHARE, Schedule, saying_when_time_ran_out
from widemargin.tables.folds import FEW_DISTINCT, N_FOLDS, first_copies, make_folds


def tune(
    sample: Examples, options: TrainingOptions, schedule: Schedule, n_folds: int, gammas: list[float] | None = None
) -> tuple[TrainingOptions, list[dict[str, float]] | None]:
    """Fill in the open options, or choose among `gammas`, on the first folds. Also give each score."""
    groups = first_copies(sample.values)
    if len(np.unique(groups)) < max(N_FOLDS, FEW_DISTINCT * len(sample)):
        groups = np.arange(len(sample))
    is_regression = sample.target.task == "regression"
    folds = make_folds(groups, sample.strata, seed=0)
    folds = [fold for fold in folds if is_regression or len(np.unique(sample.truth[fold[0]])) > 1][:n_folds]
    if not folds:
        return options, None
    model, features, y = prepare(sample, options)
    fixed = {"Cs": options.C, "gammas": options.gamma}
    if is_regression:
        fixed["epsilons"] = None if options.epsilon is None else options.epsilon / model.target_spread
    grid = {name: [value] for name, value in fixed.items() if value is not None}
    search_class: Any = SVRCV if is_regression else SVCCV
    search = search_class(
        **(grid if gammas is None else grid | {"gammas": gammas}),
        **options.shared_parameters(sample.target),
        scoring="neg_root_mean_squared_error" if is_regression else None,
        cv=folds,
        max_time=schedule.time_limit(TUNING_SHARE),
        verbose=schedule.verbose,
    )
    with saying_when_time_ran_out("the search, which may have missed the best parameters"):
        search.fit(features, y)
    if np.isnan(search.best_score_):  # There was no time to score any setting.
        return options, None
    results = search.cv_results_
    units = {"C": 1.0, "gamma": 1.0, "epsilon": model.target_spread}

    def in_units(parameters: dict[str, Any]) -> dict[str, Any]:
        return {name: float(parameters[name]) * unit for name, unit in units.items() if name in parameters}

    scores = np.abs(results["mean_test_score"]) * model.target_spread
    candidates = [
        in_units(candidate) | {"score": float(score)}
        for candidate, score in zip(results["params"], scores, strict=True)
    ]
    return replace(options, **in_units(search.best_params_)), candidates
