"""One binary or regression problem as a formulation sees it, and the machine that it returns."""

from dataclasses import dataclass
from typing import Any, Protocol

from widemargin.model.kernel_choice import KernelChoice
from widemargin.operators.cluster.rows import ShardedRows
from widemargin.operators.protocol import Kernel
from widemargin.runtime.arrays import Indices, Matrix, Vector
from widemargin.runtime.job import Job
from widemargin.solvers.kernel.problem import Settings
from widemargin.solvers.report import Report
from widemargin.training.duplicates import RowHashes
from widemargin.training.errors import name_problem


@dataclass(frozen=True)
class TrainingSet:
    """What all the problems of one fit share."""

    X: Any
    choice: KernelChoice
    row_hashes: RowHashes
    settings: Settings
    cache_bytes: int
    distinct_rows: int
    """Among those of positive weight."""

    @property
    def is_local_linear(self) -> bool:
        """Whether the linear solvers can take the place of the kernel solver. They need the features at hand."""
        return self.choice.kernel == "linear" and not isinstance(self.X, ShardedRows)


@dataclass(frozen=True)
class BinaryTask:
    data: TrainingSet
    kernel: Kernel
    job: Job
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
