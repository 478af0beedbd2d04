"""Work that is cut into pieces, and memory that runs out."""

import numpy as np
import pytest
from scipy import sparse

from tests.operators.kernel.test_kernel import PARAMETERS, assert_matches, expansion_on_gpu, on_gpu, rows_of
from tests.oracles.kernel_check import gram
from tests.samples import blob
from widemargin import SVC
from widemargin.operators.kernel.functions import FUNCTIONS
from widemargin.runtime.threads import Threads

pytestmark = pytest.mark.gpu


def test_sparse_parts_that_need_several_tables(monkeypatch):
    monkeypatch.setattr("widemargin.operators.gpu.device_rows._TABLE_VALUES", 30_000)
    X = rows_of("sparse")
    matrix = gram(X, X, "rbf", *PARAMETERS)
    assert_matches(on_gpu(X, "rbf", Threads()), matrix)
    weights = sparse.random_array((300, 5), density=0.3, rng=0).toarray() * [0, 1, 0, 1, 0]
    expansion = expansion_on_gpu(X, sparse.csr_array(weights), FUNCTIONS["rbf"](*PARAMETERS), Threads())
    np.testing.assert_allclose(expansion.at(X[:9], np.zeros(5), None, Threads()).T, matrix[:9] @ weights, atol=1e-12)


def test_rows_that_need_several_copies_and_launches(monkeypatch):
    monkeypatch.setattr("widemargin.operators.gpu.device_rows._VALUES_A_COPY", 2000)
    monkeypatch.setattr("widemargin.operators.gpu.kernel._LAUNCH_WORK", {"halves": 1})
    monkeypatch.setattr("widemargin.operators.gpu.kernel._WAVES", 1)
    X = rows_of("narrow", 600)
    assert_matches(on_gpu(X, "rbf", Threads()), gram(X, X, "rbf", *PARAMETERS))


@pytest.mark.parametrize("name", ["linear", "poly"])
def test_rows_of_very_different_sizes_each_keep_their_digits(name):
    X = rows_of("narrow") * np.logspace(-9, 0, 300)[:, None]
    kernel = on_gpu(X, name, Threads())
    assert kernel.dtype == np.float32
    assert_matches(kernel, gram(X, X, name, *PARAMETERS))


def test_sparse_rows_with_no_common_feature():
    X = sparse.random_array((300, 2000), density=0.002, rng=0, format="csr")
    kernel = on_gpu(X, "rbf", Threads())
    assert kernel.data.own.dense.shape[1] == 0
    assert_matches(kernel, gram(X, X, "rbf", *PARAMETERS))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # The interpreter computes with NumPy.
def test_scores_that_overflow_are_refused():
    X, y = blob(40)
    with pytest.raises(ValueError, match="overflow"):
        SVC(gamma=10, device="cuda").fit(X, y).decision_function([[1e308, 0]])


def test_running_out_of_device_memory_is_a_clear_error():
    import torch

    if not torch.cuda.is_available():
        pytest.skip("the interpreter has no device memory")
    X, y = blob(200_000, 100)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e8 / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(MemoryError, match=r"ran out of memory.*device='cpu'"):
            SVC(device="cuda").fit(X, y)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert SVC(device="cuda").fit(X[:600], y[:600]).report_.status == "converged"


def test_a_gpu_that_is_not_there_is_refused(monkeypatch):
    import triton

    monkeypatch.setattr(triton.knobs.runtime, "interpret", False)
    with pytest.raises(RuntimeError, match=r"CUDA build|finds none|does not exist"):
        SVC(device="cuda:99").fit(*blob(20))
