"""Data and judgements that many tests share."""

import json

import numpy as np
import pytest

from benchmarks.datasets import FOLDER
from tests.oracles.kernel_check import check
from tests.oracles.objective import assert_report_is_the_models

needs_shared_data = pytest.mark.skipif(not FOLDER.exists(), reason="the benchmark data folder is absent")
may_be_degenerate = pytest.mark.filterwarnings("ignore::widemargin.DegenerateModelWarning")


def reference_case(name):
    return next(
        case for case in json.loads((FOLDER.parent / "reference.json").read_text())["cases"] if case["id"] == name
    )


def blob(n, d=2, seed=0):
    y = np.where(np.arange(n) % 2, 1, -1)
    X = np.random.default_rng(seed).normal(size=(n, d))
    X[:, 0] += y / 2
    return X, y


def clusters(n, d=4, classes=3, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(n) % classes
    return rng.normal(size=(n, d)) + 1.2 * rng.normal(size=(classes, d))[y], y


def wave(n, d=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] / 2 + 0.2 * rng.normal(size=n)


def assert_certified(model, X, y=None, sample_weight=None):
    """The model says `converged`, and the independent float64 check agrees."""
    verdict = check(model, X, y, sample_weight)
    assert model.report_.status == "converged"
    assert verdict.violation <= model.tol
    assert model.report_.gap is None or verdict.gap <= max(model.tol, 1e-3)
    assert_report_is_the_models(model, X, y, sample_weight)
    return verdict
