"""From the scores of class pairs to votes, and to a score for each class."""

import numpy as np

from widemargin.runtime.arrays import Array
from widemargin.runtime.jit import jit


def one_vs_rest_scores(scores: Array, classes: int, zero_wins: bool = True) -> Array:
    """From scores of shape (pairs, rows), each class's wins plus a confidence, of shape (rows, classes).

    The confidence is the class's summed scores, squashed into (−⅓, ⅓): it breaks ties and never overturns a win.
    `zero_wins` gives a score of exactly 0 to the pair's first class, as scikit-learn's `decision_function` does.
    """
    wins, sums = _tally(scores, classes, zero_wins)
    return (wins + sums / (3 * (np.abs(sums) + 1))).T  # type: ignore[no-any-return]


def winners(scores: Array, classes: int, break_ties: bool) -> Array:
    """Each row's class with the most wins. A tie goes to the first, or with `break_ties` to the most confident."""
    if classes == 2:
        return (scores[0] <= 0).view(np.int8)  # type: ignore[no-any-return]
    if break_ties:
        return one_vs_rest_scores(scores, classes).argmax(axis=1)  # type: ignore[no-any-return]
    return _tally(scores, classes, False)[0].argmax(axis=0)  # type: ignore[no-any-return]


def winners_by_decision(decisions: Array, break_ties: bool) -> Array:
    """The same from `one_vs_rest_scores`, or with two classes from the score that favours the second."""
    if decisions.ndim == 1:
        return (decisions >= 0).view(np.int8)
    return (decisions if break_ties else decisions.round()).argmax(axis=1)  # type: ignore[no-any-return]


def one_class_wins_all(classes: int, scores: Array, errors: Array) -> Array:
    """For each row, whether the scores that exceed their errors give a class all its pairs, which settles the vote."""
    wins = _tally(np.where(np.abs(scores) > errors, scores, np.nan), classes, False)[0]
    return wins.max(axis=0) == classes - 1  # type: ignore[no-any-return]


def _tally(scores: Array, classes: int, zero_wins: bool) -> tuple[Array, Array]:
    wins, sums = np.zeros((classes, scores.shape[1])), np.zeros((classes, scores.shape[1]))
    _count(np.ascontiguousarray(scores), zero_wins, wins, sums)
    return wins, sums


@jit
def _count(scores: Array, zero_wins: bool, wins: Array, sums: Array) -> None:
    classes, pair = len(wins), 0
    for first in range(classes):
        for second in range(first + 1, classes):
            for row in range(scores.shape[1]):
                score = scores[pair, row]
                won = 1.0 if (score > 0) | (zero_wins & (score == 0)) else 0.0
                wins[first, row] += won
                wins[second, row] += 1 - won if score == score else 0.0
                sums[first, row] += score
                sums[second, row] -= score
            pair += 1
