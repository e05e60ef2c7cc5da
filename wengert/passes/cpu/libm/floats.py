"""What the expansions share: polynomials, rare paths, and the arithmetic that takes a float apart.

Whole numbers are kept in floats. They reach the bits of an integer by an addition and not by a conversion,
which AVX2 lacks for 64 bits: see `Format.shifter`.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from wengert.dialects.control import branch
from wengert.dialects.ir import Operand, Value
from wengert.dialects.loop import any_lane, bitcast, fma
from wengert.dialects.primitives import cast, copysign, equal, is_nan, where
from wengert.dialects.types import F32, F64, DType


class Format(NamedTuple):
    """The layout of an IEEE 754 binary float."""

    dtype: DType
    width: int
    fraction_bits: int
    bias: int

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def shifter(self) -> float:
        """A number whose ulp is 1. Adding it rounds to a whole number, which fills the sum's low bits."""
        return 1.5 * 2.0**self.fraction_bits

    def encode(self, number: float) -> int:
        return int(np.array(number, self.dtype).view(f"uint{self.width}"))


_FORMATS = {F32: Format(F32, 32, 23, 127), F64: Format(F64, 64, 52, 1023)}


def format_of(x: Value) -> Format:
    return _FORMATS[x.dtype]


def in_double(expansion: Callable[..., Value]) -> Callable[..., Value]:
    """An expansion for float64, made to serve float32 too."""
    return lambda *operands: cast(expansion(*(cast(x, F64) for x in operands)), operands[0].dtype)


def to_bits(x: Value) -> Value:
    return bitcast(x, dtype=np.dtype(f"uint{8 * x.dtype.itemsize}"))


def from_bits(bits: Value) -> Value:
    return bitcast(bits, dtype=np.dtype(f"float{8 * bits.dtype.itemsize}"))


def top_bit(x: Value) -> Value:
    """Whether the sign bit of a float, or the highest bit of an integer, is set."""
    return bitcast(x, dtype=np.dtype(f"int{8 * x.dtype.itemsize}")) < 0


def at_most(x: Value, limit: float) -> Value:
    """`minimum` in one instruction. A NaN stays one."""
    return where(x > limit, limit, x)


def at_least(x: Value, limit: float) -> Value:
    """`maximum` in one instruction. A NaN stays one."""
    return where(x < limit, limit, x)


def with_slow_path(usual: Value, is_rare: Value, slow_path: Callable[[], Value]) -> Value:
    """`where(is_rare, slow_path(), usual)`, which computes the former only if some lane needs it."""
    return branch(any_lane(is_rare), lambda: [where(is_rare, slow_path(), usual)], lambda: [usual], rare=True)[0]


def is_positive_finite(x: Value) -> Value:
    return (x > 0) & (x < math.inf)


def polynomial(x: Value, coefficients: Sequence[Operand]) -> Value:
    """The polynomial with these coefficients, lowest order first.

    Horner's rule is one long chain of dependent instructions, so a long polynomial runs it in `x**2`, two
    terms at a time. The constant term is still added last and alone, since that rounding is the one that shows.
    """
    constant, *rest = coefficients
    if len(rest) < 6:
        return _horner(x, coefficients)
    terms: list[Operand] = [fma(x, odd, even) for even, odd in zip(rest[::2], rest[1::2], strict=False)]
    return fma(x, _horner(x * x, [*terms, *rest[2 * len(terms) :]]), constant)


def _horner(x: Value, coefficients: Sequence[Operand]) -> Value:
    first, *rest = coefficients
    return fma(x, _horner(x, rest) if len(rest) > 1 else rest[0], first)


def nearest_whole(x: Value, factor: float) -> Value:
    """The whole number nearest to `x * factor`, which must be well below `Format.shifter`."""
    shifter = format_of(x).shifter
    return fma(x, factor, shifter) - shifter


def power_of_two(n: Value) -> Value:
    """`2**n`, for a whole `n` such that this is a normal number."""
    form = format_of(n)
    return from_bits(to_bits(n + (form.shifter + form.bias)) << form.fraction_bits)


def ldexp(x: Value, n: Value) -> Value:
    """`x * 2**n`, for a whole `n` of up to twice a normal exponent. Two steps let it leave the range."""
    form = format_of(n)
    both = to_bits(n + (form.shifter + 2 * form.bias))
    first = both >> 1
    return x * from_bits(first << form.fraction_bits) * from_bits((both - first) << form.fraction_bits)


def nextafter(x: Value, target: Value) -> Value:
    """Floats of one sign are in the order of their bits."""
    bits = to_bits(where(equal(x, 0), copysign(0, target), x))
    neighbour = from_bits(where(equal(x, 0) | equal(x < target, x > 0), bits + 1, bits - 1))
    return where(is_nan(x), x, where(is_nan(target) | equal(x, target), target, neighbour))


def jitter(x: Value, key: Value, seed: Value) -> Value:
    """The top four bits of a multiplicative hash choose a factor among the floats around 1."""
    form = format_of(x)
    mixed = (to_bits(key) & (2 ** (form.fraction_bits // 2) - 1)) * to_bits(seed)
    return x * from_bits((((mixed >> (form.width - 4)) ^ 8) - 8) + form.encode(1))


def decompose_normal(x: Value) -> tuple[Value, Value]:
    """`k` and `f` with `x = 2**k * (1 + f)` and `sqrt(1/2) <= 1 + f < sqrt(2)`, for a normal `x > 0`."""
    form = format_of(x)
    least = form.encode(math.sqrt(0.5))
    bits = to_bits(x) + (form.encode(1) - least)  # carries into the exponent from sqrt(2) on
    k = from_bits((bits >> form.fraction_bits) | form.encode(form.shifter)) - (form.shifter + form.bias)
    return k, from_bits((bits & (2**form.fraction_bits - 1)) + least) - 1


def decompose(x: Value) -> tuple[Value, Value]:
    """`decompose_normal`, for an `x` that may be subnormal."""
    form = format_of(x)
    subnormal = x < form.smallest_normal
    k, f = decompose_normal(x * where(subnormal, 2.0**form.fraction_bits, 1, dtype=x.dtype))
    return k - where(subnormal, form.fraction_bits, 0, dtype=x.dtype), f
