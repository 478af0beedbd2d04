"""A model and the data file that it is to read, for the commands that take both."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from widemargin.cli.options import Reading
from widemargin.estimators.base.parameters import RULES
from widemargin.io.data import read_pieces
from widemargin.io.models.model_file import load
from widemargin.io.tabular.header import Expected
from widemargin.operators.gpu.availability import require
from widemargin.tables.examples import read_truth, warn_of_blank_targets
from widemargin.tables.model import PreparedModel
from widemargin.tables.schema import Schema, SparseSchema, UnseenValues
from widemargin.tables.scores import constant_guess, measure
from widemargin.tables.table import AnyTable, SparseTable, labelled_part
from widemargin.tables.wording import count


def load_prepared(path: str) -> PreparedModel:
    """A model file's model. An estimator that was saved from Python takes its features as they stand in the file."""
    model = load(path)
    return model if isinstance(model, PreparedModel) else PreparedModel.around(getattr(model, "best_estimator_", model))


def expected_by(schema: Schema | SparseSchema, predicts: bool = False) -> Expected:
    if isinstance(schema, SparseSchema):
        return Expected()
    names = [column.name for column in schema.used] if schema.has_header else []
    return Expected(names, schema.has_header, schema.missing or (), predicts)


def check_device(device: str) -> None:
    if not RULES["device"].accepts(device):
        raise ValueError(f"--device must be {RULES['device'].wanted}, not {device!r}.")
    if device != "cpu":
        require(device)


def open_both(
    model_file: str, data: str, reading: Reading, jobs: int | None, device: str = "cpu", predicts: bool = False
) -> tuple[PreparedModel, Iterator[AnyTable]]:
    check_device(device)
    model = load_prepared(model_file)
    model.estimator.set_params(n_jobs=jobs)
    if hasattr(model.estimator, "device"):
        model.estimator.set_params(device=device)
    if reading.missing and isinstance(model.schema, Schema):
        model.schema = replace(model.schema, missing=[*(model.schema.missing or ()), *reading.missing])
    pieces = read_pieces(data, reading.dialect, expected_by(model.schema, predicts))
    first = next(pieces)
    if isinstance(first, SparseTable) and getattr(model.estimator, "kernel", None) == "precomputed":
        raise ValueError(f"{model_file} has a precomputed kernel: give its kernel values as a table, such as CSV.")
    if isinstance(first, SparseTable) and not model.training:
        has_zero = 0 in first.matrix.indices
        if not has_zero and first.matrix.shape[1] <= model.encoder.width:
            warnings.warn(f"{data}: index 1 is taken for the estimator's first column, as in LIBSVM.", stacklevel=2)
        model = PreparedModel.around(model.estimator, first_index=0 if has_zero else 1)
    return model, chain([first], pieces)


def score_pieces(model: PreparedModel, pieces: Iterable[AnyTable], target: str | None = None) -> dict[str, Any]:
    unseen, truths, answers, first_blank = UnseenValues(), [], [], ""
    for piece in pieces:
        features = model.features(piece, unseen)
        truths.append(read_truth(model.schema, model.target, piece, target))
        answers.append(model.answers(features))
        if not first_blank and (blank := np.isnan(truths[-1])).any():
            first_blank = labelled_part(piece).where(int(np.argmax(blank)))
    unseen.check()
    unseen.warn()
    truth = np.concatenate(truths)
    known = ~np.isnan(truth)
    if not known.any():
        raise ValueError(f"No row has a target to score against, from {first_blank} on. `predict` needs none.")
    if first_blank:
        warn_of_blank_targets(int(np.sum(~known)), first_blank)
    truth = truth[known]
    if model.target.task == "classification" and (unknown := int(np.sum(truth < 0))):
        warnings.warn(f"Counted {count(unknown, 'row')} of a class that training never saw as wrong.", stacklevel=2)
    guess = constant_guess(model.target, truth) if model.guess is None else model.guess
    return measure(model.target, truth, np.concatenate(answers)[known], guess)
