"""The one table of routes: which solvers a problem meets, and in which order. `thresholds` holds its numbers.

Every function here is a pure choice. `runner` carries it out, and `Report.route` records what ran.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from widemargin.operators.features.loops import PLANES
from widemargin.operators.features.products import BLAS_SPEEDUP
from widemargin.operators.protocol import Location
from widemargin.runtime.sizes import PIECE_VALUES, SMALL
from widemargin.solvers.linear.schedule import MOST_NEWTON_STEPS
from widemargin.solvers.linear.summary import Summary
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


def batched_rows(
    classes: int, location: Location, cost: float, is_sparse: bool, features: int | None, thresholds: Thresholds
) -> float:
    """Up to how many rows a class pair with an intercept, set by C or by ν, first goes to a batch.

    `cost` is that of a kernel value, and `features` is as in `Facts`.
    """
    if location != "host" or not classes:
        return 0
    most = thresholds.batched_rows * thresholds.many_classes_factor if classes > 2 else 0.0
    if not is_sparse:  # A batch computes all the values across two classes, where the rows in use may be few.
        most = min(most, 2 * math.sqrt(thresholds.batched_work / cost))
    if features is not None:
        most = min(most, thresholds.gram_rows_a_column * features)
    return max(most, thresholds.batched_rows)


def shares_gram(variables: int, models: int, is_linear: bool, thresholds: Thresholds) -> bool:
    """Whether the folds and settings of a C problem with an intercept first go along a path on one Gram matrix."""
    is_long = models >= thresholds.long_path_models
    return not is_linear and variables <= (thresholds.path_variables if is_long else thresholds.short_path_variables)


def has_few_columns(rows: int, features: int | None, thresholds: Thresholds) -> bool:
    """Whether a problem is linear, and narrow enough for Newton's method to factor its Hessian, at any penalty."""
    return features is not None and (features <= thresholds.factor_columns or rows <= SMALL)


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
    # Sparse rows cannot be computed a few at a time, so they gain only while their Gram matrix is one block.
    gains = facts.rows <= thresholds.blocks.one_block or not facts.is_sparse
    return (DECOMPOSITION,) if is_wide and gains else ()


# Linear problems: `LinearSVC`, `LinearSVR`, and a kernel problem on the route "primal". `linear` carries these out.


class LinearRoute(NamedTuple):
    name: Literal[
        "coordinate descent",
        "sample",
        "gram basis",
        "qr basis",
        "compiled newton",
        "newton",
        "newton cg",
        "compiled proximal newton",
        "proximal newton",
    ]
    limit: int = 0
    """The work that coordinate descent may try, the rows of a sample, or the steps of a compiled call."""


def choose_linear(facts: Summary, thresholds: Thresholds, *, local: bool, warm: bool) -> tuple[LinearRoute, ...]:
    """The routes to try in order, until one converges. Each starts where the last stopped.

    On a cluster only Newton's method runs, as the others need all the rows in one place.
    """
    if facts.form.kind == "l1":
        return *(_compiled_l1(facts, thresholds) if local else ()), LinearRoute("proximal newton")
    if not local:
        return (_newton(facts, thresholds),)
    can_rotate = _can_rotate(facts, thresholds)
    has_few_rows = thresholds.basis_columns_a_row * facts.size < facts.width - 1
    is_wide = has_few_rows and _gram_work(facts) <= thresholds.gram_work
    first: tuple[LinearRoute, ...] = ()
    if work := _descent_work(facts, is_wide, thresholds):
        first = (LinearRoute("coordinate descent", work),)
    elif not warm and (rows := sample_rows(facts, thresholds)):
        first = (LinearRoute("sample", rows),)
    # A basis of the rows is narrower on wide data, and on other data it may resolve what has stalled.
    rotation = (LinearRoute("qr basis"),) if can_rotate else ()
    if is_wide:
        return *first, LinearRoute("gram basis"), *(rotation or choose_newton(facts, thresholds))
    return first + choose_newton(facts, thresholds) + rotation


