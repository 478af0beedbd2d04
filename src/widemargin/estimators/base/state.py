"""The versioned state of a model, which model files and pickles share.

A state is an object's attributes without its caches. A release that renames or reshapes an attribute raises
`STATE_VERSION` and converts older states in `restore`, so that every saved model keeps opening.
"""

from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from inspect import Parameter, signature
from typing import Any

STATE_VERSION = 2
_VERSION_KEY = "_state_version"
_CACHES = ("_function_cache", "_warm")


def state_of(model: object) -> dict[str, Any]:
    """The attributes that are worth keeping."""
    return {name: value for name, value in vars(model).items() if name not in _CACHES}


def check_version(version: int, source: str) -> None:
    if version > STATE_VERSION:
        raise ValueError(
            f"{source} was saved by a newer widemargin (format {version}; this release reads up to {STATE_VERSION}). "
            "Upgrade widemargin to open it."
        )


def restore(model: object, state: Mapping[str, Any], version: int) -> None:
    """Fill an empty object. A parameter that is newer than the state takes its default."""
    check_version(version, "This model")
    kind: type = type(model)
    defaults = {name: item.default for name, item in parameters_of(kind).items()}
    if is_dataclass(kind):
        defaults |= {item.name: item.default_factory() for item in fields(kind) if item.default_factory is not MISSING}
    vars(model).update({name: value for name, value in defaults.items() if value is not Parameter.empty}, **state)
    if version < 2 and "support_" in state:  # These models read their kernel from their parameters.
        record_kernel(model)


def record_kernel(model: Any) -> None:
    """Keep the parameters that scores depend on beside the coefficients, where `set_params` cannot part them."""
    model.kernel_params_ = {"kernel": model.kernel, "degree": model.degree, "coef0": model.coef0}
    model.tol_ = model.tol


@cache
def parameters_of(kind: type) -> Mapping[str, Parameter]:
    return signature(kind).parameters


class Versioned:
    """Pickles as a versioned state. List it before scikit-learn's `BaseEstimator`."""

    def __getstate__(self) -> dict[str, Any]:
        return {**state_of(self), _VERSION_KEY: STATE_VERSION}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        restore(self, {name: value for name, value in state.items() if name != _VERSION_KEY}, state[_VERSION_KEY])
