"""One part of a problem with an L1 penalty: its rows' slacks, and the loss's derivatives there."""

import numpy as np

from widemargin.operators.parts import LowerTriangle
from widemargin.runtime.arrays import Indices, Vector
from widemargin.solvers.linear.duals import DualPart


class L1Part(DualPart):
    """Each result is a sum over its rows."""

    slack: Vector
    """1 − y·x·w, which is negative beyond the margin."""
    _trial_slack: Vector

    def label_sums(self) -> tuple[float, float]:
        """Σ cost·y and Σ cost."""
        return float(self.problem.cost @ self.problem.target), float(self.problem.cost.sum())

    def try_weights(self, w: Vector, mostly_zero: bool) -> float:
        """The loss at w."""
        scores = self.features.sparse_scores(w) if mostly_zero else self.features.scores(w)
        self._trial_slack = 1 - self.problem.target * scores
        return self._trial_loss()

    def halve_step(self) -> float:
        """The loss midway between the accepted weights and those last tried."""
        self._trial_slack = (self.slack + self._trial_slack) / 2
        return self._trial_loss()

    def _trial_loss(self) -> float:
        return float(self.problem.cost @ np.maximum(self._trial_slack, 0) ** 2)

    def accept(self) -> None:
        self.slack = self._trial_slack

    def negative_gradient(self) -> Vector:
        """Of the loss. It is Xᵀβ, for the dual variables that the slacks give."""
        self.scaled_alpha = 2 * self.problem.target * np.maximum(self.slack, 0)
        return self.refresh().copy()

    def dual_sums(self) -> tuple[float, float, Vector]:
        """The linear and the quadratic term of the dual objective, and Xᵀβ."""
        cost, alpha = self.problem.cost, self.scaled_alpha
        return float(cost @ np.abs(alpha)), float(cost @ alpha**2) / 4, self.dual_weights

    def rounding_scales(self) -> tuple[float, Vector]:
        """Two factors of the square of what each entry of Xᵀβ sums up."""
        sizes = self.problem.cost * (self.slack > 0) * (2 + self.slack)
        return float(sizes.sum()), self.features.squares(sizes)

    def hessian(self, columns: Indices) -> LowerTriangle:
        """Of the loss, over `columns`, which ascend, and the constant."""
        places = np.flatnonzero(self.slack > 0)
        active, weights = self.features.restrict(places), 2 * self.problem.cost[places]
        entries = np.append(columns, active.width - 1)
        if 2 * len(entries) < active.width:
            return LowerTriangle(active.select(columns).gram(weights))
        return LowerTriangle(active.gram(weights)[np.ix_(entries, entries)])
