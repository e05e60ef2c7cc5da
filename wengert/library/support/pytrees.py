"""A pytree of numbers and arrays as one real vector, and back."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wengert.library.support.types import Array, Pytree


def leaves(tree: Pytree) -> list[Array]:
    """Its numbers and arrays, in order. The frontend stages this."""
    raise NotImplementedError


def with_leaves(tree: Pytree, others: list[Array]) -> Pytree:
    """A new pytree of the same structure, with `others` as its leaves. The frontend stages this."""
    raise NotImplementedError


def parts(tree: Pytree) -> list[Pytree]:
    """As `leaves`, except that a `Structure`, such as a rotation, stays whole. The frontend stages this."""
    raise NotImplementedError


def with_parts(tree: Pytree, others: list[Pytree]) -> Pytree:
    """As `with_leaves`, for `parts`. The frontend stages this."""
    raise NotImplementedError


def to_vector(tree: Pytree) -> Array:
    """A complex leaf gives its real parts and then its imaginary parts."""
    pieces = []
    for leaf in leaves(tree):
        flat = np.ravel(leaf).astype(_inexact_dtype(leaf))
        pieces += [flat.real, flat.imag] if flat.dtype.kind == "c" else [flat]
    return np.concatenate(pieces)


def from_vector(vector: Array, template: Pytree) -> Pytree:
    """The pytree like `template` for which `to_vector` gives `vector`. It shares no memory with either."""
    made, start = [], 0
    for leaf in leaves(template):
        dtype, size = _inexact_dtype(leaf), math.prod(np.shape(leaf))
        flat = vector[start : start + size]
        start += size
        if dtype.kind == "c":
            flat = flat + 1j * vector[start : start + size]
            start += size
        array = flat.astype(dtype).reshape(np.shape(leaf))
        made.append(array if isinstance(leaf, np.ndarray) else array[()])
    return with_leaves(template, made)


def _inexact_dtype(leaf: ArrayLike) -> np.dtype[Any]:
    dtype = np.asarray(leaf).dtype
    return dtype if dtype.kind in "fc" else np.dtype(float)
