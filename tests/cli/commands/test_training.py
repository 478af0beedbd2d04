"""What `train` tunes for, how it scores, and when it stops."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.datasets import load
from tests.samples import needs_shared_data
from widemargin.runtime import job


@pytest.mark.parametrize("weights", ["yes=8,no=1", "balanced"])
def test_class_weights_find_the_rare_class(run, raw, weights):
    words = f"--target y --drop duration --json --class-weight {weights}".split()
    assert run("train", raw / "bank-additional.csv", *words).json()["cv"]["recall"]["yes"] > 0.5


def test_one_class_scores_a_heap_of_identical_rows_as_new_rows_would(run):
    X = np.random.default_rng(0).normal(size=(1000, 3))
    X[:350] = 4
    pd.DataFrame(X, columns=["a", "b", "c"]).to_csv("heap.csv", index=False)
    assert run("train heap.csv --one-class --json").json()["cv_score"] == pytest.approx(0.95, abs=0.03)


@needs_shared_data
def test_one_class_on_mammography(run):
    pd.DataFrame(load("mammography").X, columns=list("abcdef")).to_csv("scans.csv", index=False)
    assert run("train scans.csv --one-class --json").json()["cv_score"] == pytest.approx(0.95, abs=0.01)


def test_a_limit_that_is_long_past_skips_every_stage_but_the_model(run, monkeypatch):
    monkeypatch.setattr(job, "_GRACE", -1e6)
    rng, labels = np.random.default_rng(0), np.arange(240) % 40
    rows = pd.DataFrame(rng.normal(size=(40, 6))[labels] + 0.1 * rng.normal(size=(240, 6)), columns=list("abcdef"))
    rows.assign(kind=[f"kind {label}" for label in labels]).to_csv("kinds.csv", index=False)
    outcome = run("train kinds.csv --target kind --max-time 0.001 --test kinds.csv --json")
    assert "no cross-validated score. --max-time ran out" in outcome.err
    assert (outcome.json()["report"]["status"], outcome.json()["cv"]) == ("max_time", None)
    assert outcome.json()["test_score"] > 0.9


def test_repeated_observations_of_a_few_combinations_are_scored_as_new_rows_would_be(run):
    rng = np.random.default_rng(0)
    shop, day = rng.integers(3, size=(2, 900))
    busy = ((shop + day) % 2 == 0) ^ (rng.random(900) < 0.1)
    frame = pd.DataFrame({"shop": np.array(list("abc"))[shop], "day": np.array(list("xyz"))[day], "busy": busy})
    frame.to_csv("shops.csv", index=False)
    assert run("train shops.csv --target busy --json").json()["cv_score"] == pytest.approx(0.9, abs=0.03)
