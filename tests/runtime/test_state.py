import pickle
import pickletools

import pytest

import widemargin
from tests.io.saved.make import X, fitted_models, y
from widemargin.runtime import state


class Subclass(widemargin.SVC):
    pass


class Model(state.Versioned):
    def __init__(self, C=1.0, added_later="default"):
        self.C = C


def test_a_pickle_drops_caches_and_fills_in_newer_parameters():
    model = Model(C=3.0)
    model.coef_, model._function_cache, model._warm = [1], lambda: 0, lambda: 0
    assert vars(pickle.loads(pickle.dumps(model))) == {"C": 3.0, "coef_": [1], "added_later": "default"}


def test_a_newer_pickle_is_refused(monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(state, "STATE_VERSION", state.STATE_VERSION + 1)
        saved = pickle.dumps(Model())
    with pytest.raises(ValueError, match="saved by a newer widemargin"):
        pickle.loads(saved)


def test_pickles_name_none_of_our_private_modules():
    saved = pickle.dumps([fitted_models(), widemargin.svc_path(X, y, [1, 2])])
    words = {word for _, word, _ in pickletools.genops(saved) if isinstance(word, str)}
    assert {word for word in words if word.startswith("widemargin")} == {"widemargin"}
    assert words >= state.SAVED_CLASSES.keys()


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize("kind", [widemargin.SVC, Subclass])
def test_a_pickle_keeps_the_class_and_the_report(kind, protocol):
    model = kind(C=2).fit(X, y)
    opened = pickle.loads(pickle.dumps(model, protocol))
    assert (type(opened), opened.C, opened.report_) == (kind, 2, model.report_)


def test_a_pickle_of_a_newer_class_is_refused():
    saved = pickle.dumps(widemargin.SVC()).replace(b"SVC", b"XYZ")
    with pytest.raises(ValueError, match="XYZ from a newer widemargin"):
        pickle.loads(saved)
