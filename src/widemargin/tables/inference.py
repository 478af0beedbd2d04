"""Decide each column's type from the training table."""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np
import pyarrow.compute as pc

from widemargin.runtime.arrays import Vector
from widemargin.tables import cells
from widemargin.tables.cells import Numbers, Words
from widemargin.tables.row_numbers import reason_against_index
from widemargin.tables.schema import Choices, Column, Schema
from widemargin.tables.table import Table
from widemargin.tables.typed import DATES, DURATIONS, TEXT, Cells, cell_type, spelled
from widemargin.tables.units import find_unit, without_units
from widemargin.tables.vocabulary import Vocabulary, number_key, value_key

MOST_CATEGORIES = 50_000
# Up to this many distinct values are categories however few the rows, and a column of codes such as 0, 1, 2, "3+".
_FEW_VALUES = 10
# Up to this many distinct numbers may be codes.
_FEW_CODES = 50


def infer_schema(
    table: Table, target: int | None, choices: Choices, truth: Vector, has_classes: bool
) -> tuple[Schema, dict[str, Vector]]:
    """Decide each column's type. Also give the values of those that hold numbers, by name.

    The target's values, `truth`, serve only to tell a row number from a measurement.
    """
    drop, keep, categorical = (_positions(table, names) for names in (choices.drop, choices.keep, choices.categorical))
    if target in drop | keep | categorical:
        raise ValueError(f"{table.names[target]!r} is the target, so it cannot be dropped, kept or retyped.")
    as_words = categorical | {position for position, name in enumerate(table.names) if name in table.nominal}
    numeric = [position for position in range(len(table.names)) if position not in drop and position not in as_words]
    numbers = cells.read_number_columns(table, numeric, choices.missing)
    units = {at: unit for at in numeric if numbers[at].unread.any() and (unit := find_unit(table, at))}
    bare = without_units(table, units)
    numbers |= cells.read_number_columns(bare, list(units), choices.missing)
    columns, parsed = [], {}
    for position, name in enumerate(table.names):
        insisted, readings = position in keep or position in categorical, numbers.pop(position, None)
        if position == target:
            columns.append(Column(name, "target"))
        elif position in drop:
            columns.append(Column(name, "unused", reason="dropped"))
        elif readings is not None and holds_numbers(bare, position, readings):
            parsed[name] = values = cells.finite_values(table, position, readings, _remedy_for(readings))
            reason = "" if insisted else _reason_against_numbers(values)
            if not (insisted or reason):
                reason = reason_against_index(table, position, values, truth, has_classes)
            blanks, unit = int(np.isnan(values).sum()), units.get(position, "")
            columns.append(Column(name, "unused" if reason else "number", blanks=blanks, reason=reason, unit=unit))
        else:
            columns.append(_infer_other_column(table, position, position in as_words, insisted, choices))
    missing = None if choices.missing is None else list(choices.missing)
    decimal = table.notation.given or table.notation.shown or "."
    schema = Schema(columns, table.has_header, missing, decimal, keeps_types=True)
    if not schema.used:
        _refuse_unused(schema, table.source)
    return schema, parsed


def _refuse_unused(schema: Schema, source: str) -> NoReturn:
    reasons = "; ".join(f"{column.name!r}: {column.reason or 'the target'}" for column in schema.columns[:12])
    found = {column.reason for column in schema.columns}
    advice = " --keep uses dates or row numbers." if found & {"dates", "row number"} else ""
    if found & {"free text", "identifier"}:
        advice += " Text must first be turned into numbers, such as word counts, which a LIBSVM file can hold."
    raise ValueError(f"{source} has no column to learn from ({reasons}).{advice}")


def _positions(table: Table, names: Sequence[str]) -> set[int]:
    """An option holds one name, or several between commas."""
    parts = (part for name in names for part in ([name] if table.find(name) is not None else name.split(",")))
    return {table.position(part) for part in parts}


def holds_numbers(table: Table, position: int, numbers: Numbers) -> bool:
    """Whether a column is numeric, perhaps with a few faulty cells, and not words or codes of which some are digits."""
    if not numbers.unread.any():
        return not _tells_spellings_apart(table.columns[position], numbers)
    n_numbers = len(np.unique(numbers.values[~np.isnan(numbers.values)]))
    rare_fault = numbers.unread.sum() <= 0.01 * len(table) and n_numbers > 2
    if rare_fault or n_numbers <= _FEW_VALUES:
        return bool(rare_fault)
    return len(spelled(table.columns[position].filter(numbers.unread)).unique()) <= max(3, n_numbers // 10)


def _tells_spellings_apart(column: Cells, numbers: Numbers) -> bool:
    """Whether these are codes such as versions: a few values, of which `3.1` and `3.10`, say, both recur."""
    if column.type != TEXT or len(np.unique(numbers.values[: cells.GLANCE])) > _FEW_CODES:
        return False
    if not len(np.unique(numbers.values)) < len(column.unique()) <= _FEW_CODES:
        return False
    counts = pc.value_counts(column).to_pylist()
    recurring = (item["values"].strip() for item in counts if item["counts"] > 1 and item["values"])
    keys = {value_key(word) for word in recurring if cells.is_plain_number(word)}
    # Where many numbers have two spellings, two programs have written the column.
    return 0 < len(keys) - len(set(map(number_key, keys))) <= 2


def repeats_like_categories(numbers: Numbers) -> bool:
    """Only then is it good advice to read numbers as categories or classes."""
    return len(np.unique(numbers.values)) <= min(_FEW_CODES, len(numbers.values) / 5)


def _remedy_for(numbers: Numbers) -> str:
    if numbers.unread.any() and repeats_like_categories(numbers):
        return "; --categorical reads the column as categories"
    return ""


def _infer_other_column(table: Table, position: int, as_words: bool, insisted: bool, choices: Choices) -> Column:
    name, kind = table.names[position], "text" if as_words else cell_type(table.columns[position])
    if kind in DURATIONS:
        seconds = cells.read_durations(table, position, choices.missing)
        reason = "" if insisted else _reason_against_numbers(seconds)
        return Column(name, "unused" if reason else "duration", blanks=int(np.isnan(seconds).sum()), reason=reason)
    if kind in DATES and not insisted:
        return Column(name, "unused", reason="dates")
    words = cells.read_words(table.columns[position], choices.missing)
    blanks = int(np.sum(words.codes < 0))
    if not words.spellings:
        return Column(name, "unused", reason="blank")
    if kind in DATES or (not as_words and cells.looks_like_dates(words.spellings)):
        return Column(name, "date", blanks=blanks) if insisted else Column(name, "unused", reason="dates")
    if not insisted and (reason := _reason_against_words(words)):
        return Column(name, "unused", reason=reason)
    if len(words.spellings) > MOST_CATEGORIES:
        raise ValueError(
            f"{table.source}, column {name!r} has {len(words.spellings):,} categories, and the limit is "
            f"{MOST_CATEGORIES:,}. Leave it out with --drop."
        )
    return Column(name, "category", Vocabulary.of(words, name, choices.match_case), blanks)


def _reason_against_numbers(values: Vector) -> str:
    if np.isnan(values).all():
        return "blank"
    return "one value" if values.min() == values.max() else ""


def _reason_against_words(words: Words) -> str:
    n_values, n_filled = len(words.spellings), int(np.sum(words.codes >= 0))
    if n_values == 1 and n_filled == len(words.codes):
        return "one value"
    if n_values <= max(_FEW_VALUES, n_filled / 2):
        return ""
    return "free text" if np.mean([" " in word for word in words.spellings[:1000]]) > 0.5 else "identifier"
