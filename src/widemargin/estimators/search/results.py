"""A search's scores in the layout and order of `GridSearchCV.cv_results_`."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from widemargin.estimators.search.ranges import Ranges
from widemargin.runtime.arrays import Vector
from widemargin.training.selection.search import Candidate, ParameterRange


class Result(NamedTuple):
    """Settings are solved together, so each gets their mean time."""

    fold_scores: Vector
    fit_seconds: float
    score_seconds: float


def tabulate(
    results: Mapping[Candidate, Result], ranges: Ranges, parameters_of: Callable[[Candidate], dict[str, float]]
) -> dict[str, Any]:
    gammas, tubes, costs = ranges
    candidates = sorted(
        results, key=lambda each: (_rank(costs, each.C), _rank(tubes, each.epsilon), _rank(gammas, each.gamma))
    )
    parameters = [parameters_of(candidate) for candidate in candidates]
    scores = np.array([results[candidate].fold_scores for candidate in candidates])
    means = scores.mean(axis=1)
    return {
        "mean_fit_time": np.array([results[candidate].fit_seconds for candidate in candidates]),
        "std_fit_time": np.zeros(len(candidates)),
        "mean_score_time": np.array([results[candidate].score_seconds for candidate in candidates]),
        "std_score_time": np.zeros(len(candidates)),
        **{f"param_{name}": np.array([each[name] for each in parameters]) for name in parameters[0]},
        "params": parameters,
        **{f"split{number}_test_score": column for number, column in enumerate(scores.T.copy())},
        "mean_test_score": means,
        "std_test_score": scores.std(axis=1),
        "rank_test_score": rankdata(-np.nan_to_num(means, nan=-np.inf), method="min").astype(np.int32),
    }


def _rank(values: ParameterRange, value: float) -> float:
    """A list that the caller gave keeps its order."""
    return values.values.index(value) if values.unit is None else value
