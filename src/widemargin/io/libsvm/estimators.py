"""Exchange fitted estimators with LIBSVM."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

import widemargin
from widemargin.io.files import PathLike
from widemargin.io.libsvm.rows import serial_numbers, used_indices
from widemargin.io.libsvm.text_model import KERNEL_TYPES, SVM_TYPES, TextModel, read_text_model, write_text_model
from widemargin.model.coefficients import by_pair
from widemargin.model.decision_function import DecisionFunction
from widemargin.model.hyperplanes import sum_hyperplanes
from widemargin.model.kernel_choice import KernelChoice
from widemargin.model.probabilities import Sigmoids
from widemargin.runtime.arrays import Array, Indices, Matrix
from widemargin.runtime.sparse_columns import place_columns, select_columns

ESTIMATOR_OF = dict(zip(SVM_TYPES, ("SVC", "NuSVC", "OneClassSVM", "SVR", "NuSVR"), strict=True))
KERNEL_OF = {name: "poly" if name == "polynomial" else name for name in KERNEL_TYPES}
# Support vectors with more than this share of non-zeros are kept dense, which predicts faster.
_DENSE_FROM = 0.1
# A file does not record its tolerance. This is the default of LIBSVM and of the estimators.
_DEFAULT_TOL = 1e-3


def read_libsvm_model(path: PathLike, n_features: int | None = None) -> Any:
    """Read a model file of LIBSVM's as a fitted estimator.

    Parameters
    ----------
    path : str or path
    n_features : int, optional
        The width of the rows to predict; column 0 is LIBSVM's index 1. The file does not record it, so the default
        is the largest index in any support vector. With a precomputed kernel it is the number of training rows.

    Returns
    -------
    SVC, NuSVC, OneClassSVM, SVR or NuSVR
        It predicts as `svm-predict` does. With three classes or more, `classes_` keeps the file's order, because
        tied votes go to the earlier class. The file holds no training data, so C, `nu` and `epsilon` have their
        defaults and there is no `report_`.
    """
    model = read_text_model(path)
    if model.kernel_type == "precomputed":
        indices = np.unique(serial_numbers(model.vectors))
        largest = int(indices.max(initial=1))
    elif 0 in model.vectors.indices:
        raise ValueError(f"{path} uses the index 0, but an estimator's first column is index 1.")
    else:
        indices, largest = used_indices(model.vectors), max(model.vectors.shape[1] - 1, 1)
    if n_features is not None and n_features < largest:
        raise ValueError(f"n_features is {n_features}, but {path} uses indices up to {largest}.")
    # It is built on the indices in use and then widened, so that a huge index costs nothing.
    model, width = _as_estimators_decide(model), n_features or largest
    return _estimator(model, _widened(to_function(model, indices), indices - 1, width), width)


def write_libsvm_model(model: Any, path: PathLike) -> None:
    """Write a fitted kernel estimator as a model file that LIBSVM reads.

    Parameters
    ----------
    model : estimator
        Any kernel estimator, or a search for one. Its kernel must be linear, poly, rbf, sigmoid or precomputed, and
        a classifier's labels must be whole numbers. Column 0 becomes LIBSVM's index 1.
    path : str or path
    """
    model = getattr(model, "best_estimator_", model)
    if not hasattr(model, "kernel"):
        raise TypeError(
            f"LIBSVM's format holds kernel estimators such as SVC, and cannot hold a {type(model).__name__}."
        )
    check_is_fitted(model)
    write_text_model(from_estimator(model, 1 + np.arange(model.n_features_in_)), path)


def to_function(model: TextModel, indices: Indices) -> DecisionFunction:
    """The decision function, with the file's order of classes, for rows whose columns are these ascending indices."""
    n_vectors = model.vectors.shape[0]
    n_support = np.asarray(model.nr_sv if model.is_classifier else [n_vectors])
    if model.kernel_type == "precomputed":
        support, vectors = np.searchsorted(indices, serial_numbers(model.vectors)), np.empty((0, 0))
    else:
        support, vectors = np.arange(n_vectors), _dense_if_full(select_columns(model.vectors, indices))
    is_linear = model.kernel_type == "linear"
    return DecisionFunction(
        kernel=KernelChoice(KERNEL_OF[model.kernel_type], model.gamma, model.coef0, model.degree),
        vectors=vectors,
        support=support,
        n_support=n_support,
        dual_coef=model.coefficients,
        intercepts=-model.rho,
        tol=_DEFAULT_TOL,
        coef=sum_hyperplanes(by_pair(model.coefficients, n_support), vectors) if is_linear else None,
        sigmoids=Sigmoids(model.probA, model.probB) if len(model.probB) else None,
    )


