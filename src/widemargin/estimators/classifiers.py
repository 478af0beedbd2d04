"""The kernel classifiers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from widemargin.estimators.base.docstrings import documented
from widemargin.estimators.base.kernel_classifier import KernelClassifier
from widemargin.model.decision_function import DecisionFunction
from widemargin.runtime.arrays import Vector
from widemargin.training.errors import PairError
from widemargin.training.formulations.hard_margin import HardMargin
from widemargin.training.formulations.nu import NuClassification
from widemargin.training.formulations.soft_margin import SoftMargin
from widemargin.training.multiclass.one_vs_one import OneVsOne
from widemargin.training.multiclass.pair_models import PairModels
from widemargin.training.task import Formulation, TrainingSet


@documented
class SVC(KernelClassifier):
    """Support vector classifier: minimise ½‖w‖² + C·Σ max(0, 1 − y·f(x)), one pair of classes at a time.

    Parameters
    ----------
    C : float, default=1.0
        The price of slack. A larger C narrows the margin; ``float("inf")`` is the hard margin.
    {parameters}
    """

    def __init__(
        self,
        *,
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
        probability: bool | str = False,
        class_weight: Any = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        fit_intercept: bool = True,
    ) -> None:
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
        self.probability = probability
        self.class_weight = class_weight
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.fit_intercept = fit_intercept

    def _formulation(self) -> Formulation:
        return HardMargin(self.fit_intercept) if math.isinf(self.C) else SoftMargin(self.C, self.fit_intercept)


@documented
class MaxMarginClassifier(KernelClassifier):
    """The widest margin that has every row on its own side: minimise ½‖w‖² with every y·f(x) ≥ 1.

    `fit` raises `NotSeparableError` if the kernel cannot separate some pair of classes. There is no slack to
    price, so a weight matters only if it is zero.

    Parameters
    ----------
    {parameters}
    """

    def __init__(
        self,
        *,
        kernel: str | Callable[[Any, Any], Any] = "linear",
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
        probability: bool | str = False,
        class_weight: Any = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        fit_intercept: bool = True,
    ) -> None:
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
        self.probability = probability
        self.class_weight = class_weight
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.fit_intercept = fit_intercept

    def _formulation(self) -> Formulation:
        return HardMargin(self.fit_intercept)


@documented
class NuSVC(KernelClassifier):
    """Support vector classifier whose soft margin is set by a share of the rows, not by C.

    After `fit`, `nu_` holds the ν that was used and `C_` the penalty at which `SVC` gives the same boundary, both
    shaped like `intercept_`. Where classes overlap so much that `nu` leaves them no margin, `fit` warns and uses a
    ν within a tenth of the least that leaves one.

    Parameters
    ----------
    nu : float, default=0.5
        In each pair of classes, at most this share of the weight lies inside the margin, and at least this share
        is support vectors. It cannot exceed twice the smaller class's share.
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
        probability: bool | str = False,
        class_weight: Any = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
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
        self.probability = probability
        self.class_weight = class_weight
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state

    def _formulation(self) -> Formulation:
        return NuClassification(self.nu)

    def _store(self, X: Any, function: DecisionFunction, models: PairModels, seconds: float) -> None:
        super()._store(X, function, models, seconds)
        self.nu_ = models.gathered("nu", self.nu)
        self.C_ = models.gathered("penalty", models.costs)

    def _problems(self, data: TrainingSet, y: Any, weights: Vector) -> OneVsOne:
        problems = super()._problems(data, y, weights)
        names, totals = self.classes_.tolist(), np.bincount(problems.targets, problems.weights)
        # The lightest and the heaviest class are the tightest pair.
        pair = np.where(totals > 0, totals, np.inf).argmin(), totals.argmax()
        largest = 2 * totals[pair[0]] / (totals[pair[0]] + totals[pair[1]])
        if self.nu > largest * (1 + 1e-12):
            digits = 2 - math.floor(math.log10(largest))
            raise PairError(
                "The specified nu is infeasible: for {pair} the largest feasible nu is "
                f"{math.floor(largest * 10**digits + 1e-9) / 10**digits}, and nu={self.nu}.",
                (names[min(pair)], names[max(pair)]),
            )
        return problems
