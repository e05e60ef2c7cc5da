"""How composites take their arguments."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index


def as_operand(a: Any) -> Any:
    """An array, except that a Python number stays one, and so yields to the precision of the other operands."""
    return np.asarray(a) if isinstance(a, list | tuple | range) else a


def as_inexact(a: Any) -> Any:
    a = np.asarray(a)
    return a if a.dtype.kind == "f" else a.astype(float)


def as_indices(a: Any) -> Any:
    if isinstance(a, np.ndarray) and a.dtype.kind == "f":
        raise TypeError(f"Cannot cast array data from {a.dtype} to int64 according to the rule 'safe'")
    return np.asarray(a, int)


def as_tuple(items: Any) -> Any:
    """An argument that may be one number or several."""
    return tuple(items) if np.ndim(items) else (items,)


def with_axis(a: Any, axis: Any) -> Any:
    """The array and the axis to work along. Without an axis the array is flattened, and a scalar has one axis."""
    a = np.ravel(a) if axis is None or np.ndim(a) == 0 else np.asarray(a)
    return a, 0 if axis is None else normalize_axis_index(axis, a.ndim)
