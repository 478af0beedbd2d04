import io
import json
import pickle
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold
from sklearn.svm import SVC as ForeignSVC

import widemargin
from tests.io.saved.make import X, answers, fitted_models, y
from widemargin.runtime.state import ESTIMATORS

SAVED = Path(__file__).parents[1] / "saved"


@pytest.fixture(scope="module")
def models():
    return fitted_models()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.wm"


def untimed(report):
    return report and replace(report, seconds=0, pairs=tuple(map(untimed, report.pairs)))


def test_the_same_fit_gives_the_same_file(models, tmp_path):
    for name, again in fitted_models().items():
        widemargin.save(models[name], tmp_path / "first.wm")
        widemargin.save(again, tmp_path / "second.wm")
        assert (tmp_path / "first.wm").read_bytes() == (tmp_path / "second.wm").read_bytes(), name


def test_every_model_predicts_identically_after_a_file_or_a_pickle(models, path):
    for name, model in models.items():
        widemargin.save(model, path)
        for copy in widemargin.load(path), pickle.loads(pickle.dumps(model)):
            assert type(copy) is type(model)
            assert answers(name, copy) == answers(name, model), name
            assert untimed(getattr(copy, "report_", None)) == untimed(getattr(model, "report_", None))
            assert repr(copy) == repr(model)


def test_every_public_estimator_is_listed_and_tested(models):
    public = {name for name in widemargin.__all__ if hasattr(getattr(widemargin, name), "fit")}
    assert public == set(ESTIMATORS) == {type(model).__name__ for model in models.values()} - {"PreparedModel"}


@pytest.mark.parametrize("file", sorted(SAVED.glob("*/*.wm")), ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_models_from_earlier_releases_still_predict_the_same(file):
    expected = json.loads((file.parent / "answers.json").read_text())[file.stem]
    found = answers(file.stem, widemargin.load(file))
    assert found.keys() == expected.keys()
    for method, values in expected.items():
        assert found[method] == pytest.approx(values, abs=1e-9)


@pytest.mark.parametrize("file", sorted(SAVED.glob("*/*.pickle")), ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_pickles_from_earlier_releases_still_predict_the_same(file):
    model, expected = pickle.loads(file.read_bytes())
    model = model[-1] if file.stem == "path" else model
    found = answers(file.stem, model)
    assert found.keys() == expected.keys()
    for method, values in expected.items():
        assert found[method] == pytest.approx(values, abs=1e-9)
    assert getattr(model, "estimator", model).report_.status == "converged"


def test_labels_names_and_parameters_keep_their_types(path):
    frame = pd.DataFrame(X, columns=["a", "é", "c"])
    model = widemargin.SVC(C=np.inf, class_weight={"x": 2.0}).fit(frame, pd.Series(["x", "y", "z"] * 10, dtype=object))
    widemargin.save(model, path)
    copy = widemargin.load(path)
    assert copy.get_params() == model.get_params()
    assert (copy.classes_.dtype, copy.feature_names_in_.tolist()) == (object, ["a", "é", "c"])


def test_splitters_and_scorers_are_not_stored(path):
    search = widemargin.SVCCV(Cs=[1], gammas=[1], cv=KFold(2), scoring=lambda model, X, y: 0.5).fit(X, y)
    widemargin.save(search, path)
    copy = widemargin.load(path)
    assert (copy.cv, copy.scoring) == (widemargin.SVCCV().cv, None)
    assert copy.cv_results_["params"] == search.cv_results_["params"]


def test_what_cannot_be_saved_is_refused_and_the_old_file_is_kept(path):
    path.write_text("old")
    with pytest.raises(TypeError, match="callable kernel"):
        widemargin.save(widemargin.SVC(kernel=lambda a, b: a @ b.T).fit(X, y), path)
    with pytest.raises(TypeError, match=r"sklearn\.svm"):
        widemargin.save(ForeignSVC().fit(X, y), path)
    with pytest.raises(NotFittedError):
        widemargin.save(widemargin.SVC(), path)
    assert path.read_text() == "old"


def test_no_cut_or_flipped_byte_gives_another_model(models, path):
    widemargin.save(models["SVC"], path)
    whole, expected = path.read_bytes(), answers("SVC", models["SVC"])
    for position in range(0, len(whole), 37):
        path.write_bytes(whole[:position])
        with pytest.raises(ValueError, match=r"cut short|not a widemargin model"):
            widemargin.load(path)
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 0x11]) + whole[position + 1 :])
        try:
            copy = widemargin.load(path)
        except ValueError:
            continue
        assert answers("SVC", copy) == expected


