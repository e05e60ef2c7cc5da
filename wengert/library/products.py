"""Products of vectors, matrices and tensors."""

import string
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from wengert.errors import CompileError
from wengert.library.registry import implements


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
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
def dot(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    return a @ b if a.ndim <= 2 and b.ndim <= 2 else tensordot(a, b, (-1, max(b.ndim - 2, 0)))


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    return a * b if a.ndim == 0 or b.ndim == 0 else tensordot(a, b, (-1, -1))[()]


@implements(np.vdot)
def vdot(a: Any, b: Any, /) -> Any:
    return np.ravel(a) @ np.ravel(b)


@implements(np.outer)
def outer(a: Any, b: Any) -> Any:
    return np.ravel(a)[:, None] * np.ravel(b)


@implements(np.cross)
def cross(a: Any, b: Any, *, axis: Any = -1) -> Any:
    a, b = np.moveaxis(a, axis, -1), np.moveaxis(b, axis, -1)
    if a.shape[-1] == 2 or b.shape[-1] == 2:
        raise CompileError("a cross product of vectors of length 2 is not supported", "append a zero to each")
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError(f"a cross product needs vectors of length 3, not shapes {a.shape} and {b.shape}")
    parts = [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return np.moveaxis(np.stack(parts, -1), -1, axis)


@implements(np.trace)
def trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1)


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    a, b = np.array(a, copy=None, ndmin=np.ndim(b)), np.array(b, copy=None, ndmin=np.ndim(a))
    if a.ndim == 0:
        return a * b
    blocks = a.reshape([k for n in a.shape for k in (n, 1)]) * b.reshape([k for n in b.shape for k in (1, n)])
    return blocks.reshape([m * n for m, n in zip(a.shape, b.shape, strict=True)])
