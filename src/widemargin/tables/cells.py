"""Read one column's cells as numbers, dates, durations or words."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.tables.table import Table
from widemargin.tables.typed import DATES, DURATIONS, TEXT, Cells, cell_type, spelled, typed_and_text, typed_numbers

SHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
BLANKS = ("?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N", *SHEET_ERRORS)
# Among words these can be real values: a class "-", a category "none".
BLANKS_AMONG_NUMBERS = ("", "-", "--", "–", "—", ".", "none", "na", *(blank.lower() for blank in BLANKS))
_USUAL_BLANKS = pc.SetLookupOptions(pa.array(["", *BLANKS], TEXT))
_NO_TEXT = pa.scalar(None, TEXT)
# Rows enough to show what a column is like.
GLANCE = 200

_EXPONENT = r"([eE][+-]?\d{1,4})?"
_NUMBER = {
    ".": rf"^[+-]?((\d+|[1-9]\d{{0,2}}([, ']\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}})(\.\d*)?|\.\d+){_EXPONENT}$",
    ",": rf"^[+-]?((\d+|[1-9]\d{{0,2}}([. ']\d{{3}})+)(,\d*)?|,\d+){_EXPONENT}$",
}
_GROUPING = {".": "[, ']", ",": "[. ']"}
_PLAIN_NUMBER = re.compile(rf"[+-]?(\d+\.?\d*|\.\d+){_EXPONENT}", re.ASCII)
_ANY_NUMBER = re.compile(rf"[+-]?[.,]?\d[\d.,]*{_EXPONENT}", re.ASCII)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    rf"(?i)^(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{{4}})|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}"
    rf"|{_MONTH} \d\d?,? \d{{4}})([ T].*)?$"
)


def looks_numeric(text: str) -> bool:
    """Whether this is a number with either decimal mark."""
    return _ANY_NUMBER.fullmatch(text) is not None


def is_plain_number(text: str) -> bool:
    return _PLAIN_NUMBER.fullmatch(text) is not None


@dataclass(frozen=True)
class Words:
    """A column's distinct spellings, and each row's place among them (−1 for a blank)."""

    spellings: list[str]
    codes: Indices

    def counts(self) -> Indices:
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.spellings))

    def recode(self, values: Sequence[int], blank: int) -> Indices:
        """Each row's entry of `values`, which has one for each spelling."""
        return np.array([*values, blank], dtype=np.int64)[self.codes]


def read_words(cells: Cells, missing: Sequence[str] | None) -> Words:
    text = pc.utf8_trim_whitespace(spelled(cells))
    # Naming the empty text says that the list is complete, so that "NA" can be a real value.
    blanks = [
        "",
        *(missing or ()),
        *(() if missing and "" in missing else BLANKS),
        *(("nan",) if cell_type(cells) == "float" else ()),
    ]
    encoded = pc.if_else(pc.is_in(text, pa.array(blanks, text.type)), None, text).dictionary_encode()
    return Words(encoded.dictionary.to_pylist(), encoded.indices.fill_null(-1).to_numpy().astype(np.int64))


@dataclass(frozen=True)
class Numbers:
    """A column's values, with NaN for blanks and for the `unread` cells, which hold something else."""

    values: Vector
    unread: Array


def read_numbers(cells: Cells, mark: str, missing: Sequence[str] | None) -> Numbers:
    """Typed cells are taken as they are, and only text is parsed."""
    typed, text = typed_and_text(cells)
    if text is None:
        numbers = Numbers(np.full(len(cells), np.nan), np.zeros(len(cells), dtype=bool))
    else:
        numbers = _read_plain(text, mark) or _read_distinct(text, mark, missing or ())
    if cell_type(cells) in ("integer", "float", "decimal"):
        numbers = Numbers(np.fmax(typed_numbers(typed), numbers.values), numbers.unread)
    elif typed is not None:
        numbers = Numbers(numbers.values, numbers.unread | typed.is_valid().to_numpy(zero_copy_only=False))
    codes = [float(word) for word in missing or () if is_plain_number(word)]
    if not codes:
        return numbers
    return Numbers(np.where(np.isin(numbers.values, codes), np.nan, numbers.values), numbers.unread)


def _read_distinct(text: Cells, mark: str, missing: Sequence[str]) -> Numbers:
    encoded = text.fill_null("").dictionary_encode()
    distinct, rows = _read_dressed(encoded.dictionary, mark, missing), encoded.indices.to_numpy()
    return Numbers(distinct.values[rows], distinct.unread[rows])


