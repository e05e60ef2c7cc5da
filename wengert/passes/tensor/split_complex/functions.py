"""Each elementwise primitive on complex numbers, as a formula in real ones. `FORMULAS` is the table.

A result overflows only where the true one does. On a branch cut the sign of a zero part chooses the side, for the
derivative as for the value. The inverse functions are W. Kahan's, from "Branch cuts for complex elementary functions".
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from wengert.dialects import primitives as p
from wengert.dialects.builder import constant
from wengert.dialects.ir import Value
from wengert.dialects.primitives import copysign, equal, is_nan, where
from wengert.dialects.shapes import splat_of
from wengert.dialects.types import BOOL, I32, DType, real_dtype
from wengert.passes.tensor.split_complex.arithmetic import Complex, Holomorphic, chained, choose, partwise

_LN2, _LN10 = math.log(2), math.log(10)

MOST_FACTORS = 100
"""NumPy takes a whole power below this by multiplication."""


def _largest(x: Value) -> float:
    return float(np.finfo(x.dtype).max)


def _is_infinite(z: Complex) -> Value:
    return equal(abs(z.re), math.inf) | equal(abs(z.im), math.inf)


def _larger_part(z: Complex) -> Value:
    return p.maximum(abs(z.re), abs(z.im))


def _finite(z: Complex) -> Complex:
    """With the largest float for an infinity, which keeps the direction."""

    def clipped(part: Value) -> Value:
        return where(equal(abs(part), math.inf), copysign(_largest(part), p.stop_gradient(part)), part)

    return partwise(clipped, z)


def has_nan(z: Complex) -> Value:
    return is_nan(z.re) | is_nan(z.im)


def is_same(a: Complex, b: Complex) -> Value:
    return equal(a.re, b.re) & equal(a.im, b.im)


def _ordered(compare: Callable[[Value, Value], Value], a: Complex, b: Complex) -> Value:
    """By the real parts, and then by the imaginary ones."""
    return ((a.re < b.re) & ~is_nan(a.im) & ~is_nan(b.im)) | (equal(a.re, b.re) & compare(a.im, b.im))


def _extreme(of_reals: Callable[[Value, Value], Value], first_wins: Value, a: Complex, b: Complex) -> Complex:
    """A tie goes through the real primitive, which shares the derivative."""
    return choose(is_same(a, b), partwise(of_reals, a, b), choose(first_wins | has_nan(a), a, b))


def _absolute(z: Complex) -> Value:
    return p.hypot(*z)


def _sign(z: Complex) -> Complex:
    z = _finite(z)
    size = p.stop_gradient(_larger_part(z))
    scaled = partwise(lambda part: where(equal(size, 0), 1, part / size), z)
    return partwise(lambda part: where(equal(size, 0), 0, part / _absolute(scaled)), scaled)


def converted(dtype: DType, x: Complex | Value) -> Complex | Value:
    part = real_dtype(dtype)
    if isinstance(x, Value):
        return Complex.of(p.cast(x, part), constant(0, part))
    if dtype.kind == "c":
        return partwise(lambda value: p.cast(value, part), x)
    return p.cast(x.re, BOOL) | p.cast(x.im, BOOL) if dtype == BOOL else p.cast(x.re, dtype)


# Exponentials.


def _grown(wave: Value, growth: Value, rest: Value) -> Value:
    """`wave * growth * rest`, which is a zero where the wave is, however far the others have overflowed."""
    return where(equal(wave, 0), wave * copysign(1, growth), wave * growth * rest)


def _exp(z: Complex) -> Complex:
    """Near overflow the growth is taken in two halves, since the wave may bring the product back in range."""
    x, y = z
    if z.is_imaginary:
        return Complex(p.cos(y), p.sin(y))
    is_large = x > math.log(_largest(x)) - 1
    growth = p.exp(where(is_large, 0.5 * x, x))
    rest = where(is_large, growth, 1)
    return Complex(p.cos(y) * growth * rest, _grown(p.sin(y), growth, rest))


def _expm1(z: Complex) -> Complex:
    (x, y), whole = z, _exp(z)
    return Complex(where(x > 1, whole.re - 1, p.expm1(x) * p.cos(y) - 2 * p.square(p.sin(0.5 * y))), whole.im)


def _hyperbolic(is_odd: bool, z: Complex) -> Complex:
    """`sinh` or `cosh`."""
    x, y = z
    is_large = abs(x) > math.log(_largest(x)) - 1
    half = p.exp(0.5 * abs(x))
    odd, even = where(is_large, copysign(0.5 * half, x), p.sinh(x)), where(is_large, 0.5 * half, p.cosh(x))
    first, second = (odd, even) if is_odd else (even, odd)
    rest = where(is_large, half, 1)
    return Complex(p.cos(y) * first * rest, _grown(p.sin(y), second, rest))


def _tanh(z: Complex) -> Complex:
    """By the addition formula, in terms that are all bounded."""
    h, t = p.tanh(z.re), p.tan(z.im)
    scale = 1 + p.square(h * t)
    return Complex(h * (1 + t * t) / scale, t * p.sech_squared(z.re) / scale)


def _sech_squared(z: Complex) -> Complex:
    t = p.tan(z.im)
    turn = 1 / Complex(constant(1, t.dtype), p.tanh(z.re) * t)
    return partwise(lambda part: part * (1 + t * t) * p.sech_squared(z.re), turn * turn)


# Roots, logarithms and powers.


def _sqrt(z: Complex) -> Complex:
    x, y = z
    size, info = _larger_part(z), np.finfo(x.dtype)
    unit = where(
        size > float(info.max) / 4, 0.5, where(size < float(info.tiny / info.eps), 2.0**info.nmant, 1, dtype=x.dtype)
    )
    a, b = (part * p.square(unit) for part in z)
    root = p.sqrt(0.5 * (abs(a) + p.hypot(a, b))) / unit
    other = abs(y) / where(equal(root, 0), 1, 2 * root)
    major, minor = (where(equal(abs(y), math.inf), math.inf, part) for part in (root, other))
    return Complex(where(x < 0, minor, major), copysign(where(x < 0, major, minor), y))


def _log(z: Complex) -> Complex:
    larger, smaller = _larger_part(z), p.minimum(abs(z.re), abs(z.im))
    size = p.log(larger) + 0.5 * p.log1p(p.square(smaller / where(equal(larger, 0), 1, larger)))
    return Complex(where(_is_infinite(z), math.inf, size), p.arctan2(z.im, z.re))


def _log1p(z: Complex) -> Complex:
    (x, y), whole = z, _log(z + 1)
    return Complex(where(_larger_part(z) < 0.5, 0.5 * p.log1p(x * (2 + x) + y * y), whole.re), whole.im)


def _whole_power(z: Complex, n: int) -> Complex:
    if n <= 1:
        return 1 / _whole_power(z, -n) if n < 0 else z if n else z.number(1)
    half = _whole_power(z * z, n // 2)
    return z * half if n % 2 else half


def _any_power(z: Complex, w: Complex) -> Complex:
    """A whole exponent multiplies, so that `(-1) ** 2` has no imaginary part."""
    is_whole = equal(w.im, 0) & equal(p.rint(w.re), w.re) & (abs(w.re) < MOST_FACTORS)
    count, product, factor = p.cast(where(is_whole, abs(w.re), 0), I32), z.number(1), z
    for bit in range(MOST_FACTORS.bit_length()):
        is_first = equal(count % 2**bit, 0)
        product = choose(equal(count >> bit & 1, 1), choose(is_first, factor, product * factor), product)
        factor = factor * factor
    result = choose(is_whole, choose(w.re < 0, 1 / product, product), _exp(w * _log(z)))
    at_zero = where(w.re > 0, 0, math.nan, dtype=z.re.dtype)
    return choose(is_same(z, z.number(0)) & ~is_same(w, w.number(0)), Complex(at_zero, at_zero), result)


def _power(z: Complex, w: Complex) -> Complex:
    scalar = splat_of(w.re)
    n = float(scalar.constant) if w.is_real and scalar is not None and scalar.constant is not None else math.nan
    if n == 0.5:
        return sqrt(z)
    if not n.is_integer() or abs(n) >= MOST_FACTORS:
        return power(z, w)
    if n == 2:
        return z * z
    # NumPy's other powers of zero have no minus signs. Adding them away leaves the derivatives alone.
    unsigning = where(is_same(z, z.number(0)), 0.0, -0.0, dtype=z.re.dtype)
    return partwise(lambda part: part + unsigning, _whole_power(z, int(n)))


# Inverse functions.


def _tamed(z: Complex) -> tuple[Complex, Value]:
    """`z`, or a quarter of it if it is near overflow, and the logarithm of what was taken out."""
    is_huge = _larger_part(z) > _largest(z.re) / 4
    taken = where(_is_infinite(z), math.inf, where(is_huge, 2 * _LN2, 0, dtype=z.re.dtype))
    return choose(is_huge, 0.25 * _finite(z), z), taken


def _arcsin(z: Complex) -> Complex:
    z, taken = _tamed(z)
    (a, b), (c, d) = _sqrt(1 - z), _sqrt(1 + z)
    return Complex(p.arctan2(z.re, a * c - b * d), copysign(p.arcsinh(abs(a * d - b * c)) + taken, z.im))


def _arccos(z: Complex) -> Complex:
    tame, _ = _tamed(z)
    angle = 2 * p.arctan2(_sqrt(1 - tame).re, _sqrt(1 + tame).re)
    return Complex(where(is_nan(z.re), z.re, angle), -_arcsin(z).im)  # beside an infinity, the roots lose a NaN


def _arccosh(z: Complex) -> Complex:
    angle, size = _arccos(z)
    return Complex(abs(size), copysign(angle, z.im))


def _arctanh(z: Complex) -> Complex:
    x, y = _finite(z)
    distance = p.hypot(1 - abs(x), y)
    near = 0.5 * (p.log(p.hypot(1 + abs(x), y)) - p.log(distance))
    size = where(distance < 0.5, near, 0.25 * p.log1p(4 * (abs(x) / distance) / distance))
    return Complex(copysign(size, x), 0.5 * p.arctan2(y, 0.5 * ((1 - x) * (1 + x) - y * y)))


# A row that a derivative refers to is annotated, since its type cannot be inferred there.

exp: Holomorphic = Holomorphic(_exp, lambda z, y: y)
log: Holomorphic = Holomorphic(_log, lambda z, y: 1 / z, uncut=(0, math.inf))
sqrt: Holomorphic = Holomorphic(_sqrt, lambda z, y: 0.5 / y, uncut=(0, math.inf))
power: Holomorphic = Holomorphic(
    _any_power, lambda z, w, y: chained(w, power(z, w - 1)), lambda z, w, y: chained(y, log(z)), uncut=(0, math.inf)
)
sinh: Holomorphic = Holomorphic(partial(_hyperbolic, True), lambda z, y: cosh(z))
cosh: Holomorphic = Holomorphic(partial(_hyperbolic, False), lambda z, y: sinh(z))
tanh: Holomorphic = Holomorphic(_tanh, lambda z, y: sech_squared(z))
arcsin: Holomorphic = Holomorphic(_arcsin, lambda z, y: arcsin_derivative(z), uncut=(-1, 1))
arctanh: Holomorphic = Holomorphic(_arctanh, lambda z, y: arctanh_derivative(z), uncut=(-1, 1))

# Derivatives whose factors would cancel in their own derivatives.
sech_squared: Holomorphic = Holomorphic(_sech_squared, lambda z, y: -2 * y * tanh(z))
arcsin_derivative: Holomorphic = Holomorphic(lambda z: 1 / (_sqrt(1 - z) * _sqrt(1 + z)), lambda z, y: z * y * y * y)
arccosh_derivative: Holomorphic = Holomorphic(lambda z: 1 / (_sqrt(z - 1) * _sqrt(z + 1)), lambda z, y: -z * y * y * y)
arctanh_derivative: Holomorphic = Holomorphic(lambda z: 1 / (1 - z) / (1 + z), lambda z, y: 2 * z * y * y)

FORMULAS: dict[str, Callable[..., Complex | Value]] = {
    "complex": Complex.of,
    "real": lambda z: z.re,
    "imag": lambda z: z.im,
    "where": choose,
    "singular_where": lambda condition, z: partwise(partial(p.singular_where, condition), z),
    "singular_within": lambda condition, z: partwise(partial(p.singular_within, condition), z),
    **{name: partial(partwise, getattr(p, name)) for name in ("add", "accumulate", "subtract", "negative")},
    **{name: partial(partwise, getattr(p, name)) for name in ("rint", "stop_gradient", "straight_through")},
    **dict.fromkeys(("multiply", "fusible_multiply"), lambda a, b: a * b),
    "divide": lambda a, b: a / b,
    "square": lambda z: z * z,
    "power": _power,
    "sqrt": sqrt,
    "absolute": _absolute,
    "sign": _sign,
    "equal": is_same,
    "not_equal": lambda a, b: ~is_same(a, b),
    "less": partial(_ordered, p.less),
    "less_equal": partial(_ordered, p.less_equal),
    "maximum": lambda a, b: _extreme(p.maximum, _ordered(p.less, b, a), a, b),
    "minimum": lambda a, b: _extreme(p.minimum, _ordered(p.less, a, b), a, b),
    "exp": exp,
    "exp2": lambda z: exp(z * _LN2),
    "expm1": Holomorphic(_expm1, lambda z, y: exp(z)),
    "log": log,
    "log2": lambda z: log(z) * (1 / _LN2),
    "log10": lambda z: log(z) * (1 / _LN10),
    "log1p": Holomorphic(_log1p, lambda z, y: 1 / (1 + z), uncut=(-1, math.inf)),
    "sinh": sinh,
    "cosh": cosh,
    "tanh": tanh,
    "sin": lambda z: sinh(z.turned()).turned_back(),
    "cos": lambda z: cosh(z.turned()),
    "tan": lambda z: tanh(z.turned()).turned_back(),
    "arcsin": arcsin,
    "arccos": Holomorphic(_arccos, lambda z, y: -arcsin_derivative(z), uncut=(-1, 1)),
    "arctan": lambda z: arctanh(z.turned()).turned_back(),
    "arcsinh": lambda z: arcsin(z.turned()).turned_back(),
    "arccosh": Holomorphic(_arccosh, lambda z, y: arccosh_derivative(z), uncut=(1, math.inf)),
    "arctanh": arctanh,
}
