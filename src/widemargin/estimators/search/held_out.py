"""What a scorer is handed for one fold and setting, in place of a separately fitted model."""

from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any

from sklearn.base import BaseEstimator

from widemargin.model.votes import winners_by_decision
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
        if name.endswith("_") or not callable(getattr(self.template, name)):
            return getattr(self._model, name)
        known = name == "decision_function" and (
            self.scores.ndim == 1 or self.template.decision_function_shape == "ovr"
        )

        # Scorers look up methods that they never call, so the fit waits for the call.
        @wraps(getattr(self.template, name))
        def method(X: Any, *others: Any, **options: Any) -> Any:
            return self.scores if known and X is self.X else getattr(self._model, name)(X, *others, **options)

        return method

    def predict(self, X: Any) -> Array:
        if X is not self.X:
            return self._model.predict(X)  # type: ignore[no-any-return]
        if not hasattr(self.template, "classes_"):
            return self.scores
        return self.template.classes_[winners_by_decision(self.scores, self.template.break_ties)]  # type: ignore[no-any-return]
