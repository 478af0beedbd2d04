"""The values of gamma, ε and C that a search starts from."""

from numbers import Integral
from typing import Any

import numpy as np

from widemargin.operators.kernel.functions import WITHOUT_GAMMA
from widemargin.runtime.job import Job
from widemargin.training.gamma import natural_scale, resolve_gamma
from widemargin.training.multiclass.one_vs_one import OneVsOne
from widemargin.training.selection.search import ParameterRange

Ranges = tuple[ParameterRange, ParameterRange, ParameterRange]

# Powers of two around the data's own scale.
_COARSE_GAMMAS, _COARSE_COSTS = (-4, -2, 0, 2), (-1, 1, 3, 5)


def uses_gamma(problems: OneVsOne) -> bool:
    return problems.data.choice.has_features and problems.data.choice.kernel not in WITHOUT_GAMMA


def ranges_of(search: Any, problems: OneVsOne, job: Job) -> Ranges:
    data, weights = problems.data, problems.sample_weights
    tubes, cost_unit = search._epsilon_range(problems)
    if data.choice.has_features:
        scale = natural_scale(search.kernel, data.handle, weights)
    else:
        sizes = np.abs(problems.open(job).diagonal(np.arange(len(weights))))
        scale = float(f"{1 / (np.average(sizes, weights=weights) or 1.0):.3g}")
    if not uses_gamma(problems):
        gammas, cost_unit = ParameterRange([0.0]), cost_unit * scale
    elif search.gammas is None:
        gammas = ParameterRange.around(scale, _COARSE_GAMMAS)
    elif isinstance(search.gammas, Integral):
        gammas = _spaced(scale, -8, 6, int(search.gammas))
    else:
        gammas = ParameterRange([resolve_gamma(gamma, data.handle, weights) for gamma in search.gammas])
    if search.Cs is None:
        costs = ParameterRange.around(cost_unit, _COARSE_COSTS)
    elif isinstance(search.Cs, Integral):
        costs = _spaced(cost_unit, -4, 12, int(search.Cs))
    else:
        costs = ParameterRange([float(C) for C in search.Cs])
    return gammas, tubes, costs


def _spaced(unit: float, low: int, high: int, count: int) -> ParameterRange:
    exponents = np.linspace(low, high, count) if count > 1 else [0]
    return ParameterRange([float(unit * 2**exponent) for exponent in exponents])
