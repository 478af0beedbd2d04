"""One part of Crammer and Singer's problem: its rows' margin violations, dual variables and share of the Hessian."""

import numpy as np

from widemargin.operators.features.products import Features
from widemargin.operators.parts import LowerTriangle, Range
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.runtime.jit import jit
from widemargin.solvers.linear.crammer_singer.hessian import Hessian
from widemargin.solvers.linear.crammer_singer.problem import CrammerSingerProblem, in_support
from widemargin.solvers.linear.crammer_singer.subproblem import Subproblem, near_rows
from widemargin.solvers.linear.screening import ALL_ROWS, screened


class CrammerSingerPart:
    """Each result is a sum over its rows."""

    _subproblem: Subproblem
    _places: Indices | slice
    _weights_of_others: Array | float
    """The dual weights of the rows that are screened out."""
    _hessian: Hessian

    def __init__(self, features: Features, problem: CrammerSingerProblem) -> None:
        self.features = features
        self.problem = problem
        self.alpha = np.zeros((features.size, problem.n_classes))
        self.own = np.arange(features.size), problem.labels
        """The index of each row's own class."""
        self.margin_violations = self._earlier_violations = np.empty(0)
        self._losses = np.empty(features.size)

    def scales(self) -> tuple[Vector, Range]:
        """About each column's sum of squares, and the range of the costs."""
        cost = self.problem.cost
        return self.features.size * self.features.typical_entries**2, Range(float(cost.min()), float(cost.max()))

    def start_from(self, alpha: Array) -> None:
        """An empty array stands for zeros."""
        self.alpha = alpha.copy() if alpha.size else np.zeros(self.alpha.shape)

    def measure(self, W: Array) -> tuple[float, Range, Array]:
        """Move to W. Returns the loss, the range of the KKT violations, and the class totals of `measure_rows`."""
        problem = self.problem
        self._earlier_violations = self.margin_violations
        self.margin_violations = problem.score_differences(self.features, W, 1.0)
        class_totals = np.zeros((len(W), len(W)))
        worst = measure_rows(
            self.margin_violations, self.alpha, problem.labels, problem.cost, self._losses, class_totals
        )
        return float(problem.cost @ self._losses), Range(0.0, worst), class_totals

    def step_back(self) -> None:
        self.margin_violations = self._earlier_violations

    def stretched_loss(self, stretch: float) -> float:
        return float(self.problem.cost @ np.maximum(self._losses - stretch * (1 - self._losses), 0.0))

    def dual_sums(self, factors: Vector | None) -> tuple[float, Array]:
        """The dual objective's linear term and the dual weights, with a factor on the rows of each class."""
        alpha = self.alpha
        if factors is not None:
            alpha = alpha * factors[self.problem.labels, None] if factors.any() else np.zeros_like(alpha)
        return -float(self.problem.cost @ alpha[self.own]), self.problem.dual_weights(self.features, alpha)

    def begin(self, sigma: float, reach: float | None) -> int:
        """Pose a subproblem. Returns the number of its rows."""
        features, problem, violations = self.features, self.problem, self.margin_violations
        places: Indices | slice = ALL_ROWS
        if reach is not None:
            places = screened(near_rows(self.alpha, violations, self._earlier_violations, problem.labels, reach))
        self._earlier_violations = violations  # Which frees the older ones.
        self._places, self._weights_of_others = places, 0.0
        if not isinstance(places, slice):
            others = self.alpha.copy()
            others[places] = 0.0
            self._weights_of_others = problem.dual_weights(features, others)
            features, problem = features.restrict(places), problem.take(places)
        self._subproblem = Subproblem(features, problem, self.alpha[places], violations[places], sigma)
        self._subproblem.advance(0.0)
        return features.size

    def dual_weights(self) -> Array:
        """Within a subproblem."""
        subproblem = self._subproblem
        return subproblem.problem.dual_weights(subproblem.features, subproblem.alpha) + self._weights_of_others

    def hessian(self) -> tuple[Indices, LowerTriangle]:
        """For each class, how many active rows have it in their support; and the loss's Hessian."""
        hessian = self._subproblem.hessian()
        return hessian.support.sum(axis=0), LowerTriangle(hessian.matrix())

    def hessian_diagonal(self) -> tuple[Indices, Vector]:
        """As `hessian`, with its mean diagonal over the classes. It readies `hessian_times`."""
        self._hessian = self._subproblem.hessian()
        return self._hessian.support.sum(axis=0), self._hessian.mean_diagonal()

    def hessian_times(self, V: Array) -> Array:
        return self._hessian.times(V)

    def set_direction(self, direction: Array) -> None:
        self._subproblem.set_direction(direction)

    def probe(self, step: float) -> tuple[float, float]:
        return self._subproblem.probe(step)

    def advance(self, step: float) -> tuple[int, float]:
        return self._subproblem.advance(step)

    def end(self) -> None:
        self.alpha[self._places] = self._subproblem.alpha
        del self._subproblem


@jit
def measure_rows(
    violations: Array, alpha: Array, labels: Indices, cost: Vector, losses: Vector, class_totals: Array
) -> float:
    """Find each row's loss, and the total of cost·alpha that each class has in the rows of each class.

    Returns the KKT violation: the most by which a class in a row's support falls short of that row's loss.
    """
    worst = 0.0
    for row in range(len(labels)):
        highest, lowest_inside = -np.inf, np.inf
        for label in range(len(class_totals)):
            value = violations[row, label]
            highest = max(highest, value if abs(value) < np.inf else np.inf)  # NaN must not pass for no loss.
            lowest_inside = min(lowest_inside, value if in_support(alpha[row, label], label == labels[row]) else np.inf)
            class_totals[label, labels[row]] += cost[row] * alpha[row, label]
        losses[row] = highest
        worst = max(worst, highest - lowest_inside)
    return worst
