"""Double-word arithmetic, for the steps where one rounding would cost a function its last digits.

A `Pair` is a float and a correction to it. The high part of a result is just what plain arithmetic on the high
parts gives, so it overflows and keeps NaN as that does. Where it is not finite, the low part means nothing.
"""

from dataclasses import dataclass
from typing import Self

from wengert.dialects.builder import constant
from wengert.dialects.ir import Operand, Value
from wengert.dialects.loop import fma
from wengert.dialects.primitives import sqrt, where
from wengert.dialects.types import DType

SplitConstant = dict[DType, tuple[float, float]]


@dataclass(frozen=True)
class Pair:
    """The number `high + low`."""

    high: Value
    low: Value

    @classmethod
    def exactly(cls, x: Value) -> Self:
        return cls(x, constant(-0.0, x.dtype))  # the zero whose addition folds away

    @classmethod
    def of_constant(cls, parts: SplitConstant, dtype: DType) -> Self:
        return cls(*(constant(part, dtype) for part in parts[dtype]))

    def __neg__(self) -> "Pair":
        return Pair(-self.high, -self.low)

    def __add__(self, other: "Pair | Value") -> "Pair":
        other = other if isinstance(other, Pair) else Pair.exactly(other)
        total = exact_sum(self.high, other.high)
        return Pair(total.high, total.low + (self.low + other.low))

    def __mul__(self, other: "Pair | Value") -> "Pair":
        if isinstance(other, Pair):
            product = self * other.high
            return Pair(product.high, fma(self.high, other.low, product.low))
        product = exact_product(self.high, other)
        return Pair(product.high, fma(self.low, other, product.low))

    def __truediv__(self, other: "Pair") -> "Pair":
        quotient = self.high / other.high
        remainder = fma(-quotient, other.high, self.high) + self.low
        return Pair(quotient, fma(-quotient, other.low, remainder) / other.high)

    def sqrt(self) -> "Pair":
        root = sqrt(self.high)
        remainder = fma(-root, root, self.high) + self.low
        return Pair(root, where(root > 0, remainder / (root + root), 0))

    def normalized(self) -> "Pair":
        """The same number, with a low part of at most half an ulp."""
        return ordered_sum(self.high, self.low)

    def rounded(self) -> Value:
        return self.high + self.low


def choose(condition: Value, a: Pair, b: Pair) -> Pair:
    return Pair(where(condition, a.high, b.high), where(condition, a.low, b.low))


def exact_product(a: Value, b: Operand) -> Pair:
    product = a * b
    return Pair(product, fma(a, b, -product))


def exact_sum(a: Operand, b: Value) -> Pair:
    """Knuth's two-sum."""
    total = a + b
    share = total - a
    return Pair(total, (a - (total - share)) + (b - share))


def ordered_sum(a: Operand, b: Value) -> Pair:
    """Dekker's shorter `exact_sum`, for `|a| >= |b|` or `a = 0`."""
    total = a + b
    return Pair(total, (a - total) + b)


def add_multiple(x: Value, k: Value, step: SplitConstant) -> Pair:
    """`x + k * step`, for a whole `k`, and an `x` that is no larger than about the step."""
    high, low = step[x.dtype]
    total = fma(k, high, x)
    return Pair(total, fma(k, low, fma(k, high, -total) + x))
