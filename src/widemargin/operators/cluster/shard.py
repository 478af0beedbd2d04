"""Some of a fit's rows, as a worker holds them, and the one way in which the driver reaches them."""

import pickle
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array, column_or_1d

from widemargin.runtime.arrays import Array, Matrix
from widemargin.runtime.resources import serial_blas
from widemargin.runtime.threads import Threads

# A module-level function whose first argument is the shard, and its other arguments.
Call: TypeAlias = tuple[Callable[..., Any], tuple[Any, ...]]
# A block, and the rows of it that belong to the shard.
Piece: TypeAlias = tuple[Any, slice]


def is_collection(X: Any) -> bool:
    """Whether `X` is a Dask array, frame or series. Asking does not import Dask."""
    return hasattr(type(X), "__dask_graph__")


def checked_rows(block: Any) -> Matrix:
    """One chunk of features as finite floats. It may have no rows."""
    floats = np.float64, np.float32
    return check_array(block, accept_sparse="csr", dtype=floats, order="C", ensure_min_samples=0, input_name="X")


def checked_column(block: Any) -> Array:
    """One chunk of labels, targets or weights."""
    column: Array = column_or_1d(block) if len(block) else np.empty(0)
    return column


class Shard:
    def __init__(self, threads: int, rows: Sequence[Piece], columns: dict[str, Sequence[Piece]]) -> None:
        parts = [block[span] for block, span in rows]
        if any(map(sparse.issparse, parts)):
            self.X = sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
            self.X.check_format()  # Compiled code trusts the indices.
            self.X.sum_duplicates()
        else:  # A view of part of a block would keep all of it alive.
            self.X = parts[0] if len(parts) == 1 and parts[0].size == rows[0][0].size else np.concatenate(parts)
        self.columns = {name: np.concatenate([block[span] for block, span in some]) for name, some in columns.items()}
        self.threads = Threads(threads)
        self.state: Any = None
        """Whatever an operator keeps here from round to round."""

    def answer(self, message: bytes) -> bytes:
        """Make some calls, and return the last one's result. An error travels as a result, unlike a lost worker."""
        try:
            with serial_blas(), np.errstate(all="ignore"):
                return pickle.dumps([function(self, *given) for function, given in pickle.loads(message)][-1])
        except Exception as error:
            return pickle.dumps(error)
