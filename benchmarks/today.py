"""Embeddings, fingerprints, very wide rows and many classes, each in the type in which people hold it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.case import Case
from benchmarks.datasets import FOLDER, Data, load
from benchmarks.linear import judge_linear_model

_FLOAT_PEERS = ("scikit-learn", "intelex float32", "intelex float64", "LIBSVM")
_BIT_PEERS = ("intelex float32, CSR", "intelex float64, CSR", "intelex float32", "LIBSVM, CSR", "scikit-learn, CSR")
_PROBABILITY_PEERS = ("scikit-learn", "intelex float32")


def banking77() -> Data:
    return load("banking77", np.float32)


def hiv() -> Data:
    return load("hiv", np.uint8)


def _hiv_amounts() -> Data:
    data = hiv().first(4000)
    return replace(data, y=data.X[:, :300].sum(axis=1) / 3, y_test=data.X_test[:, :300].sum(axis=1) / 3)


def _scans() -> Data:
    X, y = np.random.default_rng(0).standard_normal((2 * 216, 40_000), np.float32), np.arange(2 * 216) % 2
    X[y == 1, :500] += 0.3
    return Data(X[:216], y[:216], X[216:], y[216:])


def _clusters(classes: int, rows_each: int, features: int, tested: int = 1000) -> Data:
    """Each row is its class's normal centre plus normal noise, scaled to length 1."""
    random, count = np.random.default_rng(0), classes * rows_each
    y = np.arange(count + tested) % classes
    X = random.normal(size=(classes, features))[y] + random.normal(size=(len(y), features))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    return Data(X[:count], y[:count], X[count:], y[count:])


def _banking77_words() -> Data:
    train, test = (pd.read_csv(FOLDER / "raw" / f"banking77-{part}.csv.gz") for part in ("train", "test"))
    words, classes = TfidfVectorizer().fit(train.text), np.unique(train.category)
    labels = [classes.searchsorted(part.category) for part in (train, test)]
    return Data(words.transform(train.text), labels[0], words.transform(test.text), labels[1])


def _linear(name: str, data: Callable[[], Data]) -> Case:
    peers = ("scikit-learn", "scikit-learn float32")
    return Case(name, "LinearSVC", {}, data, peers=peers, judge=judge_linear_model)


_FACES = "100 classes × 10 rows × 128"
TODAY_CASES = [
    Case("banking77, 77 classes", "SVC", {"C": 10}, banking77, peers=_FLOAT_PEERS),
    Case("banking77, 77 classes", "SVC", {"kernel": "linear", "C": 10}, banking77, peers=_FLOAT_PEERS),
    _linear("LinearSVC, banking77, 77 classes", banking77),
    Case("banking77, even against odd", "SVC", {"C": 10}, lambda: banking77().even_against_odd()),
    Case("hiv", "SVC", {"C": 10}, hiv, peers=_BIT_PEERS),
    Case("SVR, hiv, 4,000 rows", "SVR", {"C": 4}, _hiv_amounts, peers=_BIT_PEERS),
    Case("216 × 40,000", "SVC", {"kernel": "linear"}, _scans),
    _linear("LinearSVC, 216 × 40,000", _scans),
    Case(_FACES, "SVC", {"kernel": "linear"}, lambda: _clusters(100, 10, 128), quick=True, peers=_FLOAT_PEERS),
    Case(
        _FACES,
        "SVC",
        {"kernel": "linear", "probability": True},
        lambda: _clusters(100, 10, 128),
        peers=_PROBABILITY_PEERS,
    ),
    Case("1,000 classes × 3 rows × 8", "SVC", {}, lambda: _clusters(1000, 3, 8), peers=("scikit-learn", "LIBSVM")),
    _linear("LinearSVC, banking77 as word tf-idf", _banking77_words),
]

_CALIBRATED = {"C": 10, "probability": True}
PROBABILITY_CASES = [
    Case("banking77, 77 classes", "SVC", _CALIBRATED, banking77, peers=_PROBABILITY_PEERS),
    Case("hiv", "SVC", _CALIBRATED, hiv, peers=("intelex float32, CSR", "scikit-learn, CSR")),
]
