"""Check that a loaded model's parts fit together. Compiled code trusts shapes and indices, so this comes first."""

from collections.abc import Callable
from dataclasses import is_dataclass, replace
from functools import cache
from types import SimpleNamespace, UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np
from scipy import sparse

from widemargin.estimators.base.parameters import RULES, check_parameters
from widemargin.runtime.state import ESTIMATORS
from widemargin.solvers.report import NUMBERS, Report, ReportTable
from widemargin.tables.encoders import Encoder, SparseEncoder
from widemargin.tables.model import PreparedModel
from widemargin.tables.schema import Schema, SparseSchema
from widemargin.tables.scores import METRICS
from widemargin.tables.target import Target, task_of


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
    if hasattr(model, "feature_names_in_"):
        names = model.feature_names_in_
        _require(np.shape(names) == (n_features,) and _is_a(list(names), list[str]), "feature_names_in_")
    _require(getattr(model, "report_", None) is None or _is_report(model.report_), "report_")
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
    fitted = model.kernel_params_
    _require(isinstance(fitted, dict) and fitted.keys() == {"kernel", "degree", "coef0"}, "kernel_params_")
    _require(all(model._rules[name].accepts(value) for name, value in fitted.items()), "kernel_params_")
    _require(model._rules["tol"].accepts(model.tol_), "tol_")
    precomputed, n_pairs = fitted["kernel"] == "precomputed", n_classes * (n_classes - 1) // 2
    n_vectors = len(_indices(model, "support_", n_features if precomputed else np.inf))
    if not precomputed:
        _check_vectors(vars(model)["support_vectors_"], n_vectors, n_features)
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


def _check_vectors(vectors: Any, *shape: int) -> None:
    if isinstance(vectors, np.ndarray) and vectors.dtype in (np.uint8, np.int8):
        _require(vectors.shape == shape, "support_vectors_")
    else:
        _floats(SimpleNamespace(support_vectors_=vectors), "support_vectors_", *shape, may_be_sparse=True)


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
    _require(_is_a(target, Target), "the target")
    _require(list(getattr(model.estimator, "classes_", ())) == list(range(len(target.classes))), "the list of classes")
    _require(target.task == task_of(model.estimator), "the task")
    scale = [model.target_centre, model.target_spread, 0.0 if model.guess is None else model.guess]
    _require(_is_a(scale, list[float]) and np.isfinite(scale).all(), "the target's scale")
    _require(isinstance(model.training, dict) and _is_record(model.training), "the training record")


def _check_columns(schema: Schema, encoder: Encoder) -> None:
    _require(_is_a(schema, Schema), "a column")
    for column in schema.columns:
        _require(bool(column.categories) == (column.kind == "category"), f"the column {column.name!r}")
    sizes = _indices(encoder, "sizes", np.inf)
    _require(np.array_equal(sizes, schema.sizes()) and schema.decimal in (".", ","), "the list of columns")
    n_numbers = int(np.sum(sizes == 0))
    for name in "fill", "centre", "spread":
        _floats(encoder, name, n_numbers)
    _indices(encoder, "flagged", n_numbers, ascending=True)
    _indices(encoder, "slots", np.sum(sizes[sizes > 0] + 1), ascending=True)


def _is_report(report: Any) -> bool:
    if type(report) is not Report or not _is_a(replace(report, pairs=()), Report):
        return False
    if not isinstance(pairs := vars(report)["pairs"], ReportTable):
        return isinstance(pairs, tuple) and all(map(_is_report, pairs))
    count, whole = len(pairs.kinds), (pairs.kinds, pairs.iterations)
    if not all(
        isinstance(array, np.ndarray) and array.dtype.kind == "u" and array.shape == (count,) for array in whole
    ):
        return False
    _floats(pairs, "seconds", count)
    has_numbers = isinstance(pairs.numbers, np.ndarray) and pairs.numbers.dtype == np.float64
    has_likes = isinstance(pairs.likes, tuple) and all(map(_is_report, pairs.likes))
    return (
        has_numbers
        and has_likes
        and pairs.numbers.shape == (len(NUMBERS), count)
        and pairs.kinds.max() < len(pairs.likes)
    )


def _is_record(training: dict[str, Any]) -> bool:
    if not _is_a(training.get("rows"), int | None):
        return False
    if (scores := training.get("cv")) is None:
        return True
    kinds = {"rows": int, "score": float, "baseline": float | None}
    more = {"mae": float, "r2": float | None, "recall": dict[str, float], "class_rows": dict[str, int]}
    return (
        scores["metric"] in METRICS.values()
        and all(_is_a(scores[name], kind) for name, kind in (kinds | more).items() if name in kinds or name in scores)
        and scores.get("recall", {}).keys() == scores.get("class_rows", {}).keys()
    )


def _is_a(value: Any, kind: Any) -> bool:
    """`isinstance` for annotations, which looks inside containers and dataclasses."""
    return _test_for(kind)(value)


@cache
def _test_for(kind: Any) -> Callable[[Any], bool]:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Literal:
        return lambda value: isinstance(value, str) and value in parts
    if origin is UnionType:
        return lambda value: any(_is_a(value, part) for part in parts)
    if origin is dict:
        return lambda value: isinstance(value, dict) and all(all(map(_is_a, item, parts)) for item in value.items())
    if origin in (list, tuple):
        return lambda value: isinstance(value, origin) and all(_is_a(item, parts[0]) for item in value)
    if is_dataclass(kind):
        fields = [item for item in get_type_hints(kind).items() if (kind, item[0]) != (Report, "pairs")]
        return lambda value: type(value) is kind and all(_is_a(getattr(value, name), part) for name, part in fields)
    if kind in (int, float):  # NumPy cannot compute with larger integers.
        return lambda value: isinstance(value, (float, np.number)) or (isinstance(value, int) and abs(value) < 2**63)
    return lambda value: isinstance(value, kind)
