"""Between a `DecisionFunction` and the fitted attributes that scikit-learn's interface gives a kernel estimator.

The attributes are the truth: they are what is saved and copied, and users may assign them.
"""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from widemargin.model.decision_function import DecisionFunction
from widemargin.model.kernel_choice import KernelChoice
from widemargin.model.probabilities import Sigmoids
from widemargin.runtime.arrays import Matrix

_SOURCES = (
    "support_", "support_vectors_", "dual_coef_", "coef_", "probA_", "probB_", "gamma_", "kernel_params_", "tol_",
    "device",
)  # fmt: skip


def flip_if_binary(values: Matrix, n_classes: int) -> Matrix:
    """From the model's signs to scikit-learn's, or back. With two classes, its positive scores mean the second."""
    if n_classes != 2:
        return values
    # Subtraction leaves a zero without a sign.
    return 0.0 - values if isinstance(values, np.ndarray) else -values


def attributes_of(function: DecisionFunction) -> dict[str, Any]:
    kernel, n_classes = function.kernel, function.n_classes
    attributes = {
        "support_": function.support.astype(np.int32),
        "n_support_": function.n_support.astype(np.int32),
        "support_vectors_": function.vectors,
        "dual_coef_": flip_if_binary(function.dual_coef, n_classes),
        "intercept_": flip_if_binary(function.intercepts, n_classes),
        "gamma_": kernel.gamma,
        "kernel_params_": {"kernel": kernel.kernel, "degree": kernel.degree, "coef0": kernel.coef0},
        "tol_": function.tol,
    }
    if function.coef is not None:
        attributes["coef_"] = flip_if_binary(function.coef, n_classes)
    if function.sigmoids is not None:
        attributes |= {"probA_": function.sigmoids.slopes, "probB_": function.sigmoids.offsets}
    return attributes


def function_of(attributes: Mapping[str, Any]) -> DecisionFunction:
    """The reverse of `attributes_of`. It also reads the parameter `device`."""
    n_classes, coef = len(attributes["n_support_"]), attributes.get("coef_")
    is_calibrated = len(attributes.get("probA_", ())) > 0
    return DecisionFunction(
        kernel=KernelChoice(**attributes["kernel_params_"], gamma=attributes["gamma_"], device=attributes["device"]),
        vectors=attributes["support_vectors_"],
        support=attributes["support_"],
        n_support=attributes["n_support_"],
        dual_coef=flip_if_binary(attributes["dual_coef_"], n_classes),
        intercepts=flip_if_binary(attributes["intercept_"], n_classes),
        tol=attributes["tol_"],
        coef=None if coef is None else flip_if_binary(coef, n_classes),
        sigmoids=Sigmoids(attributes["probA_"], attributes["probB_"]) if is_calibrated else None,
    )


class FunctionCache:
    """An estimator's decision function, with the vectors that it has packed, for as long as the attributes stand."""

    _latest: tuple[DecisionFunction, tuple[Any, ...], bytes] | None = None

    def get(self, estimator: object) -> DecisionFunction:
        attributes = vars(estimator)
        sources = tuple(map(attributes.get, _SOURCES))
        # These two are compared by value, as a threshold is often moved by changing `intercept_` in place.
        values = attributes["intercept_"].tobytes() + attributes["n_support_"].tobytes()
        if self._latest is not None:
            function, known_sources, known_values = self._latest
            if values == known_values and all(map(operator.is_, sources, known_sources)):
                return function
        if attributes["n_support_"].sum() != len(attributes["support_"]):
            raise ValueError(f"The internal representation of {type(estimator).__name__} was altered: fit it again.")
        function = function_of(attributes)
        self._latest = function, sources, values
        return function


def fitted_kernel(model: object) -> Any:
    """The kernel that a model was fitted with, or else is set to use. None if it has none."""
    return getattr(model, "kernel_params_", {"kernel": getattr(model, "kernel", None)})["kernel"]
