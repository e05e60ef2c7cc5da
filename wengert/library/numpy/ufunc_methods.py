"""The methods of ufuncs that are loops."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from wengert.library.support.arguments import as_indices, as_vector, write_out
from wengert.library.support.types import Array


def at(ufunc: np.ufunc, a: Array, indices: Any, *operands: Any) -> None:
    """One element at a time, so that a repeated index sees the earlier updates."""
    if len(operands) != ufunc.nin - 1:
        raise ValueError(f"{ufunc.__name__}.at needs {ufunc.nin - 1} operands after the indices")
    places = np.asarray(np.arange(a.size).reshape(a.shape)[indices])
    others = [np.broadcast_to(operand, places.shape).flatten() for operand in operands]
    for k, place in enumerate(places.flatten()):
        element = np.unravel_index(place, a.shape)
        a[element] = ufunc(a[element], *[other[k] for other in others]).astype(a.dtype)


def reduceat(
    ufunc: np.ufunc,
    array: Array,
    indices: ArrayLike,
    axis: int = 0,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    rows, starts = np.moveaxis(array, axis, 0), as_vector(as_indices(indices))
    if np.any((starts < 0) | (starts >= len(rows))):
        raise IndexError(f"an index of {ufunc.__name__}.reduceat is out of bounds [0, {len(rows)})")
    stops = np.append(starts[1:], len(rows))
    result = ufunc.reduce(rows[starts][None], 0, dtype)
    for k in range(len(starts)):
        if starts[k] < stops[k]:
            result[k] = ufunc.reduce(rows[starts[k] : stops[k]], 0, dtype)
    return write_out(np.moveaxis(result, 0, axis), out)