def group_count(facts: Summary, problems: int, thresholds: Thresholds) -> int:
    """Into how many groups to cut that many problems on the same rows. Only coordinate descent gains from groups."""
    if choose_linear(facts, thresholds, local=True, warm=False)[0].name != "coordinate descent":
        return problems
    most = min(max(PIECE_VALUES // max(facts.size, facts.width), 1), PLANES)
    count = math.ceil(problems / most)
    return min(count + count % 2, problems)  # The cuts ignore the thread count, but suit two.


def choose_newton(facts: Summary, thresholds: Thresholds) -> tuple[LinearRoute, ...]:
    """The routes of local rows as they are, which may be a sample or in a QR basis."""
    steps, newton = _compiled_steps(facts, thresholds), _newton(facts, thresholds)
    return (LinearRoute("compiled newton", steps), newton) if steps else (newton,)


def sample_rows(facts: Summary, thresholds: Thresholds) -> int:
    """How many rows to fit roughly first, to spare the first and dearest steps on all. Zero if it would not pay."""
    for_rare_columns = min(int(thresholds.sampled_column_work * facts.width / facts.row_work), facts.size // 5)
    rows = max(10 * facts.width, facts.size // 16, 1000, for_rare_columns)
    hessian_work = facts.form.hyperplanes * facts.size * facts.outer_work
    return rows if 5 * rows <= facts.size and hessian_work >= thresholds.sampled_hessian_work else 0


def _newton(facts: Summary, thresholds: Thresholds) -> LinearRoute:
    widest = thresholds.factor_columns if facts.form.kind == "l2" else thresholds.joint_factor_weights
    return LinearRoute("newton" if facts.form.hyperplanes * facts.width <= widest else "newton cg")


def _descent_work(facts: Summary, is_wide: bool, thresholds: Thresholds) -> int:
    """How much coordinate descent may try: about half of Newton's cost. Zero if Newton's method is the better bet."""
    order = facts.form.hyperplanes * (facts.size if is_wide else facts.width)
    factor_work = order**2 * (order / 6 / BLAS_SPEEDUP + 3) if order <= thresholds.factor_columns else math.inf
    newton_work = (10 if facts.form.squared else 50) * factor_work
    pays = newton_work / 2 > max(thresholds.least_descent_passes * facts.pass_work, thresholds.least_descent_work)
    work = newton_work / 2 if pays else 0.0
    if facts.form.kind == "l2":
        if is_wide:  # The classes against the rest share one basis.
            newton_work += 2 * facts.rarer_share * _gram_work(facts)
        else:  # Measured: two Hessians and eight passes over the rows, and twice that for the hinge.
            newton_work += (2 - facts.form.squared) * facts.size * (2 * facts.outer_work + 8 * facts.row_work + 80)
        if (expected := _expected_descent_work(facts)) < newton_work:
            work = max(newton_work / 2, expected)
    return int(min(work, thresholds.most_descent_passes * facts.form.hyperplanes * facts.size * facts.visit_work / 2))


def _expected_descent_work(facts: Summary) -> float:
    """A fit to times on embeddings, images and tables, from 2 to 1,000 classes, and erring on the long side."""
    # A class against the rest moves about five rows for each of its own.
    moving = min(5 * facts.rarer_share, 1.0)
    # Fewer rows than columns are separable, and the fewer they are, the less a large C matters.
    rows_a_column = moving * facts.size / facts.width
    scaled_C = min(facts.scaled_C, max(10 * rows_a_column**3, 1.0)) if rows_a_column < 1 else facts.scaled_C
    passes = 5 + moving * (8 + 12 * scaled_C**0.8)
    return float(5e5 + 1.5 * passes * facts.size * facts.visit_work)


def _compiled_steps(facts: Summary, thresholds: Thresholds) -> int:
    """How many Newton steps one compiled call may take. Zero if a step is too large."""
    planes = facts.form.hyperplanes
    step_work = planes * facts.size * (facts.row_work + 10) + (planes * facts.width) ** 3 / 6 / BLAS_SPEEDUP
    # Crammer and Singer's compiled steps screen out no rows, so Python catches up with them sooner.
    if step_work > thresholds.compiled_step_work / (1 if planes == 1 else 10):
        return 0
    step_work += facts.size * facts.outer_work / 10  # About that share of the rows enters or leaves the active set.
    return min(int(thresholds.compiled_call_work / step_work), 3 * MOST_NEWTON_STEPS)


def _compiled_l1(facts: Summary, thresholds: Thresholds) -> tuple[LinearRoute, ...]:
    is_narrow = facts.outer_work <= thresholds.compiled_l1_row_work and 2 * facts.width <= max(facts.size, 200)
    steps = _compiled_steps(facts, thresholds) if is_narrow else 0
    return (LinearRoute("compiled proximal newton", steps),) if steps else ()


def _gram_work(facts: Summary) -> float:
    """Of the rows' inner products and their Cholesky factor."""
    column_work = facts.row_work * facts.size / facts.width
    by_blas = facts.size * (1 + facts.size / 2 / BLAS_SPEEDUP)
    return facts.width * min(column_work**2 / 4, by_blas) + facts.size**3 / 6 / BLAS_SPEEDUP


def _can_rotate(facts: Summary, thresholds: Thresholds) -> bool:
    columns = min(facts.width, facts.size * facts.row_work)
    rank = min(facts.size, columns)
    return columns * rank**2 <= thresholds.qr_work and facts.size * rank <= thresholds.qr_values
