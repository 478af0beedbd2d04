"""Some of a fit's rows, as a worker holds them, and the one way in which the driver reaches them."""

import pickle
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array, column_or_1d

from widemargin.runtime.arrays import Array, Indices, Matrix
from widemargin.runtime.native_pools import serial_blas
from widemargin.runtime.threads import Threads

# A module-level function whose first argument is the shard, and its other arguments.
Call: TypeAlias = tuple[Callable[..., Any], tuple[Any, ...]]
# A block, and the rows of it that belong to the shard.
Piece: TypeAlias = tuple[Any, slice]
# A dense chunk is used where it lies if a pass over it outweighs the calls, and its Hessian is small beside it.
_LEAST_VALUES, _LEAST_ROWS_A_COLUMN = 2**20, 16


def is_collection(X: Any) -> bool:
    """Whether `X` is a Dask array, frame or series. Asking does not import Dask."""
    return hasattr(type(X), "__dask_graph__")


def checked_rows(block: Any, width: int) -> Matrix:
    """One chunk of features as finite floats."""
    floats = np.float64, np.float32
    rows = check_array(block, accept_sparse="csr", dtype=floats, order="C", input_name="X")
    if rows.shape[1] != width:
        raise ValueError(f"X is said to have {width} columns, but one of its chunks has {rows.shape[1]}.")
    return rows


def stacked(parts: Sequence[Matrix]) -> Matrix:
    """Rows that are all dense or all sparse, as one matrix."""
    return sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.concatenate(parts)


def checked_column(block: Any) -> Array:
    """One chunk of labels, targets or weights."""
    column: Array = column_or_1d(block) if len(block) else np.empty(0)
    return column


class SentWithoutZeros:
    """Rows that are pickled without their zeros if those are most of them, and unpickled as they were."""

    def __init__(self, X: Matrix) -> None:
        self._X = X

    def __reduce__(self) -> tuple[Any, ...]:
        X = self._X
        if sparse.issparse(X) or 2 * np.count_nonzero(X[::16]) >= X[::16].size:
            return _filled, (X,)
        places = np.flatnonzero(X != 0)
        return _filled, (X.take(places), places.astype(np.min_scalar_type(X.size)), X.shape)


def _filled(values: Matrix, places: Array | None = None, shape: tuple[int, ...] = ()) -> Matrix:
    if places is None:
        return values
    X = np.zeros(shape, values.dtype)
    X.reshape(-1)[places] = values
    return X


class Shard:
    def __init__(
        self, threads: int, width: int, is_sparse: bool, rows: Sequence[Piece], columns: dict[str, Sequence[Piece]]
    ) -> None:
        self.blocks = (_sparse_blocks if is_sparse else _dense_blocks)(rows, width)
        """The rows in order, in as few copies as may be."""
        self.size = int(self.ends[-1])
        self.columns = {
            name: np.concatenate([checked_column(block)[span] for block, span in some])
            for name, some in columns.items()
        }
        self.threads = Threads(threads)
        self.state: Any = None
        """What the kernel operator keeps here from round to round."""
        self.parts: list[Any] = []
        """The same for a linear solver."""

    @property
    def X(self) -> Matrix:
        """The rows as one matrix."""
        if len(self.blocks) > 1:
            self.blocks = [stacked(self.blocks)]
        return self.blocks[0]

    @property
    def ends(self) -> Indices:
        return np.cumsum([block.shape[0] for block in self.blocks])

    def take(self, places: Indices) -> Matrix:
        """A copy of some rows, in ascending order."""
        ends = self.ends
        split = zip(self.blocks, ends, np.split(places, places.searchsorted(ends[:-1])), strict=True)
        return stacked([block[some - (end - block.shape[0])] for block, end, some in split])

    def answer(self, message: bytes) -> bytes:
        """Make some calls, and return the last one's result. An error travels as a result, unlike a lost worker."""
        try:
            with serial_blas(), np.errstate(all="ignore"):
                return pickle.dumps([function(self, *given) for function, given in pickle.loads(message)][-1])
        except Exception as error:
            return pickle.dumps(error)


def _sparse_blocks(pieces: Sequence[Piece], width: int) -> list[Matrix]:
    parts = [sparse.csr_array(checked_rows(block, width)) for block, _ in pieces]
    for part in parts:
        part.check_format()  # Compiled code trusts the indices.
    X = stacked([part[span] for part, (_, span) in zip(parts, pieces, strict=True)])
    X.sum_duplicates()
    return [X]


def _dense_blocks(pieces: Sequence[Piece], width: int) -> list[Matrix]:
    def stands_alone(pair: tuple[Array, slice]) -> bool:
        block, span = pair  # A view of part of a block would keep all of it alive.
        return len(block[span]) == len(block) >= max(_LEAST_VALUES / width, _LEAST_ROWS_A_COLUMN * width)

    blocks: list[Matrix] = []
    for alone, run in groupby(((checked_rows(block, width), span) for block, span in pieces), stands_alone):
        parts = [block[span] for block, span in run]
        blocks += parts if alone else [stacked(parts)]
    return blocks
