"""What a search optimises: its default folds and score, and the weights and rows that a scorer is given."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.metrics import accuracy_score, make_scorer, mean_absolute_error, recall_score
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline

from tests.samples import blob, clusters, wave
from widemargin import SVC, SVCCV, SVR, SVRCV

GRID, OURS = {"C": [0.5, 4.0], "gamma": [0.3]}, {"Cs": [0.5, 4.0], "gammas": [0.3], "cv": 3}
X, Y = wave(90)
WEIGHTS = 1.0 + 9 * (np.arange(90) % 4 == 0)


def assert_same_scores(ours, theirs):
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=1e-8)


def rare_class(rows, seed):
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < 0.1
    return rng.normal(size=(rows, 5)) + 0.6 * y[:, None], y


@pytest.mark.parametrize("given", ["balanced", {True: 8, False: 1}, "as sample weights"])
def test_the_search_keeps_what_the_weights_ask_for(given):
    X, y = rare_class(600, 0)
    if given == "as sample weights":
        search = SVCCV().fit(X, y, np.where(y, 8.0, 1.0))
    else:
        search = SVCCV(class_weight=given).fit(X, y)
    new_X, new_y = rare_class(3000, 1)
    assert recall_score(new_y, search.predict(new_X)) > 0.5


@pytest.mark.parametrize("break_ties", [False, True])
def test_the_default_score_is_accuracy_weighed_as_the_fit_is(break_ties):
    X, y = clusters(90)
    options, factors = {"class_weight": {0: 5, 1: 1, 2: 2}, "break_ties": break_ties}, np.array([5, 1, 2])
    expected = [
        accuracy_score(
            y[test],
            SVC(gamma=0.3, **options).fit(X[train], y[train], WEIGHTS[train]).predict(X[test]),
            sample_weight=(WEIGHTS * factors[y])[test],
        )
        for train, test in StratifiedKFold(3).split(X, y)
    ]
    search = SVCCV(Cs=[1], gammas=[0.3], cv=3, **options).fit(X, y, WEIGHTS)
    assert search.best_score_ == pytest.approx(np.mean(expected))


def test_sorted_rows_give_the_model_of_shuffled_ones():
    X = np.sort(np.random.default_rng(0).uniform(-3, 3, size=(300, 1)), axis=0)
    y, order = np.sin(3 * X[:, 0]), np.random.default_rng(1).permutation(300)
    in_order, shuffled = SVRCV().fit(X, y), SVRCV().fit(X[order], y[order])
    assert in_order.score(X, y) > 0.99
    assert in_order.best_params_ == shuffled.best_params_
    assert_same_scores(in_order, shuffled)


def test_the_default_folds_of_classes_ignore_row_order():
    X, y = blob(200)
    order = np.argsort(X[:, 1])
    assert_same_scores(SVCCV().fit(X, y), SVCCV().fit(X[order], y[order]))


def test_a_count_of_Cs_fixes_the_tube():
    assert set(SVRCV(Cs=2).fit(X, Y).cv_results_["param_epsilon"]) == {0.1}


@pytest.mark.parametrize("scoring", ["neg_max_error", lambda model, X, y, **others: model.score(X, y, **others)])
def test_a_scorer_that_takes_no_weights_gets_none(scoring):
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        theirs = GridSearchCV(SVR(), GRID, cv=3, scoring=scoring).fit(X, Y, sample_weight=WEIGHTS)
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        assert_same_scores(SVRCV(scoring=scoring, **OURS).fit(X, Y, WEIGHTS), theirs)


@pytest.mark.parametrize(("wanted", "others"), [(False, {}), (True, {}), ("prices", {"prices": 1 + np.arange(90.0)})])
def test_a_scorers_request_is_obeyed(wanted, others):
    given = {"sample_weight": WEIGHTS, "groups": np.arange(90) // 7} | others
    with sklearn.config_context(enable_metadata_routing=True):
        scoring = make_scorer(mean_absolute_error, greater_is_better=False).set_score_request(sample_weight=wanted)
        model = SVR().set_fit_request(sample_weight=True)
        theirs = GridSearchCV(model, GRID, cv=GroupKFold(3), scoring=scoring).fit(X, Y, **given)
        ours = SVRCV(scoring=scoring, **OURS | {"cv": GroupKFold(3)})
        assert_same_scores(ours.fit(X, Y, **given), theirs)
        assert_same_scores(make_pipeline(ours.set_fit_request(sample_weight=True)).fit(X, Y, **given)[-1], theirs)


def test_metadata_that_nobody_has_asked_for_is_refused():
    with pytest.raises(TypeError, match="enable_metadata_routing"):
        SVRCV(**OURS).fit(X, Y, prices=WEIGHTS)
    with sklearn.config_context(enable_metadata_routing=True), pytest.raises(UnsetMetadataPassedError):
        SVRCV(scoring="r2", **OURS).fit(X, Y, WEIGHTS)


def test_a_scorer_gets_the_callers_frame_and_series():
    frame = pd.DataFrame(X, columns=["price", "size", "age"], index=np.arange(90) * 2)
    targets = pd.Series(Y, frame.index)

    def scoring(model, rows, truth):
        errors = (truth - model.predict(rows)) * rows["price"]
        return -errors.abs().mean(skipna=False) + model.predict(rows.iloc[:2]).sum()

    theirs = GridSearchCV(SVR(), GRID, cv=3, scoring=scoring).fit(frame, targets)
    assert_same_scores(SVRCV(scoring=scoring, **OURS).fit(frame, targets), theirs)


def test_a_setting_whose_scorer_fails_is_passed_over():
    def scoring(model, X, y):
        return 1 / int(model.C > 1)

    with pytest.warns(UserWarning, match="Scoring failed 3 times.*ZeroDivisionError"):
        assert SVRCV(scoring=scoring, **OURS).fit(X, Y).C_ == 4
    with pytest.raises(ZeroDivisionError):
        SVRCV(scoring=scoring, **OURS | {"Cs": [0.5]}).fit(X, Y)
