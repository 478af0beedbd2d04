"""Which settings to try: a given grid, or a coarse-to-fine walk on a grid of powers of two."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from widemargin.runtime.job import Overdue

_COARSE_STEP, _FARTHEST = 2, 20  # In powers of two from the data's own scale.
_TIE = 1e-12
_WORTH_A_STEP = 2e-4  # A smaller relative gain does not carry the walk on.


class Candidate(NamedTuple):
    gamma: float
    epsilon: float
    C: float


@dataclass(frozen=True)
class ParameterRange:
    """The values to start from. With a `unit`, the search may also go between and beyond them."""

    values: Sequence[float]
    unit: float | None = None

    @staticmethod
    def around(unit: float, exponents: Sequence[int]) -> "ParameterRange":
        return ParameterRange([unit * 2.0**exponent for exponent in exponents], unit)

    @property
    def middle(self) -> float:
        return sorted(self.values)[len(self.values) // 2]

    def near(self, value: float, step: int) -> list[float]:
        if self.unit is None:
            return list(self.values)
        near = (value * 2.0**shift for shift in (-step, 0, step))
        return [each for each in near if 2.0**-_FARTHEST <= each / self.unit <= 2.0**_FARTHEST]


def best_of(scores: dict[Candidate, float]) -> Candidate:
    """Ties go to the simpler model: the smaller C, then the smaller gamma, then the wider tube."""
    top = max(score for score in scores.values() if not np.isnan(score))
    tied = (candidate for candidate, score in scores.items() if score >= top - _TIE * abs(top))
    return min(tied, key=lambda candidate: (candidate.C, candidate.gamma, -candidate.epsilon))


def search(
    gammas: ParameterRange,
    epsilons: ParameterRange,
    costs: ParameterRange,
    evaluate: Callable[[list[Candidate]], list[float]],
    out_of_time: Callable[[], bool],
    announce: Callable[[list[list[Candidate]]], None],
) -> dict[Candidate, float]:
    """Score the starting grid, then the best candidate's neighbours for as long as one is better, then closer ones.

    `announce` is told of each step's batches, one for each gamma, before they are evaluated in turn.
    """
    ranges, scores = (gammas, epsilons, costs), dict[Candidate, float]()

    def score(values: Sequence[Sequence[float]], also: Sequence[Candidate] = ()) -> None:
        candidates = sorted({*itertools.starmap(Candidate, itertools.product(*values)), *also} - set(scores))
        batches = [list(group) for _, group in itertools.groupby(candidates, key=lambda candidate: candidate.gamma)]
        announce(batches)
        for batch in batches:
            if not (scores and out_of_time()):
                with suppress(Overdue):
                    scores.update(zip(batch, evaluate(batch), strict=True))

    score([each.values for each in ranges])
    if all(map(np.isnan, scores.values())):
        return scores
    for step in (_COARSE_STEP, 1):
        while any(each.unit is not None for each in ranges):
            best = best_of(scores)
            # ε interacts little with the others, so it moves alone.
            tubes = [best._replace(epsilon=epsilon) for epsilon in epsilons.near(best.epsilon, step)]
            score([gammas.near(best.gamma, step), [best.epsilon], costs.near(best.C, step)], tubes)
            if scores[best_of(scores)] <= scores[best] + _WORTH_A_STEP * abs(scores[best]):
                break
    return scores
