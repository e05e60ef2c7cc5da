"""Searching in, and differences of, sequences of values."""

from typing import Any

import numpy as np

from wengert.library.arguments import along, as_inexact, as_tuple
from wengert.library.registry import implements


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = np.asarray(x, float), np.asarray(xp, float), np.asarray(fp, float)
    if xp.ndim != 1 or xp.shape != fp.shape or len(xp) == 0:
        raise ValueError(f"xp and fp must be non-empty vectors of one length, not of shapes {xp.shape} and {fp.shape}")
    upper = np.minimum(np.maximum(np.searchsorted(xp, x, side="right"), 1), len(xp) - 1)
    lower = np.maximum(upper - 1, 0)
    slope = (fp[upper] - fp[lower]) / (xp[upper] - xp[lower])
    # Measured from a point that `x` falls on, the line gives that point's value exactly.
    origin = np.where(x == xp[upper], upper, lower)
    line = slope * (x - xp[origin]) + fp[origin]
    # With infinite values or coinciding points the line is NaN, and NumPy tries it from its other end.
    is_level = (x == xp[origin]) | (fp[lower] == fp[upper])
    fallback = np.where(is_level, fp[origin], slope * (x - xp[upper]) + fp[upper])
    inside = np.where(np.isnan(line) & ~np.isnan(x), fallback, line)
    below, above = fp[0] if left is None else left, fp[-1] if right is None else right
    return np.where(x < xp[0], below, np.where(x > xp[-1], above, inside))[()]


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
    f = as_inexact(f)
    axes = tuple(range(f.ndim)) if axis is None else as_tuple(axis)
    spacings = varargs or (1.0,)
    if len(spacings) == 1 and np.ndim(spacings[0]) == 0:
        spacings = spacings * len(axes)
    if len(spacings) != len(axes):
        raise TypeError("invalid number of arguments")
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
        inside = (f[..., 2:] - f[..., :-2]) / (2.0 * spacing)
    else:
        if np.shape(spacing) != f.shape[-1:]:
            raise ValueError("distances must be a scalar, or match the length of the corresponding dimension")
        gaps = np.diff(as_inexact(spacing))
        sides = np.diff(f) / gaps
        inside = (sides[..., :-1] * gaps[1:] + sides[..., 1:] * gaps[:-1]) / (gaps[:-1] + gaps[1:])
    return np.concatenate((sides[..., :1], inside, sides[..., -1:]), -1)
