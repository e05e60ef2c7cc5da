"""Making and converting arrays."""

import enum
from functools import partial
from typing import Any

import numpy as np

from wengert.compiler.frontend.arrays import promotion
from wengert.compiler.frontend.arrays.operands import (
    array_of,
    broadcast_to,
    converted,
    ensure_countable,
    forced,
    integer,
    length,
    only,
    operand,
    result_layout,
    shape_argument,
)
from wengert.compiler.frontend.arrays.shapes import transpose
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.session import call, ensure, session
from wengert.compiler.frontend.core.values import (
    Array,
    Layout,
    Operand,
    checked_dtype,
    dtype_of,
    is_array_instance,
    is_number,
    lift,
    python_int,
    value_of,
    wrap,
)
from wengert.dialects.builder import index, known
from wengert.dialects.ir import Size, Value
from wengert.dialects.primitives import cast, ceil, maximum, not_equal
from wengert.dialects.shapes import iota
from wengert.dialects.types import F32, F64, I64
from wengert.errors import CompileError
from wengert.library.numpy import object_arrays, subclasses
from wengert.library.numpy.object_arrays import ObjectArray
from wengert.library.registry import Folding

_COPY_MODES = {"ALWAYS": True, "NEVER": False}


def array(
    thing: object,
    /,
    dtype: object = None,
    *,
    copy: object = True,
    order: object = "K",
    subok: object = False,
    ndmin: Any = 0,
) -> Array:
    order = order.upper() if isinstance(order, str) else order
    only("order", order, "K", "A", "C", "F", None)
    copy = _COPY_MODES.get(copy.name) if isinstance(copy, enum.Enum) else copy
    if order == "F":
        return transpose(array(transpose(array(thing, dtype, copy=copy, ndmin=ndmin)), copy=copy or None, order="C"))
    found = operand(thing, None if dtype is None else checked_dtype(dtype))
    wanted = dtype_of(found) if dtype is None else checked_dtype(dtype)
    layout = Layout.CONTIGUOUS if order == "C" else result_layout([found])
    if copy or not isinstance(found, Array) or found.dtype != wanted:
        if copy is False:
            raise ValueError("Unable to avoid copy while creating an array as requested.")
        result = promotion.made_of(thing if dtype is None else (), Array.of(converted(found, wanted), layout))
    elif order == "C" and found.layout is not Layout.CONTIGUOUS:
        result = found.perhaps_view(np.ascontiguousarray, found.lengths, layout)
    else:
        result = found
        session().trusts_layout |= order == "C"
    return result.reshaped([1] * (ndmin - result.ndim) + list(result.lengths)) if ndmin > result.ndim else result


def _holds_none(thing: Any) -> bool:
    return thing is None or (type(thing) in (list, tuple) and any(map(_holds_none, thing)))


@intrinsic(np.array)
def _array(
    thing: object,
    /,
    dtype: object = None,
    *,
    copy: object = True,
    order: object = "K",
    subok: object = False,
    ndmin: object = 0,
) -> object:
    if not _is_of_objects(thing, dtype):
        made = array(_without_objects(thing), dtype, copy=copy, order=order, ndmin=ndmin)
        return _keeping_class(thing, made) if subok else made
    only("ndmin", ndmin, 0)
    return thing if isinstance(thing, ObjectArray) and copy is not True else call(object_arrays.of_nested, thing)


@intrinsic(np.asanyarray)
def _asanyarray(
    a: object, dtype: object = None, order: object = None, *, copy: object = None, device: object = None
) -> object:
    return _keeping_class(a, _asarray(a, dtype, order, copy=copy, device=device))


def _keeping_class(model: object, result: object) -> object:
    return call(subclasses.viewed, result, type(model), model) if is_array_instance(model) else result


@intrinsic(np.asarray)
def _asarray(
    a: object, dtype: object = None, order: object = None, *, copy: object = None, device: object = None
) -> object:
    only("device", device, None, "cpu")
    return _array(a, dtype, copy=copy, order=order)


def _is_of_objects(thing: object, dtype: Any) -> bool:
    return isinstance(thing, ObjectArray) or _holds_none(thing) if dtype is None else np.dtype(dtype) == object


def _without_objects(thing: object) -> object:
    return call(ObjectArray.tolist, thing) if isinstance(thing, ObjectArray) else thing


@intrinsic(np.full)
def _full(
    shape: object, fill_value: object, dtype: object = None, order: object = "C", *, device: object = None
) -> object:
    only("device", device, None, "cpu")
    if _is_of_objects(fill_value, dtype):
        return call(object_arrays.filled, tuple(map(python_int, shape_argument(shape))), fill_value)
    return full(shape, fill_value, dtype, order)


