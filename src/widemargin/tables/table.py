"""Rows as they were read, before any column has a type."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from widemargin.runtime.arrays import Indices, Matrix
from widemargin.tables.names import name_key
from widemargin.tables.typed import Cells, spelled
from widemargin.tables.wording import listing

MOST_COLUMNS = 100_000


@dataclass
class Notation:
    """How one file writes its numbers. The pieces of a file share it, so what one shows holds for the rest."""

    given: str | None = None
    shown: str | None = None


@dataclass(frozen=True)
class Table:
    """Named columns, with each row's place in its source for error messages."""

    names: Sequence[str]
    columns: Sequence[Cells]
    lines: Indices
    source: str
    unit: str = "line"
    has_header: bool = True
    notation: Notation = field(default_factory=Notation)
    has_types: bool = False
    """Whether text here was stored as text. In a CSV file it may stand for anything."""
    nominal: frozenset[str] = frozenset()
    """The columns that the file declares to be categories."""

    def __post_init__(self) -> None:
        check_width(len(self.names), self.source)
        if len(self._exact) < len(self.names):
            twice = next(name for position, name in enumerate(self.names) if self._exact[name] != position)
            raise ValueError(f"{self.source}: two columns are named {twice!r}. Rename one of them.")

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, row: int, column: int | None = None) -> str:
        place = f"{self.source}, {self.unit} {self.lines[row]}"
        return place if column is None else f"{place}, column {self.names[column]!r}"

    def cell(self, row: int, column: int) -> str:
        """For a message."""
        return (spelled(self.columns[column][row : row + 1])[0].as_py() or "").strip()

    def find(self, name: str) -> int | None:
        """The position of the column with this name, however it is spelled."""
        return self._exact.get(name, self._loose.get(name_key(name)))

    def position(self, name: str) -> int:
        """The column that a user means by a name, or by a number counted from 1."""
        if (found := self.find(name)) is not None:
            return found
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return int(name) - 1
        raise ValueError(f"{self.source} has no column {name!r}. {self.describe_columns()}")

    def describe_columns(self) -> str:
        if not self.has_header:
            return (
                f"It seems to have no header, so its columns are numbered 1 to {len(self.names)} "
                "(--header-line says where the names are)."
            )
        return f"Its columns are {listing(self.names, 30)} (if not, see --header-line and --separator)."

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @cached_property
    def _loose(self) -> dict[str, int | None]:
        positions: dict[str, int | None] = {}
        for position, key in enumerate(map(name_key, self.names)):
            positions[key] = None if key in positions else position
        return positions


@dataclass(frozen=True)
class SparseTable:
    """Rows in LIBSVM's format. Column j of `matrix` holds index j as written, so no numbering is guessed."""

    matrix: Matrix
    labels: Table

    def __len__(self) -> int:
        return len(self.labels)


AnyTable: TypeAlias = Table | SparseTable


def labelled_part(table: AnyTable) -> Table:
    """The part that holds the target, the source's name and the line numbers."""
    return table.labels if isinstance(table, SparseTable) else table


def join_tables(pieces: Sequence[Table]) -> Table:
    columns = [pa.concat_arrays(parts) for parts in zip(*(piece.columns for piece in pieces), strict=True)]
    return replace(pieces[0], columns=columns, lines=np.concatenate([piece.lines for piece in pieces]))


def check_width(n_columns: int, source: str) -> None:
    if n_columns > MOST_COLUMNS:
        raise ValueError(
            f"{source} has {n_columns:,} columns, and a table may have {MOST_COLUMNS:,}. "
            "LIBSVM's sparse format has no such limit."
        )


def numbered(n_columns: int) -> list[str]:
    """The names of columns that have none."""
    return [f"column {position + 1}" for position in range(n_columns)]
