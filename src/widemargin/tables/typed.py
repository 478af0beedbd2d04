"""Cells that have types of their own, from Parquet, spreadsheets and data frames.

A column is one Arrow array. Where each cell has its own type, as in a spreadsheet, it is a struct: `value` holds the
cells of the commonest type other than text, and `text` holds every cell as Python spells it.
"""

import datetime
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin.runtime.arrays import Array, Vector

# An Arrow array. Arrow ships no types.
Cells: TypeAlias = Any
CellType = Literal["text", "boolean", "integer", "float", "decimal", "date", "timestamp", "time", "duration"]

TEXT = pa.large_string()
DATES, DURATIONS = ("date", "timestamp"), ("time", "duration")
_ARROW_TESTS: dict[CellType, Any] = {
    "boolean": pa.types.is_boolean,
    "integer": pa.types.is_integer,
    "float": pa.types.is_floating,
    "decimal": pa.types.is_decimal,
    "date": pa.types.is_date,
    "timestamp": pa.types.is_timestamp,
    "time": pa.types.is_time,
    "duration": pa.types.is_duration,
}
# Classes that one Arrow array can hold together. A bool is also an int, so it comes first.
_PYTHON_FAMILIES = (
    (bool, np.bool_),
    (int, float, np.integer, np.floating, Decimal),
    (datetime.date,),
    (datetime.timedelta, datetime.time),
)
_UNITS_IN_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def cell_type(cells: Cells) -> CellType:
    return _type_name(cells.type)


@lru_cache
def _type_name(kind: Any) -> CellType:
    if pa.types.is_struct(kind):
        kind = kind.field("value").type
    return next((name for name, test in _ARROW_TESTS.items() if test(kind)), "text")


def typed_and_text(cells: Cells) -> tuple[Cells | None, Cells | None]:
    """The cells that have a type, and those that are text. Each is null where the other is not."""
    if pa.types.is_struct(cells.type):
        values = cells.field("value")
        return values, pc.if_else(values.is_valid(), None, cells.field("text"))
    return (None, cells) if cells.type == TEXT else (cells, None)


def cells_from_arrow(cells: Cells) -> Cells:
    """One array of a type that `cell_type` names."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if any(test(cells.type) for test in _ARROW_TESTS.values()):
        return cells
    try:
        return cells.cast(TEXT)
    except pa.ArrowException:  # Lists, structures and raw bytes.
        return pa.array([None if value is None else str(value) for value in cells.to_pylist()], TEXT)


def cells_from_values(column: Sequence[Any]) -> Cells:
    """From Python objects of any types. None and "" are blanks."""
    classes = Counter(map(type, column))
    if classes.keys() <= {str, type(None)}:
        return pa.array(column, TEXT)
    families: dict[tuple[type, ...], list[type]] = {}
    for kind in classes:
        if family := next((family for family in _PYTHON_FAMILIES if issubclass(kind, family)), None):
            families.setdefault(family, []).append(kind)
    if not families:
        return pa.array(map(cell_text, column), TEXT)
    kinds = max(families.values(), key=lambda kinds: sum(classes[kind] for kind in kinds))
    cells = column if len(classes) == 1 else [cell if type(cell) in kinds else None for cell in column]
    try:
        values = pa.array(cells if len(kinds) == 1 else list(map(_widened, cells)))
    except (OverflowError, pa.ArrowException):  # Such as whole numbers of more than 64 bits.
        return pa.array(map(cell_text, column), TEXT)
    if cell_type(values) == "float":
        with suppress(pa.ArrowInvalid):  # A spreadsheet stores whole numbers as floats.
            values = values.cast(pa.int64())
    if cell_type(values) in ("integer", "float") and values.null_count == column.count("") + classes[type(None)]:
        return values
    return pa.StructArray.from_arrays([values, pa.array(map(cell_text, column), TEXT)], ["value", "text"])


def _widened(cell: Any) -> Any:
    """As the class that can hold the rest of its family."""
    if isinstance(cell, datetime.time):
        return datetime.datetime.combine(datetime.date.min, cell, None) - datetime.datetime.min
    if type(cell) is datetime.date:
        return datetime.datetime.combine(cell, datetime.time())
    return float(cell) if isinstance(cell, _PYTHON_FAMILIES[1]) and not isinstance(cell, bool) else cell


def cell_text(cell: object) -> str:
    if cell is None:
        return ""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()


def spelled(cells: Cells) -> Cells:
    """Text that names each value, whatever unit held it. It serves for categories and messages, and is never parsed."""
    values, text = typed_and_text(cells)
    if values is None:
        return text
    if (kind := cell_type(values)) == "boolean":
        spellings = pc.if_else(values, "True", "False")
    elif kind in ("timestamp", "duration"):
        distinct = values.dictionary_encode()
        spellings = pa.array(map(str, distinct.dictionary.to_pandas()), TEXT).take(distinct.indices)
    else:
        spellings = values
    return spellings.cast(TEXT) if text is None else pc.coalesce(spellings.cast(TEXT), text)


def from_spellings(spellings: Sequence[str], kind: CellType) -> Array:
    """The values that `spelled` named."""
    import pandas as pd

    if kind == "duration":
        return np.asarray(pd.to_timedelta(spellings))
    if kind == "timestamp":
        return np.asarray(pd.Index(map(pd.Timestamp, spellings)))
    readers: dict[CellType, Any] = {
        "boolean": lambda text: text == "True",
        "integer": int,
        "float": float,
        "decimal": Decimal,
        "date": datetime.date.fromisoformat,
        "time": datetime.time.fromisoformat,
    }
    return np.array(list(map(readers.get(kind, str), spellings)), dtype=object if kind == "text" else None)


def typed_numbers(values: Cells) -> Vector:
    """Numbers as they are, booleans as 0 and 1, durations in seconds and dates in seconds since 1970. NaN for null."""
    if cell_type(values) == "date":
        values = values.cast(pa.timestamp("s"))
    if cell_type(values) == "time":
        values = values.cast(pa.time64("ns"))
    units = _UNITS_IN_A_SECOND[values.type.unit] if pa.types.is_temporal(values.type) else None
    counts = values if units is None else values.cast(pa.int64())
    numbers: Vector = counts.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return numbers if units is None else numbers / units


def without_types(cells: Cells) -> Cells:
    """As text, unless they are plain numbers."""
    if pa.types.is_struct(cells.type):
        return cells.field("text")
    return cells if cell_type(cells) in ("integer", "float") else cells.cast(TEXT)