@intrinsic(np.ascontiguousarray)
def _ascontiguousarray(a: object, dtype: object = None) -> Array:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@intrinsic(np.asfortranarray)
def _asfortranarray(a: object, dtype: object = None) -> Array:
    return array(a, dtype, copy=None, order="F", ndmin=1)


@intrinsic(np.copy)
def _copy(a: object, order: object = "K") -> Array:
    return array(a, order=order)


@intrinsic(np.astype)
def astype(x: Any, /, dtype: object, order: object = "K", *, copy: object = True) -> Operand:
    wanted = checked_dtype(dtype)
    if isinstance(x, Array):
        return array(x, wanted, copy=copy or None, order=order)
    return wrap(forced(value_of(x), wanted))


def _scalar_type(cls: type, x: object = 0, *imag: object) -> Operand:
    """A call such as `np.float32(x)`, or `np.complex128(real, imag)`."""
    dtype = checked_dtype(cls)
    if imag and dtype.kind != "c":
        raise TypeError(f"{cls.__name__} expected at most 1 argument, got {1 + len(imag)}")
    x = call(complex, x, *imag) if imag else x
    found = operand(x, dtype)
    if isinstance(x, Array) and x.ndim and x.dtype == dtype:
        return x
    return wrap(converted(found, dtype), layout=result_layout([found]))


for _cls in set(np.sctypeDict.values()):
    if issubclass(_cls, np.number | np.bool_):
        intrinsic(_cls, folding=Folding.IF_SMALL)(partial(_scalar_type, _cls))


def full(shape: object, fill_value: object, dtype: object = None, order: object = "C") -> Array:
    only("order", order, "C", "F")
    lengths, fill = shape_argument(shape), operand(fill_value)
    for size in lengths:
        ensure(size >= 0, ValueError, "negative dimensions are not allowed")
    lengths = [_not_negative(size) for size in lengths]
    ensure_countable(lengths)
    wanted = dtype_of(fill) if dtype is None else checked_dtype(dtype)
    value = forced(value_of(fill), wanted) if dtype_of(fill).kind in "fc" else converted(fill, wanted)
    value = broadcast_to(value, lengths, "could not broadcast input array from shape {} into shape {}")
    result = Array.of(value, Layout.CONTIGUOUS if order == "C" else Layout.UNKNOWN)
    return promotion.made_of(fill if dtype is None else (), result)


def _not_negative(size: Size) -> Size:
    return known(maximum(size, 0)) if isinstance(size, Value) else max(size, 0)


@intrinsic(np.full_like)
def _full_like(
    a: object, fill_value: object, dtype: object = None, order: object = "K", *, shape: object = None
) -> Array:
    model = array_of(a)
    if order == "K":
        order = "C" if result_layout([model]) is Layout.CONTIGUOUS else "F"
    return full(model.shape if shape is None else shape, fill_value, model.dtype if dtype is None else dtype, order)


@intrinsic(np.arange)
def _arange(start: object = None, stop: object = None, step: object = None, dtype: object = None) -> Array:
    if start is None and stop is None:
        raise TypeError("arange() requires stop to be specified.")
    if start is None or stop is None:
        start, stop = 0, stop if start is None else start
    bounds = [operand(x) for x in (start, stop, 1 if step is None else step)]
    wanted = checked_dtype(np.result_type(I64, *map(dtype_of, bounds)) if dtype is None else dtype)
    if any(dtype_of(x).kind == "c" for x in bounds):
        raise CompileError("arange over complex numbers is not supported", "scale and shift a real range instead")
    if all(dtype_of(x).kind != "f" for x in bounds):
        return Array.of(cast(_integer_range(integer(bounds[0]), length(bounds[1]), length(bounds[2])), wanted))
    if all(value_of(x).constant is not None for x in bounds):
        numbers: list[Any] = [x if is_number(x) else value_of(x).constant for x in bounds]
        return lift(np.arange(*numbers, dtype=wanted))
    if wanted != F64 or any(dtype_of(x) == F32 for x in bounds):
        raise CompileError("arange over run-time floats is supported only in float64", "convert its result instead")
    return Array.of(_float_range(*(converted(x, F64) for x in bounds)))


def _integer_range(start: Size, stop: Size, step: Size) -> Value:
    ensure(not_equal(index(step), 0), ZeroDivisionError, "division by zero")
    count = length(wrap(index(stop) - start if step == 1 else -((index(start) - stop) // step)))
    return start + iota(_not_negative(count)) * step


def _float_range(start: Value, stop: Value, step: Value) -> Value:
    ensure(not_equal(step, 0), ZeroDivisionError, "division by zero")
    count = ceil((stop - start) / step)
    ensure(abs(count) < 2.0**62, ValueError, "arange: cannot compute length")
    # NumPy's step is the difference of the first two elements, as they were rounded.
    return start + cast(iota(_not_negative(cast(count, I64))), F64) * ((start + step) - start)
