"""What a scorer is handed for one fold and setting, in place of a separately fitted model."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from widemargin.runtime.arrays import Array


class HeldOutModel(BaseEstimator):
    """Answers `predict` and `decision_function` on the held-out rows from scores that are already known.

    Anything else that a scorer asks for (other rows, probabilities, fitted attributes) makes it fit the real model.
    """

    def __init__(self, template: Any, X: Any, scores: Array, fit: Callable[[], Any]) -> None:
        self.template, self.X, self.scores, self.fit = template, X, scores, fit

    @cached_property
    def _model(self) -> Any:
        return self.fit()

    def __sklearn_tags__(self) -> Any:
        return self.template.__sklearn_tags__()

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        if name == "classes_":
            return self.template.classes_
        if name.startswith("_") or not (name.endswith("_") or hasattr(self.template, name)):
            raise AttributeError(name)
        if name == "decision_function" and (self.scores.ndim == 1 or self.template.decision_function_shape == "ovr"):
            return self._decision_function
        return getattr(self._model, name)

    def predict(self, X: Any) -> Array:
        if X is not self.X:
            return self._model.predict(X)  # type: ignore[no-any-return]
        if not hasattr(self.template, "classes_"):
            return self.scores
        if self.scores.ndim == 1:
            winners = (self.scores >= 0).view(np.int8)
        else:
            winners = (self.scores if self.template.break_ties else self.scores.round()).argmax(axis=1)
        return self.template.classes_[winners]  # type: ignore[no-any-return]

    @property
    def _decision_function(self) -> Callable[[Any], Array]:
        def decision_function(X: Any) -> Array:  # scikit-learn reads the method's name.
            return self.scores if X is self.X else self._model.decision_function(X)

        return decision_function
