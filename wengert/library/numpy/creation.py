"""Arrays made from a shape or a few numbers."""

from typing import Any

import numpy as np

from wengert.library.registry import implements


@implements(np.zeros, np.empty)
def zeros(shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    return np.full(shape, 0, float if dtype is None else dtype, order)


@implements(np.ones)
def ones(shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    return np.full(shape, 1, float if dtype is None else dtype, order)


@implements(np.zeros_like, np.empty_like)
def zeros_like(a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Any:
    return np.full_like(a, 0, dtype, order, shape=shape)


@implements(np.ones_like)
def ones_like(a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Any:
    return np.full_like(a, 1, dtype, order, shape=shape)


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


@implements(np.fromiter)
def fromiter(iter: Any, dtype: Any, count: Any = -1) -> Any:
    items = np.array(list(iter), dtype)
    if items.ndim != 1:
        raise ValueError("setting an array element with a sequence.")
    if count > len(items):
        raise ValueError(f"iterator too short: Expected {count} but iterator had only {len(items)} items.")
    return items if count < 0 else items[:count].copy()
