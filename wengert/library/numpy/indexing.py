"""Picking elements by index or by condition, and writing to them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from wengert.errors import CompileError
from wengert.library.registry import Folding, implements
from wengert.library.support.arguments import along, as_indices, as_operand, as_tuple, with_axis, write_out
from wengert.library.support.hints import in_bounds
from wengert.library.support.types import Array, ArrayFunction, Shape


@implements(np.flatnonzero, folding=Folding.AT_ANY_SIZE)  # indices found by a loop would have no fixed length
def flatnonzero(a: ArrayLike) -> Array:
    return selected(lambda flags: in_bounds(lambda: _true_positions(flags)), np.ravel(a).astype(bool))


def selected(find: ArrayFunction, flags: Array) -> Array:
    """`find(flags)`, which gives the positions of the true ones. The frontend may need to know that it does."""
    return find(flags)


def _true_positions(flags: Array) -> Array:
    """Every position is written, and only a true one is kept, so that the loop has no branch."""
    found, count = np.zeros(len(flags), int), 0
    for position, flag in enumerate(flags):
        found[count] = position
        count += flag
    return found[:count].copy()


@implements(np.nonzero)
def nonzero(a: ArrayLike) -> tuple[Array, ...]:
    shape = np.shape(a)
    if not shape:
        raise ValueError("Calling nonzero on 0d arrays is not allowed.")
    rest, parts = np.flatnonzero(a), []
    for length in shape[:0:-1]:
        rest, part = np.divmod(rest, length)
        parts.append(part)
    return (rest, *parts[::-1])


@implements(np.argwhere)
def argwhere(a: ArrayLike) -> Array:
    return np.stack(np.nonzero(np.atleast_1d(a)), 1)[:, : np.ndim(a)]


def _in_range(indices: ArrayLike, length: int, mode: str) -> Array:
    """The indices, wrapped or clipped as `mode` says. With `raise` they are left to the bounds check."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"clipmode must be one of 'clip', 'raise', or 'wrap' (got {mode!r})")
    indices = as_indices(indices)
    if mode == "raise":
        return indices
    return np.asarray(indices % length if mode == "wrap" else indices.clip(0, length - 1))


@implements(np.take)
def take(
    a: ArrayLike, indices: ArrayLike, axis: int | None = None, out: Array | None = None, mode: str = "raise"
) -> Array:
    a, axis = with_axis(a, axis)
    return write_out(along(a, axis, _in_range(indices, a.shape[axis], mode)).copy(), out)


