"""What a solver says about its answer."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import Literal

import numpy as np

from widemargin.runtime.arrays import Array
from widemargin.runtime.state import Versioned

Status = Literal["converged", "max_iter", "max_time", "stalled"]
Verification = Literal["float64", "audit"]
_FROM_BEST_TO_WORST: tuple[Status, ...] = ("converged", "stalled", "max_iter", "max_time")
NUMBERS = "primal", "dual", "norm", "loss", "gap", "violation"
_OTHER_FIELDS = "status", "verified", "degenerate", "route"
_NO_NUMBERS = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0, 0.0
_numbers, _other_fields = attrgetter(*NUMBERS), attrgetter(*_OTHER_FIELDS)


class _Pairs:
    """A field that may be set to a `ReportTable`, and always reads as a tuple of reports."""

    def __get__(self, report: object, kind: type | None = None) -> tuple["Report", ...]:
        if report is None:
            return ()
        pairs = vars(report)["pairs"]
        return pairs._reports if isinstance(pairs, ReportTable) else pairs

    def __set__(self, report: object, pairs: "tuple[Report, ...] | ReportTable | _Pairs") -> None:
        vars(report)["pairs"] = () if pairs is self else pairs


@dataclass(frozen=True)
class Report(Versioned):
    """The certificate of a fit, as `model.report_`.

    With several classes, the objectives and iterations are sums over `pairs`, and the status, gap and violation are
    the worst of them.

    Attributes
    ----------
    status : {"converged", "max_iter", "max_time", "stalled"}
        "converged" means that a float64 check over all rows finds the tolerance met. "stalled" means that float64
        cannot resolve the problem that finely.
    primal, dual : float
        An upper and a lower bound on the optimal objective. `primal` is the objective of the fitted model itself.
    norm, loss : float
        The two terms of `primal`: ½‖w‖² (or the L1 norm) and the weighted loss.
    gap : float or None
        (primal − dual) over the larger of the two in size. None for an indefinite kernel, which has no such bound.
    violation : float
        The largest violation of the optimality (KKT) conditions, in units of the score.
    iterations : int
        SMO steps, Newton steps or passes over the data.
    seconds : float
        Time spent solving.
    verified : {"float64", "audit"}
        Whether the last check ran in float64, or in float32 with its error measured in float64 and allowed for.
    pairs : tuple of Report
        With several classes, the report of each binary problem, in the order of `intercept_`. Otherwise empty.
    degenerate : bool
        Whether the model fits its training rows no better than a constant score, as when the optimum is w = 0.
    route : tuple of str
        The ways of solving that the fit took, in the order of their first use. They may change between releases.
    """

    status: Status
    primal: float
    dual: float
    norm: float
    loss: float
    gap: float | None
    violation: float
    iterations: int
    seconds: float
    verified: Verification = "float64"
    pairs: _Pairs = field(default=_Pairs(), repr=False)
    degenerate: bool = False
    route: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class ReportTable(Versioned):
    """The reports of many pairs, in arrays. `Report.pairs` makes them into objects only when it is read."""

    numbers: Array
    """A row for each of NUMBERS. A gap of None is NaN."""
    iterations: Array
    seconds: Array
    kinds: Array
    """For each pair, the one of `likes` that gives its other fields."""
    likes: tuple[Report, ...]

    def with_reports(self, reports: Mapping[int, Report]) -> "ReportTable":
        """The table with these pairs set, which is done in place, and its whole numbers in the smallest type."""
        kinds = self.kinds.astype(np.int64) if reports else self.kinds
        likes = {_other_fields(like): kind for kind, like in enumerate(self.likes)}
        for position, report in sorted(reports.items()):
            self.numbers[:, position] = [np.nan if number is None else number for number in _numbers(report)]
            self.iterations[position], self.seconds[position] = report.iterations, report.seconds
            kinds[position] = likes.setdefault(_other_fields(report), len(likes))
        return ReportTable(
            self.numbers,
            self.iterations.astype(np.min_scalar_type(int(self.iterations.max()))),
            self.seconds,
            kinds.astype(np.min_scalar_type(len(likes))),
            tuple(Report(status, *_NO_NUMBERS, verified, (), *rest) for status, verified, *rest in likes),
        )

    def column(self, name: str) -> Array:
        """One field of every pair's report."""
        if name in NUMBERS:
            return self.numbers[NUMBERS.index(name)]  # type: ignore[no-any-return]
        if name in _OTHER_FIELDS:
            return np.array([getattr(like, name) for like in self.likes])[self.kinds]
        return getattr(self, name)  # type: ignore[no-any-return]

    @cached_property
    def _reports(self) -> tuple[Report, ...]:
        rows = zip(self.numbers.T.tolist(), self.iterations.tolist(), self.seconds.tolist(), self.kinds, strict=True)
        return tuple(_report(self.likes[kind], numbers, steps, seconds) for numbers, steps, seconds, kind in rows)

    def combined(self, seconds: float) -> Report:
        """One report for all the pairs, which took `seconds` together."""
        worst = Report(
            max((like.status for like in self.likes), key=_FROM_BEST_TO_WORST.index),
            *_NO_NUMBERS,
            verified="audit" if any(like.verified == "audit" for like in self.likes) else "float64",
            degenerate=any(like.degenerate for like in self.likes),
            route=tuple(dict.fromkeys(chain(*(like.route for like in self.likes)))),
        )
        numbers = self.numbers[:4].sum(axis=1).tolist() + self.numbers[4:].max(axis=1).tolist()
        return _report(worst, numbers, int(self.iterations.sum()), seconds, self if len(self.kinds) > 1 else ())


def blank_report(status: Status, route: tuple[str, ...] = ()) -> Report:
    """For pairs that were solved together, whose numbers are in a table."""
    return Report(status, *_NO_NUMBERS, route=route)


def _report(
    like: Report, numbers: list[float], steps: int, seconds: float, pairs: ReportTable | tuple[()] = ()
) -> Report:
    primal, dual, norm, loss, gap, violation = numbers
    figures = primal, dual, norm, loss, None if math.isnan(gap) else gap, violation, steps, seconds
    return Report(like.status, *figures, like.verified, pairs, like.degenerate, like.route)


def combine(reports: Sequence[Report], seconds: float) -> Report:
    """One report for the binary problems of a model, which took `seconds` together."""
    if len(reports) == 1:
        return reports[0]
    count = len(reports)
    blank = ReportTable(np.empty((len(NUMBERS), count)), np.empty(count), np.empty(count), np.zeros(count), ())
    return blank.with_reports(dict(enumerate(reports))).combined(seconds)


def of_each_pair(report: Report, name: str) -> Array:
    """One field of each of `report.pairs`, or of the report itself if it has none, without an object for each."""
    pairs = vars(report)["pairs"]
    if isinstance(pairs, ReportTable):
        return pairs.column(name)
    return np.array([getattr(pair, name) for pair in pairs or [report]])
