"""Polynomials as arrays of coefficients, highest power first."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient
from wengert.library.registry import Folding, implements
from wengert.library.support.arguments import as_inexact, as_vector, is_fixed
from wengert.library.support.differentiation import straight_through
from wengert.library.support.formulas import numpy_may_give_reals
from wengert.library.support.stand_ins import StandIn
from wengert.library.support.types import Array

FEW_TERMS = 16


def unrolled_if_few(terms: Any, x: Array) -> Any:
    """Unrolled, the terms of a series in an array `x` fuse into one pass over it."""
    return tuple(terms) if np.ndim(x) and is_fixed(len(terms)) and len(terms) <= FEW_TERMS else terms


@implements(np.polyval)
def polyval(p: ArrayLike, x: ArrayLike) -> Array:
    p, x = np.asarray(p), np.asarray(x)
    total = np.zeros(x.shape, np.result_type(p, x))[()]
    for coefficient in unrolled_if_few(p, x):
        total = total * x + coefficient
    return total


@implements(np.polyder)
def polyder(p: ArrayLike, m: int = 1) -> Array:
    if m < 0:
        raise ValueError("Order of derivative must be positive (see polyint)")
    p = np.asarray(p)
    for _ in tuple(range(m)):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@implements(np.polyint)
def polyint(p: ArrayLike, m: int = 1, k: ArrayLike | None = None) -> Array:
    if m < 0:
        raise ValueError("Order of integral must be positive (see polyder)")
    p, constants = np.asarray(p), np.zeros(1) if k is None else np.atleast_1d(k)
    if len(constants) != 1 and len(constants) < m:
        raise ValueError("k must be a scalar or a rank-1 array of length 1 or >m.")
    for step in tuple(range(m)):
        p = np.append(p / np.arange(len(p), 0, -1), constants[step % len(constants)])
    return p


def _aligned(a: ArrayLike, b: ArrayLike) -> tuple[Array, Array]:
    a, b = as_vector(a), as_vector(b)
    return np.pad(a, (max(len(b) - len(a), 0), 0)), np.pad(b, (max(len(a) - len(b), 0), 0))


@implements(np.polyadd)
def polyadd(a1: ArrayLike, a2: ArrayLike) -> Array:
    return np.add(*_aligned(a1, a2))


@implements(np.polysub)
def polysub(a1: ArrayLike, a2: ArrayLike) -> Array:
    return np.subtract(*_aligned(a1, a2))


@implements(np.polymul)
def polymul(a1: ArrayLike, a2: ArrayLike) -> Array:
    return np.convolve(_without_leading_zeros(a1), _without_leading_zeros(a2))


def _without_leading_zeros(p: ArrayLike) -> Array:
    p = as_vector(p)
    return p[np.min(np.arange(len(p)), initial=len(p) - 1, where=p != 0) :]


def _powers(x: Array, count: int) -> Array:
    """Along a new last axis, from the zeroth up."""
    return np.cumprod(np.where(np.arange(count) > 0, x[..., None], 1), -1, x.dtype)


@implements(np.vander)
def vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    if np.ndim(x) != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    if N is not None and N < 0:
        raise ValueError("negative dimensions are not allowed")
    powers = _powers(np.asarray(x, np.result_type(np.asarray(x), int)), len(x) if N is None else N)
    return powers if increasing else powers[:, ::-1].copy()


@implements(np.polyfit)
def polyfit(x: ArrayLike, y: ArrayLike, deg: int, rcond: float | None = None, *, w: ArrayLike | None = None) -> Array:
    return fitted(lambda x, deg: np.vander(x, deg + 1), x, y, deg, rcond, w)


def fitted(members: Any, x: ArrayLike, y: ArrayLike, deg: int, rcond: float | None, w: ArrayLike | None) -> Array:
    """The columns are scaled to unit length, since powers soon differ by many orders of magnitude."""
    x, y = as_inexact(x), as_inexact(y)
    if deg < 0:
        raise ValueError("expected deg >= 0")
    if x.ndim != 1 or x.size == 0 or y.ndim not in (1, 2) or len(y) != len(x):
        raise TypeError(f"a fit needs a non-empty x, and a y with a row for each, not shapes {x.shape} and {y.shape}")
    design = members(x, int(deg))
    if w is not None:
        if np.shape(w) != x.shape:
            raise TypeError("expected w and y to have the same length")
        design, y = (design.T * as_inexact(w)).T, (y.T * as_inexact(w)).T
    scales = np.linalg.norm(design, axis=0)
    scales[scales == 0] = 1
    scaled = np.linalg.lstsq(design / scales, y, len(x) * np.finfo(x.dtype).eps if rcond is None else rcond)[0]
    return (scaled.T / scales).T


@implements(np.roots)
def roots(p: ArrayLike) -> Array:
    """The eigenvalues of the companion matrix, which are complex as those of `eigvals` are."""
    p = _without_leading_zeros(as_inexact(p))
    found = np.zeros(len(p) - 1, np.result_type(p, 1j))
    if np.isrealobj(p):
        numpy_may_give_reals()
    if len(found):
        companion = np.eye(len(found), k=-1, dtype=p.dtype)
        companion[0] = -p[1:] / p[0]
        found[:] = np.linalg.eigvals(companion)
        if p[-1] == 0:
            found[:] = _in_numpys_order(found, stop_gradient(companion), stop_gradient(p))
    return found


def _in_numpys_order(found: Array, companion: Array, p: Array) -> Array:
    """NumPy solves without the trailing zeros, and puts their roots last. Derivatives come from `found`."""
    count, ordered = np.max(np.arange(len(p)), initial=0, where=p != 0), np.zeros_like(found)
    ordered[:count] = np.linalg.eigvals(companion[:count, :count])
    return straight_through(ordered, found[np.argmin(np.abs(ordered[:, None] - found), 1)])


@implements(np.poly)
def poly(seq_of_zeros: ArrayLike) -> Array:
    """Complex roots give complex coefficients, even where they come in conjugate pairs."""
    given = as_inexact(np.atleast_1d(seq_of_zeros))
    if given.ndim != 1 and (given.ndim != 2 or given.shape[0] != given.shape[1] or given.size == 0):
        raise ValueError("input must be 1d or non-empty square 2d array.")
    zeros = given if given.ndim == 1 else np.linalg.eigvals(given)
    p = np.zeros(len(zeros) + 1, zeros.dtype)
    p[0] = 1
    for zero in zeros:
        p[1:] -= zero * p[:-1]
    if np.isrealobj(given):
        return p.real.copy()
    numpy_may_give_reals()
    return p


@implements(np.poly1d, folding=Folding.NEVER)
class poly1d(StandIn):
    _coeffs: Any = None

    def __init__(self, c_or_r: ArrayLike, r: bool = False) -> None:
        self._coeffs = as_vector(poly(c_or_r) if r else c_or_r)

    def __call__(self, val: Array) -> Array:
        return np.polyval(self._coeffs, val)

    def deriv(self, m: int = 1) -> "poly1d":
        return poly1d(polyder(np.pad(self._coeffs, (m, 0)), m))

    def integ(self, m: int = 1, k: ArrayLike = 0) -> "poly1d":
        return poly1d(polyint(self._coeffs, m, k))

    def __len__(self) -> int:
        return len(self.coeffs) - 1

    def __getitem__(self, power: int) -> Array:
        return self._coeffs[::-1][power] if 0 <= power < len(self._coeffs) else self._coeffs.dtype.type(0)

    def __array__(self) -> Array:
        return self.coeffs

    def __iter__(self) -> Any:
        return iter(self.coeffs)

    @property
    def coeffs(self) -> Array:
        return _without_leading_zeros(self._coeffs)
