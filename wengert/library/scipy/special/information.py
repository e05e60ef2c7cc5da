"""The logistic function, entropies, and related functions."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient
from wengert.library.registry import implements
from wengert.library.support.formulas import in_double, primitive, series, with_derivatives
from wengert.library.support.types import Array

_EXPREL = tuple(1 / math.factorial(k + 1) for k in range(21))
_ONE_IS_LOST = 700
"""From here on, `expm1` is `exp`."""

implements("scipy.special.expm1")(np.expm1)
implements("scipy.special.log1p")(np.log1p)


@with_derivatives(lambda x, y: [-y * np.tanh(x / 2)])
def _logistic_density(x: Array) -> Array:
    """`expit(x) * (1 - expit(x))` would have no digits left in the right tail."""
    small = np.exp(-abs(x))
    return small / (1 + small) ** 2


@implements("scipy.special.expit")
@with_derivatives(lambda x, y: [_logistic_density(x)])
def expit(x: Array) -> Array:
    small = np.exp(-abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def _logit_derivatives(p: Array, y: Array) -> list[Array]:
    is_central = abs(stop_gradient(p) - 0.5) < 0.25  # where the product's own derivative would cancel
    variance = np.where(is_central, 0.25 - (p - 0.5) ** 2, p * (1 - p))
    return [np.where(np.isnan(y), y, 1 / variance)]


@implements("scipy.special.logit")
@with_derivatives(_logit_derivatives)
def logit(p: Array) -> Array:
    return np.where(p < 0.25, np.log(p / (1 - p)), np.log1p((2 * p - 1) / (1 - p)))


@implements("scipy.special.log_expit")
def log_expit(x: Array) -> Array:
    return -np.logaddexp(0, -x)


@implements("scipy.special.softplus")
def softplus(x: Array, **keywords: Any) -> Array:
    return np.logaddexp(0, x, **keywords)


@implements("scipy.special.exprel")
@in_double
def exprel(x: Array) -> Array:
    """Near 0 it is a series, since the derivatives of the quotient cancel there."""
    is_near = abs(stop_gradient(x)) < 1
    t = np.where(is_near, 1, x)
    root = np.exp(t / 2) / np.sqrt(t)  # `exp(t)` would overflow before the result does
    far = np.where(stop_gradient(t) < _ONE_IS_LOST, np.expm1(t) / t, np.where(t == np.inf, t, root * root))
    return np.where(is_near, series(x, _EXPREL), far)


def _weighted(x: Array, term: Array, defined: ArrayLike = True) -> Array:
    """`x * term`, but 0 where `x` is, with the derivatives of a product."""
    return np.where((stop_gradient(x) == 0) & defined, primitive("chain", x, term), x * term)


@implements("scipy.special.xlogy")
def xlogy(x: Array, y: Array) -> Array:
    return _weighted(x, np.log(y), ~np.isnan(y))


@implements("scipy.special.xlog1py")
def xlog1py(x: Array, y: Array) -> Array:
    return _weighted(x, np.log1p(y), ~np.isnan(y))


@implements("scipy.special.entr")
@with_derivatives(lambda x, y: [-1 - np.log(x)])
def entr(x: Array) -> Array:
    return np.where(x < 0, -np.inf, np.where(x == 0, 0, -x * np.log(x)))


def _are_close(x: Array, y: Array) -> Array:
    """Whether `x - y` is exact."""
    x, y = stop_gradient((x, y))
    return (x < 2 * y) & (y < 2 * x)


@with_derivatives(lambda x, y, _: [1 / x, -1 / y])
def _log_ratio(x: Array, y: Array) -> Array:
    in_range = (x / y > np.finfo(x.dtype).tiny) & (x / y < np.inf)
    apart = np.log(np.where(in_range, x / y, x)) - np.log(np.where(in_range, 1, y))
    return np.where(_are_close(x, y), np.log1p((x - y) / y), apart)


def _relative(x: Array, y: Array, inside: Array, at_zero: Array) -> Array:
    """A divergence, which is infinite outside its domain."""
    outside = np.where(np.isnan(x) | np.isnan(y), x + y, np.where((x == 0) & (y >= 0), at_zero, np.inf))
    return np.where((x > 0) & (y > 0), inside, outside)


def _share(x: Array, y: Array) -> Array:
    return _weighted(x, 1 / y)


@implements("scipy.special.rel_entr")
@with_derivatives(lambda x, y, _: [1 + _log_ratio(x, y), -_share(x, y)])
def rel_entr(x: Array, y: Array) -> Array:
    return _relative(x, y, x * _log_ratio(x, y), np.zeros_like(y))


@implements("scipy.special.kl_div")
@with_derivatives(lambda x, y, _: [_log_ratio(x, y), np.where(_are_close(x, y), (y - x) / y, 1 - _share(x, y))])
def kl_div(x: Array, y: Array) -> Array:
    return _relative(x, y, x * _log_ratio(x, y) + (y - x), y)


@implements("scipy.special.boxcox")
@in_double
def boxcox(x: Array, lmbda: Array) -> Array:
    """Through `exprel`, which has the derivative by `lmbda` at 0."""
    log = np.log(x)
    is_log = stop_gradient(lmbda) == 0
    at_ends = np.where(is_log, log, (x**lmbda - 1) / np.where(is_log, 1, lmbda))
    return np.where(np.isinf(log), at_ends, log * exprel(lmbda * log))


def _huber_derivatives(delta: Array, r: Array, _: Array) -> list[Array]:
    """The two pieces meet with one slope, so only a second derivative has a kink between them."""
    is_inside, side = abs(r) <= delta, np.sign(stop_gradient(r))
    slopes = np.where(is_inside, 0, side * r - delta), np.where(is_inside, r, side * delta)
    return [np.where(delta < 0, 0, slope) for slope in slopes]


@implements("scipy.special.huber")
@with_derivatives(_huber_derivatives)
def huber(delta: Array, r: Array) -> Array:
    return np.where(delta < 0, np.inf, np.where(abs(r) <= delta, r * r / 2, delta * (abs(r) - delta / 2)))


@implements("scipy.stats.entropy")
def entropy(pk: Array, qk: Array | None = None, base: float | None = None, axis: int = 0) -> Array:
    if base is not None and base <= 0:
        raise ValueError("`base` must be a positive number or `None`.")
    p, *q = [x / np.sum(x, axis, keepdims=True) for x in np.broadcast_arrays(pk, *([] if qk is None else [qk]))]
    total = np.sum(rel_entr(p, q[0]) if q else entr(p), axis)
    return total if base is None else total / math.log(base)
