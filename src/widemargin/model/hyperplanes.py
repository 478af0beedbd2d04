"""The weight vectors w of a model with a linear kernel. They are sparse where the rows are."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from widemargin.runtime.arrays import Matrix
from widemargin.runtime.sparse_columns import place_columns, select_columns, stored_columns


def sum_hyperplanes(coefficients: Any, vectors: Matrix) -> Matrix:
    """A row w = Σ β·vectors for each column β of the sparse `coefficients`."""
    if not sparse.issparse(vectors):
        return coefficients.T @ vectors
    columns = stored_columns(vectors)
    # The product comes in CSC form, and its conversion to CSR sorts the indices.
    sums = (select_columns(vectors, columns).T.tocsr() @ coefficients).T
    return place_columns(sums, columns, vectors.shape[1])


def stack_hyperplanes(known: Sequence[Matrix | None], coefficients: Callable[[], Any], vectors: Matrix) -> Matrix:
    """One matrix of each pair's w: the one that its solver found, or else the sum of its vectors."""
    missing = [pair for pair, w in enumerate(known) if w is None]
    if len(missing) == len(known):
        return sum_hyperplanes(coefficients(), vectors)
    present = [pair for pair, w in enumerate(known) if w is not None]
    blocks = [known[pair] for pair in present]
    found = sparse.vstack(blocks, format="csr") if sparse.issparse(blocks[0]) else np.array(blocks)
    if not missing:
        return found
    summed = sum_hyperplanes(coefficients()[:, missing], vectors)
    both = sparse.vstack([found, summed], format="csr") if sparse.issparse(summed) else np.vstack([found, summed])
    return both[np.argsort(present + missing)]
