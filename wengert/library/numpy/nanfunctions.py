"""Reductions that skip NaN. An element that is skipped has derivative 0."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from wengert.library.numpy.statistics import root_of_variance
from wengert.library.registry import implements
from wengert.library.support.arguments import write_out
from wengert.library.support.types import Array, Axes


def _filled(a: ArrayLike, neutral: float) -> Array:
    a = np.asarray(a)
    return np.where(np.isnan(a), neutral, a) if a.dtype.kind in "fc" else a


@implements(np.nansum)
def nansum(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Array | bool = True,
) -> Array:
    return np.sum(_filled(a, 0), axis, dtype, out, keepdims, initial, where)


@implements(np.nancumsum)
def nancumsum(a: ArrayLike, axis: int | None = None, dtype: Any = None, out: Array | None = None) -> Array:
    return np.cumsum(_filled(a, 0), axis, dtype, out)


@implements(np.nanprod)
def nanprod(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Array | bool = True,
) -> Array:
    return np.prod(_filled(a, 1), axis, dtype, out, keepdims, initial, where)


@implements(np.nancumprod)
def nancumprod(a: ArrayLike, axis: int | None = None, dtype: Any = None, out: Array | None = None) -> Array:
    return np.cumprod(_filled(a, 1), axis, dtype, out)


def _extreme(
    reduce: Callable[..., Any],
    neutral: float,
    a: ArrayLike,
    axis: int | None,
    keepdims: bool,
    initial: complex | None,
    where: ArrayLike,
) -> Array:
    found = reduce(_filled(a, neutral), axis, None, keepdims, initial, where)
    if initial is not None or found.dtype.kind not in "fc":
        return found
    return np.where(np.all(np.isnan(a), axis, keepdims=keepdims), np.nan, found)[()]


def _require_numbers(a: ArrayLike, axis: int | None) -> None:
    if np.any(np.all(np.isnan(a), axis)):
        raise ValueError("All-NaN slice encountered")


@implements(np.nanmax)
def nanmax(
    a: ArrayLike,
    axis: int | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: complex | None = None,
    where: ArrayLike = True,
) -> Array:
    return write_out(_extreme(np.max, -np.inf, a, axis, keepdims, initial, where), out)


@implements(np.nanargmax)
def nanargmax(a: ArrayLike, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False) -> Array:
    _require_numbers(a, axis)
    return np.argmax(_filled(a, -np.inf), axis, out, keepdims=keepdims)


@implements(np.nanmin)
def nanmin(
    a: ArrayLike,
    axis: int | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: complex | None = None,
    where: ArrayLike = True,
) -> Array:
    return write_out(_extreme(np.min, np.inf, a, axis, keepdims, initial, where), out)


@implements(np.nanargmin)
def nanargmin(a: ArrayLike, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False) -> Array:
    _require_numbers(a, axis)
    return np.argmin(_filled(a, np.inf), axis, out, keepdims=keepdims)


@implements(np.nanmean)
def nanmean(
    a: Array,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    return np.mean(a, axis, dtype, out, keepdims, where=~np.isnan(a) & where)


@implements(np.nanvar)
def nanvar(
    a: Array,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    counted = ~np.isnan(a) & where
    variance = np.var(a, axis, dtype, None, ddof, keepdims, where=counted)
    if np.asarray(a).dtype.kind in "fc":
        variance = np.where(np.sum(counted, axis, keepdims=keepdims) > ddof, variance, np.nan)[()]
    return write_out(variance, out)


@implements(np.nanstd)
def nanstd(
    a: Array,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Array | bool = True,
) -> Array:
    variance = np.nanvar(a, axis, dtype, None, ddof, keepdims, where=where)
    return write_out(root_of_variance(variance, a, axis, ddof, keepdims, ~np.isnan(a) & where), out)
