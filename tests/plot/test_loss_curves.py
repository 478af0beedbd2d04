import numpy as np
import pytest
from numpy.testing import assert_allclose

from widemargin import plot


@pytest.mark.parametrize(("label", "sign"), [(1, 1), (-1, -1), (0, -1)])
def test_each_loss_on_both_sides(label, sign, ax):
    curves = {line.get_label(): line.get_xydata() * (sign, 1) for line in plot.losses(label, ax=ax).lines}
    expected = {
        "hinge": [2, 0.5, 0],
        "squared hinge": [4, 0.25, 0],
        "logistic": [1.895, 0.684, 0.183],
        "0/1": [1, 0, 0],
    }
    for name, values in expected.items():
        assert_allclose(np.interp([-1, 0.5, 2], *curves[name].T), values, atol=1e-3)
