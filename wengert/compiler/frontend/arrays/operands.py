"""What every NumPy operation does with its arguments: conversion, promotion, broadcasting, axes and shapes."""

import math
import operator
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from wengert.compiler.frontend.core.choices import as_number
from wengert.compiler.frontend.core.entries import whole_long_list
from wengert.compiler.frontend.core.inputs import Foreign
from wengert.compiler.frontend.core.sequences import rows_of
from wengert.compiler.frontend.core.session import call, ensure, kind_of, session, shape_text, within_limits
from wengert.compiler.frontend.core.values import (
    NUMBERS,
    Array,
    Layout,
    NotConstantError,
    Operand,
    Scalar,
    Staged,
    checked_dtype,
    dtype_of,
    is_array_instance,
    is_number,
    is_numeric,
    is_weak,
    lift,
    promoting,
    unwrapped,
    value_of,
    wrap,
)
from wengert.dialects import ranges
from wengert.dialects.builder import constant, index, known
from wengert.dialects.indexing import gather
from wengert.dialects.ir import Size, Value
from wengert.dialects.primitives import cast, equal, is_nan, not_equal, trunc, where
from wengert.dialects.shapes import assume_shape, broadcast, conform, iota, move_axis, reshape, shape_of, sizes, stack
from wengert.dialects.types import BOOL, F64, I64, DType, real_dtype
from wengert.errors import CompileError
from wengert.library.numpy import subclasses
from wengert.library.stdlib.builtins import list_
from wengert.origins import is_fixed


def operand(thing: object, dtype: DType | None = None) -> Operand:
    """A number or an array, from anything that NumPy would take for one. A sequence is converted to `dtype`."""
    thing = as_number(unwrapped(thing))
    if is_numeric(thing):
        return thing
    if (rows := rows_of(thing)) is not None:
        return rows.as_array()
    if isinstance(thing, Staged) and hasattr(thing, "as_array"):
        return thing.as_array()
    if is_array_instance(thing):
        return call(subclasses.plain, thing)
    if converts_itself(thing):
        if not isinstance(array := call(call(getattr, thing, "__array__")), Array):
            raise ValueError("object __array__ method not producing an array")
        return array
    if isinstance(thing, Foreign):
        hooks = ("__array_ufunc__", "__array_function__", "__array_interface__", "__array_struct__")
        is_passive = not (
            issubclass(thing.cls, (*NUMBERS, Sequence)) or any(hasattr(thing.cls, hook) for hook in hooks)
        )
        origin = session().inputs.origin(thing)
        if not (is_passive and origin) or (array := session().inputs.converted(*origin)) is None:
            raise thing.error
        return array
    if not isinstance(thing, list | tuple | range):
        raise CompileError(f"expected an array or a number, got {kind_of(thing)}", "use NumPy arrays and numbers")
    if (long := whole_long_list(thing)) is not None and len(long.groups) == 1 and (dtype is None or dtype.kind in "fc"):
        array = array_of(call(list_, thing))
        return Array.of(forced(with_lengths(array.value, [len(thing), *array.lengths[1:]]), dtype or array.dtype))
    if all(is_number(item) and not isinstance(item, Scalar) for item in thing):
        return lift(np.array(thing, dtype))
    items = [operand(item, dtype) for item in thing]
    common = dtype or checked_dtype(np.result_type(*map(dtype_of, items)))
    values = [stored(item, common) for item in items]
    message = "setting an array element with a sequence: the shapes {} and {} differ"
    return Array.of(stack([values[0], *(matched(value, sizes(values[0]), message) for value in values[1:])]))


def converts_itself(thing: object) -> bool:
    """Whether its class has `__array__`, and NumPy leaves the result of what it computes from that alone."""
    if not hasattr(type(thing), "__array__"):
        return False
    hooks = {name for name in dir(type(thing)) if name.startswith("__array")}
    is_asked_first = {"__array_ufunc__", "__array_function__"} <= hooks
    return (
        "__array__" in hooks
        and (len(hooks) == 1 or is_asked_first)
        and not isinstance(thing, Staged | np.ndarray | np.generic)
    )


def array_of(thing: object) -> Array:
    found = operand(thing)
    return found if isinstance(found, Array) else Array.of(value_of(found))


def lengths_of(thing: object) -> tuple[Size, ...]:
    return thing.lengths if isinstance(thing, Array) else ()


