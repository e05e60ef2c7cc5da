"""Sampled functions: interpolation, differences, integrals and convolutions."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient
from wengert.library.numpy.type_check import from_parts
from wengert.library.registry import implements
from wengert.library.support.arguments import along, as_double, as_inexact, as_operand, as_tuple, as_vector
from wengert.library.support.types import Array, Axes


@implements(np.interp)
def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike | None = None,
    right: ArrayLike | None = None,
    period: float | None = None,
) -> Array:
    if np.iscomplexobj(fp):
        ends = [(None, None) if end is None else (np.real(end), np.imag(end)) for end in (left, right)]
        parts = zip((np.real(fp), np.imag(fp)), ends[0], ends[1], strict=True)
        return from_parts(*[interp(x, xp, values, low, high, period) for values, low, high in parts])
    x, xp, fp = as_double(x), as_double(xp), as_double(fp)
    if xp.ndim != 1 or xp.shape != fp.shape or len(xp) == 0:
        raise ValueError(f"xp and fp must be non-empty vectors of one length, not of shapes {xp.shape} and {fp.shape}")
    if period is not None:
        if period == 0:
            raise ValueError("period must be a non-zero value")
        return interp(x % abs(period), *_one_period(xp, fp, abs(period)))
    upper = np.minimum(np.maximum(np.searchsorted(xp, x, side="right"), 1), len(xp) - 1)
    lower = np.maximum(upper - 1, 0)
    slope = (fp[upper] - fp[lower]) / (xp[upper] - xp[lower])
    # Measured from a point that `x` falls on, the line gives that point's value exactly.
    origin = np.where(x == xp[upper], upper, lower)
    line = slope * (x - xp[origin]) + fp[origin]
    # With infinite values or coinciding points the line is NaN, and NumPy tries it from its other end.
    is_level = (x == xp[origin]) | (stop_gradient(fp[lower]) == stop_gradient(fp[upper]))
    fallback = np.where(is_level, fp[origin], slope * (x - xp[upper]) + fp[upper])
    inside = np.where(np.isnan(line) & ~np.isnan(x), fallback, line)
    below = fp[0] if left is None else left
    above = fp[-1] if right is None else right
    return np.where(x < xp[0], below, np.where(x > xp[-1], above, inside))[()]


def _one_period(xp: Array, fp: Array, period: float) -> tuple[Array, Array]:
    """The points from 0 to `period` in order, and one more on each side."""
    order = np.argsort(xp % period)
    xp, fp = xp[order] % period, fp[order]
    return np.hstack((xp[-1] - period, xp, xp[0] + period)), np.hstack((fp[-1], fp, fp[0]))


@implements(np.diff)
def diff(
    a: ArrayLike, n: int = 1, axis: int = -1, prepend: ArrayLike | None = None, append: ArrayLike | None = None
) -> Array:
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    a, n = np.asarray(a), operator.index(n)
    if n and (prepend is not None or append is not None):
        end = [1 if k == normalize_axis_index(axis, a.ndim) else length for k, length in enumerate(a.shape)]
        pieces = [each for each in (prepend, a, append) if each is not None]
        a = np.concatenate([each if np.ndim(each) else np.broadcast_to(each, end) for each in pieces], axis)
    for _ in tuple(range(n)):
        later, earlier = along(a, axis, slice(1, None)), along(a, axis, slice(-1))
        a = later != earlier if a.dtype == bool else later - earlier
    return a


@implements(np.ediff1d)
def ediff1d(ary: ArrayLike, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None) -> Array:
    flat = np.ravel(ary)
    pieces = [np.ravel(each) for each in (to_begin, flat[1:] - flat[:-1], to_end) if each is not None]
    return np.concatenate(pieces, dtype=flat.dtype)


@implements(np.gradient)
def gradient(f: ArrayLike, *varargs: Any, axis: Axes = None, edge_order: int = 1) -> Array | tuple[Array, ...]:
    if edge_order > 2:
        raise ValueError("'edge_order' greater than 2 not supported")
    f = as_inexact(f)
    axes = tuple(range(f.ndim)) if axis is None else as_tuple(axis)
    spacings = varargs or (1.0,)
    if len(spacings) == 1 and np.ndim(spacings[0]) == 0:
        spacings = spacings * len(axes)
    if len(spacings) != len(axes):
        raise TypeError("invalid number of arguments")
    slopes = [
        np.moveaxis(_slopes(np.moveaxis(f, k, -1), h, operator.index(edge_order)), -1, k).astype(f.dtype)
        for k, h in zip(axes, spacings, strict=True)
    ]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slopes(f: Array, spacing: Array, edge_order: int) -> Array:
    """Along the last axis: second order inside, and `edge_order` at the ends."""
    if f.shape[-1] <= edge_order:
        raise ValueError(f"a numerical gradient needs at least {edge_order + 1} elements along its axis")
    if np.ndim(spacing) == 0:
        sides = np.diff(f) / spacing
        inside = (f[..., 2:] - f[..., :-2]) / (2.0 * spacing)
    else:
        if np.shape(spacing) != f.shape[-1:]:
            raise ValueError("distances must be a scalar, or match the length of the corresponding dimension")
        gaps = np.diff(as_inexact(spacing))
        sides = np.diff(f) / gaps
        before, after, middle = gaps[:-1], gaps[1:], f[..., 1:-1]
        # On an even grid NumPy does not read the middle point, which has no weight but might be NaN.
        middle = np.where(np.isfinite(middle) | np.any(stop_gradient(gaps) != stop_gradient(gaps[0])), middle, 0)
        outer = (f[..., 2:] * (before / after) - f[..., :-2] * (after / before)) / (before + after)
        inside = outer + middle * ((after - before) / before / after)
    first, last = sides[..., :1], sides[..., -1:]
    if edge_order == 2:
        # A parabola's slope is linear, and in the middle of a gap it is that of the chord.
        first, last = 2 * first - inside[..., :1], 2 * last - inside[..., -1:]
    return np.concatenate((first, inside, last), -1)


def _trapezoids(y: ArrayLike, x: ArrayLike | None, dx: float, axis: int) -> Array:
    if x is None:
        gaps = as_operand(dx)
    elif np.ndim(x) == 1:
        gaps = np.moveaxis(np.array(np.diff(x), ndmin=np.ndim(y)), -1, axis)
    else:
        gaps = np.diff(x, axis=axis)
    return gaps * (along(y, axis, slice(1, None)) + along(y, axis, slice(-1))) / 2.0


@implements(np.trapezoid, "scipy.integrate.trapezoid")
def trapezoid(y: ArrayLike, x: ArrayLike | None = None, dx: float = 1.0, axis: int = -1) -> Array:
    return np.sum(_trapezoids(y, x, dx, axis), axis)


@implements("scipy.integrate.cumulative_trapezoid")
def cumulative_trapezoid(
    y: ArrayLike, x: ArrayLike | None = None, dx: float = 1.0, axis: int = -1, initial: complex | None = None
) -> Array:
    if np.shape(y)[axis] == 0:
        raise ValueError("At least one point is required along `axis`.")
    if initial is not None and initial != 0:
        raise ValueError("`initial` must be `None` or `0`.")
    return np.cumulative_sum(_trapezoids(y, x, dx, axis), axis=axis, include_initial=initial is not None)


@implements("scipy.integrate.simpson")
def simpson(y: ArrayLike, x: Array | None = None, *, dx: float = 1.0, axis: int = -1) -> Array:
    """A parabola over each pair of intervals. One that is left over gets the parabola of the last three samples."""
    y = np.moveaxis(as_inexact(y), axis, -1)
    n = y.shape[-1]
    if x is None:
        h = np.full(n - 1, dx, np.result_type(y.real, dx))
    else:
        h = np.diff(np.asarray(x if np.ndim(x) == 1 else np.moveaxis(x, axis, -1), float))
    if h.shape[-1] != n - 1:
        raise ValueError("If given, length of x along axis must be the same as y.")
    if n == 2:
        return (h[..., 0] * (y[..., 0] + y[..., 1]) / 2)[()]
    end = (n - 1) // 2 * 2
    a, b = h[..., 0:end:2], h[..., 1:end:2]
    terms = (
        y[..., 0:end:2] * (2 - _ratio(b, a))
        + y[..., 1:end:2] * _ratio((a + b) ** 2, a * b)
        + y[..., 2 : end + 1 : 2] * (2 - _ratio(a, b))
    )
    total = np.sum((a + b) / 6 * terms, -1)
    if n % 2:
        return total
    a, b = h[..., -2], h[..., -1]
    last = y[..., -1] * _ratio(2 * b + 3 * a, a + b) + y[..., -2] * _ratio(b + 3 * a, a)
    return total + b / 6 * (last - y[..., -3] * _ratio(b * b, a * (a + b)))


def _ratio(top: Array, bottom: Array) -> Array:
    """0 where samples coincide."""
    return np.where(bottom == 0, 0, top / bottom)


@implements(np.unwrap)
def unwrap(p: ArrayLike, discont: float | None = None, axis: int = -1, *, period: float = 2 * np.pi) -> Array:
    steps = np.diff(p, axis=axis)
    dtype = np.result_type(steps, period)
    half = period / 2 if dtype.kind == "f" else period // 2
    wrapped = (steps + half) % period - half
    # A step of half a period could go either way, and keeps its sign.
    wrapped = np.where((wrapped == -half) & (stop_gradient(steps) > 0) & (2 * half == period), half, wrapped)
    jumps = np.where(abs(steps) < (period / 2 if discont is None else discont), 0, wrapped - steps)
    result = np.array(p, dtype)
    along(result, axis, slice(1, None))[...] += np.cumsum(jumps, axis)
    return result


def _convolution(a: Array, v: Array, mode: str, leans_right: bool) -> Array:
    """`v` is no longer than `a`. One of even length has no centre, so the mode `same` is offset left or right."""
    if len(v) == 0:
        raise ValueError("the sequences of a convolution cannot be empty")
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"mode must be one of 'valid', 'same', or 'full' (got {mode!r})")
    # A pass for each weight reads and writes whole slices, and so does its transpose.
    reach, dtype = len(v) - 1, np.result_type(a, v)
    if mode == "valid":
        result = np.zeros(len(a) - reach, dtype)
        for k, weight in enumerate(v[::-1]):
            result += weight * a[k : k + len(result)].reshape(result.shape)
        return result
    result = np.zeros(len(a) + reach, dtype)
    for k, weight in enumerate(v):
        result[k : k + len(a)].reshape(a.shape)[...] += weight * a
    start = (reach + leans_right) // 2
    return result if mode == "full" else result[start : start + len(a)].copy()


@implements(np.convolve)
def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Array:
    a, v = as_vector(a), as_vector(v)
    return _convolution(a, v, mode, False) if len(a) >= len(v) else _convolution(v, a, mode, False)


@implements(np.correlate)
def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Array:
    a, v = as_vector(a), as_vector(v)[::-1].conj()
    return _convolution(a, v, mode, False) if len(a) >= len(v) else _convolution(v, a, mode, True)
