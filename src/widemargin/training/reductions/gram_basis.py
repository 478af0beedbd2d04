"""An orthonormal basis of a few wide rows, from a Cholesky factor of their Gram matrix.

With XXᵀ = LLᵀ the rows of L have the same inner products as those of X, and so pose the same problem. That takes a
small part of the time of a QR factorisation, but squares the rows' condition number: a column that is far smaller
than the others is lost. So the answer is certified on the rows as they are, and `qr_basis` goes on if it falls short.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from widemargin.operators.features.gram import gram_of_rows
from widemargin.operators.features.products import Features, stored
from widemargin.runtime.arrays import Array
from widemargin.solvers.linear.state import Point


@dataclass(frozen=True)
class GramBasis:
    features: Features
    """The rows in the new basis."""
    pivots: Features
    """Rows that span the others, as they were."""
    factor: Array
    """The same rows in the new basis, which are a lower triangle."""

    def forward(self, point: Point) -> Point:
        W = np.atleast_2d(point.w).copy()
        intercepts = W[:, -1] * self.features.constant
        W[:, -1] -= intercepts
        turned = self._solve(np.array([self.pivots.scores(w) for w in W]), transposed=False)
        return Point(np.column_stack([turned, intercepts]).reshape(*point.w.shape[:-1], -1), point.scaled_alpha)

    def back(self, point: Point) -> Point:
        turned = np.atleast_2d(point.w)
        W = np.array([self.pivots.combine(factors) for factors in self._solve(turned[:, :-1], transposed=True)])
        if self.features.constant:
            W[:, -1] = turned[:, -1]
        return Point(W.reshape(*point.w.shape[:-1], -1), point.scaled_alpha)

    def _solve(self, sides: Array, transposed: bool) -> Array:
        solved = linalg.solve_triangular(self.factor, sides.T, trans=int(transposed), lower=True, check_finite=False)
        return np.ascontiguousarray(solved.T)


def gram_basis(features: Features, free_intercept: bool) -> GramBasis | None:
    """None if the Gram matrix is zero or overflows. It is kept with the rows, for each class against the rest."""
    basis: GramBasis | None = features.derived(_basis, free_intercept)
    return basis


def _basis(features: Features, free_intercept: bool) -> GramBasis | None:
    gram = gram_of_rows(features)
    if not free_intercept:  # The constant is then a column like the others.
        gram += features.constant**2
    if not 0 < gram.trace() < np.inf:
        return None
    factor, order, rank, _ = linalg.lapack.dpstrf(gram.T, lower=True, overwrite_a=True)
    factor, order = np.tril(factor[:, :rank]), order.astype(np.int64) - 1
    turned = stored(factor[np.argsort(order)], None, np.zeros(rank), float(free_intercept), features.threads)
    return GramBasis(turned, features.restrict(order[:rank]), factor[:rank])
