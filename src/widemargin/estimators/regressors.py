"""The kernel regressors."""

from collections.abc import Callable
from typing import Any

from widemargin.estimators.base.docstrings import documented
from widemargin.estimators.base.kernel_machine import KERNEL_RULES, KernelMachine
from widemargin.estimators.base.lazy_prediction import lazy_on_dask
from widemargin.estimators.base.mixins import Regressor
from widemargin.estimators.base.parameters import POSITIVE
from widemargin.estimators.base.validation import check_targets
from widemargin.model.decision_function import DecisionFunction
from widemargin.runtime.arrays import Vector
from widemargin.training.formulations.epsilon_svr import EpsilonSVR
from widemargin.training.formulations.nu import NuRegression
from widemargin.training.multiclass.one_vs_one import OneVsOne
from widemargin.training.multiclass.pair_models import PairModels
from widemargin.training.task import Formulation, TrainingSet


class KernelRegressor(Regressor, KernelMachine):
    C: float

    def _problems(self, data: TrainingSet, y: Any, weights: Vector) -> OneVsOne:
        return OneVsOne(data, check_targets(self, y, len(weights)), weights)

    @lazy_on_dask
    def predict(self, X: Any) -> Vector:
        """The fitted function at each row of `X`."""
        return self._apply(X, lambda scores: scores[0])


@documented
class SVR(KernelRegressor):
    """Support vector regression: minimise ½‖w‖² + C·Σ max(0, |y − f(x)| − ε).

    Parameters
    ----------
    C : float, default=1.0
        The price of each unit of error beyond the tube.
    epsilon : float, default=0.1
        Half the width of the tube within which errors are free, in the target's units.
    {parameters}
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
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
        self.C = C
        self.epsilon = epsilon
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
        return EpsilonSVR(self.C, self.epsilon)


@documented
class NuSVR(KernelRegressor):
    """Support vector regression whose tube is set by a share of the rows, not by ε.

    After `fit`, `epsilon_` holds the ε at which `SVR` gives the same function.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the weight lies outside the tube, and at least this share is support vectors.
    C : float, default=1.0
        The price of each unit of error beyond the tube.
    {parameters}
    """

    _rules = KERNEL_RULES | {"C": POSITIVE}

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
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
        self.C = C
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
        return NuRegression(self.C, self.nu)

    def _store(self, X: Any, function: DecisionFunction, models: PairModels, seconds: float) -> None:
        super()._store(X, function, models, seconds)
        self.epsilon_ = models.alone[0].epsilon
