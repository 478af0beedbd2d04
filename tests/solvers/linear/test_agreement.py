"""Every linear solver against Clarabel, or against another of ours where the problem is too large for it."""

from collections import Counter

import numpy as np
import pytest
from scipy import sparse

from tests.oracles.linear import KINDS, awkward, clarabel_optimum, make, objective, rounding
from tests.random_linear_problems import judge
from tests.samples import may_be_degenerate
from widemargin import SVR
from widemargin.training.thresholds import Thresholds, using


def assert_optimal(model, X, y, weights, best):
    report, ours, noise = model.report_, objective(model, X, y, weights), rounding(model, X, y, weights)
    assert report.status == "converged"
    assert ours <= best * (1 + max(report.gap, 1e-8)) + noise
    assert report.dual <= best * (1 + 1e-8) + noise
    assert report.primal == pytest.approx(ours, rel=1e-7, abs=noise)
    assert report.primal == pytest.approx(report.norm + report.loss)
    assert report.gap <= model.tol


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("kind", KINDS)
@may_be_degenerate
def test_awkward_problems(kind, seed):
    model, X, y, weights = awkward(kind, seed)
    assert_optimal(model.fit(X, y, weights), X, y, weights, clarabel_optimum(model, X, y, weights))


@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        ("hinge", 89),  # Far from the origin with no intercept: only the rotation resolves it.
        ("hinge", 53),  # One column and a penalised intercept.
        ("squared_hinge", 58),  # So large a C·‖x‖² that the slack is rounding error.
        ("absolute", 388),  # The optimum is zero.
        ("squared", 388),
        ("absolute", 849),  # An outlier, whose band is a sliver of the line search.
        ("crammer_singer", 204),  # Columns up to 1e9.
        ("crammer_singer", 160),  # An outlier.
    ],
)
@may_be_degenerate
def test_problems_near_the_limits_of_float64(kind, seed):
    model, X, y, weights = awkward(kind, seed)
    model.fit(X, y, weights)
    best = clarabel_optimum(model, X, y, weights)
    assert objective(model, X, y, weights) <= best * (1 + model.tol) + rounding(model, X, y, weights)


def test_random_problems_are_certified_truly_and_nearly_all_converge():
    endings = Counter(judge(seed) for seed in range(1000, 1090))
    assert endings["converged"] >= 88, endings


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")  # It is within rounding of tol.
@may_be_degenerate
def test_steps_that_gain_nothing_end_the_fit():
    X = [[1e30, -1, 0, 3], [0, 0.25, 0.01, 0], [-2, 0, 0, 1.5], [0, 0, 4, 0], [1, 1, 1, 1], [0, 0, 0, -0.75]]
    assert SVR(kernel="linear").fit(X, [1, 2, 3, 1, 2, 3]).report_.iterations < 5000


@pytest.mark.parametrize("seed", range(20, 26))
@pytest.mark.parametrize("kind", KINDS)
@may_be_degenerate
def test_newtons_method_in_python(kind, seed):
    model, X, y, weights = awkward(kind, seed)
    with using(Thresholds(compiled_step_work=0)):
        model.fit(X, y, weights)
    assert not any("compiled" in route for route in model.report_.route)
    assert_optimal(model, X, y, weights, clarabel_optimum(model, X, y, weights))


@pytest.mark.parametrize("kind", KINDS)
def test_problems_that_outlast_a_compiled_call(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 5))
    y = targets(kind, X @ rng.normal(size=(5, 3)) + 0.3 * rng.normal(size=(200, 3)))
    model = make(kind, **{"epsilon": 0.5} if kind == "squared" else {})
    with using(Thresholds(compiled_call_work=1.5e4 if kind == "crammer_singer" else 5e3)):  # Enough for one step.
        model.fit(X, y)
    method = "proximal newton" if kind == "l1" else "newton"
    assert model.report_.route == (f"compiled {method}", method)
    assert_optimal(model, X, y, 1.0, clarabel_optimum(model, X, y))


def targets(kind, scores):
    if kind in ("absolute", "squared"):
        return scores[:, 0]
    return scores[:, : 3 if kind == "crammer_singer" else 2].argmax(axis=1)


@pytest.mark.parametrize("intercept", [{}, {"intercept_scaling": 1.0}, {"fit_intercept": False}])
@pytest.mark.parametrize("kind", KINDS)
def test_each_way_through_wide_data(kind, intercept):
    rng = np.random.default_rng(0)
    X = sparse.random_array((520, 900), density=0.005, rng=rng, format="csr")
    y = targets(kind, X @ rng.normal(size=(900, 3)) + 0.3 * rng.normal(size=(520, 3)) + [0.3, 0, 0])
    model = make(kind, tol=1e-6, **intercept)
    best = clarabel_optimum(model, X.toarray(), y)
    with using(Thresholds(least_descent_work=0)):
        assert_optimal(model.fit(X, y), X, y, 1.0, best)
    assert model.report_.route[0] == ("proximal newton" if kind == "l1" else "coordinate descent")
    with using(Thresholds(most_descent_passes=1, gram_work=0, qr_work=0, factor_columns=10, joint_factor_weights=10)):
        assert_optimal(model.fit(X, y), X, y, 1.0, best)
    assert model.report_.route == (("proximal newton",) if kind == "l1" else ("coordinate descent", "newton cg"))
    if kind != "l1":
        with using(Thresholds(most_descent_passes=0)):
            assert_optimal(model.fit(X, y), X, y, 1.0, best)
        assert model.report_.route[0] == "gram basis"


@pytest.mark.parametrize("kind", KINDS)
def test_tall_data_with_rare_columns(kind):
    """Large enough to start from a sample and to leave rows out of rounds, both of which miss the rare columns."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(3000, 4)) * [1, 30, 1e3, 0.1], rng.random((3000, 3)) < 0.002])
    y = targets(kind, X / X.std(axis=0) @ rng.normal(size=(7, 3)) + rng.normal(size=(3000, 3)))
    model = make(kind, n_jobs=1)
    best = clarabel_optimum(model, X, y, copies := 4 if kind == "crammer_singer" else 30)
    X, y = np.tile(X, (copies, 1)), np.tile(y, copies)
    with using(Thresholds(sampled_hessian_work=0)):
        assert_optimal(model.fit(X, y), X, y, 1.0, best)
        threaded = make(kind, n_jobs=3).fit(X, y)
    assert ("sample" in model.report_.route) == (kind != "l1")
    np.testing.assert_array_equal(threaded.coef_, model.coef_)
