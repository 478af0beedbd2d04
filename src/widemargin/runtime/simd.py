"""Vectors of floats for compiled code, which stay in registers from one loop step to the next.

LLVM's own vectoriser cannot keep sums in registers across an indirect loop, and it widens float32 beside a literal.
Here `load` gives a vector, arithmetic works on it as on a number, and any number beside it takes its precision.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_jitable, register_model, type_callable

from widemargin.runtime.arrays import Array

# x86's vector extensions, each of which LLVM turns off along with any that is listed before it.
_EXTENSIONS = (
    *("sse", "sse2", "sse3", "ssse3", "sse4.1", "sse4.2"),
    *("avx", "avx2", "fma", "f16c", "evex512", "avx512f", "avx512bw"),
)


def vector_support(features: str) -> tuple[int, bool]:
    """From a list of LLVM's features, a register's bytes and whether `add_pair_products` can be compiled.

    Asking for an instruction that the target lacks aborts the process, so a list that contradicts itself counts as no.
    """
    listed = features.replace(" ", "").split(",")

    def has(extension: str) -> bool:
        needed = _EXTENSIONS[: _EXTENSIONS.index(extension) + 1]
        return f"+{extension}" in listed and not any(f"-{name}" in listed for name in needed)

    if has("avx512f"):
        return 64, has("avx512bw")
    return 32 if has("avx") or has("avx2") else 16, has("avx2")


# Numba's target can have fewer features than the host, by its own choice or the user's.
REGISTER_BYTES, HAS_PAIR_PRODUCTS = vector_support(cpu_target.target_context.codegen().magic_tuple()[2])
FLOAT32_LEAST_EXPONENT = -36  # `exp2` gives 0 from here down: far below rounding error, and clear of slow subnormals.
_FUSE = ("contract",)
_I32 = ir.IntType(32)
_TWO_DOUBLES = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 2)


def _operation(definition: Callable[..., Any]) -> Callable[..., Any]:
    return intrinsic(prefer_literal=True)(definition)  # type: ignore[no-any-return]


@register_jitable  # type: ignore[untyped-decorator]
def aligned(size: int, dtype: Any) -> Array:
    """An uninitialised array that starts on a cache line: a vector that straddles two takes twice as long to load."""
    spare = np.empty(size + 64, dtype)
    skip = (64 - np.int64(spare.ctypes.data) % 64) % 64 // spare.itemsize
    return spare[skip : skip + size]


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype} x {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), lanes.count))


def _lanes_of(array: Any, registers: Any) -> Lanes:
    return Lanes(array.dtype, registers.literal_value * REGISTER_BYTES * 8 // array.dtype.bitwidth)


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    if isinstance(kind, Lanes):
        return value
    empty = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, lanes.dtype), _I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_I32, lanes.count), None))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, vector: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    offset = context.cast(builder, arguments[1], signature.args[1], types.intp)
    for lane in (0, vector.count - 1) if config.BOUNDSCHECK else ():
        cgutils.do_boundscheck(context, builder, builder.add(offset, offset.type(lane)), array.nitems)
    return builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer())


def _call(builder: Any, name: str, result: Any, vector: Any, flags: tuple[str, ...] = ()) -> Any:
    suffix = f"v{vector.type.count}{vector.type.element.intrinsic_name}"
    signature = ir.FunctionType(result, [vector.type])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, [vector], fastmath=flags)


@_operation
def load(_: Any, array: Any, offset: Any, registers: Any) -> Any:
    """A constant number of registers' worth of a contiguous array, from a flat offset."""
    lanes = _lanes_of(array, registers)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, context.get_value_type(lanes)), align=4)

    return lanes(array, offset, registers), emit


@_operation
def filled(_: Any, array: Any, value: Any, registers: Any) -> Any:
    """A vector like `load`'s, with one value in every lane."""
    lanes = _lanes_of(array, registers)
    return lanes(array, value, registers), lambda context, builder, _, given: _spread(
        context, builder, given[1], value, lanes
    )


@_operation
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, arguments[2].type), align=4)

    return (types.void(array, offset, lanes), emit) if array.dtype == lanes.dtype else None


