"""What a benchmark case is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from benchmarks.datasets import Data, scale_gamma
from tests.oracles.kernel_check import Verdict, check


def judge_kernel_model(case: "Case", model: Any, data: Data, library: str) -> Verdict:
    if not hasattr(model, "gamma_") and model.gamma == "scale":
        model.gamma_ = scale_gamma(data.X)
    # Peers keep float32 copies of their bounds, so a coefficient within that rounding counts as at its bound.
    return check(model, data.X, data.y, form=case.estimator, bound_slack=1e-11 if library == "widemargin" else 1e-5)


@dataclass(frozen=True)
class Case:
    name: str
    estimator: str
    """The class, by its name in scikit-learn."""
    parameters: dict[str, Any]
    data: Callable[[], Data]
    quick: bool = False
    peers: tuple[str, ...] = ("intelex float32", "intelex float64", "LIBSVM", "scikit-learn")
    """Likely fastest first: a later peer is stopped once it is well behind."""
    judge: Callable[["Case", Any, Data, str], Verdict] = judge_kernel_model
    patience: float = 3.0
    """The least seconds that a peer is given for one fit."""

    @property
    def label(self) -> str:
        settings = (
            f"{name} {value}" for name, value in self.parameters.items() if isinstance(value, str | int | float)
        )
        return ", ".join([self.name, *settings])
