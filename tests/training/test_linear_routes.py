"""The route that a linear fit takes, and its one budget of steps."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from tests.oracles.linear import awkward, blob, clarabel_optimum, make, objective
from widemargin.training.thresholds import Thresholds, using


def text(rows=900, columns=4000):
    X = sparse.random_array((rows, columns), density=0.005, rng=0, format="csr")
    return X, X @ np.cos(np.arange(columns)) > 0


def embeddings(classes=40, rows=2000, columns=200):
    rng, y = np.random.default_rng(0), np.arange(rows) % classes
    X = rng.normal(size=(classes, columns))[y] + 2 * rng.normal(size=(rows, columns))
    return (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32), y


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


@pytest.mark.parametrize("kind", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [{}, {"intercept_scaling": 1.0}, {"fit_intercept": False}])
def test_classes_against_the_rest_descend_together(kind, storage, intercept):
    X, y = embeddings()
    weights = np.random.default_rng(1).integers(0, 3, len(y))
    with using(Thresholds(least_descent_passes=0, least_descent_work=0)):
        model, threaded = (make(kind, n_jobs=n_jobs, **intercept).fit(storage(X), y, weights) for n_jobs in (1, 3))
    with using(NO_DESCENT):
        finer = make(kind, tol=1e-8, **intercept).fit(X, y, weights)
    assert model.report_.route[0] == "coordinate descent" not in finer.report_.route
    ours, best = objective(model, X, y, weights), objective(finer, X, y, weights)
    assert model.report_.dual <= best * (1 + 1e-9) <= ours * (1 + 1e-8) <= best * (1 + model.tol)
    assert model.report_.primal == pytest.approx(ours, rel=1e-9)
    np.testing.assert_array_equal(model.coef_, threaded.coef_)


def test_embeddings_of_many_classes_descend_and_resume():
    X, y = embeddings()
    model = make("squared_hinge", warm_start=True, max_iter=4)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert {part.iterations for part in model.fit(X, y).report_.pairs} == {4}
    assert model.set_params(max_iter=-1).fit(X, y).report_.route == ("coordinate descent",)
    assert model.fit(X, y).report_.iterations == 0


@pytest.mark.parametrize("kind", ["hinge", "squared_hinge", "crammer_singer", "absolute"])
@pytest.mark.parametrize("intercept", [{}, {"intercept_scaling": 2.0}, {"fit_intercept": False}])
def test_wide_rows_are_solved_in_the_basis_of_their_gram_matrix(kind, intercept):
    X, y = blob(30, 200)
    X[20:] = X[:10]  # The Gram matrix is singular.
    y = (y > 0) + (np.arange(30) % 10 == 0) * (kind == "crammer_singer") * 2
    model = make(kind, warm_start=True, **intercept).fit(X, y)
    assert model.report_.route[0] == "gram basis"
    assert "qr basis" not in model.report_.route
    assert objective(model, X, y) <= clarabel_optimum(model, X, y) * (1 + 1e-8)
    assert objective(model.set_params(C=2).fit(X, y), X, y) <= clarabel_optimum(model, X, y) * (1 + 1e-8)


def test_columns_that_the_gram_matrix_loses_are_found_by_the_qr_basis():
    X, y = blob(30, 200)
    X[:, 1] *= 1e9
    model = make("squared_hinge").fit(X, y)
    assert model.report_.route[0] == "gram basis"
    assert "qr basis" in model.report_.route
    assert objective(model, X, y) <= clarabel_optimum(model, X, y) * (1 + 1e-8)


def test_empty_columns_change_nothing():
    X, y = text(600, 900)
    wide = sparse.csr_array((X.data, 100 * X.indices, X.indptr), shape=(600, 90_000))
    narrow, model = make("hinge", tol=1e-9).fit(X, y), make("hinge", tol=1e-9, warm_start=True).fit(wide, y)
    np.testing.assert_allclose(model.coef_[:, ::100], narrow.coef_, atol=1e-4)
    assert np.count_nonzero(model.coef_) == np.count_nonzero(model.coef_[:, ::100])
    assert model.fit(wide, y).report_.iterations == 0


def test_the_l1_penalty_at_a_large_c_on_separable_text():
    X, y = text(400, 1500)
    model = make("l1", C=1e4).fit(X, y)
    assert objective(model, X, y) <= clarabel_optimum(model, X.toarray(), y) * (1 + 1e-8)
