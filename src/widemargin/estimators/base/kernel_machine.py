"""What every kernel estimator shares: validation, the fit, fitted attributes and scoring."""

import time
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from widemargin.estimators.base.fitted_attributes import FunctionCache, attributes_of, fitted_kernel
from widemargin.estimators.base.on_cluster import placed_for_kernels
from widemargin.estimators.base.parameters import RULES, Rule, check_parameters, one_of
from widemargin.estimators.base.rollback import all_or_nothing
from widemargin.estimators.base.shortfall import warn_of_shortfall
from widemargin.estimators.base.validation import check_device, check_rows, check_weights
from widemargin.model.decision_function import Accuracy, DecisionFunction
from widemargin.model.kernel_choice import KERNEL_NAMES, KernelChoice, count_rows
from widemargin.operators.compression import compressed, is_mostly_zeros
from widemargin.operators.kernel.functions import WITHOUT_GAMMA
from widemargin.runtime.arrays import Array, Indices, Vector, as_floats
from widemargin.runtime.job import Job, running
from widemargin.runtime.resources import cache_bytes
from widemargin.runtime.sizes import SMALL
from widemargin.runtime.state import Versioned
from widemargin.runtime.threads import Threads
from widemargin.solvers.kernel.problem import Settings
from widemargin.solvers.report import of_each_pair
from widemargin.training import thresholds
from widemargin.training.data.handle import handle_of
from widemargin.training.duplicates import RowHashes
from widemargin.training.gamma import resolve_gamma
from widemargin.training.multiclass.driver import fit_path
from widemargin.training.multiclass.joined import decision_function
from widemargin.training.multiclass.one_vs_one import OneVsOne
from widemargin.training.multiclass.pair_models import PairModels
from widemargin.training.selection.calibration import Calibration
from widemargin.training.task import Formulation, TrainingSet

KERNEL_RULES = RULES | {"kernel": one_of(*KERNEL_NAMES) | Rule("a callable", callable)}
# Sparse data this small is fitted densely, so that both storages take the same path to the same model.
_DENSE_UP_TO_VALUES = 2**21


