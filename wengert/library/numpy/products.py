"""Products of vectors, matrices and tensors."""

import string
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

from wengert.errors import CompileError
from wengert.library.registry import implements
from wengert.library.support.arguments import is_fixed, write_out
from wengert.library.support.types import Array


@implements(np.tensordot)
def tensordot(a: ArrayLike, b: ArrayLike, axes: Any = 2) -> Array:
    a, b = np.asarray(a), np.asarray(b)
    mine, theirs = axes if isinstance(axes, tuple | list) else (tuple(range(-axes, 0)), tuple(range(axes)))
    mine, theirs = normalize_axis_tuple(mine, a.ndim), normalize_axis_tuple(theirs, b.ndim)
    if [a.shape[k] for k in mine] != [b.shape[k] for k in theirs]:
        raise ValueError(f"the shapes {a.shape} and {b.shape} are not aligned")
    left, right = list(string.ascii_lowercase[: a.ndim]), list(string.ascii_uppercase[: b.ndim])
    for i, j in zip(mine, theirs, strict=True):
        right[j] = left[i]
    out = [label for label in left + right if (label in left) != (label in right)]
    return np.asarray(np.einsum(f"{''.join(left)},{''.join(right)}->{''.join(out)}", a, b), order="C")


@implements(np.dot)
def dot(a: ArrayLike, b: ArrayLike, out: Array | None = None) -> Array:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0 or b.ndim == 0:
        return write_out(a * b, out)
    return write_out(a @ b if a.ndim <= 2 and b.ndim <= 2 else tensordot(a, b, (-1, max(b.ndim - 2, 0))), out)


@implements(np.inner)
def inner(a: ArrayLike, b: ArrayLike, /) -> Array:
    a, b = np.asarray(a), np.asarray(b)
    return a * b if a.ndim == 0 or b.ndim == 0 else tensordot(a, b, (-1, -1))[()]


@implements(np.vdot)
def vdot(a: ArrayLike, b: ArrayLike, /) -> Array:
    return np.ravel(a).conj() @ np.ravel(b)


@implements(np.vecdot)
def vecdot(x1: Array, x2: Array, /, out: Array | None = None, *, axis: int = -1, keepdims: bool = False) -> Array:
    a, b = np.moveaxis(x1, axis, -1), np.moveaxis(x2, axis, -1)
    result = (a.conj()[..., None, :] @ b[..., None])[..., 0, 0][()]
    return write_out(np.expand_dims(result, axis) if keepdims else result, out)


def _matrices(a: ArrayLike) -> Any:
    if np.ndim(a) < 2:
        raise ValueError(f"expected a matrix or a stack of them, not an array of shape {np.shape(a)}")
    return a


@implements(np.matvec)
def matvec(x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None) -> Array:
    return write_out(np.matmul(_matrices(x1), np.expand_dims(x2, -1))[..., 0], out)


@implements(np.vecmat)
def vecmat(x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None) -> Array:
    return write_out(np.matmul(np.expand_dims(x1, -2).conj(), _matrices(x2))[..., 0, :], out)


@implements(np.outer)
def outer(a: ArrayLike, b: ArrayLike, out: Array | None = None) -> Array:
    return np.multiply(np.ravel(a)[:, None], np.ravel(b), out)


def _area(a: Array, b: Array, i: int, j: int) -> Array:
    """`a[i] b[j] - a[j] b[i]`, without the terms in a third component that a vector of length 2 lacks."""
    if i < a.shape[-1] and j < b.shape[-1]:
        ahead = a[..., i] * b[..., j]
        return ahead - a[..., j] * b[..., i] if j < a.shape[-1] and i < b.shape[-1] else ahead
    return -(a[..., j] * b[..., i])


@implements(np.cross)
def cross(a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = np.moveaxis(a, axisa, -1), np.moveaxis(b, axisb, -1)
    if a.shape[-1] not in (2, 3) or b.shape[-1] not in (2, 3):
        raise ValueError(f"a cross product needs vectors of length 2 or 3, not shapes {a.shape} and {b.shape}")
    if not (is_fixed(a.shape[-1]) and is_fixed(b.shape[-1])):
        if a.shape[-1] == b.shape[-1] == 2:
            raise CompileError("a cross product of 2-vectors needs their length at compile time", "reshape them")
    elif a.shape[-1] == b.shape[-1] == 2:
        return np.asarray(_area(a, b, 0, 1))
    return np.moveaxis(np.stack([_area(a, b, i, j) for i, j in ((1, 2), (2, 0), (0, 1))], -1), -1, axisc)


@implements(np.trace)
def trace(
    a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Array | None = None
) -> Array:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1, dtype, out)


@implements(np.kron)
def kron(a: ArrayLike, b: ArrayLike) -> Array:
    a, b = np.array(a, copy=None, ndmin=np.ndim(b)), np.array(b, copy=None, ndmin=np.ndim(a))
    if a.ndim == 0:
        return a * b
    blocks = a.reshape([k for n in a.shape for k in (n, 1)]) * b.reshape([k for n in b.shape for k in (1, n)])
    return blocks.reshape([m * n for m, n in zip(a.shape, b.shape, strict=True)])
