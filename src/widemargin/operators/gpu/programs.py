"""The Triton programs behind every kernel value on a GPU. `operators.kernel.functions` states the formulas.

A *tile* is the kernel between a few rows and a few columns. Its sum over the features is taken in one of three ways:

- "halves": float32 products on half-precision tensor cores. Each row is scaled by a power of two, its `unit`, into
  half precision's range, and each value is split into a high and a low half. Three products then give 22 bits
  (Ootomo and Yokota, 2022).
- "product": float64 products.
- "terms": one feature at a time, for the kernels that are no matrix product.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

# The classes in `operators.kernel.functions` that `_term` and `_finish` have branches for.
PRODUCT_FORMULAS = "Linear", "Polynomial", "Sigmoid", "Gaussian", "Tanimoto"
OTHER_FORMULAS = "Laplacian", "ChiSquared", "GaussianByDifferences"


class DenseRows(NamedTuple):
    dense: Any
    """Shape (rows, width), or (rows, 2, width) for halves."""
    scalars: Any
    """Each row's offset and unit, in the precision of the kernel values."""


class SparseRows(NamedTuple):
    """The rows' rare features in CSR form, and the columns' in a dense table that has a line for each one in use."""

    starts: Any
    features: Any
    entries: Any
    lines: Any
    """By feature. −1 where no column has it."""
    table: Any
    stride: Any


@triton.jit
def _term(x: tl.tensor, z: tl.tensor, FORMULA: tl.constexpr) -> tl.tensor:
    if FORMULA == "Laplacian":
        term = tl.abs(x) + tl.abs(z) - tl.abs(x - z)
    elif FORMULA == "ChiSquared":
        term = x * (4 * z) / tl.where(z == 0, 1, x + z)
    elif FORMULA == "GaussianByDifferences":
        term = (x - z) * (x - z)
    elif FORMULA == "Tanimoto":
        term = x * z
    else:
        tl.static_assert(
            FORMULA == "Linear" or FORMULA == "Polynomial" or FORMULA == "Sigmoid" or FORMULA == "Gaussian"
        )
        term = x * z
    return term


@triton.jit
def _finish(
    sums: tl.tensor, offsets: tl.tensor, constants: tl.tensor, degree: tl.tensor, FORMULA: tl.constexpr
) -> tl.tensor:
    """`constants` holds coef0 and a factor for the exponent, because Triton passes floats as float32."""
    total = sums + offsets
    if FORMULA == "Linear":
        value = total
    elif FORMULA == "Tanimoto":
        value = tl.where(offsets == 0, 1, sums / tl.where(offsets == 0, 1, offsets - sums))
    elif FORMULA == "Polynomial":
        base = total + tl.load(constants)
        value = tl.full(total.shape, 1, total.dtype)
        exponent = degree
        while exponent > 1:  # By repeated squaring.
            value = tl.where(exponent % 2 == 1, value * base, value)
            base = base * base
            exponent = exponent // 2
        value = tl.where(exponent == 1, value * base, value)
    elif FORMULA == "Sigmoid":
        argument = total + tl.load(constants)
        decay = tl.exp2(tl.abs(argument) * tl.load(constants + 1))
        value = tl.where(argument > 0, 1 - decay, decay - 1) / (1 + decay)
    elif FORMULA == "GaussianByDifferences":
        value = tl.exp2(total * tl.load(constants + 1))
    else:
        tl.static_assert(FORMULA == "Gaussian" or FORMULA == "Laplacian" or FORMULA == "ChiSquared")
        value = tl.exp2(tl.minimum(total, 0, propagate_nan=tl.PropagateNan.ALL))
    return value


@triton.jit
def _halves(values: tl.tensor, rows: tl.tensor, start: tl.tensor, width: tl.tensor, DEPTH: tl.constexpr) -> tl.tuple:
    high = values + rows[:, None] * (2 * width) + (start + tl.arange(0, DEPTH))[None, :]
    return tl.load(high), tl.load(high + width)


@triton.jit
def _three_products(x: tl.tuple, z: tl.tuple) -> tl.tensor:
    # Tensor cores round their sums towards zero, so the small products go first.
    return tl.dot(x[0], z[0].T, tl.dot(x[0], z[1].T, tl.dot(x[1], z[0].T)))


@triton.jit
def _dense_sums(
    left: tl.tuple,
    rows: tl.tensor,
    held: tl.tuple,
    right: tl.tuple,
    columns: tl.tensor,
    width: tl.tensor,
    FORMULA: tl.constexpr,
    METHOD: tl.constexpr,
    DEPTH: tl.constexpr,
) -> tl.tensor:
    """`held` is the rows' halves if one step loads all their features, or else None."""
    if held is not None:
        total = _three_products(held, _halves(right.dense, columns, 0, width, DEPTH))
    else:
        total = tl.zeros((rows.shape[0], columns.shape[0]), left.scalars.dtype.element_ty)
        for start in range(0, width, DEPTH):
            if METHOD == "halves":
                # Added outside the tensor cores, whose rounding would build up into a bias over a long row.
                x = _halves(left.dense, rows, start, width, DEPTH)
                total += _three_products(x, _halves(right.dense, columns, start, width, DEPTH))
            elif METHOD == "product":
                features = start + tl.arange(0, DEPTH)
                x = tl.load(left.dense + rows[:, None] * width + features[None, :])
                z = tl.load(right.dense + columns[:, None] * width + features[None, :])
                total = tl.dot(x, z.T, total, out_dtype=tl.float64)
            else:
                for step in tl.static_range(DEPTH):
                    x = tl.load(left.dense + rows[:, None] * width + (start + step))
                    total += _term(x, tl.load(right.dense + columns[None, :] * width + (start + step)), FORMULA)
    if METHOD == "halves":
        total = total * tl.load(left.scalars + 2 * rows + 1)[:, None]
        total = total * tl.load(right.scalars + 2 * columns + 1)[None, :]
    return total


