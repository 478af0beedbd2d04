"""The column to predict: which task it sets, and its labels in their own spelling."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from widemargin.estimators.state import Versioned
from widemargin.runtime.arrays import Vector
from widemargin.tables import cells
from widemargin.tables.schema import Choices, holds_numbers
from widemargin.tables.table import Table
from widemargin.tables.vocabulary import BLANK, Vocabulary
from widemargin.training.errors import PairError

Task = Literal["classification", "regression", "one-class"]

MOST_CLASSES = 1000
# Whole numbers are classes up to this many values. Beyond it, only if they are numbered and filled like classes.
_FEW_CLASSES = 20


@dataclass(frozen=True)
class Target(Versioned):
    name: str | None
    task: Task
    classes: Vocabulary = field(default_factory=lambda: Vocabulary([]))

    def read(self, table: Table, position: int, missing: Sequence[str] | None, decimal: str = ".") -> Vector:
        """Each row's number, or its place among the classes (negative if it has none). NaN for a blank."""
        if self.task == "regression":
            numbers = cells.read_number_columns(table, [position], missing, decimal)[position]
            return cells.finite_values(table, position, numbers, "; --task classification reads it as a class")
        codes = self.classes.encode(cells.read_words(table.columns[position], missing))
        return np.where(codes == BLANK, np.nan, codes)


@contextmanager
def naming_classes(labels: Sequence[object]) -> Iterator[None]:
    """An estimator knows each class by its place among these labels. Make its errors use the labels."""
    try:
        yield
    except PairError as error:
        raise PairError(error.text, [labels[int(place)] for place in error.classes]) from error


def task_of(estimator: Any) -> Task:
    kind = estimator.__sklearn_tags__().estimator_type
    return "classification" if kind == "classifier" else "regression" if kind == "regressor" else "one-class"


def infer_target(table: Table, position: int, task: Task | None, choices: Choices) -> Target:
    name = table.names[position]
    if task is None:
        numbers = cells.read_number_columns(table, [position], choices.missing)[position]
        is_amount = holds_numbers(table, position, numbers) and not _are_class_numbers(numbers.values)
        task = "regression" if is_amount else "classification"
    if task != "classification":
        return Target(name, task)
    words = cells.read_words(table.columns[position], choices.missing)
    n_rows, n_values = int(np.sum(words.codes >= 0)), len(words.spellings)
    if n_values > MOST_CLASSES or n_values > max(_FEW_CLASSES, n_rows / 2):
        limit = f"the limit is {MOST_CLASSES:,} classes" if n_values > MOST_CLASSES else "most would hold one row"
        raise ValueError(
            f"{table.source}, column {name!r} has {n_values:,} different values in {n_rows:,} rows: as classes, "
            f"{limit}. Check --target, or use --task regression if they are amounts."
        )
    return Target(name, task, Vocabulary.of(words, name, choices.match_case))


def _are_class_numbers(values: Vector) -> bool:
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) <= 2:
        return True
    if np.any(distinct != np.rint(distinct)) or len(distinct) > counts.sum() / 2:
        return False
    numbered = distinct[0] in (0, 1) and distinct[-1] - distinct[0] == len(distinct) - 1
    evenly_filled = counts.min() >= max(5, counts.max() / 5)
    return bool(len(distinct) <= _FEW_CLASSES or (numbered and evenly_filled and len(distinct) <= MOST_CLASSES))
