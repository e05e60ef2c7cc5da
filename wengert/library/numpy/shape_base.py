"""Joining arrays, and splitting them."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from wengert.library.registry import implements
from wengert.library.support.arguments import along, as_indices, as_vector, with_axis
from wengert.library.support.types import Array


@implements(np.vstack)
def vstack(tup: Sequence[ArrayLike], *, dtype: DTypeLike | None = None) -> Array:
    return np.concatenate([np.atleast_2d(a) for a in tup], dtype=dtype)


@implements(np.hstack)
def hstack(tup: Sequence[ArrayLike], *, dtype: DTypeLike | None = None) -> Array:
    arrays = [np.atleast_1d(a) for a in tup]
    return np.concatenate(arrays, 0 if arrays[0].ndim == 1 else 1, dtype=dtype)


@implements(np.dstack)
def dstack(tup: Sequence[ArrayLike]) -> Array:
    return np.concatenate([np.atleast_3d(a) for a in tup], 2)


@implements(np.column_stack)
def column_stack(tup: Sequence[ArrayLike]) -> Array:
    return np.concatenate([a if np.ndim(a) > 1 else np.atleast_2d(a).T for a in tup], 1)


@implements(np.append)
def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Array:
    return np.concatenate((np.asarray(arr), np.asarray(values)), axis)


@implements(np.delete)
def delete(arr: ArrayLike, obj: Any, axis: int | None = None) -> Array:
    arr, axis = with_axis(arr, axis)
    count = arr.shape[axis]
    if not isinstance(obj, slice) and np.ndim(obj) == 0:
        # With one index, the result's length does not depend on its value.
        gone, places = np.arange(count)[obj], np.arange(count - 1)
        return along(arr, axis, places + (places >= gone))
    is_kept = np.ones(count, bool)
    is_kept[list(obj) if isinstance(obj, tuple) else obj] = False
    return along(arr, axis, is_kept)


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Array, axis: int | None = None) -> Array:
    arr, axis = with_axis(arr, axis)
    count, values = arr.shape[axis], np.array(values, arr.dtype, ndmin=arr.ndim)
    if isinstance(obj, slice) or np.asarray(obj).dtype == bool:
        places = np.arange(count)[obj]
    else:
        places = as_vector(as_indices(obj))
    if np.any((places < -count) | (places > count)):
        raise IndexError(f"an index is out of bounds for axis {axis} with size {count}")
    places = np.where(places < 0, places + count, places)
    if not isinstance(obj, slice) and np.ndim(obj) == 0:
        values = np.moveaxis(values, 0, axis)
    if len(places) == 1:  # all of the values go there
        places = np.full(values.shape[axis], places[0])
    result = np.zeros((*arr.shape[:axis], count + len(places), *arr.shape[axis + 1 :]), arr.dtype)
    order, old, leading = np.argsort(places), np.arange(count), (slice(None),) * axis
    result[(*leading, old + np.searchsorted(places[order], old, "right"))] = arr
    places[order] += np.arange(len(places))
    result[(*leading, places)] = values
    return result


@implements(np.block)
def block(arrays: Any) -> Array:
    depth, rank = _depth_and_rank(arrays)
    return np.array(_assembled(arrays, depth, max(depth, rank)))


def _depth_and_rank(blocks: Any) -> tuple[int, int]:
    """How deeply the lists nest, and the highest rank of what they hold."""
    if isinstance(blocks, tuple):
        raise TypeError("np.block arranges blocks with lists, and does not convert a tuple to an array")
    if not isinstance(blocks, list):
        return 0, np.ndim(blocks)
    if not blocks:
        raise ValueError("a list of blocks cannot be empty")
    depths, ranks = zip(*[_depth_and_rank(each) for each in blocks], strict=True)
    if min(depths) != max(depths):
        raise ValueError("List depths are mismatched.")
    return depths[0] + 1, max(ranks)


def _assembled(blocks: Any, depth: int, rank: int) -> Array:
    if depth == 0:
        return np.array(blocks, copy=None, ndmin=rank)
    return np.concatenate([_assembled(each, depth - 1, rank) for each in blocks], -depth)


@implements(np.array_split)
def array_split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    if np.ndim(indices_or_sections) > 0:
        cuts = tuple(indices_or_sections)
    else:
        sections = operator.index(int(indices_or_sections))
        if sections <= 0:
            raise ValueError("number sections must be larger than 0.")
        each, rest = divmod(np.shape(ary)[axis], sections)
        cuts = tuple([each * k + min(k, rest) for k in tuple(range(1, sections))])
    return [along(ary, axis, slice(start, stop)) for start, stop in zip((0, *cuts), (*cuts, None), strict=True)]


@implements(np.split)
def split(ary: ArrayLike, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Array]:
    if np.ndim(indices_or_sections) == 0 and np.shape(ary)[axis] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


def _at_least(name: str, rank: int, a: ArrayLike) -> Any:
    if np.ndim(a) < rank:
        raise ValueError(f"{name} only works on arrays of {rank} or more dimensions")
    return a


@implements(np.hsplit)
def hsplit(ary: ArrayLike, indices_or_sections: int | Sequence[int]) -> list[Array]:
    return split(_at_least("hsplit", 1, ary), indices_or_sections, 1 if np.ndim(ary) > 1 else 0)


@implements(np.vsplit)
def vsplit(ary: ArrayLike, indices_or_sections: int | Sequence[int]) -> list[Array]:
    return split(_at_least("vsplit", 2, ary), indices_or_sections, 0)


@implements(np.dsplit)
def dsplit(ary: ArrayLike, indices_or_sections: int | Sequence[int]) -> list[Array]:
    return split(_at_least("dsplit", 3, ary), indices_or_sections, 2)


@implements(np.unstack)
def unstack(x: Array, /, *, axis: int = 0) -> tuple[Array, ...]:
    return tuple(np.moveaxis(x, axis, 0))
