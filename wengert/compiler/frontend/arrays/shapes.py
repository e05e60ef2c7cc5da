"""Rearranging arrays. What is a view in NumPy is a view here."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from wengert.compiler.frontend.arrays import operands
from wengert.compiler.frontend.arrays.operands import (
    array_of,
    axes_argument,
    axis_argument,
    converted,
    ensure_castable,
    ensure_shapes,
    lengths_of,
    one_or_many,
    only,
    operand,
    promoted,
    promotes_as,
    result_layout,
    same,
    shape_argument,
)
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.sequences import rows_of
from wengert.compiler.frontend.core.session import ensure, session, shape_text
from wengert.compiler.frontend.core.values import (
    Array,
    Integer,
    Layout,
    Operand,
    Permutation,
    checked_dtype,
    dtype_of,
    is_numeric,
    python_int,
    value_of,
)
from wengert.dialects import shapes
from wengert.dialects.builder import index, known
from wengert.dialects.indexing import gather
from wengert.dialects.ir import Size, Value
from wengert.dialects.primitives import maximum
from wengert.dialects.types import DType
from wengert.library.support.arguments import is_fixed

_NO_PIECES = "need at least one array to concatenate"


@intrinsic(np.shape)
def _shape(a: object) -> tuple[Integer, ...]:
    return array_of(a).shape


@intrinsic(np.ndim)
def _ndim(a: object) -> int:
    return array_of(a).ndim


@intrinsic(np.size)
def size(a: object, axis: object = None) -> Integer:
    lengths = array_of(a).lengths
    return python_int(shapes.product([lengths[k] for k in axes_argument(axis, len(lengths))]))


@intrinsic(is_fixed)
def _is_fixed(length: object) -> bool:
    return isinstance(length, int)


@intrinsic(normalize_axis_index)
def _normalize_axis_index(axis: object, ndim: Any) -> int:
    return axis_argument(axis, ndim)


@intrinsic(normalize_axis_tuple)
def _normalize_axis_tuple(axis: object, ndim: Any) -> tuple[int, ...]:
    return axes_argument(axis, ndim)


@intrinsic(np.result_type)
def _result_type(*things: Any) -> DType:
    return np.result_type(*(promotes_as(x) if is_numeric(x) else x for x in things))


@intrinsic(np.reshape)
def reshape(a: object, shape: object, order: object = "C") -> Array:
    only("order", order, "C", "F")
    if order == "F":
        return transpose(reshape(transpose(a), [python_int(n) for n in reversed(shape_argument(shape))]))
    source, lengths = array_of(a), shape_argument(shape)
    total, wanted = shapes.product(source.lengths), list(lengths)
    message = f"cannot reshape array of size {{}} into shape {shape_text(lengths)}"
    free = [axis for axis, n in enumerate(lengths) if isinstance(n, int) and n < 0]
    if len(free) > 1:
        raise ValueError("can only specify one unknown dimension")
    for n in lengths:
        ensure(not isinstance(n, Value) or n >= 0, ValueError, message, total, *wanted)
    if free:
        rest = [n for axis, n in enumerate(lengths) if axis not in free]
        ensure(shapes.product(rest) > 0, ValueError, message, total, *wanted)
        lengths[free[0]] = _quotient(source.lengths, rest)
    ensure(same(shapes.product(lengths), total), ValueError, message, total, *wanted)
    return source.reshaped([known(maximum(n, 0)) if isinstance(n, Value) else n for n in lengths])


def _quotient(above: Sequence[Size], below: Sequence[Size]) -> Size:
    """One product of lengths over another. What cancels is left out, so that a known length stays known."""
    left, right = Counter(above) - Counter(below), Counter(below) - Counter(above)
    fixed = math.prod(n for n in left.elements() if isinstance(n, int))
    divisor = shapes.product(list(right.elements()))
    if isinstance(divisor, int) and divisor and fixed % divisor == 0:
        return shapes.product([n for n in left.elements() if isinstance(n, Value)]) * (fixed // divisor)
    return known(index(shapes.product(list(left.elements()))) // divisor)


@intrinsic(np.ravel)
def _ravel(a: object, order: object = "C") -> Array:
    only("order", order, "C", "F")
    source = array_of(a) if order == "C" else transpose(a)
    flat = [shapes.product(source.lengths)]
    if source.layout is Layout.CONTIGUOUS:
        session().trusts_layout = True
        return source.reshaped(flat)
    return source.perhaps_view(np.ravel, flat, Layout.CONTIGUOUS)


@intrinsic(np.transpose)
def transpose(a: object, axes: object = None) -> Array:
    source = array_of(a)
    order = tuple(reversed(range(source.ndim))) if axes is None else axes_argument(axes, source.ndim)
    if len(order) != source.ndim:
        raise ValueError("axes don't match array")
    moved = [axis for axis in order if source.lengths[axis] != 1]
    layout = source.layout if moved == sorted(moved) else Layout.UNKNOWN
    return source.view(Permutation(order), [source.lengths[axis] for axis in order], layout)


@intrinsic(np.broadcast_to)
def _broadcast_to(array: object, shape: object) -> Array:
    source, lengths = array_of(array), shape_argument(shape)
    message = "an array of shape {} cannot be broadcast to shape {}"
    ensure_shapes(source.ndim <= len(lengths), message, source.lengths, lengths)
    for n in lengths:
        ensure_shapes(n >= 0, message, source.lengths, lengths)
    return source.lookalike(operands.broadcast_to(source.value, lengths, message), Layout.UNKNOWN, writeable=False)


@intrinsic(sliding_window_view)
def _sliding_window_view(x: object, window_shape: object, axis: object = None) -> Array:
    source, widths = array_of(x), shape_argument(window_shape)
    axes = range(source.ndim) if axis is None else [axis_argument(k, source.ndim) for k in one_or_many(axis)]
    if len(widths) != len(axes):
        raise ValueError(f"there are {len(widths)} window lengths for {len(axes)} axes")
    value = source.value
    for position, width in zip(axes, widths, strict=True):
        total = index(shapes.sizes(value)[position])
        ensure(
            (index(width) >= 0) & (total >= width),
            ValueError,
            "a window of {} does not fit a length of {}",
            width,
            total,
        )
        grid = [known(maximum(n, 0)) for n in (total - width + 1, index(width))]
        starts, offsets = (shapes.broadcast(shapes.iota(n), grid, [k]) for k, n in enumerate(grid))
        windows = gather(shapes.move_axis(value, position, 0), [starts + offsets])
        value = shapes.move_axis(shapes.move_axis(windows, 1, windows.ndim - 1), 0, position)
    return source.lookalike(value, Layout.UNKNOWN, writeable=False)


@intrinsic(np.broadcast_shapes)
def _broadcast_shapes(*given: object) -> tuple[Integer, ...]:
    return tuple(map(python_int, operands.broadcast_lengths([[], *map(shape_argument, given)])))


def _joined_dtype(pieces: Sequence[Operand], dtype: object) -> DType:
    if dtype is None:
        return promoted(pieces)
    for piece in pieces:
        ensure_castable(dtype_of(piece), checked_dtype(dtype))
    return checked_dtype(dtype)


def _concatenate_rows(stacked: Array, axis: object, dtype: object) -> Array:
    """For pieces whose number is known only at run time."""
    ensure(stacked.lengths[0] > 0, ValueError, _NO_PIECES)
    value = converted(stacked, _joined_dtype([stacked], dtype))
    if axis is None:
        return Array.of(shapes.reshape(value, [shapes.product(stacked.lengths)]))
    count, *lengths = stacked.lengths
    position = axis_argument(axis, len(lengths))
    lengths[position] = count * lengths[position]
    return Array.of(shapes.reshape(shapes.move_axis(value, 0, position), lengths), result_layout([stacked]))


def _into(out: object, join: Callable[..., Operand], arrays: object, axis: object, dtype: object) -> Operand:
    if dtype is not None:
        raise TypeError("only one of `out` and `dtype` may be given")
    return operands.deliver(value_of(join(arrays, axis, dtype=array_of(out).dtype)), out, Layout.CONTIGUOUS)


@intrinsic(np.concatenate)
def _concatenate(arrays: Any, axis: object = 0, out: object = None, *, dtype: object = None) -> Operand:
    if out is not None:
        return _into(out, _concatenate, arrays, axis, dtype)
    if isinstance(arrays, Array) or rows_of(arrays) is not None:
        return _concatenate_rows(array_of(arrays), axis, dtype)
    given = [operand(piece) for piece in arrays]
    if not given:
        raise ValueError(_NO_PIECES)
    common = _joined_dtype(given, dtype)
    if axis is None:
        flat = [shapes.reshape(converted(piece, common), [shapes.product(lengths_of(piece))]) for piece in given]
        return Array.of(shapes.concatenate(flat))
    pieces = [array_of(piece) for piece in given]
    if not pieces[0].ndim:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    position = axis_argument(axis, pieces[0].ndim)
    message = "all the input array dimensions except for the concatenation axis must match exactly, but got {} and {}"
    values = []
    for piece in pieces:
        ensure_shapes(piece.ndim == pieces[0].ndim, message, pieces[0].lengths, piece.lengths)
        lengths = [piece.lengths[k] if k == position else n for k, n in enumerate(pieces[0].lengths)]
        for own, wanted in zip(piece.lengths, lengths, strict=True):
            ensure_shapes(same(own, wanted), message, pieces[0].lengths, piece.lengths)
        values.append(operands.with_lengths(converted(piece, common), lengths))
    return Array.of(shapes.concatenate(values, position), result_layout(pieces))


@intrinsic(np.stack)
def _stack(arrays: object, axis: object = 0, out: object = None, *, dtype: object = None) -> Operand:
    if out is not None:
        return _into(out, _stack, arrays, axis, dtype)
    stacked = array_of(arrays)
    pieces = [array_of(piece) for piece in arrays] if isinstance(arrays, list | tuple) else [stacked]
    ensure(stacked.lengths[0] > 0, ValueError, "need at least one array to stack")
    value = converted(stacked, _joined_dtype(pieces, dtype))
    return Array.of(shapes.move_axis(value, 0, axis_argument(axis, stacked.ndim)), result_layout(pieces))
