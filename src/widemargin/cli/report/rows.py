"""A data file's rows as the report's pictures and tables need them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from widemargin.plot.plot_data import PlotData
from widemargin.tables.examples import Examples, read_truth
from widemargin.tables.model import PreparedModel
from widemargin.tables.schema import Schema, UnseenValues
from widemargin.tables.table import AnyTable, labelled_part


def examples_of(model: PreparedModel, pieces: Sequence[AnyTable], target: str | None) -> Examples:
    """The rows that have a target, of a class that the model knows."""
    parts = [model.schema.read(piece, UnseenValues()) for piece in pieces]
    values = sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.vstack(parts)
    truth = np.concatenate([read_truth(model.schema, model.target, piece, target) for piece in pieces])
    lines = np.concatenate([labelled_part(piece).lines for piece in pieces])
    usable = np.flatnonzero(truth >= 0 if model.target.task == "classification" else ~np.isnan(truth))
    if not len(usable):
        raise ValueError(f"No row of {labelled_part(pieces[0]).source} has a class that the model knows.")
    return Examples(model.schema, model.target, values, truth, lines).take(usable)


def plot_data_of(model: PreparedModel, examples: Examples) -> PlotData:
    """In the file's own units where every column is a number, and as prepared features otherwise."""
    schema, target = model.schema, model.target

    def prepare(values: Any) -> Any:
        return model.named(model.encoder.transform(values))

    if isinstance(schema, Schema) and all(column.categories is None for column in schema.used):
        steps, X, names = [prepare], examples.values, [column.name for column in schema.used]
    else:
        steps, X, names = [], prepare(examples.values), model.get_feature_names_out()
    y = examples.strata if target.task == "classification" else examples.truth
    units = model.target_centre, model.target_spread
    return PlotData(model.estimator, steps, X, y, names, target.classes.values, target.name or "y", *units)
