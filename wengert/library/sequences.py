"""Searching in, and differences of, sequences of values."""

from typing import Any

import numpy as np

from wengert.library.rearrangement import along
from wengert.library.registry import implements


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Any:
    flags = np.ravel(a).astype(bool)
    found, count = np.zeros(len(flags), int), 0
    for position, flag in enumerate(flags):
        found[count] = position
        count += flag
    return found[:count].copy()


@implements(np.nonzero)
def nonzero(a: Any) -> Any:
    shape = np.shape(a)
    if not shape:
        raise ValueError("Calling nonzero on 0d arrays is not allowed.")
    rest, parts = np.flatnonzero(a), []
    for length in shape[:0:-1]:
        rest, part = np.divmod(rest, length)
        parts.append(part)
    return (rest, *parts[::-1])


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    """Bisection of all the values at once. NaN sorts last."""
    if side not in ("left", "right"):
        raise ValueError(f"search side must be 'left' or 'right' (got {side!r})")
    a = np.asarray(a)
    low, high, width = np.zeros(np.shape(v), int), np.full(np.shape(v), len(a)), len(a)
    while width > 0:
        middle = (low + high) >> 1
        probe = a[np.minimum(middle, len(a) - 1)]
        before = _sorts_before(probe, v) if side == "left" else ~_sorts_before(v, probe)
        low, high, width = (
            np.where(before & (low < high), middle + 1, low),
            np.where(before, high, middle),
            width >> 1,
        )
    return low[()]


def _sorts_before(a: Any, b: Any) -> Any:
    return np.less(a, b) | (np.isnan(b) & ~np.isnan(a))


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = np.asarray(x, float), np.asarray(xp, float), np.asarray(fp, float)
    if len(xp) != len(fp) or len(xp) == 0:
        raise ValueError("fp and xp are not of the same length, or are empty")
    upper = np.minimum(np.maximum(np.searchsorted(xp, x, side="right"), 1), len(xp) - 1)
    lower = np.maximum(upper - 1, 0)
    slope = (fp[upper] - fp[lower]) / (xp[upper] - xp[lower])
    line = slope * (x - xp[lower]) + fp[lower]
    # With infinite values or coinciding points the line is NaN, and NumPy falls back on the nearest point.
    point = np.where(
        x == xp[upper],
        fp[upper],
        np.where((x == xp[lower]) | (fp[lower] == fp[upper]), fp[lower], slope * (x - xp[upper]) + fp[upper]),
    )
    inside = np.where(np.isnan(line) & ~np.isnan(x), point, line)
    return np.where(
        x < xp[0],
        fp[0] if left is None else left,
        np.where(x > xp[-1], fp[-1] if right is None else right, inside),
    )[()]


@implements(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1) -> Any:
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    a = np.asarray(a)
    for _ in tuple(range(n)):
        later, earlier = along(a, axis, slice(1, None)), along(a, axis, slice(-1))
        a = later != earlier if a.dtype == bool else later - earlier
    return a


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None) -> Any:
    f = np.asarray(f)
    f = f if f.dtype.kind == "f" else f.astype(float)
    axes = tuple(range(f.ndim)) if axis is None else tuple(axis) if np.ndim(axis) else (axis,)
    spacings = varargs if len(varargs) > 1 or len(axes) == len(varargs) else (varargs or (1.0,)) * len(axes)
    slopes = [
        np.moveaxis(_slopes(np.moveaxis(f, k, -1), h), -1, k).astype(f.dtype)
        for k, h in zip(axes, spacings, strict=True)
    ]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slopes(f: Any, spacing: Any) -> Any:
    """Along the last axis: second order inside, and first order at the ends."""
    if f.shape[-1] < 2:
        raise ValueError(
            "Shape of array too small to calculate a numerical gradient, at least 2 elements are required."
        )
    if np.ndim(spacing) == 0:
        sides = np.diff(f) / spacing
        inside = (f[..., 2:] - f[..., :-2]) / (2 * spacing)
    else:
        gaps = np.diff(spacing)
        sides = np.diff(f) / gaps
        inside = (sides[..., :-1] * gaps[1:] + sides[..., 1:] * gaps[:-1]) / (gaps[:-1] + gaps[1:])
    return np.concatenate((sides[..., :1], inside, sides[..., -1:]), -1)
