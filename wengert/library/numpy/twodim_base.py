"""Diagonals and triangles of matrices, and their indices."""

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wengert.library.registry import implements
from wengert.library.support.types import Array


@implements(np.diagonal)
def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    offset = operator.index(offset)
    block = np.moveaxis(a, (axis1, axis2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    n = min(block.shape[-2:])
    entries = np.einsum("...ii->...i", block[..., :n, :n])
    return np.broadcast_to(entries, entries.shape)  # read-only, as in NumPy


@implements(np.diag)
def diag(v: ArrayLike, k: int = 0) -> Array:
    v, k = np.asarray(v), operator.index(k)
    if v.ndim == 2:
        return np.diagonal(v, k)
    if v.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    n = len(v) + abs(k)
    matrix = np.zeros((n, n), v.dtype)
    matrix[np.arange(len(v)) + max(-k, 0), np.arange(len(v)) + max(k, 0)] = v
    return matrix


@implements(np.diagflat)
def diagflat(v: ArrayLike, k: int = 0) -> Array:
    return np.diag(np.ravel(v), k)


@implements(np.diag_indices)
def diag_indices(n: int, ndim: int = 2) -> tuple[Array, ...]:
    return (np.arange(n),) * ndim


@implements(np.diag_indices_from)
def diag_indices_from(arr: Array) -> tuple[Array, ...]:
    if arr.ndim < 2:
        raise ValueError("input array must be at least 2-d")
    if arr.shape != arr.shape[:1] * arr.ndim:
        raise ValueError("All dimensions of input must be of equal length")
    return np.diag_indices(len(arr), arr.ndim)


@implements(np.fill_diagonal)
def fill_diagonal(a: Array, val: ArrayLike, wrap: bool = False) -> None:
    if a.ndim != 2:
        places = np.diag_indices_from(a)
    elif wrap:
        places = np.divmod(np.arange(0, a.size, a.shape[1] + 1), a.shape[1])
    else:
        places = np.diag_indices(min(a.shape))
    if np.size(val):
        a[places] = np.resize(val, len(places[0])) if np.ndim(val) else val


def _lower(m: Array, k: int) -> Array:
    """The mask of a lower triangle. A vector stands for a square matrix with that in every row."""
    return np.tri(m.shape[-2:][0], m.shape[-1], k, bool)


@implements(np.tril)
def tril(m: ArrayLike, k: int = 0) -> Array:
    m = np.asarray(m)
    return np.where(_lower(m, k), m, np.zeros((), m.dtype))


@implements(np.triu)
def triu(m: ArrayLike, k: int = 0) -> Array:
    m = np.asarray(m)
    return np.where(_lower(m, int(k) - 1), np.zeros((), m.dtype), m)


@implements(np.tril_indices)
def tril_indices(n: int, k: int = 0, m: int | None = None) -> Any:
    return np.nonzero(np.tri(n, m, k, bool))


@implements(np.triu_indices)
def triu_indices(n: int, k: int = 0, m: int | None = None) -> Any:
    return np.nonzero(~np.tri(n, m, int(k) - 1, bool))


def _sides(arr: Array) -> Any:
    if arr.ndim != 2:
        raise ValueError("input array must be 2-d")
    return arr.shape


@implements(np.tril_indices_from)
def tril_indices_from(arr: Array, k: int = 0) -> tuple[Array, Array]:
    rows, columns = _sides(arr)
    return np.tril_indices(rows, k, columns)


@implements(np.triu_indices_from)
def triu_indices_from(arr: Array, k: int = 0) -> tuple[Array, Array]:
    rows, columns = _sides(arr)
    return np.triu_indices(rows, k, columns)
