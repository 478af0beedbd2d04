"""Tell a column that numbers the rows from one that measures them.

In a file that was ever sorted by its target, a row number predicts the target perfectly, and says nothing of new rows.
"""

import re

import numpy as np

from widemargin.runtime.arrays import Vector
from widemargin.tables.table import Table

# With no more rows than this, distinct values show nothing.
_FEW_ROWS = 10
# Larger than any identifier of 128 bits, and small enough for the gaps to add up without overflow.
_LARGEST_INDEX = 1e40
# In standard errors.
_SIGNIFICANT = 4
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key)$|^(index|row ?names?)$)|[a-z]I[dD]$")
# What pandas, readr, Arrow and Polars call an index that had no name.
_SAVED_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)*|\.\.\.1|level_0|__index_level_\d+__|row_nr")
_ROW_WORD = "row|line|obs|observation|case|record|sample|serial|seq|instance|idx"
# "X" is what R's read.csv calls a column with no name.
_COUNTER_NAME = re.compile(rf"X(\.\d+)?|#|(?i:{_ROW_WORD}|({_ROW_WORD}|s|sl|sr)?[\W_]*(no|nr|num|number|index)\.?)")
_MEASURE_NAME = re.compile(
    r"(?i)(^|[\W_])(x|t|time|timestamp|second|minute|hour|day|doy|week|month|quarter|year|age|period|step|epoch|cycle)"
    r"s?($|[\W_]|of)"
)


def reason_against_index(table: Table, position: int, values: Vector, truth: Vector, has_classes: bool) -> str:
    """Why a column of numbers is left out as an index, or "" for a measurement. `truth` is each row's target."""
    name, filled = table.names[position], values[~np.isnan(values)]
    if _is_saved_index(table, position) and _are_mostly_distinct(filled):
        return "row number"
    if len(filled) <= _FEW_ROWS or np.any(filled != np.rint(filled)) or np.abs(filled).max() > _LARGEST_INDEX:
        return ""
    steps = np.diff(np.sort(values))
    if _IDENTIFIER_NAME.search(name) and np.count_nonzero(steps > 0) + 1 > len(filled) / 2:
        return "identifier"
    is_range = bool(np.all(steps == 1))
    is_dense = is_range or (position == 0 and _is_range_with_gaps(steps))
    has_counter_name = _COUNTER_NAME.fullmatch(name) is not None
    may_be_years = 1700 < filled.min() < filled.max() < 2200
    if len(table.names) <= 2 or may_be_years or not (is_dense or (has_counter_name and np.all(steps > 0))):
        return ""
    if (is_dense and has_counter_name) or (is_range and position == 0 and not table.has_header):
        return "row number"
    if not has_counter_name and _MEASURE_NAME.search(re.sub("(?<=[a-z])(?=[A-Z])", " ", name)):
        return ""
    in_order = truth[np.argsort(values)]
    in_order = in_order[~np.isnan(in_order)]
    if not _neighbours_agree(in_order, has_classes):
        return "row number" if is_range else ""
    if has_classes or np.all(np.diff(in_order) >= 0) or np.all(np.diff(in_order) <= 0):
        raise ValueError(
            f"{table.source}, column {name!r} gives each row its own whole number, and the target follows their order. "
            f"If it only numbers the rows, it would give the answer away: leave it out with --drop {name!r}. If it "
            f"is a measurement, say so with --keep {name!r}."
        )
    return ""


def _is_saved_index(table: Table, position: int) -> bool:
    """pandas and R put the index first, and leave its name empty."""
    if _SAVED_INDEX_NAME.fullmatch(table.names[position]):
        return True
    if table.names[-1] == f"column {len(table.names)}":  # No column has a name, it seems.
        return False
    return all(table.names[place] == f"column {place + 1}" for place in range(position + 1))


def _are_mostly_distinct(values: Vector) -> bool:
    """Or just many: an index repeats after `concat`, or sampling with replacement."""
    return len(np.unique(values)) > min(_FEW_ROWS, len(values) / 2)


def _is_range_with_gaps(steps: Vector) -> bool:
    """As sampling or filtering leaves an index. Measurements this dense would repeat, about n²/(2·span) times."""
    return bool(np.all(steps > 0) and steps.min() == 1 and len(steps) ** 2 > 20 * steps.sum())


def _neighbours_agree(targets: Vector, has_classes: bool) -> bool:
    """Whether neighbours are more alike than chance: by Cohen's kappa, or by the correlation of their ranks."""
    _, codes, counts = np.unique(targets, return_inverse=True, return_counts=True)
    if len(counts) < 2:
        return False
    if has_classes:
        chance = np.sum((counts / len(codes)) ** 2)
        agreement = (np.mean(codes[1:] == codes[:-1]) - chance) / (1 - chance)
    else:
        ranks = np.cumsum(counts)[codes] - counts[codes] / 2 - len(codes) / 2
        agreement = ranks[1:] @ ranks[:-1] / (ranks @ ranks)
    return bool(agreement * np.sqrt(len(codes)) > _SIGNIFICANT)
