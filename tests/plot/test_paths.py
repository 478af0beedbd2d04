import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_moons
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from widemargin import SVC, SVCCV, SVR, LinearSVC, LinearSVR, NuSVC, plot, svc_path

CS = [0.1, 1, 10]
X, y = make_moons(120, noise=0.3, random_state=0)


def test_curves_are_those_of_separate_fits(ax, drawn):
    template = SVC(kernel="linear")
    panels = plot.path(template, X[:80], y[:80], CS, validation=(X[80:], y[80:]), ax=ax)
    fits = [SVC(kernel="linear", C=C).fit(X[:80], y[:80]) for C in CS]
    for panel, name, expected in [
        (0, "training", [1 - fit.score(X[:80], y[:80]) for fit in fits]),
        (0, "validation", [1 - fit.score(X[80:], y[80:]) for fit in fits]),
        (1, "margin", [1 / np.linalg.norm(fit.coef_) for fit in fits]),
        (2, "support vectors", [len(fit.support_) for fit in fits]),
    ]:
        assert_allclose(drawn(panels[panel], name)[0], np.column_stack([CS, expected]), rtol=1e-6)
    assert not hasattr(template, "support_")


@pytest.mark.parametrize(
    ("model", "count"),
    [
        (make_pipeline(StandardScaler(), SVC()), 3),
        (SVC(kernel="precomputed"), 3),
        (LinearSVC(), 3),
        (SVR(), 2),
        (LinearSVR(), 1),
    ],
)
def test_rows_are_held_out_when_none_are_given(model, count, ax, drawn):
    panels = plot.path(model, X @ X.T if getattr(model, "kernel", "") == "precomputed" else X, y, CS, ax=ax)
    assert len(panels) == count
    assert drawn(panels[0], "validation")[0][:, 1].max() < 0.4


def test_a_fitted_path_is_drawn_in_the_order_of_c(ax, drawn):
    fitted = svc_path(X, y, CS[::-1])
    panels = plot.path(fitted, X, y, ax=ax)
    assert_allclose(drawn(panels[1], "margin")[0], np.column_stack([CS, fitted.margins[::-1]]))
    assert not drawn(panels[0], "validation")


def test_a_search_in_a_pipeline_keeps_the_gamma_that_it_chose(ax, drawn):
    tuned = make_pipeline(StandardScaler(), SVCCV(Cs=[1], gammas=[5, 7])).fit(X, y)
    panels = plot.path(tuned, X, y, [1], validation=(X, y), ax=ax)
    assert_allclose(drawn(panels[1], "margin")[0], [[1, tuned[-1].margin_[0]]])


def test_bad_input_names_its_cause(ax):
    with pytest.raises(ValueError, match="NuSVC has no C"):
        plot.path(NuSVC(), X, y, ax=ax)
    with pytest.raises(ValueError, match="positive and finite"):
        plot.path(SVC(), X, y, [0, 1], ax=ax)
    with pytest.raises(ValueError, match="3 panels"):
        plot.path(SVC(), X, y, CS, ax=[ax, ax])
