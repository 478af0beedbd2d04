"""The warnings for a fit that ends short of a useful optimum."""

import warnings
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from widemargin.estimators.base.degeneracy import describe_degeneracy
from widemargin.solvers.report import Report


class OutOfTimeWarning(ConvergenceWarning):
    """`max_time` ended a fit or a search."""


class DegenerateModelWarning(ConvergenceWarning):
    """The model fits its training rows no better than a constant score."""


def warn_of_shortfall(estimator: Any, report: Report, remedy: str = "", stacklevel: int = 3) -> None:
    """Give one warning for a fit that is not the optimum that was asked for, or whose optimum is of no use."""
    if remedy:
        warnings.warn(remedy, ConvergenceWarning, stacklevel=stacklevel)
    elif report.degenerate and report.status in ("converged", "stalled"):
        warnings.warn(describe_degeneracy(estimator, report), DegenerateModelWarning, stacklevel=stacklevel)
    else:
        warn_unless_converged(estimator, report, stacklevel=stacklevel + 1)


def warn_unless_converged(
    estimator: Any, report: Report, result: str = "The model is usable but not optimal", stacklevel: int = 3
) -> None:
    """Say why a fit fell short of `tol`, and what to do about it."""
    if report.status == "converged":
        return
    scaling = "Consider pre-processing your data with StandardScaler or MinMaxScaler"
    remedy = {
        "max_iter": f"Solver terminated early (max_iter={estimator.max_iter}).  {scaling}, or raise max_iter.",
        "max_time": f"Solver terminated early (max_time={estimator.max_time}).  {scaling}, or raise max_time.",
        "stalled": f"float64 cannot resolve this problem to tol={estimator.tol}. "
        "Scale the features (StandardScaler or MinMaxScaler), lower C or raise tol.",
    }[report.status]
    gap = "" if report.gap is None else f" and the relative gap {report.gap:.2g}"
    message = f"{remedy} {result}: the KKT violation is {report.violation:.2g}{gap}."
    warnings.warn(
        message, OutOfTimeWarning if report.status == "max_time" else ConvergenceWarning, stacklevel=stacklevel
    )
