"""Check that a loaded model's parts fit together. Compiled code trusts shapes and indices, so this comes first."""

from typing import Any

import numpy as np
from scipy import sparse

from widemargin.estimators.parameters import RULES, check_parameters
from widemargin.io.documents import ESTIMATORS
from widemargin.solvers.report import Report
from widemargin.tables.encoders import Encoder, SparseEncoder
from widemargin.tables.model import PreparedModel
from widemargin.tables.schema import Column, Schema, SparseSchema
from widemargin.tables.scores import METRICS
from widemargin.tables.target import Target
from widemargin.tables.vocabulary import Vocabulary


def check_model(model: Any) -> None:
    """Raise a ValueError that names the first part that is wrong."""
    if isinstance(model, PreparedModel):
        _check_prepared(model)
    else:
        _check_estimator(model)


def _require(condition: object, part: str) -> None:
    if not condition:
        raise ValueError(f"{part} does not fit the rest of the model")


def _floats(model: object, name: str, *shape: int, may_be_sparse: bool = False) -> None:
    array = getattr(model, name)
    values = array.data if may_be_sparse and sparse.issparse(array) else array
    _require(isinstance(values, np.ndarray) and values.dtype in (np.float32, np.float64), name)
    _require(array.shape == shape and np.isfinite(values).all(), name)
    _require(values is array or array.has_canonical_format, name)


def _indices(model: object, name: str, below: float, ascending: bool = False) -> Any:
    array: Any = getattr(model, name)
    _require(isinstance(array, np.ndarray) and array.ndim == 1 and array.dtype.kind == "i", name)
    _require(np.all((array >= 0) & (array < below)) and not (ascending and np.any(np.diff(array) <= 0)), name)
    return array


def _check_estimator(model: Any) -> None:
    _require(type(model).__name__ in ESTIMATORS, "the estimator")
    check_parameters(model, getattr(model, "_rules", RULES))
    if type(model).__name__.endswith("CV"):
        _check_estimator(model.best_estimator_)
        return
    n_features = model.n_features_in_
    _require(isinstance(n_features, int) and n_features > 0, "n_features_in_")
    _require(len(getattr(model, "feature_names_in_", range(n_features))) == n_features, "feature_names_in_")
    _require(isinstance(getattr(model, "report_", None), Report | None), "report_")
    n_classes = 2
    if model.__sklearn_tags__().estimator_type == "classifier":
        _require(isinstance(model.classes_, np.ndarray) and model.classes_.ndim == 1, "classes_")
        n_classes = len(model.classes_)
        _require(len(set(model.classes_.tolist())) == n_classes >= 2, "classes_")
    if hasattr(model, "kernel"):
        _check_kernel_machine(model, n_classes, n_features)
    else:
        _check_plane(model, n_classes, n_features)


def _check_kernel_machine(model: Any, n_classes: int, n_features: int) -> None:
    precomputed, n_pairs = model.kernel == "precomputed", n_classes * (n_classes - 1) // 2
    n_vectors = len(_indices(model, "support_", n_features if precomputed else np.inf))
    if not precomputed:
        _floats(model, "support_vectors_", n_vectors, n_features, may_be_sparse=True)
    _floats(model, "dual_coef_", n_classes - 1, n_vectors, may_be_sparse=True)
    _floats(model, "intercept_", n_pairs)
    sizes = _indices(model, "n_support_", n_vectors + 1)
    _require(len(sizes) == (n_classes if hasattr(model, "classes_") else 1) and sizes.sum() == n_vectors, "n_support_")
    _require(isinstance(model.gamma_, float | int) and 0 <= model.gamma_ < np.inf, "gamma_")
    if "coef_" in vars(model):
        _floats(model, "coef_", n_pairs, n_features, may_be_sparse=True)
    if len(vars(model).get("probA_", ())):
        _floats(model, "probA_", n_pairs)
        _floats(model, "probB_", n_pairs)


def _check_plane(model: Any, n_classes: int, n_features: int) -> None:
    n_planes = 1 if n_classes == 2 else n_classes
    _floats(model, "coef_", *([n_planes] if hasattr(model, "classes_") else []), n_features, may_be_sparse=True)
    _require(np.shape(model.intercept_) in ((), (n_planes,)) and np.isfinite(model.intercept_).all(), "intercept_")


def _check_prepared(model: PreparedModel) -> None:
    _check_estimator(model.estimator)
    schema, encoder, target = model.schema, model.encoder, model.target
    if isinstance(schema, SparseSchema) and isinstance(encoder, SparseEncoder):
        width = len(_indices(schema, "indices", np.inf, ascending=True))
        _floats(encoder, "centre", width)
        _floats(encoder, "factor", width)
    elif isinstance(schema, Schema) and isinstance(encoder, Encoder):
        _check_columns(schema, encoder)
    else:
        _require(False, "the preparation")
    _require(encoder.width == model.estimator.n_features_in_, "the number of features")
    _require(isinstance(target, Target) and target.task in METRICS and _is_vocabulary(target.classes), "the target")
    _require(list(getattr(model.estimator, "classes_", ())) == list(range(len(target.classes))), "the list of classes")
    _require(np.isfinite([model.target_centre, model.target_spread]).all(), "the target's scale")
    _require(isinstance(model.training, dict), "the training record")


def _check_columns(schema: Schema, encoder: Encoder) -> None:
    for column in schema.columns:
        _require(isinstance(column, Column) and isinstance(column.name, str), "a column")
        _require(_is_vocabulary(column.categories) == (column.kind == "category"), f"the column {column.name!r}")
    sizes = _indices(encoder, "sizes", np.inf)
    _require(np.array_equal(sizes, schema.sizes()) and schema.decimal in (".", ","), "the list of columns")
    n_numbers = int(np.sum(sizes == 0))
    for name in "fill", "centre", "spread":
        _floats(encoder, name, n_numbers)
    _indices(encoder, "flagged", n_numbers, ascending=True)
    _indices(encoder, "slots", np.sum(sizes[sizes > 0] + 1), ascending=True)


def _is_vocabulary(value: object) -> bool:
    return isinstance(value, Vocabulary) and all(isinstance(word, str) for word in value.values)
