import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris, make_blobs, make_moons
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from tests.samples import may_be_degenerate
from widemargin import SVC, SVR, LinearSVC, MaxMarginClassifier, NuSVR, OneClassSVM, plot


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def arrow(ax):
    (found,) = [text for text in ax.texts if text.get_gid() == "width"]
    return np.array(found.xyann), np.array(found.xy)


def test_the_thirteen_points_have_a_vertical_boundary(thirteen, ax, drawn):
    X, y = thirteen
    model = MaxMarginClassifier().fit(X, y)
    assert plot.boundary(model, X, y, ax=ax) is ax
    (line,) = drawn(ax, "boundary")
    assert_allclose(line[:, 0], 1.75)
    assert_allclose(sorted(line[[0, -1], 1]), ax.get_ylim())
    left, right = drawn(ax, "edges")
    assert_allclose(left[:, 0], 1.5)
    assert_allclose(right[:, 0], 2)
    start, end = arrow(ax)
    assert_allclose([start[0], *np.abs(end - start)], [1.75, 0.25, 0], atol=1e-7)
    assert_array_equal(drawn(ax, "support")[0], X[np.sort(model.support_)])
    assert not drawn(ax, "slack")
    assert "edge (margin 0.25)" in legend(ax)
    assert ax.get_aspect() == 1


def test_slack_runs_along_the_normal_to_the_row_s_own_edge(thirteen, ax, drawn):
    X, y = thirteen
    plot.boundary(SVC(kernel="linear", C=1).fit(X, y), X, y, ax=ax)
    # Here w = (0.8, 0.4) and b = -2.6, so ‖w‖² = 0.8. Rows 1 and 3 have slacks 1.6 and 0.2.
    assert_allclose(drawn(ax, "slack"), [[[2, 1], [3.6, 1.8]], [[1.5, 1.5], [1.3, 1.4]]], atol=1e-6)


def test_a_pipeline_is_drawn_in_the_data_s_units_with_the_model_s_right_angles(ax, drawn):
    X, y = make_blobs(60, centers=[(0, 0), (2, 2)], random_state=0)
    X = pd.DataFrame(X * (1e-3, 1e4) + (5, 1e6), columns=["length", "mass"])
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC(kernel="linear")), {"svc__C": [0.1, 1]}).fit(X, y)
    plot.boundary(search, X, y, ax=ax)
    (scaler, svm), (start, end) = search.best_estimator_, arrow(ax)
    assert_allclose(search.decision_function(pd.DataFrame(drawn(ax, "boundary")[0], columns=X.columns)), 0, atol=1e-6)
    assert_allclose(np.linalg.norm((end - start) / scaler.scale_), 1 / np.linalg.norm(svm.coef_), rtol=1e-6)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("length", "mass")


@pytest.mark.parametrize("kernel", ["rbf", "poly", "laplacian", "chi2", lambda a, b: (1 + a @ b.T) ** 2])
def test_curves_lie_where_the_scores_are_0_and_1(kernel, ax, drawn):
    X, y = make_moons(80, noise=0.25, random_state=0)
    X -= X.min(axis=0) - 0.5
    model = SVC(kernel=kernel, coef0=1).fit(X, y)
    plot.boundary(model, X, y, ax=ax)

    def scores(points):
        return model.decision_function(np.maximum(points, 0) if kernel == "chi2" else points)

    assert_allclose(scores(np.vstack(drawn(ax, "boundary"))), 0, atol=0.02)
    assert_allclose(np.abs(scores(np.vstack(drawn(ax, "edges")))), 1, atol=0.02)
    starts, ends = np.stack(drawn(ax, "slack"), axis=1)
    short = (2 * y - 1) * scores(X) < 1 - 1e-6
    assert_array_equal(starts, X[short])
    assert_allclose(scores(ends), 2 * y[short] - 1, atol=0.02)


@pytest.mark.parametrize("model", [SVC(), SVC(kernel="linear"), LinearSVC(), LinearSVC(multi_class="crammer_singer")])
def test_each_class_s_region_is_where_it_is_predicted(model, ax):
    X, y = make_blobs(120, centers=[(0, 0), (4, 0), (0, 4), (5, 5)], random_state=1)
    y = np.array(["d", "c", "b", "a"])[y]
    plot.boundary(model.fit(X, y), X, y, ax=ax)
    probes = np.random.default_rng(0).uniform(X.min(axis=0), X.max(axis=0), (500, 2))
    for place, label in enumerate(model.classes_):
        (region,) = ax.findobj(lambda artist, name=f"region-{place}": artist.get_gid() == name)
        inside = np.any([path.contains_points(probes) for path in region.get_paths()], axis=0)
        assert np.mean(inside == (model.predict(probes) == label)) > 0.99


