"""How a text file separates and quotes its cells."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from widemargin.tables.cells import looks_numeric

_FIRST_LINES, _LATER_LINES, _SAMPLED_CHARACTERS = 60, 20, 20_000
# A line with an odd number of double quotes, an escaped quote, or a cell that starts with a single quote.
_UNUSUAL_QUOTES = r"""^[^"]*"([^"]*"[^"]*")*[^"]*$|\\["']|(^|[,;\t|])'"""
QUOTED = re.compile(r'"(?:\\.|[^"\\])*+"')
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+([eE][+-]?\d+)?")
_GROUPED_BY_SPACES = re.compile(r"[+-]?\d{1,3}( \d{3})+([.,]\d*)?")


@dataclass(frozen=True)
class CsvDialect:
    separator: str
    """A space stands for any run of spaces and tabs."""
    quote: str
    """Empty if quotes are ordinary characters."""
    has_backslash_escapes: bool = False
    quote_is_given: bool = False


def find_dialect(text: str, separator: str | None, quote: str | None) -> CsvDialect:
    """The dialect of a file's first block. `separator` and `quote` are what the user said, if anything."""
    from clevercsv import Detector

    first, later = _sample(text)
    if separator is None and text.startswith("sep=") and text[5:6] == "\n":  # Excel's own declaration.
        separator = text[4]
    if separator is None and _is_spaced(first):
        separator = " "
    found = Detector().detect("\n".join(first + later), delimiters=list(separator or ",;\t|"))
    separator = separator or (found and found.delimiter) or (" " if _ends_in_spaced_numbers(first) else ",")
    has_escapes = found is not None and found.escapechar == "\\"
    if quote is not None:
        return CsvDialect(separator, quote, has_escapes, quote_is_given=True)
    return CsvDialect(separator, _choose_quote(found, text, first, later, separator), has_escapes)


def _choose_quote(found: Any, text: str, first: list[str], later: list[str], separator: str) -> str:
    """Double quotes, unless there is evidence against them. CleverCSV saw a sample, and other rows may need them."""
    opens_cell = re.compile(rf'(^|{re.escape(separator)}) *"', re.MULTILINE)
    if found is None or found.quotechar == '"':
        return '"'
    if found.quotechar == "'":
        return '"' if '"' in text and opens_cell.search(text) else "'"
    unpaired = [line for line in first + later if line.count('"') % 2 and opens_cell.search(line)]
    usual_width = median_low(line.count(separator) + 1 for line in first or [""])
    return "" if unpaired and look_like_rows(unpaired, separator, usual_width) else '"'


def look_like_rows(lines: Sequence[str], separator: str, width: int) -> bool:
    """Whether each line would be a whole row if quotes were ordinary characters."""
    may_be_prose = separator in ", " and width == 2 and len(lines) < 4  # A few lines often hold one comma each.
    if width < 2 or may_be_prose:
        return False
    return all(line.count(separator) + 1 == width for line in lines if line.strip())


def _sample(text: str) -> tuple[list[str], list[str]]:
    """The first lines, and the later ones that say most about quoting."""
    head = text[:_SAMPLED_CHARACTERS].split("\n")
    head = head[: min(_FIRST_LINES, max(len(head) - 1, 1))]
    later = []
    if '"' in text or "'" in text:
        rest = pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()[len(head) :]
        later = rest.filter(pc.match_substring_regex(rest, _UNUSUAL_QUOTES))[:_LATER_LINES].to_pylist()
    first = [line.replace("\0", "") for line in head if line.strip()]
    return first, [line.replace("\0", "") for line in later if len(line) < _SAMPLED_CHARACTERS]


def _is_spaced(lines: Sequence[str]) -> bool:
    """Whether white space separates the cells. CleverCSV would split at decimal commas, or at a lone tab."""
    text = "\n".join(line for line in lines if not line.startswith("#"))
    lines = QUOTED.sub("text", text).split("\n")
    if '"' in lines[-1]:  # The sample ends inside a cell.
        lines.pop()
    rows = [line.split() for line in lines]
    width = len(rows[-1]) if rows else 0
    if width < 2 or any(len(row) != width for row in rows[1:]) or len(rows[0]) not in (width, max(width - 1, 2)):
        return False
    words = [word for row in rows for word in row]
    if any(re.search("[,;|]", word) and not _DECIMAL_COMMA.fullmatch(word) for word in words):
        return False
    body = lines[1:] or lines
    if len({line.count("\t") for line in body}) == 1 and "\t" in body[-1]:  # Perhaps a TSV file.
        return all(any(map(_holds_several_numbers, line.split("\t"))) for line in body)
    return any(map(looks_numeric, words)) or '" "' in text


def _holds_several_numbers(cell: str) -> bool:
    return sum(map(looks_numeric, cell.split())) > 1 and not _GROUPED_BY_SPACES.fullmatch(cell.strip())


def _ends_in_spaced_numbers(lines: Sequence[str]) -> bool:
    """As a table does that has a title, or a faulty row."""
    words = lines[-1].split() if lines else []
    return len(words) > 1 and any(map(looks_numeric, words)) and "," not in lines[0]
