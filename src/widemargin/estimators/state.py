"""The versioned state of a model, which model files and pickles share.

A state is an object's attributes without its caches. A release that renames or reshapes an attribute raises
`STATE_VERSION` and converts older states in `restore`, so that every saved model keeps opening.
"""

from collections.abc import Mapping
from functools import cache
from inspect import Parameter, signature
from typing import Any

STATE_VERSION = 1
_VERSION_KEY = "_state_version"
_CACHES = ("_scorer", "_warm")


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
    vars(model).update({name: value for name, value in defaults.items() if value is not Parameter.empty}, **state)


@cache
def parameters_of(kind: type) -> Mapping[str, Parameter]:
    return signature(kind).parameters


class Versioned:
    """Pickles as a versioned state. List it before scikit-learn's `BaseEstimator`."""

    def __getstate__(self) -> dict[str, Any]:
        return {**state_of(self), _VERSION_KEY: STATE_VERSION}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        restore(self, {name: value for name, value in state.items() if name != _VERSION_KEY}, state[_VERSION_KEY])
