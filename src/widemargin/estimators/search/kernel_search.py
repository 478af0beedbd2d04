"""What `SVCCV` and `SVRCV` share: the search, its fitted attributes, and the refit."""

import inspect
import math
import time
import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError

from widemargin.estimators.base.kernel_machine import KERNEL_RULES
from widemargin.estimators.base.on_cluster import placed_for_kernels
from widemargin.estimators.base.parameters import NONE, Rule, check_parameters, number
from widemargin.estimators.base.rollback import all_or_nothing
from widemargin.estimators.base.shortfall import warn_unless_converged
from widemargin.estimators.search.cross_validation import CrossValidation
from widemargin.estimators.search.scoring import router_of
from widemargin.runtime.arrays import Array
from widemargin.runtime.job import running
from widemargin.runtime.state import Versioned
from widemargin.solvers.report import combine
from widemargin.training.multiclass.one_vs_one import OneVsOne
from widemargin.training.selection.search import Candidate, ParameterRange, best_of, search

_SEARCH_SHARE = 0.8  # Of `max_time`; the refit has the rest.


def _grid(wanted: str, accepts: Any) -> Rule:
    def check(values: Any) -> bool:
        return np.ndim(values) == 1 and len(values) > 0 and all(accepts(value) for value in values)

    return Rule(f"a list of {wanted}", check) | NONE


_HOW_MANY = number("a count", lambda value: value > 0, Integral)
_SEARCH_RULES = KERNEL_RULES | {
    "Cs": _grid("positive numbers", KERNEL_RULES["tol"].accepts) | _HOW_MANY,
    "gammas": _grid("numbers from 0 up, 'scale' or 'auto'", KERNEL_RULES["gamma"].accepts) | _HOW_MANY,
    "epsilons": _grid("numbers from 0 up", KERNEL_RULES["epsilon"].accepts),
}


class KernelSearch(Versioned, BaseEstimator):
    Cs: Any
    gammas: Any
    cv: Any
    scoring: Any
    kernel: Any
    max_iter: int
    max_time: float | None
    n_jobs: int | None
    verbose: int
    warm_start: bool
    best_estimator_: Any
    _model_class: Any
    __metadata_request__fit: ClassVar = {"groups": True}

    def get_metadata_routing(self) -> Any:
        """What `fit` uses and passes on, for scikit-learn's metadata routing."""
        return router_of(self)

    def _epsilon_range(self, problems: OneVsOne) -> tuple[ParameterRange, float]:
        """The tubes to try, and the scale of the targets."""
        return ParameterRange([0.0]), 1.0

    def _template(self) -> Any:
        own = self.get_params(deep=False)
        shared = {name: own[name] for name in inspect.signature(self._model_class).parameters if name in own}
        return self._model_class(**shared | {"verbose": False})

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any) -> Self:
        """Score settings by cross-validation, then fit the best on all the rows.

        Parameters
        ----------
        X, y, sample_weight
            As for `SVC.fit`. The weights count in the scores too, as `scoring` describes.
        groups : array-like of shape (n_samples,), optional
            Passed to the splitter.
        **params
            With scikit-learn's metadata routing on, whatever the splitter and the scorer have requested.

        Returns
        -------
        self
        """
        check_parameters(self, _SEARCH_RULES)
        started, limit = time.perf_counter(), self.max_time and _SEARCH_SHARE * self.max_time
        with all_or_nothing(self):
            with (
                running(type(self).__name__, self.n_jobs, limit, self.verbose) as job,
                placed_for_kernels(self, X, y, sample_weight, job) as given,
            ):
                validation = CrossValidation(self, *given, params | {"groups": groups}, job)
                scores = search(*validation.ranges, validation.evaluate, validation.out_of_time, validation.announce)
                cut_short = validation.out_of_time()
            best = _choose(validation, scores)
            self.cv_results_, self.n_splits_ = validation.results(), len(validation.folds)
            self.best_params_, self.best_score_ = validation.parameters(best), scores.get(best, math.nan)
            self.best_index_ = self.cv_results_["params"].index(self.best_params_)
            self.C_, self.gamma_ = best.C, best.gamma
            model = self.best_estimator_ if self.warm_start and hasattr(self, "best_estimator_") else self._template()
            left = self.max_time and max(self.max_time - (time.perf_counter() - started), 0.1 * self.max_time)
            model = _copy(model).set_params(**self._template().get_params() | self.best_params_ | {"max_time": left})
            self.best_estimator_ = model.fit(X, y, sample_weight).set_params(max_time=self.max_time)
        if validation.unfinished or cut_short:
            worst = combine(validation.unfinished or [replace(model.report_, status="max_time")], 0.0)
            warn_unless_converged(self, worst, "The search may have missed the best setting")
        return self

    def _best(self) -> Any:
        if "best_estimator_" not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")
        return self.best_estimator_

    def predict(self, X: Any) -> Array:
        """Predict with the best model."""
        return self._best().predict(X)  # type: ignore[no-any-return]

    def __getattr__(self, name: str) -> Any:
        """The best model's fitted attributes, such as `support_` and `report_`."""
        if name.endswith("_") and not name.startswith("_") and "best_estimator_" in self.__dict__:
            return getattr(self.best_estimator_, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = self._model_class(kernel=self.kernel).__sklearn_tags__().input_tags
        return tags


def _choose(validation: CrossValidation, scores: dict[Candidate, float]) -> Candidate:
    if not scores:
        return validation.record_untried()
    if all(map(math.isnan, scores.values())):
        if validation.failures:
            raise validation.failures[0]
        raise ValueError("Every setting scored NaN. Check that `scoring` suits the targets and the size of the folds.")
    if validation.failures:
        warnings.warn(
            f"Scoring failed {len(validation.failures)} times, and those scores are NaN: {validation.failures[0]!r}",
            stacklevel=3,
        )
    return best_of(scores)


def _copy(model: Any) -> Any:
    """A model that can be refitted without changing the original, whose arrays it shares."""
    twin = clone(model)
    vars(twin).update(vars(model))
    return twin
