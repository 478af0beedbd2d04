"""The route that a linear fit takes, and its one budget of steps."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from tests.oracles.linear import awkward, blob, make
from widemargin.training.thresholds import Thresholds, using


def text(rows=900, columns=4000):
    X = sparse.random_array((rows, columns), density=0.005, rng=0, format="csr")
    return X, X @ np.cos(np.arange(columns)) > 0


NO_COMPILED = Thresholds(compiled_step_work=0)
NO_DESCENT = Thresholds(most_descent_passes=0, gram_work=0, qr_work=0)
CASES = [
    ("hinge", blob(300, 5), Thresholds(), ("compiled newton",)),
    ("hinge", blob(300, 5), NO_COMPILED, ("newton",)),
    ("hinge", blob(40, 300), Thresholds(), ("gram basis", "compiled newton")),
    ("hinge", blob(30_000, 30), Thresholds(), ("sample", "compiled newton")),
    ("hinge", blob(30_000, 30), NO_COMPILED, ("sample", "newton")),
    ("hinge", text(), Thresholds(), ("coordinate descent",)),
    ("hinge", text(520, 900), Thresholds(), ("coordinate descent",)),
    ("squared_hinge", text(), NO_DESCENT, ("newton cg",)),
    ("l1", blob(300, 5), Thresholds(), ("compiled proximal newton", "proximal newton")),
    ("l1", text(), Thresholds(), ("proximal newton",)),
    ("crammer_singer", blob(300, 5), Thresholds(), ("compiled newton",)),
    ("crammer_singer", blob(300, 5), NO_COMPILED, ("newton",)),
    ("crammer_singer", blob(30_000, 30), NO_COMPILED, ("sample", "newton")),
    ("crammer_singer", text(), Thresholds(), ("coordinate descent",)),
]
each_route = pytest.mark.parametrize(
    ("kind", "data", "thresholds", "route"), CASES, ids=[f"{case[0]}: {', '.join(case[3])}" for case in CASES]
)


@each_route
def test_a_limit_that_is_not_reached_changes_nothing(kind, data, thresholds, route):
    with using(thresholds):
        free = make(kind).fit(*data)
        limited = make(kind, max_iter=free.n_iter_ + 1).fit(*data)
    assert free.report_.route == limited.report_.route == route
    assert free.n_iter_ == limited.n_iter_
    np.testing.assert_array_equal(free.coef_, limited.coef_)


@each_route
def test_all_the_routes_draw_on_one_max_iter(kind, data, thresholds, route):
    with using(thresholds), pytest.warns(ConvergenceWarning, match="max_iter"):
        report = make(kind, max_iter=1).fit(*data).report_
    assert (report.status, report.iterations, report.route[0]) == ("max_iter", 1, route[0])


def test_a_sample_that_spends_the_budget_leaves_no_step_for_all_the_rows():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        report = make("hinge", max_iter=1).fit(*blob(30_000, 30)).report_
    assert report.route == ("sample", "newton")  # The compiled steps are left out, and the last route only certifies.


def test_a_fit_that_stalls_goes_on_in_a_basis_of_the_rows():
    model, X, y, weights = awkward("hinge", 89)  # Far from the origin, with no intercept.
    assert "qr basis" in model.fit(X, y, weights).report_.route[1:]
    assert model.report_.status == "converged"
