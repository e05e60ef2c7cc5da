"""Medians and quantiles. They sort, so of tied values the one that a stable sort puts there gets the derivative."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike, DTypeLike

from wengert.compiler.api import stop_gradient
from wengert.library.registry import implements
from wengert.library.support.arguments import as_inexact, as_operand, as_real, write_out
from wengert.library.support.types import Array, Axes

_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (1 / 2, 1 / 2),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
"""Hyndman and Fan's alpha and beta."""
_ROUNDINGS = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}


def _samples(a: ArrayLike, axis: Axes, keepdims: bool) -> Array:
    """The sorted sample of each result, along a last axis. A NaN stands for a sample that is empty."""
    a = np.asarray(a)
    axes = tuple(range(a.ndim)) if axis is None else normalize_axis_tuple(axis, a.ndim)
    kept = [1 if k in axes else n for k, n in enumerate(a.shape) if keepdims or k not in axes]
    lines = np.moveaxis(a, axes, tuple(range(-len(axes), 0))).reshape((*kept, np.size(a, axes)))
    if lines.dtype.kind in "fc" and lines.shape[-1] == 0:
        lines = np.full((*kept, 1), np.nan, lines.dtype)
    return np.sort(lines)


def _size(samples: Array, skips_nan: bool) -> Any:
    return np.sum(~np.isnan(samples), -1) if skips_nan else np.int64(samples.shape[-1])


def _ranked(samples: Array, rank: Array, size: Array) -> Array:
    """The element of each sample at this rank, which is clipped to the sample's size."""
    place = np.maximum(np.minimum(rank, size - 1), 0).astype(int)
    return samples[(*np.indices(samples.shape[:-1], sparse=True), place)]


def _propagate_nan(result: Array, samples: Array, skips_nan: bool) -> Array:
    """`result`, but NaN for each sample that holds a NaN."""
    last = samples[..., -1]
    return result if skips_nan or last.dtype.kind not in "fc" else np.where(np.isnan(last), last, result)[()]


def _median(a: ArrayLike, axis: Axes, keepdims: bool, skips_nan: bool) -> Array:
    samples = _samples(as_inexact(a), axis, keepdims)
    size = _size(samples, skips_nan)
    low, high = _ranked(samples, (size - 1) // 2, size), _ranked(samples, size // 2, size)
    return _propagate_nan(np.where(size % 2, low, (low + high) / 2)[()], samples, skips_nan)


@implements(np.median)
def median(
    a: ArrayLike, axis: Axes = None, out: Array | None = None, overwrite_input: bool = False, keepdims: bool = False
) -> Array:
    return write_out(_median(a, axis, keepdims, False), out)


@implements(np.nanmedian)
def nanmedian(
    a: ArrayLike, axis: Axes = None, out: Array | None = None, overwrite_input: bool = False, keepdims: bool = False
) -> Array:
    return write_out(_median(a, axis, keepdims, True), out)


def _fractional_rank(q: Array, size: Array, method: str) -> Array:
    if method == "linear":
        return q * (size - 1)
    if method == "midpoint":
        return (np.floor(q * (size - 1)) + np.ceil(q * (size - 1))) / 2
    if method == "averaged_inverted_cdf":
        return (np.floor(q * size) + np.ceil(q * size) - 1) / 2
    if method not in _PLOTTING_POSITIONS:
        raise ValueError(f"{method!r} is not a valid method")
    alpha, beta = _PLOTTING_POSITIONS[method]
    return size * q + (alpha + q * (1 - alpha - beta)) - 1


def _estimate(samples: Array, q: Array, size: Array, method: str, dtype: DTypeLike) -> Array:
    if method in _ROUNDINGS:
        return _ranked(samples, _ROUNDINGS[method](q * (size - 1)), size)
    if method == "inverted_cdf":
        return _ranked(samples, np.ceil(q * size) - 1, size)
    if method == "closest_observation":
        return _ranked(samples, np.rint(q * size) - 1, size)
    rank = _fractional_rank(q, size, method)
    whole = np.floor(rank)
    low, high = _ranked(samples, whole, size), _ranked(samples, whole + 1, size)
    share, gap = (rank - whole).astype(dtype), high - low
    return np.where(stop_gradient(share) < 0.5, low + gap * share, high - gap * (1 - share))[()]


def _quantile(a: ArrayLike, q: ArrayLike, axis: Axes, method: str, keepdims: bool, skips_nan: bool) -> Array:
    samples = _samples(as_real(a), axis, keepdims)
    dtype = np.result_type(samples, as_operand(q), 1.0)
    if method == "linear" and np.asarray(q).dtype.kind != "f":
        method = "lower"  # 0 and 1 need no interpolation, so integers stay integers
    q = as_inexact(as_real(q))
    if not np.all((q >= 0) & (q <= 1)):
        raise ValueError("Quantiles must be in the range [0, 1], and percentiles in [0, 100]")
    q = q.reshape(q.shape + (1,) * (samples.ndim - 1))
    return _propagate_nan(_estimate(samples, q, _size(samples, skips_nan), method, dtype), samples, skips_nan)


@implements(np.quantile)
def quantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Array:
    return write_out(_quantile(a, q, axis, method, keepdims, False), out)


@implements(np.percentile)
def percentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Array:
    return write_out(_quantile(a, as_operand(q) / 100, axis, method, keepdims, False), out)


@implements(np.nanquantile)
def nanquantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Array:
    return write_out(_quantile(a, q, axis, method, keepdims, True), out)


@implements(np.nanpercentile)
def nanpercentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Array:
    return write_out(_quantile(a, as_operand(q) / 100, axis, method, keepdims, True), out)
