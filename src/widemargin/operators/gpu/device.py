"""One GPU: its size, a stream for each thread, and copies to and from it."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
import torch
import triton

from widemargin.operators.gpu.availability import DeviceError
from widemargin.runtime.arrays import Array

Tensor: TypeAlias = Any  # The type check runs without PyTorch.
HOPPER = 9  # A generation is the major number of a compute capability.


class Device:
    """Under Triton's interpreter, host memory stands in for the device's."""

    def __init__(self, index: int | None) -> None:
        self.interpreted = index is None
        self.torch_device = torch.device("cpu") if self.interpreted else torch.device("cuda", index)
        self.processors, self.shared_bytes, self.generation = 2, 2**18, HOPPER
        self._streams = threading.local()
        self._interpreter = threading.RLock()  # It keeps its state in globals.
        if not self.interpreted:
            properties = torch.cuda.get_device_properties(index)
            self.processors = properties.multi_processor_count
            self.shared_bytes = properties.shared_memory_per_block_optin
            self.generation = properties.major

    @staticmethod
    def named(name: str) -> "Device":
        if triton.knobs.runtime.interpret:
            return _device(None)
        index = torch.device(name).index
        return _device(torch.cuda.current_device() if index is None else index)

    @contextmanager
    def session(self) -> Iterator[None]:
        """Work on this thread's own stream, so that problems overlap. It is all done when the session ends."""
        if self.interpreted:
            with self._interpreter:
                yield
            return
        try:
            if not hasattr(self._streams, "own"):
                self._streams.own = torch.cuda.Stream(self.torch_device)
            with torch.cuda.stream(self._streams.own):
                yield
            self.wait()
        except triton.TritonError as error:
            raise DeviceError(
                f"Triton {triton.__version__} cannot make widemargin's programs for the GPU {self.torch_device} "
                f"({error}). Upgrade PyTorch and Triton, or use device='cpu'."
            ) from error
        except RuntimeError as error:
            if "out of memory" not in str(error):  # PyTorch, the driver and Triton each have their own type for it.
                raise
            raise MemoryError(
                f"The GPU {self.torch_device} ran out of memory. The data takes 12 bytes a value there. See what "
                "else uses it with `nvidia-smi`, take fewer rows or features, or use device='cpu'."
            ) from error

    def lock(self) -> Any:
        """A lock that may be taken inside a session or around one."""
        return self._interpreter if self.interpreted else threading.Lock()

    def wait(self) -> None:
        """Let this thread's work so far finish."""
        if not self.interpreted:
            self._streams.own.synchronize()

    def send(self, array: Array) -> Tensor:
        """A copy on the device. `array` may be changed as soon as this returns."""
        # from_numpy warns about read-only arrays, which it is not asked to write here.
        return torch.from_numpy(array if array.flags.writeable else _as_writable(array)).to(
            self.torch_device, non_blocking=True, copy=True
        )

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Tensor:
        return torch.empty(shape, dtype=dtype, device=self.torch_device)

    def receive(self, tensor: Tensor) -> Array:
        """A copy on the host, which is complete when the session ends."""
        # Page-locked memory is copied to several times faster, and PyTorch reuses it.
        array: Array = tensor.to("cpu", non_blocking=True).numpy()
        return array


@functools.cache
def _device(index: int | None) -> Device:
    return Device(index)


class _Writable:
    def __init__(self, array: Array) -> None:
        self.owner = array
        self.__array_interface__ = array.__array_interface__ | {"data": (array.ctypes.data, False)}


def _as_writable(array: Array) -> Array:
    return np.asarray(_Writable(array))
