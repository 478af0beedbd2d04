"""Find a table among a file's first rows: below any title, and with or without names."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

from widemargin.runtime.arrays import Indices
from widemargin.tables.cells import BLANKS, looks_numeric
from widemargin.tables.table import check_width, count, name_key, numbered

# How many rows are searched for the header, and how many are read to judge it.
SEARCHED, SAMPLED = 50, 200

Row = Sequence[str]


@dataclass(frozen=True)
class Expected:
    """What the caller knows of the columns."""

    names: Sequence[str] = ()
    has_header: bool | None = None


@dataclass(frozen=True)
class Layout:
    names: list[str]
    has_header: bool
    first_line: int
    """Data rows start at this line."""


def find_layout(rows: Sequence[Row], lines: Sequence[int], source: str, line: int | None, expected: Expected) -> Layout:
    """`rows` are trimmed and not blank. `line` is where the user says that the names are, or 0 for none."""
    width = max(map(_extent, rows))
    check_width(width, source)
    if line:
        if line not in lines:
            raise ValueError(f"{source}: --header-line {line} is blank, or is not among the first {len(rows)} rows.")
        top, has_header = lines.index(line), True
    elif line is None and (named := _row_with_names(rows, expected.names)) is not None:
        top, has_header = named, True
    else:
        top = _first_full_row(rows)
        has_header = line is None and _is_header(rows[top], rows[top + 1 :], expected.has_header is not False)
        if line is None and not has_header and expected.has_header:
            raise ValueError(
                f"{source} has no header with the model's columns. If its columns are in the training file's order, "
                "say so with --header-line 0."
            )
    if top and not line:
        above = "the header" if has_header else "the data"
        warnings.warn(f"{source}: skipped what stands above {above}, which is on line {lines[top]}.", stacklevel=2)
    width = min(len(rows[top]), max(map(_extent, rows[top:])))
    if not has_header:
        return Layout(numbered(len(rows[top]) if len(rows) == 1 else width), False, lines[top])
    names = [name or number for name, number in zip(rows[top], numbered(width), strict=False)]
    if len(rows) > top + 2 and _is_units(rows[top + 1], rows[top + 2 :]):
        top += 1
        warnings.warn(f"{source}: skipped line {lines[top]}, which holds units and no numbers.", stacklevel=2)
    return Layout(names, True, lines[top] + 1)


def warn_of_gaps(blank_lines: Indices, data_lines: Indices, source: str) -> None:
    """A blank row amid the data gets no prediction, which matters to whoever pastes those beside it."""
    if len(gaps := blank_lines[(blank_lines > data_lines[0]) & (blank_lines < data_lines[-1])]):
        warnings.warn(f"{source}: skipped {count(len(gaps), 'blank row')}, from line {gaps[0]}.", stacklevel=2)


def _extent(row: Row) -> int:
    return next((position for position in range(len(row), 0, -1) if row[position - 1]), 0)


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _row_with_names(rows: Sequence[Row], names: Sequence[str]) -> int | None:
    """The row with most of the names. A number proves nothing, as data holds those too."""
    wanted = {name_key(name) for name in names if not looks_numeric(name)}
    if not wanted:
        return None
    top = _first_full_row(rows)
    matches = []
    for position, row in enumerate(rows[:SEARCHED]):
        if position > top and any(map(looks_numeric, row)) and any(map(looks_numeric, rows[position - 1])):
            break  # Well inside the data, where a name is only a value.
        matches.append((len(wanted.intersection(map(name_key, row))), _filled(row), -position))
    found, _, position = max(matches)
    return -position if found else None


def _first_full_row(rows: Sequence[Row]) -> int:
    """Titles and notes fill few cells, and none with a number."""
    fullest = max(map(_filled, rows))
    usual_length = sorted(map(len, rows))[len(rows) // 2]
    for position, row in enumerate(rows[:SEARCHED]):
        is_note = row[0].startswith("#") and len(row) != usual_length
        is_data = len(row) >= usual_length and any(map(looks_numeric, row))
        if not is_note and (_filled(row) > fullest / 2 or is_data):
            return position
    return 0


def _columns_below(row: Row, below: Sequence[Row]) -> list[list[str]]:
    return [
        [other[at] for other in below if at < len(other) and other[at] and other[at] not in BLANKS]
        for at in range(min(len(row), 1000))
    ]


def _is_numeric(column: Sequence[str]) -> bool:
    return sum(map(looks_numeric, column)) > 0.8 * len(column)


def _is_header(row: Row, below: Sequence[Row], otherwise: bool) -> bool:
    named = [cell for cell in row if cell]
    counts_up = any(named == [str(start + at) for at in range(len(named))] for start in (0, 1)) and len(named) > 2
    pairs = [(cell, column) for cell, column in zip(row, _columns_below(row, below), strict=False) if cell and column]
    numeric = [cell for cell, column in pairs if _is_numeric(column) and cell not in (*BLANKS, "-")]
    if counts_up or not all(map(looks_numeric, numeric)):
        return True
    recurs = [
        cell in column for cell, column in pairs if not _is_numeric(column) and len(set(column)) < len(column) / 2
    ]
    if any(recurs) or (len(set(named)) < len(named) and not otherwise):
        return False
    # Numbers can be names, as years and wavelengths are: then they ascend, and some column of words has a name.
    numbers = [float(cell) for cell in named if looks_numeric(cell) and cell.replace(".", "", 1).isdecimal()]
    if any(map(looks_numeric, named)):
        return bool(recurs) and len(numbers) > 1 and numbers == sorted(set(numbers))
    return otherwise or bool(recurs)


def _is_units(row: Row, below: Sequence[Row]) -> bool:
    """Words such as "kg" above numbers, and nothing that could be a value anywhere."""
    if any(looks_numeric(cell) or cell in BLANKS for cell in row):
        return False
    filled = [(cell, column) for cell, column in zip(row, _columns_below(row, below), strict=False) if cell]
    above_numbers = sum(bool(column) and _is_numeric(column) for _, column in filled)
    return above_numbers > len(filled) / 2 and not any(cell in column for cell, column in filled)
