import sys
from pathlib import Path

import pytest
from sklearn.datasets import load_iris

import widemargin

TRAIN = "train iris.csv --target target --C 2 --gamma 0.3 -o model.wm"


@pytest.fixture(autouse=True)
def iris(run):
    load_iris(as_frame=True).frame.to_csv("iris.csv", index=False)


def test_a_device_that_cannot_be_used_is_an_error(run, monkeypatch):
    run(TRAIN)
    monkeypatch.setitem(sys.modules, "triton", None)
    for command in TRAIN.replace("model.wm", "other.wm"), "predict model.wm iris.csv", "evaluate model.wm iris.csv":
        assert "widemargin[gpu]" in run(f"{command} --device cuda", status=1).err
        assert "--device must be" in run(f"{command} --device gpu", status=1).err
    assert not Path("other.wm").exists()


@pytest.mark.gpu
def test_a_model_from_a_gpu_predicts_with_or_without_one(run, monkeypatch):
    run(f"{TRAIN} --device cuda")
    assert widemargin.load("model.wm").estimator.device == "cuda"
    on_gpu = run("predict model.wm iris.csv --device cuda").out
    monkeypatch.setitem(sys.modules, "triton", None)
    without = run("predict model.wm iris.csv")
    assert (without.out, without.err) == (on_gpu, "")
