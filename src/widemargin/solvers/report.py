"""What a solver says about its answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter
from typing import Literal

from widemargin.runtime.state import Versioned

Status = Literal["converged", "max_iter", "max_time", "stalled"]
Verification = Literal["float64", "audit"]
_FROM_BEST_TO_WORST: tuple[Status, ...] = ("converged", "stalled", "max_iter", "max_time")
_COMBINED = (
    "status", "primal", "dual", "norm", "loss", "gap", "violation", "iterations", "verified", "degenerate", "route",
)  # fmt: skip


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
    pairs: tuple["Report", ...] = field(default=(), repr=False)
    degenerate: bool = False
    route: tuple[str, ...] = ()


def combine(reports: Sequence[Report], seconds: float) -> Report:
    """One report for the binary problems of a model, which took `seconds` together."""
    if len(reports) == 1:
        return reports[0]
    fields = dict(zip(_COMBINED, zip(*map(attrgetter(*_COMBINED), reports), strict=True), strict=True))
    return Report(
        status=max(set(fields["status"]), key=_FROM_BEST_TO_WORST.index),
        primal=sum(fields["primal"]),
        dual=sum(fields["dual"]),
        norm=sum(fields["norm"]),
        loss=sum(fields["loss"]),
        gap=None if None in fields["gap"] else max(fields["gap"]),
        violation=max(fields["violation"]),
        iterations=sum(fields["iterations"]),
        seconds=seconds,
        verified="audit" if "audit" in fields["verified"] else "float64",
        pairs=tuple(reports),
        degenerate=any(fields["degenerate"]),
        route=tuple(dict.fromkeys(chain(*dict.fromkeys(fields["route"])))),
    )
