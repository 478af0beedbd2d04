"""Objects to JSON and a list of arrays, and back. Reading builds only our own listed classes, and runs no code."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from widemargin.estimators.base.fitted_attributes import fitted_kernel
from widemargin.runtime.arrays import Array
from widemargin.runtime.state import SAVED_CLASSES, is_listed, parameters_of, restore, saved_class, state_of

# These steer a fit, and no prediction depends on them. They are stored only if they are plain values.
_STEERING = ("cv", "scoring", "random_state")
# These are stored as 0, so that the same fit gives the same file. The last four are keys of `cv_results_`.
_TIMINGS = ("seconds", "refit_time_", "mean_fit_time", "std_fit_time", "mean_score_time", "std_score_time")


def encode(value: Any, arrays: list[Array]) -> Any:
    """JSON for a value. Anything but a plain scalar or a list is an object whose first key says what it is."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, float):
        return {"float": repr(value)}
    if isinstance(value, list | tuple | range):
        items = [encode(item, arrays) for item in value]
        return {"tuple": items} if isinstance(value, tuple) else items
    if isinstance(value, Mapping):
        return {"dict": [[encode(key, arrays), encode(item, arrays)] for key, item in value.items()]}
    if isinstance(value, np.ma.MaskedArray):
        return {"masked": encode([value.data, np.ma.getmaskarray(value)], arrays)}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"objects": encode(value.ravel().tolist(), arrays), "shape": value.shape}
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if sparse.issparse(value):
        rows = value.tocsr()
        parts = encode([rows.data, rows.indices, rows.indptr], arrays)
        return {"csr": parts, "shape": encode(rows.shape, arrays), "matrix": isinstance(rows, sparse.spmatrix)}
    if is_listed(value):
        return {"class": type(value).__name__, "state": _encode_state(value, arrays)}
    raise TypeError(f"A model file cannot hold a {type(value).__name__}. Use pickle for this model.")


def _encode_state(model: object, arrays: list[Array]) -> dict[str, Any]:
    state = {name: value for name, value in state_of(model).items() if _may_hold(type(model), name)}
    state = _without_timings(state)
    if "cv_results_" in state:
        state["cv_results_"] = _without_timings(state["cv_results_"])
    if callable(state.get("kernel")) or callable(fitted_kernel(model)):
        raise TypeError(
            "A callable kernel is code, which a model file never holds. Use a named or precomputed kernel, or pickle."
        )
    return {
        name: encode(value, arrays)
        for name, value in state.items()
        if name not in _STEERING or isinstance(value, str | int | np.integer | None)
    }


def _without_timings(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: 0.0 * value if name in _TIMINGS else value for name, value in values.items()}


def _may_hold(kind: type, name: str) -> bool:
    """A parameter or a fitted attribute, and so never the name of a method."""
    is_fitted = name.endswith("_") and not name.startswith("_")
    return is_fitted or name in parameters_of(kind)


def decode(value: Any, arrays: list[Array], version: int) -> Any:
    if not isinstance(value, list | dict):
        return value

    def inner(item: Any) -> Any:
        return decode(item, arrays, version)

    match value:
        case list():
            return [inner(item) for item in value]
        case {"float": str(text)}:
            return float(text)
        case {"tuple": list(items)}:
            return tuple(inner(items))
        case {"dict": list(pairs)}:
            return dict(inner(pairs))
        case {"masked": [data, mask]}:
            return np.ma.MaskedArray(inner(data), inner(mask))
        case {"objects": list(items), "shape": list(shape)}:
            return np.fromiter(inner(items), dtype=object, count=len(items)).reshape(shape)
        case {"array": int(position)}:
            return arrays[position]
        case {"csr": list(parts), "shape": shape, "matrix": bool(is_matrix)}:
            rows = (sparse.csr_matrix if is_matrix else sparse.csr_array)(tuple(inner(parts)), shape=inner(shape))
            rows.check_format(full_check=True)
            return rows
        case {"class": str(name), "state": dict(state)}:
            return _build(name, {key: inner(item) for key, item in state.items()}, version)
    raise ValueError(f"it holds an unknown kind of value, {next(iter(value), '')!r}")


def _build(name: str, state: dict[str, Any], version: int) -> Any:
    if name not in SAVED_CLASSES:
        raise ValueError(f"{name!r} is not one of widemargin's classes")
    kind = saved_class(name)
    if foreign := [key for key in state if not _may_hold(kind, key)]:
        raise ValueError(f"{name} has no attribute {foreign[0]!r}")
    model = object.__new__(kind)
    restore(model, state, version)
    if absent := [key for key in parameters_of(kind) if key not in vars(model)]:
        raise ValueError(f"{name} lacks {absent[0]!r}")
    return model
