"""An orthonormal change of the columns, which leaves a problem with an L2 penalty as it was.

The basis comes from the rows. With few rows it has as few columns, since w lies in their span. With many, it gathers
what huge columns have in common into one, so that the Hessian can tell them apart.
"""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from widemargin.operators.features import Features, prepare
from widemargin.solvers.linear.problem import Point, Search

# Each of the two LAPACK calls of a QR factorisation this large takes about 0.4 s.
_LARGEST_FACTORISATION = 1e10
_LARGEST_COPY = 5e7


def can_rotate(features: Features) -> bool:
    columns = min(features.width, features.size * features.row_work)
    rank = min(features.size, columns)
    return columns * rank**2 <= _LARGEST_FACTORISATION and features.size * rank <= _LARGEST_COPY


def solve_rotated(
    features: Features,
    free_intercept: bool,
    solver: Callable[[Features, Point | None], None],
    search: Search,
    start: Point | None,
) -> None:
    """Run `solver` on the rotated rows, and rotate back any better point that it leaves in `search`."""
    sizes = features.squares(np.ones(features.size))[1][:-1]
    # Householder's method keeps the small columns' accuracy if the large ones come first.
    columns = np.argsort(-sizes, kind="stable")[: max(np.count_nonzero(sizes), 1)]
    rows = features.matrix()[:, columns]
    count = min(features.size, len(columns) + 1)
    sample = rows[np.arange(count) * features.size // count]
    sample = sample.toarray() if features.is_sparse else sample
    if not free_intercept:  # The constant is then a column like the others.
        sample, columns = np.column_stack([sample, np.full(len(sample), features.constant)]), np.append(columns, -1)
    basis = scipy.linalg.qr(sample.T, mode="economic", check_finite=False)[0]
    turned = rows @ basis if free_intercept else rows @ basis[:-1] + features.constant * basis[-1]
    if start is not None:
        start = Point(
            np.append(start.w[..., columns] @ basis, start.w[..., -1:] * free_intercept, axis=-1), start.share
        )
    earlier = getattr(search, "point", None)
    solver(prepare(np.ascontiguousarray(turned), features.threads, float(free_intercept), False), start)
    if search.point is not earlier:
        found = search.point.w
        w = np.zeros((*found.shape[:-1], features.width))
        w[..., -1] = found[..., -1]
        w[..., columns] = found[..., :-1] @ basis.T
        search.point = Point(w, search.point.share)
