"""The inverse trigonometric and hyperbolic functions.

An angle is a whole number of eighths of a turn, plus the arcsine or arctangent of something small, which is a
polynomial. An inverse hyperbolic function is its textbook logarithm, with the argument computed as a pair, so
that it keeps its digits near 1.
"""

import math

from wengert.dialects.builder import constant
from wengert.dialects.ir import Value
from wengert.dialects.loop import fma
from wengert.dialects.primitives import copysign, equal, where
from wengert.passes.cpu.libm.coefficients import ARCSIN, ARCTAN, QUARTER_PI
from wengert.passes.cpu.libm.floats import format_of, polynomial, top_bit
from wengert.passes.cpu.libm.logarithm import log_of_pair
from wengert.passes.cpu.libm.pairs import Pair, add_multiple, choose, exact_product, ordered_sum

_FLAT = 9 / 16
"""The greatest slope that the arctangent's polynomial takes. Being above `tan(1/2)`, it keeps the angles that
come from a subtraction out of the binade below 1/2, where their error would count double."""


def _angle(eighths: Value, t: Pair, z: Value, series: Value) -> Value:
    """`eighths * pi/4 + t + t z series`."""
    linear = add_multiple(t.high, eighths, QUARTER_PI)
    return linear.high + fma(t.high * z, series, linear.low + t.low)


def _half_angle(x: Value, outer: Value) -> tuple[Value, Pair]:
    """The square `z` of the sine whose arcsine is needed, and `2 sqrt(z)`.

    Where `|x|` is `outer`, past 1/2, that sine is the one in `arccos(|x|) = 2 arcsin(sqrt((1 - |x|) / 2))`. At 1/2
    itself, each function takes the side on which its angle rounds correctly.
    """
    z = where(outer, fma(abs(x), -0.5, 0.5), x * x)
    return z, Pair.exactly(4 * z).sqrt()


def arcsin(x: Value) -> Value:
    z, chord = _half_angle(x, outer := abs(x) >= 0.5)
    eighths = where(outer, 2, 0, dtype=x.dtype)
    t = choose(outer, -chord, Pair.exactly(abs(x)))
    return copysign(_angle(eighths, t, z, polynomial(z, ARCSIN[x.dtype])), x)


def arccos(x: Value) -> Value:
    z, chord = _half_angle(x, outer := abs(x) > 0.5)
    eighths = where(outer, where(x < 0, 4, 0, dtype=x.dtype), 2)
    t = choose(outer, choose(x < 0, -chord, chord), Pair.exactly(-x))
    return _angle(eighths, t, z, polynomial(z, ARCSIN[x.dtype]))


def _rotate(y: Value, x: Value) -> tuple[Value, Value]:
    """How many eighths of a turn bring a point of the first quadrant near the x axis, and its slope there."""
    flat, steep = (y < _FLAT * x) | equal(y, 0), x < _FLAT * y
    shrink = where(x > 1, 0.5, 1, dtype=x.dtype)  # lest `y + x` overflow
    rise = where(flat, y, where(steep, -x, (y - x) * shrink))
    run = where(flat, x, where(steep, y, y * shrink + x * shrink))
    eighths = where(flat, 0, where(steep, 2, 1, dtype=x.dtype))
    return eighths, where(equal(y, x), 0, rise / run)  # also for two zeros or two infinities


def _arctan(eighths: Value, t: Value) -> Value:
    return _angle(eighths, Pair.exactly(t), t * t, polynomial(t * t, ARCTAN[t.dtype]))


def arctan(x: Value) -> Value:
    return copysign(_arctan(*_rotate(abs(x), constant(1, x.dtype))), x)


def arctan2(y: Value, x: Value) -> Value:
    eighths, t = _rotate(abs(y), abs(x))
    left = top_bit(x)
    return copysign(_arctan(where(left, 4 - eighths, eighths), where(left, -t, t)), y)


def _dominance(x: Value) -> float:
    """A ratio of two numbers at which the square of the smaller is lost beside the square of the larger."""
    return 2.0 ** (format_of(x).fraction_bits // 2 + 2)


def _log_of_root_sum(x: Value, offset: int) -> Value:
    """`log(x + sqrt(x**2 + offset))`. For a large `x`, whose square may overflow, it is `log(2 x)`."""
    root = (exact_product(x, x) + constant(offset, x.dtype)).normalized().sqrt()
    large = x > _dominance(x)
    return log_of_pair(choose(large, Pair.exactly(x), root + x), where(large, 1, 0, dtype=x.dtype))


def _odd_extension(x: Value, magnitude: Value) -> Value:
    """An odd function of slope 1 at 0, from its value at `|x|`. Near 0, a pair about 1 has too few digits."""
    return where(abs(x) < 1 / _dominance(x), x, copysign(magnitude, x))


def arcsinh(x: Value) -> Value:
    return _odd_extension(x, _log_of_root_sum(abs(x), 1))


def arccosh(x: Value) -> Value:
    return _log_of_root_sum(where(x < 1, math.nan, x), -1)


def arctanh(x: Value) -> Value:
    return _odd_extension(x, 0.5 * log_of_pair(ordered_sum(1, abs(x)) / ordered_sum(1, -abs(x))))
