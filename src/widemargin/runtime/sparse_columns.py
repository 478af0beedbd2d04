"""Take columns out of CSR arrays and put them back, in time and memory that do not grow with the width."""

import numpy as np
from scipy import sparse

from widemargin.runtime.arrays import Array, Indices, Matrix, Vector

# A table over all the columns is quicker than a search, up to this many columns for each index to look up.
_TABLE_COLUMNS_AN_INDEX, _LARGEST_TABLE = 50, 2**24
# A dense vector of this length takes 1 MB, which is not worth saving.
_NEVER_WIDE = 2**17


def is_wide(matrix: Matrix) -> bool:
    """Whether the matrix is sparse, and one dense vector over its columns would outweigh all its values."""
    return bool(sparse.issparse(matrix) and matrix.shape[1] > max(matrix.nnz, _NEVER_WIDE))


def stored_columns(matrix: Matrix) -> Indices:
    """The columns that hold anything, in ascending order."""
    held = matrix.indices[matrix.data != 0]
    if not _table_pays(matrix.shape[1], held):
        return np.asarray(np.unique(held), dtype=np.int64)
    is_stored = np.zeros(matrix.shape[1], bool)
    is_stored[held] = True
    return np.flatnonzero(is_stored)


def select_columns(matrix: Matrix, columns: Indices) -> Matrix:
    """These ascending columns. Those past the matrix's width are empty."""
    places = _places_among(columns, matrix.indices, matrix.shape[1])
    kept = (places < len(columns)) & (matrix.data != 0)
    starts = np.append(0, np.cumsum(kept))[matrix.indptr]
    return sparse.csr_array((matrix.data[kept], places[kept], starts), shape=(matrix.shape[0], len(columns)))


def place_columns(matrix: Matrix, columns: Indices, width: int) -> Matrix:
    """A CSR array of this width, whose `columns` are those of `matrix`. The reverse of `select_columns`."""
    rows = sparse.csr_array(matrix)
    index_type = sparse.get_index_dtype(maxval=max(width, rows.nnz))
    indices, starts = columns.astype(index_type)[rows.indices], rows.indptr.astype(index_type)
    return sparse.csr_array((rows.data, indices, starts), shape=(rows.shape[0], width))


def sparse_row(values: Vector, columns: Indices | None, width: int) -> Matrix:
    """A CSR array of one row, with `values` in `columns`, or in every column if that is None."""
    kept = np.flatnonzero(values != 0)
    index_type = sparse.get_index_dtype(maxval=width)
    indices = (kept if columns is None else columns[kept]).astype(index_type)
    return sparse.csr_array((values[kept], indices, np.array([0, len(kept)], index_type)), shape=(1, width))


def _places_among(columns: Indices, indices: Array, width: int) -> Array:
    """The place of each index among the ascending `columns`, or their count if it is not among them."""
    if _table_pays(width, indices):
        within = columns[: columns.searchsorted(width)]
        table = np.full(width, len(columns), np.int32)
        table[within] = np.arange(len(within))
        return table[indices]
    places = columns.searchsorted(indices)
    return np.where(np.append(columns, -1)[places] == indices, places, len(columns))


def _table_pays(width: int, indices: Array) -> bool:
    return width <= min(_TABLE_COLUMNS_AN_INDEX * len(indices), _LARGEST_TABLE)
