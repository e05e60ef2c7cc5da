"""Arrays made from a shape or a few numbers."""

import operator
from typing import Any

import numpy as np

from wengert.library.arguments import as_operand
from wengert.library.registry import implements


@implements(np.zeros, np.empty)
def zeros(shape: Any, dtype: Any = None) -> Any:
    return np.full(shape, 0, float if dtype is None else dtype)


@implements(np.ones)
def ones(shape: Any, dtype: Any = None) -> Any:
    return np.full(shape, 1, float if dtype is None else dtype)


@implements(np.zeros_like, np.empty_like)
def zeros_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return np.full_like(a, 0, dtype, shape=shape)


@implements(np.ones_like)
def ones_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return np.full_like(a, 1, dtype, shape=shape)


@implements(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    M = N if M is None else M
    if N < 0 or M < 0:
        raise ValueError("negative dimensions are not allowed")
    return (np.arange(N)[:, None] + k == np.arange(M)).astype(dtype)


@implements(np.identity)
def identity(n: Any, dtype: Any = float) -> Any:
    return np.eye(n, dtype=dtype)


@implements(np.tri)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    return (np.arange(N)[:, None] + k >= np.arange(N if M is None else M)).astype(dtype)


@implements(np.linspace)
def linspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True, *, dtype: Any = None) -> Any:
    if num < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    num = operator.index(num)
    working = np.result_type(as_operand(start), as_operand(stop), 1.0)
    start, stop = np.asarray(start, working), np.asarray(stop, working)
    gap = stop - start
    counts = np.arange(num).reshape((-1,) + (1,) * gap.ndim)
    points = counts.astype(working) * (gap / max(num - 1 if endpoint else num, 1)) + start
    if endpoint:
        points = np.where((counts == num - 1) & (counts > 0), stop, points)
    if dtype is None:
        return points
    return (np.floor(points) if np.dtype(dtype).kind in "iu" else points).astype(dtype)


@implements(np.meshgrid)
def meshgrid(*xi: Any, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    axes = list(range(len(xi)))
    if indexing == "xy" and len(xi) > 1:
        axes[:2] = 1, 0
    lines = [np.reshape(x, [-1 if k == j else 1 for k, _ in enumerate(xi)]) for x, j in zip(xi, axes, strict=True)]
    shape = np.broadcast_shapes(*[line.shape for line in lines])
    return tuple([np.broadcast_to(line, shape).copy() for line in lines])
