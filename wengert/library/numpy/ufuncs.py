"""NumPy's ufuncs that take numbers apart: into bits, factors, or a fraction and an exponent."""

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient
from wengert.library.registry import implements
from wengert.library.support.types import Array


@implements(np.ldexp)
def ldexp(x: Array, n: Array) -> Array:
    """In three factors, since `2**n` may be out of range. The smallest goes first, so only the last rounding shows."""
    stride = -np.finfo(x.dtype).minexp
    n = np.clip(n, -3 * stride, 3 * stride)
    last = np.clip(n, -stride, stride)
    middle = np.clip(n - last, -stride, stride)
    for step in (n - last - middle, middle, last):
        x = x * np.exp2(step.astype(x.dtype))
    return x


def _as_float(x: ArrayLike) -> Array:
    """In the dtype that NumPy's ufuncs of one float would compute in."""
    return np.positive(x, dtype=np.sqrt(x).dtype)


_NO_EXPONENT = int(np.frexp(np.inf)[1])
"""C leaves it open for an infinity or a NaN. It is 0 on Linux, and -1 on Windows."""


@implements(np.frexp)
def frexp(x: ArrayLike) -> tuple[Array, Array]:
    x = _as_float(x)
    ordinary = np.isfinite(x) & (x != 0)
    guess = np.where(ordinary, np.rint(np.log2(abs(x))), 0).astype(np.intc)
    fraction = np.ldexp(x, -guess)
    high = ordinary & (abs(fraction) >= 1)
    return np.where(high, fraction / 2, fraction)[()], np.where(np.isfinite(x), guess + high, _NO_EXPONENT)[()]


@implements(np.modf)
def modf(x: ArrayLike) -> tuple[Array, Array]:
    x = _as_float(x)
    whole = np.trunc(x)
    fraction = np.where(np.isinf(x), 0, x - whole)
    # A zero takes the sign of `x`. `copysign` would lose its derivative, which is 1.
    return np.where(np.signbit(stop_gradient(x)), -(0 - fraction), fraction)[()], whole


@implements(np.spacing)
def spacing(x: Array) -> Array:
    return np.nextafter(x, np.where(x < 0, -np.inf, np.inf).astype(x.dtype)) - x


def _magnitude(n: Array) -> Array:
    """As an unsigned integer, which can hold the magnitude of the most negative integer too."""
    return abs(n).astype(f"uint{8 * n.dtype.itemsize}")


def _gcd(a: ArrayLike, b: Array) -> Array:
    a, b = np.broadcast_arrays(a, b)
    while np.any(b != 0):
        a, b = np.where(b != 0, b, a), np.asarray(a % b)  # the remainder by 0 is 0
    return a


@implements(np.gcd)
def gcd(a: Array, b: Array) -> Array:
    return _gcd(_magnitude(a), _magnitude(b)).astype(a.dtype)


@implements(np.lcm)
def lcm(a: Array, b: Array) -> Array:
    return (_magnitude(a) // _gcd(_magnitude(a), _magnitude(b)) * _magnitude(b)).astype(a.dtype)


@implements(np.bitwise_count)
def bitwise_count(n: Array) -> Array:
    """Neighbouring fields of bits are added, and each round doubles their width."""
    counts, width = _magnitude(n), 8 * n.dtype.itemsize
    for field in (1, 2, 4, 8, 16, 32)[: width.bit_length() - 1]:
        mask = counts.dtype.type((2**width - 1) // (2**field + 1))
        counts = (counts & mask) + ((counts >> field) & mask)
    return counts.astype(np.uint8)
