"""Data-parallel reduction: a solver asks every part of the rows the same question, and adds up the answers.

A part owns everything that has a number for each row. The solver owns w and the Hessian, so no answer grows with
the rows. A local fit has one part, which is called directly, and a cluster has one for each block of a shard.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from widemargin.runtime.arrays import Array

Part_co = TypeVar("Part_co", covariant=True)
Answer = TypeVar("Answer")


class Parts(Protocol[Part_co]):
    """Each method is given a function whose first argument is a part, and that function's other arguments."""

    @property
    def local(self) -> Part_co | None:
        """The only part, if it is in this process. None on a cluster, where each `sum` is a round of messages."""

    def sum(self, method: Callable[..., Answer], *given: Any) -> Answer:
        """The `total` of the parts' answers."""

    def later(self, method: Callable[..., None], *given: Any) -> None:
        """A call with no answer. It is made before the next `sum`, and travels with it."""

    def prefetch(self, method: Callable[..., Answer], *given: Any) -> Callable[[], Answer]:
        """A sum that may be wanted straight after the next one. Call the result then to get it.

        A cluster computes it in the same round, to save another. A local part computes it only if it is wanted.
        """


class OnePart(Generic[Part_co]):
    """The `Parts` of a local fit."""

    def __init__(self, part: Part_co) -> None:
        self.local = part

    def sum(self, method: Callable[..., Answer], *given: Any) -> Answer:
        return method(self.local, *given)

    def later(self, method: Callable[..., None], *given: Any) -> None:
        method(self.local, *given)

    def prefetch(self, method: Callable[..., Answer], *given: Any) -> Callable[[], Answer]:
        return partial(method, self.local, *given)


def total(answers: Iterable[Any]) -> Any:
    """Add up things that have `+`, or plain tuples of them item by item. None is the answer of no rows."""
    given = [answer for answer in answers if answer is not None]
    if not given:
        return None
    if type(given[0]) is tuple:
        return tuple(total(items) for items in zip(*given, strict=True))
    return sum(given[1:], given[0])


@dataclass(slots=True)
class Range:
    """The least and the greatest of some numbers. The total of two ranges covers both."""

    least: float
    greatest: float

    def __add__(self, other: "Range") -> "Range":
        return Range(min(self.least, other.least), max(self.greatest, other.greatest))


@dataclass(slots=True)
class LowerTriangle:
    """A symmetric matrix of which only the lower triangle is meaningful, and only that is pickled."""

    matrix: Array

    def __add__(self, other: "LowerTriangle") -> "LowerTriangle":
        return LowerTriangle(self.matrix + other.matrix)

    def __reduce__(self) -> tuple[Any, ...]:
        order = len(self.matrix)
        return _unpacked, (self.matrix[np.tri(order, dtype=bool)], order)


def _unpacked(values: Array, order: int) -> LowerTriangle:
    matrix = np.zeros((order, order))
    matrix[np.tri(order, dtype=bool)] = values
    return LowerTriangle(matrix)
