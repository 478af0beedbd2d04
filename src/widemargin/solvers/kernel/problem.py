"""The one problem behind every kernel model:

    minimise ½ βᵀKβ − pᵀβ   subject to   lower ≤ β ≤ upper,   and a fixed sum of β in each group.

*Gradient* means p − Kβ throughout, the negative of the objective's: the direction in which a variable wants to move.
 At the optimum it equals its
group's multiplier for every free variable; with one group, that multiplier is the intercept.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from widemargin.runtime.arrays import Indices, Vector
from widemargin.solvers.report import Report
from widemargin.solvers.stopping import POLISH

Kind = Literal["classification", "regression", "one-class"]


@dataclass(frozen=True)
class Problem:
    """One entry of each array for each variable. Bounds may be infinite."""

    rows: Indices
    """The data row behind each variable. Rows are distinct, but regression lists them all twice over."""
    linear: Vector
    lower: Vector
    upper: Vector
    start: Vector
    """A feasible β. It also fixes each group's sum."""
    kind: Kind
    groups: Literal[0, 1, 2] = 1
    """0 for no intercept. With 2, variables whose upper bound is positive form group 0 and the rest group 1."""
    start_scores: Vector | None = None
    """K @ start for each variable, where a related solution already gave it."""

    @property
    def is_penalised(self) -> bool:
        """Whether it is a C problem, whose coefficients have finite bounds and no fixed total size."""
        return self.kind != "one-class" and self.groups < 2 and not self.is_hard

    @property
    def is_hard(self) -> bool:
        """Whether no slack is allowed at any price."""
        return bool(self.upper[0] - self.lower[0] == np.inf)

    @property
    def has_free_margin(self) -> bool:
        """Whether the model has yet to be scaled by its margin: half the distance between the two multipliers."""
        return self.kind == "classification" and self.groups == 2


@dataclass(frozen=True)
class BlockSizes:
    """How `decomposition` cuts up a problem, by its number of variables."""

    one_block: int = 2000
    """Up to here the whole Gram matrix is computed at once."""
    on_demand: int = 6000
    """Up to here its rows are computed as they are needed, for as long as they fit a block's memory."""
    one_block_when_slow: int = 4500
    """Working sets can undo each other for ever at a large C. A block of this size takes 160 MB."""
    many_free: int = 2500
    """From this many free variables, the slowest errors to remove are between near neighbours."""
    neighbourhood: int = 768
    """The size of a working set of such neighbours."""
    offloaded_neighbourhood: int = 2048
    """The same on a GPU or a cluster, where a larger set costs little more and saves rounds."""
    sweep: int = 30_000
    """From here, on a cluster, passes over all the variables cost more than the rest of a round."""


@dataclass(frozen=True)
class Settings:
    tol: float
    max_iter: int | None = None
    shrinking: bool = True
    polish: bool = True
    """Whether a small problem is solved far past `tol`, so that row order, weights and storage leave no trace."""
    blocks: BlockSizes = BlockSizes()

    @property
    def aim(self) -> float:
        return min(self.tol, POLISH) if self.polish else self.tol

    @property
    def most_steps(self) -> int:
        """`max_iter` as a number, for compiled code."""
        return 2**62 if self.max_iter is None else self.max_iter


@dataclass(frozen=True)
class Solution:
    beta: Vector
    multipliers: Vector
    """One for each group; a single zero when there is no group."""
    gradient: Vector
    report: Report
    uncertainty: float = 0.0
    """The violation, with the gradient's rounding error counted against it."""
    scores: Vector | None = None
    """K @ beta for each variable, from the solvers that keep it."""


def signed_bounds(signs: Vector, limits: Vector) -> tuple[Vector, Vector]:
    """The lower and upper bounds of coefficients that have these signs and largest sizes."""
    signed = signs * limits
    return np.minimum(signed, 0.0), np.maximum(signed, 0.0)