@pytest.mark.parametrize("kernel", ["linear", "rbf", "precomputed"])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
def test_many_features_are_projected_with_true_distances(kernel, storage, ax, drawn):
    X, y = (part[50:] for part in load_iris(return_X_y=True))
    X = X @ X.T if kernel == "precomputed" else storage(X)
    model = SVC(kernel=kernel).fit(X, y)
    plot.boundary(model, X, y, ax=ax)
    distances = model.decision_function(X) * model.margin_[0]
    assert_allclose(np.vstack(drawn(ax, "rows-0") + drawn(ax, "rows-1"))[:, 0], distances)
    assert_allclose(np.abs(np.vstack(drawn(ax, "edges"))[:, 0]), model.margin_[0])
    assert len(drawn(ax, "support")[0]) == len(model.support_)
    assert "projection" in ax.get_title()


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_a_chosen_pair_is_a_slice_at_the_medians(storage, ax, drawn):
    X, y = (part[51:] for part in load_iris(return_X_y=True))
    model = SVC(kernel="linear").fit(X, y)
    plot.boundary(model, storage(X), y, features=(3, 2), ax=ax)
    (line,) = drawn(ax, "boundary")
    rows = np.tile(np.median(X, axis=0), (len(line), 1))
    rows[:, [3, 2]] = line
    assert_allclose(model.decision_function(rows), 0, atol=1e-6)
    assert "slice" in ax.get_title()
    assert not drawn(ax, "slack")


def test_several_classes_of_many_features_mark_the_real_mistakes(ax, drawn):
    X, y = load_iris(return_X_y=True, as_frame=True)
    model = SVC(C=0.1).fit(X, y)
    plot.boundary(model, pl.DataFrame(X.to_dict("list")), y, ax=ax)
    assert len(drawn(ax, "wrong")[0]) == np.sum(model.predict(X) != y) > 0
    assert "projection" in ax.get_title()


def test_categories_texts_and_a_single_feature_can_be_drawn(ax, drawn):
    table = pd.DataFrame({"a": [0, 1, 2, 3, 4, 5], "b": [1.0, 0, 1, 0, 1, 0], "kind": list("xyxyxx")})
    y, texts = [0, 0, 0, 1, 1, 1], ["no way", "no", "not so", "yes", "yes sir", "oh yes"]
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    mixed = make_pipeline(encoder, SVC()).fit(table, y)
    plot.boundary(mixed, table, y, features=("a", "b"), ax=ax)
    plot.boundary(mixed, table, y, ax=ax)
    plot.boundary(make_pipeline(TfidfVectorizer(), LinearSVC()).fit(texts, y), texts, y, ax=ax)
    ax.clear()
    plot.boundary(MaxMarginClassifier().fit(table[["a"]], y), table[["a"]], y, ax=ax)
    assert_allclose(drawn(ax, "boundary")[0][:, 0], 2.5)


def test_own_lines_come_with_their_margins(thirteen, ax, drawn):
    X, y = thirteen
    plot.boundary(MaxMarginClassifier().fit(X, y), X, y, lines=[((2, 0), -3.2), ((0, 1), -3)], ax=ax)
    assert_allclose(drawn(ax, "line-0")[0][:, 0], 1.6)
    assert_allclose(drawn(ax, "line-1")[0][:, 1], 3)
    (band,) = [patch for patch in ax.patches if patch.get_gid()]
    assert_allclose(np.unique(band.get_xy()[:, 0].round(9)), [1.5, 1.7])
    assert legend(ax)[-2:] == ["line 1 (margin 0.1)", "line 2 (does not separate)"]