@_operation
def add_into(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Add a vector of either precision to part of a float64 array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        wide = ir.VectorType(ir.DoubleType(), lanes.count)
        value = arguments[2] if lanes.dtype == types.float64 else builder.fpext(arguments[2], wide)
        address = _address(context, builder, signature, arguments, wide)
        builder.store(builder.fadd(builder.load(address, align=8), value), address, align=8)

    return (types.void(array, offset, lanes), emit) if array.dtype == types.float64 else None


@_operation
def where_greater(_: Any, left: Any, right: Any, chosen: Any, otherwise: Any) -> Any:
    """In each lane, `chosen` if left > right. All but `left` may be numbers."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b, yes, no = (_spread(context, builder, *pair, left) for pair in zip(arguments, signature.args, strict=True))
        return builder.select(builder.fcmp_ordered(">", a, b), yes, no)

    return left(left, right, chosen, otherwise), emit


@_operation
def largest(_: Any, lanes: Any) -> Any:
    """The largest lane. It must not be given NaN."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, "vector.reduce.fmax", arguments[0].type.element, arguments[0], ("nnan",))

    return lanes.dtype(lanes), emit


@_operation
def multiply_add(_: Any, left: Any, right: Any, total: Any) -> Any:
    """total + left·right for numbers, rounded as it is for vectors. The compiler may not reorder a sum of these."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = arguments[0].type
        function = builder.module.declare_intrinsic("llvm.fmuladd", [kind], ir.FunctionType(kind, [kind] * 3))
        return builder.call(function, arguments, fastmath=_FUSE)

    return left(left, left, left), emit


@_operation
def lane_count(_: Any, array: Any, registers: Any) -> Any:
    """The length of `load`'s vector, as a constant that the compiler can fold into addresses."""
    count = _lanes_of(array, registers).count
    return types.intp(array, registers), lambda context, *rest: context.get_constant(types.intp, count)


@_operation
def load_eight(_: Any, array: Any, offset: Any) -> Any:
    """Eight values of a contiguous array of any real type, from a flat offset, as float64."""
    lanes, given = Lanes(types.float64, 8), array.dtype

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(context.get_value_type(given), lanes.count)
        values = builder.load(_address(context, builder, signature, arguments, vector), align=1)
        widen = builder.fpext if given in types.real_domain else builder.sitofp if given.signed else builder.uitofp
        return values if given == lanes.dtype else widen(values, context.get_value_type(lanes))

    return lanes(array, offset), emit


@_operation
def unequal_bits(_: Any, left: Any, right: Any) -> Any:
    """A bit for each lane in which `left` differs from `right`, which may be a number. NaN always differs."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        unequal = builder.fcmp_unordered("!=", arguments[0], _spread(context, builder, arguments[1], right, left))
        return builder.zext(builder.bitcast(unequal, ir.IntType(left.count)), ir.IntType(64))

    return types.uint64(left, right), emit


@_operation
def bit_count(_: Any, word: Any) -> Any:
    return types.uint64(types.uint64), lambda context, builder, _, given: builder.ctpop(given[0])


@_operation
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for the cache line at a flat offset, which need not be within the array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        for_reading, keep_near, is_data = _I32(0), _I32(3), _I32(1)
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [address, for_reading, keep_near, is_data])

    return types.void(array, offset), emit


@_operation
def keep_rolled(_: Any) -> Any:
    """Stop LLVM from unrolling the enclosing loop, which would give a short loop two hard-to-predict exits."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True).attributes.add("convergent")

    return types.void(), emit


def _lanes_from(builder: Any, first: Any, second: Any, start: int, count: int) -> Any:
    return builder.shuffle_vector(
        first, second, ir.Constant(ir.VectorType(_I32, count), list(range(start, start + count)))
    )


@_operation
def add_pair_products(_: Any, total: Any, pairs: Any, pair: Any) -> Any:
    """Each int32 holds two int16. Add both products with `pair` to each lane of `total`, whose bits are an int32."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        count, name = REGISTER_BYTES // 4, "avx512.pmaddw.d.512" if REGISTER_BYTES == 64 else "avx2.pmadd.wd"
        words, halves = ir.VectorType(_I32, count), ir.VectorType(ir.IntType(16), 2 * count)
        multiply = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(words, [halves] * 2), f"llvm.x86.{name}"
        )
        both = arguments[1], _spread(context, builder, arguments[2], pair, pairs)
        # The instruction takes one register, so the vectors are cut into registers and the results joined again.
        parts = [
            builder.call(
                multiply, [builder.bitcast(_lanes_from(builder, side, side, start, count), halves) for side in both]
            )
            for start in range(0, pairs.count, count)
        ]
        while len(parts) > 1:
            parts = [
                _lanes_from(builder, a, b, 0, 2 * a.type.count) for a, b in zip(parts[::2], parts[1::2], strict=True)
            ]
        added = builder.add(builder.bitcast(arguments[0], parts[0].type), parts[0])
        return builder.bitcast(added, arguments[0].type)

    return total(total, pairs, pair), emit


@_operation
def from_integer_bits(_: Any, total: Any) -> Any:
    """The values of `add_pair_products`' sums, as float32."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sitofp(builder.bitcast(arguments[0], ir.VectorType(_I32, total.count)), arguments[0].type)

    return total(total), emit


@_operation
def transpose_square(_: Any, matrix: Any, source: Any, target: Any) -> Any:
    """Copy the transpose of a square that is one register wide, between two flat offsets of a contiguous matrix."""
    count = REGISTER_BYTES * 8 // matrix.dtype.bitwidth

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector, half = ir.VectorType(context.get_data_type(matrix.dtype), count), count // 2
        stride = builder.extract_value(context.make_array(matrix)(context, builder, arguments[0]).shape, 1)

        def address(start: Any, row: int) -> Any:
            offset = builder.add(start, builder.mul(stride, stride.type(row)))
            return _address(context, builder, signature, (arguments[0], offset), vector)

        def interleaved(first: Any, second: Any, start: int) -> Any:
            order = [start + lane // 2 + lane % 2 * count for lane in range(count)]
            return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_I32, count), order))

        rows = [builder.load(address(arguments[1], row), align=4) for row in range(count)]
        for _ in range(half.bit_length()):  # So many perfect shuffles are a transposition.
            rows = [interleaved(rows[row], rows[row + half], start) for row in range(half) for start in (0, half)]
        for row, values in enumerate(rows):
            builder.store(values, address(arguments[2], row), align=4)

    return types.void(matrix, types.intp, types.intp), emit


