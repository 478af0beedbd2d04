"""The sizes at which `routes` turns from one way of solving to another, each with its reason."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from widemargin.runtime.sizes import SMALL
from widemargin.solvers.kernel.problem import BlockSizes


@dataclass(frozen=True)
class Thresholds:
    batched_rows: int = SMALL
    """A class pair of up to this many rows takes less time to solve than to set up in Python."""
    many_classes_factor: float = 8
    """With more than two classes, pairs this much larger gain too: each class's own block is computed only once."""
    batched_work: float = 1e9
    """The multiply-adds across such a pair's classes, past which the rows in use are computed alone.

    On 500 to 1,000 features that took 1.1 to 2.8 times as long as a batch, but 0.4 with hardly any support vectors.
    """
    path_variables: int = 5000
    """Folds and settings share a Gram matrix up to this size. A larger one costs more than it saves."""
    short_path_variables: int = 1500
    """The same where they are fewer than `long_path_models`."""
    long_path_models: int = 10
    low_rank_scaled_C: float = 3e3
    """Above this `Facts.scaled_C`, it pays to look for explicit features of a large problem."""
    trial_steps_a_row: int = 100
    """SMO has less overhead than the linear solvers on a small problem, but gives it up after this many steps."""
    gram_rows_a_column: float = 2
    """With fewer rows for each column, a linear problem's Gram matrix is smaller than its data."""
    blocks: BlockSizes = BlockSizes()  # noqa: RUF009

    # The linear solvers. Their work is counted in stored values read, of which a core does 2,000 a microsecond.
    factor_columns: int = 3000
    """A Cholesky factor of this order takes about 0.2 s. Wider Hessians go to conjugate gradients."""
    joint_factor_weights: int = 2000
    """The same for the weights of all the classes in Crammer and Singer's problem, whose Hessian is built afresh."""
    least_descent_passes: float = 40
    """Coordinate descent needs about this many passes, so it is tried only if Newton's factors cost more."""
    most_descent_passes: float = 600
    """After this many it hands over to Newton's method."""
    least_descent_work: float = 1e7
    """Below this, Newton's method is quick enough whatever the shape."""
    sampled_hessian_work: float = 1e6
    """From a Hessian of this cost, tall data starts from a fit to a sample."""
    sampled_column_work: float = 700
    """A sample should hold about 300 entries of an average sparse column. With fewer it costs more steps later."""
    compiled_step_work: float = 3e6
    """Past this for a Newton step, threads gain more than Python costs."""
    compiled_call_work: float = 3e8
    """A compiled call returns after about 0.2 s, so that time limits are seen."""
    compiled_l1_row_work: float = 600
    """A row adds this much to the Gram matrix of about 130 dense columns. Past that, L1 working sets pay."""
    basis_columns_a_row: float = 1.5
    """Data with more columns than this for each row is solved in a basis of its rows."""
    gram_work: float = 5e8
    """The Gram matrix and its factor, for such a basis, take about 0.2 s."""
    qr_work: float = 1e10
    """Columns times squared rank. Each of the two LAPACK calls of such a QR factorisation takes about 0.4 s."""
    qr_values: float = 5e7
    """The most values in the copy of the rows in that basis."""


_DEFAULTS = Thresholds()
_current = ContextVar("thresholds", default=_DEFAULTS)


def current() -> Thresholds:
    """A fit reads this once, as it begins, and passes it on."""
    return _current.get()


@contextmanager
def using(thresholds: Thresholds) -> Iterator[None]:
    """Send the fits that begin in this block along other routes, to test or to measure them."""
    token = _current.set(thresholds)
    try:
        yield
    finally:
        _current.reset(token)
