"""Say why a model does no better than a constant score, and what to do about it."""

from typing import Any

from sklearn.base import is_classifier, is_regressor

from widemargin.model.coefficients import class_pairs
from widemargin.solvers.report import Report, of_each_pair
from widemargin.training.errors import name_problem


def describe_degeneracy(estimator: Any, report: Report) -> str:
    subject, kernel = _subject(estimator, report), getattr(estimator, "kernel", "linear")
    if kernel == "sigmoid" or (kernel != "linear" and report.gap is None):
        return (
            f"The kernel is indefinite on {subject}, and gives scores that are constant or reversed. "
            "Scale the features, lower gamma, or use kernel='rbf'."
        )
    if is_classifier(estimator) and getattr(estimator, "penalty", "l2") == "l1":
        cause = "C is too small for any feature to pay its penalty. Raise C above l1_min_c(X, y)"
    elif is_classifier(estimator):
        cause = "no boundary has less loss than a constant guess. Try class_weight='balanced', or another kernel"
    elif is_regressor(estimator) and not report.loss:
        cause = "a flat tube already holds every target. Lower epsilon, or scale the targets up"
    elif is_regressor(estimator):
        cause = "no function has less loss than a constant. Try other features, or another kernel"
    else:
        return (
            "No one-class model exists with this kernel: the rows surround the origin, so no boundary parts them "
            "from it. The optimum is w = 0, which flags nothing. Use kernel='rbf', or do not centre the features."
        )
    return f"The optimum for {subject} is w = 0, so every row gets the same score: {cause}."


def _subject(estimator: Any, report: Report) -> str:
    """The first degenerate problem, and how many others there are."""
    is_degenerate = of_each_pair(report, "degenerate")
    if len(is_degenerate) == 1:
        return "this data"
    classes = estimator.classes_.tolist()
    places = is_degenerate.nonzero()[0]
    others = f" (and {len(places) - 1} more, see report_.pairs)" if len(places) > 1 else ""
    if not hasattr(estimator, "kernel"):
        return f"class {classes[places[0]]!r} against the rest{others}"
    return name_problem([classes[side[places[0]]] for side in class_pairs(len(classes))]) + others
