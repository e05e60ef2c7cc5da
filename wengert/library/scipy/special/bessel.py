"""The Bessel functions of the first kind and the modified ones, of orders 0 and 1.

Each modified one is a power series up to `_LARGE` and an asymptotic series beyond. The terms of either have one sign,
and so have those of their derivatives, so no rule is needed. The power series of the others would cancel, so up to
`_LARGE` they are Bessel's integrals, on which the midpoint rule converges faster than exponentially.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient
from wengert.library.registry import implements
from wengert.library.support.arguments import as_inexact
from wengert.library.support.formulas import in_double, series
from wengert.library.support.types import Array

_LARGE = 20
_POWER_SERIES = tuple(tuple(1 / (math.factorial(k) * math.factorial(k + n)) for k in range(36)) for n in (0, 1))
_ASYMPTOTIC_SERIES = tuple(
    tuple(math.prod(((2 * j - 1) ** 2 - 4 * n * n) / (8 * j) for j in range(1, k + 1)) * 1.0 for k in range(26))
    for n in (0, 1)
)
_SINES = tuple(math.sin((k + 0.5) * math.pi / 30) for k in range(15))


def _split(x: Array) -> tuple[Array, Array]:
    """Where `x` is below `_LARGE`, and an argument for the asymptotic series that stays clear of their pole."""
    is_near = abs(stop_gradient(x)) < _LARGE
    return is_near, np.where(is_near, _LARGE, x)


def _near(n: int, x: Array) -> Array:
    return series(x * x / 4, _POWER_SERIES[n]) * (x / 2) ** n


def _far_scaled(n: int, x: Array) -> Array:
    return series(1 / abs(x), _ASYMPTOTIC_SERIES[n]) / np.sqrt(abs(x)) * (np.sign(x) ** n / math.sqrt(2 * math.pi))


def _plain(n: int, x: Array) -> Array:
    is_near, large = _split(x)
    half = np.exp(abs(large) / 2)  # the whole would overflow before the result does
    return np.where(is_near, _near(n, x), half * _far_scaled(n, large) * half)


def _scaled(n: int, x: Array) -> Array:
    is_near, large = _split(x)
    return np.where(is_near, _near(n, x) * np.exp(-abs(x)), _far_scaled(n, large))


def _oscillating(n: int, x: Array) -> Array:
    near = sum([sine * np.sin(x * sine) if n else np.cos(x * sine) for sine in _SINES]) / len(_SINES)
    is_near, large = _split(x)
    r, terms = abs(large), _ASYMPTOTIC_SERIES[n]
    even, odd = series(-1 / r / r, terms[::2]), series(-1 / r / r, terms[1::2]) / r
    plus, minus = np.sin(r) + np.cos(r), np.sin(r) - np.cos(r)
    far = np.sign(large) * (even * minus - odd * plus) if n else even * plus + odd * minus
    return np.where(is_near, near, far / np.sqrt(r) / math.sqrt(math.pi))


j0 = implements("scipy.special.j0")(in_double(lambda x: _oscillating(0, x)))
j1 = implements("scipy.special.j1")(in_double(lambda x: _oscillating(1, x)))
i0 = implements("scipy.special.i0")(in_double(lambda x: _plain(0, x)))
i1 = implements("scipy.special.i1")(in_double(lambda x: _plain(1, x)))
i0e = implements("scipy.special.i0e")(in_double(lambda x: _scaled(0, x)))
i1e = implements("scipy.special.i1e")(in_double(lambda x: _scaled(1, x)))


@implements(np.i0)
def numpy_i0(x: ArrayLike) -> Array:
    if np.asarray(x).dtype.kind == "c":
        raise TypeError("i0 not supported for complex values")
    return np.asarray(i0(as_inexact(x)))
