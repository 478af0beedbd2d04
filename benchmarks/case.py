"""What a benchmark case is."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from benchmarks.datasets import Data, scale_gamma
from tests.oracles.kernel_check import Verdict, check

_MOST_PAIRS = 5000  # Of more, an even sample is checked.
_FITTED = "kernel", "C", "classes_", "support_", "dual_coef_"


def judge_kernel_model(case: "Case", model: Any, data: Data, library: str) -> Verdict:
    if not hasattr(model, "gamma_") and model.gamma == "scale":
        model.gamma_ = scale_gamma(data.X)
    # Peers keep float32 copies of their bounds, so a coefficient within that rounding counts as at its bound.
    slack, step = 1e-11 if library == "widemargin" else 1e-5, -(-len(model.intercept_) // _MOST_PAIRS)
    if library.startswith(("scikit-learn", "intelex")) and model.kernel == "linear":  # They sum w again on every read.
        model = SimpleNamespace(coef_=model.coef_, **{name: getattr(model, name) for name in _FITTED})
    return check(model, data.X, data.y, form=case.estimator, bound_slack=slack, pair_step=step)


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
