"""`LinearSVC`, and the least C at which its L1 form uses any feature."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_array

from widemargin.estimators.base.lazy_prediction import lazy_on_dask
from widemargin.estimators.base.linear_model import LINEAR_RULES, LinearModel
from widemargin.estimators.base.margins import MarginsMixin, reciprocal, tightest
from widemargin.estimators.base.mixins import Classifier
from widemargin.estimators.base.parameters import InvalidParameterError, check_parameters, one_of
from widemargin.estimators.base.rollback import all_or_nothing
from widemargin.estimators.base.shortfall import warn_of_shortfall
from widemargin.estimators.base.validation import check_labels, class_weights
from widemargin.runtime.arrays import EPSILON, Array, Indices, Vector
from widemargin.runtime.job import running
from widemargin.training.multiclass.crammer_singer import fit_crammer_singer
from widemargin.training.multiclass.one_vs_rest import fit_one_vs_rest

_RULES = LINEAR_RULES | {
    "penalty": one_of("l1", "l2"),
    "loss": one_of("hinge", "squared_hinge"),
    "multi_class": one_of("ovr", "crammer_singer"),
}


class LinearSVC(Classifier, MarginsMixin, LinearModel):
    """A linear support vector classifier, solved to a certified gap.

    It minimises ½‖w‖² (or ‖w‖₁) + C·Σ loss(y·(w·x + b)). Unlike scikit-learn's, it leaves b out of the norm, so
    shifting the data changes only b, and it runs until it has converged.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        "l1" gives sparse weights, and needs the squared hinge.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
    dual : "auto" or bool, default="auto"
        Checked as in scikit-learn, but the solver is always chosen from the shape of the data.
    tol : float, default=1e-4
        The largest relative duality gap. Problems of up to 500 rows are solved to about 1e-10 anyway.
    C : float, default=1.0
        The price of slack. A larger C narrows the margin.
    multi_class : {"ovr", "crammer_singer"}, default="ovr"
        Each class against the rest, or one joint problem, which ignores `penalty` and `loss`.
    fit_intercept : bool, default=True
    intercept_scaling : float or None, default=None
        None leaves the intercept free. A number s penalises b/s like a weight, which is LIBLINEAR's problem.
    class_weight : dict, "balanced" or None, default=None
        Multiplies C for a class's rows; one against the rest, only in that class's own problem. "balanced" makes
        the classes' total sample weights equal.
    verbose : int, default=0
        Show a progress bar.
    random_state : int, RandomState or None, default=None
        Accepted for compatibility. Fits are deterministic.
    max_iter : int, default=-1
        The most Newton steps or passes over the data for each problem, over all its routes; -1 is no limit.
    max_time : float or None, default=None
        Seconds after which the fit returns its best model so far, with a warning.
    n_jobs : int or None, default=None
        Threads; None is every core. The result does not depend on it.
    warm_start : bool, default=False
        Start from the last fit's solution.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) for two classes, else (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    margin_ : ndarray, shaped like `intercept_`
        1/‖w‖.
    classes_ : ndarray of shape (n_classes,)
    report_ : Report
        The certificate. One against the rest, `report_.pairs` holds each class's own.
    n_iter_ : int
        The most iterations that any problem took.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only after a fit on a table with text column names.

    Examples
    --------
    >>> from widemargin import LinearSVC
    >>> model = LinearSVC(loss="hinge").fit([[98], [99], [101], [102]], [0, 0, 1, 1])
    >>> model.coef_.round(6), model.intercept_.round(6)
    (array([[1.]]), array([-100.]))
    """

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: str | bool = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float | None = None,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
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
        if self.multi_class == "ovr":
            self._refuse_unsupported(self.penalty)
        with (
            all_or_nothing(self),
            running("LinearSVC", self.n_jobs, self.max_time, self.verbose) as job,
            self._training_rows(X, y, sample_weight, job, labels=True) as rows,
        ):
            count = len(self.classes_)
            factors = class_weights(self.class_weight, self.classes_, np.arange(count), rows.class_totals)
            warm = self._last_fit(1 if count == 2 else count)
            fit = fit_one_vs_rest if self.multi_class == "ovr" else fit_crammer_singer
            self._keep(*fit(rows, factors, self._options(self.penalty), job, warm))
        warn_of_shortfall(self, self.report_)
        return self

    @lazy_on_dask
    def decision_function(self, X: Any) -> Array:
        """The scores w·x + b: of shape (n_samples,) and positive for `classes_[1]`, or (n_samples, n_classes)."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """The class of each row."""
        winners = self._scores(X, winners=True)
        predicted: Array = np.asarray(self.classes_).take(winners)
        return predicted

    @property
    def margin_(self) -> Vector:
        return reciprocal(self._fitted_function().norms())

    def _tightest(self, X: Any, y: Any) -> tuple[Indices, Vector, Vector, Vector]:
        scores = self._scores(X)
        labels = self._labels(y, len(scores))
        own = labels[:, None] == (np.arange(scores.shape[1]) if scores.shape[1] > 1 else 1)
        if self.multi_class == "ovr" or scores.shape[1] == 1:
            return tightest(scores, np.where(own, 1.0, -1.0), self.margin_)
        # The joint problem asks a row's own class to lead each rival by 1, so the boundary is named by the rival.
        rival, lead, sign, _ = tightest(scores[own][:, None] - scores, 1.0 - own, self.margin_)
        weights = self._weights()
        apart = np.array([np.linalg.norm(weights - w, axis=1) for w in weights])
        return rival, lead, sign, reciprocal(apart[labels, rival])


def l1_min_c(
    X: Any, y: Any, *, loss: str = "squared_hinge", fit_intercept: bool = True, intercept_scaling: float | None = None
) -> float:
    """The largest C at which an L1-penalised classifier is still empty: the place to start a search for C.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
    loss : {"squared_hinge", "log"}, default="squared_hinge"
        `LinearSVC`'s loss, or that of logistic regression.
    fit_intercept : bool, default=True
    intercept_scaling : float or None, default=None
        As for `LinearSVC`. A penalised intercept counts as a weight, and a free one does not.

    Returns
    -------
    float
        Any larger C gives a weight other than zero.
    """
    rules = _RULES | {"loss": one_of("squared_hinge", "log")}
    for name, value in {"loss": loss, "fit_intercept": fit_intercept, "intercept_scaling": intercept_scaling}.items():
        if not rules[name].accepts(value):
            raise InvalidParameterError(
                f"The {name!r} parameter of l1_min_c must be {rules[name].wanted}. Got {value!r} instead."
            )
    X = check_array(X, accept_sparse="csr", dtype=np.float64)
    classes, labels = check_labels(LinearSVC(), y, X.shape[0])
    steepest = 0.0
    for label in range(len(classes) == 2, len(classes)):
        residuals = np.where(labels == label, 1.0, -1.0)
        if fit_intercept and intercept_scaling is None:
            residuals -= residuals.mean()
        elif fit_intercept:
            steepest = max(steepest, abs(intercept_scaling * residuals.sum()))
        slopes = np.abs(residuals @ X)
        rounding = 4 * EPSILON * (np.abs(residuals) @ abs(X))  # A constant column has no slope.
        steepest = max(steepest, slopes[slopes > rounding].max(initial=0.0))
    if not steepest:
        raise ValueError("Ill-posed l1_min_c calculation: no feature says anything about y, so every C selects none.")
    return float((0.5 if loss == "squared_hinge" else 2.0) / steepest)
