"""The user's choices for a model, and the estimator that they stand for."""

from dataclasses import dataclass
from typing import Any, Literal

from widemargin.estimators.budget import BudgetSVC
from widemargin.estimators.classifiers import SVC, MaxMarginClassifier
from widemargin.estimators.one_class import OneClassSVM
from widemargin.estimators.regressors import SVR
from widemargin.operators.kernel.functions import WITHOUT_GAMMA
from widemargin.tables.target import Target
from widemargin.tables.wording import listing

_DEFAULT_DEGREE, _DEFAULT_NU = 3, 0.05
# In standard deviations of the target.
_DEFAULT_EPSILON = 0.1


@dataclass(frozen=True)
class TrainingOptions:
    """Whatever is None is tuned, or takes its default."""

    kernel: str | None = None
    C: float | None = None
    gamma: float | None = None
    degree: int | None = None
    coef0: float | None = None
    epsilon: float | None = None
    """In the target's units."""
    nu: float | None = None
    hard_margin: bool = False
    budget: float | None = None
    class_weight: Literal["balanced"] | dict[str, float] | None = None
    probability: bool = False
    tune: bool = True
    scale: bool = True
    max_time: float | None = None
    n_jobs: int | None = None
    device: str = "cpu"

    def check(self, target: Target) -> None:
        """Refuse a choice that would have no effect."""
        given = {
            "--hard-margin": (self.hard_margin, ["classification"]),
            "--budget": (self.budget is not None, ["classification"]),
            "--C": (self.C is not None, ["classification", "regression"]),
            "--class-weight": (self.class_weight is not None, ["classification"]),
            "--probability": (self.probability, ["classification"]),
            "--epsilon": (self.epsilon is not None, ["regression"]),
            "--nu": (self.nu is not None, ["one-class"]),
        }
        for option, (is_given, tasks) in given.items():
            if is_given and target.task not in tasks:
                raise ValueError(f"{option} is for {' and '.join(tasks)}, but the task is {target.task} (see --task).")
        if len(rivals := [option for option in ("--hard-margin", "--budget", "--C") if given[option][0]]) > 1:
            raise ValueError(f"{' and '.join(rivals)} each say how much slack is allowed. Give one of them.")
        if self.hard_margin and self.class_weight is not None:
            raise ValueError("--class-weight prices slack, and --hard-margin allows none. Give one of them.")
        if self.kernel in WITHOUT_GAMMA and self.gamma is not None:
            raise ValueError(f"The {self.kernel} kernel has no --gamma.")
        if self.degree is not None and self.kernel != "poly":
            raise ValueError("--degree is for --kernel poly. Give that kernel, or leave --degree out.")
        if self.coef0 is not None and self.kernel not in ("poly", "sigmoid"):
            raise ValueError("--coef0 is for --kernel poly or sigmoid. Give one of those, or leave --coef0 out.")
        self.weights(target)

    def weights(self, target: Target) -> str | dict[int, float] | None:
        if not isinstance(self.class_weight, dict):
            return self.class_weight
        if unknown := [label for label in self.class_weight if target.classes.place(label) < 0]:
            raise ValueError(
                f"--class-weight names {listing(unknown)}, but the classes are {listing(target.classes.values)}."
            )
        return {target.classes.place(label): weight for label, weight in self.class_weight.items()}

    def shared_parameters(self, target: Target) -> dict[str, Any]:
        """What a search and a single fit both take."""
        # With no constant term, a polynomial kernel of even degree cannot tell x from −x.
        coef0 = float(self.kernel == "poly") if self.coef0 is None else self.coef0
        degree = _DEFAULT_DEGREE if self.degree is None else self.degree
        parameters = {
            "kernel": self.kernel,
            "degree": degree,
            "coef0": coef0,
            "n_jobs": self.n_jobs,
            "device": self.device,
        }
        return parameters if self.class_weight is None else parameters | {"class_weight": self.weights(target)}

    def estimator(self, target: Target, target_spread: float) -> Any:
        parameters = self.shared_parameters(target)
        parameters["gamma"] = "scale" if self.gamma is None else self.gamma
        if self.probability:
            parameters["probability"] = True
        C = 1.0 if self.C is None else self.C
        if target.task == "one-class":
            return OneClassSVM(nu=_DEFAULT_NU if self.nu is None else self.nu, **parameters)
        if target.task == "regression":
            epsilon = _DEFAULT_EPSILON if self.epsilon is None else self.epsilon / target_spread
            return SVR(C=C, epsilon=epsilon, **parameters)
        if self.hard_margin:
            return MaxMarginClassifier(**parameters)
        if self.budget is not None:
            return BudgetSVC(budget=self.budget, **parameters)
        return SVC(C=C, **parameters)
