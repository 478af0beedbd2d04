"""The column to predict: which task it sets, and its labels in their own spelling."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from widemargin.runtime.arrays import Array, Vector
from widemargin.runtime.state import Versioned
from widemargin.tables import cells
from widemargin.tables.cells import Words
from widemargin.tables.inference import holds_numbers, repeats_like_categories
from widemargin.tables.schema import Choices
from widemargin.tables.table import Table
from widemargin.tables.typed import DURATIONS, CellType, cell_type, from_spellings, typed_and_text
from widemargin.tables.units import find_unit, without_units
from widemargin.tables.vocabulary import BLANK, Vocabulary, number_key, value_key
from widemargin.tables.wording import count
from widemargin.training.errors import PairError

Task = Literal["classification", "regression", "one-class"]

MOST_CLASSES = 1000
# Whole numbers are classes up to this many values. Beyond it, they need evidence.
_FEW_CLASSES = 20
# These usually stand for a blank, and can also be a class: North America, a null hypothesis, "not applicable".
_BLANK_OR_CLASS = ("NA", "N/A", "n/a", "NULL", "null")
_ABBREVIATION = re.compile(r"(?!YES$|NO$|TRUE$|FALSE$)[A-Z]{2,5}")
_NUMPY_NUMBER = re.compile(r"-?\d\.\d+e[+-]\d\d+")


@dataclass(frozen=True)
class Target(Versioned):
    name: str | None
    task: Task
    classes: Vocabulary = field(default_factory=lambda: Vocabulary([]))
    cell_type: Literal[CellType, ""] = ""
    """The type that the training table gave the labels, if it had types. A "duration" amount is in seconds."""
    unit: str = ""
    """What followed each amount in training, such as "kg"."""

    @property
    def labels(self) -> Array:
        """The classes in their own type. From a text file, they are numbers only if that loses no spelling."""
        spellings = self.classes.values
        if self.cell_type:
            return from_spellings(spellings, self.cell_type)
        if not all(map(_survives_as_number, spellings)):
            return from_spellings(spellings, "text")
        are_whole = all(word.lstrip("+-").isdecimal() for word in spellings)
        return from_spellings(spellings, "integer" if are_whole else "float")

    def read(self, table: Table, position: int, missing: Sequence[str] | None, decimal: str = ".") -> Vector:
        """Each row's number, or its place among the classes (negative if it has none). NaN for a blank."""
        if self.task == "regression" and self.cell_type == "duration":
            return cells.read_durations(table, position, missing)
        if self.task == "regression":
            bare = without_units(table, {position: self.unit})
            numbers = cells.read_number_columns(bare, [position], missing, decimal)[position]
            may_be_classes = numbers.unread.any() and repeats_like_categories(numbers)
            remedy = "; --task classification reads it as a class" if may_be_classes else ""
            return cells.numbers_or_booleans(table, position, numbers, missing, remedy)
        codes = self.classes.encode(cells.read_words(table.columns[position], missing))
        return np.where(codes == BLANK, np.nan, codes)


def _survives_as_number(label: str) -> bool:
    """`+1` and `1.0` do, and so does NumPy's `1.000e+00`. `007` and `3.10` do not."""
    if not cells.is_plain_number(label) or abs(float(label)) >= 2**63:
        return False
    return value_key(label) in (number_key(label), repr(float(label))) or _NUMPY_NUMBER.fullmatch(label) is not None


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
    """Without `task`, many whole numbers are taken for amounts. `gather` then looks at their rows too."""
    name, column = table.names[position], table.columns[position]
    if task != "classification" and cell_type(column) in DURATIONS:
        return Target(name, "regression", cell_type="duration")
    unit = find_unit(table, position)
    if task == "regression" or (task is None and _holds_amounts(table, position, unit, choices)):
        return Target(name, "regression", unit=unit)
    words = cells.read_words(column, choices.missing)
    n_rows, n_values = int(np.sum(words.codes >= 0)), len(words.spellings)
    if n_values > MOST_CLASSES or n_values > max(_FEW_CLASSES, n_rows / 2):
        limit = f"the limit is {MOST_CLASSES:,} classes" if n_values > MOST_CLASSES else "most would hold one row"
        are_numbers = unit or np.mean(list(map(cells.looks_numeric, words.spellings))) > 0.5
        raise ValueError(
            f"{table.source}, column {name!r} has {n_values:,} different values in {n_rows:,} rows: as classes, "
            f"{limit}. Check --target{', or use --task regression if they are amounts' if are_numbers else ''}."
        )
    _check_blanks_are_no_class(table, position, words, choices.missing or ())
    classes = Vocabulary.of(words, name, choices.match_case)
    return Target(name, "classification", classes, _label_type(table, position, words))


def _holds_amounts(table: Table, position: int, unit: str, choices: Choices) -> bool:
    bare = without_units(table, {position: unit})
    numbers = cells.read_number_columns(bare, [position], choices.missing)[position]
    if table.names[position] in table.nominal or not holds_numbers(bare, position, numbers):
        return False
    values = numbers.values[~np.isnan(numbers.values)]
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= 2:
        return False
    if not may_be_class_numbers(values):
        return True
    is_numbering = distinct[0] in (0, 1) and distinct[-1] - distinct[0] == len(distinct) - 1
    is_evenly_filled = counts.min() >= max(5, counts.max() / 5)
    return not (len(distinct) <= _FEW_CLASSES or (is_numbering and is_evenly_filled))


def may_be_class_numbers(values: Vector) -> bool:
    """Whole numbers that repeat."""
    distinct = np.unique(values)
    return bool(np.all(distinct == np.rint(distinct)) and len(distinct) <= min(len(values) / 2, MOST_CLASSES))


def _label_type(table: Table, position: int, words: Words) -> Literal[CellType, ""]:
    """The type that all the labels have, if they have one."""
    column = table.columns[position]
    typed, _ = typed_and_text(column)
    is_mixed = typed is not None and typed.filter(words.codes >= 0).null_count > 0
    return cell_type(column) if table.has_types and not is_mixed else ""


def _check_blanks_are_no_class(table: Table, position: int, words: Words, missing: Sequence[str]) -> None:
    """Among words, a blank such as NA may be a class if it is as common as one."""
    counts, blank = words.counts(), words.codes < 0
    holds_words = cell_type(table.columns[position]) == "text" and not all(map(cells.looks_numeric, words.spellings))
    if not (holds_words and blank.any()):
        return
    blanks = cells.read_words(table.columns[position].filter(blank), ["", *missing])
    among_abbreviations = all(map(_ABBREVIATION.fullmatch, words.spellings))
    for code, (word, n_rows) in enumerate(zip(blanks.spellings, blanks.counts(), strict=True)):
        is_common = n_rows >= max(5, len(table) / 10) or (among_abbreviations and n_rows >= counts.min() / 2)
        if word in _BLANK_OR_CLASS and is_common:
            row = int(np.flatnonzero(blank)[np.argmax(blanks.codes == code)])
            raise ValueError(
                f"{table.where(row, position)}: {word!r} is the target of {count(n_rows, 'row')}. If it is a class, "
                f'give --missing "". If it stands for a blank, give --missing {word}, and those rows are left out.'
            )
