"""Batches of small class pairs, and Gram matrices that are computed on demand, against the independent check."""

import numpy as np
import pytest

from tests.samples import assert_certified, clusters
from widemargin import SVC
from widemargin.operators.kernel import gram
from widemargin.training.thresholds import Thresholds, using


@pytest.mark.parametrize(("rows", "classes"), [(150, 3), (900, 6), (2400, 40)])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_small_pairs_equal_separate_fits(rows, classes, kernel):
    X, y = clusters(rows, classes=classes)
    weights = 1.0 + np.arange(rows) % 3
    model = SVC(kernel=kernel, gamma=0.3).fit(X, y, weights)
    verdict = assert_certified(model, X, y, weights)
    assert model.report_.dual == pytest.approx(
        verdict.objective, rel=1e-9 if model.report_.verified == "float64" else 2e-6
    )
    assert model.report_.route[0] == "batch"
    with using(Thresholds(batched_rows=0)):
        one_by_one = SVC(kernel=kernel, gamma=0.3).fit(X, y, weights)
    assert "batch" not in one_by_one.report_.route
    assert model.report_.dual == pytest.approx(one_by_one.report_.dual, rel=1e-4)


def test_a_pair_that_smo_cannot_finish_goes_to_the_full_solver():
    X, y = clusters(300, d=2)
    model = SVC(C=1e6).fit(X, y)
    assert_certified(model, X, y)
    assert model.report_.route[:2] == ("batch", "decomposition")


@pytest.mark.parametrize("rows", [1200, 2600])
@pytest.mark.parametrize("room", [0, 2**20, 2**25])
def test_rows_on_demand_reach_the_optimum_with_any_room(monkeypatch, rows, room):
    monkeypatch.setattr(gram, "SOLVER_BYTES", room)
    X, y = clusters(rows, d=120, classes=2)
    X[:, 3:] = np.random.default_rng(1).normal(size=(rows, 117))
    assert_certified(SVC(C=10).fit(X, y), X, y)
