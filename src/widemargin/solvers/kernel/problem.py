"""The one problem behind every kernel model:

    minimise ½ βᵀKβ − pᵀβ   subject to   lower ≤ β ≤ upper,   and a fixed sum of β in each group.

The *gradient* is p − Kβ throughout: the direction in which a variable wants to move. At the optimum it equals its
group's multiplier for every free variable; with one group, that multiplier is the intercept.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from widemargin.runtime.arrays import Indices, Vector
from widemargin.solvers.report import Report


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
    groups: Literal[0, 1, 2] = 1
    """0 for no intercept. With 2, variables whose upper bound is positive form group 0 and the rest group 1."""
    unit: Literal["score", "margin"] = "score"
    """What `tol` is relative to: 1, or half the distance between the two multipliers, which scales the model."""
    start_scores: Vector | None = None
    """K @ start for each variable, where a related solution already gave it."""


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
