"""`scipy.spatial.distance`. Every metric is a function of two arrays of points, along their last axis."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient
from wengert.library.registry import implements
from wengert.library.scipy.linalg.functions import norm
from wengert.library.support.arguments import as_double, as_inexact, as_real
from wengert.library.support.differentiation import straight_through
from wengert.library.support.stand_ins import require_among
from wengert.library.support.types import Array


def _from_cosine(cosine: Array) -> Array:
    """Only rounding takes a cosine past 1, and that must not change its derivatives."""
    return straight_through(np.clip(1 - stop_gradient(cosine), 0, 2), 1 - cosine)


def _cosine(u: Array, v: Array) -> Array:
    return _from_cosine(np.sum(u * v, -1) / (np.linalg.norm(u, axis=-1) * np.linalg.norm(v, axis=-1)))


def _euclidean(u: Array, v: Array) -> Array:
    """Points that coincide, as on the diagonal of `cdist(x, x)`, have derivative 0 to every order."""
    squares = np.sum((u - v) ** 2, -1)
    return straight_through(np.sqrt(squares), np.where(squares == 0, 0, np.sqrt(squares)))


_METRICS: dict[str, Any] = {
    "euclidean": _euclidean,
    "sqeuclidean": lambda u, v: np.sum((u - v) ** 2, -1),
    "cityblock": lambda u, v: np.sum(np.abs(u - v), -1),
    "chebyshev": lambda u, v: np.max(np.fmax(np.abs(u - v), 0), -1, initial=0),
    "minkowski": lambda u, v, p=2: np.linalg.norm(u - v, p, -1),
    "cosine": _cosine,
    "correlation": lambda u, v: _cosine(u - u.mean(-1, keepdims=True), v - v.mean(-1, keepdims=True)),
}


def _points(a: ArrayLike) -> Array:
    a = as_double(a)
    if a.ndim != 2:
        raise ValueError(f"expected a 2-dimensional array of points, not one of shape {a.shape}")
    return a


def _distances(u: Array, v: Array, metric: str, options: dict[str, float]) -> Array:
    require_among("metric", metric, tuple(_METRICS))
    return _METRICS[metric](u, v, **options)


@implements("scipy.spatial.distance.cdist")
def cdist(XA: ArrayLike, XB: ArrayLike, metric: str = "euclidean", **kwargs: Any) -> Array:
    u, v = _points(XA), _points(XB)
    if u.shape[1] != v.shape[1]:
        raise ValueError("XA and XB must have the same number of columns (i.e. feature dimension.)")
    return _distances(u[:, None], v[None], metric, kwargs)


@implements("scipy.spatial.distance.pdist")
def pdist(X: ArrayLike, metric: str = "euclidean", **kwargs: Any) -> Array:
    points = _points(X)
    first, second = np.triu_indices(len(points), 1)
    return _distances(points[first], points[second], metric, kwargs)


@implements("scipy.spatial.distance.squareform")
def squareform(X: ArrayLike, *, checks: bool = True) -> Array:
    X = np.asarray(X)
    if X.ndim == 1:
        n = int((1 + np.sqrt(1 + 8 * len(X))) / 2)
        if n * (n - 1) != 2 * len(X):
            raise ValueError("Incompatible vector size. It must be a binomial coefficient n choose 2.")
        square = np.zeros((n, n), X.dtype)
        square[np.triu_indices(n, 1)] = X
        return square + square.T
    if X.ndim != 2 or X.shape[0] != X.shape[1]:
        raise ValueError(f"expected a vector or a square matrix, not an array of shape {X.shape}")
    if checks and (np.any(X != X.T) or np.any(np.diagonal(X) != 0)):
        raise ValueError("Distance matrix must be symmetric, with zeros on its diagonal.")
    return X[np.triu_indices(len(X), 1)]


def _of_a_pair(metric: str) -> None:
    @implements(f"scipy.spatial.distance.{metric}")
    def distance(u: ArrayLike, v: ArrayLike) -> Any:
        u, v = [as_real(x) if metric in ("cityblock", "euclidean") else as_inexact(as_real(x)) for x in (u, v)]
        if u.ndim != 1 or v.ndim != 1:
            raise ValueError("Input vector should be 1-D.")
        if metric == "euclidean":  # unlike `cdist`, it does not overflow on the way
            return norm(u - v)
        if metric == "cosine":  # with one root, a vector is at exactly 0 from itself
            return _from_cosine(np.sum(u * v) / np.sqrt(np.sum(u * u) * np.sum(v * v)))
        return _METRICS[metric](u, v)[()]


for _metric in ("cityblock", "cosine", "euclidean", "sqeuclidean"):
    _of_a_pair(_metric)
