"""Save one model of each kind, with its answers: `python tests/io/saved/make.py`.

Run it once for each new version of the format. The folders of earlier versions are never changed.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

import widemargin
from widemargin.runtime.state import STATE_VERSION
from widemargin.tables.examples import gather
from widemargin.tables.fitting.options import TrainingOptions
from widemargin.tables.fitting.stages import train
from widemargin.tables.frames import from_frame
from widemargin.tables.schema import Choices
from widemargin.tables.table import SparseTable, Table

# No random numbers, so that the rows are the same under any NumPy.
y = np.arange(30) % 3
X = (np.arange(90).reshape(30, 3) ** 2 % 31) / 16 + 2 * np.eye(3)[y]
FRAME = pd.DataFrame({"size": X[:, 0], "age": np.where(y == 1, np.nan, X[:, 1]), "town": ["Köln", "Nîmes"] * 15})
INPUTS = {
    "precomputed": X @ X.T,
    "sparse": sparse.csr_array(X),
    "table-classes": FRAME,
    "table-amounts": FRAME,
    "table-sparse": sparse.csr_array(X),
}


def fitted_models():
    estimators = {
        "SVC": widemargin.SVC(probability=True),
        "precomputed": widemargin.SVC(kernel="precomputed"),
        "sparse": widemargin.SVC(kernel="poly"),
        "linear": widemargin.SVC(kernel="linear", probability="consistent"),
        "BudgetSVC": widemargin.BudgetSVC(),
        "MaxMarginClassifier": widemargin.MaxMarginClassifier(kernel="laplacian"),
        "SVCCV": widemargin.SVCCV(Cs=[1, 4], gammas=[0.5]),
        "SVRCV": widemargin.SVRCV(Cs=[1, 4], gammas=[0.5], epsilons=[0.1]),
    } | {
        name: getattr(widemargin, name)() for name in ("NuSVC", "SVR", "NuSVR", "OneClassSVM", "LinearSVC", "LinearSVR")
    }
    labels = Table(["label"], [pa.array(y)], np.arange(30), "rows")
    tables = {
        "table-classes": from_frame(FRAME.assign(label=np.array(["a", "b", "c"])[y]), ()),
        "table-amounts": from_frame(FRAME.assign(label=100 * X[:, 2]), ()),
        "table-sparse": SparseTable(sparse.csr_array(X), labels),
    }
    models = {name: estimator.fit(INPUTS.get(name, X), y) for name, estimator in estimators.items()}
    for name, table in tables.items():
        models[name] = train(
            gather(table, "label", None, Choices()), TrainingOptions(C=2, gamma=0.5), say=lambda note: None
        )
    return models


def answers(name, model):
    methods = ("predict", "decision_function", "predict_proba")
    offered = [method for method in methods if hasattr(getattr(model, "estimator", model), method)]
    return {method: getattr(model, method)(INPUTS.get(name, X)[:6]).ravel().tolist() for method in offered}


def write_pickles(folder, models):
    """Each pickle holds its answers too. A path has no model file, and is answered for by its last model."""
    for name, model in models.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps((model, answers(name, model))))
    path = widemargin.svc_path(X, y, [0.5, 4])
    (folder / "path.pickle").write_bytes(pickle.dumps((path, answers("path", path[-1]))))


if __name__ == "__main__":
    (folder := Path(__file__).parent / f"format-{STATE_VERSION}").mkdir()
    models = fitted_models()
    for name, model in models.items():
        widemargin.save(model, folder / f"{name}.wm")
    (folder / "answers.json").write_text(json.dumps({name: answers(name, models[name]) for name in models}) + "\n")
    write_pickles(folder, models)
