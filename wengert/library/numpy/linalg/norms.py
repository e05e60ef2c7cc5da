"""`np.linalg`'s norms, condition numbers and ranks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from wengert.compiler.api import jvp, stop_gradient
from wengert.compiler.custom import custom_jvp
from wengert.library.linalg.arguments import inexact, matrices
from wengert.library.linalg.matrices import conjugate, real_part
from wengert.library.numpy.linalg.functions import inverses
from wengert.library.numpy.type_check import squared_size
from wengert.library.registry import implements
from wengert.library.support.arguments import is_fixed
from wengert.library.support.differentiation import derivative_order, straight_through
from wengert.library.support.hints import rarely
from wengert.library.support.types import Array, Axes


@implements(np.linalg.norm)
def norm(x: ArrayLike, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False) -> Array:
    (x,) = inexact(x)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if len(axes) not in (1, 2) and not (axis is None and ord is None):
        raise ValueError("Improper number of dimensions to norm.")
    if ord is None or (ord in ("fro", "f") and len(axes) == 2):
        return _euclidean_norm(x, axes, keepdims)
    return _vector_norm(x, ord, axes, keepdims) if len(axes) == 1 else _matrix_norm(x, ord, axes, keepdims)


@implements(np.linalg.vector_norm)
def vector_norm(x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False, ord: float | str | None = 2) -> Array:
    return _vector_norm(inexact(x)[0], 2 if ord is None else ord, axis, keepdims)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Array, /, *, keepdims: bool = False, ord: float | str = "fro") -> Array:
    return norm(x, ord, (-2, -1), keepdims)


def _root_of_squares(x: Array, axes: Axes, keepdims: bool) -> Array:
    return np.sqrt(np.sum(squared_size(x), axes, keepdims=keepdims))


_ruled_norm = custom_jvp(_root_of_squares, nondiff_argnums=(1, 2))


def _euclidean_norm(x: Array, axes: Axes, keepdims: bool) -> Array:
    """A second derivative must see the root, to find the squares that undo it."""
    size = _ruled_norm(x, axes, keepdims)
    return straight_through(_root_of_squares(x, axes, keepdims), size) if derivative_order() > 1 else size


@_ruled_norm.defjvp
def _euclidean_norm_jvp(
    axes: Axes, keepdims: bool, primals: Sequence[Array], tangents: Sequence[Array]
) -> tuple[Array, Array]:
    """The norm may overflow or underflow, as in NumPy. Its gradient is a unit vector, so it is rescaled not to."""
    (x,), (dx,) = primals, tangents
    size = _ruled_norm(x, axes, True)
    limits = np.finfo(size.dtype)
    is_minute, is_infinite = size < np.sqrt(limits.tiny) / limits.eps, size == np.inf

    def rescaled() -> Array:
        far = size.dtype.type(2.0 ** (5 * limits.maxexp // 8))
        scaled = x * np.where(is_minute, far, np.where(is_infinite, 1 / far, 1))
        length = np.sqrt(np.sum(squared_size(scaled), axes, keepdims=True))
        return scaled * np.where(length == 0, 0, 1 / length)

    is_one = is_fixed(size.size) and size.size == 1  # among many, some are often zero
    direction = rarely(np.any(is_minute | is_infinite), rescaled, x * (1 / size)) if is_one else rescaled()
    return size if keepdims else np.squeeze(size, axes)[()], np.sum(
        real_part(conjugate(direction) * dx), axes, keepdims=keepdims
    )


def length(x: Array) -> Array:
    """The Euclidean norm of a vector, with no overflow or underflow. It scales by a power of two, which is exact."""
    largest, limits = np.max(np.abs(stop_gradient(x)), initial=0), np.finfo(x.dtype)
    far = largest.dtype.type(2.0 ** (5 * limits.maxexp // 8))
    scale = np.where(largest < limits.tiny**0.25, far, np.where(largest > limits.max**0.25, 1 / far, 1))
    size = _euclidean_norm(x * scale, None, False) / scale
    if derivative_order() < 2:
        return size
    return straight_through(stop_gradient(size), _ruled_norm(x, None, False))  # the square of `scale` is out of range


def _powers(sizes: Array, p: float, axes: Axes, keepdims: bool) -> Any:
    return np.sum(sizes**p, axes, keepdims=keepdims) ** (1 / p)


_power_norm = custom_jvp(_powers, nondiff_argnums=(1, 2, 3))


@_power_norm.defjvp
def _power_norm_jvp(
    p: float, axes: Axes, keepdims: bool, primals: Sequence[Array], tangents: Sequence[Array]
) -> tuple[Array, Array]:
    """The derivatives are the same at every scale, so they are taken where the largest power is 1."""
    (sizes,), constant = primals, stop_gradient(primals[0])
    unit = (
        np.max(constant, axes, keepdims=True, initial=0)
        if p > 0
        else np.min(constant, axes, keepdims=True, initial=np.inf)
    )
    scaled = sizes / np.where((unit > 0) & (unit < np.inf), unit, 1)
    change = jvp(lambda x: _powers(x, p, axes, keepdims), (scaled,), tangents)[1]
    return _power_norm(sizes, p, axes, keepdims), change


def _vector_norm(x: Array, ord: float | str, axes: Axes, keepdims: bool) -> Array:
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order '{ord}' for vectors")
    if ord == 2:
        return _euclidean_norm(x, axes, keepdims)
    sizes = np.abs(x)
    if ord == np.inf:
        return np.max(sizes, axes, keepdims=keepdims, initial=0)
    if ord == -np.inf:
        return np.min(sizes, axes, keepdims=keepdims)
    if ord == 0:
        return np.sum((x != 0).astype(sizes.dtype), axes, keepdims=keepdims)
    return np.sum(sizes, axes, keepdims=keepdims) if ord == 1 else _power_norm(sizes, float(ord), axes, keepdims)


def _matrix_norm(x: Array, ord: Any, axes: Sequence[int], keepdims: bool) -> Array:
    if ord in (2, -2, "nuc"):
        terms = np.abs(np.linalg.svdvals(np.moveaxis(x, axes, (-2, -1))))  # for its derivative of 0 at 0
    elif ord in (1, -1, np.inf, -np.inf):
        terms = np.sum(np.moveaxis(np.abs(x), axes, (-2, -1)), -2 if abs(ord) == 1 else -1)
    else:
        raise ValueError("Invalid norm order for matrices.")
    result = np.sum(terms, -1) if ord == "nuc" else np.max(terms, -1, initial=0) if ord > 0 else np.min(terms, -1)
    return np.expand_dims(result, axes) if keepdims else result


@implements(np.linalg.cond)
def cond(x: ArrayLike, p: Any = None) -> Array:
    """A singular matrix has an infinite condition number."""
    x = matrices(x)
    if x.shape[-1] * x.shape[-2] == 0:
        raise LinAlgError("cond is not defined on empty arrays")
    if p is None or p in (2, -2):
        s = np.linalg.svdvals(x)
        ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        inverse, singular = inverses(x)
        inverse = np.where(np.expand_dims(singular, (-2, -1)), 0, inverse)
        ratio = np.where(singular, np.nan, matrix_norm(x, ord=p) * matrix_norm(inverse, ord=p))
    return np.where(np.isnan(ratio) & ~np.isnan(x).any((-2, -1)), np.inf, ratio)[()]


@implements(np.linalg.matrix_rank)
def matrix_rank(
    A: Array, tol: float | None = None, hermitian: bool = False, *, rtol: float | None = None
) -> Array | int:
    if tol is not None and rtol is not None:
        raise ValueError("`tol` and `rtol` can't be both set.")
    if np.ndim(A) < 2:
        return int(np.any(np.asarray(A) != 0))
    s = np.abs(np.linalg.eigvalsh(A)) if hermitian else np.linalg.svdvals(A)
    if tol is None:
        ratio = max(np.shape(A)[-2:]) * np.finfo(s.dtype).eps if rtol is None else rtol
        tol = np.max(s, -1, initial=0) * ratio
    return np.count_nonzero(s > np.asarray(tol)[..., None], axis=-1)
