"""Piecewise polynomials through samples, from `scipy.interpolate`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient
from wengert.errors import CompileError
from wengert.library.registry import implements
from wengert.library.support.arguments import as_double, as_inexact, as_real
from wengert.library.support.differentiation import derivative_order
from wengert.library.support.stand_ins import StandIn, require_among
from wengert.library.support.types import Array

_ENDS = ("not-a-knot", "natural", "clamped")


def _samples(x: ArrayLike, y: ArrayLike, axis: int) -> tuple[Array, Array, int]:
    """The knots, the values with a row for each, and the axis that those rows came from."""
    x, y = as_double(x).copy(), as_inexact(y)
    axis = normalize_axis_index(axis, y.ndim)
    if x.ndim != 1 or len(x) != y.shape[axis] or len(x) < 2:
        raise ValueError(f"expected two or more knots and a value for each, not shapes {x.shape} and {y.shape}")
    return x, np.moveaxis(y, axis, 0).astype(np.result_type(y, float)), axis


def _per_row(a: Array, rows: Array) -> Array:
    """`a`, with an axis of length 1 for each axis of a row."""
    return a[(..., *[None] * (rows.ndim - 1))]


def _evaluate(knots: Array, coefficients: Any, x: ArrayLike, order: int = 0, side: Any = "right") -> Array:
    """A derivative of the pieces, whose coefficients have the highest power first. The outer pieces extrapolate."""
    is_smooth = order + derivative_order() < len(coefficients) - 1  # at a knot, either piece will do
    ends, points = stop_gradient((knots, x)) if is_smooth else (knots, x)
    piece = np.clip(np.searchsorted(ends, points, side) - 1, 0, len(knots) - 2)
    offset, total = _per_row(np.asarray(x - knots[piece]), coefficients[0]), np.zeros_like(coefficients[0][piece])
    for power in tuple(range(len(coefficients) - 1, order - 1, -1)):
        term = math.perm(power, order) * coefficients[-1 - power][piece]
        total = term if power == len(coefficients) - 1 else total * offset + term
    return np.asarray(total)


def _placed(values: Array, x: Array, axis: int) -> Array:
    """With the axes of `x` where the samples had theirs."""
    return np.moveaxis(values, tuple(range(x.ndim)), tuple(range(axis, axis + x.ndim)))


def _end_equation(kind: str, h: Array, chords: Array, is_short: bool) -> Any:
    """The weights of the slopes at the first two knots, and their weighted sum."""
    if kind == "clamped":
        return 1.0, 0.0, 0 * chords[0]
    if kind == "natural":
        return 2.0, 1.0, 3 * chords[0]
    if len(h) == 1:
        return 1.0, 0.0, 1 * chords[0]
    if is_short:  # one parabola
        return 1.0, 1.0, 2 * chords[0]
    both = h[0] + h[1]
    return h[1], both, ((h[0] + 2 * both) * h[1] * chords[0] + h[0] ** 2 * chords[1]) / both


def _cubic(x: Array, y: Array, ends: Sequence[str]) -> Array:
    """The coefficients of a spline. Its slopes solve a tridiagonal system, which needs no pivoting."""
    h = np.diff(x)
    if not np.all(h > 0) or not np.all(np.isfinite(x)):
        raise ValueError("`x` must be a finite, strictly increasing sequence.")
    widths = _per_row(h, y)
    chords = np.diff(y, axis=0) / widths
    lower, middle, upper, slopes = np.zeros_like(x), np.zeros_like(x), np.zeros_like(x), np.zeros_like(y)
    lower[1:-1], middle[1:-1], upper[1:-1] = h[1:], 2 * (h[1:] + h[:-1]), h[:-1]
    slopes[1:-1] = 3 * (widths[1:] * chords[:-1] + widths[:-1] * chords[1:])
    is_short = len(x) == 3 and ends[0] == ends[1]
    middle[0], upper[0], slopes[0] = _end_equation(ends[0], h, chords, is_short)
    middle[-1], lower[-1], slopes[-1] = _end_equation(ends[1], h[::-1], chords[::-1], is_short)
    for k in range(1, len(x)):
        ratio = lower[k] / middle[k - 1]
        middle[k] -= ratio * upper[k - 1]
        slopes[k] -= ratio * slopes[k - 1]
    slopes[-1] /= middle[-1]
    for k in range(len(x) - 2, -1, -1):
        slopes[k] = (slopes[k] - upper[k] * slopes[k + 1]) / middle[k]
    bend = (slopes[:-1] + slopes[1:] - 2 * chords) / widths
    return np.stack([bend / widths, (chords - slopes[:-1]) / widths - bend, slopes[:-1], y[:-1]])


@implements("scipy.interpolate.CubicSpline")
class CubicSpline(StandIn):
    x: Any = None
    c: Any = None
    axis: Any = None
    extrapolate: Any = None

    def __init__(
        self, x: Array, y: Array, axis: int = 0, bc_type: str = "not-a-knot", extrapolate: bool | None = None
    ) -> None:
        ends = (bc_type, bc_type) if isinstance(bc_type, str) else bc_type
        for end in ends:
            require_among("bc_type", end, _ENDS)
        self.x, rows, self.axis = _samples(x, y, axis)
        if not np.all(np.isfinite(rows)):
            raise ValueError("`y` must contain only finite values.")
        self.c, self.extrapolate = _cubic(self.x, rows, ends), True if extrapolate is None else extrapolate

    def __call__(self, x: ArrayLike, nu: int = 0) -> Array:
        if nu < 0:
            raise ValueError("Order of derivative cannot be negative")
        x, first, last = as_double(x), self.x[0], self.x[-1]
        x = np.asarray(first + (x - first) % (last - first)) if self.extrapolate == "periodic" else x
        is_known = ~np.isnan(x) if self.extrapolate else (x >= first) & (x <= last)
        values = np.where(_per_row(np.asarray(is_known), self.c[0]), _evaluate(self.x, self.c, x, nu), np.nan)
        return _placed(values, x, self.axis)


@implements("scipy.interpolate.interp1d")
class interp1d(StandIn):
    x: Any = None
    y: Any = None
    axis: Any = None
    bounds_error: Any = None
    fill_value: Any = None
    _kind: Any = None

    def __init__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        kind: str = "linear",
        axis: int = -1,
        *,
        bounds_error: bool | None = None,
        fill_value: Any = np.nan,
    ) -> None:
        knots, _, self.axis = _samples(x, y, axis)
        if bounds_error and isinstance(fill_value, str):
            raise ValueError("Cannot extrapolate and raise at the same time.")
        order = np.argsort(knots)
        self.x, self.y = np.asarray(x)[order], np.take(as_inexact(y), order, self.axis)
        self._kind, self.fill_value = kind, fill_value
        self.bounds_error = not isinstance(fill_value, str) if bounds_error is None else bounds_error

    def __call__(self, x: ArrayLike) -> Array:
        require_among("kind", self._kind, ("linear", "cubic"))
        x = as_inexact(as_real(x))
        knots, rows, axis = _samples(self.x, self.y, self.axis)
        if self._kind == "cubic":
            if len(knots) < 4:
                raise ValueError("a cubic needs four knots or more")
            values = _evaluate(knots, _cubic(knots, rows, (_ENDS[0], _ENDS[0])), x)
        elif rows.ndim == 1 and not np.iscomplexobj(rows) and not isinstance(self.fill_value, str):
            # SciPy has these two ways too. They differ on a knot that is repeated, or is next to a NaN.
            values = np.asarray(np.interp(x, knots, rows))
        else:
            chords = np.diff(rows, axis=0) / _per_row(np.diff(knots), rows)
            values = _evaluate(knots, (chords, rows), x, side="left")
        below, above = _per_row(np.asarray(x < knots[0]), rows), _per_row(np.asarray(x > knots[-1]), rows)
        if self.bounds_error:
            if np.any(below | above):
                raise ValueError("A value in x_new is outside the interpolation range.")
        elif not isinstance(self.fill_value, str):
            fills = self.fill_value if isinstance(self.fill_value, tuple) else (self.fill_value, self.fill_value)
            values = np.where(below, fills[0], np.where(above, fills[1], values))
        else:
            require_among("fill_value", self.fill_value, ("extrapolate",))
        if self.y.dtype != rows.dtype:
            raise CompileError(f"interp1d of {self.y.dtype} is not supported", "convert it with .astype(float)")
        return _placed(values, x, axis)


@implements("scipy.interpolate._ppoly.evaluate")
def evaluate_pieces(c: Array, x: Array, xp: Array, dx: int, extrapolate: bool, out: Array) -> None:
    """All that is written in C of calling a `PPoly`, and so a `PchipInterpolator` or its like. `x` may descend."""
    if dx < 0:
        raise ValueError("Order of derivative cannot be negative")
    sign = np.where(stop_gradient(x[-1] - x[0]) < 0, -1.0, 1.0)
    powers = np.arange(len(c) - 1, -1, -1)
    values = _evaluate(sign * x, c * (sign**powers)[:, None, None], sign * xp, dx) * sign**dx
    is_outside = np.isnan(xp) if extrapolate else ~((sign * xp >= sign * x[0]) & (sign * xp <= sign * x[-1]))
    out[...] = np.where(is_outside[:, None], np.nan, values)
