"""From examples to a model: tune on a sample, fit on everything, then score by cross-validation."""

import math
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from widemargin.estimators.base.validation import OutOfTimeWarning
from widemargin.estimators.tuned import SVCCV, SVRCV
from widemargin.runtime.arrays import Indices, Matrix
from widemargin.runtime.job import running
from widemargin.tables.encoders import centre_and_spread, fit_encoder
from widemargin.tables.examples import Examples
from widemargin.tables.folds import N_FOLDS, make_folds, sample_rows, twin_groups
from widemargin.tables.model import PreparedModel
from widemargin.tables.recipe import Recipe
from widemargin.tables.schema import SparseSchema
from widemargin.tables.scores import constant_guess, measure
from widemargin.tables.target import naming_classes
from widemargin.training.formulations.hard_margin import NotSeparableError

TUNING_ROWS, SCORING_ROWS = 5_000, 20_000
_FOLDS_OF_A_SAMPLE = 3
# Of --max-time, for each stage of the search.
_TUNING_SHARE = 0.3
_SAVING_A_PAIR = 3e-5  # Seconds to write each class pair's report, which --max-time must leave.
# More rows support a narrower kernel than a small sample does: on covtype, four times gamma gains two points.
_NARROWER = (1, 2, 4, 8)
# Rows with this many sparse features, such as texts, are as good as separable: a curved boundary only costs time.
_LINEAR_FROM = 10_000
# With fewer distinct rows than this share, repeats are the nature of the data and new rows will be repeats too.
_FEW_DISTINCT = 0.1


@dataclass(frozen=True)
class _Session:
    started: float
    max_time: float | None
    verbose: bool

    def is_early(self) -> bool:
        return self.max_time is None or time.perf_counter() - self.started < _TUNING_SHARE * self.max_time

    def is_over(self) -> bool:
        return self.max_time is not None and time.perf_counter() - self.started >= self.max_time

    def time_limit(self, share: float) -> float | None:
        """A share of the time that is left."""
        return self.max_time and max(share * (self.started + self.max_time - time.perf_counter()), 1e-3)


def train(
    examples: Examples, recipe: Recipe, say: Callable[[str], None], verbose: bool = False, started: float | None = None
) -> PreparedModel:
    """`say` hears of each stage, and `verbose` shows their progress bars. The time limit counts from `started`."""
    recipe.check(examples.target)
    saving = _SAVING_A_PAIR * math.comb(len(examples.target.classes), 2)
    session = _Session(started or time.perf_counter(), recipe.max_time and max(recipe.max_time - saving, 1e-3), verbose)
    recipe = replace(recipe, kernel=recipe.kernel or _default_kernel(examples, recipe))
    sample, search = examples.take(sample_rows(examples.strata, SCORING_ROWS)), None
    if _has_open_choices(examples, recipe):
        gamma_is_open, few = recipe.gamma is None, examples.take(sample_rows(examples.strata, TUNING_ROWS))
        say(f"Tuning on {_portion(few, examples)}.")
        recipe, search = _tune(few, recipe, session, N_FOLDS if len(few) == len(examples) else _FOLDS_OF_A_SAMPLE)
        if gamma_is_open and recipe.gamma is not None and len(sample) >= 2 * len(few) and session.is_early():
            say(f"Refining gamma on {_portion(sample, examples)}.")
            recipe, _ = _tune(sample, recipe, session, 1, [recipe.gamma * step for step in _NARROWER])
    say(f"Fitting {len(examples):,} rows.")
    with _saying_when_time_ran_out("the fit, so the model is usable but not optimal"):
        model = _fit(examples, recipe, session.time_limit(0.9), verbose)
    model.estimator.set_params(verbose=False, max_time=None, n_jobs=None)
    say(f"Cross-validating on {_portion(sample, examples)}.")
    try:
        scores = _cross_validate(sample, replace(recipe, probability=False), len(examples), session)
    except ValueError as error:  # The model itself is fine, so it is kept.
        warnings.warn(f"There is no cross-validated score. {error}", stacklevel=2)
        scores = None
    model.training = {"rows": len(examples), "features": model.encoder.width, "cv": scores, "search": search}
    return model


