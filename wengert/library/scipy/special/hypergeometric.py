"""The slopes of the hypergeometric functions, the orthogonal polynomials and the zeta functions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient
from wengert.library.registry import implements
from wengert.library.scipy.special.gamma import BERNOULLI
from wengert.library.scipy.special.slopes import by_formula, like, row, sf
from wengert.library.support.types import Array

_MOST_TERMS = 100_000


def _series(uppers: Sequence[Array], lowers: Sequence[Array], x: Array, terms: Array) -> Array:
    """At least this many terms. A test for convergence would stop too soon: a series may end, and its slope not."""
    needed = stop_gradient(terms + 2 * sum([abs(each) for each in (*uppers, *lowers)]))
    term = total = np.ones_like(needed * x)
    for k in range(np.max(np.where(needed < _MOST_TERMS, needed, 0), initial=0).astype(int)):
        term = term * x / (k + 1)
        for upper in uppers:
            term = term * (upper + k)
        for lower in lowers:
            term = term / (lower + k)
        total = total + term
    return total


def _confluent(a: Array, b: Array, x: Array) -> Array:
    """Kummer's transformation keeps the terms from alternating."""
    is_left = np.real(stop_gradient(x)) < 0
    total = _series([np.where(is_left, b - a, a)], [b], np.where(is_left, -x, x), 40 + 3 * abs(x))
    return total * np.exp(np.where(is_left, x, 0))


def _gauss(a: Array, b: Array, c: Array, x: Array) -> Array:
    """Pfaff's transformation takes the left half plane into the unit disc."""
    is_left = np.real(stop_gradient(x)) < 0
    left = np.where(is_left, x, 0)
    z = np.where(is_left, left / (left - 1), x)
    terms = (40 + 4 * (abs(a) + abs(b) + abs(c))) / np.maximum(1 - abs(z), 0)
    return _series([a, np.where(is_left, c - b, b)], [c], z, terms) * np.exp(-a * np.log(1 - left))


def _times(factor: Array, value: Array) -> Array:
    """Where a series has ended, the function that its slope is a multiple of may have a pole."""
    return factor * np.where((stop_gradient(factor) == 0) & ~np.isfinite(stop_gradient(value)), 0, value)


row(
    "hyp0f1",
    by_formula(lambda b, x: _series([], [b], x, 30 + 4 * np.sqrt(abs(x))), 0),
    lambda b, x, y: sf.hyp0f1(b + 1, x) / b,
)
row(
    "hyp1f1",
    *[by_formula(_confluent, k) for k in range(2)],
    lambda a, b, x, y: _times(a / b, sf.hyp1f1(a + 1, b + 1, x)),
)
row(
    "hyp2f1",
    *[by_formula(_gauss, k) for k in range(3)],
    lambda a, b, c, x, y: _times(a * b / c, sf.hyp2f1(a + 1, b + 1, c + 1, x)),
)
row("hyperu", None, None, lambda a, b, x, y: _times(-a, sf.hyperu(a + 1, b + 1, x)))


def _lowered(n: Array, slope: Array) -> Array:
    """The slope of a polynomial of degree `n`, as a multiple of one of a lower degree."""
    return np.where(n == 0, 0, slope) * np.where(n < 0, np.nan, 1.0)


row("eval_gegenbauer", None, None, lambda n, a, x, y: _lowered(n, 2 * a * sf.eval_gegenbauer(n - 1, a + 1, x)))
row("eval_chebyu", None, lambda n, x, y: _lowered(n, 2 * sf.eval_gegenbauer(n - 1, 2.0, x)))
row("eval_genlaguerre", None, None, lambda n, a, x, y: _lowered(n, -sf.eval_genlaguerre(n - 1, a + 1, x)))
row(
    "eval_jacobi",
    *[None] * 3,
    lambda n, a, b, x, y: _lowered(n, (n + a + b + 1) / 2 * sf.eval_jacobi(n - 1, a + 1, b + 1, x)),
)


@implements("scipy.special.sph_harm_y")
def sph_harm_y(n: ArrayLike, m: ArrayLike, theta: ArrayLike, phi: ArrayLike) -> Array:
    """By the recurrences of the normalised Legendre functions, first in the order and then in the degree."""
    n, m, theta, phi = np.broadcast_arrays(n, m, theta, phi)
    if n.dtype.kind not in "iu" or m.dtype.kind not in "iu":
        raise TypeError("sph_harm_y needs integers for its degree and its order")
    order, cosine, sine = abs(m), np.cos(theta.astype(float)), np.sin(theta.astype(float))
    sine = np.where(sine < 0, -sine, sine)
    before, value = np.zeros(n.shape), np.full(n.shape, 1 / math.sqrt(4 * math.pi))
    for k in range(1, np.max(n, initial=0) + 1):
        span = np.maximum(k * k - order * order, 1)
        reach = np.sqrt(np.maximum((k - 1) ** 2 - order * order, 0) / abs(4 * (k - 1) ** 2 - 1))
        by_degree = np.sqrt((4 * k * k - 1) / span) * (cosine * value - reach * before)
        following = np.where(k <= order, -math.sqrt(1 + 0.5 / k) * sine * value, by_degree)
        before, value = value, np.where(k <= n, following, value)
    value = np.where(order > n, 0, np.where((m < 0) & (m % 2 == 1), -value, value))
    return (value * np.exp(1j * m * phi)).astype(np.result_type(theta, phi, np.complex64))[()]


_SUMMED, _BERNOULLI = 14, np.array(BERNOULLI)


def _hurwitz(s: Array, q: Any) -> Array:
    """The first terms, and then Euler and Maclaurin's formula for the rest."""
    end, rest = q + _SUMMED, np.zeros_like(s * q)
    for k in range(len(_BERNOULLI), 0, -1):
        rest = _BERNOULLI[k - 1] + rest * (s + 2 * k - 1) * (s + 2 * k) / ((2 * k + 1) * (2 * k + 2) * end * end)
    first = np.sum(np.add.outer(q, np.arange(_SUMMED)) ** -np.expand_dims(s, -1), -1)
    return first + end**-s * (end / (s - 1) + 0.5 + s * rest / (2 * end))


def _riemann(s: Array) -> Array:
    is_reflected = np.real(stop_gradient(s)) < -0.5
    left, log_gamma = np.where(is_reflected, s, -1), sf.loggamma if np.iscomplexobj(s) else sf.gammaln
    factor = 2 * np.sin(math.pi / 2 * left) * np.exp(log_gamma(1 - left) + (left - 1) * math.log(math.tau))
    return np.where(is_reflected, factor, 1) * _hurwitz(np.where(is_reflected, 1 - s, s), 1.0)


def _trigamma(z: Array, _: Array) -> Array:
    """Of complex numbers. Real ones have a native form."""
    is_reflected = stop_gradient(z).real < 0.5
    wave = np.exp(2j * math.pi * np.where(is_reflected, np.where(stop_gradient(z).imag < 0, -z, z), 0.5))
    right = _hurwitz(np.array(2.0), np.where(is_reflected, 1 - z, z))
    return np.where(is_reflected, -4 * math.pi**2 * wave / (1 - wave) ** 2 - right, right)


row("psi", _trigamma)
row("_riemann_zeta", by_formula(_riemann, 0))
like("zetac", _riemann)
row("_zeta", by_formula(_hurwitz, 0), lambda s, q, y: -s * sf._zeta(s + 1, q))