@implements(np.put)
def put(a: Array, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
    if np.size(v):
        a.flat[np.ravel(_in_range(ind, a.size, mode))] = v


def _key_along(a: Any, indices: Array, axis: int) -> tuple[Array, ...]:
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if a.ndim != indices.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    key = list(np.indices(a.shape, sparse=True))
    key[normalize_axis_index(axis, a.ndim)] = indices
    return tuple(key)


@implements(np.take_along_axis)
def take_along_axis(arr: ArrayLike, indices: Array, axis: int | None = -1) -> Array:
    arr, axis = with_axis(arr, axis)
    return arr[_key_along(arr, indices, axis)]


@implements(np.put_along_axis)
def put_along_axis(arr: ArrayLike, indices: Array, values: ArrayLike, axis: int | None) -> None:
    arr, axis = with_axis(arr, axis)
    arr[_key_along(arr, indices, axis)] = values


@implements(np.compress)
def compress(condition: ArrayLike, a: Array, axis: int | None = None, out: Array | None = None) -> Array:
    if np.ndim(condition) != 1:
        raise ValueError("condition must be a 1-d array")
    return np.take(a, np.flatnonzero(condition), axis, out)


@implements(np.extract)
def extract(condition: ArrayLike, arr: ArrayLike) -> Array:
    return np.take(arr, np.flatnonzero(condition))


@implements(np.trim_zeros)
def trim_zeros(filt: Array, trim: str = "fb") -> Array:
    if not isinstance(filt, np.ndarray) or filt.ndim != 1:
        raise CompileError("trim_zeros is supported only for a 1-dimensional array", "slice it yourself")
    if trim.lower() not in ("fb", "bf", "f", "b"):
        raise ValueError(f"unexpected character(s) in `trim`: {trim!r}")
    places, kept = np.arange(len(filt)), filt != 0
    start, stop = np.min(places, initial=len(filt), where=kept), np.max(places + 1, initial=0, where=kept)
    return filt[start if "f" in trim.lower() else 0 : stop if "b" in trim.lower() else len(filt)]


@implements(np.copyto)
def copyto(dst: ArrayLike, src: ArrayLike, casting: Any = "same_kind", where: ArrayLike = True) -> None:
    if not isinstance(dst, np.ndarray):
        raise TypeError("copyto() argument 1 must be a numpy.ndarray")
    src = as_operand(src)
    given = src.dtype if isinstance(src, np.ndarray | np.generic) else np.result_type(dst, src)
    if not np.can_cast(given, dst.dtype, casting):
        raise TypeError(f"Cannot cast from {given} to {dst.dtype} according to the rule {casting!r}")
    if where is True:
        dst[...] = np.asarray(src, dst.dtype)
    else:
        dst[...] = np.where(np.broadcast_to(where, dst.shape), np.asarray(src, dst.dtype), dst)


def _mask_of(a: Array, mask: ArrayLike) -> Array:
    if np.size(mask) != a.size:
        raise ValueError("mask and data must be the same size")
    return np.asarray(mask, bool).reshape(a.shape)


@implements(np.putmask)
def putmask(a: Array, /, mask: ArrayLike, values: ArrayLike) -> None:
    mask = _mask_of(a, mask)
    if np.size(values):
        np.copyto(a, np.resize(values, a.shape), "safe" if isinstance(values, np.ndarray) else "unsafe", mask)


@implements(np.place)
def place(arr: Array, mask: ArrayLike, vals: ArrayLike) -> None:
    places = np.flatnonzero(_mask_of(arr, mask))
    if len(places) and not np.size(vals):
        raise ValueError("Cannot insert from an empty array!")
    np.put(arr, places, vals)


@implements(np.choose)
def choose(a: ArrayLike, choices: Sequence[ArrayLike], out: Array | None = None, mode: str = "raise") -> Array:
    which = _in_range(a, len(choices), mode)
    if np.any((which < 0) | (which >= len(choices))):
        raise ValueError("invalid entry in choice array")
    if isinstance(choices, np.ndarray):
        return write_out(choices[(which, *np.indices(choices.shape[1:], sparse=True))], out)
    return write_out(np.select([which == k for k, _ in enumerate(choices)], choices, False)[()], out)


@implements(np.select)
def select(condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0) -> Array:
    if len(condlist) != len(choicelist):
        raise ValueError("list of cases must be same length as list of conditions")
    if len(condlist) == 0:
        raise ValueError("select with an empty condition list is not possible")
    dtype = np.result_type(*[as_operand(each) for each in (*choicelist, default)])
    result = np.asarray(default, dtype)
    for condition, choice in list(zip(tuple(condlist), tuple(choicelist), strict=True))[::-1]:
        if np.asarray(condition).dtype != bool:
            raise TypeError("invalid entry in condlist: should be boolean ndarray")
        result = np.where(condition, np.asarray(choice, dtype), result)
    return result


@implements(np.piecewise)
def piecewise(x: ArrayLike, condlist: Sequence[Array], funclist: Any, *args: Any, **kw: Any) -> Array:
    """A function sees only its own elements, and is not called if there are none."""
    x = np.asarray(x)
    is_single = np.ndim(condlist) == 0 or (x.ndim > 0 and np.ndim(condlist) == 1)
    masks = [np.asarray(mask, bool) for mask in ((condlist,) if is_single else tuple(condlist))]
    if len(funclist) == len(masks) + 1:
        masks.append(~np.any(masks, 0))
    if len(funclist) != len(masks):
        raise ValueError(
            f"with {len(masks)} condition(s), either {len(masks)} or {len(masks) + 1} functions are expected"
        )
    points, result = np.atleast_1d(x, np.zeros(x.shape, x.dtype))
    for mask, piece in list(zip(masks, funclist, strict=True)):
        chosen = np.atleast_1d(mask)
        if not callable(piece):
            result[chosen] = piece
        elif np.any(chosen):
            result[chosen] = piece(points[chosen], *args, **kw)
    return result.reshape(x.shape)


def _fastest_first(items: Any, order: str) -> Any:
    """One item for each axis, reordered so that the contiguous axis comes first. It is its own inverse."""
    if order not in ("C", "F"):
        raise ValueError("only 'C' or 'F' order is permitted")
    return tuple(items)[:: -1 if order == "C" else 1]


@implements(np.unravel_index)
def unravel_index(indices: ArrayLike, shape: Shape, order: str = "C") -> tuple[Array, ...]:
    rest, lengths, parts = as_indices(indices), as_tuple(shape), []
    if np.any((rest < 0) | (rest >= math.prod(lengths))):
        raise ValueError(f"an index is out of bounds for array with size {math.prod(lengths)}")
    for length in _fastest_first(lengths, order):
        rest, part = np.divmod(rest, length)
        parts.append(part)
    return _fastest_first(parts, order)


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Sequence[ArrayLike], dims: Shape, mode: str = "raise", order: str = "C") -> Any:
    lengths = as_tuple(dims)
    modes = (mode,) * len(lengths) if isinstance(mode, str) else mode
    if len(multi_index) != len(lengths):
        raise ValueError(f"parameter multi_index must be a sequence of length {len(lengths)}")
    flat, stride = 0, 1
    for given, length, rule in _fastest_first(list(zip(tuple(multi_index), lengths, modes, strict=True)), order):
        part = _in_range(given, length, rule)
        if np.any((part < 0) | (part >= length)):
            raise ValueError("invalid entry in coordinates array")
        flat, stride = flat + part * stride, stride * length
    return flat
