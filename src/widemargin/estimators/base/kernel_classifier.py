"""What every kernel classifier shares: classes and their weights, and one-against-one prediction."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from widemargin.estimators.base.fitted_attributes import flip_if_binary
from widemargin.estimators.base.kernel_machine import KernelMachine
from widemargin.estimators.base.lazy_prediction import lazy_on_dask
from widemargin.estimators.base.margins import MarginsMixin, reciprocal, tightest
from widemargin.estimators.base.mixins import Classifier
from widemargin.estimators.base.validation import check_labels, class_weights
from widemargin.model.probabilities import consistent_with, probabilities
from widemargin.model.votes import Voting, winners
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.job import Job
from widemargin.solvers.report import Report, of_each_pair
from widemargin.solvers.stopping import LEAST_RESOLVED_NORM
from widemargin.training.multiclass.one_vs_one import OneVsOne
from widemargin.training.multiclass.pair_models import PairModels
from widemargin.training.selection.calibration import Calibration
from widemargin.training.task import TrainingSet


def wants_probabilities(estimator: Any) -> bool:
    if not estimator.probability or estimator.probability == "deprecated":
        raise AttributeError("predict_proba is not available when probability=False")
    return True


def _resolves_norms(report: Report) -> bool:
    norm, primal, verified = (of_each_pair(report, name) for name in ("norm", "primal", "verified"))
    return bool(np.all((verified == "float64") | (norm >= LEAST_RESOLVED_NORM * primal)))


class KernelClassifier(Classifier, MarginsMixin, KernelMachine):
    class_weight: Any
    decision_function_shape: str
    break_ties: bool
    probability: bool | str

    def _problems(self, data: TrainingSet, y: Any, weights: Vector) -> OneVsOne:
        self.classes_, labels = check_labels(self, y, len(weights))
        self.class_weight_ = class_weights(self.class_weight, self.classes_, labels, weights)
        balanced = weights * self.class_weight_[labels]
        if np.count_nonzero(np.bincount(labels, balanced)) < 2:
            for_nu = ", so the specified nu is infeasible" if hasattr(self, "nu") else ""
            raise ValueError(f"Invalid input - all samples with positive weights belong to the same class{for_nu}.")
        return OneVsOne(data, labels, balanced, self.classes_.tolist(), getattr(self, "fit_intercept", True), weights)

    @property
    def _calibrates(self) -> bool:
        return self.probability != "deprecated" and bool(self.probability)

    def _calibration(self, problems: OneVsOne) -> Calibration | None:
        with_offset = self.probability != "consistent"
        return Calibration(problems, self._formulation(), with_offset) if self._calibrates else None

    def _calibrate(self, calibration: Calibration | None, models: PairModels, job: Job) -> None:
        self.probA_, self.probB_ = np.empty(0), np.empty(0)
        if calibration is not None:
            self.probA_, self.probB_, had_time = calibration.sigmoids(job)
            models.lacked_time = not had_time

    @available_if(wants_probabilities)  # type: ignore[untyped-decorator]
    @lazy_on_dask
    def predict_proba(self, X: Any) -> Array:
        """The probability of each class, in the order of `classes_`. It needs `probability` set for the fit."""
        if (sigmoids := self._fitted_function().sigmoids) is None:
            raise NotFittedError("predict_proba is not available when fitted with probability=False")

        def reduce(scores: Array) -> Array:
            coupled = probabilities(scores, sigmoids, len(self.classes_))
            return consistent_with(coupled, self._winners(scores)) if self.probability == "consistent" else coupled

        return self._apply(X, reduce)

    @available_if(wants_probabilities)  # type: ignore[untyped-decorator]
    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return np.log(np.maximum(self.predict_proba(X), np.finfo(float).tiny))  # type: ignore[no-any-return]

    @property
    def _winners(self) -> Callable[[Array], Array]:
        return winners(len(self.classes_), self.break_ties)

    @property
    def margin_(self) -> Vector:
        """1/‖w‖, the distance from each boundary to an edge of its margin, shaped like `intercept_`."""
        function = self._fitted_function()
        # A report spares the kernel values between all the vectors. A model from a LIBSVM file has none.
        if function.coef is not None or not hasattr(self, "report_") or not _resolves_norms(self.report_):
            return reciprocal(function.norms(self.n_jobs))
        return reciprocal(np.sqrt(np.maximum(2 * of_each_pair(self.report_, "norm"), 0.0)))

    def _tightest(self, X: Any, y: Any) -> tuple[Indices, Vector, Vector, Vector]:
        scores = self._apply(X, np.transpose, "full")
        labels = self._labels(y, len(scores))[:, None]
        first, second = np.triu_indices(len(self.classes_), 1)
        signs = (labels == first).astype(np.int8) - (labels == second)
        n_classes = len(self.classes_)
        return tightest(flip_if_binary(scores, n_classes), flip_if_binary(signs, n_classes), self.margin_)

    @lazy_on_dask
    def decision_function(self, X: Any) -> Array:
        """The scores of the rows in `X`.

        Returns
        -------
        ndarray
            With two classes, shape (n_samples,), and a positive score means ``classes_[1]``. With more,
            ``decision_function_shape="ovo"`` gives a column for each pair (0, 1), (0, 2), …, positive for the pair's
            first class, and ``"ovr"`` gives a column for each class: its wins plus a confidence within ±⅓.
        """
        if (classes := self._fitted_function().n_classes) == 2:
            return self._apply(X, lambda scores: flip_if_binary(scores[0], 2))
        is_by_pair = self.decision_function_shape == "ovo"
        return self._apply(X, np.transpose if is_by_pair else Voting(classes, "decisions", zero_wins=True))

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """The class of each row in `X`: the one that wins most pairs, and the first of any tied unless `break_ties`."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        self._fitted_function()  # It says so if there is none.
        places = self._apply(X, self._winners, "tol" if self.break_ties else "sign")
        return self.classes_[places]