def _read_plain(cells: Cells, mark: str) -> Numbers | None:
    """The quick way, for bare numbers and the usual blanks."""
    if mark == ",":
        if _contains(cells, "."):
            return None
        cells = pc.replace_substring(cells, ",", ".")
    with suppress(pa.ArrowInvalid):
        # A cast fails slowly, so a long column is tried on a little first.
        for part in [cells[:GLANCE], cells] if len(cells) > 10 * GLANCE else [cells]:
            part = pc.ascii_trim_whitespace(part)
            filled = pc.if_else(pc.is_in(part, options=_USUAL_BLANKS), _NO_TEXT, part)
            values = filled.cast(pa.float64()).to_numpy(zero_copy_only=False)
        if not np.isinf(values).any():  # The user may have named "inf" as a blank.
            return Numbers(values, np.zeros(len(values), dtype=bool))
    return None


def _read_dressed(text: Cells, mark: str, missing: Sequence[str]) -> Numbers:
    """Numbers as spreadsheets show them: grouped digits, a currency sign, a percentage, a loss as (12) or 12-."""
    text = pc.utf8_trim_whitespace(text)
    blank = pc.or_(
        pc.is_in(pc.utf8_lower(text), pa.array(BLANKS_AMONG_NUMBERS, text.type)),
        pc.is_in(text, pa.array(missing, text.type)),
    )
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring(pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-"), "’", "'")
    text = pc.replace_substring_regex(text, r"^([$€£¥₹]?) ?\(([^+-]+)\)( ?[$€£¥₹%])?$", r"-\1\2\3")
    text = pc.replace_substring_regex(text, r"^([^+-]*\d)-$", r"-\1")
    percent = pc.ends_with(text, "%").to_numpy(zero_copy_only=False)
    text = pc.replace_substring_regex(text, r"^([+-]?)[$€£¥₹] ?| ?[$€£¥₹%]$", r"\1")
    readable = pc.or_(
        pc.match_substring_regex(text, _NUMBER[mark]), pc.match_substring_regex(text, r"(?i)^[+-]?inf(inity)?$")
    )
    readable = pc.and_not(readable, blank)
    bare = pc.replace_substring_regex(pc.if_else(readable, text, None), _GROUPING[mark], "")
    values = pc.replace_substring(bare, ",", ".").cast(pa.float64()).to_numpy(zero_copy_only=False)
    return Numbers(np.where(percent, values / 100, values), ~pc.or_(readable, blank).to_numpy(zero_copy_only=False))


def read_number_columns(
    table: Table, positions: Sequence[int], missing: Sequence[str] | None, usual: str = "."
) -> dict[int, Numbers]:
    """Read columns with the decimal mark that the table shows. `usual` settles a lone `1.234` or `1,234`."""
    notation = table.notation
    settled: dict[int, Numbers] = {}
    either_way: dict[int, dict[str, Numbers]] = {}
    shown = set()
    with_commas = {position for position in positions if _contains(table.columns[position], ",")}
    points_only = not with_commas and (notation.shown or usual) == "."
    for position in positions:
        cells = table.columns[position]
        if notation.given or points_only or not (position in with_commas or _contains(cells, ".")):
            settled[position] = read_numbers(cells, notation.given or ".", missing)
            continue
        comma = read_numbers(cells, ",", missing)
        if not comma.unread.any() and read_numbers(cells[:GLANCE], ".", missing).unread.any():
            settled[position] = comma
            shown.add(",")
            continue
        point = read_numbers(cells, ".", missing)
        readings = {".": point, ",": comma}
        mark = min(readings, key=lambda mark: readings[mark].unread.sum())
        settled[position] = readings[mark]
        if readings[mark].unread.mean() > 0.5:  # Words, whose punctuation shows nothing.
            continue
        if point.unread.sum() != comma.unread.sum():
            shown.add(mark)
        elif not np.array_equal(point.values, comma.values, equal_nan=True):
            either_way[position] = readings
    if len(shown) == 1:
        notation.shown = min(shown)
    for position, readings in either_way.items():
        if len(shown) > 1 or not (notation.shown or (position in with_commas) == (usual == ",")):
            _refuse_either_way(table, position, readings)
        settled[position] = readings[notation.shown or usual]
    return settled


def _contains(cells: Cells, mark: str) -> bool:
    _, text = typed_and_text(cells)
    if text is None:
        return False
    # One search of the characters is much quicker than one of each cell, and mostly finds nothing.
    _, offsets, characters = text.buffers()
    start, stop = np.frombuffer(offsets, np.int64)[[text.offset, text.offset + len(text)]]
    may_contain = start < stop and mark.encode() in characters[start:stop].to_pybytes()
    return bool(may_contain and pc.match_substring(text, mark).true_count)


def _refuse_either_way(table: Table, position: int, readings: dict[str, Numbers]) -> NoReturn:
    point, comma = readings["."].values, readings[","].values
    row = int(np.argmax(~np.isclose(point, comma, rtol=0, atol=0, equal_nan=True)))
    raise ValueError(
        f"{table.where(row, position)}: {table.cell(row, position)!r} may be {point[row]:g} or "
        f"{comma[row]:g}. Say which with --decimal . or --decimal ,"
    )


def finite_values(table: Table, position: int, numbers: Numbers, remedy: str = "") -> Vector:
    """The values, if every cell is a finite number or a blank."""
    wrong = numbers.unread | np.isinf(numbers.values)
    if not wrong.any():
        return numbers.values
    row = int(np.argmax(wrong))
    cell = table.cell(row, position)
    others = f" ({wrong.sum() - 1:,} more like it)" if wrong.sum() > 1 else ""
    raise ValueError(
        f"{table.where(row, position)}: {cell[:60]!r} is not a {'' if numbers.unread[row] else 'finite '}number"
        f"{others}. Correct it, or name it with --missing if it stands for a blank{remedy}."
    )


def looks_like_dates(spellings: Sequence[str]) -> bool:
    return bool(np.mean(pc.match_substring_regex(pa.array(spellings[:1000]), _DATE).to_pylist()) >= 0.9)


def numbers_or_booleans(
    table: Table, position: int, numbers: Numbers, missing: Sequence[str] | None, remedy: str = ""
) -> Vector:
    """Where numbers are wanted, a column of nothing but false and true counts as 0 and 1."""
    if numbers.unread.any():
        words = read_words(table.columns[position], missing)
        if {word.casefold() for word in words.spellings} <= {"false", "true"}:
            return np.array([*(word.casefold() == "true" for word in words.spellings), np.nan])[words.codes]
    return finite_values(table, position, numbers, remedy)


def read_days(table: Table, position: int, missing: Sequence[str] | None) -> Vector:
    """Days since 1970. Only year-first dates are read, as 01/02/2024 has two meanings."""
    import pandas as pd

    def parse(text: Any) -> Any:
        return pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True) - pd.Timestamp(0, unit="s", tz="UTC")

    fault = "write the date {!r} with the year first, as in 2024-01-31"
    return _read_seconds(table, position, missing, DATES, parse, fault) / 86400


