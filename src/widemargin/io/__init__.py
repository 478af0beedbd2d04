"""Data files and model files."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from widemargin.io.libsvm.estimators import read_libsvm_model, write_libsvm_model

__all__ = ["read_libsvm_model", "write_libsvm_model"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that a command which only reads data starts without scikit-learn.
    if name not in __all__:
        raise AttributeError(f"module 'widemargin.io' has no attribute {name!r}")
    return getattr(import_module("widemargin.io.libsvm.estimators"), name)
