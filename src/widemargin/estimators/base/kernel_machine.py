"""What every kernel estimator shares: validation, the fit, fitted attributes and scoring."""

import functools
import operator
import time
from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from widemargin.estimators.base.on_cluster import placed_for_kernels
from widemargin.estimators.base.parameters import RULES, Rule, check_parameters, one_of
from widemargin.estimators.base.state import Versioned, record_kernel
from widemargin.estimators.base.validation import all_or_nothing, check_rows, check_weights, warn_of_shortfall
from widemargin.model.coefficients import by_pair, pack
from widemargin.model.hyperplanes import stack_hyperplanes
from widemargin.model.kernel_choice import KernelChoice, count_rows, take_rows
from widemargin.model.scorer import Scorer
from widemargin.model.votes import one_class_wins_all
from widemargin.operators.cluster.rows import ShardedRows, holds_sparse
from widemargin.runtime.arrays import Array, Vector
from widemargin.runtime.job import Job, running
from widemargin.runtime.resources import cache_bytes
from widemargin.runtime.threads import Threads
from widemargin.solvers.kernel.problem import Settings
from widemargin.solvers.report import combine
from widemargin.solvers.stopping import SMALL
from widemargin.training.duplicates import RowHashes
from widemargin.training.kernels import KERNEL_NAMES, check_device, resolve_gamma
from widemargin.training.kernels_sharded import hashes_of
from widemargin.training.multiclass.batched import fit_small_pairs
from widemargin.training.multiclass.centroids import complete
from widemargin.training.multiclass.one_vs_one import Coefficients, OneVsOne
from widemargin.training.task import BinaryModel, Formulation, TrainingSet

