"""What is known of a linear problem without reading its rows: all that a solver or a choice of route may ask."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from widemargin.operators.features.products import Features
from widemargin.runtime.arrays import Array, Vector


class Form(NamedTuple):
    """The form of the objective, which all the parts of a problem have in common."""

    kind: Literal["l2", "l1", "crammer_singer"]
    hyperplanes: int
    squared: bool
    regression: bool
    free_intercept: bool


@dataclass
class Summary:
    """The summaries of some parts add up to that of all their rows. Work is in the units of `tiled`."""

    form: Form
    width: int
    """The columns, with the constant one."""
    size: int
    typical_square: float
    """The mean squared norm of a row."""
    row_work: float
    outer_work: float
    visit_work: float
    mean_cost: float
    mean_target: float
    """The mean size of a target."""
    positive_share: float
    """Of the rows of a class against the rest. It is a half in any other problem."""

    @staticmethod
    def of(form: Form, features: Features, cost: Vector, mean_target: float, positive_share: float = 0.5) -> "Summary":
        return Summary(
            form,
            features.width,
            features.size,
            features.typical_square,
            features.row_work,
            features.outer_work,
            features.visit_work,
            float(cost.sum()) / len(cost),
            mean_target,
            positive_share,
        )

    def __add__(self, other: "Summary") -> "Summary":
        size = self.size + other.size

        def mean(ours: float, theirs: float) -> float:
            return (self.size * ours + other.size * theirs) / size

        return Summary(
            self.form,
            self.width,
            size,
            mean(self.typical_square, other.typical_square),
            mean(self.row_work, other.row_work),
            mean(self.outer_work, other.outer_work),
            mean(self.visit_work, other.visit_work),
            mean(self.mean_cost, other.mean_cost),
            mean(self.mean_target, other.mean_target),
            mean(self.positive_share, other.positive_share),
        )

    @property
    def score_scale(self) -> float:
        return self.mean_target or 1.0

    @property
    def rarer_share(self) -> float:
        return min(self.positive_share, 1 - self.positive_share)

    @property
    def scaled_C(self) -> float:
        """How much more a row weighs in the Hessian than the norm term does."""
        return self.mean_cost * self.typical_square

    @property
    def pass_work(self) -> float:
        """The work of scoring every row on every hyperplane."""
        return self.form.hyperplanes * self.size * self.row_work

    @cached_property
    def penalty(self) -> Vector:
        return penalty_weights(self.width, self.form.free_intercept)

    def norm(self, w: Array) -> float:
        """½‖w‖², for one hyperplane or for a row of w for each."""
        penalised = w[..., :-1] if self.form.free_intercept else w
        return float(np.vdot(penalised, penalised)) / 2


def penalty_weights(width: int, free_intercept: bool) -> Vector:
    """Each column's weight in the norm term."""
    weights = np.ones(width)
    weights[-1] = not free_intercept
    return weights
