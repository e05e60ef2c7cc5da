"""A nest of numbers and arrays as one real vector, and back."""

import math
from typing import Any

import numpy as np


def leaves(nest: Any) -> list[Any]:
    """Its numbers and arrays, in order. The frontend stages this."""
    raise NotImplementedError


def with_leaves(nest: Any, others: list[Any]) -> Any:
    """A new nest of the same structure. The frontend stages this."""
    raise NotImplementedError


def to_vector(nest: Any) -> Any:
    """A complex leaf gives its real parts and then its imaginary parts."""
    pieces = []
    for leaf in leaves(nest):
        flat = np.ravel(leaf).astype(_inexact_dtype(leaf))
        pieces += [flat.real, flat.imag] if flat.dtype.kind == "c" else [flat]
    return np.concatenate(pieces)


def from_vector(vector: Any, model: Any) -> Any:
    """The nest like `model` for which `to_vector` gives `vector`. It shares no memory with either."""
    made, start = [], 0
    for leaf in leaves(model):
        dtype, size = _inexact_dtype(leaf), math.prod(np.shape(leaf))
        flat = vector[start : start + size]
        start += size
        if dtype.kind == "c":
            flat = flat + 1j * vector[start : start + size]
            start += size
        array = flat.astype(dtype).reshape(np.shape(leaf))
        made.append(array if isinstance(leaf, np.ndarray) else array[()])
    return with_leaves(model, made)


def _inexact_dtype(leaf: Any) -> Any:
    dtype = np.asarray(leaf).dtype
    return dtype if dtype.kind in "fc" else np.dtype(float)
