import numpy as np
import pytest
from numpy.testing import assert_allclose

from widemargin.solvers.linear.cholesky import cholesky, solve_factored


@pytest.mark.parametrize("order", [*range(1, 20), 63, 64, 301, 1001])
def test_the_factor_solves_the_system_from_its_lower_triangle(order):
    rng = np.random.default_rng(order)
    rows, diagonal, right = rng.normal(size=(order, order)), rng.uniform(1, 2, order), rng.normal(size=order)
    factor = cholesky(np.tril(rows @ rows.T), 0.5, diagonal)
    assert_allclose(solve_factored(factor, right), np.linalg.solve(rows @ rows.T / 2 + np.diag(diagonal), right))


def test_a_singular_matrix_gets_a_little_jitter():
    solution = solve_factored(cholesky(np.ones((9, 9)), 1.0, np.zeros(9)), np.ones(9))
    assert solution.sum() == pytest.approx(1)
