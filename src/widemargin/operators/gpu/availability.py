"""Whether a GPU can be used, and what to do if not. This module loads PyTorch only when it is asked."""

import importlib
import subprocess
import sys
from typing import Any


class DeviceError(RuntimeError, ValueError):
    """The device that was asked for cannot be used."""


def require(device: str) -> None:
    """Refuse "cuda" or "cuda:N" unless the operator can run there."""
    try:
        torch, triton = importlib.import_module("torch"), importlib.import_module("triton")
    except ImportError as error:
        raise DeviceError(
            f"device={device!r} needs PyTorch and Triton ({error}). "
            "Run `pip install 'widemargin[gpu]'`, or use device='cpu'."
        ) from error
    if triton.knobs.runtime.interpret:
        return
    if torch.version.cuda is None:
        raise DeviceError(
            f"device={device!r} needs a CUDA build of PyTorch, and {torch.__version__} is not one. "
            "Install one from https://pytorch.org/get-started/, or use device='cpu'."
        )
    if not torch.cuda.is_available():
        raise DeviceError(
            f"device={device!r} needs an NVIDIA GPU, and PyTorch finds none. Check the driver with `nvidia-smi` "
            "and the variable CUDA_VISIBLE_DEVICES, or use device='cpu'."
        )
    if int(device.partition(":")[2] or 0) >= (count := torch.cuda.device_count()):
        raise DeviceError(f"device={device!r} does not exist: the last GPU here is 'cuda:{count - 1}'.")
    if torch.cuda.get_device_capability(device) < (8, 0):
        raise DeviceError(
            f"device={device!r} is a {torch.cuda.get_device_name(device)}, and Triton needs compute capability 8.0 "
            "(Ampere) or later. Use device='cpu'."
        )
    try:  # Triton builds its link to the driver here, unless it has one on disk.
        triton.runtime.driver.active.get_current_target()
    except (RuntimeError, OSError, AssertionError, subprocess.CalledProcessError) as error:
        raise DeviceError(
            f"device={device!r} needs a C compiler, Python's headers and libcuda, and Triton could not build with "
            f"them ({error}). On Debian or Ubuntu, run `apt install gcc python3-dev`. Or use device='cpu'."
        ) from error


def on_host(values: Any) -> Any:
    """A tensor or a CuPy array as NumPy or SciPy holds it. Anything else is returned as it is."""
    if type(values).__module__.partition(".")[0] in ("cupy", "cupyx"):
        return values.get()
    torch: Any = sys.modules.get("torch")  # Whoever holds a tensor has imported PyTorch.
    if hasattr(torch, "Tensor") and torch.is_tensor(values):
        values = values.detach().cpu()
        return (values.float() if values.is_floating_point() and values.itemsize < 4 else values).numpy()
    return values
