"""Run `widemargin warmup`, then print as JSON what it left to compile.

It needs a process of its own, in which nothing else has been compiled.
"""

import importlib
import json
import warnings
from pathlib import Path
from types import ModuleType

import numpy as np
from numba.core.dispatcher import Dispatcher
from scipy import sparse

import widemargin as wm
from widemargin.cli import app


def compiled_functions():
    """Every Numba function that one of our modules defines."""
    package, found = Path(wm.__file__).parent, set()
    for path in package.rglob("*.py"):
        if "\n@jit" in path.read_text(encoding="utf-8"):
            module = importlib.import_module(".".join(path.relative_to(package.parent).with_suffix("").parts))
            found |= {value for value in vars(module).values() if isinstance(value, Dispatcher)}
    return {function for function in found if function.py_func.__module__.startswith("widemargin.")}


def callees(function):
    """The Numba functions that this one names, directly or through a module."""
    names, scope = function.py_func.__code__.co_names, function.py_func.__globals__
    values = [scope[name] for name in names if name in scope]
    modules = [value for value in values if isinstance(value, ModuleType)]
    values += [getattr(module, name, None) for module in modules for name in names]
    return {value for value in values if isinstance(value, Dispatcher)}


def reached_among(functions):
    """Code that is loaded from the cache brings its callees with it, and leaves them with no signature."""
    reached = pending = {function for function in functions if function.signatures}
    while pending := (set().union(*map(callees, pending)) & functions) - reached:
        reached = reached | pending
    return reached


def fit_as_a_user_would():
    """On other data than the warm-up's, in several layouts and types."""
    random = np.random.default_rng(1)
    X, y = random.normal(size=(900, 7)), random.integers(4, size=900)
    X.flags.writeable = False
    models = wm.NuSVC(nu=0.3, kernel="poly"), wm.SVR(gamma=1), wm.SVCCV(Cs=[1, 2], gammas=[1]), wm.LinearSVC(C=3)
    for rows in X, np.asfortranarray(X, np.float32), sparse.csc_matrix(X), (5 * X).astype(int):
        for model in models:
            model.fit(rows, y, sample_weight=1 + y).predict(rows)


def names_of(functions):
    return sorted(f"{function.py_func.__module__}.{function.py_func.__name__}" for function in functions)


def audit():
    functions = compiled_functions()
    reached = reached_among(functions)
    n_signatures = {function: len(function.signatures) for function in functions}
    with warnings.catch_warnings(action="ignore"):
        fit_as_a_user_would()
    return {
        "reached": len(reached),
        "never called": names_of(each for each in functions - reached if not each.targetoptions.get("forceinline")),
        "compiled later": names_of(each for each in functions if len(each.signatures) > n_signatures[each]),
    }


if __name__ == "__main__":
    app(["warmup", "--jobs", "1"], standalone_mode=False)
    print(json.dumps(audit()))
