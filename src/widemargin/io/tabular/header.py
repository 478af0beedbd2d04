"""Find a table among a file's first rows: below any title, and with or without names."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from widemargin.runtime.arrays import Indices
from widemargin.tables.cells import BLANKS, BLANKS_AMONG_NUMBERS, looks_numeric
from widemargin.tables.names import name_key
from widemargin.tables.table import check_width, numbered
from widemargin.tables.wording import count

# How many rows are searched for the header, and how many are read to judge it.
_SEARCHED, _SAMPLED = 50, 200
_MOST_RANGES_SHOWN = 30

Row = Sequence[str]


@dataclass(frozen=True)
class Expected:
    """What the caller knows of the columns."""

    names: Sequence[str] = ()
    has_header: bool | None = None
    missing: Sequence[str] = ()
    predicts: bool = False
    """Whether a row of nothing but blanks needs an answer. Elsewhere, a first row of dashes may pass for units."""


@dataclass(frozen=True)
class Layout:
    names: list[str]
    header_line: int
    """0 if there is no header."""
    first_line: int
    """Data rows start at this line."""


FindLayout = Callable[[Iterable[Row], Indices], Layout]


def find_layout(
    all_rows: Iterable[Row], all_lines: Indices, source: str, line: int | None, expected: Expected
) -> Layout:
    """The rows are trimmed and not blank. `line` is where the user says that the names are, or 0 for none."""
    rows = list(islice(all_rows, _SAMPLED + (line or 0)))
    lines = all_lines[: len(rows)].tolist()
    check_width(max(map(_extent, rows)), source)
    if line != 0 and expected.has_header is not False:
        _uncomment_header(rows, expected.names)
    if line:
        if line not in lines:
            raise ValueError(f"{source}: --header-line {line} is blank, or is not among the first {len(rows)} rows.")
        top, has_header = lines.index(line), True
    elif line is None and (named := _row_with_names(rows, expected.names)) is not None:
        top, has_header = named, True
    else:
        top = _first_full_row(rows)
        first = _with_row_names(rows[top], rows[top + 1 :])
        has_header = line is None and _is_header(first, rows[top + 1 :], expected.has_header is not False)
        if line is None and not has_header and expected.has_header:
            raise ValueError(
                f"{source} has no header with the model's columns. If its columns are in the training file's order, "
                "say so with --header-line 0."
            )
    if top and not line:
        above = "the header" if has_header else "the data"
        warnings.warn(f"{source}: skipped {_line_ranges(all_lines[:top])}, above {above}.", stacklevel=2)
    header = _with_row_names(rows[top], rows[top + 1 :]) if has_header else rows[top]
    width = min(len(header), max(map(_extent, rows[top:])))
    if not has_header:
        return Layout(numbered(len(header) if len(rows) == 1 else width), 0, lines[top])
    names = [name or number for name, number in zip(header, numbered(width), strict=False)]
    if len(rows) > top + 2 and _is_units(rows[top + 1], rows[top + 2 :], expected):
        warnings.warn(f"{source}: skipped line {lines[top + 1]}, which holds units and no numbers.", stacklevel=2)
        return Layout(names, lines[top], lines[top + 1] + 1)
    return Layout(names, lines[top], lines[top] + 1)


def warn_of_blank_rows(lines: Indices, header_line: int, source: str) -> None:
    """A blank row gets no prediction, which matters to whoever pastes those beside the data."""
    if len(lines := lines[lines > header_line]):
        warnings.warn(f"{source}: skipped {count(len(lines), 'blank row')}, on {_line_ranges(lines)}.", stacklevel=2)


def _line_ranges(lines: Indices) -> str:
    """Ascending line numbers, as in "lines 4-6, 9"."""
    *runs, rest = np.split(lines, np.append(np.flatnonzero(np.diff(lines) > 1) + 1, len(lines))[:_MOST_RANGES_SHOWN])
    shown = ", ".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)
    return f"{'line' if len(lines) == 1 else 'lines'} {shown}" + (f" and {len(rest):,} more" if len(rest) else "")


def _uncomment_header(rows: list[Row], names: Sequence[str]) -> None:
    """NumPy writes its header as a comment, `# a b c`, and with spaces whatever separates the numbers."""
    n_comments = next((position for position, row in enumerate(rows) if row[0][:2] not in ("#", "# ")), 0)
    if not n_comments or not any(map(_is_number, rows[n_comments])):
        return
    (first, *others), width = rows[n_comments - 1], len(rows[n_comments])
    words = first.removeprefix("#").replace(",", " ").split()
    if not others and not set(map(name_key, words)).isdisjoint(map(name_key, names)):
        header = words
    elif first == "#":
        header = others
    else:  # "# of rooms" is a name, and no comment.
        header = [*words, *others] if len(words) == 1 else []
    if len(header) == width and len(set(header)) == width:
        rows[n_comments - 1] = header


def _with_row_names(header: Row, below: Sequence[Row]) -> Row:
    """R writes no cell above its row names. They are distinct, and are words or whole numbers."""
    if not below or any(len(row) != len(header) + 1 for row in below) or not any(row[-1] for row in below):
        return header
    row_names = {row[0] for row in below}
    n_fractions = sum(looks_numeric(name) and not name.isdecimal() for name in row_names)
    return ["", *header] if len(row_names) == len(below) and n_fractions < len(below) / 2 else header


def _is_number(cell: str) -> bool:
    """Also as accountants write one."""
    return looks_numeric(cell.strip("()$€£¥₹% "))


def _is_blank(cell: str) -> bool:
    return cell.lower() in BLANKS_AMONG_NUMBERS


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
    for position, row in enumerate(rows[:_SEARCHED]):
        if position > top and any(map(looks_numeric, row)) and any(map(looks_numeric, rows[position - 1])):
            break  # Well inside the data, where a name is only a value.
        matches.append((len(wanted.intersection(map(name_key, row))), _filled(row), -position))
    found, _, position = max(matches)
    return -position if found else None


def _first_full_row(rows: Sequence[Row]) -> int:
    """Titles and notes fill few cells, and none with a number or with a value that recurs below."""
    fullest = max(map(_filled, rows))
    usual_length = sorted(map(len, rows))[len(rows) // 2]
    for position, row in enumerate(rows[:_SEARCHED]):
        if row[0].startswith("#") and len(row) != usual_length:  # A comment.
            continue
        if _filled(row) > fullest / 2 or (len(row) >= usual_length and _holds_values(row, rows[position + 1 :])):
            return position
    return 0


def _holds_values(row: Row, below: Sequence[Row]) -> bool:
    if any(map(looks_numeric, row)):
        return True
    columns = _columns_below(row, below)
    return all(_is_blank(cell) or column.count(cell) > 1 for cell, column in zip(row, columns, strict=False))


def _columns_below(row: Row, below: Sequence[Row]) -> list[list[str]]:
    return [
        [other[at] for other in below if at < len(other) and other[at] and other[at] not in BLANKS]
        for at in range(min(len(row), 1000))
    ]


def _is_numeric(column: Sequence[str]) -> bool:
    return sum(map(looks_numeric, column)) > 0.8 * len(column)


def _is_header(row: Row, below: Sequence[Row], otherwise: bool) -> bool:
    if all(map(_is_blank, row)):
        return False
    named = [cell for cell in row if cell]
    counts_up = any(named == [str(start + at) for at in range(len(named))] for start in (0, 1)) and len(named) > 2
    pairs = [(cell, column) for cell, column in zip(row, _columns_below(row, below), strict=False) if cell and column]
    numeric = [cell for cell, column in pairs if _is_numeric(column) and cell not in (*BLANKS, "-")]
    if counts_up or not all(map(_is_number, numeric)):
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


def _is_units(row: Row, below: Sequence[Row], expected: Expected) -> bool:
    """Words such as "kg" above numbers, and nothing that could be a value anywhere."""
    if any(_is_number(cell) or cell in BLANKS for cell in row):
        return False
    filled = [(cell, column) for cell, column in zip(row, _columns_below(row, below), strict=False) if cell]
    above_numbers = [cell for cell, column in filled if column and _is_numeric(column)]
    if expected.predicts and all(_is_blank(cell) or cell in expected.missing for cell in above_numbers):
        return False
    return len(above_numbers) > len(filled) / 2 and not any(cell in column for cell, column in filled)
