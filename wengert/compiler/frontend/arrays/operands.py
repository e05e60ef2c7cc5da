"""What every NumPy operation does with its arguments: conversion, promotion, broadcasting, axes and shapes."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from wengert.compiler.frontend.sequences import rows_of
from wengert.compiler.frontend.session import ensure, session, shape_text
from wengert.compiler.frontend.values import (
    Array,
    Layout,
    Scalar,
    checked_dtype,
    dtype_of,
    is_number,
    is_numeric,
    is_weak,
    lift,
    unwrapped,
    value_of,
)
from wengert.dialects import ranges
from wengert.dialects.builder import constant, index, known
from wengert.dialects.indexing import gather
from wengert.dialects.ir import Size, Value
from wengert.dialects.primitives import cast, equal, not_equal, where
from wengert.dialects.shapes import broadcast, conform, iota, move_axis, reshape, shape_of, sizes, stack, tie
from wengert.dialects.types import I64, DType
from wengert.errors import CompileError


def operand(thing: Any, dtype: DType | None = None) -> Any:
    """A number or an array, from anything that NumPy would take for one. A sequence is converted to `dtype`."""
    thing = unwrapped(thing)
    if is_numeric(thing):
        return thing
    if (rows := rows_of(thing)) is not None:
        return rows.as_array()
    if hasattr(thing, "as_array"):
        return thing.as_array()
    if not isinstance(thing, list | tuple | range):
        raise getattr(thing, "error", None) or CompileError(
            f"expected an array or a number, got {type(thing).__name__}", "use real NumPy arrays and numbers"
        )
    if all(is_number(item) and not isinstance(item, Scalar) for item in thing):
        return lift(np.array(thing, dtype))
    items = [operand(item, dtype) for item in thing]
    common = dtype or checked_dtype(np.result_type(*map(dtype_of, items)))
    values = [converted(item, common) for item in items]
    message = "setting an array element with a sequence: the shapes {} and {} differ"
    return Array.of(stack([values[0], *(matched(value, sizes(values[0]), message) for value in values[1:])]))


def array_of(thing: Any) -> Array:
    found = operand(thing)
    return found if isinstance(found, Array) else Array.of(value_of(found))


def lengths_of(thing: Any) -> tuple[Size, ...]:
    return thing.lengths if isinstance(thing, Array) else ()


def result_layout(operands: Iterable[Any]) -> Layout:
    """NumPy lays a result out as its operands are."""
    unknown = any(isinstance(thing, Array) and thing.layout is Layout.UNKNOWN for thing in operands)
    return Layout.UNKNOWN if unknown else Layout.CONTIGUOUS


def promoted(operands: Iterable[Any]) -> DType:
    """NumPy 2's common dtype, in which Python's numbers count only by their kind."""
    return checked_dtype(np.result_type(*(dtype_of(x).type(0).item() if is_weak(x) else dtype_of(x) for x in operands)))


def converted(thing: Any, dtype: DType) -> Value:
    """The value of a number or an array, as `dtype`. A Python int must fit."""
    if type(thing) in (int, float):
        return constant(np.array(thing, dtype) if dtype.kind in "iu" else thing, dtype)
    value = value_of(thing)
    if is_weak(thing) and value.dtype == I64 and dtype.kind in "iu" and dtype != I64:
        limits = np.iinfo(dtype)
        fits = (value >= limits.min) & (value <= min(limits.max, 2**63 - 1))
        ensure(fits, OverflowError, f"Python integer {{}} out of bounds for {dtype}", value)
    return cast(value, dtype)


def same(a: Size, b: Size) -> Value | bool:
    return a == b if isinstance(a, int) and isinstance(b, int) else equal(index(a), index(b))


def ensure_shapes(holds: Value | bool, message: str, *shapes: Sequence[Size]) -> None:
    """A `ValueError` whose message has a `{}` for each shape."""
    ensure(
        holds,
        ValueError,
        message.format(*map(shape_text, shapes)),
        *(length for shape in shapes for length in shape),
    )


def with_lengths(value: Value, lengths: Sequence[Size]) -> Value:
    """`value`, whose lengths are known to equal these, typed and tied accordingly."""
    return value if sizes(value) == list(lengths) else tie(conform(value, shape_of(lengths)), lengths)


def matched(value: Value, lengths: Sequence[Size], message: str) -> Value:
    own = sizes(value)
    ensure_shapes(len(own) == len(lengths), message, lengths, own)
    for a, b in zip(own, lengths, strict=True):
        ensure_shapes(same(a, b), message, lengths, own)
    return with_lengths(value, lengths)


def broadcast_lengths(shapes: Sequence[Sequence[Size]]) -> list[Size]:
    message = "operands could not be broadcast together with shapes " + " ".join("{}" for _ in shapes)
    result: list[Size] = []
    for axis in range(-max(map(len, shapes)), 0):
        lengths = list(dict.fromkeys(shape[axis] for shape in shapes if len(shape) >= -axis and shape[axis] != 1))
        common, *others = sorted(lengths, key=lambda length: isinstance(length, Value)) or [1]
        for other in others:
            common = where(equal(common, 1), index(other), common) if isinstance(common, Value) else common
            ensure_shapes(_either(same(other, common), same(other, 1)), message, *shapes)
        result.append(known(common))
    return result


def _either(a: Value | bool, b: Value | bool) -> Value | bool:
    return a | b if isinstance(a, Value) and isinstance(b, Value) else a or b


def stretched(value: Value, lengths: Sequence[Size]) -> Value:
    """`value` broadcast to `lengths`, which it is known to fit."""
    first = len(lengths) - value.ndim
    for axis, (own, wanted) in enumerate(zip(sizes(value), lengths[first:], strict=True)):
        if isinstance(own, Value) and own is not wanted and ranges.interval(own)[0] <= 1:
            # A run-time length of 1 stretches too: every position then reads element 0.
            positions = iota(wanted) * cast(not_equal(own, 1), I64)
            value = move_axis(gather(move_axis(value, axis, 0), [positions]), 0, axis)
    kept = [axis for axis, own in enumerate(sizes(value)) if own != 1 or lengths[first + axis] == 1]
    squeezed = with_lengths(reshape(value, [sizes(value)[axis] for axis in kept]), [lengths[first + k] for k in kept])
    return broadcast(squeezed, lengths, [first + axis for axis in kept])


def broadcast_together(values: Sequence[Value]) -> list[Value]:
    """Scalars stay scalars, as elementwise ops allow."""
    shapes = [sizes(value) for value in values if value.shape]
    if all(shape == shapes[0] for shape in shapes):
        return list(values)
    lengths = broadcast_lengths(shapes)
    return [stretched(value, lengths) if value.shape else value for value in values]


def broadcast_to(value: Value, lengths: Sequence[Size], message: str) -> Value:
    """As for an assignment, where extra leading axes of length 1 are dropped. `message` takes the two shapes."""
    own = sizes(value)
    extra = max(len(own) - len(lengths), 0)
    for length, wanted in zip(reversed(own), [*reversed(lengths), *[1] * extra], strict=False):
        ensure_shapes(length == 1 or _either(same(length, wanted), same(length, 1)), message, own, lengths)
    return stretched(reshape(value, own[extra:]), lengths)


def integer(thing: Any) -> Size:
    """An index: an int if it is known, and otherwise an int64 value."""
    thing = unwrapped(thing)
    if isinstance(thing, Scalar | Array) and thing.dtype.kind in "iub" and not thing.ndim:
        return known(cast(thing.value, I64))
    return operator.index(thing)


def length(thing: Any) -> Size:
    """An integer that reaches a shape. The code is specialised on it, if it comes from integer arguments alone."""
    size = integer(thing)
    found = session().inputs.evaluate(size, pins="biu") if isinstance(size, Value) else size
    return size if found is None else int(found)


def shape_argument(shape: Any) -> list[Size]:
    single = is_number(shape) or (isinstance(shape, Array) and not shape.ndim)
    return [length(item) for item in ([shape] if single else shape)]


def axis_argument(axis: Any, ndim: int) -> int:
    return normalize_axis_index(operator.index(axis), ndim)


def axes_argument(axis: Any, ndim: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(ndim))
    return normalize_axis_tuple([operator.index(k) for k in ([axis] if is_number(axis) else axis)], ndim)


def only(name: str, given: Any, *allowed: Any) -> None:
    """Refuse an option's other values."""
    if not any(given is value or (type(given) is type(value) and given == value) for value in allowed):
        raise CompileError(f"this value of the argument `{name}` is not supported", f"leave `{name}` out")


def deliver(value: Value, out: Any, casting: Any = "same_kind") -> Array:
    """Write a result to the `out=` argument."""
    (target,) = out if isinstance(out, tuple) else (out,)
    if not isinstance(target, Array):
        raise TypeError("return arrays must be of ArrayType")
    if not np.can_cast(value.dtype, target.dtype, casting):
        raise TypeError(f"Cannot cast output from {value.dtype!r} to {target.dtype!r} with casting rule {casting!r}")
    message = "non-broadcastable output: a result of shape {} does not fit an operand of shape {}"
    ensure_shapes(value.ndim <= target.ndim, message, sizes(value), target.lengths)
    target.assign(broadcast_to(cast(value, target.dtype), target.lengths, message))
    return target
