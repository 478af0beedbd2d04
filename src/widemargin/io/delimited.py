"""CSV and its relatives, in pieces, with every cell as text."""

import csv
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin.io.header import SAMPLED, Expected, Layout, find_layout, warn_of_gaps
from widemargin.runtime.arrays import Indices
from widemargin.tables.cells import looks_numeric
from widemargin.tables.table import Cells, Notation, Table, count

_ROWS = pa.large_list(pa.large_string())
_SNIFFED_LINES, _SNIFFED_CHARACTERS = 60, 20_000
_LARGEST_CELL = 2**24


def delimited_pieces(
    blocks: Iterator[str],
    source: str,
    separator: str | None,
    header_line: int | None,
    expected: Expected,
    notation: Notation,
) -> Iterator[Table]:
    first = next(blocks)
    separator = separator or _find_separator(first)
    layout = None
    for rows, lines, blank_lines in _records(chain([first], blocks), source, separator):
        if layout is None:
            sample = [[cell.strip() for cell in row] for row in rows[: SAMPLED + (header_line or 0)].to_pylist()]
            layout = find_layout(sample, lines[: len(sample)].tolist(), source, header_line, expected)
        start = int(np.searchsorted(lines, layout.first_line))
        if start < len(lines):
            warn_of_gaps(blank_lines, lines[start:], source)
            columns = _columns(rows[start:], lines[start:], layout, source, separator)
            yield Table(layout.names, columns, lines[start:], source, "line", layout.has_header, notation)


def _find_separator(text: str) -> str:
    from clevercsv import Detector

    if text.startswith("sep=") and text[5:6] == "\n":  # Excel's own declaration.
        return text[4]
    lines = [line for line in text[:_SNIFFED_CHARACTERS].replace("\0", "").split("\n") if line.strip()]
    lines = lines[: min(_SNIFFED_LINES, max(len(lines) - (len(text) > _SNIFFED_CHARACTERS), 1))]
    dialect = Detector().detect("\n".join(lines), delimiters=[",", ";", "\t", "|"])
    if dialect is not None and dialect.delimiter:
        return str(dialect.delimiter)
    words = lines[-1].split() if lines else []
    return " " if len(words) > 1 and any(map(looks_numeric, words)) and "," not in lines[0] else ","


def _records(blocks: Iterator[str], source: str, separator: str) -> Iterator[tuple[Cells, Indices, Indices]]:
    """Rows that are not blank, as lists of cells; the line on which each starts; and the blank ones' lines."""
    first_line = 1
    for block in blocks:
        if '"' in block:
            rows, starts, n_lines = _split_quoted(block, blocks, first_line, source, separator)
        else:
            lines = pc.split_pattern(pa.array([block[:-1]], pa.large_string()), "\n").flatten()
            if separator == " ":
                rows = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
            else:
                rows = pc.split_pattern(lines, separator)
            starts, n_lines = np.arange(len(rows)), len(rows)
        joined = pc.binary_join(rows, pa.scalar("", pa.large_string()))
        filled = pc.binary_length(pc.utf8_trim_whitespace(joined)).to_numpy() > 0
        if filled.any():
            yield (
                rows if filled.all() else rows.filter(filled),
                first_line + starts[filled],
                first_line + starts[~filled],
            )
        first_line += n_lines


def _split_quoted(
    block: str, more: Iterator[str], first_line: int, source: str, separator: str
) -> tuple[Cells, Indices, int]:
    """The rows of a block. A quoted line break at its end draws in the next block too."""
    waiting = deque(block[:-1].split("\n"))
    unclosed = False

    def lines() -> Iterator[str]:
        nonlocal unclosed
        while waiting:
            line = waiting.popleft()
            yield (line.strip() if separator == " " else line) + "\n"
            if not waiting:
                waiting.extend(line for extra in islice(more, 1) for line in extra[:-1].split("\n"))
        unclosed = True

    csv.field_size_limit(max(csv.field_size_limit(), _LARGEST_CELL))
    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True)
    rows, starts = [], []
    while waiting:
        starts.append(reader.line_num)
        try:
            rows.append(next(reader))
        except csv.Error:  # A cell past the size limit.
            unclosed = True
        if unclosed:
            raise ValueError(f"{source}, line {first_line + starts[-1]}: a quote opens here and never closes.")
    return pa.array(rows, _ROWS), np.array(starts), reader.line_num


def _columns(rows: Cells, lines: Indices, layout: Layout, source: str, separator: str) -> list[Cells]:
    width = len(layout.names)
    lengths = pc.list_value_length(rows).to_numpy()
    wrong = lengths < width
    if lengths.max() > width:  # Spreadsheets add empty cells at the end of a row.
        extra = pc.binary_join(pc.list_slice(rows, width), pa.scalar("", pa.large_string()))
        wrong |= pc.binary_length(pc.utf8_trim_whitespace(extra)).to_numpy() > 0
    if wrong.any():
        row = int(np.argmax(wrong))
        start = separator.join(rows[row].as_py())[:40]
        raise ValueError(
            f"{source}, line {lines[row]} ({start!r}) has {count(lengths[row], 'cell')}, but the table has "
            f"{count(width, 'column')}. Correct or remove the line; a cell that holds {separator!r} needs quotes. "
            "If the separator or the header was misread, use --separator or --header-line."
        )
    by_column = (np.arange(width)[:, None] + (np.cumsum(lengths) - lengths)).ravel()
    cells = rows.flatten().take(by_column)
    return [cells[column * len(rows) : (column + 1) * len(rows)] for column in range(width)]
