"""Scores for so many class pairs that they, and not the kernel values, are the work of a prediction.

The kernel values of a few rows are computed first, in float64. One compiled pass over the pairs then scores those
rows together, and can count their votes without ever storing the scores.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from widemargin.model.votes import Voting
from widemargin.operators.blocks import padded
from widemargin.runtime.arrays import Array, Indices, Vector, frozen
from widemargin.runtime.jit import jit
from widemargin.runtime.simd import REGISTER_BYTES, aligned, filled, load, store, where_greater

_REGISTERS = 4
_LANES = _REGISTERS * REGISTER_BYTES // 8
ROWS = padded(1, 8)  # Scored at a time.
FEWEST, _MOST_STORED = 1000, 16_000  # Outputs.
_MOST_SCORES = 2**25
_ENTRY_COST = 8  # In multiply-adds.
_NO_SCORES, _NO_VOTES = np.empty((0, 0)), np.empty((0, 0, 0))


def threads_at_most(outputs: int) -> int:
    """Each may hold the scores of a few rows."""
    return max(1, _MOST_SCORES // (outputs * _LANES))


def pays(outputs: int, vectors: int, entries: int, cost: float) -> bool:
    """Whether the `entries` of the weights cost more than float32 would save, or the scores need too much room."""
    return outputs > _MOST_STORED or _ENTRY_COST * entries >= cost * vectors


class ManyPairs:
    """`weights` is a CSC array of shape (vectors, outputs)."""

    def __init__(self, weights: Any) -> None:
        self._arrays = weights.indptr.astype(np.int64), weights.indices.astype(np.uint32), frozen(weights.data)

    def reduced(self, values: Array, count: int, intercepts: Vector, reduce: Callable[[Array], Array]) -> Array | None:
        """`values` is a block with a row for each vector, and `count` columns. None if a score is not finite."""
        parts, intercepts, lanes = [], frozen(intercepts), aligned(len(values) * _LANES, np.float64)
        voting = reduce if isinstance(reduce, Voting) else None
        scores = _NO_SCORES if voting else aligned(len(intercepts) * _LANES, np.float64).reshape(-1, _LANES)
        for start in range(0, count, _LANES):
            size, wins, sums = min(_LANES, count - start), _NO_VOTES, _NO_VOTES
            lanes.reshape(-1, _LANES)[:] = values[:, start : start + _LANES]
            if voting:
                wins, sums = np.zeros((2, len(intercepts) // voting.pairs, voting.classes, _LANES))
            _score(lanes, *self._arrays, intercepts, scores, bool(voting and voting.zero_wins), wins, sums)
            if not np.isfinite((sums if voting else scores)[..., :size]).all():
                return None
            parts.append(
                voting.of_tally(wins[..., :size], sums[..., :size]) if voting else reduce(scores[:, :size]).copy()
            )
        return np.concatenate(parts)


@jit
def _score(
    values: Vector,
    starts: Indices,
    vectors: Array,
    weights: Vector,
    intercepts: Vector,
    scores: Array,
    zero_wins: bool,
    wins: Array,
    sums: Array,
) -> None:
    """Fill `scores`, or if it is empty tally them as `votes` does, for each model in turn."""
    classes, model, first, second = wins.shape[1], 0, 0, 1
    for output in range(len(intercepts)):
        score = filled(values, intercepts[output], _REGISTERS)
        for entry in range(np.uint64(starts[output]), np.uint64(starts[output + 1])):
            score = score + load(values, np.int64(vectors[entry]) * _LANES, _REGISTERS) * weights[entry]
        if len(scores):
            store(scores, output * _LANES, score)
            continue
        won = where_greater(0 - score, 0, 0, 1) if zero_wins else where_greater(score, 0, 1, 0)
        at_first, at_second = (model * classes + first) * _LANES, (model * classes + second) * _LANES
        store(wins, at_first, load(wins, at_first, _REGISTERS) + won)
        store(wins, at_second, load(wins, at_second, _REGISTERS) + (1 - won))
        store(sums, at_first, load(sums, at_first, _REGISTERS) + score)
        store(sums, at_second, load(sums, at_second, _REGISTERS) - score)
        second += 1
        if second == classes:
            model, first = (model, first + 1) if first + 2 < classes else (model + 1, 0)
            second = first + 1
