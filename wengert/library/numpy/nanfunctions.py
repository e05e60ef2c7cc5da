"""Reductions that pass over NaN. An element that is passed over has derivative 0."""

from typing import Any

import numpy as np

from wengert.library.numpy.statistics import root_of_variance
from wengert.library.registry import implements
from wengert.library.support.arguments import write_out


def _filled(a: Any, neutral: Any) -> Any:
    a = np.asarray(a)
    return np.where(np.isnan(a), neutral, a) if a.dtype.kind in "fc" else a


@implements(np.nansum)
def nansum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return np.sum(_filled(a, 0), axis, dtype, out, keepdims, initial, where)


@implements(np.nancumsum)
def nancumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return np.cumsum(_filled(a, 0), axis, dtype, out)


@implements(np.nanprod)
def nanprod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return np.prod(_filled(a, 1), axis, dtype, out, keepdims, initial, where)


@implements(np.nancumprod)
def nancumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return np.cumprod(_filled(a, 1), axis, dtype, out)


def _extreme(reduce: Any, neutral: float, a: Any, axis: Any, keepdims: bool, initial: Any, where: Any) -> Any:
    found = reduce(_filled(a, neutral), axis, None, keepdims, initial, where)
    if initial is not None or found.dtype.kind not in "fc":
        return found
    return np.where(np.all(np.isnan(a), axis, keepdims=keepdims), np.nan, found)[()]


def _require_numbers(a: Any, axis: Any) -> None:
    if np.any(np.all(np.isnan(a), axis)):
        raise ValueError("All-NaN slice encountered")


@implements(np.nanmax)
def nanmax(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Any:
    return write_out(_extreme(np.max, -np.inf, a, axis, keepdims, initial, where), out)


@implements(np.nanargmax)
def nanargmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
    _require_numbers(a, axis)
    return np.argmax(_filled(a, -np.inf), axis, out, keepdims=keepdims)


@implements(np.nanmin)
def nanmin(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Any:
    return write_out(_extreme(np.min, np.inf, a, axis, keepdims, initial, where), out)


@implements(np.nanargmin)
def nanargmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
    _require_numbers(a, axis)
    return np.argmin(_filled(a, np.inf), axis, out, keepdims=keepdims)


@implements(np.nanmean)
def nanmean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Any:
    return np.mean(a, axis, dtype, out, keepdims, where=~np.isnan(a) & where)


@implements(np.nanvar)
def nanvar(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    counted = ~np.isnan(a) & where
    variance = np.var(a, axis, dtype, None, ddof, keepdims, where=counted)
    if np.asarray(a).dtype.kind in "fc":
        variance = np.where(np.sum(counted, axis, keepdims=keepdims) > ddof, variance, np.nan)[()]
    return write_out(variance, out)


@implements(np.nanstd)
def nanstd(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    variance = np.nanvar(a, axis, dtype, None, ddof, keepdims, where=where)
    return write_out(root_of_variance(variance, a, axis, ddof, keepdims, ~np.isnan(a) & where), out)