@contextmanager
def _saying_when_time_ran_out(stage: str) -> Iterator[None]:
    """An estimator's own warning would quote its share of the time, and advise scaling that is done already."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    for warning in caught:
        ran_out = issubclass(warning.category, OutOfTimeWarning)
        warnings.warn(f"--max-time ran out during {stage}." if ran_out else warning.message, stacklevel=3)


def _portion(sample: Examples, examples: Examples) -> str:
    return f"{'a sample of ' if len(sample) < len(examples) else ''}{len(sample):,} rows"


def _default_kernel(examples: Examples, recipe: Recipe) -> str:
    is_wide = isinstance(examples.schema, SparseSchema) and examples.values.shape[1] >= _LINEAR_FROM
    wants_plane = recipe.hard_margin or recipe.budget is not None or (is_wide and examples.target.task != "one-class")
    return "linear" if wants_plane and recipe.gamma is None else "rbf"


def _has_open_choices(examples: Examples, recipe: Recipe) -> bool:
    if not recipe.tune or recipe.hard_margin or recipe.budget is not None or examples.target.task == "one-class":
        return False
    return recipe.C is None or (recipe.gamma is None and recipe.kernel != "linear")


def _prepare(examples: Examples, recipe: Recipe) -> tuple[PreparedModel, Matrix, Any]:
    """A model whose preparation is fitted and whose estimator is not, with what that estimator is to see."""
    target, truth = examples.target, examples.truth
    encoder = fit_encoder(examples.schema, examples.values, recipe.scale)
    centre, spread = map(float, centre_and_spread(truth)) if target.task == "regression" else (0.0, 1.0)
    estimator, guess = recipe.estimator(target, spread), constant_guess(target, truth)
    model = PreparedModel(examples.schema, encoder, target, estimator, centre, spread, guess)
    y = {"classification": examples.strata, "regression": (truth - centre) / spread, "one-class": None}[target.task]
    return model, encoder.transform(examples.values), y


def _fit(examples: Examples, recipe: Recipe, max_time: float | None, verbose: bool = False) -> PreparedModel:
    model, features, y = _prepare(examples, recipe)
    try:
        with naming_classes(examples.target.classes.values):
            model.estimator.set_params(max_time=max_time, verbose=verbose).fit(features, y)
    except NotSeparableError as error:
        lines = examples.lines[np.asarray(error.rows, dtype=np.int64)].tolist()
        shown = ", ".join(map(str, sorted(lines)[:12])) + (f" and {len(lines) - 12:,} more" if len(lines) > 12 else "")
        raise ValueError(
            f"No boundary of the {recipe.kernel} kernel separates the classes: the rows on lines {shown} rule one "
            "out. Leave out --hard-margin to allow some slack."
        ) from error
    return model


def _tune(
    sample: Examples, recipe: Recipe, session: _Session, n_folds: int, gammas: list[float] | None = None
) -> tuple[Recipe, list[dict[str, float]] | None]:
    """Fill in the recipe's open choices, or choose among `gammas`, on the first folds. Also give each score."""
    groups = twin_groups(sample.values)
    if len(np.unique(groups)) < max(N_FOLDS, _FEW_DISTINCT * len(sample)):
        groups = np.arange(len(sample))
    is_regression = sample.target.task == "regression"
    folds = make_folds(groups, sample.strata, seed=0)
    folds = [fold for fold in folds if is_regression or len(np.unique(sample.truth[fold[0]])) > 1][:n_folds]
    if not folds:
        return recipe, None
    model, features, y = _prepare(sample, recipe)
    fixed = {"Cs": recipe.C, "gammas": recipe.gamma}
    if is_regression:
        fixed["epsilons"] = None if recipe.epsilon is None else recipe.epsilon / model.target_spread
    grid = {name: [value] for name, value in fixed.items() if value is not None}
    search_class: Any = SVRCV if is_regression else SVCCV
    search = search_class(
        **(grid if gammas is None else grid | {"gammas": gammas}),
        **recipe.shared_parameters(sample.target),
        scoring="neg_root_mean_squared_error" if is_regression else None,
        cv=folds,
        max_time=session.time_limit(_TUNING_SHARE),
        verbose=session.verbose,
    )
    with _saying_when_time_ran_out("the search, which may have missed the best parameters"):
        search.fit(features, y)
    if np.isnan(search.best_score_):  # There was no time to score any setting.
        return recipe, None
    results = search.cv_results_
    units = {"C": 1.0, "gamma": 1.0, "epsilon": model.target_spread}

    def in_units(parameters: dict[str, Any]) -> dict[str, Any]:
        return {name: float(parameters[name]) * unit for name, unit in units.items() if name in parameters}

    scores = np.abs(results["mean_test_score"]) * model.target_spread
    cells = [in_units(cell) | {"score": float(score)} for cell, score in zip(results["params"], scores, strict=True)]
    return replace(recipe, **in_units(search.best_params_)), cells


