import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss

from tests.samples import blob, clusters
from widemargin import SVC, BudgetSVC, MaxMarginClassifier, NuSVC
from widemargin.model.probabilities import Sigmoids, probabilities
from widemargin.training.selection.platt import fit_sigmoids


@pytest.mark.parametrize(("n", "classes"), [(300, 2), (900, 4), (5000, 2)])
def test_held_out_log_loss_matches_calibration_by_separate_fits(n, classes):
    X, y = clusters(n + 3000, classes=classes)
    model, plain = SVC(probability=True).fit(X[:n], y[:n]), SVC().fit(X[:n], y[:n])
    reference = CalibratedClassifierCV(SVC(), ensemble=False).fit(X[:n], y[:n])
    shares = model.predict_proba(X[n:])
    assert log_loss(y[n:], shares) < 1.02 * log_loss(y[n:], reference.predict_proba(X[n:]))
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert np.array_equal(model.dual_coef_, plain.dual_coef_)
    assert not hasattr(plain, "predict_proba")


def test_the_sigmoid_is_the_maximum_likelihood_one():
    rng = np.random.default_rng(0)
    signs, weights = rng.choice([-1.0, 1.0], 200), rng.uniform(0.5, 2, 200)
    scores, counts = signs + 3 + rng.normal(size=200), [weights[signs == sign].sum() for sign in (1, -1)]
    targets = np.where(signs > 0, (counts[0] + 1) / (counts[0] + 2), 1 / (counts[1] + 2))
    best = minimize(
        lambda p: weights @ (np.logaddexp(0, p[0] * scores + p[1]) - (1 - targets) * (p[0] * scores + p[1])), [0, 0]
    )
    order, pair, fitted = np.argsort(-signs), (np.array([0]), np.array([1])), np.empty((2, 1))
    fit_sigmoids(scores[None, order], weights[order], np.array([0, np.sum(signs > 0), 200]), pair, True, *fitted, 0, 1)
    assert fitted.ravel() == pytest.approx(best.x, abs=1e-4)


def test_coupling_recovers_probabilities_that_agree_with_every_pair():
    truth = np.array([0.5, 0.3, 0.15, 0.05])
    first, second = np.triu_indices(4, 1)
    shares = probabilities(np.log(truth[first] / truth[second])[:, None], Sigmoids(-np.ones(6), np.zeros(6)), 4)
    np.testing.assert_allclose(shares[0], truth)
    assert probabilities(np.array([[2.0]]), Sigmoids(-np.ones(1), np.zeros(1)), 2)[0, 0] == expit(2)


@pytest.mark.parametrize("kind", [SVC, NuSVC, BudgetSVC, MaxMarginClassifier])
@pytest.mark.parametrize("rows", [[0, 3], [0, 1, 3], range(6)])
def test_a_few_rows_give_probabilities_that_follow_the_scores(kind, rows):
    X, y = np.array([[-2.0, -1], [-1, -1], [-1, -2], [1, 1], [1, 2], [2, 1]])[rows], np.repeat([0, 1], 3)[rows]
    model = kind(probability=True).fit(X, y)
    shares = model.predict_proba(X)[:, 1]
    assert shares[y == 1].min() > shares[y == 0].max()
    assert 0.02 < shares.min() <= shares.max() < 0.98


@pytest.mark.parametrize("n", [200, 3000])
def test_random_labels_give_even_odds_even_when_rows_repeat(n):
    X, y = np.tile(blob(n, 5)[0], (2, 1)), np.tile(np.random.default_rng(1).permutation(n) % 2, 2)
    model = SVC(C=100, gamma=3, probability=True).fit(X, y)
    assert model.score(X, y) > 0.99
    assert model.probA_[0] < 0
    assert np.abs(model.predict_proba(blob(500, 5, seed=1)[0]) - 0.5).mean() < 0.05


@pytest.mark.parametrize("classes", [2, 5])
def test_consistent_probabilities_always_favour_the_prediction(classes):
    X, y = clusters(400, 2, classes)
    y[:150], others = 0, 3 * blob(4000, seed=2)[0]
    for probability, always in ((True, False), ("consistent", True)):
        model = SVC(probability=probability).fit(X, y)
        shares = model.predict_proba(others)
        assert (shares.argmax(axis=1) == model.predict(others)).all() == always
        np.testing.assert_allclose(shares.sum(axis=1), 1)


def test_probabilities_ignore_row_order_and_class_weights_but_not_sample_weights():
    X, y = blob(400)
    order = np.random.default_rng(0).permutation(400)
    plain = SVC(probability=True).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(SVC(probability=True).fit(X[order], y[order]).predict_proba(X), plain, atol=1e-7)
    by_class = SVC(probability=True, class_weight={1: 3}).fit(X, y).predict_proba(X)[:, 1].mean()
    by_row = SVC(probability=True).fit(X, y, 2 + y).predict_proba(X)[:, 1].mean()
    assert (by_class, by_row) == pytest.approx((0.5, 0.75), abs=0.03)
