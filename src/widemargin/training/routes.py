"""The one table of routes: which solvers a problem meets, and in which order. `thresholds` holds its numbers.

Every function here is a pure choice. `runner` carries it out, and `Report.route` records what ran.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from widemargin.operators.protocol import Location
from widemargin.solvers.stopping import SMALL
from widemargin.training.thresholds import Thresholds

Form = Literal["C", "nu", "other"]


class Route(NamedTuple):
    name: Literal["decomposition", "primal", "low rank", "nu search"]
    is_trial: bool = False
    """Whether it gives way to the next route after a number of steps."""


DECOMPOSITION = Route("decomposition")
PRIMAL = Route("primal")
LOW_RANK = Route("low rank")
NU_SEARCH = Route("nu search")
TRIAL = Route("decomposition", is_trial=True)


@dataclass(frozen=True)
class Facts:
    """All that the choice for one kernel problem rests on."""

    form: Form
    """The linear solvers take C problems, and ν problems by a search. The hard margin and one class are "other"."""
    rows: int
    features: int | None = None
    """The number of columns, if the kernel is linear and the rows are at hand."""
    is_sparse: bool = False
    scaled_C: float = 0.0
    """The largest bound on a coefficient, times the median K(x, x). SMO takes steps in proportion to it."""
    nearly_solved: bool = False
    """Whether the start lacks nothing but precision."""


def is_batched(rows: int, location: Location, thresholds: Thresholds) -> bool:
    """Whether a class pair with an intercept, set by C or by ν, first goes to a batch."""
    return rows <= thresholds.batched_rows and location == "host"


def shares_gram(variables: int, models: int, is_linear: bool, thresholds: Thresholds) -> bool:
    """Whether the folds and settings of a C problem with an intercept first go along a path on one Gram matrix."""
    is_long = models >= thresholds.long_path_models
    return not is_linear and variables <= (thresholds.path_variables if is_long else thresholds.short_path_variables)


def has_few_columns(rows: int, features: int | None, thresholds: Thresholds) -> bool:
    """Whether a problem is linear, and narrow enough for Newton's method at any penalty."""
    return features is not None and (features <= thresholds.any_penalty_columns or rows <= SMALL)


def choose(facts: Facts, thresholds: Thresholds) -> tuple[Route, ...]:
    """The routes to try in order, until one converges. Each starts where the last stopped."""
    if facts.form == "C" and facts.features is not None:
        return (*_before_linear_solvers(facts, facts.features, thresholds), PRIMAL)
    if facts.form == "nu" and facts.features is not None and has_few_columns(facts.rows, facts.features, thresholds):
        return (*_before_linear_solvers(facts, facts.features, thresholds), NU_SEARCH)
    is_slow = facts.rows > SMALL and facts.scaled_C > thresholds.low_rank_scaled_C and not facts.nearly_solved
    if facts.form == "C" and is_slow:
        return LOW_RANK, DECOMPOSITION
    return (DECOMPOSITION,)


def _before_linear_solvers(facts: Facts, features: int, thresholds: Thresholds) -> tuple[Route, ...]:
    is_wide = facts.rows < thresholds.gram_rows_a_column * features
    if facts.rows <= SMALL:  # The search for ν takes a dozen linear solves.
        return (TRIAL,) if is_wide or facts.form == "nu" else ()
    return (DECOMPOSITION,) if is_wide and (facts.rows <= thresholds.gram_sparse_rows or not facts.is_sparse) else ()
