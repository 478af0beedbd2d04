"""The score that training reports, from folds that each have a preparation of their own."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from widemargin.runtime.arrays import Indices, Matrix
from widemargin.runtime.job import running
from widemargin.tables.examples import Examples
from widemargin.tables.fitting.fit import fit_model
from widemargin.tables.fitting.options import TrainingOptions
from widemargin.tables.fitting.schedule import Schedule
from widemargin.tables.folds import FEW_DISTINCT, first_copies, make_folds
from widemargin.tables.scores import constant_guess, measure


def cross_validate(sample: Examples, options: TrainingOptions, n_rows: int, schedule: Schedule) -> dict[str, Any]:
    """Every row is predicted by a model, and a preparation, that saw neither it nor a copy of it."""
    groups = _copies(sample)
    n_distinct = len(np.unique(groups))
    if n_distinct < 2:
        raise ValueError("All rows have the same features.")
    if n_distinct < FEW_DISTINCT * len(sample):
        warnings.warn(
            f"Only {n_distinct:,} rows differ in their features. The cross-validated score is for combinations that "
            "training never saw; --test scores the model on a file.",
            stacklevel=2,
        )
    # These are not the folds that tuning chose its winner on.
    folds = make_folds(groups, sample.strata, seed=1)
    answers, guesses = np.empty(len(sample)), np.empty(len(sample))
    with running("Cross-validation", 1, verbose=schedule.verbose) as job:
        for done, (training, held_out) in enumerate(folds, start=1):
            part = sample.take(training)
            answers[held_out] = guesses[held_out] = constant_guess(sample.target, part.truth)
            if sample.target.task != "classification" or np.ptp(part.truth) > 0:
                answers[held_out] = _held_out_answers(part, sample.values[held_out], options, n_rows, schedule)
            job.progress(done / len(folds))
    return measure(sample.target, sample.truth, answers, guesses) | {"folds": len(folds)}


def _copies(sample: Examples) -> Indices:
    """A group for each row, which it shares with identical rows unless those are observations in their own right."""
    rows = np.arange(len(sample))
    if sample.target.task == "one-class":  # It learns where rows crowd, and a crowd that is held out whole is rare.
        return rows
    groups = first_copies(sample.values)
    n_distinct, n_disputed = len(np.unique(groups)), len(np.unique(groups[sample.truth != sample.truth[groups]]))
    # Copies of one record would agree on its target.
    are_repeats = n_distinct < FEW_DISTINCT * len(sample) and n_disputed > FEW_DISTINCT * n_distinct
    return rows if are_repeats and n_distinct > 1 else groups


def _held_out_answers(part: Examples, values: Matrix, options: TrainingOptions, n_rows: int, schedule: Schedule) -> Any:
    if schedule.is_over():
        raise ValueError("--max-time ran out.")
    if options.budget is not None:  # Total slack grows with the number of rows.
        options = replace(options, budget=options.budget * len(part) / n_rows)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The fit on all rows has said whatever there is to say.
        model = fit_model(part, options, schedule.time_limit(1.0))
    if model.estimator.report_.status == "max_time":
        raise ValueError("--max-time ran out.")
    features = model.encoder.transform(values)
    return model.answers(features)
