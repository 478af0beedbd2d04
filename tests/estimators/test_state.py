import pickle

import pytest

from widemargin.estimators import state


class Model(state.Versioned):
    def __init__(self, C=1.0, added_later="default"):
        self.C = C


def test_a_pickle_drops_caches_and_fills_in_newer_parameters():
    model = Model(C=3.0)
    model.coef_, model._scorer, model._warm = [1], lambda: 0, lambda: 0
    assert vars(pickle.loads(pickle.dumps(model))) == {"C": 3.0, "coef_": [1], "added_later": "default"}


def test_a_newer_pickle_is_refused(monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(state, "STATE_VERSION", state.STATE_VERSION + 1)
        saved = pickle.dumps(Model())
    with pytest.raises(ValueError, match="saved by a newer widemargin"):
        pickle.loads(saved)
