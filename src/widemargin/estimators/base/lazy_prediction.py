"""Predictions for a Dask collection, which are computed where its rows are, and only when asked for."""

import copy
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from widemargin.estimators.base.fitted_attributes import fitted_kernel
from widemargin.estimators.base.on_cluster import RowsElsewhere, refuse_kernels_without_features
from widemargin.operators.cluster.shard import is_collection

Method = TypeVar("Method", bound=Callable[..., Any])


def lazy_on_dask(method: Method) -> Method:
    """Make a method of (self, X) return a lazy Dask array when X is a Dask collection."""

    @functools.wraps(method)
    def either(self: Any, X: Any) -> Any:
        if isinstance(X, RowsElsewhere):
            return np.concatenate([method(self, batch) for batch in X.batches()])
        if not is_collection(X):
            return method(self, X)
        from widemargin.operators.cluster.lazy import map_rows

        refuse_kernels_without_features(fitted_kernel(self))
        # A copy, so that a later fit does not change predictions that have yet to be computed.
        return map_rows(functools.partial(_call, method.__name__), copy.copy(self), X)

    return cast(Method, either)


def _call(name: str, model: Any, X: Any) -> Any:
    return getattr(model, name)(X)
