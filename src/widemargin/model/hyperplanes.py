"""The weight vectors w of a model with a linear kernel. They are sparse where the rows are."""

from typing import Any

import numpy as np
from scipy import sparse

from widemargin.model.coefficients import by_pair, pair_table
from widemargin.operators.features.products import stored
from widemargin.runtime.arrays import Indices, Matrix, Vector
from widemargin.runtime.sizes import CACHED_VALUES
from widemargin.runtime.sparse_columns import place_columns, select_columns, stored_columns
from widemargin.runtime.threads import Threads

_LEAST_ROWS = 4


def sum_hyperplanes(coefficients: Any, vectors: Matrix) -> Matrix:
    """A row w = Σ β·vectors for each column β of the sparse `coefficients`."""
    if not sparse.issparse(vectors):
        return coefficients.T @ vectors
    columns = stored_columns(vectors)
    # The product comes in CSC form, and its conversion to CSR sorts the indices.
    sums = (select_columns(vectors, columns).T.tocsr() @ coefficients).T
    return place_columns(sums, columns, vectors.shape[1])


def hyperplanes_of(table: Any, counts: Indices, vectors: Matrix, centre: Vector) -> Matrix:
    """A row w for each pair of a table of coefficients.

    Where each pair's β sum to zero, a `centre` keeps the digits of dense rows far from the origin. It may be empty.
    """
    if sparse.issparse(vectors):
        return sum_hyperplanes(by_pair(table, counts), vectors)
    if len(table) == 1 and vectors.size > CACHED_VALUES:  # One pass, with nothing converted.
        rows = stored(vectors, None, centre if len(centre) else np.zeros(vectors.shape[1]), 0.0, Threads())
        return rows.combine(np.array(table[0]))[None, :-1]
    pairs, ends = pair_table(len(counts)), np.cumsum(counts).tolist()
    coef, step = np.zeros((pairs.max() + 1, vectors.shape[1])), max(_LEAST_ROWS, CACHED_VALUES // vectors.shape[1])
    for own_pairs, first, last in zip(pairs, [0, *ends], ends, strict=False):
        total: Any = 0.0
        for part in (slice(start, min(start + step, last)) for start in range(first, last, step)):
            total += table[:, part] @ (vectors[part] - centre if len(centre) else vectors[part])
        coef[own_pairs] += total
    return coef
