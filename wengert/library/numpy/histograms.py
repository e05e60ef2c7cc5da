"""Counting values, or adding up their weights, in bins."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from wengert.compiler.api import stop_gradient
from wengert.errors import CompileError
from wengert.library.numpy.sorting import sorts_before
from wengert.library.registry import implements
from wengert.library.support.arguments import as_indices, as_real, as_vector
from wengert.library.support.hints import in_bounds
from wengert.library.support.types import Array


@implements(np.bincount)
def bincount(x: ArrayLike, /, weights: ArrayLike | None = None, minlength: int = 0) -> Array:
    x = as_indices(x)
    if x.ndim != 1:
        raise ValueError(f"bincount needs a 1-dimensional array, not one of shape {x.shape}")
    least, most = np.min(x, initial=0), np.max(x, initial=-1)  # in one pass
    if minlength < 0 or least < 0:
        raise ValueError("bincount needs a `minlength` and elements that are not negative")
    return _totals(x, weights, max(int(most) + 1, minlength), float)


def _totals(bins: Array, weights: ArrayLike | None, count: int, dtype: DTypeLike | None) -> Array:
    if weights is not None and np.shape(weights) != bins.shape:
        raise ValueError(f"the weights have shape {np.shape(weights)}, but the data has shape {bins.shape}")
    totals = np.zeros(count, int if weights is None else dtype)
    terms = 1 if weights is None else weights
    np.add.at(totals, bins, terms if np.iscomplexobj(totals) else as_real(terms))
    return totals


@implements(np.digitize)
def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Array:
    x, bins = as_real(x), as_vector(as_real(bins))
    descends = np.any(sorts_before(bins[1:], bins[:-1]))
    if descends and np.any(sorts_before(bins[:-1], bins[1:])):
        raise ValueError("bins must be monotonically increasing or decreasing")
    places = np.searchsorted(np.where(descends, bins[::-1], bins), x, "left" if right else "right")
    return np.where(descends, len(bins) - places, places)[()]


def _limits(a: Array, given: Any) -> tuple[Array, Array]:
    if given is not None:
        low, high = given
    elif a.size:
        low, high = a.min(), a.max()
    else:
        low, high = a.dtype.type(0), a.dtype.type(1)
    if not (np.isfinite(low) and np.isfinite(high) and low <= high):
        raise ValueError(f"the range [{low}, {high}] is not finite and increasing")
    margin = 0.5 * float(low == high)
    return low - margin, high + margin


@implements(np.histogram_bin_edges)
def histogram_bin_edges(
    a: Array, bins: Any = 10, range: tuple[float, float] | None = None, weights: Array | None = None
) -> Array:
    if isinstance(bins, str):
        raise CompileError(f"the rule {bins!r} for bins is not supported", "give their number, or their edges")
    if np.iscomplexobj(a):
        raise CompileError("a histogram of complex numbers is not supported", "take their `.real` or their abs()")
    if np.ndim(bins):
        edges = as_vector(bins)
        if np.any(edges[:-1] > edges[1:]):
            raise ValueError("`bins` must increase monotonically, when an array")
        return edges
    if np.result_type(bins).kind == "f":
        raise TypeError("`bins` must be an integer, a string, or an array")
    if bins < 1:
        raise ValueError("`bins` must be positive, when an integer")
    low, high = _limits(np.asarray(a), range)
    step = (high - low) / int(bins)
    edges = np.arange(bins + 1).astype(np.result_type(step)) * step + low
    edges[-1] = high
    edges = edges.astype(np.result_type(step, np.asarray(a)))
    if np.any(edges[:-1] >= edges[1:]):
        raise ValueError(f"Too many bins for data range. Cannot create {bins} finite-sized bins.")
    return edges


def _bin_of(a: Array, edges: Array, are_even: bool) -> Array:
    """Bins count from 1, with one more at each end for what lies outside. The last includes its right edge.

    Among even bins it is found by a division, and then corrected for rounding by the edges themselves.
    """
    count = len(edges) - 1
    if not are_even:
        return np.where(a == edges[-1], count, np.searchsorted(edges, a, "right"))
    x, (low, high) = stop_gradient(a).astype(float), stop_gradient(np.stack([edges[0], edges[-1]])).astype(float)
    guess = np.fmin(np.fmax((x - low) / (high - low) * count, 0), count - 1).astype(int)
    below, above = in_bounds(lambda: (a < edges[guess], sorts_before(a, edges[guess + 1])))
    return np.where(a == edges[-1], count, guess + 2 - below.astype(int) - above.astype(int))


@implements(np.histogram)
def histogram(
    a: ArrayLike,
    bins: ArrayLike = 10,
    range: tuple[float, float] | None = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Array, Array]:
    edges = np.histogram_bin_edges(a, bins, range)
    dtype = None if weights is None else np.asarray(weights).dtype
    totals = _totals(_bin_of(np.asarray(a), edges, not np.ndim(bins)), weights, len(edges) + 1, dtype)[1:-1].copy()
    return (totals / np.diff(edges).astype(float) / totals.sum() if density else totals), edges


@implements(np.histogram2d)
def histogram2d(
    x: Array, y: Array, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Array | None = None
) -> tuple[Array, Array, Array]:
    x, y = as_vector(x), as_vector(y)
    if len(x) != len(y):
        raise ValueError("x and y must have the same length.")
    x, y = np.stack((x, y))
    is_pair = (isinstance(bins, list | tuple) or np.ndim(bins) > 0) and len(bins) == 2
    bins = bins if is_pair else (bins, bins)
    range = (None, None) if range is None else range
    rows, columns = np.histogram_bin_edges(x, bins[0], range[0]), np.histogram_bin_edges(y, bins[1], range[1])
    height, width = len(rows) + 1, len(columns) + 1
    totals = _totals(
        _bin_of(x, rows, not np.ndim(bins[0])) * width + _bin_of(y, columns, not np.ndim(bins[1])),
        weights,
        height * width,
        float,
    )
    totals = totals.reshape(height, width)[1:-1, 1:-1].astype(float)
    return (totals / np.diff(rows)[:, None] / np.diff(columns) / totals.sum() if density else totals), rows, columns
