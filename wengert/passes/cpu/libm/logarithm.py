"""The logarithms.

All write their argument as `2**k * (1 + f)`, with `1 + f` within a factor of `sqrt(2)` of 1. Then `log(1 + f)`
is `log((1 + s) / (1 - s))` for `s = f / (2 + f)`, whose series is odd and converges fast.
"""

import math
from collections.abc import Callable

from wengert.dialects.control import branch
from wengert.dialects.ir import Operand, Value
from wengert.dialects.loop import any_lane, fma
from wengert.dialects.primitives import copysign, equal, where
from wengert.passes.cpu.libm.coefficients import LN_2, LOG, LOG2_E, LOG10_E, LONG_LOG, TWO_THIRDS
from wengert.passes.cpu.libm.exponential import exp
from wengert.passes.cpu.libm.floats import decompose, decompose_normal, format_of, is_positive_finite, polynomial
from wengert.passes.cpu.libm.pairs import Pair, SplitConstant, add_multiple, exact_product, exact_sum, ordered_sum


def _with_limits(x: Value, logarithm: Value) -> Value:
    """`logarithm`, or its limit where `x` is not positive and finite."""
    return where(is_positive_finite(x), logarithm, where(equal(x, 0), -math.inf, where(x < 0, math.nan, x)))


def _logarithm(x: Value, formula: Callable[[Value, Value], Value]) -> Value:
    """`formula(k, f)`. Subnormals and limits would add half again to its cost, so they have their own path."""
    normal = (x >= format_of(x).smallest_normal) & (x < math.inf)
    (result,) = branch(
        any_lane(~normal),
        lambda: [_with_limits(x, formula(*decompose(x)))],
        lambda: [formula(*decompose_normal(x))],
        rare=True,
    )
    return result


def _natural(k: Value, f: Value) -> Pair:
    """Exactly, `2 s + s f` is `f`. What the rounded `s` leaves of that is put back, with a derivative near `1 - s`."""
    s = f / (2 + f)
    z, twice = s * s, s + s
    residual = fma(-s, f, f - twice)
    linear = add_multiple(twice, k, LN_2)
    return Pair(linear.high, fma(s * z, polynomial(z, LOG[f.dtype]), fma(residual, 1 - s, linear.low)))


def log(x: Value) -> Value:
    """It nearly always rounds correctly, as C's does, so `log(x) / log(base)` is whole where Python's is."""
    return _logarithm(x, lambda k, f: _natural(k, f).rounded())


def _log_times(x: Value, factor: SplitConstant) -> Value:
    scale = Pair.of_constant(factor, x.dtype)
    return _logarithm(x, lambda k, f: (scale * _natural(k, f).normalized()).rounded())


def log2(x: Value) -> Value:
    return _log_times(x, LOG2_E)


def log10(x: Value) -> Value:
    return _log_times(x, LOG10_E)


def log_of_pair(x: Pair, exponent: Operand = -0.0) -> Value:
    """`log(x * 2**exponent)`, for a whole exponent."""

    def formula(k: Value, f: Value) -> Value:
        return (_natural(k + exponent, f) + x.low / x.high).rounded()

    return _logarithm(x.high, formula)


def log1p(x: Value) -> Value:
    return copysign(log_of_pair(exact_sum(1, x)), x)


def long_log(x: Value) -> Pair:
    """The logarithm of a float64 to 64 bits, since a power magnifies its error up to 745 times."""
    k, f = decompose(x)
    s = Pair.exactly(f) / ordered_sum(2, f)
    z = exact_product(s.high, s.high)
    two_thirds, two_thirds_low = TWO_THIRDS[x.dtype]
    series = ordered_sum(two_thirds, fma(z.high, polynomial(z.high, LONG_LOG[x.dtype]), two_thirds_low))
    cubic = z * s.high * series
    derivative = polynomial(z.high, [2, 2, 2])  # of the whole series, 2 / (1 - z), which is all that `s.low` needs
    total = add_multiple(2 * s.high, k, LN_2) + Pair(cubic.high, fma(s.low, derivative, cubic.low))
    total = total.normalized()
    return Pair(_with_limits(x, total.high), total.low)


def logaddexp(a: Value, b: Value) -> Value:
    """Equal operands are set apart because the gap between equal infinities is NaN."""
    return where(equal(a, b), a + math.log(2), where(a > b, a, b) + log1p(exp(-abs(a - b))))
