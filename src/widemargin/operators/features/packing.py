"""Pack dense rows that are mostly zeros, once centred, into the sparse storage of `loops`."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from widemargin.operators.features.products import tiled
from widemargin.runtime.arrays import Array, Indices, Vector, frozen
from widemargin.runtime.jit import jit
from widemargin.runtime.simd import bit_count, load_eight, prefetch, unequal_bits
from widemargin.runtime.threads import Threads

_AHEAD = 1024  # Values. The processor's own prefetching stops at the end of each page.


def packed(
    X: Array, rows: Indices, centre: Vector, most_density: float, threads: Threads
) -> tuple[Array, Array, Array] | None:
    """The values, columns and starts of those rows, unless more than that share of their entries is off the centre."""
    size, width = len(rows), len(centre)
    flat, work = frozen(X.reshape(-1)), size * width / 2
    starts, marks = np.zeros(size + 1, np.uint64), np.empty((size, -(-width // 64)), np.uint64)

    def mark(tile: slice) -> bool:
        return _mark_entries(flat, rows[tile], centre, marks[tile], starts[1:][tile])

    are_ones = all(tiled(threads, mark, size, work))
    count = int(np.cumsum(starts, out=starts)[-1])
    if count > most_density * size * width:
        return None
    values, columns = np.empty(0 if are_ones else count), np.empty(count, np.uint32)

    def pack(tile: slice) -> None:
        _pack_entries(flat, rows[tile], centre, marks[tile], starts[tile], values, columns)

    tiled(threads, pack, size, work)
    return frozen(values), frozen(columns), starts


@jit
def _mark_entries(flat: Array, rows: Indices, centre: Vector, marks: Array, counts: Array) -> bool:
    """A bit for each value that is off the centre, and their number in each row. Returns whether all are 1 off it."""
    width = len(centre)
    not_ones = np.uint64(0)
    for place in range(len(rows)):
        row_start, count = rows[place] * width, np.uint64(0)
        for word in range(marks.shape[1]):
            column, stop, bits = 64 * word, min(64 * word + 64, width), np.uint64(0)
            while column + 8 <= stop:
                eight = load_eight(flat, row_start + column) - load_eight(centre, column)
                prefetch(flat, row_start + column + _AHEAD)
                marked = unequal_bits(eight, 0.0)
                not_ones |= marked & unequal_bits(eight, 1.0)
                bits |= marked << np.uint64(column & 63)
                column += 8
            while column < stop:
                value = flat[np.uint64(row_start + column)] - centre[np.uint64(column)]
                not_ones |= np.uint64((value != 0) & (value != 1))
                bits |= np.uint64(value != 0) << np.uint64(column & 63)
                column += 1
            marks[place, word] = bits
            count += bit_count(bits)
        counts[place] = count
    return bool(not_ones == 0)


@jit
def _pack_entries(
    flat: Array, rows: Indices, centre: Vector, marks: Array, starts: Array, values: Vector, columns: Array
) -> None:
    for place in range(len(rows)):
        row_start, at = np.uint64(rows[place] * len(centre)), starts[place]
        for word in range(marks.shape[1]):
            bits = marks[place, word]
            while bits:
                columns[at] = column = np.uint64(64 * word) + trailing_zeros(bits)
                if len(values):
                    values[at] = flat[row_start + column] - centre[column]
                at, bits = at + np.uint64(1), bits & (bits - np.uint64(1))
