"""An orthonormal change of the columns, which leaves a problem with an L2 penalty as it was.

The basis comes from the rows. With few rows it has as few columns, since w lies in their span. With many, it gathers
what huge columns have in common into one, so that the Hessian can tell them apart.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from widemargin.operators.features.products import Features
from widemargin.operators.features.storage import prepare
from widemargin.runtime.arrays import Array, Indices
from widemargin.solvers.linear.state import Point


@dataclass(frozen=True)
class Rotation:
    features: Features
    """The rows in the new basis."""
    columns: Indices
    basis: Array
    width: int
    """Of the rows as they were."""

    def forward(self, point: Point) -> Point:
        intercept = point.w[..., -1:] * self.features.constant
        return Point(np.append(point.w[..., self.columns] @ self.basis, intercept, axis=-1), point.scaled_alpha)

    def back(self, point: Point) -> Point:
        w = np.zeros((*point.w.shape[:-1], self.width))
        w[..., -1] = point.w[..., -1]
        w[..., self.columns] = point.w[..., :-1] @ self.basis.T
        return Point(w, point.scaled_alpha)


def rotate(features: Features, free_intercept: bool) -> Rotation:
    """Each class against the rest has the same rows, so the rotation is kept with them."""
    rotation: Rotation = features.derived(_rotation, free_intercept)
    return rotation


def _rotation(features: Features, free_intercept: bool) -> Rotation:
    sizes = features.squares(np.ones(features.size))[:-1]
    # Householder's method keeps the small columns' accuracy if the large ones come first.
    columns = np.argsort(-sizes, kind="stable")[: max(np.count_nonzero(sizes), 1)]
    rows = features.matrix()[:, columns]
    count = min(features.size, len(columns) + 1)
    sample = rows[np.arange(count) * features.size // count]
    sample = sample.toarray() if features.is_sparse else sample
    if not free_intercept:  # The constant is then a column like the others.
        sample, columns = np.column_stack([sample, np.full(len(sample), features.constant)]), np.append(columns, -1)
    basis = scipy.linalg.qr(sample.T, mode="economic", overwrite_a=True, check_finite=False)[0]
    turned = rows @ basis if free_intercept else rows @ basis[:-1] + features.constant * basis[-1]
    rotated = prepare(np.ascontiguousarray(turned), features.threads, float(free_intercept), False)
    return Rotation(rotated, columns, basis, features.width)
