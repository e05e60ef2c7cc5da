"""Sums, products and extremes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from wengert.library.registry import implements
from wengert.library.support.arguments import along, as_lines, with_axis, write_out
from wengert.library.support.types import Array, Axes


@implements(np.sum)
def sum_(
    a: Array,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: complex | None = None,
    where: Array | bool = True,
) -> Array:
    return np.add.reduce(a, axis, dtype, out=out, keepdims=keepdims, initial=initial, where=where)


@implements(np.prod)
def prod(
    a: Array,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: complex | None = None,
    where: Array | bool = True,
) -> Array:
    return np.multiply.reduce(a, axis, dtype, out=out, keepdims=keepdims, initial=initial, where=where)


@implements(np.max, np.amax)
def max_(
    a: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: complex | None = None,
    where: Array | bool = True,
) -> Array:
    return np.maximum.reduce(a, axis, out=out, keepdims=keepdims, initial=initial, where=where)


@implements(np.min, np.amin)
def min_(
    a: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: complex | None = None,
    where: Array | bool = True,
) -> Array:
    return np.minimum.reduce(a, axis, out=out, keepdims=keepdims, initial=initial, where=where)


@implements(np.all)
def all_(a: Array, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: Array | bool = True) -> Array:
    return np.logical_and.reduce(a, axis, bool, out=out, keepdims=keepdims, where=where)


@implements(np.any)
def any_(a: Array, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: Array | bool = True) -> Array:
    return np.logical_or.reduce(a, axis, bool, out=out, keepdims=keepdims, where=where)


@implements(np.count_nonzero)
def count_nonzero(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return np.sum(np.asarray(a, bool), axis, keepdims=keepdims)


@implements(np.ptp)
def ptp(a: ArrayLike, axis: Axes = None, out: Array | None = None, keepdims: bool = False) -> Array:
    return np.subtract(np.max(a, axis, keepdims=keepdims), np.min(a, axis, keepdims=keepdims), out=out)


@implements(np.array_equal)
def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> bool:
    if np.shape(a1) != np.shape(a2):
        return False
    same = np.equal(a1, a2)
    return bool(np.all(same | (np.isnan(a1) & np.isnan(a2)) if equal_nan else same))


def _first_position(extreme: Callable[..., Array], a: ArrayLike, axis: int | None, keepdims: bool) -> Array:
    """Where `extreme` finds its value. A NaN wins, as in NumPy."""
    lines = as_lines(a, axis)
    hits = (lines == extreme(lines, -1, keepdims=True)) | np.isnan(lines)
    count = lines.shape[-1]
    found = np.min(np.where(hits, np.arange(count), count - 1), -1)
    if not keepdims or np.ndim(a) == 0:
        return found
    return np.reshape(found, (1,) * np.ndim(a)) if axis is None else np.expand_dims(found, axis)


@implements(np.argmax)
def argmax(a: ArrayLike, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False) -> Array:
    return write_out(_first_position(np.max, a, axis, keepdims), out)


@implements(np.argmin)
def argmin(a: ArrayLike, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False) -> Array:
    return write_out(_first_position(np.min, a, axis, keepdims), out)


@implements(np.cumsum)
def cumsum(a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: Array | None = None) -> Array:
    a, axis = with_axis(a, axis)
    return np.add.accumulate(a, axis, dtype, out)


@implements(np.cumprod)
def cumprod(a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: Array | None = None) -> Array:
    a, axis = with_axis(a, axis)
    return np.multiply.accumulate(a, axis, dtype, out)


def _cumulative(
    ufunc: np.ufunc, x: ArrayLike, axis: int | None, dtype: DTypeLike | None, include_initial: bool
) -> Array:
    if axis is None and np.ndim(x) > 1:
        raise ValueError("For arrays which have more than one dimension ``axis`` argument is required.")
    x, axis = with_axis(x, axis)
    totals = ufunc.accumulate(x, axis, dtype)
    if not include_initial:
        return totals
    return np.concatenate((ufunc.reduce(along(x, axis, slice(0)), axis, dtype, keepdims=True), totals), axis)


@implements(np.cumulative_sum)
def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    include_initial: bool = False,
) -> Array:
    return write_out(_cumulative(np.add, x, axis, dtype, include_initial), out)


@implements(np.cumulative_prod)
def cumulative_prod(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    include_initial: bool = False,
) -> Array:
    return write_out(_cumulative(np.multiply, x, axis, dtype, include_initial), out)
