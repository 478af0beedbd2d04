"""Compile the GPU programs for cards that are not here, with the arguments that the operator gives them.

`python -m tests.operators.gpu.ahead_of_time [--largest] [CAPABILITY ...]` fails at the first program that does not
compile, or that needs more memory than the card has. Triton's interpreter must be off.
"""

import argparse
import contextlib
from unittest import mock

import numpy as np
import triton
from scipy import sparse
from triton.backends.compiler import GPUTarget

from widemargin.operators.gpu import programs
from widemargin.operators.gpu.device import Device
from widemargin.operators.gpu.device_rows import DeviceRows
from widemargin.operators.gpu.kernel import GpuKernel
from widemargin.operators.kernel.functions import FUNCTIONS
from widemargin.operators.kernel.prepared import Prepared
from widemargin.runtime.threads import Threads

# By compute capability, the most shared memory that one block may have, in kB.
SHARED_KB = {80: 163, 86: 99, 87: 163, 89: 99, 90: 227, 100: 227, 103: 227, 120: 99, 121: 99}
TENSOR_MEMORY_COLUMNS = 512
ROWS = 300

# The kernel, its gamma, the dense features, whether there are rare ones too, and the precision.
LARGEST_TILES = [
    ("sigmoid", 0.07, 60, False, "float32"),
    ("rbf", 0.07, 200, False, "float32"),
    ("rbf", 0.07, 200, True, "float64"),
]
OTHER_TILES_AND_FORMULAS = [
    ("linear", 0.07, 7, False, "float32"),
    ("poly", 0.07, 30, False, "float32"),
    ("poly", 0.07, 200, False, "float64"),
    ("rbf", 0.07, 200, True, "float32"),
    ("rbf", 1e6, 2, False, "float32"),  # So narrow that it is computed by differences.
    ("laplacian", 0.07, 200, True, "float32"),
    ("chi2", 0.07, 200, False, "float64"),
    ("tanimoto", 0.0, 200, True, "float32"),
]


class AbsentDevice(Device):
    """Its arrays are on the host, and no program runs on them."""

    session = contextlib.nullcontext

    def __init__(self, capability):
        super().__init__(None)
        self.interpreted, self.shared_bytes, self.generation = False, 1024 * SHARED_KB[capability], capability // 10


class OnlyCompiled:
    """A program whose launches end after the compiler. `needs` collects what each would ask of the card."""

    def __init__(self, program):
        self._program, self.needs = program, []

    def __getitem__(self, grid):
        return lambda *given, **options: self.needs.append(self._program.warmup(*given, grid=grid, **options).metadata)


def compile_case(device, name, gamma, width, has_sparse_part, dtype):
    """The kernel operator's formula, and the needs of its two programs."""
    X = np.random.default_rng(0).random((ROWS, width))
    if has_sparse_part:
        X = sparse.csr_array(sparse.hstack([X, sparse.random_array((ROWS, 500), density=0.004, rng=0)]))
    data = Prepared(X, FUNCTIONS[name](gamma, 0.5, 3), Threads())
    kernel, rows = GpuKernel(DeviceRows(data, data.own, device), Threads(), np.dtype(dtype)), np.arange(ROWS)
    gram, sums = OnlyCompiled(programs.gram), OnlyCompiled(programs.weighted_sums)
    with mock.patch.multiple(programs, gram=gram, weighted_sums=sums):
        kernel.block(rows)
        kernel.restrict(rows)(rows, np.ones(ROWS))
    return type(data.formula).__name__, [gram.needs[0], sums.needs[0]]


def check_device(capability, cases):
    driver, device = mock.Mock(), AbsentDevice(capability)
    driver.get_current_target.return_value = GPUTarget("cuda", capability, 32)
    driver.get_current_device.return_value = capability  # Triton keeps each device's programs apart.
    triton.runtime.driver.set_active(driver)
    for case in cases:
        formula, both = compile_case(device, *case)
        for needs in both:
            print(
                f"sm_{needs.target.arch} {needs.name} {formula} {case[2:]}: {needs.shared} of {device.shared_bytes} B"
            )
            assert needs.shared <= device.shared_bytes
            assert (needs.tmem_size or 0) <= TENSOR_MEMORY_COLUMNS


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capabilities", nargs="*", type=int, default=SHARED_KB)
    parser.add_argument("--largest", action="store_true", help="only the tiles that need the most memory")
    chosen = parser.parse_args()
    for capability in chosen.capabilities:
        check_device(capability, LARGEST_TILES + ([] if chosen.largest else OTHER_TILES_AND_FORMULAS))
