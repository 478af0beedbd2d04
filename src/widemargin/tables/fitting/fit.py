"""Fit the preparation and the estimator once, with the options as they stand."""

from typing import Any

import numpy as np

from widemargin.runtime.arrays import Matrix
from widemargin.tables.encoders import centre_and_spread, fit_encoder
from widemargin.tables.examples import Examples
from widemargin.tables.fitting.options import TrainingOptions
from widemargin.tables.model import PreparedModel
from widemargin.tables.scores import constant_guess
from widemargin.tables.target import naming_classes
from widemargin.training.formulations.hard_margin import NotSeparableError


def prepare(examples: Examples, options: TrainingOptions) -> tuple[PreparedModel, Matrix, Any]:
    """A model whose preparation is fitted and whose estimator is not, with what that estimator is to see."""
    target, truth = examples.target, examples.truth
    encoder = fit_encoder(examples.schema, examples.values, options.scale)
    centre, spread = map(float, centre_and_spread(truth)) if target.task == "regression" else (0.0, 1.0)
    estimator, guess = options.estimator(target, spread), constant_guess(target, truth)
    model = PreparedModel(examples.schema, encoder, target, estimator, centre, spread, guess)
    y = {"classification": examples.strata, "regression": (truth - centre) / spread, "one-class": None}[target.task]
    return model, encoder.transform(examples.values), y


def fit_model(
    examples: Examples, options: TrainingOptions, max_time: float | None, verbose: bool = False
) -> PreparedModel:
    model, features, y = prepare(examples, options)
    try:
        with naming_classes(examples.target.classes.values):
            model.estimator.set_params(max_time=max_time, verbose=verbose).fit(features, y)
    except NotSeparableError as error:
        lines = examples.lines[np.asarray(error.rows, dtype=np.int64)].tolist()
        shown = ", ".join(map(str, sorted(lines)[:12])) + (f" and {len(lines) - 12:,} more" if len(lines) > 12 else "")
        raise ValueError(
            f"No boundary of the {options.kernel} kernel separates the classes: the rows on lines {shown} rule one "
            "out. Leave out --hard-margin to allow some slack."
        ) from error
    return model
