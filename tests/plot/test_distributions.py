import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

from widemargin import SVC, SVR, MaxMarginClassifier, OneClassSVM, plot


def count_below(ax, limit):
    bars = [patch.get_data() for patch in ax.patches]
    return sum((bar.values - bar.baseline)[bar.edges[1:] <= limit].sum() for bar in bars)


def test_bars_part_the_rows_at_the_boundary_and_the_edge(thirteen, ax):
    X, y = thirteen
    plot.margins(SVC(kernel="linear").fit(X, y), X, y, ax=ax)
    assert [count_below(ax, limit) for limit in (0, 1, np.inf)] == [1, 2, 13]
    assert ax.get_title() == "7.7% on the wrong side, 7.7% inside the margin"


def test_several_classes_regression_and_one_class(ax):
    X, y = load_iris(return_X_y=True)
    for model, is_negative in [
        (SVC(C=0.1), lambda predicted: predicted != y),
        (SVR(), lambda predicted: predicted > y),
        (OneClassSVM(nu=0.1), lambda predicted: predicted < 0),
    ]:
        ax.clear()
        plot.margins(model.fit(X, y), X, y, ax=ax)
        assert count_below(ax, 0) == is_negative(model.predict(X)).sum()
        assert count_below(ax, np.inf) == 150


def test_projections_are_distances_along_w(thirteen, ax, drawn):
    X, y = thirteen
    plot.projections(MaxMarginClassifier().fit(X, y), X, y, ax=ax)
    assert_allclose(drawn(ax, "rows-1")[0][:, 0], X[y == 1, 0] - 1.75)
    assert_allclose([edge[0, 0] for edge in drawn(ax, "edges")], [-0.25, 0.25])
    assert "‖w‖ = 4," in ax.get_title()


def test_projections_need_two_classes(ax):
    X, y = load_iris(return_X_y=True)
    with pytest.raises(ValueError, match="two classes"):
        plot.projections(SVC().fit(X, y), X, y, ax=ax)
