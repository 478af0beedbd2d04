"""Support vector machines, solved exactly and fast."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from widemargin.runtime.collector import collector_paused

__version__ = "0.2.0.dev0"

if TYPE_CHECKING:
    from widemargin.estimators.base.margins import margin_of as margin_of
    from widemargin.estimators.base.shortfall import DegenerateModelWarning as DegenerateModelWarning
    from widemargin.estimators.budget import BudgetSVC as BudgetSVC
    from widemargin.estimators.classifiers import SVC as SVC
    from widemargin.estimators.classifiers import MaxMarginClassifier as MaxMarginClassifier
    from widemargin.estimators.classifiers import NuSVC as NuSVC
    from widemargin.estimators.linear_svc import LinearSVC as LinearSVC
    from widemargin.estimators.linear_svc import l1_min_c as l1_min_c
    from widemargin.estimators.linear_svr import LinearSVR as LinearSVR
    from widemargin.estimators.one_class import OneClassSVM as OneClassSVM
    from widemargin.estimators.path import svc_path as svc_path
    from widemargin.estimators.regressors import SVR as SVR
    from widemargin.estimators.regressors import NuSVR as NuSVR
    from widemargin.estimators.tuned import SVCCV as SVCCV
    from widemargin.estimators.tuned import SVRCV as SVRCV
    from widemargin.io.models.model_file import load as load
    from widemargin.io.models.model_file import save as save
    from widemargin.solvers.report import Report as Report
    from widemargin.tables.model import PreparedModel as PreparedModel
    from widemargin.training.formulations.hard_margin import NotSeparableError as NotSeparableError

# Names load on first use, so that the command line starts without scikit-learn or Numba.
_HOMES = {
    "DegenerateModelWarning": "estimators.base.shortfall",
    "SVCCV": "estimators.tuned",
    "SVRCV": "estimators.tuned",
    "svc_path": "estimators.path",
    "BudgetSVC": "estimators.budget",
    "MaxMarginClassifier": "estimators.classifiers",
    "NotSeparableError": "training.formulations.hard_margin",
    "NuSVC": "estimators.classifiers",
    "NuSVR": "estimators.regressors",
    "OneClassSVM": "estimators.one_class",
    "SVC": "estimators.classifiers",
    "SVR": "estimators.regressors",
    "LinearSVC": "estimators.linear_svc",
    "LinearSVR": "estimators.linear_svr",
    "l1_min_c": "estimators.linear_svc",
    "margin_of": "estimators.base.margins",
    "Report": "solvers.report",
    "PreparedModel": "tables.model",
    "load": "io.models.model_file",
    "save": "io.models.model_file",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("io", "plot"):
        return _imported(name)
    if name not in _HOMES:
        raise AttributeError(f"module 'widemargin' has no attribute {name!r}")
    with collector_paused():
        value = globals()[name] = getattr(_imported(_HOMES[name]), name)
    return value


def _imported(module: str) -> Any:
    try:
        return import_module(f"widemargin.{module}")
    except AttributeError as error:  # From `__getattr__`, Python would drop it and say that the name does not exist.
        raise ImportError(f"widemargin.{module} failed to load: {error}") from error


def _new(name: str) -> Any:
    """An empty object of one of our saved classes. Pickles name this function, so it may never move."""
    from widemargin.runtime import state

    if name not in state.SAVED_CLASSES:
        raise ValueError(f"This pickle holds a {name} from a newer widemargin. Upgrade widemargin to open it.")
    return object.__new__(state.saved_class(name))


def __dir__() -> list[str]:
    return __all__
