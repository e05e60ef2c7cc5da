"""Determinants.

A determinant's derivative is the adjugate. That is a polynomial, and so exists even where the inverse does not.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from wengert.compiler.api import jvp, stop_gradient
from wengert.compiler.custom import custom_jvp
from wengert.library.linalg.factors import lu
from wengert.library.linalg.matrices import adjoint, diagonal, is_complex, padded, real_part
from wengert.library.linalg.primitives import as_square, longest
from wengert.library.linalg.spectra import svd
from wengert.library.linalg.systems import inverse
from wengert.library.linalg.triangular import divide_right, swap_rows
from wengert.library.support.types import Array, Pytree


def _parity(pivots: Array, dtype: DTypeLike) -> Array:
    return np.prod(np.where(pivots == np.arange(len(pivots)), 1.0, -1.0).astype(dtype))


def by_pivots(a: Array, verdict: str = "") -> Array:
    """The determinant as the product of LU's pivots, multiplied in double precision."""
    factors, pivots, _ = lu(a, verdict)
    return _parity(pivots, a.dtype) * np.prod(diagonal(factors), dtype=np.result_type(a.dtype, np.float64))


@custom_jvp
def slogdet(a: Array) -> tuple[Array, Array]:
    factors, pivots, singular = lu(a, "numpy")
    entries = diagonal(factors)
    sign = _parity(pivots, a.dtype) * np.prod(np.sign(entries))
    return np.where(singular, 0, sign)[()], np.where(singular, -np.inf, np.sum(np.log(np.abs(entries))))[()]


@slogdet.defjvp
def _slogdet_jvp(primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[Pytree, Pytree]:
    sign, size = slogdet(primals[0])
    change = np.sum(inverse(primals[0], "numpy")[0].T * tangents[0])
    return (sign, size), (sign * 1j * change.imag if is_complex(sign) else np.zeros_like(sign), real_part(change))


@custom_jvp
def det(a: Array) -> Array:
    """The product of the pivots. If that leaves the range of floats on the way, it is taken by logarithms."""
    value = by_pivots(a, "numpy")
    if longest(a) > 2 and not np.finfo(a.dtype).tiny <= abs(value) < np.inf:
        sign, size = slogdet(a)
        return sign * np.exp(size)
    return value + 0.0


@det.defjvp
def _det_jvp(primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
    (a,), (da,) = primals, tangents
    n = a.shape[0]
    derivatives = _by_minors(padded(a, 3)[n:, n:])[3 - n :, 3 - n :] if longest(a) <= 3 else _adjugate(a)
    return det(a), np.sum(derivatives.T * da)


def _by_minors(a: Array) -> Array:
    """The adjugate of a 3 by 3 matrix."""

    def cofactor(i: int, j: int) -> Array:
        return a[i - 2, j - 2] * a[i - 1, j - 1] - a[i - 2, j - 1] * a[i - 1, j - 2]

    return np.array([[cofactor(i, j) for i in (0, 1, 2)] for j in (0, 1, 2)])


@custom_jvp
def _adjugate(a: Array) -> Array:
    """`det * inv` keeps its digits however near to singular `a` is. Only its own derivative would lose them."""
    value = det(a)
    if np.finfo(a.dtype).tiny <= abs(value) < np.inf:
        return value * inverse(a, "numpy")[0]
    factors, pivots, _ = lu(a, "numpy")
    unswapped = divide_right(_upper_adjugate(factors), factors, lower=True, unit=True)
    return _parity(pivots, a.dtype) * swap_rows(pivots, unswapped.T, reverse=True).T


def _upper_adjugate(a: Array) -> Array:
    """The adjugate of the upper triangle, built up from its last corner with no division."""
    n, above = a.shape[0], np.triu(a, 1)
    result, minor = np.zeros_like(a), a.dtype.type(1)
    for k in range(n):
        i = n - 1 - k
        first = -(above[i] @ result)
        first[i] = minor
        result = result * a[i, i]
        result[i] = first
        minor = minor * a[i, i]
    return result


@_adjugate.defjvp
def _adjugate_jvp(primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
    """Fixed rotations move the three least singular values to the last corner, where nothing is divided by them."""
    (a,), (da,) = primals, tangents
    u, _, vh, _ = svd(stop_gradient(a))
    u, vh = as_square(u), as_square(vh)
    change = jvp(_by_corner, (adjoint(u) @ a @ adjoint(vh),), (adjoint(u) @ da @ adjoint(vh),))[1]
    return _adjugate(a), by_pivots(u @ vh) * (adjoint(vh) @ change @ adjoint(u))


def _by_corner(a: Array) -> Array:
    """The adjugate, from that of the Schur complement of the last 3 by 3 corner.

    If the rest is singular, the rank is so low that the determinant's first three derivatives are zero.
    """
    n, b = a.shape[0], padded(a, 3)
    rest = as_square(b[:n, :n])
    inverted, singular = inverse(rest)
    corner = np.eye(3, dtype=a.dtype)
    left, right = np.concatenate([-inverted @ b[:n, n:], corner]), np.concatenate([-b[n:, :n] @ inverted, corner], 1)
    complement = right @ b[:, n:]
    minors = _by_minors(complement)
    result = left @ minors @ right
    result[:n, :n] += (minors[0] @ complement[:, 0]) * inverted
    return np.where(singular, 0, by_pivots(rest) * result[3:, 3:])
