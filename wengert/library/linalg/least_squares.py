"""The pseudoinverse and least squares. Singular values up to `cutoff` count as zero.

The rules are Golub and Pereyra's. They involve no singular vectors, and so hold where singular values are equal.
They take what is cut off for rounding error. Where it is more, `truncated_inverse` has the derivative.
"""

from typing import Any

import numpy as np

from wengert.compiler.api import stop_gradient
from wengert.compiler.custom import custom_jvp
from wengert.library.linalg.matrices import adjoint
from wengert.library.linalg.spectra import svd


def _scaled_basis(s: Any, vh: Any, cutoff: Any) -> Any:
    return adjoint(vh) * np.where(s <= cutoff, 0, 1 / s)


def truncated_inverse(a: Any, cutoff: Any) -> Any:
    u, s, vh, _ = svd(a)
    return _scaled_basis(s, vh, cutoff) @ adjoint(u)


@custom_jvp
def pseudoinverse(a: Any, cutoff: Any) -> Any:
    return truncated_inverse(a, cutoff)


@pseudoinverse.defjvp
def _pseudoinverse_jvp(primals: Any, tangents: Any) -> Any:
    (a, cutoff), (da, _) = primals, tangents
    p = pseudoinverse(a, cutoff)
    if a.shape[0] < a.shape[1]:  # so that no product is larger than `a`
        return p, adjoint(_tall_change(adjoint(a), adjoint(p), adjoint(da)))
    return p, _tall_change(a, p, da)


def _scale_of(p: Any) -> Any:
    """A term that has `p` twice divides one of them by this, so that no intermediate value has its square."""
    largest = np.max(np.abs(stop_gradient(p)), initial=0)
    return np.where(largest > 0, largest, 1)


def _tall_change(a: Any, p: Any, da: Any) -> Any:
    unit = _scale_of(p)
    outside = adjoint(da) - (adjoint(da) @ (a * unit)) @ (p / unit)
    back = adjoint(p @ da) @ p
    return (p @ adjoint(p / unit)) @ (outside * unit) + back - (p @ a) @ back - (p @ da) @ p


@custom_jvp
def least_squares(a: Any, b: Any, cutoff: Any) -> Any:
    """The shortest `x` that makes `a @ x - b` shortest."""
    u, s, vh, _ = svd(a)
    return _scaled_basis(s, vh, cutoff) @ (adjoint(u) @ b)


@least_squares.defjvp
def _least_squares_jvp(primals: Any, tangents: Any) -> Any:
    (a, b, cutoff), (da, db, _) = primals, tangents
    p, x = pseudoinverse(a, cutoff), least_squares(a, b, cutoff)
    back = adjoint(da) @ (adjoint(p) @ x)
    unit = _scale_of(p)
    return x, back + p @ (db - da @ x - a @ back + adjoint(p / unit) @ (adjoint(da) @ ((b - a @ x) * unit)))
