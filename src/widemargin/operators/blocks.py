"""Kernel values in memory: the layout in which operators hand them to solvers, and the loops that read them."""

import functools
from typing import Any

import numpy as np

from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import also_compiled, jit
from widemargin.runtime.simd import REGISTER_BYTES, aligned, lane_count, transpose_square
from widemargin.runtime.threads import Threads

PADDING_REGISTERS = 8  # A block's rows are padded to a multiple of this many vector registers.
ROW_GROUP = 6  # A block's rows are computed this many at a time.
READ_COST = 20  # Reading one stored value, in multiply-adds.
COSTLY = 100  # From this cost of a value, it pays to keep rows in fresh memory, and to compute only those in use.
_STRETCH = 3000  # Rows summed together, at most.
_BAND = 64
_MIRROR_COST = 4


@also_compiled
def padded(count: int, itemsize: int) -> int:
    """The length in memory of a row of `count` values."""
    step = PADDING_REGISTERS * REGISTER_BYTES // itemsize
    return -(-count // step) * step


def block_bytes(rows: int, columns: int, dtype: np.dtype[Any]) -> int:
    return rows * padded(columns, dtype.itemsize) * dtype.itemsize


def empty_block(rows: int, columns: int, dtype: np.dtype[Any]) -> Array:
    """Room for a matrix whose rows are padded for vector loads. Whoever fills it leaves the padding finite."""
    width = padded(columns, dtype.itemsize)
    block: Array = aligned(rows * width, dtype).reshape(rows, width)
    return block


def gather(matrix: Array, slots: Indices, positions: Indices, dtype: np.dtype[Any], threads: Threads) -> Array:
    """matrix[slots][:, positions], as a block."""
    block = empty_block(len(slots), len(positions), dtype)
    threads.split(lambda *part: gather_into(matrix, slots, positions, block, *part), len(slots), READ_COST * block.size)
    return block


def gather_symmetric(matrix: Array, slots: Indices, positions: Indices, threads: Threads) -> Array:
    """`gather` for a symmetric result. With ascending positions, that reads only half of each row."""
    size = len(slots)
    block = empty_block(size, size, matrix.dtype)

    def lower_triangle(first: int, last: int) -> None:
        for band in range(first, last):  # From both ends in turn, so that pieces have the same work.
            start = _BAND * (band // 2 if band % 2 else bands - 1 - band // 2)
            stop = min(start + _BAND, size)
            gather_into(matrix, slots, positions[:stop], block, start, stop)

    threads.split(lower_triangle, bands := -(-size // _BAND), READ_COST * block.size)
    mirror(block, threads)
    return block


def combine(matrix: Array, slots: Indices, weights: Vector, positions: Indices, threads: Threads) -> Vector:
    """weights @ matrix[slots][:, positions], summed in float64."""
    sums, work = np.zeros(len(positions)), READ_COST * len(slots) * len(positions)
    weights = np.concatenate([weights, np.zeros(3)])
    in_a_row = bool((np.diff(positions) == 1).all())
    # The cuts are fixed, so that rounding does not follow the thread count. An even number of them shares out well.
    stretches = 1 if len(positions) <= _STRETCH else 2 * -(-len(positions) // (2 * _STRETCH))

    def add(first: int, last: int) -> None:
        for stretch in range(first, last):
            part = slice(len(positions) * stretch // stretches, len(positions) * (stretch + 1) // stretches)
            _combine(matrix, slots, weights, positions[part], in_a_row, sums[part])

    threads.split(add, stretches, work)
    return sums


@jit
def gather_into(matrix: Array, slots: Indices, positions: Indices, block: Array, first: int, last: int) -> None:
    for row in range(first, last):
        source, target = np.uint64(slots[row]), np.uint64(row)
        for column in range(len(positions)):
            block[target, column] = matrix[source, np.uint64(positions[column])]
        for column in range(len(positions), block.shape[1]):
            block[target, np.uint64(column)] = 0


@jit
def _combine(matrix: Array, slots: Indices, weights: Vector, places: Indices, in_a_row: bool, totals: Vector) -> None:
    for column in range(0, len(slots), 4):  # Four at a time, to pass over the sums less often.
        w0, w1, w2, w3 = weights[column], weights[column + 1], weights[column + 2], weights[column + 3]
        end, start = len(slots) - 1, places[0] if in_a_row else 0
        a, b = matrix[slots[column], start:], matrix[slots[min(column + 1, end)], start:]
        c, d = matrix[slots[min(column + 2, end)], start:], matrix[slots[min(column + 3, end)], start:]
        if in_a_row:
            for k in range(len(places)):
                totals[k] += w0 * a[k] + w1 * b[k] + w2 * c[k] + w3 * d[k]
        else:
            for k in range(len(places)):
                at = np.uint64(places[k])
                totals[k] += w0 * a[at] + w1 * b[at] + w2 * c[at] + w3 * d[at]


def mirror(block: Array, threads: Threads) -> None:
    """Copy the lower triangle onto the upper."""
    bands = -(-len(block) * block.itemsize // REGISTER_BYTES)
    threads.split(functools.partial(_mirror, block), bands, _MIRROR_COST * len(block) ** 2)


@jit
def _mirror(block: Array, first: int, last: int) -> None:
    size, stride, side = len(block), block.shape[1], lane_count(block, 1)
    whole = size // side * side
    for top in range(side * first, side * last, side):
        for left in range(top + side, whole, side):
            transpose_square(block, left * stride + top, top * stride + left)
        for row in range(top, min(top + side, size)):
            for start, stop in (row + 1, min(top + side, size)), (max(whole, top + side), size):
                for column in range(start, stop):
                    block[np.uint64(row), np.uint64(column)] = block[np.uint64(column), np.uint64(row)]