@triton.jit
def _sparse_sums(sparse_parts: tl.tuple, rows: tl.tensor, places: tl.tensor, FORMULA: tl.constexpr) -> tl.tensor:
    """`places` are the columns' places in the table."""
    first, last = tl.load(sparse_parts.starts + rows)[:, None], tl.load(sparse_parts.starts + rows + 1)[:, None]
    total = tl.zeros((rows.shape[0], places.shape[0]), sparse_parts.table.dtype.element_ty)
    for step in range(tl.max(last - first)):
        listed = first + step < last
        line = tl.load(sparse_parts.lines + tl.load(sparse_parts.features + first + step, listed, 0), listed, -1)
        z = tl.load(sparse_parts.table + line * sparse_parts.stride + places[None, :], line >= 0, 0)
        total += _term(tl.load(sparse_parts.entries + first + step, listed, 0), z, FORMULA)
    return total


@triton.jit
def _tile(
    left: tl.tuple,
    rows: tl.tensor,
    held: tl.tuple,
    right: tl.tuple,
    columns: tl.tensor,
    places: tl.tensor,
    sparse_parts: tl.tuple,
    constants: tl.tensor,
    degree: tl.tensor,
    width: tl.tensor,
    FORMULA: tl.constexpr,
    METHOD: tl.constexpr,
    DEPTH: tl.constexpr,
) -> tl.tensor:
    total = _dense_sums(left, rows, held, right, columns, width, FORMULA, METHOD, DEPTH)
    if sparse_parts is not None:
        total += _sparse_sums(sparse_parts, rows, places, FORMULA)
    offsets = tl.load(left.scalars + 2 * rows)[:, None] + tl.load(right.scalars + 2 * columns)[None, :]
    return _finish(total, offsets, constants, degree, FORMULA)


@triton.jit(do_not_specialize=["count", "segments", "listed", "degree"])
def weighted_sums(
    sums: tl.tensor,
    left: tl.tuple,
    chosen: tl.tensor,
    count: tl.tensor,
    right: tl.tuple,
    plan: tl.tensor,
    segments: tl.tensor,
    listed: tl.tensor,
    sparse_parts: tl.tuple,
    constants: tl.tensor,
    degree: tl.tensor,
    width: tl.tensor,
    FORMULA: tl.constexpr,
    METHOD: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
    ONE_STEP: tl.constexpr,
) -> None:
    """sums[s, r] = Σ weight·K(chosen[r], column) over segment s of a list of columns. No kernel value is stored.

    `plan` holds the `listed` weights, then as int32 the columns and the segments' starts. Programs that run together
    share their rows, which keeps those in the cache.
    """
    segment = tl.program_id(0) % segments
    positions = tl.program_id(0) // segments * ROWS + tl.arange(0, ROWS)
    rows = tl.load(chosen + tl.minimum(positions, count - 1)).to(tl.int64)
    indices = (plan + listed).to(tl.pointer_type(tl.int32))
    first, last = tl.load(indices + listed + segment), tl.load(indices + listed + segment + 1)
    held = _halves(left.dense, rows, 0, width, DEPTH) if ONE_STEP else None
    total = tl.zeros((ROWS,), tl.float64)
    for start in range(first, last, COLUMNS):
        wanted = start + tl.arange(0, COLUMNS)
        places = tl.minimum(wanted, last - 1)
        columns = tl.load(indices + places).to(tl.int64)
        tile = _tile(
            left, rows, held, right, columns, places, sparse_parts, constants, degree, width, FORMULA, METHOD, DEPTH
        )
        total += tl.sum(tile * tl.load(plan + wanted, wanted < last, 0)[None, :], 1).to(tl.float64)
    tl.store(sums + segment.to(tl.int64) * count + positions, total, positions < count)


@triton.jit(do_not_specialize=["count", "first", "last", "degree"])
def gram(
    matrix: tl.tensor,
    stride: tl.tensor,
    data: tl.tuple,
    chosen: tl.tensor,
    count: tl.tensor,
    first: tl.tensor,
    last: tl.tensor,
    sparse_parts: tl.tuple,
    constants: tl.tensor,
    degree: tl.tensor,
    width: tl.tensor,
    FORMULA: tl.constexpr,
    METHOD: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """Columns `first` to `last` of the lower triangle of K(chosen, chosen), their mirror image and their padding."""
    down = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    across = first + tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    if tl.max(down) >= tl.min(across):
        places = tl.minimum(across, last - 1)
        rows = tl.load(chosen + tl.minimum(down, count - 1)).to(tl.int64)
        columns = tl.load(chosen + places).to(tl.int64)
        tile = _tile(
            data,
            rows,
            None,
            data,
            columns,
            places - first,
            sparse_parts,
            constants,
            degree,
            width,
            FORMULA,
            METHOD,
            DEPTH,
        )
        i, j = down[:, None].to(tl.int64), across[None, :].to(tl.int64)
        tl.store(matrix + i * stride + j, tile, (j <= i) & (j < last) & (i < count))
        tl.store(matrix + j * stride + i, tl.where(i < count, tile, 0), (j < i) & (j < last) & (i < stride))
