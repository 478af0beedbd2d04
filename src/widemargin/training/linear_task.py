"""One problem of a linear model, apart from where its rows are: its options, its costs, and where its answer goes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from widemargin.runtime.arrays import Array, Vector
from widemargin.runtime.job import Job
from widemargin.solvers.linear.crammer_singer.problem import CrammerSingerProblem
from widemargin.solvers.linear.problem import LinearProblem
from widemargin.solvers.report import Report
from widemargin.training.thresholds import Thresholds


@dataclass(frozen=True)
class Options:
    C: float
    squared: bool
    l1: bool
    fit_intercept: bool
    intercept_scaling: float | None
    """None leaves the intercept out of the norm."""
    tol: float
    max_iter: int | None
    thresholds: Thresholds

    @property
    def free_intercept(self) -> bool:
        return self.fit_intercept and self.intercept_scaling is None

    @property
    def constant(self) -> float:
        """The value of the column that carries the intercept."""
        return float(self.intercept_scaling or 1.0) * self.fit_intercept


@dataclass(frozen=True)
class Hyperplanes:
    """A row of each array for each hyperplane."""

    weights: Array
    intercepts: Vector
    scaled_alpha: Array | None
    """Each row's coefficient in the weights over its cost, if it is kept: what a warm start needs."""


@dataclass(frozen=True)
class LinearTask:
    """Regression, unless it has a positive class or joint classes."""

    options: Options
    planes: int | Array = 0
    """Which of the model's hyperplanes it fits: one, or a mask of the classes in Crammer and Singer's problem."""
    epsilon: float = 0.0
    class_factors: Vector | None = None
    """On each class's costs."""
    positive_class: int | None = None
    """The class against the rest."""

    def costs(self, y: Array, weights: Vector) -> Vector:
        """`y` holds the targets, or each row's place among the classes."""
        costs = self.options.C * weights
        if self.class_factors is not None and (self.class_factors != 1).any():
            costs *= self.class_factors[y]
        return costs

    def problem(self, y: Array, costs: Vector) -> LinearProblem | CrammerSingerProblem:
        """For rows that all have some cost."""
        options = self.options
        if not isinstance(self.planes, int):
            places = np.cumsum(self.planes) - 1
            return CrammerSingerProblem(places[y], costs, int(self.planes.sum()), options.free_intercept)
        if self.positive_class is None:
            targets, labels = np.array(y, np.float64), np.zeros(len(y), np.int8)
        else:
            labels = 2 * (y == self.positive_class).astype(np.int8) - 1
            targets = labels.astype(np.float64)
        return LinearProblem(targets, costs, labels, self.epsilon, options.squared, options.free_intercept, options.l1)


class LinearRows(Protocol):
    """The training set of a linear model, in this process or on a cluster."""

    @property
    def class_totals(self) -> Vector:
        """Each class's sum of sample weights."""

    def blank(self, count: int) -> Hyperplanes:
        """That many hyperplanes of zeros."""

    def solve(self, tasks: Sequence[LinearTask], job: Job, warm: Hyperplanes | None, out: Hyperplanes) -> list[Report]:
        """Solve each task from its hyperplanes in `warm` into those in `out`. The same rows must have a cost in all."""
