"""The classes of a linear model that have no weight."""

from widemargin.runtime.arrays import Array, Vector
from widemargin.training.linear_task import Hyperplanes


def present_classes(class_totals: Vector, class_weights: Vector) -> Array:
    present: Array = class_totals * class_weights > 0
    if present.sum() < 2:
        raise ValueError(
            "Invalid input - all samples with positive weights belong to the same class. "
            "At least two classes need a positive sample_weight and class_weight."
        )
    return present


def never_predict(planes: Hyperplanes, absent: Array) -> None:
    """A class with no weight scores one less than the mean of the others, so some other class always beats it."""
    if absent.any():
        planes.weights[absent] = planes.weights[~absent].mean(axis=0)
        planes.intercepts[absent] = planes.intercepts[~absent].mean() - 1
