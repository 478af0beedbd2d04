"""From the scores of class pairs to votes, and to a score for each class."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from widemargin.runtime.arrays import Array
from widemargin.runtime.jit import jit


@dataclass(frozen=True)
class Voting:
    """Turns scores of shape (pairs, rows) into a result by row, by way of each class's wins and summed scores.

    A class's *decision* is its wins plus a confidence: its summed scores, squashed into (−⅓, ⅓), which breaks ties
    and never overturns a win.
    """

    classes: int
    result: Literal["decisions", "most wins", "best decision"]
    """Of shape (rows, classes), or the winning class. A tie in wins goes to the first."""
    zero_wins: bool
    """Whether a score of exactly 0 goes to the pair's first class, as in scikit-learn's `decision_function`."""
    by_model: bool = False
    """Whether the scores are those of several models in turn. Their results then lie along a second axis."""

    @property
    def pairs(self) -> int:
        return self.classes * (self.classes - 1) // 2

    def __call__(self, scores: Array) -> Array:
        return self.of_tally(*_tally(scores, self.classes, self.zero_wins))

    def of_tally(self, wins: Array, sums: Array) -> Array:
        """Both are shaped (models, classes, rows)."""
        decisions = wins if self.result == "most wins" else wins + sums / (3 * (np.abs(sums) + 1))
        results = decisions.transpose(2, 0, 1) if self.result == "decisions" else decisions.argmax(axis=1).T
        return results if self.by_model else results[:, 0]


def winners(classes: int, break_ties: bool) -> Callable[[Array], Array]:
    """A function of scores that gives each row's class with the most wins, or with `break_ties` the best decision."""
    if classes == 2:
        return lambda scores: (scores[0] <= 0).view(np.int8)
    return Voting(classes, "best decision" if break_ties else "most wins", zero_wins=break_ties)


def winners_by_decision(decisions: Array, break_ties: bool) -> Array:
    """The same from decisions, or with two classes from the score that favours the second."""
    if decisions.ndim == 1:
        return (decisions >= 0).view(np.int8)
    return (decisions if break_ties else decisions.round()).argmax(axis=1)  # type: ignore[no-any-return]


def one_class_wins_all(classes: int, scores: Array, errors: Array) -> Array:
    """For each row, whether the scores that exceed their errors give a class all its pairs, which settles the vote."""
    wins = _tally(np.where(np.abs(scores) > errors, scores, np.nan), classes, False)[0, 0]
    return wins.max(axis=0) == classes - 1  # type: ignore[no-any-return]


def _tally(scores: Array, classes: int, zero_wins: bool) -> Array:
    tally = np.zeros((2, 2 * len(scores) // (classes * (classes - 1)), classes, scores.shape[1]))
    _count(np.ascontiguousarray(scores), zero_wins, tally[0], tally[1])
    return tally


@jit
def _count(scores: Array, zero_wins: bool, wins: Array, sums: Array) -> None:
    (models, classes, rows), pair = wins.shape, 0
    for model in range(models):
        for first in range(classes):
            for second in range(first + 1, classes):
                for row in range(rows):
                    score = scores[pair, row]
                    won = 1.0 if (score > 0) | (zero_wins & (score == 0)) else 0.0
                    wins[model, first, row] += won
                    wins[model, second, row] += 1 - won if score == score else 0.0
                    sums[model, first, row] += score
                    sums[model, second, row] -= score
                pair += 1
