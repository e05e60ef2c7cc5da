"""Sums, extremes and statistics."""

from typing import Any

import numpy as np

from wengert.library.registry import implements


@implements(np.sum)
def sum_(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return np.add.reduce(a, axis, dtype, out, keepdims, initial, where)


@implements(np.prod)
def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return np.multiply.reduce(a, axis, dtype, out, keepdims, initial, where)


@implements(np.max, np.amax)
def max_(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Any:
    return np.maximum.reduce(a, axis, None, out, keepdims, initial, where)


@implements(np.min, np.amin)
def min_(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Any:
    return np.minimum.reduce(a, axis, None, out, keepdims, initial, where)


@implements(np.all)
def all_(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> Any:
    return np.logical_and.reduce(a, axis, bool, out, keepdims, where=where)


@implements(np.any)
def any_(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> Any:
    return np.logical_or.reduce(a, axis, bool, out, keepdims, where=where)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(np.asarray(a, bool), axis, keepdims=keepdims)


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


def _inexact(a: Any) -> Any:
    a = np.asarray(a)
    return a if a.dtype.kind == "f" else a.astype(float)


@implements(np.mean)
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    total = np.sum(_inexact(a) if dtype is None else a, axis, dtype, keepdims=keepdims)
    return (total / np.size(a, axis)).astype(total.dtype)


@implements(np.var)
def var(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    deviations = a - np.mean(a, axis, keepdims=True)
    return np.sum(np.square(deviations), axis, keepdims=keepdims) / max(np.size(a, axis) - ddof, 0)


@implements(np.std)
def std(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    return np.sqrt(np.var(a, axis, ddof=ddof, keepdims=keepdims))


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return np.mean(a, axis, keepdims=keepdims)
    a, weights = _inexact(a), np.asarray(weights)
    if weights.ndim != a.ndim:
        if axis is None:
            raise TypeError("Axis must be specified when shapes of a and weights differ.")
        weights = np.moveaxis(weights.reshape((a.shape[axis],) + (1,) * (a.ndim - 1)), 0, axis)
    total = np.sum(np.broadcast_to(weights, a.shape), axis, keepdims=keepdims)
    if np.any(total == 0):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return np.sum(a * weights, axis, keepdims=keepdims) / total


def _first_position(extreme: Any, a: Any, axis: Any, keepdims: bool) -> Any:
    """Where `extreme` finds its value. A NaN wins, as in NumPy."""
    a = np.asarray(a)
    lines = np.ravel(a) if axis is None else np.moveaxis(a, axis, -1)
    hits = (lines == extreme(lines, -1, keepdims=True)) | np.isnan(lines)
    count = lines.shape[-1]
    found = np.min(np.where(hits, np.arange(count), count - 1), -1)
    if not keepdims:
        return found
    return np.reshape(found, (1,) * a.ndim) if axis is None else np.expand_dims(found, axis)


@implements(np.argmax)
def argmax(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _first_position(np.max, a, axis, keepdims)


@implements(np.argmin)
def argmin(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _first_position(np.min, a, axis, keepdims)


@implements(np.cumsum)
def cumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return np.add.accumulate(np.ravel(a) if axis is None else a, axis or 0, dtype, out)


@implements(np.cumprod)
def cumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return np.multiply.accumulate(np.ravel(a) if axis is None else a, axis or 0, dtype, out)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = _inexact(x)
    axes = tuple(range(x.ndim)) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    if ord is None or (ord == "fro" and len(axes) == 2):
        return np.sqrt(np.sum(np.square(x), axes, keepdims=keepdims))
    if len(axes) != 1:
        return _matrix_norm(np.abs(x), ord, axes, keepdims)
    if ord == 2:
        return np.sqrt(np.sum(np.square(x), axes, keepdims=keepdims))
    if ord == np.inf:
        return np.max(np.abs(x), axes, keepdims=keepdims, initial=0)
    if ord == -np.inf:
        return np.min(np.abs(x), axes, keepdims=keepdims)
    if ord == 0:
        return np.sum((x != 0).astype(x.dtype), axes, keepdims=keepdims)
    return np.sum(np.abs(x) ** ord, axes, keepdims=keepdims) ** (1 / ord)


def _matrix_norm(sizes: Any, ord: Any, axes: Any, keepdims: bool) -> Any:
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    if ord not in (1, -1, np.inf, -np.inf):
        raise NotImplementedError(
            "compiled code has the matrix norms 'fro', 1 and inf, but none that needs singular values"
        )
    sums = np.sum(sizes, axes[0], keepdims=True) if ord in (1, -1) else np.sum(sizes, axes[1], keepdims=True)
    return np.max(sums, axes, keepdims=keepdims) if ord > 0 else np.min(sums, axes, keepdims=keepdims)
