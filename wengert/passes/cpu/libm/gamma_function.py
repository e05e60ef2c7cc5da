"""The gamma function, its logarithm, and the derivatives of that.

Large arguments take Stirling's series. The recurrence `gamma(x + 1) = x gamma(x)` brings the others to a short
interval, where a polynomial has the function's root as a factor. Negative arguments are reflected, in a rare branch.
"""

import math
from collections.abc import Callable

from wengert.dialects.builder import constant
from wengert.dialects.control import For, loop
from wengert.dialects.ir import Value
from wengert.dialects.loop import fma, splat
from wengert.dialects.primitives import cast, ceil, copysign, equal, floor, rint, where
from wengert.dialects.types import F64
from wengert.passes.cpu.libm.coefficients import (
    DIGAMMA,
    DIGAMMA_ROOT,
    EULER_MACLAURIN,
    GAMMALN,
    LARGE_DIGAMMA,
    LN_SQRT_2PI,
    STIRLING,
)
from wengert.passes.cpu.libm.exponential import exp_of_pair
from wengert.passes.cpu.libm.floats import at_most, in_double, polynomial, with_slow_path
from wengert.passes.cpu.libm.logarithm import log, long_log
from wengert.passes.cpu.libm.pairs import Pair, choose
from wengert.passes.cpu.libm.powers import power
from wengert.passes.cpu.libm.trigonometric import sin, tan

_LARGE = 8
"""Where the asymptotic series take over."""
_OUT_OF_RANGE = 200
"""Beyond this size, gamma has overflowed or vanished."""


def _is_whole(x: Value) -> Value:
    return equal(x, floor(x))


def _reduced_angle(x: Value) -> Value:
    """`pi x`, less the nearest multiple of pi."""
    return math.pi * (x - rint(x))


def _cot_pi(x: Value) -> Value:
    """`cot(pi x)`, from the distance to the nearest pole or root."""
    r = x - rint(x)
    tangent = tan(math.pi * where(abs(r) < 0.25, r, copysign(0.5, r) - r))
    return where(abs(r) < 0.25, 1 / tangent, tangent)


def _shifted(x: Value) -> tuple[Value, Value]:
    """`g` and `m` for `-1/2 < x < _LARGE`, where gamma is `exp(g) / m` below 3/2, and `exp(g) * m` from there on."""
    f = x - rint(x)
    f = where(equal(f, 0.5), -0.5, f)  # halves round up
    product = where(x < 0.5, fma(x, x, x), where(x < 1.5, x, 1))
    for k in range(1, _LARGE - 1):
        product = where(x >= k + 1.5, product * (x - k), product)
    return f * polynomial(f, GAMMALN[F64]), product


def _stirling(x: Value) -> Value:
    over = 1 / x
    return over * polynomial(over * over, STIRLING[F64])


@in_double
def gammaln(x: Value) -> Value:
    reflected = x <= -0.5
    size = where(reflected, -x, x)
    g, product = _shifted(size)
    logarithm = log(where(size < _LARGE, abs(product), size))
    large = fma(size - 0.5, logarithm - 1, _stirling(size) + (sum(LN_SQRT_2PI[F64]) - 0.5))
    right = where(size < 1.5, g - logarithm, where(size < _LARGE, g + logarithm, large))

    def left() -> Value:
        return where(_is_whole(x), math.inf, -log(abs(x * sin(_reduced_angle(x))) / math.pi) - right)

    return with_slow_path(right, reflected, left)


@in_double
def gamma(x: Value) -> Value:
    reflected = x <= -0.5
    size = at_most(where(reflected, -x, x), _OUT_OF_RANGE)
    g, product = _shifted(size)
    large = long_log(size) * (size - 0.5) + -size + Pair.of_constant(LN_SQRT_2PI, F64) + _stirling(size)
    exponent = choose(size < _LARGE, Pair.exactly(g), large.normalized())

    def scaled(y: Value, divides: Value) -> Value:
        return where(size < _LARGE, where(divides, y / product, y * product), y)

    def left() -> Value:
        """The exponential is taken in halves, since the whole may vanish before the result does."""
        half = exp_of_pair(Pair(exponent.high * -0.5, exponent.low * -0.5))
        sine = sin(_reduced_angle(x))
        factor = -math.pi / (x * where(_is_whole(rint(x) / 2), sine, -sine))
        return where(_is_whole(x), math.nan, scaled(factor * half, size >= 1.5) * half)

    right = where(equal(x, 0), 1 / x, scaled(exp_of_pair(exponent), size < 1.5))
    return with_slow_path(right, reflected, left)


def _right_digamma(x: Value) -> Value:
    """For `x >= 0`. The terms of the recurrence are summed as one fraction."""
    below = x < 1
    top, bottom = where(below, -1, 0, dtype=F64), where(below, x, 1)
    for k in range(1, _LARGE - 1):
        steps = x >= k + 1
        top, bottom = where(steps, fma(top, x - k, bottom), top), where(steps, bottom * (x - k), bottom)
    f, (root, root_low) = x - floor(x), DIGAMMA_ROOT[F64]
    small = ((f - (root - 1)) - root_low) * polynomial(f - 0.5, DIGAMMA[F64]) / (1 + f) + top / bottom
    over = 1 / x
    return where(x < _LARGE, small, log(x) - over * fma(over, polynomial(over * over, LARGE_DIGAMMA[F64]), 0.5))


@in_double
def digamma(x: Value) -> Value:
    right = _right_digamma(where(x < 0, 1 - x, x))
    return with_slow_path(right, x < 0, lambda: where(_is_whole(x), math.nan, right - math.pi * _cot_pi(x)))


def _sum(count: int, lanes: int, term: Callable[[Value], Value]) -> Value:
    """`term(0) + ... + term(count - 1)` as a loop, which keeps the code short."""
    zero = splat(constant(0, F64), lanes)
    return loop(For, count, [zero], (), lambda k, total, _: [total[0] + term(cast(k, F64))])[0]


def _right_zeta(s: Value, x: Value, lanes: int) -> Value:
    """For `x > 0`: the first terms, smallest first, and the rest by the Euler-Maclaurin formula."""
    first = _sum(_LARGE, lanes, lambda k: power(x + (_LARGE - 1 - k), -s))
    over, rising, coefficients = 1 / (x + _LARGE), s, []
    for k, ratio in enumerate(EULER_MACLAURIN):
        coefficients.append(rising * ratio)
        rising = rising * (s + (2 * k + 1)) * (s + (2 * k + 2))
    series = fma(over, fma(over, polynomial(over * over, coefficients), 0.5), 1 / (s - 1))
    return fma(power(x + _LARGE, 1 - s), series, first)


@in_double
def zeta(s: Value, x: Value) -> Value:
    """Left of 0, the sum over all the integers less that over the negative ones. The former is periodic."""
    lanes = max(s.ty.lanes, x.ty.lanes)

    def part(k: Value) -> Value:
        start = where(k < 1, x - floor(x), where(k < 2, ceil(x) - x, 1 - x))
        parity = where(_is_whole(s / 2), 1, -1, dtype=F64)
        return where(k < 1, 1, where(k < 2, parity, -parity)) * _right_zeta(s, start, lanes)

    return with_slow_path(_right_zeta(s, x, lanes), x <= 0, lambda: where(_is_whole(x), math.inf, _sum(3, lanes, part)))
