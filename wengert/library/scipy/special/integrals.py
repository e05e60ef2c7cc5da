"""The slopes of the Faddeeva function and its kin, the exponential and trigonometric integrals, and Lambert's W."""

import math

import numpy as np

from wengert.compiler.api import stop_gradient
from wengert.library.scipy.special.slopes import choose, like, row, sf
from wengert.library.support.formulas import series
from wengert.library.support.types import Array

_ROOT_PI, _ROOT_TWO = math.sqrt(math.pi), math.sqrt(2)
_FAR = 27.5
"""From here on `exp(-x**2)` underflows, so on and above the real axis the asymptotic series is all of `wofz`."""
_DOUBLE_FACTORIALS = tuple(float(math.prod(range(1, 2 * k, 2))) for k in range(11))


def _faddeeva_slope(z: Array, w: Array) -> Array:
    """The terms of the formula cancel far from 0, except in the sector below it where `w` is huge."""
    at = stop_gradient(z)
    is_far = (abs(at) > _FAR) & ((at.imag >= 0) | (at.real**2 - at.imag**2 > _FAR**2))
    u = 0.5 / np.where(is_far, z, _FAR) ** 2
    return np.where(is_far, -2j / _ROOT_PI * u * series(u, _DOUBLE_FACTORIALS[1:]), 2j / _ROOT_PI - 2 * z * w)


def _dawson_slope(x: Array, y: Array) -> Array:
    at = stop_gradient(x)
    is_far = np.real(at * at) > _FAR**2
    u = 0.5 / np.where(is_far, x, _FAR) ** 2
    return np.where(is_far, -u * series(u, _DOUBLE_FACTORIALS[1:]), 1 - 2 * x * y)


def _voigt(x: Array, sigma: Array, gamma: Array) -> Array:
    """The series is in `sigma**2`, so it holds for a pure Lorentzian."""
    z = x + 1j * gamma
    at, width = stop_gradient((z, sigma))
    is_far = np.where(at.imag * width >= 0, abs(at) ** 2, np.real(at * at)) > 2 * (_FAR * width) ** 2
    far, width = np.where(is_far, z, 1), np.where(is_far, 1, sigma) * _ROOT_TWO
    tail = 1j / (math.pi * far) * series((sigma / far) ** 2, _DOUBLE_FACTORIALS)
    return np.where(is_far, tail.real, sf.wofz(z / width).real / (width * _ROOT_PI))


row("wofz", _faddeeva_slope)
row("dawsn", _dawson_slope)
row("erfi", lambda z, y: 2 / _ROOT_PI * np.exp(z * z))
like("voigt_profile", _voigt)
row("fresnel", lambda z, s, c: (np.sin(math.pi / 2 * z * z), np.cos(math.pi / 2 * z * z)))
row(
    "owens_t",
    lambda h, a, y: (
        np.exp(-h * h / 2) * sf.erf(np.where(h == 0, np.nan_to_num(a), a) * h / _ROOT_TWO) / -math.sqrt(8 * math.pi)
    ),
    lambda h, a, y: np.exp(-h * h * (1 + a * a) / 2) / (math.tau * (1 + a * a)),
)

# For real numbers these have native forms.
row("erf", lambda z, y: 2 / _ROOT_PI * np.exp(-z * z))
row("erfc", lambda z, y: -2 / _ROOT_PI * np.exp(-z * z))
row("erfcx", lambda z, y: 1j * _faddeeva_slope(1j * z, y))
row("ndtr", lambda z, y: np.exp(-z * z / 2) / math.sqrt(math.tau))
row("log_ndtr", lambda z, y: np.exp(-z * z / 2 - y) / math.sqrt(math.tau))


def _sine_ratio(z: Array, sign: float) -> Array:
    """`sin(z) / z`, or with a positive sign, `sinh(z) / z`."""
    terms = tuple(1 / math.factorial(2 * k + 1) for k in tuple(range(10)))
    sine = np.sinh if sign > 0 else np.sin
    return choose(abs(stop_gradient(z)) < 1, lambda x: series(sign * x * x, terms), lambda x: sine(x) / x, z, (0, 1))


def _spence_slope(z: Array, _: Array) -> Array:
    terms = tuple(-1 / k for k in tuple(range(1, 20)))
    is_near = abs(stop_gradient(z) - 1) < 0.1
    return choose(is_near, lambda x: series(1 - x, terms), lambda x: np.log(x) / (1 - x), z, (1, 2))


row("exp1", lambda z, y: -np.exp(-z) / z)
row("expi", lambda z, y: np.exp(z) / z)
row("expn", None, lambda n, x, y: -np.where(n < 1, y + y / x, sf.expn(np.maximum(n - 1, 0), x)))
row("sici", lambda z, si, ci: (_sine_ratio(z, -1), np.cos(z) / z))
row("shichi", lambda z, shi, chi: (_sine_ratio(z, 1), np.cosh(z) / z))
row("spence", _spence_slope)

row("_lambertw", lambda z, k, tol, w: np.exp(-w) / (1 + w), None, None)
row("wrightomega", lambda z, w: w / (1 + w))
