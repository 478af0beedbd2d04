"""SciPy's BLAS and LAPACK for compiled code. Numba's own wrappers copy, raise, and take seconds to compile."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from widemargin.runtime.arrays import Array
from widemargin.runtime.jit import inlined

# Fortran sees our lower triangles as upper ones.
_UPPER, _LOWER, _AS_GIVEN, _TRANSPOSED = (np.uint8(ord(letter)) for letter in "ULNT")


def _routine(library: str, name: str) -> Callable[[tuple[Any, ...]], int]:
    """A function of a tuple, whose items it passes by reference. It returns the last integer, as the call left it."""
    symbol = f"widemargin_{name}"  # Cached code finds a routine by name, as its address differs between processes.
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    def call(_: Any, given: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            addresses = []
            for kind, value in zip(given, cgutils.unpack_tuple(builder, arguments[0]), strict=True):
                if isinstance(kind, types.Array):
                    address = context.make_array(kind)(context, builder, value).data
                elif isinstance(kind, types.Integer) and kind.signed:
                    address = last = cgutils.alloca_once_value(builder, context.cast(builder, value, kind, types.intc))
                else:
                    address = cgutils.alloca_once_value(builder, value)
                addresses.append(builder.bitcast(address, cgutils.voidptr_t))
            shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(addresses))
            builder.call(cgutils.get_or_insert_function(builder.module, shape, symbol), addresses)
            return builder.load(last)

        return types.intc(given), emit

    return intrinsic(call)  # type: ignore[no-any-return]


_dsyrk, _dpotrf = _routine("blas", "dsyrk"), _routine("lapack", "dpotrf")


@inlined
def add_products(block: Array, count: int, factor: float, out: Array) -> None:
    """Add factor·BᵀB to the lower triangle of `out`, for the first `count` rows B of `block`. Both are in C order."""
    _dsyrk((_UPPER, _AS_GIVEN, len(out), count, factor, block, len(out), 1.0, out, len(out)))


@inlined
def add_row_products(block: Array, out: Array) -> None:
    """Add BBᵀ to the lower triangle of `out`. Both are in C order."""
    _dsyrk((_UPPER, _TRANSPOSED, len(out), block.shape[1], 1.0, block, block.shape[1], 1.0, out, len(out)))


@inlined
def factorise(matrix: Array, order: int) -> bool:
    """Replace the upper triangle of that order by its Cholesky factor. Returns whether it has one."""
    return _dpotrf((_LOWER, order, matrix, matrix.shape[1], 0)) == 0
