"""The exponentials and the hyperbolic functions.

All write their argument as `n log(2) + r`, with `n` whole and `|r| <= log(2) / 2`, and share one polynomial for
`expm1(r)`. The factor `2**n` is applied last, so that a result overflows or underflows only when it must.
"""

import math
from typing import NamedTuple

from wengert.dialects.ir import Value
from wengert.dialects.loop import fma
from wengert.dialects.primitives import copysign, rint, where
from wengert.passes.cpu.libm.coefficients import EXP, LN_2
from wengert.passes.cpu.libm.floats import at_least, at_most, format_of, ldexp, nearest_whole, polynomial, power_of_two
from wengert.passes.cpu.libm.pairs import Pair, exact_product, exact_sum, ordered_sum

_NEGLIGIBLE = -64
"""An exponent for which `1 + 2**n` is 1 in every format."""
_TAYLOR_TAIL = [2 / math.factorial(k) for k in range(3, 15)]
"""The terms of `exp(r)` from the cube on, over `r**3 / 2`."""


class _Reduced(NamedTuple):
    """The number `n log(2) + r`. To twice the precision, `r` is `head + tail`."""

    n: Value
    r: Value
    head: Value
    tail: Value


def _reduce(x: Value) -> _Reduced:
    high, low = LN_2[x.dtype]
    n = nearest_whole(x, 1 / math.log(2))
    head = fma(n, -high, x)  # exact, since the leading bits cancel
    return _Reduced(n, fma(n, -low, head), head, n * -low)


def _saturation(x: Value) -> float:
    """A magnitude past which every function here is at its limit, and whose `n` still suits `ldexp`."""
    return 1.25 * format_of(x).bias


def _clamp(x: Value) -> Value:
    return at_least(at_most(x, _saturation(x)), -_saturation(x))


def _curvature(r: Value) -> Value:
    """`(exp(r) - 1 - r) / r**2`."""
    return polynomial(r, EXP[r.dtype])


def _exp(n: Value, r: Value) -> Value:
    return ldexp(fma(r, fma(r, _curvature(r), 1), 1), n)


def exp(x: Value) -> Value:
    n, r, _, _ = _reduce(_clamp(x))
    return _exp(n, r)


def exp2(x: Value) -> Value:
    high, low = LN_2[x.dtype]
    x = _clamp(x)
    n = rint(x)
    return _exp(n, fma(x - n, high, (x - n) * low))


def exp_of_pair(x: Pair) -> Value:
    """The error before the last rounding is about a hundredth of an ulp, so it nearly always rounds correctly."""
    n, _, head, tail = _reduce(_clamp(x.high))
    r = exact_sum(head, tail + where(abs(x.high) < _saturation(n), x.low, 0))
    linear, half_square = ordered_sum(1, r.high), exact_product(r.high, 0.5 * r.high)
    quadratic = ordered_sum(linear.high, half_square.high)
    rest = fma(r.low, quadratic.high, quadratic.low + (linear.low + half_square.low))
    return ldexp(quadratic.high + fma(half_square.high * r.high, polynomial(r.high, _TAYLOR_TAIL), rest), n)


def expm1(x: Value) -> Value:
    """`2**n * (1 - 2**-n + expm1(r))`, where the terms that may cancel are added first."""
    n, r, head, tail = _reduce(at_least(at_most(x, _saturation(x)), _NEGLIGIBLE))
    linear = (1 - power_of_two(at_least(-n, _NEGLIGIBLE))) + head
    return copysign(ldexp(linear + fma(r * r, _curvature(r), tail), n), x)


def _half_sum(x: Value, sign: int) -> Value:
    """`(exp(|x|) + sign * exp(-|x|)) / 2`, from the even and the odd part of the polynomial.

    With `w = sign * 4**-n`, it is `2**(n - 1) * ((1 + w) cosh(r) + (1 - w) sinh(r))`.
    """
    n, r, head, tail = _reduce(at_most(abs(x), _saturation(x)))
    w = sign * power_of_two(at_least(-2 * n, _NEGLIGIBLE))
    z = r * r
    cosh_rest = z * polynomial(z, EXP[x.dtype][0::2])
    sinh_rest = fma(r * z, polynomial(z, EXP[x.dtype][1::2]), tail)
    even, odd = ordered_sum(1, w), 1 - w
    rest = fma(even.high, cosh_rest, fma(odd, sinh_rest, even.low))
    return ldexp(fma(odd, head, even.high) + rest, n - 1)


def sinh(x: Value) -> Value:
    return copysign(_half_sum(x, -1), x)


def cosh(x: Value) -> Value:
    return _half_sum(x, 1)


def _decay(x: Value) -> tuple[Value, Value]:
    """`n` and `p` with `exp(-2 |x|) = 2**n * (1 + p)`."""
    n, r, _, _ = _reduce(-2 * at_most(abs(x), _saturation(x) / 2))
    return n, fma(r * r, _curvature(r), r)


def _tanh_of_decay(n: Value, p: Value) -> Value:
    """`m / (2 - m)` with `m = 1 - 2**n * (1 + p)`. A Newton step refines `m` and the quotient."""
    scale = power_of_two(at_least(n, _NEGLIGIBLE))
    m = fma(-scale, p, 1 - scale)
    m_low = fma(-scale, p, (1 - scale) - m)
    reciprocal = 1 / (2 - m)
    t = m * reciprocal
    residual = fma(t, m, fma(t, -2, m)) + fma(t, m_low, m_low)
    return fma(residual, reciprocal, t)


def tanh(x: Value) -> Value:
    return copysign(_tanh_of_decay(*_decay(x)), x)


def sech_squared(x: Value) -> Value:
    """`exp(-2 |x|) * (1 + tanh(|x|))**2`, in which nothing cancels. It shares most of its work with `tanh`."""
    n, p = _decay(x)
    t = _tanh_of_decay(n, p)
    square = fma(t, t + 2, 1)
    return ldexp(fma(square, p, square), n)
