"""The pseudoinverse and least squares. Singular values up to `cutoff` count as zero.

The rules are Golub and Pereyra's. They involve no singular vectors, and so hold where singular values are equal.
They assume that what is cut off is only rounding error. Where it is more, differentiate `truncated_inverse` instead.
"""

from collections.abc import Sequence

import numpy as np

from wengert.compiler.api import stop_gradient
from wengert.compiler.custom import custom_jvp
from wengert.library.linalg.matrices import adjoint
from wengert.library.linalg.spectra import svd
from wengert.library.support.types import Array


def _scaled_basis(s: Array, vh: Array, cutoff: Array) -> Array:
    return adjoint(vh) * np.where(s <= cutoff, 0, 1 / s)


def truncated_inverse(a: Array, cutoff: Array) -> Array:
    u, s, vh, _ = svd(a)
    return _scaled_basis(s, vh, cutoff) @ adjoint(u)


@custom_jvp
def pseudoinverse(a: Array, cutoff: Array) -> Array:
    return truncated_inverse(a, cutoff)


@pseudoinverse.defjvp
def _pseudoinverse_jvp(primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
    (a, cutoff), (da, _) = primals, tangents
    p = pseudoinverse(a, cutoff)
    if a.shape[0] < a.shape[1]:  # so that no product is larger than `a`
        return p, adjoint(_tall_tangent(adjoint(a), adjoint(p), adjoint(da)))
    return p, _tall_tangent(a, p, da)


def _scale_of(p: Array) -> Array:
    """The size of `p`. A term with two factors `p` divides one by this, so that their product cannot overflow."""
    largest = np.max(np.abs(stop_gradient(p)), initial=0)
    return np.where(largest > 0, largest, 1)


def _tall_tangent(a: Array, p: Array, da: Array) -> Array:
    unit = _scale_of(p)
    outside = adjoint(da) - (adjoint(da) @ (a * unit)) @ (p / unit)
    back = adjoint(p @ da) @ p
    return (p @ adjoint(p / unit)) @ (outside * unit) + back - (p @ a) @ back - (p @ da) @ p


@custom_jvp
def least_squares(a: Array, b: Array, cutoff: Array) -> Array:
    """The shortest `x` that makes `a @ x - b` shortest."""
    u, s, vh, _ = svd(a)
    return _scaled_basis(s, vh, cutoff) @ (adjoint(u) @ b)


@least_squares.defjvp
def _least_squares_jvp(primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
    (a, b, cutoff), (da, db, _) = primals, tangents
    p, x = pseudoinverse(a, cutoff), least_squares(a, b, cutoff)
    back = adjoint(da) @ (adjoint(p) @ x)
    unit = _scale_of(p)
    return x, back + p @ (db - da @ x - a @ back + adjoint(p / unit) @ (adjoint(da) @ ((b - a @ x) * unit)))