@pytest.mark.parametrize("model", [SVR(epsilon=0.2), NuSVR(nu=0.4)])
@pytest.mark.parametrize("width", [1, 3])
def test_the_tube_leaves_out_only_support_vectors(model, width, ax, drawn):
    random = np.random.default_rng(0)
    X = random.uniform(0, 5, (60, width))
    y = np.sin(X[:, 0]) + random.normal(0, 0.3, 60)
    plot.boundary(model.fit(X, y), X, y, ax=ax)
    (curve,), (lower, upper) = drawn(ax, "boundary"), drawn(ax, "edges")
    assert_allclose(curve[:, 1], model.predict(curve[:, :1]) if width == 1 else curve[:, 0])
    free = model.support_[np.abs(model.dual_coef_[0]) < 1 - 1e-9]
    epsilon = np.abs(y - model.predict(X))[free].mean()
    assert_allclose([upper[:, 1] - curve[:, 1], curve[:, 1] - lower[:, 1]], epsilon, atol=1e-6)
    assert len(drawn(ax, "slack")) == len(model.support_) - len(free)


def test_one_class(ax, drawn):
    X, _ = make_moons(100, noise=0.1, random_state=0)
    model = OneClassSVM(nu=0.2, gamma=2).fit(X)
    plot.boundary(model, X, ax=ax)
    assert_allclose(model.decision_function(np.vstack(drawn(ax, "boundary"))), 0, atol=0.01)
    assert_array_equal(drawn(ax, "rows-1")[0], X[model.predict(X) < 0])


def test_other_rows_than_the_training_ones_are_not_ringed(thirteen, ax, drawn):
    X, y = thirteen
    plot.boundary(SVC().fit(X, y), X[::-1], y[::-1], ax=ax)
    assert not drawn(ax, "support")


def test_a_sample_keeps_a_rare_class_and_its_own_support_vectors(ax, drawn):
    X, y = make_blobs([3000, 4], centers=[(0, 0), (4, 4)], random_state=0)
    model = SVC().fit(X, y)
    plot.boundary(model, X, y, max_rows=100, ax=ax)
    shown = {tuple(row) for row in np.vstack(drawn(ax, "rows-0") + drawn(ax, "rows-1"))}
    assert len(drawn(ax, "rows-1")[0]) == 4
    assert {tuple(row) for row in drawn(ax, "support")[0]} == shown & {tuple(row) for row in model.support_vectors_}
    assert ax.get_title() == f"A sample of {len(shown)} of 3,004 rows"


@may_be_degenerate
def test_a_model_with_no_boundary_is_still_drawn(ax, drawn):
    X, y = np.ones((6, 2)), [0, 1, 0, 1, 1, 1]
    plot.boundary(SVC(kernel="linear").fit(X, y), X, y, ax=ax)
    assert not drawn(ax, "boundary")


def test_users_text_is_not_mathematics(thirteen, ax):
    X, y = thirteen
    X, y = pd.DataFrame(X, columns=[r"$\nosuch$", "a\x00b"]), np.array(["_low", r"$5 \$ $\frac{"])[y]
    plot.boundary(SVC().fit(X, y), X, y, ax=ax)
    assert sorted(legend(ax)[:2]) == [r"\$5 \\$ \$\frac{", "_low"]
    assert (ax.get_xlabel(), ax.get_ylabel()) == (r"\$\nosuch\$", "a b")


def test_bad_input_names_its_cause(thirteen, ax):
    X, y = thirteen
    model = SVC().fit(X, y)
    for arguments, options, message in [
        ((X,), {}, "needs y"),
        ((X, y[:5]), {}, "13 rows, but y has 5"),
        ((X, y + 1), {}, "holds 2, which is not among"),
        ((X, y), {"features": (0, 7)}, "holds 7"),
        ((X, y), {"features": (0, 0)}, "two different"),
        ((np.hstack([X, X]), y), {"lines": [((1, 1), 0)]}, "needs two features"),
        ((np.hstack([X, X]), y), {}, "X has 4 features"),
    ]:
        with pytest.raises(ValueError, match=message):
            plot.boundary(model, *arguments, **options, ax=ax)
    with pytest.raises(NotFittedError):
        plot.boundary(SVC(), X, y, ax=ax)
    with pytest.raises(TypeError, match="LogisticRegression"):
        plot.boundary(LogisticRegression().fit(X, y), X, y, ax=ax)


def test_estimators_do_not_import_matplotlib():
    subprocess.run(
        [sys.executable, "-c", "from widemargin import *; import sys; assert 'matplotlib' not in sys.modules"],
        check=True,
    )
