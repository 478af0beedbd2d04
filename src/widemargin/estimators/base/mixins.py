"""scikit-learn's mixins for classifiers and regressors, with a `score` that also takes Dask collections."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from sklearn.base import ClassifierMixin, RegressorMixin

from widemargin.operators.cluster.shard import is_collection

_PREDICTED = SimpleNamespace(predict=lambda predicted: predicted)  # For scikit-learn to score predictions as they are.


class Classifier(ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows, by weight, that `predict` gets right."""
        return float(ClassifierMixin.score(_PREDICTED, *_computed(self.predict(X), y, sample_weight)))


class Regressor(RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R², of `predict`."""
        return float(RegressorMixin.score(_PREDICTED, *_computed(self.predict(X), y, sample_weight)))


def _computed(*columns: Any) -> Sequence[Any]:
    if not any(map(is_collection, columns)):
        return columns
    from widemargin.operators.cluster.lazy import columns_together

    return columns_together(*columns)
