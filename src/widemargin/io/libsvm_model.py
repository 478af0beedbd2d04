"""Exchange fitted estimators with LIBSVM."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

import widemargin
from widemargin.estimators.base.state import record_kernel
from widemargin.io.files import PathLike
from widemargin.io.libsvm_rows import serial_numbers, used_indices
from widemargin.io.libsvm_text import KERNEL_TYPES, SVM_TYPES, TextModel, read_text_model, write_text_model
from widemargin.model.coefficients import by_pair
from widemargin.runtime.arrays import Array, Indices, Matrix
from widemargin.runtime.sparse_columns import place_columns, select_columns

ESTIMATOR_OF = dict(zip(SVM_TYPES, ("SVC", "NuSVC", "OneClassSVM", "SVR", "NuSVR"), strict=True))
KERNEL_OF = {name: "poly" if name == "polynomial" else name for name in KERNEL_TYPES}
# Support vectors with more than this share of non-zeros are kept dense, which predicts faster.
_DENSE_FROM = 0.1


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
    estimator, columns = to_estimator(model, indices), indices - 1
    width = estimator.n_features_in_ = n_features or largest
    if model.kernel_type == "precomputed":
        estimator.support_ = columns[estimator.support_].astype(np.int32)
        return estimator
    estimator.support_vectors_ = vectors = _dense_if_full(place_columns(estimator.support_vectors_, columns, width))
    if model.kernel_type == "linear":
        coef = place_columns(estimator.coef_, columns, width)
        vars(estimator)["coef_"] = coef if sparse.issparse(vectors) else coef.toarray()
    return estimator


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


def to_estimator(model: TextModel, indices: Indices) -> Any:
    """An estimator whose columns are these ascending LIBSVM indices."""
    # One last bit of rho sends a score of exactly 0 where LIBSVM sends it: to its second label, or outside.
    if len(model.labels) == 2 and model.labels[0] > model.labels[1]:
        model = _swap_classes(replace(model, rho=np.nextafter(model.rho, np.inf)))
    elif model.svm_type == "one_class":
        model = replace(model, rho=np.nextafter(model.rho, np.inf))
    kind = getattr(widemargin, ESTIMATOR_OF[model.svm_type])
    estimator = kind(kernel=KERNEL_OF[model.kernel_type], degree=model.degree, gamma=model.gamma, coef0=model.coef0)
    n_vectors, sign = model.vectors.shape[0], _sign(model.labels)
    if model.kernel_type == "precomputed":
        support, vectors = np.searchsorted(indices, serial_numbers(model.vectors)), np.empty((0, 0))
    else:
        support, vectors = np.arange(n_vectors), _dense_if_full(select_columns(model.vectors, indices))
    fitted = {
        "n_features_in_": len(indices),
        "gamma_": model.gamma,
        "support_": support.astype(np.int32),
        "support_vectors_": vectors,
        "dual_coef_": sign * model.coefficients,
        "intercept_": -sign * model.rho,
        "n_support_": np.array(model.nr_sv if model.is_classifier else [n_vectors], dtype=np.int32),
    }
    if model.is_classifier:
        fitted["classes_"] = model.labels
    if len(model.probB):
        fitted |= {"probability": True, "probA_": model.probA, "probB_": model.probB}
    if model.kernel_type == "linear":
        coef = by_pair(sign * model.coefficients, np.asarray(fitted["n_support_"])).T @ vectors
        fitted["coef_"] = sparse.csr_array(coef).sorted_indices() if sparse.issparse(coef) else coef
    vars(estimator).update(fitted)
    record_kernel(estimator)
    return estimator


def from_estimator(estimator: Any, indices: Indices) -> TextModel:
    """The model of an estimator whose columns are these LIBSVM indices."""
    fitted = estimator.kernel_params_
    kernel_type = next((name for name, ours in KERNEL_OF.items() if ours == fitted["kernel"]), None)
    if kernel_type is None:
        raise ValueError(f"LIBSVM has no kernel {fitted['kernel']!r}. It has {', '.join(KERNEL_OF.values())}.")
    # A hard margin and a budget are C-SVC models too, with another way to choose C.
    matches = (name for name, ours in ESTIMATOR_OF.items() if isinstance(estimator, getattr(widemargin, ours)))
    labels = whole_labels(getattr(estimator, "classes_", np.empty(0)))
    if kernel_type == "precomputed":
        vectors = sparse.csr_array(estimator.support_[:, None] + 1)
    else:
        vectors = place_columns(estimator.support_vectors_, indices, indices.max() + 1)
    coefficients, sign = estimator.dual_coef_, _sign(labels)
    calibrated = hasattr(estimator, "predict_proba")
    return TextModel(
        svm_type=next(matches, "c_svc"),
        kernel_type=kernel_type,
        degree=fitted["degree"],
        gamma=estimator.gamma_,
        coef0=fitted["coef0"],
        rho=-sign * estimator.intercept_,
        labels=labels,
        nr_sv=estimator.n_support_ if len(labels) else labels,
        probA=estimator.probA_ if calibrated else np.empty(0),
        probB=estimator.probB_ if calibrated else np.empty(0),
        coefficients=sign * (coefficients.toarray() if sparse.issparse(coefficients) else coefficients),
        vectors=vectors,
    )


def _dense_if_full(vectors: Matrix) -> Matrix:
    return vectors.toarray() if vectors.nnz > _DENSE_FROM * vectors.shape[0] * vectors.shape[1] else vectors


def _sign(labels: Indices) -> float:
    """With two classes, a positive score means the second here and the first in LIBSVM."""
    return -1.0 if len(labels) == 2 else 1.0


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
