"""Sorting, and searching what is sorted. Every sort is stable, and puts NaN last.

A short line of fixed length is sorted without branches, so that many lines sort at once in SIMD lanes. Any other is
left to NumPy's or CuPy's routine, or where those do not serve, merge-sorted. The derivative of a sort is the
permutation that it made.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient, vmap
from wengert.compiler.custom import custom_jvp
from wengert.library.registry import implements
from wengert.library.support import lines as routines
from wengert.library.support.arguments import as_lines, is_fixed
from wengert.library.support.differentiation import derivative_order
from wengert.library.support.formulas import primitive
from wengert.library.support.types import Array

LONGEST_NETWORK = 9
"""A sorting network has `n (n - 1) / 2` exchanges, which soon take long to compile."""
LONGEST_RANKED = 16
"""Up to here, comparing all pairs in SIMD lanes is faster than a call."""


def sorts_before(a: Array, b: Array) -> Array:
    if np.iscomplexobj(a) or np.iscomplexobj(b):
        own, other = [2 * np.isnan(z.real) + np.isnan(z.imag) for z in (a, b)]
        by_parts = sorts_before(a.real, b.real) | (~sorts_before(b.real, a.real) & sorts_before(a.imag, b.imag))
        return np.where(own == other, by_parts, own < other)[()]
    return ~np.greater_equal(a, b) & ~np.isnan(a)


def _network(lines: Array) -> tuple[Array, Array]:
    """Odd-even transposition. It exchanges only neighbours, so equal keys never pass each other."""
    count = lines.shape[-1]
    keys = list(np.unstack(lines, axis=-1))
    order = [np.full(lines.shape[:-1], k) for k in tuple(range(count))]
    for k in [k for sweep in tuple(range(count)) for k in tuple(range(sweep % 2, count - 1, 2))]:
        swap = sorts_before(keys[k + 1], keys[k])
        for items in (keys, order):
            items[k], items[k + 1] = np.where(swap, items[k + 1], items[k]), np.where(swap, items[k], items[k + 1])
    return np.stack(keys, -1), np.stack(order, -1)


def _ranked(lines: Array) -> tuple[Array, Array]:
    """Each element goes after as many others as sort before it, or equal it and come first."""
    places = np.arange(lines.shape[-1])
    own, other = lines[..., None, :], lines[..., None]
    ranks = np.sum(sorts_before(other, own) | (~sorts_before(own, other) & (places[:, None] < places)), -2)
    order = np.zeros(lines.shape, int)
    np.put_along_axis(order, ranks, places, -1)
    return np.take_along_axis(lines, order, -1), order


def _merge(source: Sequence[Array], target: Sequence[Array], start: Any, middle: Any, stop: Any) -> None:
    """Merge two adjacent runs of keys, and their positions with them, from both ends at once.

    The runs differ in length by at most 1, so neither end can exhaust one, and no branch depends on a key.
    Cursors are unsigned, which spares them the tests for overflow and for a negative index.
    """
    (keys, order), (new_keys, new_order) = source, target
    left, left_end, right, right_end, front, back = start, middle, middle, stop, start, stop
    for _ in range((stop - start) >> 1):
        passes = sorts_before(keys[right], keys[left])
        taken = np.where(passes, right, left)[()]
        new_keys[front], new_order[front] = keys[taken], order[taken]
        left, right, front = left + ~passes, right + passes, front + 1

        passes = sorts_before(keys[right_end - 1], keys[left_end - 1])
        taken = np.where(passes, left_end - 1, right_end - 1)[()]
        left_end, right_end, back = left_end - passes, right_end - ~passes, back - 1
        new_keys[back], new_order[back] = keys[taken], order[taken]
    if front < back:
        taken = left if left < left_end else right
        new_keys[front], new_order[front] = keys[taken], order[taken]


def _merge_sort(line: Array) -> tuple[Array, Array]:
    """Bottom-up. At each level the line is cut evenly into `2 ** level` runs."""
    count, depth = np.int64(len(line)), np.int64(0)
    if count >= 2**31:
        raise ValueError(f"a line of {count} elements is too long to sort")
    while count > 1 << depth:
        depth += 1
    keys, order = line.copy(), np.arange(len(line), dtype=np.uint32)
    for done in range(depth):
        level, merged = depth - done, (np.zeros_like(keys), np.zeros_like(order))
        for pair in range(1 << (level - 1)):
            cuts = [((2 * np.int64(pair) + k) * count >> level).astype(np.uint32) for k in (0, 1, 2)]
            _merge((keys, order), merged, *cuts)
        keys, order = merged
    return keys, order.astype(int)


def _merge_sorts(lines: Array) -> tuple[Array, Array]:
    if lines.ndim == 1:
        return _merge_sort(lines)
    keys, order = np.zeros(lines.shape, lines.dtype), np.zeros(lines.shape, int)
    for k in range(len(lines)):
        keys[k], order[k] = _merge_sorts(lines[k])
    return keys, order


def _has_routine(lines: Array) -> bool:
    return not np.iscomplexobj(lines) and routines.has_fast_sort(lines)


@custom_jvp
def _long_sorts(lines: Array) -> Array:
    return routines.sort(lines) if _has_routine(lines) else _merge_sorts(lines)[0]


@_long_sorts.defjvp
def _long_sorts_jvp(primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
    order = _order(primals[0])
    return np.take_along_axis(primals[0], order, -1), np.take_along_axis(tangents[0], order, -1)


def _marked_at_ties(keys: Array) -> Array:
    """The rule of a long sort hides its comparisons, and with them the ties, where its permutation is a convention."""
    if not derivative_order() or keys.dtype.kind != "f":
        return keys
    is_tied = np.zeros(keys.shape, bool)
    is_tied[..., 1:] = np.diff(stop_gradient(keys)) == 0
    return primitive("singular_where", is_tied, keys)


def _is_short(lines: Array) -> bool:
    return is_fixed(lines.shape[-1]) and 0 < lines.shape[-1] <= LONGEST_RANKED


def _short_sorts(lines: Array) -> tuple[Array, Array]:
    return _network(lines) if lines.shape[-1] <= LONGEST_NETWORK else _ranked(lines)


def _order(lines: Array) -> Array:
    lines = stop_gradient(lines)
    if _is_short(lines):
        return _short_sorts(lines)[1]
    if not _has_routine(lines):
        return _merge_sorts(lines)[1]
    if lines.shape[-1] > 2**32:
        raise ValueError(f"a line of {lines.shape[-1]} elements is too long to sort")
    # Clipped indices need no check, which would keep a map from being batched.
    return np.clip(routines.sort(lines, True), 0, lines.shape[-1] - 1)


def _check_kind(kind: str | None, stable: bool | None) -> None:
    if kind is not None and stable is not None:
        raise ValueError("`kind` and `stable` parameters can't be provided at the same time. Use only one of them.")
    if kind is not None and kind[:1].lower() not in ("q", "h", "m", "s"):
        raise ValueError(f"sort kind must be one of 'quick', 'heap', or 'stable' (got {kind!r})")


@implements(np.sort)
def sort(a: Array, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Array:
    _check_kind(kind, stable)
    lines = np.ravel(a) if axis is None else np.moveaxis(a, axis, -1)
    keys = _short_sorts(lines)[0] if _is_short(lines) else _marked_at_ties(_long_sorts(lines))
    return keys if axis is None else np.moveaxis(keys, -1, axis)


@implements(np.argsort)
def argsort(a: ArrayLike, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Array:
    _check_kind(kind, stable)
    lines = as_lines(a, axis)
    order = _order(lines)
    if derivative_order() and lines.dtype.kind == "f":
        # No neighbours are out of order. Comparing them shows a derivative the ties, where the order is a convention.
        keys = np.take_along_axis(lines, order, -1)
        order[..., 1:] -= keys[..., 1:] < keys[..., :-1]
    return order if axis is None else np.moveaxis(order, -1, axis)


def _check_kth(a: ArrayLike, kth: ArrayLike, axis: int | None) -> None:
    kth, count = np.asarray(kth), np.size(a, axis)
    if kth.dtype.kind not in "iu":
        raise TypeError("Partition index must be integer")
    if np.size(a) and np.any((kth < -count) | (kth >= count)):
        raise ValueError(f"kth is out of bounds ({count})")


@implements(np.partition)
def partition(a: ArrayLike, kth: ArrayLike, axis: int = -1) -> Array:
    """NumPy leaves the order on each side of `kth` open, so the sorted one will do."""
    _check_kth(a, kth, axis)
    return np.sort(a, axis)


@implements(np.argpartition)
def argpartition(a: ArrayLike, kth: ArrayLike, axis: int = -1) -> Array:
    _check_kth(a, kth, axis)
    return np.argsort(a, axis)


@implements(np.lexsort)
def lexsort(keys: Any, axis: int = -1) -> Array:
    if len(keys) == 0:
        raise TypeError("need sequence of keys with len > 0 in lexsort")
    order = np.argsort(keys[0], axis)
    for key in keys[1:]:
        if np.shape(key) != order.shape:
            raise ValueError("all keys need to be the same shape")
        order = np.take_along_axis(order, np.argsort(np.take_along_axis(np.asarray(key), order, axis), axis), axis)
    return order


def _bisect(a: Array, value: Array, side: str) -> Array:
    """Every value takes the same number of steps, so that many share the SIMD lanes."""
    low, width = np.zeros((), int)[()], len(a) + 1  # the answer is one of so many places from `low` on
    while width > 1:
        half = width >> 1
        probe = a[np.maximum(np.minimum(low + (half - 1), len(a) - 1), 0)]
        is_past = sorts_before(probe, value) if side == "left" else ~sorts_before(value, probe)
        low, width = np.where(is_past, low + half, low)[()], width - half
    return low


@implements(np.searchsorted)
def searchsorted(a: ArrayLike, v: ArrayLike, side: str = "left", sorter: Array | None = None) -> Array:
    if side not in ("left", "right"):
        raise ValueError(f"search side must be 'left' or 'right' (got {side!r})")
    a, v = np.asarray(a), np.asarray(v)
    if a.ndim != 1:
        raise ValueError(f"searchsorted needs a 1-dimensional array, not one of shape {a.shape}")
    if sorter is not None:
        if np.shape(sorter) != a.shape:
            raise ValueError("sorter.size must equal a.size")
        a = np.take(a, sorter)
    if len(a) == 0:
        return np.zeros(v.shape, int)[()]
    return vmap(lambda value: _bisect(a, value, side))(v.ravel()).reshape(v.shape)[()]
