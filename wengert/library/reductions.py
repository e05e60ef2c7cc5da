"""Sums, extremes and statistics."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from wengert.errors import CompileError
from wengert.library.arguments import as_inexact, with_axis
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
    return np.add.reduce(a, axis, dtype, out=out, keepdims=keepdims, initial=initial, where=where)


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
    return np.multiply.reduce(a, axis, dtype, out=out, keepdims=keepdims, initial=initial, where=where)


@implements(np.max, np.amax)
def max_(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Any:
    return np.maximum.reduce(a, axis, out=out, keepdims=keepdims, initial=initial, where=where)


@implements(np.min, np.amin)
def min_(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Any:
    return np.minimum.reduce(a, axis, out=out, keepdims=keepdims, initial=initial, where=where)


@implements(np.all)
def all_(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> Any:
    return np.logical_and.reduce(a, axis, bool, out=out, keepdims=keepdims, where=where)


@implements(np.any)
def any_(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> Any:
    return np.logical_or.reduce(a, axis, bool, out=out, keepdims=keepdims, where=where)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(np.asarray(a, bool), axis, keepdims=keepdims)


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@implements(np.mean)
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    total = np.sum(as_inexact(a) if dtype is None else a, axis, dtype, keepdims=keepdims)
    return (total / np.size(a, axis)).astype(total.dtype)


@implements(np.var)
def var(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    deviations = np.asarray(a) - np.mean(a, axis, keepdims=True)
    return np.sum(np.square(deviations), axis, keepdims=keepdims) / max(np.size(a, axis) - float(ddof), 0.0)


@implements(np.std)
def std(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    return np.sqrt(np.var(a, axis, ddof=ddof, keepdims=keepdims))


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return np.mean(a, axis, keepdims=keepdims)
    a, weights = as_inexact(a), np.asarray(weights)
    if weights.shape != a.shape:
        weights = _spread_weights(weights, a.shape, axis)
    total = np.sum(weights, axis, np.result_type(a, weights), keepdims=keepdims)
    if np.any(total == 0):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return np.sum(a * weights, axis, keepdims=keepdims) / total


def _spread_weights(weights: Any, shape: Any, axis: Any) -> Any:
    """Weights for the averaged axes alone, as weights for every element."""
    if axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    axes = normalize_axis_tuple(axis, len(shape))
    if weights.shape != tuple([shape[k] for k in axes]):
        raise ValueError(f"weights of shape {weights.shape} do not fit axis {axis} of an array of shape {shape}")
    padded = weights.reshape(weights.shape + (1,) * (len(shape) - len(axes)))
    return np.broadcast_to(np.moveaxis(padded, tuple(range(len(axes))), axes), shape)


def _first_position(extreme: Any, a: Any, axis: Any, keepdims: bool) -> Any:
    """Where `extreme` finds its value. A NaN wins, as in NumPy."""
    lines, position = with_axis(a, axis)
    lines = np.moveaxis(lines, position, -1)
    hits = (lines == extreme(lines, -1, keepdims=True)) | np.isnan(lines)
    count = lines.shape[-1]
    found = np.min(np.where(hits, np.arange(count), count - 1), -1)
    if not keepdims or np.ndim(a) == 0:
        return found
    return np.reshape(found, (1,) * np.ndim(a)) if axis is None else np.expand_dims(found, axis)


@implements(np.argmax)
def argmax(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _first_position(np.max, a, axis, keepdims)


@implements(np.argmin)
def argmin(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _first_position(np.min, a, axis, keepdims)


@implements(np.cumsum)
def cumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    a, axis = with_axis(a, axis)
    return np.add.accumulate(a, axis, dtype, out)


@implements(np.cumprod)
def cumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    a, axis = with_axis(a, axis)
    return np.multiply.accumulate(a, axis, dtype, out)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = as_inexact(x)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if len(axes) not in (1, 2) and not (axis is None and ord is None):
        raise ValueError("Improper number of dimensions to norm.")
    if ord is None or (ord in ("fro", "f") and len(axes) == 2):
        return _euclidean_norm(x, axes, keepdims)
    return _vector_norm(x, ord, axes, keepdims) if len(axes) == 1 else _matrix_norm(x, ord, axes, keepdims)


def _euclidean_norm(x: Any, axes: Any, keepdims: bool) -> Any:
    return np.sqrt(np.sum(np.square(x), axes, keepdims=keepdims))


def _vector_norm(x: Any, ord: Any, axes: Any, keepdims: bool) -> Any:
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order '{ord}' for vectors")
    if ord == 2:
        return _euclidean_norm(x, axes, keepdims)
    if ord == np.inf:
        return np.max(np.abs(x), axes, keepdims=keepdims, initial=0)
    if ord == -np.inf:
        return np.min(np.abs(x), axes, keepdims=keepdims)
    if ord == 0:
        return np.sum((x != 0).astype(x.dtype), axes, keepdims=keepdims)
    return np.sum(np.abs(x) ** float(ord), axes, keepdims=keepdims) ** (1 / float(ord))


def _matrix_norm(x: Any, ord: Any, axes: Any, keepdims: bool) -> Any:
    if ord in (2, -2, "nuc"):
        raise CompileError("a matrix norm that needs singular values is not supported", "use the order 'fro', 1 or inf")
    if ord not in (1, -1, np.inf, -np.inf):
        raise ValueError("Invalid norm order for matrices.")
    if abs(ord) == 1:
        return _extreme_sum(x, axes[0], ord > 0, axes, keepdims)
    return _extreme_sum(x, axes[1], ord > 0, axes, keepdims)


def _extreme_sum(x: Any, summed: int, largest: bool, axes: Any, keepdims: bool) -> Any:
    sums = np.sum(np.abs(x), summed, keepdims=True)
    return np.max(sums, axes, keepdims=keepdims, initial=0) if largest else np.min(sums, axes, keepdims=keepdims)
