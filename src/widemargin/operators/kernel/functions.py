"""The kernel functions.

Each is K(x, z) = finish(Σₖ term(xₖ, zₖ) + offset(x) + offset(z)) on features multiplied by `scale`, with a term
that is zero when either value is, so that only non-zeros cost time. `term` and `finish` are compiled for vectors. A
kernel that needs the sum and the offsets apart has a `value_of` in place of `finish`.

To add a kernel, write one class here under `@_named`, with `term`, `finish` and `function`. It then runs on dense and
sparse rows, on the CPU and on a cluster. A GPU refuses it until `operators.gpu.programs` has branches for it. The
`train` command's `--kernel` and the estimators' docstring list the names for users.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numba.extending import overload

from widemargin.runtime.arrays import Vector
from widemargin.runtime.simd import exp2, where_greater

Formula = TypeVar("Formula")
_LOG2_E = math.log2(math.e)


@dataclass(frozen=True)
class KernelFunction:
    """A compiled formula, and what the operators must know to prepare rows for it."""

    formula: Any
    scale: float = 1.0
    power: int = 2
    """A row's length is Σ|x|^power over its scaled features."""
    growth: Callable[[Vector], Vector] | None = None
    """For kernels of products, the size of K(x, x)'s rounding error in units of the last place, from the length.
    None for kernels of distances, where a row's offset is −length / power."""
    diagonal: Callable[[Vector], Vector] = np.ones_like
    """K(x, x), from the length."""
    multiplies: bool = False
    """Whether the term is x·z."""
    shift_invariant: bool = False
    positive_definite: bool = True
    needs_non_negative: bool = False
    by_differences: Any = None
    """A formula for rows that lie far from the centre."""
    offset_share: float = 0.0
    """For kernels of products, the share of a row's length that is its offset."""

    def offsets(self, lengths: Vector) -> Vector:
        return lengths / -self.power if self.growth is None else lengths * self.offset_share

    def rounding_scales(self, lengths: Vector) -> tuple[Vector, Vector]:
        """As `Kernel.rounding_scales`."""
        if self.growth is None:
            return np.ones(len(lengths)), 1 + lengths * (math.log(2) / self.power)
        scales = np.sqrt(self.growth(lengths)) + 1e-150  # Never zero, so that they can divide.
        return scales, scales


# By a kernel's name, a function of (gamma, coef0, degree).
FUNCTIONS: dict[str, Callable[[float, float, int], KernelFunction]] = {}
WITHOUT_GAMMA = "linear", "tanimoto"


def _named(name: str) -> Callable[[Formula], Formula]:
    def register(formula: Any) -> Any:
        FUNCTIONS[name] = formula.function
        return formula

    return register


@_named("linear")
class Linear(NamedTuple):
    gamma: float

    def term(self, x: Any, z: Any) -> Any:
        return x * z

    def finish(self, total: Any) -> Any:
        return total

    @classmethod
    def function(cls, gamma: float, coef0: float, degree: int) -> KernelFunction:
        return KernelFunction(cls(1.0), growth=lambda length: length, diagonal=lambda length: length, multiplies=True)


@_named("poly")
class Polynomial(NamedTuple):
    coef0: float
    degree: int

    def term(self, x: Any, z: Any) -> Any:
        return x * z

    def finish(self, total: Any) -> Any:
        base = total + self.coef0
        power, exponent = base * 0 + 1, self.degree
        while exponent > 1:
            power = power * base if exponent & 1 else power
            base, exponent = base * base, exponent >> 1
        return power * base if exponent else power

    @classmethod
    def function(cls, gamma: float, coef0: float, degree: int) -> KernelFunction:
        return KernelFunction(
            cls(coef0, degree),
            math.sqrt(gamma),
            growth=lambda length: max(degree, 1) * (length + abs(coef0)) ** degree,
            diagonal=lambda length: (length + coef0) ** degree,
            multiplies=True,
            positive_definite=coef0 >= 0 or degree == 0,
        )


