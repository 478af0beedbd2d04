import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_moons
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from widemargin import SVC, SVCCV, plot

X, y = make_moons(80, noise=0.3, random_state=0)


def test_a_grid_is_its_own_map_with_the_best_of_any_third_parameter(ax, drawn):
    grid = {"svc__C": [0.1, 1, 10], "svc__gamma": [0.01, 1], "svc__kernel": ["rbf", "laplacian"]}
    search = GridSearchCV(make_pipeline(SVC()), grid, cv=2).fit(X, y)
    plot.search(search, ax=ax)
    assert_allclose(ax.collections[0].get_array().T, search.cv_results_["mean_test_score"].reshape(3, 2, 2).max(axis=2))
    assert_allclose(drawn(ax, "chosen")[0], [[search.best_params_["svc__C"], search.best_params_["svc__gamma"]]])


def test_one_parameter_is_a_curve(ax, drawn):
    search = GridSearchCV(SVC(), {"C": [0.1, 1, 10], "gamma": ["scale"]}, cv=2).fit(X, y)
    plot.search(search, ax=ax)
    assert_allclose(drawn(ax, "cells")[0][:, 1], search.cv_results_["mean_test_score"])
    assert_allclose(drawn(ax, "chosen")[0], [[search.best_params_["C"], search.best_score_]])


def test_a_coarse_to_fine_search_shows_each_cell_s_own_score(ax, drawn):
    search = SVCCV().fit(X, y)
    mesh = plot.search(search, ax=ax).collections[0]
    corners, results = mesh.get_coordinates(), search.cv_results_
    across = corners[0, :, 0].searchsorted(results["param_C"].astype(float)) - 1
    up = corners[:, 0, 1].searchsorted(results["param_gamma"].astype(float)) - 1
    assert_allclose(mesh.get_array()[up, across], results["mean_test_score"])
    assert_allclose(drawn(ax, "chosen")[0], [[search.C_, search.gamma_]])


def test_a_plain_model_is_refused(ax):
    with pytest.raises(ValueError, match="holds no search"):
        plot.search(SVC().fit(X, y), ax=ax)
