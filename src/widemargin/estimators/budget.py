"""`BudgetSVC`."""

from collections.abc import Callable
from typing import Any

from widemargin.estimators.base.docstrings import documented
from widemargin.estimators.base.kernel_classifier import KernelClassifier
from widemargin.estimators.base.kernel_machine import KERNEL_RULES
from widemargin.estimators.base.parameters import NONE, NOT_NEGATIVE
from widemargin.model.decision_function import DecisionFunction
from widemargin.training.formulations.budget import SlackBudget
from widemargin.training.multiclass.pair_models import PairModels
from widemargin.training.task import Formulation


@documented
class BudgetSVC(KernelClassifier):
    """The widest margin whose total slack is within a budget: minimise ½‖w‖² with Σ max(0, 1 − y·f(x)) ≤ budget.

    After `fit`, `C_` holds the penalty at which `SVC` gives the same boundary and `budget_` the budget that was
    spent, both shaped like `intercept_`.

    Parameters
    ----------
    budget : float or None, default=None
        The weighted slack that each pair of classes may have. A larger budget widens the margin, and 0 is the hard
        margin. It must lie between the least slack that any boundary has and twice the smaller class's weight, or
        `fit` raises a ValueError that states that range. None is midway through it.
    {parameters}
    """

    _rules = KERNEL_RULES | {"budget": NOT_NEGATIVE | NONE}

    def __init__(
        self,
        budget: float | None = None,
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
        self.budget = budget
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
        return SlackBudget(self.budget, self.fit_intercept)

    def _store(self, X: Any, function: DecisionFunction, models: PairModels, seconds: float) -> None:
        super()._store(X, function, models, seconds)
        self.C_ = models.gathered("penalty", models.costs)
        self.budget_ = models.gathered("budget", 0.0)
