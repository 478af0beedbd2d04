"""A model that is no better than a constant says so, and any other stays quiet."""

import numpy as np
import pytest
from sklearn.datasets import load_iris, load_wine
from sklearn.preprocessing import scale

from tests.samples import blob, wave
from widemargin import SVC, SVR, DegenerateModelWarning, LinearSVC, LinearSVR, NuSVC, OneClassSVM

XOR = [[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]


def rare_noise(rows):
    return blob(rows, 3)[0], np.random.default_rng(1).random(rows) < 0.1


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (OneClassSVM(kernel="linear", nu=0.1), (scale(load_wine().data), None), "No one-class model exists.*origin"),
        (OneClassSVM(kernel="poly", nu=0.3), (scale(blob(900)[0]), None), "No one-class model exists"),
        (SVC(kernel="linear"), XOR, "w = 0"),
        (SVC(kernel="linear"), rare_noise(300), "class_weight='balanced'"),
        (SVC(kernel="linear"), rare_noise(3000), "class_weight='balanced'"),
        (NuSVC(kernel="linear"), XOR, "w = 0"),
        (NuSVC(), ([[0.0], [1], [0], [1]], [0, 0, 1, 1]), "w = 0"),
        (SVC(kernel="sigmoid"), load_iris(return_X_y=True), r"indefinite on classes 0 and 1 \(and 2 more"),
        (SVR(epsilon=100), wave(100), "Lower epsilon"),
        (LinearSVC(loss="hinge"), rare_noise(3000), "w = 0"),
        (LinearSVC(multi_class="crammer_singer"), rare_noise(3000), "w = 0"),
        (LinearSVC(penalty="l1", C=1e-5), blob(100), "l1_min_c"),
        (LinearSVR(epsilon=100), wave(100), "Lower epsilon"),
    ],
)
def test_a_degenerate_model_says_why_and_records_it(model, data, message):
    with pytest.warns(DegenerateModelWarning, match=message):
        assert model.fit(*data).report_.degenerate


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (OneClassSVM(kernel="linear", nu=0.1), (load_wine().data, None)),
        (SVC(kernel="linear", class_weight="balanced"), rare_noise(3000)),
        (SVC(C=1e-6), blob(900)),
        (SVC(C=1e-6, kernel="linear"), blob(900)),
        (LinearSVC(C=1e-6, loss="hinge"), blob(900)),
        (LinearSVC(C=1e-6, multi_class="crammer_singer"), blob(900)),
        (SVC(kernel="sigmoid", gamma=0.05), blob(300)),
        (SVR(), (wave(100)[0], np.full(100, 3.0))),
    ],
)
def test_a_weak_model_or_a_constant_target_is_not_degenerate(model, data):
    assert not model.fit(*data).report_.degenerate
