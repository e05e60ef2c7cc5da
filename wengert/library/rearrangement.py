"""Moving, adding, joining and splitting axes."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from wengert.library.arguments import as_indices, as_tuple, with_axis
from wengert.library.registry import implements


@implements(np.swapaxes)
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Any:
    order = list(range(np.ndim(a)))
    i, j = normalize_axis_index(axis1, len(order)), normalize_axis_index(axis2, len(order))
    order[i], order[j] = j, i
    return np.transpose(a, order)


@implements(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    sources, destinations = normalize_axis_tuple(source, np.ndim(a)), normalize_axis_tuple(destination, np.ndim(a))
    order = [axis for axis in tuple(range(np.ndim(a))) if axis not in sources]
    for place, axis in sorted(zip(destinations, sources, strict=True)):
        order.insert(place, axis)
    return np.transpose(a, order)


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Any:
    rank = np.ndim(a) + (len(axis) if isinstance(axis, tuple | list) else 1)
    new = normalize_axis_tuple(axis, rank)
    return np.asarray(a)[(*[None if k in new else slice(None) for k in tuple(range(rank))], ...)]


@implements(np.squeeze)
def squeeze(a: Any, axis: Any = None) -> Any:
    shape = np.shape(a)
    dropped = normalize_axis_tuple([k for k, n in enumerate(shape) if n == 1] if axis is None else axis, len(shape))
    if any([shape[k] != 1 for k in dropped]):  # noqa: C419 (a list has a length at compile time)
        raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    return np.reshape(a, [n for k, n in enumerate(shape) if k not in dropped])


@implements(np.atleast_1d)
def atleast_1d(a: Any, /) -> Any:
    return np.array(a, copy=None, ndmin=1)


@implements(np.atleast_2d)
def atleast_2d(a: Any, /) -> Any:
    return np.array(a, copy=None, ndmin=2)


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    axes = tuple(range(np.ndim(m)))
    flipped = axes if axis is None else normalize_axis_tuple(axis, len(axes))
    return np.asarray(m)[tuple([slice(None, None, -1 if k in flipped else 1) for k in axes])]


@implements(np.vstack)
def vstack(tup: Any) -> Any:
    return np.concatenate([np.atleast_2d(a) for a in tup])


@implements(np.hstack)
def hstack(tup: Any) -> Any:
    arrays = [np.atleast_1d(a) for a in tup]
    return np.concatenate(arrays, 0 if arrays[0].ndim == 1 else 1)


@implements(np.column_stack)
def column_stack(tup: Any) -> Any:
    return np.concatenate([a if np.ndim(a) > 1 else np.atleast_2d(a).T for a in tup], 1)


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return np.concatenate((np.asarray(arr), np.asarray(values)), axis)


def along(a: Any, axis: Any, key: Any) -> Any:
    """`a`, indexed by `key` on one axis."""
    a = np.asarray(a)
    return a[(slice(None),) * normalize_axis_index(axis, a.ndim) + (key,)]


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    if np.ndim(indices_or_sections) > 0:
        cuts = tuple(indices_or_sections)
    else:
        each, rest = divmod(np.shape(ary)[axis], indices_or_sections)
        if indices_or_sections < 0:
            raise ValueError("number sections must be larger than 0.")
        if rest:
            raise ValueError("array split does not result in an equal division")
        cuts = tuple([each * k for k in tuple(range(1, indices_or_sections))])
    return [along(ary, axis, slice(start, stop)) for start, stop in zip((0, *cuts), (*cuts, None), strict=True)]


@implements(np.take)
def take(a: Any, indices: Any, axis: Any = None) -> Any:
    a, axis = with_axis(a, axis)
    return along(a, axis, as_indices(indices)).copy()


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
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
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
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
def tile(A: Any, reps: Any) -> Any:
    counts = tuple([operator.index(count) for count in as_tuple(reps)])
    a = np.array(A, ndmin=len(counts))
    pairs = list(zip((1,) * (a.ndim - len(counts)) + counts, a.shape, strict=True))
    spread = np.broadcast_to(a.reshape([k for _, n in pairs for k in (1, n)]), [k for pair in pairs for k in pair])
    return spread.copy().reshape([count * n for count, n in pairs])


@implements(np.diagonal)
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    offset = operator.index(offset)
    block = np.moveaxis(a, (axis1, axis2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    n = min(block.shape[-2:])
    entries = np.einsum("...ii->...i", block[..., :n, :n])
    return np.broadcast_to(entries, entries.shape)  # read-only, as in NumPy


@implements(np.diag)
def diag(v: Any, k: Any = 0) -> Any:
    v, k = np.asarray(v), operator.index(k)
    if v.ndim == 2:
        return np.diagonal(v, k)
    if v.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    n = len(v) + abs(k)
    matrix = np.zeros((n, n), v.dtype)
    matrix[np.arange(len(v)) + max(-k, 0), np.arange(len(v)) + max(k, 0)] = v
    return matrix


def _lower(m: Any, k: Any) -> Any:
    """The mask of a lower triangle. A vector stands for a square matrix with that in every row."""
    return np.tri(m.shape[-2:][0], m.shape[-1], k, bool)


@implements(np.tril)
def tril(m: Any, k: Any = 0) -> Any:
    m = np.asarray(m)
    return np.where(_lower(m, k), m, np.zeros((), m.dtype))


@implements(np.triu)
def triu(m: Any, k: Any = 0) -> Any:
    m = np.asarray(m)
    return np.where(_lower(m, int(k) - 1), np.zeros((), m.dtype), m)
