"""Column types. They are decided once, from the training table, and every later table is read by them."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from scipy import sparse

from widemargin.estimators.state import Versioned
from widemargin.runtime.arrays import Array, Indices, Matrix, Vector
from widemargin.tables import cells
from widemargin.tables.cells import Numbers, Words
from widemargin.tables.table import AnyTable, SparseTable, Table, count, listing, numbered
from widemargin.tables.vocabulary import UNSEEN, Vocabulary

MOST_CATEGORIES = 50_000
# Up to this many distinct values are categories however few the rows, and a column of codes such as 0, 1, 2, "3+".
_FEW_VALUES = 10
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key)$|^(index|unnamed: 0|row ?names?)$)|[a-z]I[dD]$")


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
    kind: Literal["number", "date", "category", "target", "unused"]
    categories: Vocabulary | None = None
    blanks: int = 0
    """How many training rows had no value."""
    reason: str = ""
    """Why an unused column was left out."""


@dataclass
class Novelties:
    """What training never saw, counted over all the pieces of a file."""

    categories: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    entries: int = 0

    def warn(self) -> None:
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

    def read(self, table: AnyTable, novelties: Novelties) -> Array:
        """One float for each used cell: its number (NaN if blank), or its place in the column's vocabulary."""
        table, used = self.align(table), self.used
        found = [table.find(column.name) for column in used]
        if absent := [column.name for column, position in zip(used, found, strict=True) if position is None]:
            raise ValueError(
                f"{table.source} lacks the {'column' if len(absent) == 1 else 'columns'} {listing(absent)}, which "
                f"the model needs. {table.describe_columns()}"
            )
        positions = [position for position in found if position is not None]
        numeric = [position for column, position in zip(used, positions, strict=True) if column.kind == "number"]
        numbers = cells.read_number_columns(table, numeric, self.missing, self.decimal)
        values = np.empty((len(table), len(used)), order="F")
        for place, (column, position) in enumerate(zip(used, positions, strict=True)):
            if column.categories is not None:
                words = cells.read_words(table.columns[position], self.missing)
                values[:, place] = codes = column.categories.encode(words)
                if unseen := [words.spellings[code] for code in words.codes[codes == UNSEEN]]:
                    novelties.categories[column.name].update(unseen)
            elif column.kind == "date":
                values[:, place] = cells.read_days(table, position, self.missing)
            else:
                values[:, place] = cells.finite_values(table, position, numbers.pop(position))
        return values


@dataclass(frozen=True)
class SparseSchema(Versioned):
    """The indices of a LIBSVM file that training saw."""

    indices: Indices

    def read(self, table: AnyTable, novelties: Novelties) -> Matrix:
        if isinstance(table, Table):
            raise ValueError(f"The model was trained on a file in LIBSVM's format, but {table.source} is a table.")
        rows = select_columns(table.matrix, self.indices)
        novelties.entries += int(np.count_nonzero(table.matrix.data)) - rows.nnz
        return rows


def stored_columns(matrix: Matrix) -> Indices:
    """The columns of a CSR array that hold anything, in time that does not grow with its width."""
    held = matrix.indices[matrix.data != 0]
    columns = np.flatnonzero(np.bincount(held)) if matrix.shape[1] <= len(held) else np.unique(held)
    return np.asarray(columns, dtype=np.int64)


def select_columns(matrix: Matrix, columns: Indices) -> Matrix:
    """These ascending columns of a CSR array. Those past its width are empty."""
    places = np.searchsorted(columns, matrix.indices)
    kept = (np.append(columns, -1)[places] == matrix.indices) & (matrix.data != 0)
    starts = np.append(0, np.cumsum(kept))[matrix.indptr]
    return sparse.csr_array((matrix.data[kept], places[kept], starts), shape=(matrix.shape[0], len(columns)))