def result_layout(operands: Iterable[object]) -> Layout:
    """NumPy lays a result out as its operands are."""
    unknown = any(isinstance(thing, Array) and thing.layout is Layout.UNKNOWN for thing in operands)
    return Layout.UNKNOWN if unknown else Layout.CONTIGUOUS


def promotes_as(thing: Operand) -> DType | complex:
    return promoting(dtype_of(thing), is_weak(thing))


def promoted(operands: Iterable[Operand]) -> DType:
    return checked_dtype(np.result_type(*map(promotes_as, operands)))


def converted(thing: Operand, dtype: DType) -> Value:
    """The value of a number or an array, as `dtype`. NumPy's own values wrap around, but a Python number must fit."""
    if type(thing) in (int, float):
        try:
            return constant(thing, dtype)
        except (OverflowError, ValueError) as error:  # left as the builder's, it would count as the compiler's fault
            raise type(error)(*error.args) from None
    if dtype_of(thing).kind == "c" and is_weak(thing) and dtype.kind not in "bc":
        raise TypeError(f"cannot convert a Python complex to {dtype}: take its `.real` or its abs()")
    return _fitted(value_of(thing), dtype) if is_weak(thing) and dtype.kind in "iu" else forced(value_of(thing), dtype)


def forced(value: Value, dtype: DType) -> Value:
    """An unsafe cast. One that drops an imaginary part gives NumPy's warning, once, as it is compiled."""
    if value.dtype.kind == "c" and dtype.kind not in "bc":
        site = session().sites[-1]
        message = "Casting complex values to real discards the imaginary part"
        warnings.warn_explicit(message, np.exceptions.ComplexWarning, site.file, site.line)
    return cast(value, dtype)


def stored(thing: Operand, dtype: DType) -> Value:
    """As `converted`, for an element of an array. NumPy's scalars reach a signed one by way of a Python int."""
    if isinstance(thing, Scalar | np.generic) and dtype.kind == "i":
        return _fitted(value_of(thing), dtype)
    return converted(thing, dtype)


def _fitted(value: Value, dtype: DType) -> Value:
    """`value` as an integer dtype, with Python's errors if it does not fit."""
    if np.can_cast(value.dtype, dtype):
        return cast(value, dtype)
    value = forced(value, real_dtype(value.dtype))
    limits = np.iinfo(dtype)
    if value.dtype.kind == "f":
        ensure(~is_nan(value), ValueError, "cannot convert float NaN to integer")
        fits = (trunc(value) >= float(limits.min)) & (value < float(limits.max + 1))
    else:
        own = np.iinfo(value.dtype)
        fits = (value >= max(limits.min, own.min)) & (value <= min(limits.max, own.max))
    ensure(fits, OverflowError, f"the number {{}} is out of bounds for {dtype}", value)
    return cast(value, dtype)


def mask_argument(where: object) -> Value:
    mask = operand(where, BOOL)
    if isinstance(mask, Array) and mask.dtype != BOOL:
        raise TypeError(f"Cannot cast `where` from {mask.dtype} to bool according to the rule 'safe'")
    return converted(mask, BOOL)


def same(a: Size, b: Size) -> Value | bool:
    return a == b if isinstance(a, int) and isinstance(b, int) else equal(index(a), index(b))


def ensure_shapes(holds: Value | bool, message: str, *shapes: Sequence[Size]) -> None:
    """A `ValueError` whose message has a `{}` for each shape."""
    template, lengths = message.format(*map(shape_text, shapes)), [n for shape in shapes for n in shape]
    certain = holds.constant if isinstance(holds, Value) else holds
    if certain is not None and not certain:
        # What follows could not even be typed, so the error cannot wait to learn the run-time lengths.
        raise ValueError(template.format(*("?" if isinstance(n, Value) else n for n in map(known, lengths))))
    ensure(holds, ValueError, template, *lengths)


def with_lengths(value: Value, lengths: Sequence[Size]) -> Value:
    """`value`, whose lengths are known to equal these, with a type and an `assume_shape` that say so."""
    return value if sizes(value) == list(lengths) else assume_shape(conform(value, shape_of(lengths)), lengths)


def matched(value: Value, lengths: Sequence[Size], message: str) -> Value:
    own = sizes(value)
    ensure_shapes(len(own) == len(lengths), message, lengths, own)
    for a, b in zip(own, lengths, strict=True):
        ensure_shapes(same(a, b), message, lengths, own)
    return with_lengths(value, lengths)


