"""How composites take their arguments."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from wengert.errors import CompileError
from wengert.library.support.types import Array


def as_operand(a: ArrayLike | None) -> Any:
    """An array, except that a Python number stays one, and so takes the precision of the other operands."""
    return np.asarray(a) if isinstance(a, list | tuple | range) else a


def as_inexact(a: ArrayLike) -> Array:
    a = np.asarray(a)
    return a if a.dtype.kind in "fc" else a.astype(float)


def as_real(a: ArrayLike) -> Array:
    """An array, for a function that NumPy does not define on complex numbers."""
    a = np.asarray(a)
    if a.dtype.kind == "c":
        raise TypeError(f"expected real numbers, got {a.dtype}")
    return a


def as_double(a: ArrayLike) -> Array:
    """An array of float64, for a function that computes in nothing else."""
    return np.asarray(as_real(a), float)


def as_indices(a: ArrayLike) -> Array:
    if isinstance(a, np.ndarray) and a.dtype.kind in "fc":
        raise TypeError(f"Cannot cast array data from {a.dtype} to int64 according to the rule 'safe'")
    return np.asarray(a, int)


def as_tuple(items: Any) -> Any:
    """An argument that may be one number or several."""
    return tuple(items) if np.ndim(items) else (items,)


def with_axis(a: ArrayLike, axis: int | None) -> Any:
    """The array and the axis to work along. Without an axis the array is flattened, and a scalar has one axis."""
    a = np.ravel(a) if axis is None or np.ndim(a) == 0 else np.asarray(a)
    return a, 0 if axis is None else normalize_axis_index(axis, a.ndim)


def along(a: ArrayLike, axis: int, key: Any) -> Array:
    """`a`, indexed by `key` on one axis."""
    a = np.asarray(a)
    return a[(slice(None),) * normalize_axis_index(axis, a.ndim) + (key,)]


def as_vector(a: ArrayLike) -> Array:
    a = np.atleast_1d(a)
    if a.ndim != 1:
        raise ValueError(f"expected a 1-dimensional array, not one of shape {a.shape}")
    return a


def write_out(result: Array, out: Array | None) -> Array:
    """The result, or `out` with the result in it. With another dtype, NumPy might compute something else."""
    if out is None:
        return result
    if not isinstance(out, np.ndarray):
        raise TypeError("return arrays must be of ArrayType")
    if out.dtype != result.dtype:
        raise CompileError(f"an `out` of {out.dtype} for a result of {result.dtype} is not supported", "assign to it")
    if out.shape != result.shape:
        raise ValueError(f"`out` has shape {out.shape}, but the result has shape {result.shape}")
    out[...] = result
    return out


def is_fixed(length: int) -> bool:
    """Whether a length is known at compile time. It is an intrinsic: the frontend does not use this body."""
    return True


def as_lines(a: ArrayLike, axis: int | None) -> Array:
    """The array with the axis to work along last, as in `with_axis`."""
    a, axis = with_axis(a, axis)
    return np.moveaxis(a, axis, -1)
