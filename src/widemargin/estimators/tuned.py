"""Estimators that choose their own parameters by cross-validation."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from widemargin.estimators.base.docstrings import documented
from widemargin.estimators.base.kernel_classifier import wants_probabilities
from widemargin.estimators.base.mixins import Classifier, Regressor
from widemargin.estimators.classifiers import SVC
from widemargin.estimators.regressors import SVR
from widemargin.estimators.search.kernel_search import KernelSearch
from widemargin.runtime.arrays import Array
from widemargin.training.multiclass.one_vs_one import OneVsOne
from widemargin.training.selection.search import ParameterRange


@documented
class SVCCV(Classifier, KernelSearch):
    """`SVC` with C and gamma chosen by cross-validation, reusing kernel values and earlier solutions.

    Parameters
    ----------
    Cs, gammas : list, int or None, default=None
        The values to try, or how many, evenly spaced in logarithm. None searches coarse to fine from the data's own
        scale, and goes on outward while the best value lies at an edge. Kernels with no gamma ignore `gammas`.
    cv : int, splitter or iterable of splits, default=None
        None is five stratified folds, shuffled with a fixed seed, which do not depend on the order of the rows.
        Anything else is as in scikit-learn, where a number of folds is not shuffled.
    scoring : str, callable or None, default=None
        None is accuracy with each row weighed as in the fit, by its sample and class weights. Anything else is as
        in `GridSearchCV`, which gives a scorer the sample weights alone.
    {parameters}

    Attributes
    ----------
    C_, gamma_ : float
        The best setting. Ties go to the simpler model.
    best_score_, best_params_, best_index_, cv_results_, n_splits_
        As in `GridSearchCV`.
    best_estimator_ : SVC
        The best setting, fitted on all the rows. Its fitted attributes, such as `report_`, can be read from here too.
    """

    _model_class = SVC

    def __init__(
        self,
        *,
        Cs: Any = None,
        gammas: Any = None,
        cv: Any = None,
        scoring: Any = None,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: int = False,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
        device: str = "cpu",
        probability: bool | str = False,
        class_weight: Any = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        fit_intercept: bool = True,
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.cv = cv
        self.scoring = scoring
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.tol = tol
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.warm_start = warm_start
        self.device = device
        self.probability = probability
        self.class_weight = class_weight
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.fit_intercept = fit_intercept

    def decision_function(self, X: Any) -> Array:
        """The best model's scores."""
        return self._best().decision_function(X)  # type: ignore[no-any-return]

    @available_if(wants_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """The best model's class probabilities."""
        return self._best().predict_proba(X)  # type: ignore[no-any-return]

    @available_if(wants_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return self._best().predict_log_proba(X)  # type: ignore[no-any-return]

    def margins(self, X: Any, y: Any) -> Any:
        """Measure each row against the best model's margin, as `SVC.margins` does."""
        return self._best().margins(X, y)


@documented
class SVRCV(Regressor, KernelSearch):
    """`SVR` with C, gamma and ε chosen by cross-validation, reusing kernel values and earlier solutions.

    Parameters
    ----------
    Cs, gammas : list, int or None, default=None
        The values to try, or how many, evenly spaced in logarithm. None searches coarse to fine from the data's own
        scale, and goes on outward while the best value lies at an edge. Kernels with no gamma ignore `gammas`.
    epsilons : list or None, default=None
        The tubes to try. None searches from an eighth of the target's standard deviation, unless `Cs` is given: then
        ε is `SVR`'s default, 0.1, so that the scores are those of a grid search over `SVR`.
    cv : int, splitter or iterable of splits, default=None
        None is five folds, shuffled with a fixed seed, which do not depend on the order of the rows. Anything else
        is as in scikit-learn, where a number of folds is not shuffled.
    scoring : str, callable or None, default=None
        None is R² with each row weighed as in the fit. Anything else is as in `GridSearchCV`.
    {parameters}

    Attributes
    ----------
    C_, gamma_, epsilon_ : float
        The best setting. Ties go to the simpler model.
    best_score_, best_params_, best_index_, cv_results_, n_splits_
        As in `GridSearchCV`.
    best_estimator_ : SVR
        The best setting, fitted on all the rows. Its fitted attributes, such as `report_`, can be read from here too.
    """

    _model_class = SVR

    def __init__(
        self,
        *,
        Cs: Any = None,
        gammas: Any = None,
        epsilons: Any = None,
        cv: Any = None,
        scoring: Any = None,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: int = False,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
        device: str = "cpu",
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.epsilons = epsilons
        self.cv = cv
        self.scoring = scoring
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.tol = tol
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.warm_start = warm_start
        self.device = device

    @property
    def epsilon_(self) -> float:
        return float(self.best_params_["epsilon"])

    def _epsilon_range(self, problems: OneVsOne) -> tuple[ParameterRange, float]:
        deviations = problems.targets - np.average(problems.targets, weights=problems.weights)
        spread = float(f"{np.sqrt(np.average(deviations**2, weights=problems.weights)):.3g}") or 1.0
        if self.epsilons is not None:
            return ParameterRange([float(epsilon) for epsilon in self.epsilons]), spread
        return ParameterRange.around(spread, [-3]) if self.Cs is None else ParameterRange([SVR().epsilon]), spread
