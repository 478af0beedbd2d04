"""Numbers that carry their unit, such as `70.1 kg`."""

import re
from collections.abc import Mapping
from dataclasses import replace

import pyarrow.compute as pc

from widemargin.tables.cells import GLANCE
from widemargin.tables.table import Table
from widemargin.tables.typed import TEXT

_NUMBER = r"^\s*[+-]?[.,]?\d(?:[\d.,' ]*\d)?"
_WITH_UNIT = re.compile(rf"{_NUMBER}\s*((?:[^\W\d_]|°)(?:[^\W\d_]|[°/. ]){{0,11}}[23]?)")


def find_unit(table: Table, position: int) -> str:
    """The unit, if every number in the column has the same one. A zero needs none. Case counts, as in mW and MW."""
    cells = table.columns[position]
    if cells.type != TEXT or not pc.match_substring_regex(cells[:GLANCE], rf"{_NUMBER}[\s\pZ]*[\pL°]").true_count:
        return ""
    spellings = [text.strip() for text in cells.drop_null().unique().to_pylist()]
    matches = [_WITH_UNIT.fullmatch(text) for text in spellings if re.match(_NUMBER, text) and text != "0"]
    units = {match and match[1] for match in matches}
    if len(units) != 1 or len(matches) < 2:
        return ""
    return units.pop() or ""


def without_units(table: Table, units: Mapping[int, str]) -> Table:
    """`units` holds the unit of the column at each position, or ""."""
    if not any(units.values()):
        return table
    columns = list(table.columns)
    for position, unit in units.items():
        if unit and columns[position].type == TEXT:
            pattern = rf"(\d)[\s\pZ]*\Q{unit}\E\s*$"
            columns[position] = pc.replace_substring_regex(columns[position], pattern, r"\1")
    return replace(table, columns=columns)
