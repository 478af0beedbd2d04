"""From examples to a model: tune on a sample, fit on everything, then score by cross-validation."""

import math
import time
import warnings
from collections.abc import Callable
from dataclasses import replace

from widemargin.operators.kernel.functions import WITHOUT_GAMMA
from widemargin.tables.examples import Examples
from widemargin.tables.fitting.cross_validation import cross_validate
from widemargin.tables.fitting.fit import fit_model
from widemargin.tables.fitting.options import TrainingOptions
from widemargin.tables.fitting.schedule import Schedule, saying_when_time_ran_out
from widemargin.tables.fitting.tuning import tune
from widemargin.tables.folds import N_FOLDS, sample_rows
from widemargin.tables.model import PreparedModel
from widemargin.tables.schema import SparseSchema

TUNING_ROWS, SCORING_ROWS = 5_000, 20_000
_FOLDS_OF_A_SAMPLE = 3
_SAVING_A_PAIR = 3e-5  # Seconds to write each class pair's report, which --max-time must leave.
# More rows support a narrower kernel than a small sample does: on covtype, four times gamma gains two points.
_NARROWER = (1, 2, 4, 8)
# Rows with this many sparse features, such as texts, are as good as separable: a curved boundary only costs time.
_LINEAR_FROM = 10_000


def train(
    examples: Examples,
    options: TrainingOptions,
    say: Callable[[str], None],
    verbose: bool = False,
    started: float | None = None,
) -> PreparedModel:
    """`say` hears of each stage, and `verbose` shows their progress bars. The time limit counts from `started`."""
    options.check(examples.target)
    saving = _SAVING_A_PAIR * math.comb(len(examples.target.classes), 2)
    schedule = Schedule(
        started or time.perf_counter(), options.max_time and max(options.max_time - saving, 1e-3), verbose
    )
    options = replace(options, kernel=options.kernel or _default_kernel(examples, options))
    sample, search = examples.take(sample_rows(examples.strata, SCORING_ROWS)), None
    if _has_open_choices(examples, options):
        gamma_is_open, few = options.gamma is None, examples.take(sample_rows(examples.strata, TUNING_ROWS))
        say(f"Tuning on {_portion(few, examples)}.")
        options, search = tune(few, options, schedule, N_FOLDS if len(few) == len(examples) else _FOLDS_OF_A_SAMPLE)
        if gamma_is_open and options.gamma is not None and len(sample) >= 2 * len(few) and schedule.is_early():
            say(f"Refining gamma on {_portion(sample, examples)}.")
            options, _ = tune(sample, options, schedule, 1, [options.gamma * step for step in _NARROWER])
    say(f"Fitting {len(examples):,} rows.")
    with saying_when_time_ran_out("the fit, so the model is usable but not optimal"):
        model = fit_model(examples, options, schedule.time_limit(0.9), verbose)
    model.estimator.set_params(verbose=False, max_time=None, n_jobs=None)
    say(f"Cross-validating on {_portion(sample, examples)}.")
    try:
        scores = cross_validate(sample, replace(options, probability=False), len(examples), schedule)
    except ValueError as error:  # The model itself is fine, so it is kept.
        warnings.warn(f"There is no cross-validated score. {error}", stacklevel=2)
        scores = None
    model.training = {"rows": len(examples), "features": model.encoder.width, "cv": scores, "search": search}
    return model


def _portion(sample: Examples, examples: Examples) -> str:
    return f"{'a sample of ' if len(sample) < len(examples) else ''}{len(sample):,} rows"


def _default_kernel(examples: Examples, options: TrainingOptions) -> str:
    is_wide = isinstance(examples.schema, SparseSchema) and examples.values.shape[1] >= _LINEAR_FROM
    wants_plane = options.hard_margin or options.budget is not None or (is_wide and examples.target.task != "one-class")
    return "linear" if wants_plane and options.gamma is None else "rbf"


def _has_open_choices(examples: Examples, options: TrainingOptions) -> bool:
    if not options.tune or options.hard_margin or options.budget is not None or examples.target.task == "one-class":
        return False
    return options.C is None or (options.gamma is None and options.kernel not in WITHOUT_GAMMA)
