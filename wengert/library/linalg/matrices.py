"""Small operations on one real or complex matrix."""

import numpy as np

from wengert.library.support.types import Array


def is_complex(a: Array) -> bool:
    return a.dtype.kind == "c"


def conjugate(a: Array) -> Array:
    return np.conj(a) if is_complex(a) else a


def adjoint(a: Array) -> Array:
    return conjugate(a.T)


def real_part(a: Array) -> Array:
    return a.real if is_complex(a) else a


def as_pairs(a: Array) -> Array:
    """The layout that the IR's ops take: a complex array has a last axis for its two parts."""
    return np.stack([a.real, a.imag], -1) if is_complex(a) else a


def as_complex(pairs: Array) -> Array:
    return pairs[..., 0] + 1j * pairs[..., 1]


def like(model: Array, a: Array) -> Array:
    """Undoes `as_pairs`, for a result whose elements are of the same kind as `model`'s."""
    return as_complex(a) if is_complex(model) else a


def on_diagonal(a: Array) -> Array:
    return np.arange(a.shape[0])[:, None] == np.arange(a.shape[1])


def identity_like(a: Array) -> Array:
    return on_diagonal(a).astype(a.dtype)


def diagonal(a: Array) -> Array:
    return np.diagonal(a).copy()


def hermitian(a: Array, lower: bool = True) -> Array:
    """The Hermitian matrix that one triangle of `a` stands for."""
    rows, columns = np.arange(a.shape[0])[:, None], np.arange(a.shape[1])
    both = np.where(rows >= columns if lower else rows <= columns, a, adjoint(a))
    return np.where(rows == columns, a.real, both) if is_complex(a) else both


def lower_half(a: Array) -> Array:
    """The lower triangle with half the diagonal. A Hermitian matrix is the sum of this and its adjoint."""
    return np.where(on_diagonal(a), 0.5 * a, np.tril(a))


def padded(a: Array, before: int) -> Array:
    """A square matrix, with this many ones ahead of it on the diagonal."""
    result = np.eye(a.shape[0] + before, dtype=a.dtype)
    result[before:, before:] = a
    return result
