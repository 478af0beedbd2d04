"""Read one column's cells as numbers, dates or words."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Context, Decimal
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.tables.table import Cells, Table, tidy

_SHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
BLANKS = ("?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N", *_SHEET_ERRORS)
# Among words these can be real values: a class "-", a category "none".
_BLANKS_AMONG_NUMBERS = ("", "-", "--", "–", "—", ".", "none", "na", *(blank.lower() for blank in BLANKS))
_USUAL_BLANKS = pc.SetLookupOptions(pa.array(["", *BLANKS], pa.large_string()))
_NO_TEXT = pa.scalar(None, pa.large_string())
# Rows enough to show what a column is like.
_GLANCE = 200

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


def value_key(text: str, match_case: bool = False) -> str:
    """What two spellings of one value share: `Male` and ` male.`, or `+1` and `1.0`."""
    text = tidy(text)
    if is_plain_number(text):
        number = Decimal(text).normalize(Context(prec=len(text)))
        return "0" if not number else f"{number:f}" if abs(number.adjusted()) < 30 else str(number)
    return text if match_case else (text.removesuffix(".") if text[-2:-1].isalpha() else text).casefold()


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
    text = pc.utf8_trim_whitespace(cells.cast(pa.large_string()))
    # Naming the empty text says that the list is complete, so that "NA" can be a real value.
    blanks = [
        "",
        *(missing or ()),
        *(() if missing and "" in missing else BLANKS),
        *(() if _is_text(cells) else ("nan",)),
    ]
    encoded = pc.if_else(pc.is_in(text, pa.array(blanks, text.type)), None, text).dictionary_encode()
    return Words(encoded.dictionary.to_pylist(), encoded.indices.fill_null(-1).to_numpy().astype(np.int64))


@dataclass(frozen=True)
class Numbers:
    """A column's values, with NaN for blanks and for the `unread` cells, which hold something else."""

    values: Vector
    unread: Array


def read_numbers(cells: Cells, mark: str, missing: Sequence[str] | None) -> Numbers:
    numbers = _read_plain(cells, mark)
    if numbers is None:
        encoded = cells.fill_null("").dictionary_encode()
        distinct, rows = _read_dressed(encoded.dictionary, mark, missing or ()), encoded.indices.to_numpy()
        numbers = Numbers(distinct.values[rows], distinct.unread[rows])
    codes = [float(word) for word in missing or () if is_plain_number(word)]
    if not codes:
        return numbers
    return Numbers(np.where(np.isin(numbers.values, codes), np.nan, numbers.values), numbers.unread)


def _is_text(cells: Cells) -> bool:
    return bool(pa.types.is_large_string(cells.type))


def _read_plain(cells: Cells, mark: str) -> Numbers | None:
    """The quick way, for bare numbers and the usual blanks."""
    if not _is_text(cells):
        values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return Numbers(values, np.zeros(len(values), dtype=bool))
    if mark == ",":
        if _contains(cells, "."):
            return None
        cells = pc.replace_substring(cells, ",", ".")
    with suppress(pa.ArrowInvalid):
        # A cast fails slowly, so a long column is tried on a little first.
        for part in [cells[:_GLANCE], cells] if len(cells) > 10 * _GLANCE else [cells]:
            part = pc.ascii_trim_whitespace(part)
            filled = pc.if_else(pc.is_in(part, options=_USUAL_BLANKS), _NO_TEXT, part)
            values = filled.cast(pa.float64()).to_numpy(zero_copy_only=False)
        if not np.isinf(values).any():  # The user may have named "inf" as a blank.
            return Numbers(values, np.zeros(len(values), dtype=bool))
    return None


def _read_dressed(text: Cells, mark: str, missing: Sequence[str]) -> Numbers:
    """Numbers as spreadsheets show them: grouped digits, a currency sign, a percentage."""
    text = pc.utf8_trim_whitespace(text)
    blank = pc.or_(
        pc.is_in(pc.utf8_lower(text), pa.array(_BLANKS_AMONG_NUMBERS, text.type)),
        pc.is_in(text, pa.array(missing, text.type)),
    )
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring(pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-"), "’", "'")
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
        if not comma.unread.any() and read_numbers(cells[:_GLANCE], ".", missing).unread.any():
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
    return _is_text(cells) and pc.match_substring(cells, mark).true_count > 0


def _refuse_either_way(table: Table, position: int, readings: dict[str, Numbers]) -> NoReturn:
    point, comma = readings["."].values, readings[","].values
    row = int(np.argmax(~np.isclose(point, comma, rtol=0, atol=0, equal_nan=True)))
    raise ValueError(
        f"{table.where(row, position)}: {table.columns[position][row].as_py()!r} may be {point[row]:g} or "
        f"{comma[row]:g}. Say which with --decimal . or --decimal ,"
    )


def finite_values(table: Table, position: int, numbers: Numbers, remedy: str = "") -> Vector:
    """The values, if every cell is a finite number or a blank."""
    wrong = numbers.unread | np.isinf(numbers.values)
    if not wrong.any():
        return numbers.values
    row = int(np.argmax(wrong))
    cell = str(table.columns[position][row].as_py()).strip()
    others = f" ({wrong.sum() - 1:,} more like it)" if wrong.sum() > 1 else ""
    raise ValueError(
        f"{table.where(row, position)}: {cell[:60]!r} is not a {'' if numbers.unread[row] else 'finite '}number"
        f"{others}. Correct it, or name it with --missing if it stands for a blank{remedy}."
    )


def looks_like_dates(spellings: Sequence[str]) -> bool:
    return bool(np.mean(pc.match_substring_regex(pa.array(spellings[:1000]), _DATE).to_pylist()) >= 0.9)


def read_days(table: Table, position: int, missing: Sequence[str] | None) -> Vector:
    """Days since 1970. Only year-first dates are read, as 01/02/2024 has two meanings."""
    import pandas as pd

    words = read_words(table.columns[position], missing)
    moments = pd.to_datetime(pd.Series(words.spellings, dtype=object), format="ISO8601", errors="coerce", utc=True)
    days = np.append((moments - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds() / 86400, np.nan)[words.codes]
    if (wrong := np.isnan(days) & (words.codes >= 0)).any():
        row = int(np.argmax(wrong))
        raise ValueError(
            f"{table.where(row, position)}: write the date {words.spellings[words.codes[row]]!r} with the year "
            "first, as in 2024-01-31."
        )
    return np.asarray(days, dtype=np.float64)