def to_estimator(model: TextModel, indices: Indices) -> Any:
    """An estimator whose columns are these ascending LIBSVM indices."""
    model = _as_estimators_decide(model)
    return _estimator(model, to_function(model, indices), len(indices))


def _as_estimators_decide(model: TextModel) -> TextModel:
    """Two classes in ascending order, and a score of exactly 0 on LIBSVM's side: its second label, or outside.

    One last bit of rho moves that score, where an estimator would send it the other way.
    """
    is_descending = len(model.labels) == 2 and model.labels[0] > model.labels[1]
    if is_descending or model.svm_type == "one_class":
        model = replace(model, rho=np.nextafter(model.rho, np.inf))
    return _swap_classes(model) if is_descending else model


def _widened(function: DecisionFunction, columns: Indices, width: int) -> DecisionFunction:
    """The same function for rows of this width, of which it reads `columns`."""
    if not function.kernel.has_features:
        return replace(function, support=columns[function.support])
    vectors, coef = _dense_if_full(place_columns(function.vectors, columns, width)), function.coef
    if coef is not None:
        coef = place_columns(coef, columns, width)
        coef = coef if sparse.issparse(vectors) else coef.toarray()
    return replace(function, vectors=vectors, coef=coef)


def _estimator(model: TextModel, function: DecisionFunction, n_features: int) -> Any:
    kind = getattr(widemargin, ESTIMATOR_OF[model.svm_type])
    estimator = kind(kernel=function.kernel.kernel, degree=model.degree, gamma=model.gamma, coef0=model.coef0)
    estimator._adopt(function)
    estimator.n_features_in_ = n_features
    if model.is_classifier:
        estimator.classes_, estimator.probability = model.labels, function.sigmoids is not None
    return estimator


def from_estimator(estimator: Any, indices: Indices) -> TextModel:
    """The model of an estimator whose columns are these LIBSVM indices."""
    function: DecisionFunction = estimator._fitted_function()
    kernel = function.kernel
    kernel_type = next((name for name, ours in KERNEL_OF.items() if ours == kernel.kernel), None)
    if kernel_type is None:
        raise ValueError(f"LIBSVM has no kernel {kernel.kernel!r}. It has {', '.join(KERNEL_OF.values())}.")
    # A hard margin and a budget are C-SVC models too, with another way to choose C.
    matches = (name for name, ours in ESTIMATOR_OF.items() if isinstance(estimator, getattr(widemargin, ours)))
    labels = whole_labels(getattr(estimator, "classes_", np.empty(0)))
    if kernel_type == "precomputed":
        vectors = sparse.csr_array(function.support[:, None] + 1)
    else:
        vectors = place_columns(function.float64_vectors, indices, indices.max() + 1)
    sigmoids = function.sigmoids if hasattr(estimator, "predict_proba") else None
    return TextModel(
        svm_type=next(matches, "c_svc"),
        kernel_type=kernel_type,
        degree=kernel.degree,
        gamma=kernel.gamma,
        coef0=kernel.coef0,
        rho=-function.intercepts,
        labels=labels,
        nr_sv=function.n_support if len(labels) else labels,
        probA=sigmoids.slopes if sigmoids else np.empty(0),
        probB=sigmoids.offsets if sigmoids else np.empty(0),
        coefficients=function.dual_coef.toarray() if sparse.issparse(function.dual_coef) else function.dual_coef,
        vectors=vectors,
    )


def _dense_if_full(vectors: Matrix) -> Matrix:
    return vectors.toarray() if vectors.nnz > _DENSE_FROM * vectors.shape[0] * vectors.shape[1] else vectors


def _swap_classes(model: TextModel) -> TextModel:
    """The same two-class model, with its labels in the other order."""
    order = np.roll(np.arange(model.vectors.shape[0]), model.nr_sv[1])
    return replace(
        model,
        labels=model.labels[::-1].copy(),
        nr_sv=model.nr_sv[::-1].copy(),
        rho=-model.rho,
        probB=-model.probB,
        coefficients=-model.coefficients[:, order],
        vectors=model.vectors[order],
    )


def whole_labels(labels: Array) -> Indices:
    for label in labels.tolist():
        if isinstance(label, str) or label != int(label) or not -(2**31) <= label < 2**31:
            raise ValueError(f"LIBSVM's class labels are 32-bit whole numbers, and {label!r} is not one.")
    return labels.astype(np.int64)
