"""Cards and set-ups other than the one at hand."""

import os
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import pytest

from tests.operators.kernel.test_kernel import PARAMETERS, assert_matches, on_gpu, rows_of
from tests.oracles.kernel_check import gram
from tests.samples import blob
from widemargin import SVC
from widemargin.operators.kernel.functions import FUNCTIONS
from widemargin.runtime.threads import Threads

pytestmark = pytest.mark.gpu

GENERATIONS = {"Ampere": 80, "Ada": 89, "Hopper": 90, "Blackwell": 100, "Blackwell for desktops": 120}


def test_the_largest_programs_compile_for_each_generation_and_fit_its_memory():
    root = Path(__file__).parents[3]
    command = [sys.executable, "-m", "tests.operators.gpu.ahead_of_time", "--largest", *map(str, GENERATIONS.values())]
    printed = subprocess.check_output(command, cwd=root, env=os.environ | {"TRITON_INTERPRET": "0"}, text=True)
    programs = Counter(line.split()[0] for line in printed.splitlines())
    assert programs == {f"sm_{capability}": 6 for capability in GENERATIONS.values()}


def test_the_float64_tile_of_blackwell_gives_the_same_values(monkeypatch):
    from widemargin.operators.gpu import kernel

    blackwell, shape_for = SimpleNamespace(generation=10, shared_bytes=0, interpreted=False), kernel._shape
    monkeypatch.setattr(kernel, "_shape", lambda *given: shape_for(*given[:-1], blackwell))
    X = rows_of("narrow", 150)
    assert_matches(on_gpu(X, "rbf", Threads()).in_float64(), gram(X, X, "rbf", *PARAMETERS), slack=4)


def test_a_program_that_does_not_fit_the_card_is_a_clear_error(monkeypatch):
    import torch
    import triton

    from widemargin.operators.gpu.device import Device

    device = Device(None)
    device.interpreted = False
    monkeypatch.setattr(torch.cuda, "Stream", lambda device: None)
    with pytest.raises(ValueError, match=r"shared memory.*Upgrade PyTorch and Triton"), device.session():
        raise triton.OutOfResources(245_808, 232_448, "shared memory")


@pytest.mark.parametrize("compiler", [None, "/bin/false"])
def test_without_a_working_c_compiler_the_error_says_what_to_install(compiler, tmp_path):
    script = """
import torch, triton.backends, widemargin
torch.version.cuda, torch.cuda.is_available, torch.cuda.device_count = "13.0", lambda: True, lambda: 1
torch.cuda.get_device_capability = lambda device: (9, 0)
triton.backends.backends["nvidia"].driver.is_active = lambda: True
widemargin.SVC(device="cuda").fit([[0], [1]], [0, 1])
"""
    environment = {name: value for name, value in os.environ.items() if name not in ("CC", "TRITON_INTERPRET")}
    environment |= dict.fromkeys(["PATH", "TRITON_CACHE_DIR", "TRITON_LIBCUDA_PATH"], str(tmp_path))
    environment |= {"CC": compiler} if compiler else {}
    errors = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True).stderr
    assert "needs a C compiler" in errors.splitlines()[-1]
    assert (compiler or "Failed to find C compiler") in errors.splitlines()[-1]


class Cubed(NamedTuple):
    gamma: float


def test_a_kernel_with_no_program_is_refused(monkeypatch):
    linear = FUNCTIONS["linear"](*PARAMETERS)
    monkeypatch.setitem(FUNCTIONS, "poly", lambda *parameters: replace(linear, formula=Cubed(1.0)))
    with pytest.raises(ValueError, match="Cubed has no GPU program"):
        SVC(kernel="poly", device="cuda").fit(*blob(20))