def _cross_validate(sample: Examples, recipe: Recipe, n_rows: int, session: _Session) -> dict[str, Any]:
    """Every row is predicted by a model, and a preparation, that saw neither it nor a copy of it."""
    groups = _copies(sample)
    n_distinct = len(np.unique(groups))
    if n_distinct < 2:
        raise ValueError("All rows have the same features.")
    if n_distinct < _FEW_DISTINCT * len(sample):
        warnings.warn(
            f"Only {n_distinct:,} rows differ in their features. The cross-validated score is for combinations that "
            "training never saw; --test scores the model on a file.",
            stacklevel=2,
        )
    # These are not the folds that tuning chose its winner on.
    folds = make_folds(groups, sample.strata, seed=1)
    answers, guesses = np.empty(len(sample)), np.empty(len(sample))
    with running("Cross-validation", 1, verbose=session.verbose) as job:
        for done, (training, held_out) in enumerate(folds, start=1):
            part = sample.take(training)
            answers[held_out] = guesses[held_out] = constant_guess(sample.target, part.truth)
            if sample.target.task != "classification" or np.ptp(part.truth) > 0:
                answers[held_out] = _held_out_answers(part, sample.values[held_out], recipe, n_rows, session)
            job.progress(done / len(folds))
    return measure(sample.target, sample.truth, answers, guesses) | {"folds": len(folds)}


def _copies(sample: Examples) -> Indices:
    """A group for each row, which it shares with identical rows unless those are observations in their own right."""
    rows = np.arange(len(sample))
    if sample.target.task == "one-class":  # It learns where rows crowd, and a crowd that is held out whole is rare.
        return rows
    groups = twin_groups(sample.values)
    n_distinct, n_disputed = len(np.unique(groups)), len(np.unique(groups[sample.truth != sample.truth[groups]]))
    # Copies of one record would agree on its target.
    are_repeats = n_distinct < _FEW_DISTINCT * len(sample) and n_disputed > _FEW_DISTINCT * n_distinct
    return rows if are_repeats and n_distinct > 1 else groups


def _held_out_answers(part: Examples, values: Matrix, recipe: Recipe, n_rows: int, session: _Session) -> Any:
    if session.is_over():
        raise ValueError("--max-time ran out.")
    if recipe.budget is not None:  # Total slack grows with the number of rows.
        recipe = replace(recipe, budget=recipe.budget * len(part) / n_rows)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The fit on all rows has said whatever there is to say.
        model = _fit(part, recipe, session.time_limit(1.0))
    if model.estimator.report_.status == "max_time":
        raise ValueError("--max-time ran out.")
    features = model.encoder.transform(values)
    return model.answers(features)
