"""Errors that name a pair of classes, for callers that know those classes by other labels."""

from collections.abc import Sequence
from typing import Any


def name_problem(classes: Sequence[Any]) -> str:
    return "classes {!r} and {!r}".format(*classes) if classes else "the data"


class PairError(ValueError):
    """Two classes have no model. `text` holds "{pair}" where it names them."""

    def __init__(self, text: str, classes: Sequence[Any]) -> None:
        super().__init__(text.replace("{pair}", name_problem(classes)))
        self.text, self.classes = text, classes

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.text, self.classes)
