"""The rows of a LIBSVM data file as an estimator's input."""

import numpy as np

from widemargin.io.libsvm.text_model import TextModel
from widemargin.runtime.arrays import Array, Indices, Matrix
from widemargin.runtime.sparse_columns import select_columns, stored_columns
from widemargin.tables.table import SparseTable


def used_indices(*matrices: Matrix) -> Indices:
    """The indices that hold anything, and at least one. The others add nothing to any of LIBSVM's kernels."""
    indices = np.unique(np.concatenate([stored_columns(matrix) for matrix in matrices]))
    return indices if len(indices) else np.ones(1, dtype=np.int64)


def features_for(model: TextModel, table: SparseTable) -> tuple[Indices, Matrix]:
    """The indices that the model or the rows use, and the rows' values there."""
    if model.kernel_type == "precomputed":
        serials = np.unique(serial_numbers(model.vectors))
        return serials, kernel_values(table, serials)
    indices = used_indices(model.vectors, table.matrix)
    return indices, select_columns(table.matrix, indices)


def serial_numbers(matrix: Matrix) -> Indices:
    """With a precomputed kernel, index 0 holds each training row's number, from 1."""
    serials = select_columns(matrix, np.zeros(1, dtype=np.int64)).toarray().ravel()
    if (wrong := (serials < 1) | (serials % 1 != 0) | (serials >= 2**31)).any():
        raise ValueError(
            f"With a precomputed kernel each row starts with 0:SERIAL, counted from 1; row {np.argmax(wrong) + 1} "
            "does not."
        )
    return np.asarray(serials, dtype=np.int64)


def kernel_values(table: SparseTable, serials: Indices) -> Array:
    """Each row's precomputed kernel values against the training rows with these numbers."""
    if serials.max(initial=0) >= table.matrix.shape[1]:
        raise ValueError(
            f"{table.labels.source} has kernel values up to index {table.matrix.shape[1] - 1}, but one for training "
            f"row {serials.max()} is needed."
        )
    distinct, places = np.unique(serials, return_inverse=True)
    return np.asarray(select_columns(table.matrix, distinct).toarray()[:, places])
