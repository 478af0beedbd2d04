"""CSV and its relatives, in pieces, with every cell as text."""

import csv
import re
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin.io.tabular.dialects import QUOTED, CsvDialect, look_like_rows
from widemargin.io.tabular.header import FindLayout, Layout, warn_of_blank_rows
from widemargin.runtime.arrays import Indices
from widemargin.tables.table import Notation, Table
from widemargin.tables.typed import TEXT, Cells
from widemargin.tables.wording import count

_LARGEST_CELL = 2**24
_NO_QUOTES = "Correct the line, or give --quote none if the file's quotes are ordinary characters."


def delimited_pieces(
    blocks: Iterator[str], source: str, dialect: CsvDialect, find_layout: FindLayout, notation: Notation
) -> Iterator[Table]:
    layout = None
    blank_lines = []
    for rows, lines, blank in _records(blocks, source, dialect):
        blank_lines.append(blank)
        if not len(lines):
            continue
        layout = layout or find_layout(([cell.strip() for cell in row.as_py()] for row in rows), lines)
        start = int(np.searchsorted(lines, layout.first_line))
        if start < len(lines):
            columns = _columns(rows[start:], lines[start:], layout, source, dialect.separator)
            yield Table(layout.names, columns, lines[start:], source, "line", layout.header_line > 0, notation)
    if layout is not None:
        warn_of_blank_rows(np.concatenate(blank_lines), layout.header_line, source)


def _records(blocks: Iterator[str], source: str, dialect: CsvDialect) -> Iterator[tuple[Cells, Indices, Indices]]:
    """Rows that are not blank, as lists of cells; the line on which each starts; and the blank ones' lines."""
    first_line = 1
    for block in blocks:
        if (dialect.quote and dialect.quote in block) or (dialect.has_backslash_escapes and "\\" in block):
            rows, starts, n_lines = _split_quoted(block, blocks, first_line, source, dialect)
        else:
            lines = pc.split_pattern(pa.array([block[:-1]], TEXT), "\n").flatten()
            if dialect.separator == " ":
                rows = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
            else:
                rows = pc.split_pattern(lines, dialect.separator)
            starts, n_lines = np.arange(len(rows)), len(rows)
        joined = pc.binary_join(rows, pa.scalar("", TEXT))
        filled = pc.binary_length(pc.utf8_trim_whitespace(joined)).to_numpy() > 0
        yield rows if filled.all() else rows.filter(filled), first_line + starts[filled], first_line + starts[~filled]
        first_line += n_lines


def _split_quoted(
    block: str, more: Iterator[str], first_line: int, source: str, dialect: CsvDialect
) -> tuple[Cells, Indices, int]:
    """The rows of a block. A quoted line break at its end draws in the next block too."""
    lines = _lines(block, dialect)

    def later_lines() -> Iterator[str]:
        for later_block in more:
            lines.extend(added := _lines(later_block, dialect))
            yield from added
        raise csv.Error

    csv.field_size_limit(max(csv.field_size_limit(), _LARGEST_CELL))
    reader = csv.reader(
        chain(lines.copy(), later_lines()),
        delimiter=dialect.separator,
        quotechar=dialect.quote or None,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        escapechar="\\" if dialect.has_backslash_escapes else None,
        skipinitialspace=True,
    )
    cells: list[str] = []
    offsets, starts = [0], []
    while (start := reader.line_num) < len(lines):
        starts.append(start)
        try:
            cells += (row := next(reader))
        except csv.Error:  # The file ends inside a cell, or the cell is past the size limit.
            raise ValueError(
                f"{source}, line {first_line + start}: a quote opens here and never closes. {_NO_QUOTES}"
            ) from None
        if (stop := reader.line_num) > start + 1 and _swallows_rows(lines[start:stop], len(row), dialect):
            raise ValueError(
                f"{source}, line {first_line + start}: a quote opens here and takes in the lines up to "
                f"{first_line + stop - 1}. {_NO_QUOTES} If they are one cell, give --quote {dialect.quote!r}."
            )
        offsets.append(len(cells))
    return pa.LargeListArray.from_arrays(offsets, pa.array(cells, TEXT)), np.array(starts), reader.line_num


def _lines(block: str, dialect: CsvDialect) -> list[str]:
    if dialect.has_backslash_escapes:  # One that escapes nothing, as in \N, is doubled so that it stays.
        block = re.sub(rf"\\\\|\\(?![\"'{re.escape(dialect.separator)}])", r"\\\\", block)
    if dialect.separator != " ":
        return [line + "\n" for line in block[:-1].split("\n")]
    if "\t" in block:
        block = re.sub(rf"({QUOTED.pattern})|\t", lambda match: match[1] or " ", block)
    return [line.strip() + "\n" for line in block[:-1].split("\n")]


def _swallows_rows(lines: list[str], width: int, dialect: CsvDialect) -> bool:
    """Whether a row of several lines comes from a stray quote: each line is a row, or a quote closes in mid-cell."""
    if dialect.quote_is_given:
        return False
    quote, separator = re.escape(dialect.quote), re.escape(dialect.separator)
    last_line = re.sub(r"\\.", "", lines[-1]) if dialect.has_backslash_escapes else lines[-1]
    closes_cell = re.match(rf"([^{quote}]|{quote}{quote})*+{quote} *({separator}|$)", last_line)
    return not closes_cell or look_like_rows(lines, dialect.separator, width)


def _columns(rows: Cells, lines: Indices, layout: Layout, source: str, separator: str) -> list[Cells]:
    width = len(layout.names)
    lengths = pc.list_value_length(rows).to_numpy()
    wrong = lengths < width
    if lengths.max() > width:  # Spreadsheets add empty cells at the end of a row.
        extra = pc.binary_join(pc.list_slice(rows, width), pa.scalar("", TEXT))
        wrong |= pc.binary_length(pc.utf8_trim_whitespace(extra)).to_numpy() > 0
    if wrong.any():
        row = int(np.argmax(wrong))
        start = separator.join(rows[row].as_py())[:40]
        raise ValueError(
            f"{source}, line {lines[row]} ({start!r}) has {count(lengths[row], 'cell')}, but the table has "
            f"{count(width, 'column')}. Correct or remove the line; a cell that holds {separator!r} needs quotes. "
            "If the file was misread, use --separator, --quote or --header-line."
        )
    by_column = (np.arange(width)[:, None] + (np.cumsum(lengths) - lengths)).ravel()
    cells = rows.flatten().take(by_column)
    return [cells[column * len(rows) : (column + 1) * len(rows)] for column in range(width)]
