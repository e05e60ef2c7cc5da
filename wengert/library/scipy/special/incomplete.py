"""The regularised incomplete gamma and beta functions, with derivatives by every argument.

The lesser tail is a series or a continued fraction, summed backwards from a depth that the parameters set. A test for
convergence would stop too soon for the derivatives: at a whole parameter a fraction ends, but its derivative does not.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient, vmap
from wengert.library.registry import implements
from wengert.library.scipy.special.gamma import LARGE, betaln, gamma, gammaln_step, stirling_tail
from wengert.library.scipy.special.normal import ndtr
from wengert.library.support.formulas import in_double
from wengert.library.support.types import Array, Real

_HUGE = 1e12
"""From here on, a normal distribution is as good as the sums, which would take a million terms."""
_SMALL = 0.5
"""Below this parameter the lower tail may be too near 1 to give the upper one."""


def _elementwise(tails: Callable[..., tuple[Real, Real]], *operands: ArrayLike) -> list[Array]:
    arrays = np.broadcast_arrays(*[np.asarray(x, float) for x in operands])
    return [tail.reshape(arrays[0].shape) for tail in vmap(tails)(*[x.ravel() for x in arrays])]


def _depth(a: Array) -> int:
    return 120 + int(10 * np.sqrt(a))


def _deviance(a: Array, x: Array, excess: Array) -> Array:
    """`a log(x / a) - excess`, where `excess` is `x - a`, which the caller may know to more digits."""
    d = excess / a
    return a * (np.where(abs(stop_gradient(d)) < 0.5, np.log1p(d), np.log(x / a)) - d)


def log_beta_kernel(a: Array, b: Array, x: Array, y: Array) -> Array:
    """`log(x**a * y**b / beta(a, b))` for `a` and `b` that are both `LARGE`, where its three terms would cancel."""
    total, excess = a + b, b * x - a * y
    tails = stirling_tail(total) - stirling_tail(a) - stirling_tail(b)
    spread = np.log(a / total * b / math.tau) / 2
    return _deviance(a, total * x, excess) + _deviance(b, total * y, -excess) + tails + spread


def _tails_at_small(a: Array, log_first: Array, ratio: Any) -> tuple[Array, Array]:
    """From the logarithm of `first * (1 + a * sum(t[k] / (a + k)))`, where `t[k] / t[k - 1]` is `ratio(k)`."""
    rest = 0.0
    for k in range(_depth(a), 0, -1):
        rest = (1 / (a + k) + rest) * ratio(k)
    log_lower = log_first - gammaln_step(1.0, a) + np.log1p(a * rest)
    return np.exp(log_lower), -np.expm1(log_lower)


def _gamma_tails(a: Array, x: Array) -> tuple[Real, Real]:
    a0, x0 = stop_gradient((a, x))  # for the choice of a method
    if not (a >= 0 and x >= 0) or (a0 == x0 and (a == 0 or a == np.inf)):
        return np.nan, np.nan
    if a == 0 or x == np.inf:
        return 1.0, 0.0
    if a > _HUGE:
        z = 3 * np.sqrt(a) * np.expm1(np.log1p((x - a) / a) / 3) + 1 / (3 * np.sqrt(a)) if a < np.inf else -a
        return ndtr(z), ndtr(-z)
    if a0 < _SMALL and 0 < x0 < a0 + 1:
        return _tails_at_small(a, a * np.log(x), lambda k: -x / k)
    if a0 < LARGE:
        first = x**a * np.exp(-x / 2) * np.exp(-x / 2) / gamma(a + 1) if x0 < 1e4 else 0.0
    else:
        first = np.exp(_deviance(a, x, x - a) - stirling_tail(a)) / np.sqrt(math.tau * a)
    rest = 0.0
    if x0 < a0 + 1:
        for k in range(_depth(a), 0, -1):
            rest = (1 + rest) * (x / (a + k))
        lower = first * (1 + rest)
        return lower, 1 - lower
    for k in range(_depth(a), 0, -1):
        rest = k * (a - k) / (x - a + (2 * k + 1) + rest)
    upper = first * a / (x - a + 1 + rest)
    return 1 - upper, upper


def _beta_tails(a: Array, b: Array, x: Array, y: Array) -> tuple[Real, Real]:
    a0, b0 = stop_gradient((a, b))
    if not (a >= 0 and b >= 0 and x >= 0 and y >= 0) or (a0 == b0 and (a == 0 or a == np.inf)):
        return np.nan, np.nan
    if a == 0 or b == np.inf:  # all the mass is at 0
        return float(x > 0), float(x == 0)
    if b == 0 or a == np.inf:
        return float(y == 0), float(y > 0)
    if min(a0, b0) > _HUGE:
        deviation = np.sqrt(a / (a + b) * b)
        z, skewness = np.clip((x * b - y * a) / deviation, -50, 50), 2 * (b - a) / (a + b) / deviation
        z -= skewness * (z * z - 1) / 6
        return ndtr(z), ndtr(-z)
    is_upper = stop_gradient(x * (b + 1) - y * (a + 1)) > 0
    if is_upper:
        a, b, x, y = b, a, y, x
    if stop_gradient(a) < _SMALL and x > 0:
        tail, other = _tails_at_small(a, a * np.log(x) + gammaln_step(b, a), lambda k: (k - b) * x / k)
    else:
        tail = _beta_fraction(a, b, x, y)
        other = 1 - tail
    return (other, tail) if is_upper else (tail, other)


def _beta_fraction(a: Array, b: Array, x: Array, y: Array) -> Array:
    """The lower tail, by the even part of the usual fraction, in which nothing cancels as `x` nears 1."""
    least, x0, y0 = min(stop_gradient((a, b))), stop_gradient(x), stop_gradient(y)
    if least < LARGE:
        near_one = np.exp(a * np.log1p(-y)) if y0 < 0.5 else x**a
        first = near_one * np.exp(b * (np.log1p(-x) if x0 < 0.5 else np.log(y)) - betaln(a, b))
    else:
        first = np.exp(log_beta_kernel(a, b, x, y))
    rest, lead = 0.0, a * y - b * x + 1
    for k in range(_depth(least), 0, -1):
        odd = a + (2 * k - 1)
        share = k * ((b - k) * x / odd)
        denominator = k + share + (a + k) / (odd + 2) * (lead + k * (1 + y))
        rest = (a + (k - 1)) / odd * share * ((a + b + (k - 1)) * x / (denominator + rest))
    return first / (a / (a + 1) * lead + rest)


def gamma_tails(a: Array, x: Array) -> list[Array]:
    """The lower and the upper tail."""
    return _elementwise(_gamma_tails, a, x)


def beta_tails(a: Array, b: ArrayLike, x: Array, y: Array) -> list[Array]:
    """The lower and the upper tail. `y` is `1 - x`, which the caller may know to more digits."""
    return _elementwise(_beta_tails, a, b, x, y)


implements("scipy.special.gammainc")(in_double(lambda a, x: gamma_tails(a, x)[0]))
implements("scipy.special.gammaincc")(in_double(lambda a, x: gamma_tails(a, x)[1]))
implements("scipy.special.betainc")(in_double(lambda a, b, x: beta_tails(a, b, x, 1 - x)[0]))
