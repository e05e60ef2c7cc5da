"""The exponential of one matrix, by scaling and squaring with Padé's approximant of degree 13."""

import math
from collections.abc import Sequence

import numpy as np

from wengert.compiler.api import stop_gradient
from wengert.library.linalg.matrices import identity_like, on_diagonal
from wengert.library.linalg.systems import solve
from wengert.library.support.differentiation import straight_through
from wengert.library.support.types import Array

_PADE = tuple(math.comb(13, k) / math.perm(26, k) for k in range(14))
_REACH = 4.25
"""The norm up to which the approximant, and its derivative, are exact to rounding."""
_MOST_SPARED = 20


def _halvings(size: Array) -> Array:
    return np.ceil(np.log2(size / _REACH))


def _norm(a: Array) -> Array:
    """The 1-norm, or for a complex matrix a close bound on it that needs no roots."""
    a = stop_gradient(a)
    return np.max(np.sum(np.abs(a.real) + np.abs(a.imag) if np.iscomplexobj(a) else np.abs(a), 0), initial=0)


def expm(a: Array) -> Array:
    """The powers of a matrix can be far smaller than its norm suggests. Fewer squarings then lose fewer digits."""
    size = _norm(a)
    most = np.maximum(_halvings(size), 0) if np.isfinite(size) else np.zeros_like(size)[()]
    a = a * np.exp2(-most)
    a2 = a @ a
    a4 = a2 @ a2
    a6 = a4 @ a2
    slack = -_halvings(np.maximum(_norm(a4) ** (1 / 4), _norm(a6) ** (1 / 6)))
    spared = np.minimum(np.minimum(most, _MOST_SPARED), slack) if slack > 0 else np.zeros_like(size)[()]
    grown = np.exp2(spared)
    a, a2, a4, a6 = a * grown, a2 * grown**2, a4 * grown**4, a6 * grown**6

    def series(c: Sequence[float]) -> Array:
        return c[0] * identity_like(a) + c[1] * a2 + c[2] * a4 + c[3] * a6 + a6 @ (c[4] * a2 + c[5] * a4 + c[6] * a6)

    even, odd = series(_PADE[::2]), a @ series(_PADE[1::2])
    result = solve(even - odd, even + odd)[0]
    constant = stop_gradient(a)
    exponents, is_triangular = np.diagonal(constant), not (np.tril(constant, -1).any() and np.triu(constant, 1).any())
    for _ in range(int(most - spared)):
        result, exponents = result @ result, 2 * exponents
        if is_triangular:  # scaling for a large diagonal entry makes a small one's exponential round to 1
            result = straight_through(np.where(on_diagonal(a), np.exp(exponents), result), result)
    return result
