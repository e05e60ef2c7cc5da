"""Elementwise functions that are not ufuncs."""

import math

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient
from wengert.library.numpy.type_check import from_parts
from wengert.library.registry import implements
from wengert.library.support.arguments import as_operand
from wengert.library.support.formulas import series
from wengert.library.support.types import Array

_SINC = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(12))


@implements(np.clip)
def clip(
    a: ArrayLike,
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
    out: Array | None = None,
    *,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
) -> Array:
    low = min if a_min is None else a_min
    high = max if a_max is None else a_max
    a = np.asarray(a)
    if a.dtype.kind in "iu":
        # A Python int may lie beyond the dtype, on the side where it clips nothing.
        limits = np.iinfo(a.dtype)
        if isinstance(low, int) and low < limits.min:
            low = limits.min
        if isinstance(high, int) and high > limits.max:
            high = limits.max
    a = a if low is None else np.maximum(a, low)
    return np.positive(a, out=out) if high is None else np.minimum(a, high, out=out)


@implements(np.round, np.around)
def round_(a: ArrayLike, decimals: int = 0) -> Array:
    a = np.asarray(a)
    if a.dtype == bool:
        return np.rint(a)
    if a.dtype.kind == "c":
        return from_parts(round_(a.real, decimals), round_(a.imag, decimals))
    if a.dtype.kind != "f" and decimals >= 0:
        return np.copy(a)[()]
    scale = float(np.power(10.0, abs(decimals)))
    return (np.rint(a * scale) / scale if decimals >= 0 else np.rint(a / scale) * scale).astype(a.dtype)


@implements(np.nan_to_num)
def nan_to_num(
    x: ArrayLike, *, nan: ArrayLike = 0.0, posinf: ArrayLike | None = None, neginf: ArrayLike | None = None
) -> Array:
    x = np.asarray(x)
    if x.dtype.kind == "c":
        return from_parts(*[nan_to_num(part, nan=nan, posinf=posinf, neginf=neginf) for part in (x.real, x.imag)])
    if x.dtype.kind != "f":
        return np.copy(x)[()]
    largest = np.finfo(x.dtype).max
    result = np.where(x == np.inf, np.asarray(largest if posinf is None else posinf, x.dtype), x)
    result = np.where(x == -np.inf, np.asarray(-largest if neginf is None else neginf, x.dtype), result)
    return np.where(np.isnan(x), np.asarray(nan, x.dtype), result)[()]


@implements(np.isposinf)
def isposinf(x: ArrayLike, out: Array | None = None) -> Array:
    return np.logical_and(np.isinf(x), ~np.signbit(x), out)


@implements(np.isneginf)
def isneginf(x: ArrayLike, out: Array | None = None) -> Array:
    return np.logical_and(np.isinf(x), np.signbit(x), out)


@implements(np.fix)
def fix(x: ArrayLike, out: Array | None = None) -> Array:
    return np.trunc(x, out)


@implements(np.isclose)
def isclose(a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Array:
    a, b = as_operand(a), as_operand(b)
    b = b if np.iscomplexobj(b) else b * 1.0
    close = (np.less_equal(abs(a - b), as_operand(atol) + as_operand(rtol) * abs(b)) & np.isfinite(b)) | np.equal(a, b)
    return close | (np.isnan(a) & np.isnan(b)) if equal_nan else close


@implements(np.allclose)
def allclose(a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    return bool(np.all(isclose(a, b, rtol, atol, equal_nan)))


@implements(np.sinc)
def sinc(x: ArrayLike) -> Array:
    """Near 0 it is a series, since the derivatives of the quotient cancel there."""
    angle = np.pi * np.asarray(x)
    is_near = abs(stop_gradient(angle)) < 1
    return np.where(is_near, series(angle * angle, _SINC), np.sin(angle) / np.where(is_near, 1, angle))[()]
