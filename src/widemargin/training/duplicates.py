"""Identical rows with the same target become one variable with their summed weight, and rows of no weight vanish."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from widemargin.runtime.arrays import Array, Indices, Matrix, Vector, frozen
from widemargin.runtime.jit import jit
from widemargin.runtime.threads import Threads

_NO_COLUMNS = frozen(np.empty(0, np.int64))


@dataclass(frozen=True)
class RowHashes:
    first_copy: Indices
    """For each row, the first row with the same features."""
    hashes: Array
    """A hash of each row's values that does not depend on storage or on the other rows."""

    @staticmethod
    def of(X: Matrix, threads: Threads) -> "RowHashes":
        count = X.shape[0]
        if sparse.issparse(X):
            arrays = frozen(X.data), frozen(np.asarray(X.indices, np.int64)), X.indptr.astype(np.int64)
        else:
            arrays = frozen(X.reshape(-1)), _NO_COLUMNS, np.arange(count + 1) * X.shape[1]
        hashes = np.empty(count, np.uint64)
        threads.split(lambda *part: _hash_rows(*arrays, hashes, *part), count, 30 * len(arrays[0]))
        first = np.empty(count, np.int64)
        _find_first_copies(*arrays, hashes, np.zeros(2 * count + 1, np.int64), first)
        return RowHashes(first, hashes)

    @staticmethod
    def of_anything(X: Any, threads: Threads) -> "RowHashes":
        """For the rows of a precomputed matrix, or whatever a callable kernel is given."""
        if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "fiub":
            return RowHashes.of(np.ascontiguousarray(X, X.dtype if X.dtype == np.float32 else np.float64), threads)
        if sparse.issparse(X):
            return RowHashes.of(sparse.csr_array(X, dtype=np.float64), threads)
        rows = np.asarray(X) if hasattr(X, "shape") else X
        texts = (repr(row.tolist() if isinstance(row, np.ndarray) else row).encode() for row in rows)
        digests = np.frombuffer(b"".join(hashlib.sha256(text).digest()[:16] for text in texts), np.uint32)
        # Only folds may rest on a hash: two objects that print alike need not be equal to the kernel.
        return RowHashes(np.arange(len(digests) // 4), RowHashes.of(digests.reshape(-1, 4) * 1.0, threads).hashes)

    @staticmethod
    def unknown(count: int) -> "RowHashes":
        """For rows without features, which are all taken as distinct."""
        return RowHashes(np.arange(count), np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15))


@dataclass(frozen=True)
class Deduplicated:
    rows: Indices
    """One row for each set of copies, ascending."""
    weights: Vector
    """By original row: a set's total weight stands at its one row."""
    owner: Indices | None
    """By original row, the row that stands for it. None when no rows were merged."""
    own_weights: Vector

    @staticmethod
    def of(row_hashes: RowHashes, targets: Array, weights: Vector) -> "Deduplicated":
        rows = weights.nonzero()[0]
        copies = row_hashes.first_copy[rows]
        if (copies == rows).all():
            return Deduplicated(rows, weights, None, weights)
        codes = targets[rows] if targets.dtype.kind == "i" else np.unique(targets[rows], return_inverse=True)[1]
        _, first, group = np.unique(copies * (codes.max() + 1) + codes, return_index=True, return_inverse=True)
        owner = np.full(len(weights), -1)
        owner[rows] = rows[first][group]
        return Deduplicated(
            np.sort(rows[first]),
            np.bincount(owner[rows], weights[rows], len(weights)).astype(np.float64),
            owner,
            weights,
        )

    def gather(self, rows: Indices, values: Vector) -> Vector:
        """Sum values of original rows onto the rows that stand for them, as an array over all rows."""
        known = rows < len(self.weights)
        owners = rows[known] if self.owner is None else self.owner[rows[known]]
        return np.bincount(owners[owners >= 0], values[known][owners >= 0], len(self.weights)).astype(np.float64)


@jit
def _hash_rows(values: Array, columns: Indices, starts: Indices, hashes: Array, first: int, last: int) -> None:
    for row in range(first, last):
        total, entries = np.uint64(0), values[starts[row] : starts[row + 1]]
        for entry in range(len(entries)):
            column = columns[starts[row] + entry] if len(columns) else entry
            bits: Any = np.float64(entries[entry]).view(np.uint64)
            mixed = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0x3779B97F4A7C15 + column * 0x6A09E667F2)
            total += mixed ^ (mixed >> np.uint64(31)) if entries[entry] != 0 else np.uint64(0)
        hashes[row] = total


@jit
def _find_first_copies(
    values: Array, columns: Indices, starts: Indices, hashes: Array, table: Indices, first: Indices
) -> None:
    """An open-addressed table finds each hash's first row; the values are then compared, so a collision is harmless."""
    size = len(table)
    for row in range(len(hashes)):
        slot = np.int64(hashes[row] % np.uint64(size))
        while table[slot] and hashes[table[slot] - 1] != hashes[row]:
            slot = (slot + 1) % size
        table[slot] = table[slot] or row + 1
        other, length = table[slot] - 1, starts[row + 1] - starts[row]
        same = other != row and starts[other + 1] - starts[other] == length
        for entry in range(length if same else 0):
            mine, theirs = starts[row] + entry, starts[other] + entry
            same &= values[mine] == values[theirs] and (len(columns) == 0 or columns[mine] == columns[theirs])
        first[row] = other if same else row
