"""Support vector machines, solved exactly and fast."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from widemargin.solvers.report import Report as Report

# Names load on first use, so that the command line starts without scikit-learn or Numba.
_HOMES = {
    "Report": "solvers.report",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("io", "plot"):
        return import_module(f"widemargin.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'widemargin' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"widemargin.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
