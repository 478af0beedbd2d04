"""`LinearSVR`."""

from typing import Any, Self

from widemargin.estimators.base.lazy_prediction import lazy_on_dask
from widemargin.estimators.base.linear_model import LINEAR_RULES, LinearModel
from widemargin.estimators.base.mixins import Regressor
from widemargin.estimators.base.parameters import check_parameters, one_of
from widemargin.estimators.base.rollback import all_or_nothing
from widemargin.estimators.base.shortfall import warn_of_shortfall
from widemargin.runtime.arrays import Vector
from widemargin.runtime.job import running
from widemargin.training.linear_regression import fit_regression

_RULES = LINEAR_RULES | {"loss": one_of("epsilon_insensitive", "squared_epsilon_insensitive")}


class LinearSVR(Regressor, LinearModel):
    """Linear support vector regression, solved to a certified gap.

    It minimises ½‖w‖² + C·Σ max(0, |y − w·x − b| − ε), or the same with each loss squared. Unlike scikit-learn's,
    it leaves b out of the norm, and it runs until it has converged.

    Parameters
    ----------
    epsilon : float, default=0.0
        Errors up to this size cost nothing.
    tol : float, default=1e-4
        The largest relative duality gap. Problems of up to 500 rows are solved to about 1e-10 anyway.
    C : float, default=1.0
        The price of errors.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
    fit_intercept, intercept_scaling, dual, verbose, random_state, max_iter, max_time, n_jobs, warm_start
        As for `LinearSVC`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,)
    report_ : Report
        The certificate.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only after a fit on a table with text column names.

    Examples
    --------
    >>> from widemargin import LinearSVR
    >>> LinearSVR(C=10).fit([[0], [1], [2]], [1000, 1002, 1004]).predict([[3]]).round(6)
    array([1006.])
    """

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float | None = None,
        dual: str | bool = "auto",
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
    ) -> None:
        self.epsilon = epsilon
        self.tol = tol
        self.C = C
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.dual = dual
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.warm_start = warm_start

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            A Dask array or data frame is fitted on the current client's workers.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 equals the row twice.
        """
        check_parameters(self, _RULES)
        self._refuse_unsupported("l2")
        with (
            all_or_nothing(self),
            running("LinearSVR", self.n_jobs, self.max_time, self.verbose) as job,
            self._training_rows(X, y, sample_weight, job, labels=False) as rows,
        ):
            self._keep(*fit_regression(rows, float(self.epsilon), self._options(), job, self._last_fit(1)))
            self.coef_ = self.coef_[0]
        warn_of_shortfall(self, self.report_)
        return self

    @lazy_on_dask
    def predict(self, X: Any) -> Vector:
        """The value w·x + b of each row."""
        return self._scores(X).ravel()
