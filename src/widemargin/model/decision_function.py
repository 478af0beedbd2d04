"""A fitted model as one value, for whatever predicts with it, writes it or explains it.

A model has one or more outputs, each of the form f(x) = Σ β·K(x, vector) + intercept. With a linear kernel that is
w·x + intercept. A kernel classifier has an output for each pair of classes, in the order (0, 1), (0, 2), … (1, 2), …

A positive score always favours the output's first class, as in LIBSVM and in training. scikit-learn's interface
reverses that for two classes, which is left to `estimators.base.fitted_attributes`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
from scipy import sparse

from widemargin.model.coefficients import by_pair
from widemargin.model.hyperplanes import hyperplanes_of
from widemargin.model.kernel_choice import KernelChoice
from widemargin.model.probabilities import Sigmoids
from widemargin.model.scorer import Scorer
from widemargin.model.votes import one_class_wins_all
from widemargin.runtime.arrays import Array, Indices, Matrix, Vector, frozen
from widemargin.runtime.sizes import PIECE_VALUES
from widemargin.runtime.threads import Threads

# How right the scores must be: in sign, to within the fit's tolerance, or as far as float64 allows.
Accuracy = Literal["sign", "tol", "full"]


@dataclass(frozen=True, eq=False)
class DecisionFunction:
    """The arrays are shared with whoever built it, and nothing here changes them."""

    kernel: KernelChoice
    vectors: Any
    """The support vectors, grouped by class. Dense ones keep their type. Empty with a precomputed kernel."""
    support: Indices
    """Each vector's place among the training rows."""
    n_support: Indices
    """The number of vectors in each class. Regression and one-class models have one class."""
    dual_coef: Matrix
    """β in LIBSVM's compact layout, which `model.coefficients` describes."""
    intercepts: Vector
    tol: float
    coef: Matrix | None = None
    """With a linear kernel, a row w for each output. Scores come from it, as β may give w to fewer digits.

    A model of many classes may leave it out, where it would be most of the model.
    """
    sigmoids: Sigmoids | None = None
    one_vs_rest: bool = False
    """Whether output k sets class k against all the others. Two classes need only the output of the first."""

    @staticmethod
    def of_hyperplanes(coef: Matrix, intercepts: Vector, n_classes: int) -> "DecisionFunction":
        """A model that keeps w and no support vectors. A classifier of this kind is one against the rest."""
        return DecisionFunction(
            kernel=KernelChoice("linear", gamma=0.0, coef0=0.0, degree=1),
            vectors=np.empty((0, coef.shape[1])),
            support=np.empty(0, np.int64),
            n_support=np.zeros(n_classes, np.int64),
            dual_coef=np.empty((max(n_classes - 1, 1), 0)),
            intercepts=intercepts,
            tol=0.0,
            coef=coef,
            one_vs_rest=n_classes > 1,
        )

    @property
    def n_classes(self) -> int:
        return len(self.n_support)

    @cached_property
    def coefficients(self) -> Any:
        """β by pair: a CSC array with a row for each vector and a column for each pair."""
        return by_pair(self.dual_coef, self.n_support)

    @cached_property
    def float64_vectors(self) -> Matrix:
        """Read-only where it is a copy, as a change to it would be lost."""
        return self.vectors if self.vectors.dtype == np.float64 else frozen(self.vectors.astype(np.float64))

    @cached_property
    def hyperplanes(self) -> Matrix:
        """With a linear kernel, `coef`, which is summed here if the model does not keep it."""
        return (
            hyperplanes_of(self.dual_coef, self.n_support, self.vectors, np.zeros(0))
            if self.coef is None
            else self.coef
        )

    def apply(
        self, X: Any, reduce: Callable[[Array], Array], accuracy: Accuracy = "tol", n_jobs: int | None = None
    ) -> Array:
        """Score valid rows, a batch at a time. `reduce` turns scores of shape (outputs, rows) into results by row."""
        tolerance = {"sign": None, "tol": self.tol, "full": 0.0}[accuracy]
        with Threads(n_jobs) as threads:
            return self._scorer.apply(X, self.intercepts, tolerance, threads, reduce)

    def norms(self, n_jobs: int | None = None) -> Vector:
        """‖w‖ for each output, in the kernel's feature space."""
        if self.coef is not None:
            squares = (self.coef.power(2) if sparse.issparse(self.coef) else self.coef**2).sum(axis=1)
        elif self.kernel.kernel == "precomputed":
            raise ValueError("A model with a precomputed kernel does not hold the kernel values that ‖w‖ needs.")
        else:  # ‖w‖² = βᵀKβ
            squares, by_vector = np.zeros(len(self.intercepts)), self.coefficients.tocsr()
            step = max(1, PIECE_VALUES // len(self.intercepts))
            for part in (slice(start, start + step) for start in range(0, len(self.support), step)):
                sums = self.apply(self.vectors[part], np.transpose, "full", n_jobs) - self.intercepts
                squares += by_vector[part].multiply(sums).sum(axis=0)
            squares = np.maximum(squares, 0)
        return np.sqrt(np.asarray(squares, np.float64).ravel())

    @cached_property
    def _scorer(self) -> Scorer:
        settled = partial(one_class_wins_all, self.n_classes) if self.n_classes > 2 else None
        coefficients = partial(by_pair, self.dual_coef, self.n_support)
        return Scorer(self.kernel, self.vectors, self.support, coefficients, self.coef, settled)
