"""Outlier and novelty detection."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from widemargin.estimators.base.docstrings import documented
from widemargin.estimators.base.kernel_machine import KernelMachine
from widemargin.estimators.base.lazy_prediction import lazy_on_dask
from widemargin.runtime.arrays import Indices, Vector
from widemargin.training.formulations.one_class import OneClass
from widemargin.training.multiclass.one_vs_one import OneVsOne
from widemargin.training.task import Formulation, TrainingSet


@documented
class OneClassSVM(OutlierMixin, KernelMachine):
    """Learn a region that holds most of the rows. Rows on its boundary are inliers.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the training weight is flagged, and at least this share is support vectors.
    {parameters}
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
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
        self.nu = nu
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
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

    def _formulation(self) -> Formulation:
        return OneClass(self.nu)

    def _problems(self, data: TrainingSet, y: Any, weights: Vector) -> OneVsOne:
        return OneVsOne(data, np.zeros(len(weights)), weights, shift_invariant=False)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the region of the rows in `X`. `y` is ignored, and a weight means repetition."""
        return super().fit(X, y, sample_weight)

    @property
    def offset_(self) -> Vector:
        """`score_samples` minus `decision_function`."""
        return -np.asarray(self.intercept_, np.float64)

    @lazy_on_dask
    def decision_function(self, X: Any) -> Vector:
        """Each row's score: from 0 up inside the region, and negative outside."""
        return self._apply(X, lambda scores: scores[0])

    @lazy_on_dask
    def score_samples(self, X: Any) -> Vector:
        """Each row's score before the offset is taken off. Lower is more unusual."""
        return self._apply(X, lambda scores: scores[0] + self.offset_)

    @lazy_on_dask
    def predict(self, X: Any) -> Indices:
        """+1 for an inlier and −1 for an outlier."""
        return self._apply(X, lambda scores: np.where(scores[0] >= 0, 1, -1), "sign")
