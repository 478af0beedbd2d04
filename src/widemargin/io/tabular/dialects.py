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
# A quoted cell after white space. A sample may end inside it.
QUOTED = re.compile(r'(?<!\S)"(?:\\.|""|[^"\\])*+(?:"|$)')
_DECIMAL_COMMA = re.compile(r"(?<!\S)[+-]?\d+,\d+([eE][+-]?\d+)?(?!\S)")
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
    separator = separator or (found and found.delimiter) or ","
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
    text = QUOTED.sub('""', "\n".join(line for line in lines if not line.startswith("#")))
    if re.search("[,;|]", _DECIMAL_COMMA.sub("", text)):
        return False
    rows = text.split("\n")
    widths = [len(row.split()) for row in rows]
    if "\t" in text:
        has_uneven_tabs = len({row.count("\t") for row in rows[1:]}) > 1
        return len(set(widths)) == 1 and (has_uneven_tabs or any(map(_holds_several_numbers, rows[-1].split("\t"))))
    evidence = text if len(set(widths[1:])) == 1 else rows[-1]  # A title or a faulty row makes the widths uneven.
    return widths[-1] > 1 and any(looks_numeric(word) or word == '""' for word in evidence.split())


def _holds_several_numbers(cell: str) -> bool:
    return sum(map(looks_numeric, cell.split())) > 1 and not _GROUPED_BY_SPACES.fullmatch(cell.strip())