@_operation
def no_bytes(_: Any, like: Any) -> Any:
    """A vector of zeros with a byte for each lane of `like`."""
    lanes = Lanes(types.uint8, like.count)
    return lanes(like), lambda context, *rest: ir.Constant(context.get_value_type(lanes), None)


@_operation
def add_bytes(_: Any, array: Any, offset: Any, total: Any) -> Any:
    """Add part of an array of bytes to a vector of them. Sums past 255 wrap around."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, arguments[2].type)
        return builder.add(arguments[2], builder.load(address, align=1))

    return total(array, offset, total), emit


@_operation
def from_bytes(_: Any, total: Any, like: Any) -> Any:
    return like(total, like), lambda context, builder, _, given: builder.uitofp(given[0], given[1].type)


@_operation
def larger(_: Any, left: Any, right: Any) -> Any:
    """`max` of two float64 numbers in a form that LLVM can vectorise as a reduction. It must not be given NaN."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function = builder.module.declare_intrinsic("llvm.maxnum", [ir.DoubleType()], _TWO_DOUBLES)
        return builder.call(function, arguments, fastmath=("nnan", "nsz"))

    return types.float64(types.float64, types.float64), emit


def _exp2_series(degree: int) -> list[float]:
    """A polynomial for 2**x on [-½, ½] that is exactly 1 at 0: Taylor's, plus a fit of the terms that it leaves out."""
    taylor = np.array([math.log(2) ** k / math.factorial(k) for k in range(20)])
    x = np.cos(np.linspace(0, math.pi, 64))[:, None] / 2
    terms = x ** np.arange(20) / 2**x
    rest = terms[:, degree + 1 :] @ taylor[degree + 1 :]
    return [1.0, *(taylor[1 : degree + 1] + np.linalg.lstsq(terms[:, 1 : degree + 1], rest)[0])]


@_operation
def exp2(_: Any, lanes: Any) -> Any:
    """2**x for x ≤ 0, good to two units in the last place, and 0 below a floor. libm's is scalar."""
    width = lanes.dtype.bitwidth
    mantissa, bias, least, degree = (23, 127, FLOAT32_LEAST_EXPONENT, 5) if width == 32 else (52, 1023, -1023, 10)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats, integers = arguments[0].type, ir.VectorType(ir.IntType(width), lanes.count)

        def constant(value: float) -> Any:
            return ir.Constant(floats, [float(value)] * lanes.count)

        x = builder.select(builder.fcmp_ordered(">", arguments[0], constant(least)), arguments[0], constant(least))
        if width == 64:  # Only float64 meets rows so far out that rounding can leave x well above 0.
            x = builder.select(builder.fcmp_ordered("<", x, constant(0)), x, constant(0))
        # Adding this rounds x to an integer and leaves the biased exponent in the low bits. An instruction with
        # a flag of its own does not inherit the function's `reassoc`, which would cancel the rounding.
        rounder = constant(2**mantissa - least)
        shifted = builder.fadd(x, rounder, flags=_FUSE)
        rest = builder.fsub(x, builder.fsub(shifted, rounder, flags=_FUSE), flags=_FUSE)
        # The power's bits reach zero at the floor, so it is too small by a factor that the polynomial makes up.
        *lower, top = (coefficient * 2.0 ** (bias + least) for coefficient in _exp2_series(degree))
        total = constant(top)
        for coefficient in reversed(lower):
            total = builder.fadd(builder.fmul(total, rest, flags=_FUSE), constant(coefficient), flags=_FUSE)
        power = builder.shl(builder.bitcast(shifted, integers), ir.Constant(integers, [mantissa] * lanes.count))
        return builder.fmul(total, builder.bitcast(power, floats), flags=_FUSE)

    return lanes(lanes), emit


def _define_binary(function: Any, emit: Callable[[Any, Any, Any], Any]) -> None:
    @type_callable(function)  # type: ignore[untyped-decorator]
    def _(context: Any) -> Any:
        return lambda left, right: next((side for side in (left, right) if isinstance(side, Lanes)), None)

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *pair, signature.return_type) for pair in pairs))

    for kinds in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(function, *kinds)(lower)


_define_binary(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSE))
_define_binary(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSE))
_define_binary(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSE))
_define_binary(operator.truediv, lambda builder, a, b: builder.fdiv(a, b, flags=_FUSE))
_define_binary(max, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
type_callable(abs)(lambda context: lambda lanes: lanes if isinstance(lanes, Lanes) else None)
lower_builtin(abs, Lanes)(lambda context, builder, _, given: _call(builder, "fabs", given[0].type, given[0]))
