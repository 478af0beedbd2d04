"""What happens without the extra. These tests need neither PyTorch nor Triton."""

import subprocess
import sys

import numpy as np
import pytest

from tests.samples import blob
from widemargin import SVC, SVCCV, SVR, BudgetSVC, OneClassSVM


@pytest.mark.parametrize("estimator", [SVC, SVR, OneClassSVM, BudgetSVC, SVCCV])
def test_a_fit_without_the_extra_says_what_to_install(estimator, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(RuntimeError, match=r"pip install 'widemargin\[gpu\]'"):
        estimator(device="cuda").fit(*blob(20))


def test_a_prediction_without_the_extra_says_that_it_runs_on_the_cpu(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    X, y = blob(20)
    model = SVC().fit(X, y)
    scores = model.decision_function(X)
    with pytest.warns(UserWarning, match="predicts on the CPU"):
        assert (model.set_params(device="cuda").decision_function(X) == scores).all()


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:-1", "CUDA", 0, None])
def test_other_devices_are_refused(device):
    with pytest.raises(ValueError, match="'device' parameter"):
        SVC(device=device).fit(*blob(20))


@pytest.mark.parametrize("kernel", ["precomputed", np.inner])
def test_given_kernels_are_refused(kernel):
    with pytest.raises(ValueError, match="precomputed or callable"):
        SVC(kernel=kernel, device="cuda").fit(np.eye(4), [0, 1, 0, 1])


@pytest.mark.gpu
def test_the_cpu_path_imports_neither_package():
    fit = "import sys, widemargin; widemargin.SVC().fit([[0], [1]], [0, 1]).predict([[2]])"
    check = "assert not {'torch', 'triton'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", f"{fit}; {check}"], check=True)
