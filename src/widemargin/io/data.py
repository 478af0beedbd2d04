"""Read a data file of any supported format, whole or in pieces."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import IO

import numpy as np

from widemargin.io.files import PathLike, opened, text_blocks
from widemargin.io.libsvm.data import is_libsvm, join_sparse, sparse_pieces
from widemargin.io.tabular.arff import arff_pieces, is_arff
from widemargin.io.tabular.delimited import delimited_pieces
from widemargin.io.tabular.dialects import find_dialect
from widemargin.io.tabular.header import Expected, find_layout, warn_of_blank_rows
from widemargin.io.tabular.sheets import parquet_pieces, sheet_pieces
from widemargin.tables.table import AnyTable, Notation, SparseTable, Table, join_tables

SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".parq", ".pq")
_JSON_START = re.compile(r'[\s\[]*+\{\s*"[^"\n]*"\s*:|\s*\[\s*\[')


@dataclass(frozen=True)
class Dialect:
    """What the user said about how a file is written. Whatever is None is worked out from the file."""

    encoding: str | None = None
    separator: str | None = None
    quote: str | None = None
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
    layout = partial(find_layout, source=source, line=dialect.header_line, expected=expected)
    if suffix in PARQUET:
        return parquet_pieces(stream, source, notation)
    if suffix in SPREADSHEETS:
        return sheet_pieces(stream, source, dialect.sheet, layout, notation)
    rest = text_blocks(stream, source, dialect.encoding)
    first = next(rest, "\n")
    if dialect.separator is None and _JSON_START.match(first):
        raise ValueError(f"{source} holds JSON, which is not read. Save it as CSV or Parquet.")
    if is_arff(first):
        return arff_pieces(first, rest, source)
    blocks = chain([first], rest)
    if dialect.separator is None and is_libsvm(first):
        return _naming_gaps(sparse_pieces(blocks, source), source)
    return delimited_pieces(blocks, source, find_dialect(first, dialect.separator, dialect.quote), layout, notation)


def _naming_gaps(pieces: Iterator[SparseTable], source: str) -> Iterator[SparseTable]:
    """Name the blank lines and comments between LIBSVM rows."""
    gaps, last_line = [np.empty(0, dtype=np.int64)], None
    for piece in pieces:
        lines = piece.labels.lines
        gaps.append(np.setdiff1d(np.arange((last_line or lines[0]) + 1, lines[-1]), lines, assume_unique=True))
        last_line = lines[-1]
        yield piece
    warn_of_blank_rows(np.concatenate(gaps), 0, source)
