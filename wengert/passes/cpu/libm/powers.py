"""Powers and roots.

In general `x**y` is `exp(y log(x))`, with the logarithm and the product in more than the working precision. A
small constant exponent that is whole or half of a whole number takes multiplications instead. These start from
the root or the reciprocal, so that every partial product lies between 1 and the result, and none overflows
or underflows unless the result does. They are done on pairs, so that `10.0**-2` is 0.01, as it is in Python.
"""

import math

from wengert.dialects.builder import constant
from wengert.dialects.ir import Value
from wengert.dialects.loop import fma
from wengert.dialects.primitives import cast, copysign, equal, not_equal, sqrt, trunc, where
from wengert.dialects.types import F32, F64
from wengert.passes.cpu.libm.coefficients import CBRT
from wengert.passes.cpu.libm.exponential import exp, exp_of_pair
from wengert.passes.cpu.libm.floats import (
    decompose,
    format_of,
    is_positive_finite,
    nearest_whole,
    polynomial,
    power_of_two,
)
from wengert.passes.cpu.libm.logarithm import log, long_log
from wengert.passes.cpu.libm.pairs import Pair, exact_product

_MOST_FACTORS = 32


def power(x: Value, y: Value) -> Value:
    if y.constant is not None:
        exponent = float(y.constant)
        if exponent.is_integer() and 0 < abs(exponent) <= _MOST_FACTORS:
            return _whole_power(x, int(exponent))
        if exponent % 1 == 0.5 and abs(2 * exponent) <= _MOST_FACTORS:
            return _power_of_root(x, int(2 * exponent))
    return _general_power(x, y)


def _general_power(x: Value, y: Value) -> Value:
    if x.dtype == F32:
        magnitude = cast(exp(log(cast(abs(x), F64)) * cast(y, F64)), F32)
    else:
        magnitude = exp_of_pair(long_log(abs(x)) * y)
    magnitude = where(equal(abs(x), 1) | equal(y, 0), 1, magnitude)  # even where `y log(|x|)` is NaN
    fractional = not_equal(trunc(y), y)
    odd = ~fractional & not_equal(trunc(y / 2), y / 2)
    return where(fractional & is_positive_finite(-x), math.nan, where(odd, copysign(magnitude, x), magnitude))


def _by_squaring(base: Pair, n: int) -> Pair:
    if n == 1:
        return base
    half = _by_squaring(base, n // 2)
    return half * half * base if n % 2 else half * half


def _compensated_power(base: Pair, n: int) -> Value:
    dtype = base.high.dtype
    if n < 0:
        base, n = Pair.exactly(constant(1, dtype)) / base, -n
    # The high part drifts by up to `n` roundings, and so needs room to pass the largest float.
    grows = abs(base.high) > 1
    shrink, restore = where(grows, 0.5, 1, dtype=dtype), where(grows, 2**n, 1, dtype=dtype)
    result = _by_squaring(Pair(base.high * shrink, base.low * shrink), n)
    # An infinity's correction is NaN, and that of a zero could change its sign.
    return where(abs(result.low) < abs(result.high), result.rounded(), result.high) * restore


def _whole_power(x: Value, n: int) -> Value:
    return 1 / x if n == -1 else x * x if n == 2 else _compensated_power(Pair.exactly(x), n)


def _power_of_root(x: Value, n: int) -> Value:
    """`x ** (n / 2)`, for an odd `n`."""
    if n == 1:
        return sqrt(x)  # as in NumPy, though C's `pow` differs at -0 and -inf
    x = where(equal(x, -math.inf), math.inf, x + 0.0)  # the powers of -inf and -0 are those of inf and 0
    return _compensated_power(Pair.exactly(x).sqrt(), n)


def cbrt(x: Value) -> Value:
    """With `|x| = 8**n * m`, a polynomial gives half the digits of `cbrt(m)`, and a Newton step the rest."""
    k, f = decompose(abs(x))
    n = nearest_whole(k, 1 / 3)
    spare = fma(n, -3, k)  # -1, 0 or 1
    m = (1 + f) * power_of_two(spare)
    spare_root = where(spare < 0, 2 ** (-1 / 3), where(spare > 0, 2 ** (1 / 3), 1, dtype=x.dtype))
    root = polynomial(f, CBRT[x.dtype]) * spare_root
    square = exact_product(root, root)
    excess = fma(square.low, root, fma(square.high, root, -m))
    root -= excess / (3 * square.high)
    return where(is_positive_finite(abs(x)), copysign(root * power_of_two(n), x), x)


def hypot(x: Value, y: Value) -> Value:
    """`sqrt(x**2 + y**2)`, with the operands scaled to where their squares are in range."""
    x, y = abs(x), abs(y)
    third = 2.0 ** (format_of(x).bias // 3)
    large, small = (x > third) | (y > third), (x < 1 / third) & (y < 1 / third)

    def scale(if_large: float) -> Value:
        return where(large, if_large, where(small, 1 / if_large, 1, dtype=x.dtype))

    a, b = x * scale(third**-2), y * scale(third**-2)
    length = sqrt(fma(a, a, b * b)) * scale(third**2)
    return where(equal(x, math.inf) | equal(y, math.inf), math.inf, length)  # even beside a NaN
