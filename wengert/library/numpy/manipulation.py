"""Moving, adding and reversing axes, and repeating what lies along them."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import ArrayLike

from wengert.library.numpy.vectorize import require_type_of_first
from wengert.library.registry import implements
from wengert.library.support.arguments import along, as_indices, as_tuple, is_fixed, with_axis
from wengert.library.support.types import Array, Axes, Shape


@implements(np.swapaxes)
def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> Array:
    order = list(range(np.ndim(a)))
    i, j = normalize_axis_index(axis1, len(order)), normalize_axis_index(axis2, len(order))
    order[i], order[j] = j, i
    return np.transpose(a, order)


@implements(np.moveaxis)
def moveaxis(a: ArrayLike, source: Shape, destination: Shape) -> Array:
    sources, destinations = normalize_axis_tuple(source, np.ndim(a)), normalize_axis_tuple(destination, np.ndim(a))
    order = [axis for axis in tuple(range(np.ndim(a))) if axis not in sources]
    for place, axis in sorted(zip(destinations, sources, strict=True)):
        order.insert(place, axis)
    return np.transpose(a, order)


@implements(np.expand_dims)
def expand_dims(a: ArrayLike, axis: Shape) -> Array:
    rank = np.ndim(a) + (len(axis) if isinstance(axis, tuple | list) else 1)
    new = normalize_axis_tuple(axis, rank)
    return np.asarray(a)[(*[None if k in new else slice(None) for k in tuple(range(rank))], ...)]


@implements(np.squeeze)
def squeeze(a: ArrayLike, axis: Axes = None) -> Array:
    shape = np.shape(a)
    dropped = normalize_axis_tuple([k for k, n in enumerate(shape) if n == 1] if axis is None else axis, len(shape))
    if any([shape[k] != 1 for k in dropped]):  # noqa: C419 (a list has a length at compile time)
        raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    return np.reshape(a, [n for k, n in enumerate(shape) if k not in dropped])


def _one_or_all(arrays: Sequence[ArrayLike]) -> Any:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


@implements(np.atleast_1d)
def atleast_1d(*arys: ArrayLike) -> Array | tuple[Array, ...]:
    return _one_or_all([np.array(a, copy=None, ndmin=1) for a in arys])


@implements(np.atleast_2d)
def atleast_2d(*arys: ArrayLike) -> Array | tuple[Array, ...]:
    return _one_or_all([np.array(a, copy=None, ndmin=2) for a in arys])


@implements(np.atleast_3d)
def atleast_3d(*arys: ArrayLike) -> Array | tuple[Array, ...]:
    return _one_or_all([np.atleast_2d(a)[..., None] if np.ndim(a) < 3 else np.asarray(a) for a in arys])


@implements(np.flip)
def flip(m: ArrayLike, axis: Axes = None) -> Array:
    axes = tuple(range(np.ndim(m)))
    flipped = axes if axis is None else normalize_axis_tuple(axis, len(axes))
    return np.asarray(m)[tuple([slice(None, None, -1 if k in flipped else 1) for k in axes])]


@implements(np.flipud)
def flipud(m: ArrayLike) -> Array:
    return np.flip(m, 0)


@implements(np.fliplr)
def fliplr(m: ArrayLike) -> Array:
    return np.flip(m, 1)


@implements(np.rollaxis)
def rollaxis(a: Array, axis: int, start: int = 0) -> Array:
    axis, start = normalize_axis_index(axis, a.ndim), start + a.ndim * (start < 0)
    return np.moveaxis(a, axis, start - (axis < start))


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: ArrayLike, /) -> Array:
    return np.swapaxes(x, -1, -2)


def _has_shape(a: ArrayLike, shape: Sequence[int]) -> bool:
    return all(map(is_fixed, (*np.shape(a), *shape))) and np.shape(a) == shape


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: ArrayLike) -> tuple[Array, ...]:
    shape = np.broadcast_shapes(*[np.shape(a) for a in args])
    return tuple([np.asarray(a) if _has_shape(a, shape) else np.broadcast_to(a, shape) for a in args])


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Callable[..., Any], axis: int, arr: Array, *args: Any, **kwargs: Any) -> Array:
    axis, lines = normalize_axis_index(axis, np.ndim(arr)), np.moveaxis(arr, axis, -1)
    outer = lines.shape[:-1]
    if math.prod(outer) == 0:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    given = func1d(lines[(0,) * len(outer)], *args, **kwargs)
    require_type_of_first(given, "return the same type on every path, such as 0.0 for 0")
    first = np.asarray(given)
    results = np.full(outer + first.shape, first)
    for k in range(1, math.prod(outer)):
        place = np.unravel_index(k, outer)
        results[place] = func1d(lines[place], *args, **kwargs)
    return np.moveaxis(results, tuple(range(-first.ndim, 0)), tuple(range(axis, axis + first.ndim)))


@implements(np.roll)
def roll(a: ArrayLike, shift: ArrayLike, axis: Axes = None) -> Any:
    if axis is None:
        return np.roll(np.ravel(a), np.sum(shift), 0).reshape(np.shape(a))
    shifts, axes = as_tuple(shift), as_tuple(axis)
    count = len(axes) if len(shifts) == 1 else len(shifts)
    for amount, k in zip(_spread(shifts, count), _spread(axes, count), strict=True):
        shape = np.shape(a)
        cut = -int(amount) % max(shape[k], 1)
        a = np.concatenate((along(a, k, slice(cut, None)), along(a, k, slice(cut))), k).reshape(shape)
    return a


def _spread(items: Any, count: int) -> Any:
    return items * count if len(items) == 1 else items


@implements(np.repeat)
def repeat(a: ArrayLike, repeats: Any, axis: int | None = None) -> Array:
    a, k = with_axis(a, axis)
    if np.any(np.less(repeats, 0)):
        raise ValueError("repeats may not contain negative values.")
    if np.ndim(repeats) > 0:
        ends = np.cumsum(np.broadcast_to(as_indices(repeats), a.shape[k : k + 1]))
        return along(a, k, np.searchsorted(ends, np.arange(np.max(ends, initial=0)), side="right"))
    before, after, repeats = a.shape[:k], a.shape[k + 1 :], int(repeats)
    spread = np.broadcast_to(np.expand_dims(a, k + 1), (*before, a.shape[k], repeats, *after))
    return spread.copy().reshape(*before, a.shape[k] * repeats, *after)


@implements(np.tile)
def tile(A: ArrayLike, reps: ArrayLike) -> Array:
    counts = tuple([operator.index(count) for count in as_tuple(reps)])
    a = np.array(A, ndmin=len(counts))
    pairs = list(zip((1,) * (a.ndim - len(counts)) + counts, a.shape, strict=True))
    spread = np.broadcast_to(a.reshape([k for _, n in pairs for k in (1, n)]), [k for pair in pairs for k in pair])
    return spread.copy().reshape([count * n for count, n in pairs])


@implements(np.resize)
def resize(a: ArrayLike, new_shape: Shape) -> Array:
    flat, result = np.ravel(a), np.zeros_like(a, shape=new_shape)
    if len(flat):
        result[...] = flat[np.arange(result.size) % max(len(flat), 1)].reshape(result.shape)
    return result
