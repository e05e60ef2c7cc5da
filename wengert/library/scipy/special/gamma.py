"""The gamma and beta functions."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient
from wengert.errors import CompileError
from wengert.library.registry import implements
from wengert.library.support.formulas import in_double, primitive, series, with_derivatives
from wengert.library.support.types import Array

LARGE = 10
"""From here on, the terms of Stirling's series below give every digit."""
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_GAMMALN_TAIL = tuple(b / (2 * k * (2 * k - 1)) for k, b in enumerate(BERNOULLI, 1))
_DIGAMMA_TAIL = tuple(b / (2 * k) for k, b in enumerate(BERNOULLI, 1))
_LARGEST = 171
"""The last whole number whose gamma is finite."""

gamma = implements("scipy.special.gamma")(in_double(partial(primitive, "gamma")))
digamma = implements("scipy.special.digamma")(in_double(partial(primitive, "digamma")))


@implements("scipy.special.gammaln")
@in_double
def gammaln(x: Array) -> Array:
    return np.where(x == -np.inf, x, primitive("gammaln", x))


def _is_pole(x: Array) -> Array:
    return (x <= 0) & (x == np.floor(x))


def _parity(n: Array) -> Array:
    """`(-1)**n`."""
    return np.where(n / 2 == np.floor(n / 2), 1.0, -1.0)


@implements("scipy.special.gammasgn")
def gammasgn(x: Array) -> Array:
    sign = np.where(x < 0, _parity(np.floor(x)), np.copysign(1, x))
    return np.where(np.isnan(x) | (_is_pole(x) & (x != 0)), np.nan, sign).astype(x.dtype)


@implements("scipy.special.rgamma")
@in_double
def rgamma(x: Array) -> Array:
    """By reflection below 1/2, so that it is smooth through the poles of `gamma`."""
    constant = stop_gradient(x)
    whole, is_reflected = np.round(constant), constant < 0.5
    y = gamma(np.where(is_reflected, 1 - x, x))
    reflected = _parity(whole) * np.sin(math.pi * (x - whole)) / math.pi * y
    return np.where(is_reflected, np.where(_is_pole(constant) & (1 - constant > _LARGEST), 0, reflected), 1 / y)


@implements("scipy.special.polygamma")
def polygamma(n: ArrayLike, x: ArrayLike) -> Array:
    n, x = np.asarray(n), np.asarray(x)
    if n.dtype.kind not in "biu":
        raise CompileError("the order of polygamma must be an integer", "convert it with `int` or `astype`")
    s, wide = n + 1.0, np.positive(x, dtype=np.float64)
    return np.where(n == 0, digamma(wide), np.where(n < 0, np.nan, _parity(s) * gamma(s) * primitive("zeta", s, wide)))


@implements("scipy.special.multigammaln")
def multigammaln(a: ArrayLike, d: float) -> Array:
    if d != math.floor(d):
        raise ValueError("d should be a positive integer (dimension)")
    a = np.asarray(a)
    if np.any(a <= (d - 1) / 2):
        raise ValueError(f"multigammaln of dimension {d} needs arguments above {(d - 1) / 2}")
    return d * (d - 1) / 4 * math.log(math.pi) + np.sum(gammaln(a[..., None] - np.arange(d) / 2), -1)


def _secant(a: Array, b: Any, coefficients: Sequence[float]) -> Any:
    """`(P(a) - P(b)) / (a - b)` for `P(z) = z * series(z)`, with no subtraction."""
    value = derivative = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        value = value * b + coefficient
        derivative = derivative * a + value
    return derivative


def _digamma_step(x: Array, h: Array) -> Array:
    """`digamma(x + h) - digamma(x)` for a short step, from the difference of each term of its recurrence and series."""
    recurrence = sum([h / (x + k + h) / (x + k) for k in range(LARGE)])
    u, v = 1 / (x + LARGE), 1 / (x + LARGE + h)
    return recurrence + np.log1p(h * u) + h * v * u * (0.5 + (u + v) * _secant(u * u, v * v, _DIGAMMA_TAIL))


