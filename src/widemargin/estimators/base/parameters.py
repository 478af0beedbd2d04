"""What each estimator parameter may be. A name means the same on every estimator, so there is one table."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from inspect import Parameter
from numbers import Integral, Real
from typing import Any

import numpy as np

from widemargin.runtime.state import parameters_of


class InvalidParameterError(ValueError, TypeError):
    """A parameter of the wrong type or value."""


@dataclass(frozen=True)
class Rule:
    wanted: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(f"{self.wanted} or {other.wanted}", lambda value: self.accepts(value) or other.accepts(value))


def number(wanted: str, within: Callable[[Any], bool], kind: type = Real) -> Rule:
    return Rule(wanted, lambda value: isinstance(value, kind) and within(value))


def one_of(*options: str) -> Rule:
    return Rule(", ".join(map(repr, options)), lambda value: isinstance(value, str) and value in options)


NONE = Rule("None", lambda value: value is None)
FLAG = Rule("True or False", lambda value: isinstance(value, bool | np.bool_))
POSITIVE = number("a positive number", lambda value: 0 < value < math.inf)
NOT_NEGATIVE = number("a number from 0 up", lambda value: 0 <= value < math.inf)
COUNT = number("an integer from 0 up", lambda value: value >= 0, Integral)

RULES: dict[str, Rule] = {
    "C": number("a positive number", lambda value: value > 0),
    "nu": number("a number above 0 and at most 1", lambda value: 0 < value <= 1),
    "epsilon": NOT_NEGATIVE,
    "degree": COUNT,
    "gamma": one_of("scale", "auto") | NOT_NEGATIVE,
    "coef0": number("a finite number", math.isfinite),
    "tol": POSITIVE,
    "cache_size": POSITIVE | NONE,
    "class_weight": Rule("a dict", lambda value: isinstance(value, Mapping)) | one_of("balanced") | NONE,
    "max_iter": number("an integer from 0 up, or -1 for no limit", lambda value: value >= -1, Integral),
    "max_time": POSITIVE | NONE,
    "n_jobs": number("an integer other than 0", lambda value: value != 0, Integral) | NONE,
    "verbose": FLAG | COUNT,
    "decision_function_shape": one_of("ovr", "ovo"),
    "random_state": COUNT | Rule("a RandomState", lambda value: isinstance(value, np.random.RandomState)) | NONE,
    # "deprecated" is scikit-learn's default, which arrives with parameters copied from one of its estimators.
    "probability": FLAG | Rule("'consistent'", one_of("consistent", "deprecated").accepts),
    "shrinking": FLAG,
    "break_ties": FLAG,
    "fit_intercept": FLAG,
    "warm_start": FLAG,
    "device": Rule(
        "'cpu', 'cuda' or a numbered GPU such as 'cuda:1'",
        lambda value: isinstance(value, str) and re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]*))?", value) is not None,
    ),
}


@cache
def _defaults(kind: type) -> dict[str, Any]:
    return {name: parameter.default for name, parameter in parameters_of(kind).items()}


def check_parameters(estimator: object, rules: Mapping[str, Rule] = RULES) -> None:
    """Refuse the first of the estimator's parameters that breaks its rule."""
    kind: type = type(estimator)
    defaults = _defaults(kind)  # Checking those too would take a twentieth of a tiny fit.
    for name, value in vars(estimator).items():
        if name in rules and value is not defaults.get(name, Parameter.empty) and not rules[name].accepts(value):
            raise InvalidParameterError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {rules[name].wanted}. "
                f"Got {value!r} instead."
            )
