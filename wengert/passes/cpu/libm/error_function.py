"""The error function, its complements and its inverses.

One polynomial gives `erfcx` on the whole half line, since `(1 + 2 x) erfcx(x)` is nearly constant, and smooth in a
variable that maps the half line to [-1, 1]. The inverses are polynomials in `log(1 - x**2)`, or in its logarithm.
"""

import math

import numpy as np

from wengert.dialects.ir import Value
from wengert.dialects.loop import fma
from wengert.dialects.primitives import copysign, equal, sqrt, where
from wengert.passes.cpu.libm.coefficients import ERF, ERFCX, ERFINV, ERFINV_FAR_TAIL, ERFINV_NEAR_TAIL
from wengert.passes.cpu.libm.exponential import exp, exp_of_pair
from wengert.passes.cpu.libm.floats import at_most, in_double, polynomial, with_slow_path
from wengert.passes.cpu.libm.logarithm import log
from wengert.passes.cpu.libm.pairs import Pair, exact_product

_CENTRE = 3
"""The argument of `erfcx` that is mapped to 0."""
_VANISHED = 28
"""`erfc` is 0 from here on, in every format."""


def _right_erfcx(x: Value) -> Pair:
    """For a finite `x >= 0`. A Newton step refines each of the two quotients."""
    over = 1 / (x + _CENTRE)
    q = (x - _CENTRE) * over
    q = fma(fma(q, -x, fma(q + 1, -_CENTRE, x)), over, q)
    excess, over = polynomial(q, ERFCX[x.dtype]), 0.5 / (x + 0.5)
    y = fma(excess, over, over)
    return Pair(y, (fma(-2 * y, x, 1) + (excess - y)) * over)


def erf(x: Value) -> Value:
    size = at_most(abs(x), _VANISHED)
    near = fma(size, polynomial(size * size, ERF[x.dtype]), size)
    far = fma(exp(-(size * size)), -_right_erfcx(size).high, 1)
    return copysign(where(size < 1, near, far), x)


def erfc(x: Value) -> Value:
    size = at_most(abs(x), _VANISHED)
    scaled, decay = _right_erfcx(size), exp_of_pair(exact_product(size, -size))
    tail = fma(scaled.high, decay, scaled.low * decay)
    return where(x < 0, 2 - tail, tail)


def erfcx(x: Value) -> Value:
    right = _right_erfcx(at_most(abs(x), float(np.finfo(x.dtype).max))).rounded()
    return where(x < 0, fma(exp_of_pair(exact_product(x, x)), 2, -right), where(equal(x, math.inf), 0, right))


def _inverse(x: Value, room: Value) -> Value:
    """`erfinv(x)`, given `1 - x**2` to full precision."""
    w = -log(room)
    central = polynomial(w - 3, ERFINV[x.dtype])

    def tails() -> Value:
        t = log(w)
        near, far = polynomial(t - 2.625, ERFINV_NEAR_TAIL[x.dtype]), polynomial(t - 5.0625, ERFINV_FAR_TAIL[x.dtype])
        return where(equal(room, 0), math.inf, sqrt(w) * where(t < 3.5, near, far))

    return x * with_slow_path(central, w > 6, tails)


@in_double
def erfinv(x: Value) -> Value:
    return _inverse(x, fma(x, -x, 1))


@in_double
def erfcinv(x: Value) -> Value:
    return _inverse(1 - x, x * (2 - x))
