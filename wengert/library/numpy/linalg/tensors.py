"""`np.linalg`'s functions of tensors, most of which are NumPy's own under the array standard's conventions."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike, DTypeLike

from wengert.library.registry import implements
from wengert.library.support.types import Array, Axes


@implements(np.linalg.matmul)
def matmul(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return np.matmul(x1, x2)


@implements(np.linalg.tensordot)
def tensordot(x1: Array, x2: Array, /, *, axes: Any = 2) -> Array:
    return np.tensordot(x1, x2, axes)


@implements(np.linalg.vecdot)
def vecdot(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    return np.vecdot(np.moveaxis(x1, axis, -1), np.moveaxis(x2, axis, -1))


@implements(np.linalg.outer)
def outer(x1: Array, x2: Array, /) -> Array:
    if np.ndim(x1) != 1 or np.ndim(x2) != 1:
        raise ValueError("Input arrays must be one-dimensional")
    return np.outer(x1, x2)


@implements(np.linalg.cross)
def cross(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    if np.shape(x1)[axis] != 3 or np.shape(x2)[axis] != 3:
        raise ValueError("Both input arrays must be (arrays of) 3-dimensional vectors")
    return np.cross(x1, x2, axis=axis)


@implements(np.linalg.diagonal)
def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Array:
    return np.diagonal(x, offset, -2, -1)


@implements(np.linalg.trace)
def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    return np.sum(diagonal(x, offset=offset), -1, dtype)


@implements(np.linalg.tensorsolve)
def tensorsolve(a: Array, b: ArrayLike, axes: Axes = None) -> Array:
    if axes is not None:
        a = np.moveaxis(a, axes, tuple(range(-len(normalize_axis_tuple(axes, np.ndim(a))), 0)))
    shape = np.shape(a)[np.ndim(b) :]
    return np.linalg.solve(np.reshape(a, (-1, math.prod(shape))), np.ravel(b)).reshape(shape)


@implements(np.linalg.tensorinv)
def tensorinv(a: ArrayLike, ind: int = 2) -> Array:
    if ind <= 0:
        raise ValueError("Invalid ind argument.")
    rows, columns = np.shape(a)[:ind], np.shape(a)[ind:]
    return np.linalg.inv(np.reshape(a, (-1, math.prod(columns)))).reshape(columns + rows)
