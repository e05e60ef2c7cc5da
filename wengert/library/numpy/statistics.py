"""Means, variances and correlations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike, DTypeLike

from wengert.compiler.api import stop_gradient
from wengert.library.numpy.type_check import squared_size
from wengert.library.registry import implements
from wengert.library.support.arguments import as_inexact, write_out
from wengert.library.support.differentiation import straight_through
from wengert.library.support.types import Array, Axes


def _count(a: Array, axis: Axes, keepdims: bool, where: ArrayLike) -> Array:
    """How many elements go into each result."""
    return np.size(a, axis) if where is True else np.sum(np.broadcast_to(where, np.shape(a)), axis, keepdims=keepdims)


@implements(np.mean)
def mean(
    a: Any,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: Array | bool = True,
) -> Array:
    total = np.sum(as_inexact(a) if dtype is None else a, axis, dtype, keepdims=keepdims, where=where)
    return write_out((total / _count(a, axis, keepdims, where)).astype(total.dtype), out)


@implements(np.var)
def var(
    a: Array,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Array | bool = True,
    mean: Array | None = None,
    correction: float | None = None,
) -> Array:
    if correction is not None and ddof != 0:
        raise ValueError("ddof and correction can't be provided simultaneously.")
    centre = np.mean(a, axis, dtype, keepdims=True, where=where) if mean is None else mean
    total = np.sum(squared_size(np.asarray(a) - centre), axis, dtype, keepdims=keepdims, where=where)
    freedom = _count(a, axis, keepdims, where) - float(ddof if correction is None else correction)
    quotient = total / (max(freedom, 0.0) if where is True else np.maximum(freedom, 0.0))
    return write_out(quotient if dtype is None and mean is not None else quotient.astype(total.dtype), out)


@implements(np.std)
def std(
    a: Array,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Array:
    variance = np.var(a, axis, dtype, None, ddof, keepdims, where=where, mean=mean, correction=correction)
    spread = root_of_variance(variance, a, axis, ddof if correction is None else correction, keepdims, where, mean)
    return write_out(spread, out)


def root_of_variance(
    variance: Array, a: Array, axis: Any, ddof: float, keepdims: bool, where: Array, mean: Array | None = None
) -> Array:
    """`sqrt(variance)`, with the derivatives of a norm, which are accurate even where the squares overflow."""
    root = np.sqrt(variance).astype(variance.dtype)
    if root.dtype.kind != "f":
        return root
    centre = np.mean(a, axis, keepdims=True, where=where) if mean is None else mean
    length = np.linalg.vector_norm(np.where(where, np.asarray(a) - centre, 0), axis=axis, keepdims=keepdims)
    return straight_through(root, (length / np.sqrt(_count(a, axis, keepdims, where) - float(ddof))).astype(root.dtype))


@implements(np.average)
def average(
    a: Array, axis: Any = None, weights: ArrayLike | None = None, returned: bool = False, *, keepdims: bool = False
) -> Array | tuple[Array, Array]:
    if weights is None:
        result, total = np.mean(a, axis, keepdims=keepdims), np.size(a, axis)
    else:
        a, weights = as_inexact(a), np.asarray(weights)
        if weights.shape != a.shape:
            weights = _spread_weights(weights, a.shape, axis)
        total = np.sum(weights, axis, np.result_type(a, weights), keepdims=keepdims)
        if np.any(total == 0):
            raise ZeroDivisionError("Weights sum to zero, can't be normalized")
        result = np.sum(a * weights, axis, keepdims=keepdims) / total
    return (result, np.full_like(result, total)[()]) if returned else result


def _spread_weights(weights: Array, shape: Sequence[int], axis: Axes) -> Array:
    """Weights for the averaged axes alone, as weights for every element."""
    if axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    axes = normalize_axis_tuple(axis, len(shape))
    if weights.shape != tuple([shape[k] for k in axes]):
        raise ValueError(f"weights of shape {weights.shape} do not fit axis {axis} of an array of shape {shape}")
    padded = weights.reshape(weights.shape + (1,) * (len(shape) - len(axes)))
    return np.broadcast_to(np.moveaxis(padded, tuple(range(len(axes))), axes), shape)


def _variables(data: Array, rowvar: bool) -> Array:
    """One variable to a row."""
    if np.ndim(data) > 2:
        raise ValueError("the data has more than 2 dimensions")
    return np.atleast_2d(data) if rowvar or np.ndim(data) < 2 else np.transpose(data)


def _sample_weights(name: str, given: ArrayLike, count: int) -> Array:
    weights = np.asarray(given, float)
    if weights.shape != (count,):
        raise RuntimeError(f"incompatible numbers of samples and {name}")
    if np.any(weights < 0):
        raise ValueError(f"{name} cannot be negative")
    return weights


@implements(np.cov)
def cov(
    m: Array,
    y: Array | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: float | None = None,
    fweights: ArrayLike | None = None,
    aweights: ArrayLike | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    if ddof is not None and ddof != int(ddof):
        raise ValueError("ddof must be integer")
    data = _variables(m, rowvar)
    if y is not None:
        data = np.concatenate((data, _variables(y, rowvar or len(np.atleast_2d(y)) == 1)))
    data = data.astype(np.result_type(data, float) if dtype is None else dtype)
    count = data.shape[1]
    lost = int(not bias) if ddof is None else ddof
    if fweights is None and aweights is None:
        weighted = deviations = data - np.mean(data, 1, keepdims=True)
        freedom = count - lost
    else:
        repeats = np.ones(count) if fweights is None else _sample_weights("fweights", fweights, count)
        if np.any(repeats != np.rint(repeats)):
            raise TypeError("fweights must be integer")
        trust = 1.0 if aweights is None else _sample_weights("aweights", aweights, count)
        weights = repeats * trust
        deviations = data - np.average(data, 1, weights, keepdims=True).astype(data.dtype)
        weighted, freedom = deviations * weights, weights.sum() - lost * np.sum(weights * trust) / weights.sum()
    products = deviations @ weighted.T.conj()
    return np.squeeze((products / np.maximum(freedom, 0.0)).astype(products.dtype))


@implements(np.corrcoef)
def corrcoef(x: Array, y: Array | None = None, rowvar: bool = True, *, dtype: DTypeLike | None = None) -> Array:
    covariance = np.cov(x, y, rowvar, dtype=dtype)
    if covariance.ndim == 0:
        return covariance / covariance
    spreads = np.sqrt(np.diagonal(covariance).real)
    result = covariance / spreads[:, None] / spreads
    if result.dtype.kind == "c":
        return result
    # Only rounding takes a coefficient past 1, and that must not change its derivative.
    return result + stop_gradient(np.clip(result, -1, 1) - result)