class KernelMachine(Versioned, BaseEstimator):
    """Subclasses name their formulation and turn `y` into problems."""

    kernel: Any
    gamma: str | float
    coef0: float
    degree: int
    tol: float
    shrinking: bool
    cache_size: float | None
    max_iter: int
    max_time: float | None
    n_jobs: int | None
    verbose: int
    warm_start: bool
    device: str
    support_: Array
    n_support_: Array
    dual_coef_: Any
    intercept_: Vector
    gamma_: float
    kernel_params_: dict[str, Any]
    tol_: float
    _rules = KERNEL_RULES

    @property
    def _calibrates(self) -> bool:
        return False

    def _formulation(self) -> Formulation:
        raise NotImplementedError

    def _problems(self, data: TrainingSet, y: Any, weights: Vector) -> OneVsOne:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Training rows. With ``kernel="precomputed"``, their square kernel matrix. With a callable kernel, any
            sequence that it accepts. A Dask array or data frame is fitted on the current client's workers.
        y : array-like of shape (n_samples,)
            Class labels or regression targets.
        sample_weight : array-like of shape (n_samples,), optional
            A weight means repetition: 2 equals the row twice, and 0 equals no row.

        Returns
        -------
        self
        """
        fit_in_turn([self], type(self).__name__, X, y, sample_weight)
        return self

    def _prepare(self, X: Any, y: Any, sample_weight: Any, job: Job) -> tuple[Any, OneVsOne]:
        """Forget the last fit, and validate the data of the next."""
        for name in [name for name in self.__dict__ if name.endswith("_") and name != "feature_names_in_"]:
            del self.__dict__[name]
        check_device(self.device, self.kernel)
        X = self._checked(X, reset=True)
        handle = handle_of(X)
        weights = check_weights(sample_weight, count := count_rows(X))
        if callable(self.kernel) or self.kernel == "precomputed":
            gamma = 0.0
            row_hashes = RowHashes.of_anything(X, job.threads) if self._calibrates else RowHashes.unknown(count)
        else:
            if sparse.issparse(X) and count <= SMALL and count * X.shape[1] <= _DENSE_UP_TO_VALUES:
                handle = handle_of(X.toarray())
            elif isinstance(X, np.ndarray) and X.size > _DENSE_UP_TO_VALUES and self._gains_by_sparsity(X):
                handle = handle_of(compressed(X, job.threads))
            gamma = 0.0 if self.kernel in WITHOUT_GAMMA else resolve_gamma(self.gamma, handle, weights)
            row_hashes = handle.hashes(job.threads)
        choice = KernelChoice(self.kernel, gamma, self.coef0, self.degree, self.device)
        distinct = int(np.count_nonzero(np.bincount(row_hashes.first_copy, weights)))
        limits = thresholds.current()
        most_steps = None if self.max_iter < 0 else int(self.max_iter)
        settings = Settings(float(self.tol), most_steps, self.shrinking, distinct <= SMALL, limits.blocks)
        data = TrainingSet(handle, choice, row_hashes, settings, cache_bytes(self.cache_size, count), distinct, limits)
        return X, self._problems(data, y, weights)

    def _gains_by_sparsity(self, X: Array) -> bool:
        """The linear solvers choose their own storage, and a GPU is faster on dense rows."""
        return self.kernel != "linear" and self.device == "cpu" and is_mostly_zeros(X)

    def _calibration(self, problems: OneVsOne) -> Calibration | None:
        return None

    def _calibrate(self, calibration: Calibration | None, models: PairModels, job: Job) -> None:
        pass

    def _checked(self, X: Any, reset: bool) -> Any:
        kernel = self.kernel if reset else self.kernel_params_["kernel"]
        if callable(kernel):
            if not count_rows(X):
                raise ValueError("X has no rows, while a minimum of 1 is required.")
            return X.tocsr() if sparse.issparse(X) else X
        if kernel != "precomputed":
            return check_rows(self, X, reset=reset)
        if sparse.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported: pass the matrix as a dense array.")
        X = as_floats(check_rows(self, X, reset=reset))
        if reset and X.shape[0] != X.shape[1]:
            raise ValueError(
                f"Precomputed matrix must be a square matrix. Input is a {X.shape[0]}x{X.shape[1]} matrix."
            )
        return X

    def _store(self, X: Any, function: DecisionFunction, models: PairModels, seconds: float) -> None:
        self._adopt(function)
        if sparse.issparse(function.vectors) and function.kernel.has_features:
            for name in self.__dict__.keys() & {"support_vectors_", "dual_coef_", "coef_"}:
                self.__dict__[name] = _sparse_like_scikit_learn(self.__dict__[name])
        self.shape_fit_ = tuple(X.shape) if hasattr(X, "shape") else (len(X),)
        self.report_ = models.report(seconds)
        self.fit_status_ = int(self.report_.status != "converged")
        steps = np.minimum(of_each_pair(self.report_, "iterations").astype(np.int64), 2**31 - 1).astype(np.int32)
        self.n_iter_: Any = steps if function.n_classes > 1 else self.report_.iterations

    def _adopt(self, function: DecisionFunction) -> None:
        """Become the fitted estimator that scores with this function."""
        self.__dict__.update(attributes_of(function))
        self._function_cache = FunctionCache()  # scikit-learn forbids a prediction to add an attribute.

    def _upgrade(self, version: int) -> None:
        if version < 2 and "support_" in self.__dict__:  # These models read their kernel from their parameters.
            self.kernel_params_ = {"kernel": self.kernel, "degree": self.degree, "coef0": self.coef0}
            self.tol_ = self.tol

    def _fitted_function(self) -> DecisionFunction:
        if "support_" not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")
        if "_function_cache" not in self.__dict__:  # Copies and saved models come without.
            self._function_cache = FunctionCache()
        return self._function_cache.get(self)

    def _previous_coefficients(self) -> tuple[Indices, Array] | None:
        if not self.warm_start or "support_" not in self.__dict__:
            return None
        table = (function := self._fitted_function()).dual_coef
        return function.support, table.toarray() if sparse.issparse(table) else table

    def _apply(self, X: Any, reduce: Callable[[Array], Array], accuracy: Accuracy = "tol") -> Array:
        """`DecisionFunction.apply` for rows that have yet to be validated."""
        function = self._fitted_function()
        return function.apply(self._checked(X, reset=False), reduce, accuracy, self.n_jobs)

    @property
    def support_vectors_(self) -> Any:
        """The support vectors in float64. They are kept in the type of the training rows, and converted when read."""
        if "support_vectors_" not in self.__dict__:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute 'support_vectors_'")
        vectors = self.__dict__["support_vectors_"]
        is_compact = isinstance(vectors, np.ndarray) and vectors.dtype != np.float64
        return self._fitted_function().float64_vectors if is_compact and not callable(fitted_kernel(self)) else vectors

    @support_vectors_.setter
    def support_vectors_(self, vectors: Any) -> None:
        self.__dict__["support_vectors_"] = vectors

    @property
    def coef_(self) -> Any:
        """The weights w, of shape (n_pairs, n_features). Only with the linear kernel, and read-only."""
        if self.__dict__.get("kernel_params_", {}).get("kernel") != "linear":
            raise AttributeError("coef_ is only available after a fit with the linear kernel")
        if (coef := self.__dict__.get("coef_")) is None:  # Only a model of many classes leaves it out.
            coef = self._fitted_function().hyperplanes
            coef = _sparse_like_scikit_learn(coef) if sparse.issparse(coef) else coef
        (coef.data if sparse.issparse(coef) else coef).flags.writeable = False
        return coef

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        tags.input_tags.positive_only = self.kernel == "chi2"
        return tags


def fit_in_turn(estimators: Sequence[KernelMachine], title: str, X: Any, y: Any, sample_weight: Any) -> None:
    """Fit estimators that differ only in their formulation, on one prepared copy of the data, each from the last."""
    for estimator in estimators:
        check_parameters(estimator, estimator._rules)
    first, remedies = estimators[0], []
    with (
        all_or_nothing(first),
        running(title, first.n_jobs, first.max_time, first.verbose) as job,
        placed_for_kernels(first, X, y, sample_weight, job) as given,
    ):
        started, previous = time.perf_counter(), first._previous_coefficients()
        X, problems = first._prepare(*given, job)
        prepared = {name: value for name, value in vars(first).items() if name.endswith("_")}
        job, guess = problems.time_to_solve(job), previous and problems.table_of(*previous)
        calibrations = [estimator._calibration(problems) for estimator in estimators]
        formulations = [estimator._formulation() for estimator in estimators]
        path, kernel = fit_path(problems, formulations, job, guess, [each for each in calibrations if each])
        for estimator, models, calibration in zip(estimators, path, calibrations, strict=True):
            estimator.__dict__.update(prepared)
            estimator._calibrate(calibration, models, job)
            function = decision_function(X, problems, models, kernel.centre)
            estimator._store(X, function, models, (time.perf_counter() - started) / len(estimators))
            remedies.append(models.remedy)
    for estimator, remedy in zip(estimators, remedies, strict=True):
        warn_of_shortfall(estimator, estimator.report_, remedy, stacklevel=4)


def _sparse_like_scikit_learn(values: Any) -> Any:
    kind = sparse.csr_array if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix
    return kind(compressed(values, Threads()))