@_named("rbf")
class Gaussian(NamedTuple):
    gamma: float

    def term(self, x: Any, z: Any) -> Any:
        return x * z

    def finish(self, total: Any) -> Any:
        return exp2(total)

    @classmethod
    def function(cls, gamma: float, coef0: float, degree: int) -> KernelFunction:
        return KernelFunction(
            cls(gamma),
            math.sqrt(2 * gamma * _LOG2_E),
            multiplies=True,
            shift_invariant=True,
            by_differences=GaussianByDifferences(gamma),
        )


class GaussianByDifferences(NamedTuple):
    """For rows far from the centre, whose products would cancel. Zeros count, and there are no offsets."""

    gamma: float

    def term(self, x: Any, z: Any) -> Any:
        return (x - z) * (x - z)

    def finish(self, total: Any) -> Any:
        return exp2(total * (-self.gamma * _LOG2_E))


@_named("sigmoid")
class Sigmoid(NamedTuple):
    coef0: float

    def term(self, x: Any, z: Any) -> Any:
        return x * z

    def finish(self, total: Any) -> Any:
        argument = total + self.coef0
        decay = exp2(abs(argument) * (-2 * _LOG2_E))
        return where_greater(argument, 0, 1 - decay, decay - 1) / (1 + decay)

    @classmethod
    def function(cls, gamma: float, coef0: float, degree: int) -> KernelFunction:
        return KernelFunction(
            cls(coef0),
            math.sqrt(gamma),
            growth=lambda length: length + (1 + abs(coef0)),
            diagonal=lambda length: np.tanh(length + coef0),
            multiplies=True,
            positive_definite=False,
        )


@_named("laplacian")
class Laplacian(NamedTuple):
    gamma: float

    def term(self, x: Any, z: Any) -> Any:
        return abs(x) + abs(z) - abs(x - z)

    def finish(self, total: Any) -> Any:
        return exp2(total)

    @classmethod
    def function(cls, gamma: float, coef0: float, degree: int) -> KernelFunction:
        return KernelFunction(cls(gamma), gamma * _LOG2_E, power=1, shift_invariant=True)


@_named("chi2")
class ChiSquared(NamedTuple):
    gamma: float

    def term(self, x: Any, z: Any) -> Any:
        return x * (4 * z) / ((x + z) + 1e-37)  # Nothing is negative, but both can be zero.

    def finish(self, total: Any) -> Any:
        return exp2(total)

    @classmethod
    def function(cls, gamma: float, coef0: float, degree: int) -> KernelFunction:
        return KernelFunction(cls(gamma), gamma * _LOG2_E, power=1, needs_non_negative=True)


@_named("tanimoto")
class Tanimoto(NamedTuple):
    """x·z / (x·x + z·z − x·z), and 1 for two rows of zeros."""

    gamma: float

    def term(self, x: Any, z: Any) -> Any:
        return x * z

    def value_of(self, total: Any, offsets: Any) -> Any:
        return where_greater(offsets, 0, total / (offsets - total), 1)

    @classmethod
    def function(cls, gamma: float, coef0: float, degree: int) -> KernelFunction:
        def growth(length: Vector) -> Vector:
            """A ratio's error does not grow with the length, until that is out of float32's range."""
            is_in_range = (length == 0) | ((length > 1e-20) & (length < 1e20))
            return np.where(is_in_range, 4.0, np.where(length < 1e300, 2e10, np.inf))

        return KernelFunction(cls(0.0), growth=growth, multiplies=True, offset_share=1.0)


def compiled_method(name: str, default: Callable[..., Any] | None = None) -> Any:
    """Compiled code cannot call a named tuple's methods. This gives a function of (formula, ...) that it can call."""

    def stub(*arguments: Any) -> Any:
        raise NotImplementedError("only for compiled code")

    options = {"forceinline": True, "error_model": "numpy"}
    overload(stub, jit_options=options, strict=False)(lambda self, *rest: vars(self.instance_class).get(name, default))
    return stub


def _finish_sum(self: Any, total: Any, offsets: Any) -> Any:
    return _finish(self, total + offsets)


term, _finish, value_of = compiled_method("term"), compiled_method("finish"), compiled_method("value_of", _finish_sum)
