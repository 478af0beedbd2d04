"""One binary or regression problem as a formulation sees it, and the model that it returns."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from widemargin.model.kernel_choice import KernelChoice
from widemargin.operators.protocol import Kernel
from widemargin.runtime.arrays import Indices, Matrix, Vector
from widemargin.runtime.job import Job
from widemargin.solvers.kernel.problem import Settings
from widemargin.solvers.report import Report, Status
from widemargin.solvers.stopping import StepBudget
from widemargin.training.data.handle import DataHandle
from widemargin.training.duplicates import RowHashes
from widemargin.training.errors import name_problem
from widemargin.training.routes import has_few_columns
from widemargin.training.thresholds import Thresholds


@dataclass(frozen=True)
class TrainingSet:
    """What all the problems of one fit share."""

    handle: DataHandle
    choice: KernelChoice
    row_hashes: RowHashes
    settings: Settings
    cache_bytes: int
    distinct_rows: int
    """Among those of positive weight."""
    thresholds: Thresholds

    @property
    def X(self) -> Any:
        return self.handle.X

    @property
    def linear_features(self) -> int | None:
        """The number of columns, if the linear solvers can take the problem. They need the rows at hand."""
        return self.X.shape[1] if self.choice.kernel == "linear" and self.handle.is_local else None


@dataclass(frozen=True)
class BinaryTask:
    data: TrainingSet
    kernel: Kernel
    job: Job
    steps: StepBudget
    rows: Indices
    """Distinct rows of positive weight. The arrays below have one entry for each."""
    targets: Vector
    """+1 for a pair's first class and −1 for its second, or the regression targets."""
    weights: Vector
    guess: Vector | None = None
    """Coefficients of a related model, to start from."""
    classes: tuple[Any, ...] = ()
    """The pair's labels, if the problem has classes."""

    @property
    def subject(self) -> str:
        """How a message names this problem."""
        return name_problem(self.classes)

    @property
    def limit(self) -> Status | None:
        """The caller's limit that has been reached, if any."""
        return "max_iter" if self.steps.exhausted else "max_time" if self.job.out_of_time() else None

    @property
    def has_few_columns(self) -> bool:
        return has_few_columns(len(self.rows), self.data.linear_features, self.data.thresholds)

    @property
    def kernel_size(self) -> float:
        """The largest K(x, x) in size among the rows, or 1 if all are zero."""
        return float(np.abs(self.kernel.diagonal(self.rows)).max()) or 1.0

    def settings(self, most_steps: int | None = None) -> Settings:
        """For the next solver, which may take the steps that are left, or `most_steps` if that is fewer."""
        settings, steps = self.data.settings, self.steps.at_most(most_steps)
        return settings if steps == settings.max_iter else replace(settings, max_iter=steps)

    def with_tol(self, tol: float) -> "BinaryTask":
        return replace(self, data=replace(self.data, settings=replace(self.data.settings, tol=tol)))

    def places_of(self, rows: Indices) -> Indices:
        """Where some of the task's rows stand in its arrays."""
        order = self.rows.argsort()
        return order[self.rows.searchsorted(rows, sorter=order)]


@dataclass(frozen=True)
class BinaryModel:
    """f(x) = Σ beta·K(x, rows) + intercept."""

    rows: Indices
    beta: Vector
    limits: Vector
    """The bound on the size of each coefficient."""
    intercept: float
    report: Report
    coef: Matrix | None = None
    """A linear model's w, where summing it from `beta` afterwards could lose digits, as on data far from the origin.

    It is a vector, or for sparse rows a CSR array of one row.
    """
    penalty: float | None = None
    """The C whose soft margin this is, where the formulation had to find it."""
    nu: float | None = None
    """The ν that a ν classifier was fitted with."""
    epsilon: float | None = None
    """The tube that a ν regression found."""
    scores: Vector | None = None
    """Σ beta·K at each of the task's rows, for related problems to start from. Finished models drop it."""
    remedy: str = ""
    """Why this is not the model that was asked for, where the status alone does not say."""


class Formulation(Protocol):
    def fit(self, task: BinaryTask) -> BinaryModel: ...


class BatchForm(NamedTuple):
    """A formulation's `batch_form`, if it has one, says how a batch can pose its problem."""

    groups: int
    setting: float
    """With one group C, and with two ν."""
