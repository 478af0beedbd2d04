"""The sizes at which `routes` turns from one way of solving to another, each with its reason."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from widemargin.solvers.kernel.problem import BlockSizes
from widemargin.solvers.stopping import SMALL


@dataclass(frozen=True)
class Thresholds:
    batched_rows: int = SMALL
    """A class pair of up to this many rows takes less time to solve than to set up in Python."""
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
    any_penalty_columns: int = 2000
    """Up to here Newton's method factors its Hessian, and so solves a linear problem at any C."""
    gram_sparse_rows: int = 2000
    """On text, the Gram matrix of 1,100 rows costs half of coordinate descent at C = 1, and it grows faster."""
    blocks: BlockSizes = BlockSizes()  # noqa: RUF009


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
