"""Column types. They are decided once, from the training table, and every later table is read by them."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from widemargin.runtime.arrays import Array, Indices, Matrix, Vector
from widemargin.runtime.sparse_columns import select_columns
from widemargin.runtime.state import Versioned
from widemargin.tables import cells
from widemargin.tables.table import AnyTable, SparseTable, Table, numbered
from widemargin.tables.typed import without_types
from widemargin.tables.units import without_units
from widemargin.tables.vocabulary import BLANK, UNSEEN, Vocabulary
from widemargin.tables.wording import count, listing


@dataclass(frozen=True)
class Choices:
    """What the user said about the columns."""

    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    categorical: Sequence[str] = ()
    missing: Sequence[str] | None = None
    match_case: bool = False


@dataclass(frozen=True)
class Column(Versioned):
    name: str
    kind: Literal["number", "date", "duration", "category", "target", "unused"]
    categories: Vocabulary | None = None
    blanks: int = 0
    """How many training rows had no value."""
    reason: str = ""
    """Why an unused column was left out."""
    unit: str = ""
    """What followed each number in training, such as "kg"."""


@dataclass
class UnseenValues:
    """What training never saw, counted over all the pieces of a file."""

    categories: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    entries: int = 0
    rows: int = 0
    blanks: Counter[str] = field(default_factory=Counter)
    """For the columns that had none in training."""
    first_blanks: dict[str, str] = field(default_factory=dict)
    sheet_errors: dict[str, str] = field(default_factory=dict)

    def add_blanks(self, name: str, table: Table, position: int, blank: Array, missing: Sequence[str] | None) -> None:
        self.blanks[name] += int(blank.sum())
        self.first_blanks.setdefault(name, table.where(int(np.argmax(blank))))
        for word in cells.read_words(table.columns[position].filter(blank), ["", *(missing or ())]).spellings:
            if word in cells.SHEET_ERRORS:
                self.sheet_errors.setdefault(name, word)

    def check(self) -> None:
        """Refuse a column that a broken formula has wiped out."""
        for name, error in self.sheet_errors.items():
            if self.blanks[name] == self.rows:
                raise ValueError(
                    f"{self.first_blanks[name]}: column {name!r} holds {error} and no value from here on, though it "
                    f"had no blanks in training. Repair it, or predict without it by giving --missing {error!r}."
                )

    def warn(self) -> None:
        for name, n_blanks in self.blanks.items():
            warnings.warn(
                f"Column {name!r} had no blanks in training, and is blank in {n_blanks:,} of "
                f"{count(self.rows, 'row')}; the first is {self.first_blanks[name]}.",
                stacklevel=2,
            )
        for name, values in self.categories.items():
            warnings.warn(
                f"Column {name!r} has {count(values.total(), 'row')} with a category that training never saw: "
                f"{listing([value for value, _ in values.most_common()], 5)}. It counts as none of the known ones.",
                stacklevel=2,
            )
        if self.entries:
            warnings.warn(f"Ignored {count(self.entries, 'value')} at indices that training never saw.", stacklevel=2)


@dataclass(frozen=True)
class Schema(Versioned):
    """Every column of the training table, in its order."""

    columns: list[Column]
    has_header: bool = True
    missing: list[str] | None = None
    decimal: str = "."
    keeps_types: bool = False
    """False in a model of format 1, which learnt from typed cells as text and so must see them that way."""

    @property
    def used(self) -> list[Column]:
        return [column for column in self.columns if column.kind not in ("target", "unused")]

    def sizes(self) -> Indices:
        """Each used column's number of categories, and 0 for numbers."""
        return np.array([len(column.categories or ()) for column in self.used], dtype=np.int64)

    def align(self, table: AnyTable) -> Table:
        """Give a table with no header the training table's names, with or without the target."""
        if isinstance(table, SparseTable):
            raise ValueError(f"{table.labels.source} is in LIBSVM's format, but the model was trained on a table.")
        if not self.keeps_types:
            table = replace(table, columns=list(map(without_types, table.columns)))
        if table.has_header:
            return table
        everything = [column.name for column in self.columns]
        features = [column.name for column in self.columns if column.kind != "target"]
        for names in everything, features:
            if len(names) == len(table.names):
                return replace(table, names=names, has_header=True)
        raise ValueError(
            f"{table.source} has no header and {count(len(table.names), 'column')}, but the model was trained on "
            f"{len(features)} besides the target."
        )

    def read(self, table: AnyTable, unseen: UnseenValues, parsed: dict[str, Vector] | None = None) -> Array:
        """One float for each used cell: its number (NaN if blank), or its place in the column's vocabulary.

        `parsed` holds columns of numbers that were read already. They are taken out of it, to free their memory.
        """
        table, used, parsed = self.align(table), self.used, parsed or {}
        found = [table.find(column.name) for column in used]
        if absent := [column.name for column, position in zip(used, found, strict=True) if position is None]:
            raise ValueError(
                f"{table.source} lacks the {'column' if len(absent) == 1 else 'columns'} {listing(absent)}, which "
                f"the model needs. {table.describe_columns()}"
            )
        positions = [position for position in found if position is not None]
        units = {
            at: column.unit
            for column, at in zip(used, positions, strict=True)
            if column.kind == "number" and column.name not in parsed
        }
        table = without_units(table, units)
        numbers = cells.read_number_columns(table, list(units), self.missing, self.decimal)
        values = np.empty((len(table), len(used)), order="F")
        unseen.rows += len(table)
        for place, (column, position) in enumerate(zip(used, positions, strict=True)):
            if column.categories is not None:
                words = cells.read_words(table.columns[position], self.missing)
                values[:, place] = codes = column.categories.encode(words)
                if new_words := [words.spellings[code] for code in words.codes[codes == UNSEEN]]:
                    unseen.categories[column.name].update(new_words)
            elif column.name in parsed:
                values[:, place] = parsed.pop(column.name)
            elif column.kind == "number":
                values[:, place] = cells.numbers_or_booleans(table, position, numbers.pop(position), self.missing)
            else:
                read = cells.read_days if column.kind == "date" else cells.read_durations
                values[:, place] = read(table, position, self.missing)
            blank = np.isnan(values[:, place]) if column.categories is None else codes == BLANK
            if not column.blanks and blank.any():
                unseen.add_blanks(column.name, table, position, blank, self.missing)
        return values


@dataclass(frozen=True)
class SparseSchema(Versioned):
    """The indices of a LIBSVM file that training saw."""

    indices: Indices

    def read(self, table: AnyTable, unseen: UnseenValues) -> Matrix:
        if isinstance(table, Table):
            raise ValueError(f"The model was trained on a file in LIBSVM's format, but {table.source} is a table.")
        rows = select_columns(table.matrix, self.indices)
        unseen.entries += int(np.count_nonzero(table.matrix.data)) - rows.nnz
        return rows


def plain_schema(n_features: int, names: Sequence[str] | None) -> Schema:
    """The columns of an estimator that was fitted in Python."""
    columns = [Column(name, "number") for name in (numbered(n_features) if names is None else names)]
    return Schema(columns, has_header=names is not None, keeps_types=True)