def gammaln_step(x: Any, h: Array) -> Array:
    """`gammaln(x + h) - gammaln(x)`, in the same way."""
    recurrence, far = 0.0, x + LARGE
    for k in range(LARGE):
        recurrence += np.log1p(h / (x + k))
    u, v = 1 / far, 1 / (far + h)
    tails = h * u * v * _secant(u, v, [c for term in _GAMMALN_TAIL for c in (term, 0.0)])
    return (far - 0.5) * np.log1p(h * u) + h * (np.log(far + h) - 1) - tails - recurrence


def _betaln_derivatives(a: Array, b: Array) -> list[Array]:
    """The plain formula for the derivative by the greater argument would cancel when the other is small."""
    is_first = stop_gradient(a - b) > 0
    step, of_sum = _digamma_step(np.where(is_first, a, b), np.where(is_first, b, a)), digamma(a + b)
    return [np.where(stop_gradient(abs(h) - x / 2) < 0, -step, digamma(x) - of_sum) for x, h in ((a, b), (b, a))]


def stirling_tail(x: Array) -> Array:
    return series(1 / x / x, _GAMMALN_TAIL) / x


def _ordered(a: Array, b: Array) -> tuple[Array, Array, Array]:
    """Arguments with the same `abs(beta)`, the lesser first, and the sign of the ratio of the two betas.

    Where the poles of `gamma(a)` and `gamma(a + b)` cancel, beta is `(-1)**b beta(1 - a - b, b)`.
    """
    a, b = np.minimum(a, b), np.maximum(a, b)
    reflected = _is_pole(a) & (a > -np.inf) & (b > 0) & (b <= -a) & (b == np.floor(b))
    a, sign = np.where(reflected, 1 - a - b, a), np.where(reflected, _parity(b), 1)
    return np.minimum(a, b), np.maximum(a, b), sign


@with_derivatives(lambda a, b, y: _betaln_derivatives(a, b))
def _betaln(a: Array, b: Array) -> Array:
    """For a large argument, the leading terms of Stirling's series are cancelled by hand."""
    a, b, _ = _ordered(a, b)
    total = a + b
    of_b = stirling_tail(b) - stirling_tail(total) - (b - 0.5) * np.log1p(a / b)
    of_small_a = gammaln(a) + a * (1 - np.log(total))
    of_large_a = stirling_tail(a) + (math.log(2 * math.pi) - np.log(total)) / 2 - (a - 0.5) * np.log1p(b / a)
    large = np.where(a < LARGE, of_small_a, of_large_a) + of_b
    y = np.where((b < LARGE) | (total < LARGE), gammaln(a) + (gammaln(b) - gammaln(total)), large)
    return np.where(_is_pole(a) | _is_pole(b), np.inf, np.where((b == np.inf) & (a < b), -a * b, y))


@with_derivatives(lambda a, b, y: [y * derivative for derivative in _betaln_derivatives(a, b)])
def _beta(a: Array, b: Array) -> Array:
    """A quotient of gammas is the more accurate, as long as they are in range."""
    a, b, sign = _ordered(a, b)
    large, small = np.where(b < -a, a, b), np.where(b < -a, b, a)
    in_range = np.maximum(abs(large), abs(a + b)) < _LARGEST
    by_logarithm = gammasgn(a) * gammasgn(b) * gammasgn(a + b) * np.exp(_betaln(a, b))
    y = sign * np.where(in_range, gamma(large) / gamma(a + b) * gamma(small), by_logarithm)
    return np.where(_is_pole(a) | _is_pole(b), np.inf, np.where(_is_pole(a + b), 0, y))


betaln = implements("scipy.special.betaln")(in_double(_betaln))
beta = implements("scipy.special.beta")(in_double(_beta))