def common_length(lengths: Iterable[Size], message: str, *shapes: Sequence[Size]) -> Size:
    """What the lengths of one axis broadcast to. If they do not, the error is as in `ensure_shapes`."""
    distinct = dict.fromkeys(length for length in lengths if length != 1)
    common, *others = sorted(distinct, key=lambda length: isinstance(length, Value)) or [1]
    for other in others:
        if isinstance(common, Value):
            common = where(equal(common, 1), index(other), common)
        ensure_shapes(_either(same(other, common), same(other, 1)), message, *shapes)
    return known(common)


def ensure_countable(lengths: Sequence[Size]) -> None:
    """An array that is fused away is never allocated, so nothing else would see its size wrap around."""
    if ranges.may_overflow(lengths):
        total = math.prod(cast(index(size), F64) for size in lengths)
        within_limits(total <= float(ranges.LONGEST), MemoryError, "an array of this shape is too big")


def broadcast_lengths(shapes: Sequence[Sequence[Size]]) -> list[Size]:
    message = "operands could not be broadcast together with shapes " + " ".join("{}" for _ in shapes)
    lengths = [
        common_length((shape[axis] for shape in shapes if len(shape) >= -axis), message, *shapes)
        for axis in range(-max(map(len, shapes)), 0)
    ]
    run_time = [sum(isinstance(size, Value) for size in shape) for shape in (lengths, *shapes)]
    if run_time[0] > max(run_time[1:]):
        ensure_countable(lengths)
    return lengths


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
    thing = as_number(unwrapped(thing))
    if isinstance(thing, Scalar | Array) and thing.dtype.kind in "iub" and not thing.ndim:
        if thing.dtype == BOOL and not (is_weak(thing) or session().in_library or getattr(thing, "traits", None)):
            raise TypeError("'numpy.bool' object cannot be interpreted as an integer")
        return known(_fitted(thing.value, I64))
    if not (is_fixed(type(thing)) or isinstance(thing, int)) and call(hasattr, type(thing), "__index__"):
        return integer(call(operator.index, thing))
    return operator.index(thing)


def length(thing: object) -> Size:
    """An integer that reaches a shape. The code is specialised on it, if it comes from integer arguments alone."""
    size = integer(thing)
    found = session().inputs.evaluate(size, pins="biu") if isinstance(size, Value) else size
    return size if found is None else int(found)


def one_or_many(items: Any) -> Iterable[Any]:
    return [items] if is_numeric(items) and not lengths_of(items) else items


def shape_argument(shape: object) -> list[Size]:
    return [length(item) for item in one_or_many(shape)]


def axis_argument(axis: Any, ndim: int) -> int:
    return normalize_axis_index(operator.index(axis), ndim)


def axes_argument(axis: object, ndim: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(ndim))
    if rows_of(axis) is not None:
        raise NotConstantError("which axes these are is known only when the program runs", "name the axes yourself")
    return normalize_axis_tuple([operator.index(k) for k in one_or_many(axis)], ndim)


def only(name: str, given: object, *allowed: object) -> None:
    """Refuse an option's other values."""
    if not any(given is value or (type(given) is type(value) and given == value) for value in allowed):
        raise CompileError(f"this value of the argument `{name}` is not supported", f"leave `{name}` out")


def ensure_castable(source: DType, target: DType, casting: Any = "same_kind") -> None:
    if not np.can_cast(source, target, casting):
        raise TypeError(f"Cannot cast from {source!r} to {target!r} with casting rule {casting!r}")


def out_argument(out: object) -> Array | None:
    (target,) = out if isinstance(out, tuple) else (out,)
    if target is not None and not isinstance(target, Array):
        raise TypeError("return arrays must be of ArrayType")
    return target


def deliver(value: Value, out: object, layout: Layout, casting: object = "same_kind") -> Operand:
    """A result: a new array or scalar, or else written to the `out=` argument, whose shape it must have."""
    target = out_argument(out)
    if target is None:
        return wrap(value, layout=layout)
    ensure_castable(value.dtype, target.dtype, casting)
    message = "`out` has shape {}, but the result has shape {}"
    target.assign(matched(forced(value, target.dtype), target.lengths, message))
    return target
