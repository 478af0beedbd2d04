"""A training table with its types decided: values and targets, ready to be split and prepared."""

import re
import warnings
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from widemargin.runtime.arrays import Array, Indices, Matrix, Vector
from widemargin.runtime.sparse_columns import stored_columns
from widemargin.tables.cells import read_words
from widemargin.tables.class_numbers import judge_whole_numbers
from widemargin.tables.inference import infer_schema
from widemargin.tables.schema import Choices, Schema, SparseSchema, UnseenValues
from widemargin.tables.table import AnyTable, SparseTable, Table, labelled_part
from widemargin.tables.target import Target, Task, infer_target, may_be_class_numbers
from widemargin.tables.wording import count, listing


@dataclass(frozen=True)
class Examples:
    schema: Schema | SparseSchema
    target: Target
    values: Matrix
    truth: Vector
    lines: Indices

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, rows: Array) -> Self:
        return replace(self, values=self.values[rows], truth=self.truth[rows], lines=self.lines[rows])

    @property
    def strata(self) -> Indices:
        """What samples and folds keep in proportion."""
        return self.truth.astype(np.int64) if self.target.task == "classification" else np.zeros(len(self), np.int64)


def gather(table: AnyTable, target_name: str | None, task: Task | None, choices: Choices) -> Examples:
    """Decide the task and the column types, and leave out the rows that have no target."""
    places = labelled_part(table)
    position = _target_position(table, target_name, task)
    if position is None or task == "one-class":
        target, truth = Target(None, "one-class"), np.zeros(len(table))
    else:
        target = infer_target(places, position, task, choices)
        truth = target.read(places, position, choices.missing)
    schema, values = _read_features(table, position, choices, truth, bool(target.classes))
    examples = Examples(schema, target, values, truth, places.lines)
    if task is None and target.task == "regression" and _has_class_numbers(examples, places):
        return gather(table, target_name, "classification", choices)
    if (blank := np.isnan(truth)).any():
        row = int(np.argmax(blank))
        cell = places.cell(row, position) if position is not None else ""
        hint = (
            f' (if {cell!r} is a class, give --missing "")' if cell in ("NA", "null", "NULL") and target.classes else ""
        )
        warn_of_blank_targets(int(blank.sum()), places.where(row) + hint)
        examples = examples.take(np.flatnonzero(~blank))
    _check_enough(examples, places.source)
    return examples


def _read_features(
    table: AnyTable, target: int | None, choices: Choices, truth: Vector, has_classes: bool
) -> tuple[Schema | SparseSchema, Matrix]:
    if isinstance(table, Table):
        schema, parsed = infer_schema(table, target, choices, truth, has_classes)
        return schema, schema.read(table, UnseenValues(), parsed)
    source = table.labels.source
    if choices.drop or choices.keep or choices.categorical:
        raise ValueError(f"--drop, --keep and --categorical need named columns, and {source} has only indices.")
    if not len(indices := stored_columns(table.matrix)):
        raise ValueError(f"{source} has no feature other than zeros.")
    return SparseSchema(indices), SparseSchema(indices).read(table, UnseenValues())


def _has_class_numbers(examples: Examples, table: Table) -> bool:
    target, known = examples.target, np.flatnonzero(~np.isnan(examples.truth))
    if target.unit or target.cell_type or not may_be_class_numbers(examples.truth[known]):
        return False
    rows = examples if len(known) == len(examples) else examples.take(known)
    verdict = judge_whole_numbers(rows.truth, rows.schema, rows.values)
    # Codes have leading zeros, and so have the amounts in an old export. Hours and weeks have them anyway.
    spellings = read_words(table.columns[table.position(str(target.name))], None).spellings
    if any(re.fullmatch(r"0\d\d+", word) for word in spellings):
        verdict = "unclear" if verdict == "amounts" else "classes"
    if verdict == "unclear":
        raise ValueError(
            f"{table.source}, column {target.name!r} holds {len(np.unique(rows.truth)):,} different whole numbers, "
            "which may name classes or be amounts. Say which with --task classification or --task regression."
        )
    return verdict == "classes"


def read_truth(schema: Schema | SparseSchema, target: Target, table: AnyTable, name: str | None = None) -> Vector:
    """A later table's own targets. `name` is their column, if it is not named as in training."""
    if target.task == "one-class":
        return np.zeros(len(table))
    if isinstance(table, SparseTable) or isinstance(schema, SparseSchema):
        return target.read(labelled_part(table), 0, None)
    if (name := name or target.name) is None:
        raise ValueError("This model does not know its target's name. Give it with --target.")
    table = schema.align(table)
    return target.read(table, table.position(name), schema.missing, schema.decimal)


def check_scorable(examples: Examples, table: AnyTable) -> None:
    """Find a test file's faults before the long work, not after it."""
    unseen = UnseenValues()
    examples.schema.read(table, unseen)
    unseen.check()
    if np.isnan(read_truth(examples.schema, examples.target, table)).all():
        raise ValueError(f"No row of {labelled_part(table).source} has a target to score against.")


def warn_of_blank_targets(n_rows: int, first: str) -> None:
    warnings.warn(f"Left out {count(n_rows, 'row')} with no target; the first is {first}.", stacklevel=2)


def _target_position(table: AnyTable, name: str | None, task: Task | None) -> int | None:
    if isinstance(table, SparseTable):
        if name not in (None, "label", "1"):
            raise ValueError(
                f"{table.labels.source} is in LIBSVM's format, where the label comes first: omit --target."
            )
        return 0
    if name is None and task != "one-class":
        raise ValueError(f"Name the column of {table.source} to predict with --target. {table.describe_columns()}")
    return None if name is None else table.position(name)


def _check_enough(examples: Examples, source: str) -> None:
    target = examples.target
    if len(examples) < 2:
        rows = "rows" if target.task == "one-class" else "rows with a target"
        raise ValueError(f"Training needs at least 2 {rows}, and {source} has {len(examples)}.")
    if target.task != "classification":
        return
    if len(target.classes) < 2:
        raise ValueError(
            f"{source}, column {target.name!r} holds only {target.classes.values[0]!r}. Classification needs two "
            "classes; --one-class learns what is normal from one."
        )
    if len(lone := np.flatnonzero(np.bincount(examples.strata) == 1)):
        line = examples.lines[np.argmax(examples.strata == lone[0])]
        labels = listing([target.classes.values[place] for place in lone], 5)
        warnings.warn(f"Only one row has the class {labels} (see line {line}). Is it a typing slip?", stacklevel=2)