def read_durations(table: Table, position: int, missing: Sequence[str] | None) -> Vector:
    """Seconds. A bare number is refused, as it has no unit."""
    import pandas as pd

    def parse(text: Any) -> Any:
        return pd.to_timedelta(text.mask(text.map(looks_numeric).astype(bool)), errors="coerce")

    return _read_seconds(table, position, missing, DURATIONS, parse, "{!r} is not a duration, such as 01:30:00")


def _read_seconds(
    table: Table,
    position: int,
    missing: Sequence[str] | None,
    types: Sequence[str],
    parse: Callable[[Any], Any],
    fault: str,
) -> Vector:
    """Cells of these types as they are, and the others through `parse`, which makes durations of a series of text."""
    import pandas as pd

    cells = table.columns[position]
    typed, text = typed_and_text(cells) if cell_type(cells) in types else (None, cells)
    seconds = np.full(len(cells), np.nan) if typed is None else typed_numbers(typed)
    if text is None:
        return seconds
    words = read_words(text, missing)
    parsed = np.append(parse(pd.Series(words.spellings, dtype=object)).dt.total_seconds(), np.nan)[words.codes]
    if (wrong := np.isnan(parsed) & (words.codes >= 0)).any():
        row = int(np.argmax(wrong))
        raise ValueError(f"{table.where(row, position)}: {fault.format(table.cell(row, position))}.")
    return np.where(words.codes >= 0, parsed, seconds)
