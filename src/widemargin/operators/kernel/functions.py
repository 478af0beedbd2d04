"""The kernel functions. To add one, write a class here and list it in `FUNCTIONS`.

Each is K(x, z) = finish(Σₖ term(xₖ, zₖ) + offset(x) + offset(z)) on features multiplied by `scale`, with a term
that is zero when either value is, so that only non-zeros cost time. `term` and `finish` are compiled for vectors.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from widemargin.runtime.arrays import Vector
from widemargin.runtime.simd import add_pair_products, exp2, from_integer_bits, where_greater

_LOG2_E = math.log2(math.e)


class Linear(NamedTuple):
    gamma: float

    def term(self, x: Any, z: Any) -> Any:
        return x * z

    def finish(self, total: Any) -> Any:
        return total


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


class Sigmoid(NamedTuple):
    coef0: float

    def term(self, x: Any, z: Any) -> Any:
        return x * z

    def finish(self, total: Any) -> Any:
        argument = total + self.coef0
        decay = exp2(abs(argument) * (-2 * _LOG2_E))
        return where_greater(argument, 0, 1 - decay, decay - 1) / (1 + decay)


class Gaussian(NamedTuple):
    gamma: float

    def term(self, x: Any, z: Any) -> Any:
        return x * z

    def finish(self, total: Any) -> Any:
        return exp2(total)


class GaussianByDifferences(NamedTuple):
    """For rows far from the centre, whose products would cancel. Zeros count, and there are no offsets."""

    gamma: float

    def term(self, x: Any, z: Any) -> Any:
        return (x - z) * (x - z)

    def finish(self, total: Any) -> Any:
        return exp2(total * (-self.gamma * _LOG2_E))


class Laplacian(NamedTuple):
    gamma: float

    def term(self, x: Any, z: Any) -> Any:
        return abs(x) + abs(z) - abs(x - z)

    def finish(self, total: Any) -> Any:
        return exp2(total)


class ChiSquared(NamedTuple):
    gamma: float

    def term(self, x: Any, z: Any) -> Any:
        return x * (4 * z) / ((x + z) + 1e-37)  # Nothing is negative, but both can be zero.

    def finish(self, total: Any) -> Any:
        return exp2(total)


class OnLattice(NamedTuple):
    """A formula whose term is x·z, on rows packed by `operators.kernel.encodings.int16`."""

    formula: Any
    unit: float
    """The product of two single steps."""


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
    shift_invariant: bool = False
    positive_definite: bool = True
    needs_non_negative: bool = False
    by_differences: Any = None

    @property
    def multiplies(self) -> bool:
        """Whether the term is x·z."""
        return self.power == 2


def _linear(gamma: float, coef0: float, degree: int) -> KernelFunction:
    return KernelFunction(Linear(1.0), growth=lambda length: length, diagonal=lambda length: length)


def _polynomial(gamma: float, coef0: float, degree: int) -> KernelFunction:
    return KernelFunction(
        Polynomial(coef0, degree),
        math.sqrt(gamma),
        growth=lambda length: max(degree, 1) * (length + abs(coef0)) ** degree,
        diagonal=lambda length: (length + coef0) ** degree,
        positive_definite=coef0 >= 0 or degree == 0,
    )


def _sigmoid(gamma: float, coef0: float, degree: int) -> KernelFunction:
    return KernelFunction(
        Sigmoid(coef0),
        math.sqrt(gamma),
        growth=lambda length: length + (1 + abs(coef0)),
        diagonal=lambda length: np.tanh(length + coef0),
        positive_definite=False,
    )


def _gaussian(gamma: float, coef0: float, degree: int) -> KernelFunction:
    scale = math.sqrt(2 * gamma * _LOG2_E)
    return KernelFunction(Gaussian(gamma), scale, shift_invariant=True, by_differences=GaussianByDifferences(gamma))


def _laplacian(gamma: float, coef0: float, degree: int) -> KernelFunction:
    return KernelFunction(Laplacian(gamma), gamma * _LOG2_E, power=1, shift_invariant=True)


def _chi_squared(gamma: float, coef0: float, degree: int) -> KernelFunction:
    return KernelFunction(ChiSquared(gamma), gamma * _LOG2_E, power=1, needs_non_negative=True)


FUNCTIONS: dict[str, Callable[[float, float, int], KernelFunction]] = {
    "linear": _linear,
    "poly": _polynomial,
    "rbf": _gaussian,
    "sigmoid": _sigmoid,
    "laplacian": _laplacian,
    "chi2": _chi_squared,
}


# Compiled code cannot call a named tuple's methods, so it calls these, which are chosen by the formula's class.
def _chosen_by_class(choose: Callable[[Any], Callable[..., Any]]) -> Any:
    def stub(*arguments: Any) -> Any:
        raise NotImplementedError("only for compiled code")

    options = {"forceinline": True, "error_model": "numpy"}
    overload(stub, jit_options=options, strict=False)(lambda self, *rest: choose(self.instance_class))
    return stub


def _add_term(self: Any, total: Any, x: Any, z: Any) -> Any:
    return total + term(self, x, z)


def _add_pairs(self: Any, total: Any, x: Any, z: Any) -> Any:
    return add_pair_products(total, x, z)


def _value(self: Any, total: Any, offsets: Any) -> Any:
    return _finish(self, total + offsets)


def _value_on_lattice(self: Any, total: Any, offsets: Any) -> Any:
    return _finish(self.formula, from_integer_bits(total) * self.unit + offsets)


term = _chosen_by_class(lambda kind: getattr(kind, "term", Linear.term))
_finish = _chosen_by_class(lambda kind: kind.finish)
add_term = _chosen_by_class(lambda kind: _add_pairs if kind is OnLattice else _add_term)
kernel_value = _chosen_by_class(lambda kind: _value_on_lattice if kind is OnLattice else _value)
