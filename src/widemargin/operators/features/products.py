"""The data as the linear solvers see it: products with a matrix X whose last column is a constant."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from widemargin.operators.features import loops as loops
from widemargin.runtime.arrays import Array, Indices, Matrix, Vector, frozen
from widemargin.runtime.sizes import CENTRE_SAMPLE
from widemargin.runtime.threads import Threads

Result = TypeVar("Result")

# Work is counted in stored values read, of which a core does about 2,000 a microsecond.
_LEAST_TILE = 3e5
LARGEST_TILE = 1e8
_USUAL_TILES = 16
BLAS_SPEEDUP = 20
_SAMPLE_VALUES, _LEAST_SAMPLE = 2**17, 5
_BLOCK_ROWS, _BLOCK_VALUES = 256, 2**16


def tiled(
    threads: Threads, function: Callable[[slice], Result], size: int, work: float, most: float = 0
) -> list[Result]:
    """`function` on each tile of range(size). The cuts ignore the thread count, so sums over tiles do too."""
    count = min(work / _LEAST_TILE, most or _USUAL_TILES, _USUAL_TILES)
    count = min(int(max(count, work / LARGEST_TILE)), size)
    if count <= 1:
        return [function(slice(0, size))]
    count += count % 2
    return threads.map(function, [slice(size * tile // count, size * (tile + 1) // count) for tile in range(count)])


def total(parts: Iterable[Array]) -> Array:
    """Their sum, which takes the place of the first."""
    whole: Array = reduce(operator.iadd, parts)
    return whole


@dataclass(frozen=True)
class Features:
    """Some rows of a matrix, less a centre. Vectors over the columns have one more entry, for the constant."""

    storage: loops.Storage
    rows: Indices
    centre: Vector
    threads: Threads
    _derived: dict[object, Any] = field(default_factory=dict, init=False)

    @property
    def size(self) -> int:
        return len(self.rows)

    @property
    def width(self) -> int:
        return len(self.storage[3])

    @property
    def constant(self) -> float:
        return float(self.storage[3][-1])

    @property
    def is_sparse(self) -> bool:
        return len(self.storage[2]) > 0

    @property
    def row_work(self) -> float:
        """The cost of reading one row. A sparse value costs about two dense ones."""
        _, columns, starts, _ = self.storage
        return 4 + (2 * len(columns) / max(len(starts) - 1, 1) if self.is_sparse else self.width)

    @property
    def visit_work(self) -> float:
        """The cost of reading one row out of order, and adding it to a vector."""
        return 60 + (2 if self.is_sparse else 0.5) * self.row_work

    @property
    def outer_work(self) -> float:
        """The cost of one row in `gram`."""
        by_blas = self.width * (1 + self.width / 2 / BLAS_SPEEDUP)
        return min(self.row_work**2 / 4, by_blas) if self.is_sparse else by_blas

    def restrict(self, places: Indices) -> "Features":
        """A view of some of these rows."""
        return Features(self.storage, self.rows[places], self.centre, self.threads)

    def derived(self, make: Callable[..., Result], *given: object) -> Result:
        """`make(self, *given)`, kept for the next problem over these rows."""
        if (make, given) not in self._derived:
            self._derived[make, given] = make(self, *given)
        return self._derived[make, given]  # type: ignore[no-any-return]

    def scores(self, w: Vector) -> Vector:
        """Xw."""
        out = np.empty(self.size)

        def score(tile: slice) -> None:
            loops.dot_rows(self.storage, self.rows[tile], w, out[tile])

        tiled(self.threads, score, self.size, self.size * self.row_work)
        return out

    def scores_on_planes(self, W: Array) -> Array:
        """A row of scores for each row of W, of which there are up to `loops.PLANES`."""
        if len(W) == 1:
            return self.scores(W[0])[None]
        out, weights = np.empty((len(W), self.size)), W
        if self.is_sparse:
            weights = np.zeros((self.width, loops.PLANES))
            weights[:, : len(W)] = W.T
        loop = loops.dot_sparse_rows_with_planes if self.is_sparse else loops.dot_dense_rows_with_planes

        def score(tile: slice) -> None:
            loop(self.storage, self.rows[tile], weights, out, tile.start)

        tiled(self.threads, score, self.size, self.size * self.row_work / 2)
        return out

    def sparse_scores(self, w: Vector) -> Vector:
        """Xw, for a w that is mostly zeros."""
        used = np.flatnonzero(w[:-1] != 0)
        if not self.is_sparse or 10 * len(used) > self.width:
            return self.scores(w)
        scores: Vector = w[used] @ self._transposed[used] + self.constant * w[-1]
        return scores

    def combine(self, factors: Vector, nonzero: int | None = None) -> Vector:
        """Xᵀv. Rows with a zero factor are not read; `nonzero` is the number of others, if known."""

        def add(tile: slice) -> Vector:
            out = np.zeros(self.width)
            loops.add_rows(self.storage, self.rows[tile], factors[tile], out)
            return out

        work = self.size + (self.size if nonzero is None else nonzero) * self.row_work
        return total(tiled(self.threads, add, self.size, work, most=work / (48 * self.width) + 1))

    def squares(self, factors: Vector) -> Vector:
        """The diagonal of XᵀDX."""

        def add(tile: slice) -> Vector:
            by_column = np.zeros(self.width)
            loops.add_squares(self.storage, self.rows[tile], factors[tile], by_column)
            return by_column

        work = self.size * self.row_work
        by_column = total(tiled(self.threads, add, self.size, work, most=work / (16 * self.width)))
        by_column[-1] = self.constant**2 * factors.sum()
        return by_column

    @cached_property
    def squared_norms(self) -> Vector:
        """Of each row, without the constant."""
        out = np.empty(self.size)

        def square(tile: slice) -> None:
            loops.square_rows(self.storage, self.rows[tile], out[tile])

        tiled(self.threads, square, self.size, self.size * self.row_work / 2)
        return out

    @cached_property
    def typical_square(self) -> float:
        """The mean squared norm of a sample of the rows."""
        sample = self.restrict(sample_places(self.size, self.row_work))
        return sum(sample.squared_norms.tolist()) / sample.size

    @cached_property
    def typical_entries(self) -> Vector:
        """The root mean square of each column over a sample of the rows."""
        sample = self.restrict(sample_places(self.size, self.row_work))
        return np.sqrt(sample.squares(np.full(sample.size, 1 / sample.size)))

    def gram(self, factors: Vector) -> Array:
        """XᵀDX, for factors of any sign. Only the lower triangle is meaningful."""
        places = np.flatnonzero(factors != 0)
        rows, factors = self.rows[places], factors[places]

        def add(tile: slice, out: Array) -> None:
            loops.add_outer(self.storage, rows[tile], factors[tile], self.block(), out)

        return self.square_sum(add, len(rows), self.outer_work, self.width)

    def square_sum(self, add: Callable[[slice, Array], None], size: int, row_work: float, order: int) -> Array:
        """The square matrix that `add` builds up from tiles of range(size)."""
        # Each tile holds a whole matrix, so a long product is summed in several goes.
        most = max(2, min(_USUAL_TILES, 2**22 // order**2))
        stride = max(1, int(most * LARGEST_TILE / row_work))

        def go(first: int) -> Array:
            def part(tile: slice) -> Array:
                add(slice(first + tile.start, first + tile.stop), out := np.zeros((order, order)))
                return out

            work = (count := min(stride, size - first)) * row_work
            return total(tiled(self.threads, part, count, work, most=min(most, 0.5 + work / (6 * order**2))))

        return total(map(go, range(0, max(size, 1), stride)))

    def block(self) -> Array:
        """The scratch that `add_outer` should have for these rows."""
        directly = self.is_sparse and self.outer_work == self.row_work**2 / 4
        return np.empty((0 if directly else min(self.size, _BLOCK_ROWS), self.width))

    def matrix(self) -> Matrix:
        """A float64 copy of the centred rows without the constant, dense or CSR as they are stored."""
        values, columns, starts, centre = self.storage
        if not self.is_sparse:
            given, out = values.reshape(-1, self.width - 1), np.empty((self.size, self.width - 1))
            step = max(1, _BLOCK_VALUES // self.width)
            for first in range(0, self.size, step):
                np.subtract(given[self.rows[first : first + step]], centre[:-1], out=out[first : first + step])
            return out
        shape = len(starts) - 1, self.width - 1
        values = values if len(values) else np.ones(len(columns), np.int8)
        whole = sparse.csr_array((values, columns.view(np.int32), starts.view(np.int64)), shape=shape)
        return whole[self.rows].astype(np.float64, copy=False)

    def select(self, columns: Indices) -> "Features":
        """A copy of some columns, and the constant."""
        if self.is_sparse:
            chosen = self.matrix()[:, columns]
            chosen.sort_indices()
            return stored(chosen, None, np.zeros(len(columns)), self.constant, self.threads)
        values, _, _, centre = self.storage
        chosen = values.reshape(-1, self.width - 1)[np.ix_(self.rows, columns)]
        return stored(np.ascontiguousarray(chosen), None, centre[columns], self.constant, self.threads)

    def scaled_columns(self, columns: Indices, places: Indices, factors: Vector) -> "Features":
        """A copy whose rows are `columns`, over the rows at `places` times their factors. Its constant is zero."""
        chosen = self._transposed[columns][:, places]
        if self.is_sparse:
            chosen.data *= factors[chosen.indices]
        else:
            chosen = np.multiply(chosen, factors, order="C")
        return stored(chosen, None, np.zeros(len(places)), 0.0, self.threads)

    @cached_property
    def _transposed(self) -> Matrix:
        return self.matrix().T.tocsr() if self.is_sparse else self.matrix().T

    def to_model(self, w: Array) -> tuple[Array, Any]:
        return to_model(w, self.centre, self.constant)

    def from_model(self, weights: Array, intercept: Any) -> Array:
        return from_model(weights, intercept, self.centre, self.constant)


def to_model(w: Array, centre: Vector, constant: float) -> tuple[Array, Any]:
    """The weights and intercept that give the same scores on the rows as they were given, for each row of w."""
    weights = w[..., :-1]
    return weights, constant * w[..., -1] - weights @ centre


def from_model(weights: Array, intercept: Any, centre: Vector, constant: float) -> Array:
    """The inverse of `to_model`."""
    w = np.zeros((*weights.shape[:-1], weights.shape[-1] + 1))
    w[..., :-1] = weights
    if constant:
        w[..., -1] = (intercept + weights @ centre) / constant
    return w


def sample_places(size: int, row_work: float = 1.0) -> Indices:
    """Rows that are enough to find a typical one. Of a few very wide rows, fewer must do."""
    count = min(size, CENTRE_SAMPLE, max(int(_SAMPLE_VALUES / row_work), size // 32, _LEAST_SAMPLE))
    return np.arange(count) * size // count


def stored(X: Matrix, rows: Indices | None, centre: Vector, constant: float, threads: Threads) -> Features:
    """Features that read X as it lies."""
    if sparse.issparse(X):
        are_ones = (X.data[:CENTRE_SAMPLE] == 1).all() and (X.data == 1).all()
        values = np.empty(0) if are_ones else _as_floats(X.data)
        columns, starts = np.ascontiguousarray(X.indices, dtype=np.int32).view(np.uint32), X.indptr.astype(np.uint64)
        storage = frozen(values), frozen(columns), starts, np.append(centre, constant)
    else:
        storage = dense_storage(_as_floats(X), np.append(centre, constant))
    return Features(storage, np.arange(X.shape[0]) if rows is None else np.array(rows), centre, threads)


def _as_floats(values: Array) -> Array:
    """8-bit values become float32, which holds them exactly, so that the solvers are compiled for two types only."""
    return np.ascontiguousarray(values, np.result_type(values.dtype, np.float32))


def dense_storage(X: Array, centre: Vector) -> loops.Storage:
    return frozen(X.reshape(-1)), frozen(np.empty(0, np.uint32)), np.empty(0, np.uint64), centre
