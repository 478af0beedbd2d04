"""The names and the versioned state under which model files and pickles hold our classes.

A state is an object's attributes without its caches. A release that renames or reshapes an attribute raises
`STATE_VERSION` and converts older states in the class's `_upgrade`, so that every saved model keeps opening.
"""

import sys
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from importlib import import_module
from inspect import Parameter, signature
from typing import Any, SupportsIndex

STATE_VERSION = 2
_VERSION_KEY = "_state_version"
_CACHES = ("_function_cache", "_warm", "_reports")

ESTIMATORS = (
    "SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "MaxMarginClassifier", "BudgetSVC",
    "LinearSVC", "LinearSVR", "SVCCV", "SVRCV",
)  # fmt: skip
# These names are part of both formats: a class that moves or is renamed keeps its entry.
# Pickles of version 1 name the module that defines a class instead, so those modules must stay as well.
SAVED_CLASSES = dict.fromkeys((*ESTIMATORS, "Report"), "widemargin") | {
    "ReportTable": "widemargin.solvers.report",
    "Path": "widemargin.estimators.path",
    "PreparedModel": "widemargin.tables.model",
    "Schema": "widemargin.tables.schema",
    "SparseSchema": "widemargin.tables.schema",
    "Column": "widemargin.tables.schema",
    "Encoder": "widemargin.tables.encoders",
    "SparseEncoder": "widemargin.tables.encoders",
    "Target": "widemargin.tables.target",
    "Vocabulary": "widemargin.tables.vocabulary",
}


class Versioned:
    """Pickles as a versioned state. List it before scikit-learn's `BaseEstimator`."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if not is_listed(self):  # A user's subclass is found by its module, like any other class.
            return super().__reduce_ex__(protocol)
        return sys.modules["widemargin"]._new, (type(self).__name__,), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        return {**state_of(self), _VERSION_KEY: STATE_VERSION}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        attributes = dict(state)
        version = attributes.pop(_VERSION_KEY, 1)  # The first reports and paths carry none.
        restore(self, attributes, version)

    def _upgrade(self, version: int) -> None:
        """Convert the attributes that were restored from a state of this earlier version."""


@cache
def saved_class(name: str) -> Any:
    return getattr(import_module(SAVED_CLASSES[name]), name)


def is_listed(value: object) -> bool:
    name = type(value).__name__
    return name in SAVED_CLASSES and type(value) is saved_class(name)


def state_of(model: object) -> dict[str, Any]:
    """The attributes that are worth keeping."""
    return {name: value for name, value in vars(model).items() if name not in _CACHES}


def check_version(version: int, source: str) -> None:
    if version > STATE_VERSION:
        raise ValueError(
            f"{source} was saved by a newer widemargin (format {version}; this release reads up to {STATE_VERSION}). "
            "Upgrade widemargin to open it."
        )


def restore(model: Versioned, state: Mapping[str, Any], version: int) -> None:
    """Fill an empty object. A parameter that is newer than the state takes its default."""
    check_version(version, "This model")
    kind: type = type(model)
    if parameters_of(kind).keys() - state.keys():
        vars(model).update(_defaults(kind))
    vars(model).update(state)
    if version < STATE_VERSION:
        model._upgrade(version)


def _defaults(kind: type) -> dict[str, Any]:
    defaults = {name: item.default for name, item in parameters_of(kind).items() if item.default is not Parameter.empty}
    if is_dataclass(kind):
        defaults |= {item.name: item.default_factory() for item in fields(kind) if item.default_factory is not MISSING}
    return defaults


@cache
def parameters_of(kind: type) -> Mapping[str, Parameter]:
    return signature(kind).parameters
