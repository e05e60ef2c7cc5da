"""The elementwise primitives, one to a row: the dtypes it takes, its derivatives, its cost and its C name.

A row named after a NumPy ufunc is all that the compiler needs to accept, fold, differentiate and run that ufunc.
A derivative is a formula in the operands and then the result. It serves forward and reverse mode alike, and is
written to keep its digits wherever the true derivative is representable. These derivatives are for real operands:
`passes/split_complex` has a formula for each row that takes complex ones, and runs before any derivative is taken.

A comparison that only picks between formulas of one smooth function takes `stop_gradient` of its operands. Otherwise a
tie would be taken for a singular point, and a limit sought there.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from wengert.dialects.elementwise import Primitive
from wengert.dialects.ir import Operand, Value
from wengert.dialects.types import DType, complex_dtype, real_dtype

FLOAT, COMPLEX, INEXACT, INTEGER, REAL, NUMBER, BITS, ANY = "f", "c", "fc", "iu", "fiu", "fiuc", "biu", "bfiuc"
_LN2, _LN10, _ERF_DERIVATIVE = math.log(2), math.log(10), 2 / math.sqrt(math.pi)


def _one(*_: Value) -> Operand:
    return 1


def _function(name: str, libm: str, *partials: Callable[..., Operand], cost: int = 20) -> Primitive:
    return Primitive(name, FLOAT, partials, cost, libm)


def _analytic(name: str, libm: str, derivative: Callable[..., Operand]) -> Primitive:
    """A function that takes complex numbers too."""
    return Primitive(name, INEXACT, [derivative], 20, libm)


def _join(real: Any, imag: Any) -> Any:
    return np.stack(np.broadcast_arrays(real, imag), -1).view(complex_dtype(real.dtype))[..., 0]


def _share(a: Value, b: Value) -> Value:
    """How much of the larger of two values is `a`. Ties share equally, and a NaN stays one."""
    tie = where(equal(a, b), 0.5, math.nan, dtype=a.dtype)
    return where(a > b, 1, where(a < b, 0, tie))


def _over_radius(a: Value, radius: Value) -> Value:
    """`a / radius`, which is 0 at the origin."""
    return a / where(equal(radius, 0), 1, radius)


def _over_radius_squared(a: Value, b: Value) -> Value:
    return a / hypot(a, b) / hypot(a, b)


def _one_minus_square(x: Value) -> Value:
    """The factors keep its digits near 1, but would cancel in its own derivative near 0."""
    return where(abs(stop_gradient(x)) < 0.5, 1 - square(x), (1 - x) * (1 + x))


def _logistic(x: Value) -> Value:
    """`1 / (1 + exp(-x))`, with no overflow. `abs` would lose the second derivative at 0."""
    is_negative = stop_gradient(x) < 0
    small = exp(where(is_negative, x, -x))
    return where(is_negative, small, 1) / (1 + small)


def _erfcx_derivative(x: Value, y: Value) -> Value:
    """The terms of the formula cancel for a large `x`, where the asymptotic series takes over."""
    is_large = stop_gradient(x) > 8
    large = where(is_large, x, 8)
    series = z = 0.5 / large / large
    for k in range(35, 1, -2):
        series = z * (1 - k * series)
    return where(is_large, -_ERF_DERIVATIVE * series, 2 * x * y - _ERF_DERIVATIVE)


def _erfcinv_derivative(x: Value, y: Value) -> Value:
    """In the tail, `exp(y**2)` would magnify the rounding of `y`."""
    return where(stop_gradient(x) < 0.5, erfcx(y) / x, exp(square(y))) / -_ERF_DERIVATIVE


def gap(a: Value, b: Value) -> Value:
    """`a - b`, but 0 between equal infinities."""
    return where(equal(stop_gradient(a), stop_gradient(b)) & equal(abs(a), math.inf), 0, a - b)


# A row that a derivative above it refers to is annotated, since its type cannot be inferred there.

# Arithmetic.
add = Primitive("add", NUMBER, [_one, _one])
subtract = Primitive("subtract", NUMBER, [_one, lambda a, b, y: -1])
multiply = Primitive("multiply", NUMBER, [lambda a, b, y: b, lambda a, b, y: a])
divide = Primitive("divide", INEXACT, [lambda a, b, y: 1 / b, lambda a, b, y: -(y / b)], cost=6)
negative = Primitive("negative", NUMBER, [lambda x, y: -1])
square = Primitive("square", NUMBER, [lambda x, y: 2 * x])
sqrt = Primitive("sqrt", INEXACT, [lambda x, y: 0.5 / abs(y)], cost=8)
floor_divide = Primitive("floor_divide", REAL, [None, None], cost=12)
remainder = Primitive("remainder", REAL, [_one, lambda a, b, y: -(a // b)], cost=12)
fmod = Primitive("fmod", REAL, [_one, lambda a, b, y: -rint((a - y) / b)], cost=12, libm="fmod")
power = Primitive(
    "power",
    NUMBER,
    [lambda x, p, y: chain(p, x ** (p - 1)), lambda x, p, y: chain(y, log(x))],
    cost=60,
    libm="pow",
)

# Kinks and steps.
absolute = Primitive("absolute", NUMBER, [lambda x, y: sign(x)], gives=real_dtype)
maximum = Primitive("maximum", NUMBER, [lambda a, b, y: _share(a, b), lambda a, b, y: _share(b, a)], cost=2)
minimum = Primitive("minimum", NUMBER, [lambda a, b, y: _share(b, a), lambda a, b, y: _share(a, b)], cost=2)
copysign: Primitive = Primitive("copysign", FLOAT, [lambda a, b, y: sign(a) * copysign(1, b), None])
nextafter = Primitive("nextafter", FLOAT, [_one, None], cost=6)
sign: Primitive = Primitive("sign", NUMBER, [None], cost=2)
floor = Primitive("floor", FLOAT, [None])
ceil = Primitive("ceil", FLOAT, [None])
trunc = Primitive("trunc", FLOAT, [None])
rint: Primitive = Primitive("rint", INEXACT, [None])

# Elementary functions.
exp = _analytic("exp", "exp", lambda x, y: y)
exp2 = _analytic("exp2", "exp2", lambda x, y: y * _LN2)
expm1 = _analytic("expm1", "expm1", lambda x, y: exp(x))
log: Primitive = _analytic("log", "log", lambda x, y: where(x < 0, math.nan, 1 / abs(x)))
log2 = _analytic("log2", "log2", lambda x, y: where(x < 0, math.nan, (1 / _LN2) / abs(x)))
log10 = _analytic("log10", "log10", lambda x, y: where(x < 0, math.nan, (1 / _LN10) / abs(x)))
log1p = _analytic("log1p", "log1p", lambda x, y: where(x < -1, math.nan, 1 / (1 + x)))
cbrt = _function("cbrt", "cbrt", lambda x, y: (1 / 3) / square(y))
sin = _analytic("sin", "sin", lambda x, y: cos(x))
cos: Primitive = _analytic("cos", "cos", lambda x, y: -sin(x))
tan = _analytic("tan", "tan", lambda x, y: 1 + square(y))
arcsin = _analytic("arcsin", "asin", lambda x, y: 1 / sqrt(_one_minus_square(x)))
arccos = _analytic("arccos", "acos", lambda x, y: -1 / sqrt(_one_minus_square(x)))
arctan = _analytic("arctan", "atan", lambda x, y: 1 / (1 + square(x)))
sinh = _analytic("sinh", "sinh", lambda x, y: cosh(x))
cosh: Primitive = _analytic("cosh", "cosh", lambda x, y: sinh(x))
tanh = _analytic("tanh", "tanh", lambda x, y: sech_squared(x))
arcsinh = _analytic("arcsinh", "asinh", lambda x, y: 1 / hypot(x, 1))
arccosh = _analytic("arccosh", "acosh", lambda x, y: 1 / (sqrt(x - 1) * sqrt(x + 1)))
arctanh = _analytic("arctanh", "atanh", lambda x, y: where(abs(x) > 1, math.nan, 1 / _one_minus_square(x)))
hypot: Primitive = _function("hypot", "hypot", lambda a, b, y: _over_radius(a, y), lambda a, b, y: _over_radius(b, y))
arctan2 = _function(
    "arctan2", "atan2", lambda a, b, y: _over_radius_squared(b, a), lambda a, b, y: -_over_radius_squared(a, b)
)
logaddexp = Primitive(
    "logaddexp", FLOAT, [lambda a, b, y: _logistic(gap(a, b)), lambda a, b, y: _logistic(gap(b, a))], cost=40
)
sech_squared: Primitive = Primitive(
    "sech_squared", FLOAT, [lambda x, y: -2 * y * tanh(x)], cost=20, compute=lambda x: (1 / np.cosh(x)) ** 2
)
"""The derivative of tanh. `1 - tanh(x)**2` has no digits left in the tails."""

# Special functions, which mean what SciPy's do.
erf = _function("erf", "erf", lambda x, y: _ERF_DERIVATIVE * exp(-square(x)), cost=60)
erfc = _function("erfc", "erfc", lambda x, y: -_ERF_DERIVATIVE * exp(-square(x)), cost=60)
erfcx = Primitive("erfcx", FLOAT, [_erfcx_derivative], cost=60)
erfinv = Primitive("erfinv", FLOAT, [lambda x, y: exp(square(y)) / _ERF_DERIVATIVE], cost=40)
erfcinv = Primitive("erfcinv", FLOAT, [_erfcinv_derivative], cost=40)
gamma = _function("gamma", "tgamma", lambda x, y: y * digamma(x), cost=100)
gammaln = _function("gammaln", "lgamma", lambda x, y: digamma(x), cost=60)
"""As in C, it is positive at `-inf`."""
digamma: Primitive = Primitive("digamma", FLOAT, [lambda x, y: zeta(2, x)], cost=60)
zeta: Primitive = Primitive("zeta", FLOAT, [None, lambda s, x, y: -s * zeta(s + 1, x)], cost=100)
"""The sum of `(x + k)**-s` over `k >= 0`, for a whole `s >= 2`. The derivatives of `digamma` are multiples of it."""

# Comparisons and bits. `a > b` is `b < a`.
less = Primitive("less", ANY, [None, None], compares=True)
less_equal = Primitive("less_equal", ANY, [None, None], compares=True)
equal = Primitive("equal", ANY, [None, None], compares=True)
not_equal = Primitive("not_equal", ANY, [None, None], compares=True)
bitwise_and = Primitive("bitwise_and", BITS, arity=2)
bitwise_or = Primitive("bitwise_or", BITS, arity=2)
bitwise_xor = Primitive("bitwise_xor", BITS, arity=2)
invert = Primitive("invert", BITS, arity=1)
left_shift = Primitive("left_shift", INTEGER, arity=2)
right_shift = Primitive("right_shift", INTEGER, arity=2)

# The parts of complex numbers.
from_parts = Primitive("complex", FLOAT, arity=2, gives=complex_dtype, compute=_join)
real = Primitive("real", COMPLEX, arity=1, gives=real_dtype, compute=np.real)
imag = Primitive("imag", COMPLEX, arity=1, gives=real_dtype, compute=np.imag)

# Linear in their data, so that a tangent goes through the very same op.
where: Primitive = Primitive("where", ANY, arity=3, conditions=1, compute=np.where)
convert = Primitive("convert", ANY, arity=1, converts=True, compute=np.asarray)

# The chain rule's own arithmetic.
stop_gradient: Primitive = Primitive("stop_gradient", INEXACT, [None], compute=np.asarray)
straight_through = Primitive(
    "straight_through", INEXACT, [None, _one], compute=lambda *both: np.broadcast_arrays(*both)[0]
)
"""The value of the first operand, with the derivative of the second."""
singular_where = Primitive("singular_where", INEXACT, [None, _one], conditions=1)
"""The second operand. Where the first holds, the rule that gives its derivative cannot be trusted."""
singular_within = Primitive("singular_within", INEXACT, [None, _one], conditions=1)
"""As `singular_where`, for a condition with a tolerance. It goes on holding for some way around the singular point."""
leap = Primitive("leap", FLOAT, [None, None, None, _one], conditions=1)
"""The last operand, a result of a loop. Where the first holds, the loop's error has leapt under its tolerance."""
nearby = Primitive("nearby", FLOAT, [_one])
"""The operand, which is a point that stands in for a singular one. By this an outer derivative knows of the limit."""
inner_point = Primitive("inner_point", FLOAT, [_one, None, None])
"""The first operand, at which a derivative inside another is taken. By the others, an outer search can move it."""
jitter = Primitive("jitter", FLOAT, [_one, None, None], cost=4)
"""The first operand, moved by a few ulp. How far is a hash of the others: the low half of a key's fraction, and a seed.

It stays as it is if either is zero.
"""
deferred = Primitive("deferred", "b", arity=1, compute=np.asarray)
"""The operand. What it leads to is compiled only once a call has found it true, as for a singular point."""
accumulate = Primitive("accumulate", NUMBER, [_one, _one], compute=np.add)
"""Addition where the sign of a zero does not matter, as in a reduction, so that zero terms fold away."""
fusible_multiply = Primitive("fusible_multiply", NUMBER, multiply.partials, compute=np.multiply)
"""A product that may be fused with an `accumulate`, as in a tangent or a matrix product. No other ever is."""
chain: Primitive = Primitive(
    "chain",
    FLOAT,
    multiply.partials,
    compute=lambda a, b: np.where((a == 0) | (b == 0), 0, a * b),
)
"""Multiplication where zero times anything is zero, infinity and NaN included."""


def cast(value: Value, dtype: DType) -> Value:
    return value if value.dtype == dtype else convert(value, dtype=dtype)


def conjugate(value: Value) -> Value:
    return from_parts(real(value), -imag(value)) if value.dtype.kind == "c" else value


def is_nan(value: Value) -> Value:
    return not_equal(value, value)