def infer_schema(table: Table, target: int | None, choices: Choices) -> Schema:
    """Decide each column's type without looking at the target."""
    drop, keep, categorical = (_positions(table, names) for names in (choices.drop, choices.keep, choices.categorical))
    if target in drop | keep | categorical:
        raise ValueError(f"{table.names[target]!r} is the target, so it cannot be dropped, kept or retyped.")
    numeric = [position for position in range(len(table.names)) if position not in drop | categorical]
    numbers = cells.read_number_columns(table, numeric, choices.missing)
    columns = []
    for position, name in enumerate(table.names):
        if position == target:
            columns.append(Column(name, "target"))
        elif position in drop:
            columns.append(Column(name, "unused", reason="dropped"))
        else:
            insisted = position in keep or position in categorical
            columns.append(_infer_column(table, position, numbers.pop(position, None), insisted, choices))
    missing = None if choices.missing is None else list(choices.missing)
    schema = Schema(columns, table.has_header, missing, table.notation.given or table.notation.shown or ".")
    if not schema.used:
        reasons = "; ".join(f"{column.name!r}: {column.reason or 'the target'}" for column in columns[:12])
        raise ValueError(f"{table.source} has no column to learn from ({reasons}). --keep uses one that was left out.")
    return schema


def _positions(table: Table, names: Sequence[str]) -> set[int]:
    """An option holds one name, or several between commas."""
    parts = (part for name in names for part in ([name] if table.find(name) is not None else name.split(",")))
    return {table.position(part) for part in parts}


def holds_numbers(table: Table, position: int, numbers: Numbers) -> bool:
    """Whether a column is numeric, perhaps with a few faulty cells, and not words or codes of which some are digits."""
    if not numbers.unread.any():
        return True
    n_numbers = len(np.unique(numbers.values[~np.isnan(numbers.values)]))
    n_others = len(table.columns[position].filter(numbers.unread).unique())
    rare_fault = numbers.unread.sum() <= 0.01 * len(table) and n_numbers > 2
    return bool(rare_fault or (n_numbers > _FEW_VALUES and n_others <= max(3, n_numbers // 10)))


def _infer_column(table: Table, position: int, numbers: Numbers | None, insisted: bool, choices: Choices) -> Column:
    name = table.names[position]
    if numbers is not None and holds_numbers(table, position, numbers):
        remedy = "; --categorical reads the column as categories, and --drop leaves it out"
        values = cells.finite_values(table, position, numbers, remedy)
        reason = "" if insisted else _reason_against_numbers(table, position, values)
        return Column(name, "unused" if reason else "number", blanks=int(np.isnan(values).sum()), reason=reason)
    words = cells.read_words(table.columns[position], choices.missing)
    blanks = int(np.sum(words.codes < 0))
    if not words.spellings:
        return Column(name, "unused", reason="blank")
    if numbers is not None and cells.looks_like_dates(words.spellings):
        return Column(name, "date", blanks=blanks) if insisted else Column(name, "unused", reason="dates")
    if not insisted and (reason := _reason_against_words(words)):
        return Column(name, "unused", reason=reason)
    if len(words.spellings) > MOST_CATEGORIES:
        raise ValueError(
            f"{table.source}, column {name!r} has {len(words.spellings):,} categories, and the limit is "
            f"{MOST_CATEGORIES:,}. Leave it out with --drop."
        )
    return Column(name, "category", Vocabulary.of(words, name, choices.match_case), blanks)


def _reason_against_numbers(table: Table, position: int, values: Vector) -> str:
    filled = values[~np.isnan(values)]
    if not len(filled):
        return "blank"
    if len(filled) == len(values) and filled.min() == filled.max():
        return "one value"
    if len(filled) <= _FEW_VALUES or np.any(filled != np.rint(filled)):
        return ""
    if _IDENTIFIER_NAME.search(table.names[position]) and len(np.unique(filled)) > len(filled) / 2:
        return "identifier"
    # Every whole number of a range once, unless they may be years or are all that there is to learn from.
    counts_rows = np.all(np.diff(np.sort(values)) == 1) and not 1700 < filled.min() < filled.max() < 2200
    return "row number" if counts_rows and len(table.names) > 2 else ""


def _reason_against_words(words: Words) -> str:
    n_values, n_filled = len(words.spellings), int(np.sum(words.codes >= 0))
    if n_values == 1 and n_filled == len(words.codes):
        return "one value"
    if n_values <= max(_FEW_VALUES, n_filled / 2):
        return ""
    return "free text" if np.mean([" " in word for word in words.spellings[:1000]]) > 0.5 else "identifier"


def plain_schema(n_features: int, names: Sequence[str] | None) -> Schema:
    """The columns of an estimator that was fitted in Python."""
    columns = [Column(name, "number") for name in (numbered(n_features) if names is None else names)]
    return Schema(columns, has_header=names is not None)
