"""Read a data file of any supported format, whole or in pieces."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import IO

from widemargin.io.delimited import delimited_pieces
from widemargin.io.files import PathLike, opened, text_blocks
from widemargin.io.header import Expected
from widemargin.io.libsvm_data import is_libsvm, join_sparse, sparse_pieces
from widemargin.io.sheets import parquet_pieces, sheet_pieces
from widemargin.tables.table import AnyTable, Notation, SparseTable, Table, join_tables

_SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".parq", ".pq")


@dataclass(frozen=True)
class Dialect:
    """What the user said about how a file is written. Whatever is None is worked out from the file."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header_line: int | None = None
    sheet: str | None = None


def read_pieces(path: PathLike, dialect: Dialect, expected: Expected) -> Iterator[AnyTable]:
    """A file's rows in order, a few megabytes at a time. There is at least one."""
    with opened(path) as (stream, suffix):
        pieces = _pieces(stream, suffix, "standard input" if str(path) == "-" else str(path), dialect, expected)
        if (first := next(pieces, None)) is None:
            raise ValueError(f"{path} has no data rows.")
        yield from chain([first], pieces)


def read_table(path: PathLike, dialect: Dialect, expected: Expected) -> AnyTable:
    pieces = list(read_pieces(path, dialect, expected))
    if sparse := [piece for piece in pieces if isinstance(piece, SparseTable)]:
        return join_sparse(sparse)
    return join_tables([piece for piece in pieces if isinstance(piece, Table)])


def _pieces(stream: IO[bytes], suffix: str, source: str, dialect: Dialect, expected: Expected) -> Iterator[AnyTable]:
    notation = Notation(dialect.decimal)
    if suffix in _PARQUET:
        return parquet_pieces(stream, source, notation)
    if suffix in _SPREADSHEETS:
        return sheet_pieces(stream, source, dialect.sheet, dialect.header_line, expected, notation)
    blocks = text_blocks(stream, source, dialect.encoding)
    first = next(blocks, "\n")
    if dialect.separator is None and is_libsvm(first):
        return sparse_pieces(chain([first], blocks), source)
    return delimited_pieces(chain([first], blocks), source, dialect.separator, dialect.header_line, expected, notation)
