"""The descriptions of parameters and attributes that the kernel estimators share, written once."""

import inspect
import textwrap
from typing import TypeVar

Estimator = TypeVar("Estimator", bound=type)

_PARAMETERS = {
    "kernel": (
        '{"linear", "poly", "rbf", "sigmoid", "laplacian", "chi2", "tanimoto", "precomputed"} or callable',
        "A callable takes two sets of rows and returns their kernel matrix.",
    ),
    "degree": ("int", "The power of the polynomial kernel (gamma·x·z + coef0)^degree."),
    "gamma": (
        '{"scale", "auto"} or float',
        'The kernel\'s scale. "scale" is 1 / (n_features · the weighted variance of X) and "auto" is 1 / n_features.',
    ),
    "coef0": ("float", "The constant in the polynomial and sigmoid kernels."),
    "tol": ("float", "The largest KKT violation allowed. The relative gap is also held under max(tol, 1e-3)."),
    "shrinking": ("bool", "Whether to set aside rows that cannot move. It changes the speed, not the optimum."),
    "cache_size": (
        "float or None",
        "A hard cap on the kernel cache, in MB. None is a quarter of the memory up to 4 GB, taken only as needed.",
    ),
    "verbose": ("bool", "Whether to show a progress bar on standard error."),
    "max_iter": ("int", "A limit on the solver's steps for each problem; -1 is none."),
    "max_time": ("float or None", "Seconds after which solving stops, with a warning and a usable model."),
    "n_jobs": ("int or None", "Threads. None is every core that this process may use. It never changes the model."),
    "warm_start": ("bool", "Whether `fit` starts from the last solution. The optimum is the same either way."),
    "device": ('"cpu", "cuda" or "cuda:N"', "Where kernel values are computed. A GPU needs ``widemargin[gpu]``."),
    "probability": (
        'bool or "consistent"',
        'Whether to calibrate `predict_proba`. With "consistent", the most probable class is always `predict`\'s.',
    ),
    "class_weight": ('dict, "balanced" or None', 'A factor on each class\'s rows. "balanced" evens their weights.'),
    "decision_function_shape": ('{"ovr", "ovo"}', "Whether scores have a column for each class or for each pair."),
    "break_ties": ("bool", "Whether `predict` breaks tied votes by confidence."),
    "random_state": ("int, RandomState or None", "Accepted as in scikit-learn, and unused: every fit is repeatable."),
    "fit_intercept": ("bool", "Whether f has an intercept. It is never penalised."),
}
_ATTRIBUTES = """

Attributes
----------
report_ : Report
    The status of the fit and its certificate of optimality.
support_, support_vectors_, n_support_ : ndarray
    The support vectors' places in `X`, their values, and their number in each class.
dual_coef_, intercept_ : ndarray
    f(x) = Σ dual_coef_·K(x, support_vectors_) + intercept_, laid out as in scikit-learn.
gamma_ : float
    The number that `gamma` resolved to.
kernel_params_ : dict
    `kernel`, `degree` and `coef0` as they were at the fit. Scores use these, whatever `set_params` does later.
tol_ : float
    `tol` as it was at the fit. It bounds the rounding error of the scores.
n_iter_, fit_status_, shape_fit_, n_features_in_, feature_names_in_
    As in scikit-learn. Classifiers also have `classes_`, `class_weight_` and `margin_` (1/‖w‖)."""


def documented(estimator: Estimator) -> Estimator:
    """Replace `{parameters}` in the docstring by the shared parameters that the constructor takes."""
    own = inspect.cleandoc(estimator.__doc__ or "")
    entries = [
        f"{name} : {_PARAMETERS[name][0]}, default={parameter.default!r}\n"
        + textwrap.fill(_PARAMETERS[name][1], 116, initial_indent="    ", subsequent_indent="    ")
        for name, parameter in inspect.signature(estimator).parameters.items()
        if name in _PARAMETERS and f"\n{name} : " not in own
    ]
    estimator.__doc__ = own.replace(
        "{parameters}", "\n".join(entries) + ("" if "\nAttributes\n" in own else _ATTRIBUTES)
    )
    return estimator
