"""The kernel regressors."""

from collections.abc import Callable, Sequence
from typing import Any

from widemargin.estimators.docstrings import documented
from widemargin.estimators.kernel_machine import KERNEL_RULES, KernelMachine
from widemargin.estimators.on_cluster import Regressor, lazy_on_dask
from widemargin.estimators.parameters import POSITIVE, keep_parameters
from widemargin.estimators.validation import check_targets
from widemargin.runtime.arrays import Vector
from widemargin.training.formulations import EpsilonTube
from widemargin.training.nu import NuTube
from widemargin.training.pairs import Problems
from widemargin.training.task import Data, Formulation, Machine


class KernelRegressor(Regressor, KernelMachine):
    C: float

    def _problems(self, data: Data, y: Any, weights: Vector) -> Problems:
        return Problems(data, check_targets(self, y, len(weights)), weights)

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

    epsilon: float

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
        keep_parameters(locals())

    def _formulation(self) -> Formulation:
        return EpsilonTube(self.C, self.epsilon)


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

    nu: float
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
        keep_parameters(locals())

    def _formulation(self) -> Formulation:
        return NuTube(self.C, self.nu)

    def _store(self, X: Any, problems: Problems, machines: Sequence[Machine], seconds: float) -> None:
        super()._store(X, problems, machines, seconds)
        self.epsilon_ = machines[0].epsilon
