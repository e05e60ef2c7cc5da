"""Arrays made from a shape or a few numbers."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from wengert.library.registry import Folding, implements
from wengert.library.support.types import Array, Shape


@implements(np.zeros)
def zeros(shape: Any, dtype: DTypeLike | None = None, order: Any = "C") -> Array:
    return np.full(shape, 0, float if dtype is None else dtype, order)


@implements(np.empty, folding=Folding.NEVER)
def empty(shape: Any, dtype: DTypeLike | None = None, order: Any = "C") -> Array:
    return np.full(shape, None, object) if np.dtype(dtype) == object else zeros(shape, dtype, order)


@implements(np.ones)
def ones(shape: Shape, dtype: DTypeLike | None = None, order: Any = "C") -> Array:
    return np.full(shape, 1, float if dtype is None else dtype, order)


@implements(np.zeros_like)
@implements(np.empty_like, folding=Folding.NEVER)
def zeros_like(a: ArrayLike, dtype: DTypeLike | None = None, order: Any = "K", *, shape: Shape | None = None) -> Array:
    return np.full_like(a, 0, dtype, order, shape=shape)


@implements(np.ones_like)
def ones_like(a: ArrayLike, dtype: DTypeLike | None = None, order: Any = "K", *, shape: Shape | None = None) -> Array:
    return np.full_like(a, 1, dtype, order, shape=shape)


@implements(np.eye)
def eye(N: int, M: int | None = None, k: int = 0, dtype: DTypeLike = float) -> Array:
    M = N if M is None else M
    if N < 0 or M < 0:
        raise ValueError("negative dimensions are not allowed")
    return (np.arange(N)[:, None] + k == np.arange(M)).astype(dtype)


@implements(np.identity)
def identity(n: int, dtype: DTypeLike = float) -> Array:
    return np.eye(n, dtype=dtype)


@implements(np.tri)
def tri(N: int, M: int | None = None, k: int = 0, dtype: DTypeLike = float) -> Array:
    return (np.arange(N)[:, None] + k >= np.arange(N if M is None else M)).astype(dtype)


@implements(np.fromiter)
def fromiter(iter: Any, dtype: DTypeLike, count: int = -1) -> Array:
    items = np.array(list(iter), dtype)
    if items.ndim != 1:
        raise ValueError("setting an array element with a sequence.")
    if count > len(items):
        raise ValueError(f"iterator too short: Expected {count} but iterator had only {len(items)} items.")
    return items if count < 0 else items[:count].copy()
