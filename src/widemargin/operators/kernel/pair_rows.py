"""A class pair's Gram matrix as four pieces of `group_blocks`. Each row is put together when it is first asked for."""

from typing import NamedTuple

import numpy as np

from widemargin.runtime.arrays import Array, Indices
from widemargin.runtime.jit import inlined
from widemargin.runtime.simd import lane_count

FIRST_START, FIRST_SIZE, SECOND_START, WRITTEN = range(4)


class Blocks(NamedTuple):
    """Of two groups, which may be the same."""

    first: Array
    second: Array
    across: Array
    """A row for each row of the second group."""


class PairRows(NamedTuple):
    """Where one pair's Gram matrix comes from, and which of its rows have been put together."""

    blocks: Blocks
    state: Indices
    """Where each class starts in its group, the size of the first, and the number of rows so far."""
    slots: Indices
    """Where each row is kept, or −1."""


@inlined
def diagonal_value(pair: PairRows, row: int) -> float:
    split = pair.state[FIRST_SIZE]
    if row < split:
        place = np.uint64(pair.state[FIRST_START] + row)
        return pair.blocks.first[place, place]  # type: ignore[no-any-return]
    place = np.uint64(pair.state[SECOND_START] + row - split)
    return pair.blocks.second[place, place]  # type: ignore[no-any-return]


@inlined
def slot_of(pair: PairRows, gram: Array, row: int) -> int:
    """The row of `gram` that holds this row of the pair's matrix, which is put there if it is absent."""
    (first, second, across), state, slots = pair
    if slots[row] >= 0:
        return slots[row]  # type: ignore[no-any-return]
    slots[row] = state[WRITTEN]
    state[WRITTEN] += 1
    slot, size, split = np.uint64(slots[row]), np.uint64(len(slots)), np.uint64(state[FIRST_SIZE])
    first_start, second_start = np.uint64(state[FIRST_START]), np.uint64(state[SECOND_START])
    # Solvers load up to four registers at a time, and what they read past the end must be finite.
    lanes = np.uint64(lane_count(gram, 4))
    last_load = (size - np.uint64(1)) // lanes * lanes
    for column in range(lanes):
        gram[slot, last_load + column] = 0
    if row < state[FIRST_SIZE]:
        place = first_start + np.uint64(row)
        for column in range(split):
            gram[slot, column] = first[place, first_start + column]
        for column in range(size - split):
            gram[slot, split + column] = across[second_start + column, place]
    else:
        place = second_start + np.uint64(row) - split
        for column in range(split):
            gram[slot, column] = across[place, first_start + column]
        for column in range(size - split):
            gram[slot, split + column] = second[place, second_start + column]
    return slots[row]  # type: ignore[no-any-return]
