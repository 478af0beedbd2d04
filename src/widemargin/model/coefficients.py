"""scikit-learn's layout of the coefficients of all the class pairs, as one table.

Support vectors are grouped by class. For the pair i < j, class i's coefficients are in row j − 1 and class j's in
row i. A positive score means the pair's first class. Regression is one class, with one row.
"""

from typing import Any

import numpy as np
from scipy import sparse

from widemargin.runtime.arrays import Array, Indices, frozen
from widemargin.runtime.jit import jit


def class_pairs(classes: int) -> tuple[Indices, Indices]:
    """The first and the second class of each pair, in the order (0, 1), (0, 2), … (1, 2), …"""
    labels = np.arange(classes)
    first, second = (labels[:, None] < labels + (classes == 1)).nonzero()
    return np.ascontiguousarray(first), np.ascontiguousarray(second)


def pair_table(classes: int) -> Indices:
    """For each class and each row of the table, the pair that its coefficients there belong to."""
    own, against = np.arange(classes)[:, None], np.arange(max(classes - 1, 1))
    return pair_position(np.minimum(own, against), np.maximum(own, against + 1), classes)


def pair_position(first: Indices, second: Indices, classes: int) -> Indices:
    return first * (2 * classes - first - 1) // 2 + second - first - 1


def by_pair(coefficients: Any, counts: Array) -> Any:
    """The same coefficients as a CSC array of shape (support vectors, pairs).

    Several tables on the same vectors may be given in one array. Their pairs follow each other.
    """
    tables = coefficients.toarray() if sparse.issparse(coefficients) else coefficients
    tables = np.ascontiguousarray(tables, np.float64).reshape(
        tables.shape[0] if tables.ndim == 3 else 1, *tables.shape[-2:]
    )
    outputs, entries = len(tables) * max(len(counts) * (len(counts) - 1) // 2, 1), np.count_nonzero(tables)
    arrays = np.empty(entries + 1), np.empty(entries + 1, np.int64), np.zeros(outputs + 1, np.int64)
    _list_pairs(frozen(tables), np.append(0, np.cumsum(counts, dtype=np.int64)), *arrays)
    return sparse.csc_array((arrays[0][:-1], arrays[1][:-1], arrays[2]), shape=(tables.shape[2], outputs))


@jit
def _list_pairs(tables: Array, starts: Indices, values: Array, vectors: Indices, ends: Indices) -> None:
    classes, count, output = len(starts) - 1, 0, 0
    for table in range(len(tables)):
        for first in range(classes):
            for second in range(first + (classes > 1), classes):
                for own, against in (first, max(second - 1, 0)), (second, first):
                    for vector in range(starts[own], starts[own + 1]):
                        values[count], vectors[count] = tables[table, against, vector], vector
                        count += values[count] != 0
                    if classes == 1:
                        break
                output += 1
                ends[output] = count