KERNEL_RULES = RULES | {"kernel": one_of(*KERNEL_NAMES) | Rule("a callable", callable)}
# Sparse data this small is fitted densely, so that both storages take the same path to the same model.
_DENSE_UP_TO_ROWS, _DENSE_UP_TO_VALUES = 500, 2**21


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
        check_parameters(self, self._rules)
        with (
            all_or_nothing(self),
            running(type(self).__name__, self.n_jobs, self.max_time, self.verbose) as job,
            placed_for_kernels(self, X, y, sample_weight, job) as given,
        ):
            started, guesses = time.perf_counter(), self._previous_coefficients()
            X, problems = self._prepare(*given, job)
            usable = guesses if len(guesses) == len(problems.pairs) else None
            models = self._solve(problems, problems.time_to_solve(job), usable)
            self._store(X, problems, models, time.perf_counter() - started)
        warn_of_shortfall(self, self.report_, next((machine.remedy for machine in models if machine.remedy), ""))
        return self

    def _prepare(self, X: Any, y: Any, sample_weight: Any, job: Job) -> tuple[Any, OneVsOne]:
        """Forget the last fit, and validate the data of the next."""
        for name in [name for name in self.__dict__ if name.endswith("_") and name != "feature_names_in_"]:
            del self.__dict__[name]
        check_device(self.device, self.kernel)
        X = rows = self._checked(X, reset=True)
        weights = check_weights(sample_weight, count := count_rows(X))
        if callable(self.kernel) or self.kernel == "precomputed":
            gamma, row_hashes = (
                0.0,
                RowHashes.of_anything(X, job.threads) if self._calibrates else RowHashes.unknown(count),
            )
        else:
            if sparse.issparse(X) and count <= _DENSE_UP_TO_ROWS and count * X.shape[1] <= _DENSE_UP_TO_VALUES:
                rows = X.toarray()
            gamma = 0.0 if self.kernel == "linear" else resolve_gamma(self.gamma, rows, weights)
            row_hashes = hashes_of(X) if isinstance(X, ShardedRows) else RowHashes.of(rows, job.threads)
        choice = KernelChoice(self.kernel, gamma, self.coef0, self.degree, self.device)
        distinct = int(np.count_nonzero(np.bincount(row_hashes.first_copy, weights)))
        most_steps = None if self.max_iter < 0 else int(self.max_iter)
        settings = Settings(float(self.tol), most_steps, self.shrinking, polish=distinct <= SMALL)
        data = TrainingSet(rows, choice, row_hashes, settings, cache_bytes(self.cache_size, count), distinct)
        return X, self._problems(data, y, weights)

    def _solve(self, problems: OneVsOne, job: Job, guesses: Sequence[Coefficients] | None) -> list[BinaryModel]:
        formulation = self._formulation()
        if not guesses and (small := fit_small_pairs(problems, formulation, job)):
            models = [machine and problems.on_original_rows(machine) for machine in small]
        else:
            models = problems.fit(formulation, job, guesses)
        return complete(problems, models, formulation, job)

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
        X = check_rows(self, X, reset=reset)
        if reset and X.shape[0] != X.shape[1]:
            raise ValueError(
                f"Precomputed matrix must be a square matrix. Input is a {X.shape[0]}x{X.shape[1]} matrix."
            )
        return X

    def _store(self, X: Any, problems: OneVsOne, models: Sequence[BinaryModel], seconds: float) -> None:
        classes = 1 if problems.classes is None else len(problems.classes)
        labels = problems.targets if classes > 1 else np.zeros(len(problems.targets), np.int64)
        support, coefficients, counts = pack([(each.rows, each.beta) for each in models], labels, classes)
        sign = -1.0 if classes == 2 else 1.0  # With two classes, a positive score means the second.
        in_storage = _sparse_like_scikit_learn if holds_sparse(X) and problems.data.choice.has_features else np.asarray
        self.support_, self.n_support_ = support.astype(np.int32), counts.astype(np.int32)
        if callable(self.kernel):
            self.support_vectors_ = take_rows(X, support)
        elif self.kernel == "precomputed":
            self.support_vectors_ = np.empty((0, 0))
        else:
            self.support_vectors_ = in_storage(_in_float64(X, support))
        self.dual_coef_ = in_storage(sign * coefficients + 0.0)
        self.intercept_ = sign * np.array([machine.intercept for machine in models])
        if self.kernel == "linear":
            known, beta = [model.coef for model in models], functools.partial(by_pair, coefficients, counts)
            self.__dict__["coef_"] = in_storage(sign * stack_hyperplanes(known, beta, self.support_vectors_))
        self.gamma_ = problems.data.choice.gamma
        record_kernel(self)
        self.shape_fit_ = tuple(X.shape) if hasattr(X, "shape") else (len(X),)
        self.report_ = combine([machine.report for machine in models], seconds)
        self.fit_status_ = int(self.report_.status != "converged")
        steps = [machine.report.iterations for machine in models]
        self.n_iter_: Any = np.minimum(steps, 2**31 - 1).astype(np.int32) if classes > 1 else steps[0]
        self._scorer = self._new_scorer(), self._scorer_sources()

    def _new_scorer(self) -> Scorer:
        choice = KernelChoice(**self.kernel_params_, gamma=self.gamma_, device=self.device)
        coef = self.__dict__.get("coef_")
        weights = functools.partial(by_pair, self.dual_coef_, self.n_support_)
        settled = functools.partial(one_class_wins_all, len(self.n_support_)) if len(self.n_support_) > 2 else None
        return Scorer(choice, self.support_vectors_, self.support_, weights, coef, settled)

    def _fitted_scorer(self) -> Scorer:
        if "support_" not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")
        if self.n_support_.sum() != len(self.support_):
            raise ValueError(f"The internal representation of {type(self).__name__} was altered: fit it again.")
        # A copy builds its scorer from the attributes, so one that was assigned must take effect here too.
        sources = self._scorer_sources()
        if "_scorer" not in self.__dict__ or not all(map(operator.is_, sources, self._scorer[1])):
            self._scorer = self._new_scorer(), sources
        return self._scorer[0]

    def _scorer_sources(self) -> tuple[Any, ...]:
        return self.dual_coef_, self.support_vectors_, self.gamma_, self.kernel_params_, self.device

    def _previous_coefficients(self) -> list[Coefficients]:
        if not self.warm_start or "support_" not in self.__dict__:
            return []
        weights = self._fitted_scorer().weights * (-1.0 if len(self.n_support_) == 2 else 1.0)
        pieces = (
            np.split(self.support_[weights.indices], weights.indptr[1:-1]),
            np.split(weights.data, weights.indptr[1:-1]),
        )
        return list(zip(*pieces, strict=True))

    def _apply(
        self, X: Any, reduce: Callable[[Array], Array], accuracy: Literal["sign", "tol", "full"] = "tol"
    ) -> Array:
        """Score `X`, and let `reduce` turn scores of shape (pairs, rows) into results by row."""
        scorer = self._fitted_scorer()
        X = self._checked(X, reset=False)
        with Threads(self.n_jobs) as threads:
            return scorer.apply(
                X, self.intercept_, {"sign": None, "tol": self.tol_, "full": 0.0}[accuracy], threads, reduce
            )

    @property
    def coef_(self) -> Any:
        """The weights w, of shape (n_pairs, n_features). Only with the linear kernel, and read-only."""
        if "coef_" not in self.__dict__:
            raise AttributeError("coef_ is only available after a fit with the linear kernel")
        coef = self.__dict__["coef_"]
        (coef.data if sparse.issparse(coef) else coef).flags.writeable = False
        return coef

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        tags.input_tags.positive_only = self.kernel == "chi2"
        return tags


def _in_float64(X: Any, rows: Array) -> Any:
    """X[rows] as float64, with no float32 copy of them on the way."""
    if sparse.issparse(X) or isinstance(X, ShardedRows) or X.dtype == np.float64:
        return X[rows].astype(np.float64, copy=False)
    wide = np.empty((len(rows), X.shape[1]))
    for start in range(0, len(rows), 1024):
        wide[start : start + 1024] = X[rows[start : start + 1024]]
    return wide


def _sparse_like_scikit_learn(values: Any) -> Any:
    return sparse.csr_array(values) if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix(values)