def rewrite(path, change_document=None, **arrays):
    """Edit a model file's document, or replace the arrays of these attributes."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members["model.json"])
    if change_document:
        change_document(document)
    for name, array in arrays.items():
        entry = document["model"]["state"][name]
        np.save(stream := io.BytesIO(), array)
        members[f"{(entry['csr'][1] if 'csr' in entry else entry)['array']}.npy"] = stream.getvalue()
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"model.json": json.dumps(document)}).items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda document: document.update(version=99), "saved by a newer widemargin"),
        (lambda document: document["model"].update({"class": "Popen"}), "not one of widemargin's classes"),
        (lambda document: document["model"]["state"].update(predict=1), "no attribute 'predict'"),
        (lambda document: document["model"]["state"].update(n_features_in_=2), "support_vectors_"),
        (lambda document: document["model"]["state"].update(degree=-1), "degree"),
        (lambda document: document["model"]["state"].pop("intercept_"), "intercept_"),
    ],
)
def test_a_changed_document_is_refused(models, path, change, message):
    widemargin.save(models["SVC"], path)
    rewrite(path, change)
    with pytest.raises(ValueError, match=message):
        widemargin.load(path)


def test_shapes_and_indices_are_checked(models, path):
    dense, precomputed, vectors = models["SVC"], models["precomputed"], models["sparse"].support_vectors_
    assert sparse.issparse(vectors)
    for model, arrays in [
        (dense, {"n_support_": dense.n_support_ + 1}),
        (dense, {"dual_coef_": dense.dual_coef_[:, 1:]}),
        (dense, {"intercept_": dense.intercept_ * np.nan}),
        (dense, {"classes_": np.array([Path(), 1, 2], dtype=object)}),
        (precomputed, {"support_": precomputed.support_ + 1000}),
        (models["sparse"], {"support_vectors_": vectors.indices + 1000}),
        (models["LinearSVC"], {"coef_": np.ones((3, 2))}),
    ]:
        widemargin.save(model, path)
        rewrite(path, **arrays)
        with pytest.raises(ValueError, match="damaged"):
            widemargin.load(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda state: state["estimator"]["state"]["report_"]["state"].update(gap="small"),
        lambda state: state["schema"]["state"]["columns"][0]["state"].update(kind="amount"),
        lambda state: state["target"]["state"].update(task="one-class"),
        lambda state: state.update(training={"dict": [["cv", {"dict": [["metric", "rmse"]]}]]}),
    ],
)
def test_what_is_only_shown_is_checked_too(models, path, change):
    widemargin.save(models["table-amounts"], path)
    rewrite(path, lambda document: change(document["model"]["state"]))
    with pytest.raises(ValueError, match="damaged"):
        widemargin.load(path)


def test_an_array_cannot_ask_for_more_memory_than_it_holds(models, path):
    widemargin.save(models["SVC"], path)
    with zipfile.ZipFile(path, "a") as archive, archive.open(f"{len(archive.namelist()) - 1}.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": (10**9,)})
    with pytest.raises(ValueError, match="foreign layout"):
        widemargin.load(path)


def test_a_pickle_is_never_opened(models, path):
    path.write_bytes(pickle.dumps(models["SVC"]))
    with pytest.raises(ValueError, match="looks like a pickle"):
        widemargin.load(path)
