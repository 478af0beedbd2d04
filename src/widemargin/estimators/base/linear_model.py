"""What `LinearSVC` and `LinearSVR` share: options, warm starts, and prediction by one product."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from widemargin.estimators.base.fitted_attributes import flip_if_binary
from widemargin.estimators.base.on_cluster import check_columns, common_weight, placed
from widemargin.estimators.base.parameters import FLAG, NONE, POSITIVE, RULES, one_of
from widemargin.estimators.base.validation import (
    as_numbers,
    check_labels,
    check_rows,
    check_targets,
    check_weights,
    frame_values,
)
from widemargin.model.decision_function import DecisionFunction
from widemargin.model.scorer import OVERFLOW
from widemargin.operators.cluster.shard import is_collection
from widemargin.operators.features.scores import check_width, score_rows
from widemargin.operators.features.validity import is_canonical
from widemargin.operators.gpu.availability import on_host
from widemargin.runtime.arrays import Array, Matrix, Vector
from widemargin.runtime.job import Job
from widemargin.runtime.state import Versioned
from widemargin.solvers.report import Report, of_each_pair
from widemargin.training import thresholds
from widemargin.training.linear_local import LocalRows
from widemargin.training.linear_sharded import RowsOnCluster
from widemargin.training.linear_task import Hyperplanes, LinearRows, Options

LINEAR_RULES = RULES | {"C": POSITIVE, "dual": one_of("auto") | FLAG, "intercept_scaling": POSITIVE | NONE}
_FLOATS, _BYTES = (np.float64, np.float32), (np.uint8, np.int8, np.bool_)
_READY = np.ndarray, sparse.csr_array, sparse.csr_matrix


class LinearModel(Versioned, BaseEstimator):
    C: float
    tol: float
    loss: str
    dual: str | bool
    fit_intercept: bool
    intercept_scaling: float | None
    max_iter: int
    n_jobs: int | None
    warm_start: bool
    coef_: Matrix
    intercept_: Vector

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def sparsify(self) -> Self:
        """Store `coef_` as a CSR array, which saves memory when most weights are zero."""
        check_is_fitted(self)
        self.coef_ = sparse.csr_array(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as a NumPy array again."""
        check_is_fitted(self)
        if sparse.issparse(self.coef_):
            self.coef_ = self.coef_.toarray()
        return self

    def _fitted_function(self) -> DecisionFunction:
        """The model as one value. `_scores` does without it, so that a prediction copies no weights."""
        check_is_fitted(self)
        n_classes = len(self.classes_) if hasattr(self, "classes_") else 1
        coef = self.coef_.reshape(-1, self.coef_.shape[-1]).tocsr() if sparse.issparse(self.coef_) else self._weights()
        intercepts = np.full(coef.shape[0], self.intercept_, np.float64)
        coef, intercepts = flip_if_binary(coef, n_classes), flip_if_binary(intercepts, n_classes)
        return DecisionFunction.of_hyperplanes(coef, intercepts, n_classes)

    def _scores(self, X: Any, winners: bool = False) -> Array:
        """Each row's score on each hyperplane or, with `winners`, the place of its class."""
        if not hasattr(self, "coef_"):
            check_is_fitted(self)
        if sparse.issparse(self.coef_):  # Only the columns with a weight are made dense.
            used = np.unique(self.coef_.tocsr().indices) if self.coef_.nnz else [0]
            rows = check_rows(self, X, reset=False)
            check_width(rows, self.coef_)
            rows, weights = rows[:, used], np.atleast_2d(self.coef_[..., used].toarray())
        else:
            rows, weights = self._unchecked_rows(X), np.atleast_2d(np.asarray(self.coef_, np.float64))
        if (scores := score_rows(rows, weights, self.intercept_, self.n_jobs, winners)) is None:
            check_rows(self, X, reset=False)  # It names the fault, if that is in X.
            raise ValueError(OVERFLOW)
        return scores

    def _unchecked_rows(self, X: Any) -> Matrix:
        """Numbers in the fitted columns, in any layout. Scoring them checks their values."""
        if self._is_plain(X) and X.shape[1] == getattr(self, "n_features_in_", X.shape[1]):
            return as_numbers(X)
        if (values := frame_values(self, X)) is not None:
            return values
        types = _FLOATS if sparse.issparse(X) else _FLOATS + _BYTES
        X = validate_data(self, on_host(X), reset=False, accept_sparse="csr", dtype=types, ensure_all_finite=False)
        return as_numbers(X)

    def _is_plain(self, X: Any) -> bool:
        """Whether X is an array that the operators read as it is, if its values and indices are valid."""
        if type(X) not in _READY or X.ndim != 2 or 0 in X.shape or hasattr(self, "feature_names_in_"):
            return False
        return X.dtype in _FLOATS or (X.dtype in _BYTES and type(X) is np.ndarray)

    def _weights(self) -> Array:
        """`coef_`, dense and with a row for each hyperplane."""
        return np.atleast_2d(self.coef_.toarray() if sparse.issparse(self.coef_) else self.coef_)

    @contextmanager
    def _training_rows(self, X: Any, y: Any, sample_weight: Any, job: Job, labels: bool) -> Iterator[LinearRows]:
        """Validate the data where it is. With `labels`, this sets `classes_`."""
        if is_collection(X):
            with placed(X, y, sample_weight, job) as sharded:
                check_rows(self, sharded, reset=True)
                classes, totals = check_columns(self, sharded, y, sample_weight, labels)
                if labels:
                    self.classes_ = classes
                yield RowsOnCluster(sharded, classes if labels else None, totals, common_weight(sample_weight))
            return
        # Packing or scanning plain rows on all the threads costs a small part of what `check_rows` does.
        refuse_faults = None
        if self._is_plain(X) and (is_canonical(X, job.threads) if sparse.issparse(X) else X.flags.c_contiguous):
            refuse_faults, self.n_features_in_ = partial(check_rows, self, X, reset=True), X.shape[1]
            X = sparse.csr_array(X) if sparse.issparse(X) else as_numbers(X)
        else:
            X = check_rows(self, X, reset=True)
        if labels:
            self.classes_, y = check_labels(self, y, X.shape[0])
        else:
            y = check_targets(self, y, X.shape[0])
        yield LocalRows(X, y, check_weights(sample_weight, X.shape[0]), self.warm_start, refuse_faults)

    def _options(self, penalty: str = "l2") -> Options:
        return Options(
            C=float(self.C),
            squared=self.loss.startswith("squared"),
            l1=penalty == "l1",
            fit_intercept=self.fit_intercept,
            intercept_scaling=self.intercept_scaling,
            tol=self.tol,
            max_iter=None if self.max_iter == -1 else self.max_iter,
            thresholds=thresholds.current(),
        )

    def _refuse_unsupported(self, penalty: str) -> None:
        """Refuse what scikit-learn refuses, although `dual` chooses nothing here."""
        squared, dual = self.loss.startswith("squared"), None if isinstance(self.dual, str) else bool(self.dual)
        if penalty == "l1" and not squared:
            remedy = "The L1 penalty needs loss='squared_hinge'"
        elif (penalty == "l1" and dual) or (not squared and dual is False):
            remedy = "Use dual='auto': the solver is chosen from the shape of the data"
        else:
            return
        raise ValueError(
            f"Unsupported set of arguments: penalty={penalty!r}, loss={self.loss!r}, dual={self.dual}. {remedy}."
        )

    def _last_fit(self, n_planes: int) -> Hyperplanes | None:
        """The last solution, if it is wanted as a start and has the right shape."""
        if not self.warm_start or not hasattr(self, "coef_"):
            return None
        weights = self._weights()
        if weights.shape != (n_planes, self.n_features_in_):
            return None
        return Hyperplanes(weights, np.broadcast_to(self.intercept_, n_planes), getattr(self, "_warm", None))

    def _keep(self, planes: Hyperplanes, report: Report) -> None:
        # Prediction on sparse rows reads all the weights of a column together.
        self.coef_, self.intercept_, self.report_ = np.asfortranarray(planes.weights), planes.intercepts, report
        self.n_iter_ = max(1, int(of_each_pair(report, "iterations").max()))
        self.__dict__.pop("_warm", None)
        if planes.scaled_alpha is not None:
            self._warm = planes.scaled_alpha
