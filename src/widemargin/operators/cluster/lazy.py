"""Dask collections, one block of whole rows at a time."""

from collections.abc import Callable
from typing import Any

import dask
import dask.array
import numpy as np

from widemargin.operators.cluster.shard import checked_column, is_collection
from widemargin.runtime.arrays import Array


def blocks_of(collection: Any) -> list[Any]:
    """Not optimised: that would give X and y each a shuffle of its own, whose rows need not come in the same order."""
    if not isinstance(collection, dask.array.Array):
        return list(collection.to_delayed(optimize_graph=False))
    _refuse_query_planning()
    if collection.ndim == 2 and collection.numblocks[1] > 1:
        collection = collection.rechunk({1: -1})
    return list(collection.to_delayed(optimize_graph=False).ravel())


def _refuse_query_planning() -> None:
    if not hasattr(dask.array.Array, "to_delayed"):
        raise ValueError(
            "With the setting 'array.query-planning', Dask's arrays cannot be taken apart into chunks or built from "
            "them, which widemargin needs. Set it to False before `import dask.array`."
        )


def columns_together(*columns: Any) -> list[Any]:
    """Each one as it is or, if it is lazy, computed. One graph serves all, so that their rows stay matched."""
    blocks = [blocks_of(column) if is_collection(column) else [] for column in columns]
    computed = dask.compute(*blocks, optimize_graph=False)
    return [
        np.concatenate([checked_column(part) for part in parts if len(part)] or [np.empty(0)]) if parts else column
        for column, parts in zip(columns, computed, strict=True)
    ]


def row_like(X: Any) -> Any:
    """One row of zeros with the columns of X."""
    if X.ndim != 2 or np.isnan(width := len(X.columns) if hasattr(X, "columns") else X.shape[1]):
        raise ValueError(f"Expected 2D array with a known number of columns, got a Dask collection of shape {X.shape}.")
    if not hasattr(X, "columns"):
        return np.zeros((1, width))
    import pandas as pd

    return pd.DataFrame(np.zeros((1, width)), columns=X.columns)


def map_rows(function: Callable[[Any, Any], Array], model: Any, X: Any) -> Any:
    """`function(model, X)` as a lazy array. Wrong columns are refused now, and the model travels once."""
    _refuse_query_planning()
    empty, shared = function(model, row_like(X))[:0], dask.delayed(model, traverse=False, pure=False)
    blocks = blocks_of(X)
    sizes = X.chunks[0] if isinstance(X, dask.array.Array) else [np.nan] * len(blocks)
    parts = [
        dask.array.from_delayed(
            dask.delayed(_apply, pure=False)(function, shared, block, empty), (size, *empty.shape[1:]), meta=empty
        )
        for block, size in zip(blocks, sizes, strict=True)
    ]
    return dask.array.concatenate(parts)


def _apply(function: Callable[[Any, Any], Array], model: Any, block: Any, empty: Array) -> Array:
    return function(model, block) if block.shape[0] else empty
