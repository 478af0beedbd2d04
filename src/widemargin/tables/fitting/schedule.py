"""How the stages of training share `--max-time`."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from widemargin.estimators.base.shortfall import OutOfTimeWarning

# Of --max-time, for each stage of the search.
TUNING_SHARE = 0.3


@dataclass(frozen=True)
class Schedule:
    started: float
    max_time: float | None
    verbose: bool
    """Whether each stage shows its progress."""

    def is_early(self) -> bool:
        return self.max_time is None or time.perf_counter() - self.started < TUNING_SHARE * self.max_time

    def is_over(self) -> bool:
        return self.max_time is not None and time.perf_counter() - self.started >= self.max_time

    def time_limit(self, share: float) -> float | None:
        """A share of the time that is left."""
        return self.max_time and max(share * (self.started + self.max_time - time.perf_counter()), 1e-3)


@contextmanager
def saying_when_time_ran_out(stage: str) -> Iterator[None]:
    """An estimator's own warning would quote its share of the time, and advise scaling that is done already."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    for warning in caught:
        ran_out = issubclass(warning.category, OutOfTimeWarning)
        warnings.warn(f"--max-time ran out during {stage}." if ran_out else warning.message, stacklevel=3)
