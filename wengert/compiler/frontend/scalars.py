"""Python's own numbers and `math`, which differ from NumPy's: they raise where NumPy gives infinity or NaN."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from wengert.compiler.frontend.arrays import ufuncs
from wengert.compiler.frontend.arrays.operands import converted, ensure_shapes, same
from wengert.compiler.frontend.registry import INTRINSICS, intrinsic
from wengert.compiler.frontend.session import ensure
from wengert.compiler.frontend.values import Array, Staged, dtype_of, is_numeric, unwrapped, value_of, wrap
from wengert.dialects import primitives as p
from wengert.dialects.ir import Value
from wengert.dialects.primitives import cast, is_nan
from wengert.dialects.shapes import product, reshape
from wengert.dialects.types import BOOL, F64, I64, U64

_KEEPS_BOOL = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)
_DIVISIONS = (np.divide, np.floor_divide, np.remainder)
_TOO_BIG = "this integer does not fit in 64 bits, as compiled code needs"


def python_operator(ufunc: np.ufunc, *operands: Any) -> Any:
    """An operator on Python numbers, some of them staged."""
    kinds = {dtype_of(x).kind for x in operands}
    negative_power = ufunc is np.power and type(operands[1]) is int and operands[1] < 0
    is_float = "f" in kinds or ufunc is np.divide or negative_power
    dtype = F64 if is_float else BOOL if kinds == {"b"} and ufunc in _KEEPS_BOOL else I64
    ufuncs.loop_dtypes(ufunc, [dtype.type(0)] * len(operands))  # raises TypeError for a shift of floats
    values = [converted(x, dtype) for x in operands]
    if ufunc in _DIVISIONS:
        ensure(p.not_equal(values[1], 0), ZeroDivisionError, "division by zero")
    result = ufuncs.rule_for(ufunc, dtype)(*values)
    if ufunc is np.power and is_float:
        _check_power(values[0], values[1], result)
    elif dtype == I64 and result.dtype == I64 and result.bounds is None:
        _check_overflow(ufunc, values, result)
    return wrap(result, weak=True)


def _check_power(base: Value, exponent: Value, result: Value) -> None:
    if exponent.constant is None or exponent.constant < 0:
        ensure(
            p.not_equal(base, 0) | ~(exponent < 0),
            ZeroDivisionError,
            "0.0 cannot be raised to a negative power",
        )
    message = "a negative number to a fractional power is complex, which compiled code does not support"
    ensure(~(base < 0) | ~(p.floor(exponent) < exponent) | ~_is_finite(base), ValueError, message)
    ensure(~_overflowed(result, base, exponent), OverflowError, "Numerical result out of range")


def _check_overflow(ufunc: np.ufunc, values: list[Value], result: Value) -> None:
    """Python's ints have no limit, so wrapping around would be a wrong answer."""
    a, b = values[0], values[-1]
    if ufunc in (np.left_shift, np.right_shift):
        ensure(b >= 0, ValueError, "negative shift count")
    if ufunc in (np.add, np.subtract):
        ensure(((a ^ result) & (b ^ result if ufunc is np.add else a ^ b)) >= 0, OverflowError, _TOO_BIG)
    elif ufunc in (np.multiply, np.power, np.left_shift, np.negative, np.absolute):
        x, y = cast(a, F64), cast(b, F64)
        size = (
            x * y
            if ufunc is np.multiply
            else x**y
            if ufunc is np.power
            else x * p.exp2(y)
            if ufunc is np.left_shift
            else x
        )
        ensure(~(abs(size) >= 2.0**63 - 2.0**12), OverflowError, _TOO_BIG)


def _is_finite(x: Value) -> Value:
    return abs(x) < math.inf


def _overflowed(result: Value, *operands: Value) -> Value:
    flag = p.equal(abs(result), math.inf)
    for x in operands:
        flag = flag & _is_finite(x)
    return flag


def single(thing: Any) -> Any:
    """A number, from a number or an array with one element."""
    thing = unwrapped(thing)
    if isinstance(thing, Array):
        ensure_shapes(
            same(product(thing.lengths), 1),
            "an array of shape {} cannot be converted to a scalar",
            thing.lengths,
        )
        return wrap(reshape(thing.value, ()))
    if not is_numeric(thing):
        raise TypeError(f"must be a real number, not {type(thing).__name__}")
    return thing


def _real(thing: Any) -> Value:
    if isinstance(thing, Array) and thing.ndim:
        raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
    return converted(single(thing), F64)


def item(thing: Any) -> Any:
    value = value_of(single(thing))
    if value.dtype == U64:
        ensure(value < 2**63, OverflowError, _TOO_BIG)
    return wrap(cast(value, {"f": F64, "b": BOOL}.get(value.dtype.kind, I64)), weak=True)


def _whole(rounding: Callable[[Value], Value]) -> Callable[[Any], Any]:
    def convert(x: Any) -> Any:
        value = _real(x)
        if dtype_of(unwrapped(x)).kind != "f":
            return wrap(cast(value_of(item(x)), I64), weak=True)
        ensure(~is_nan(value), ValueError, "cannot convert float NaN to integer")
        ensure(abs(value) < 2.0**63, OverflowError, "cannot convert {} to a 64-bit integer", value)
        return wrap(cast(rounding(value), I64), weak=True)

    return convert


nearest_int = _whole(p.rint)


@intrinsic(int)
def _int(x: Any = 0, *base: Any) -> Any:
    return _whole(p.trunc)(x) if isinstance(x, Staged) else int(x, *base)


@intrinsic(float)
def _float(x: Any = 0.0) -> Any:
    return wrap(_real(x), weak=True) if isinstance(x, Staged) else float(x)


def _function(
    rule: Callable[..., Value], domain: Callable[..., Value] | None = None, overflows: bool = False
) -> Callable[..., Any]:
    """`domain` is where Python raises `ValueError`."""

    def apply(*operands: Any) -> Any:
        values = list(map(_real, operands))
        if domain is not None:
            ensure(~domain(*values), ValueError, "math domain error")
        result = rule(*values)
        if overflows:
            ensure(~_overflowed(result, *values), OverflowError, "math range error")
        return wrap(result, weak=True)

    return apply


def _is_infinite(x: Value) -> Value:
    return p.equal(abs(x), math.inf)


def _hypot(*values: Value) -> Value:
    return functools.reduce(p.hypot, values[1:], abs(values[0]))


def _pow_domain(x: Value, y: Value) -> Value:
    return _is_finite(x) & _is_finite(y) & ((p.equal(x, 0) & (y < 0)) | ((x < 0) & (p.floor(y) < y)))


_MATH: dict[str, Callable[..., Any]] = {
    "floor": _whole(p.floor),
    "ceil": _whole(p.ceil),
    "trunc": _whole(p.trunc),
    "sqrt": _function(p.sqrt, lambda x: x < 0),
    "log": _function(
        lambda x, base=None: p.log(x) if base is None else p.log(x) / p.log(base),
        lambda x, base=None: x <= 0 if base is None else (x <= 0) | (base <= 0) | p.equal(base, 1),
    ),
    "log2": _function(p.log2, lambda x: x <= 0),
    "log10": _function(p.log10, lambda x: x <= 0),
    "log1p": _function(p.log1p, lambda x: x <= -1),
    "asin": _function(p.arcsin, lambda x: abs(x) > 1),
    "acos": _function(p.arccos, lambda x: abs(x) > 1),
    "acosh": _function(p.arccosh, lambda x: x < 1),
    "atanh": _function(p.arctanh, lambda x: abs(x) >= 1),
    "fmod": _function(p.fmod, lambda x, y: (_is_infinite(x) | p.equal(y, 0)) & ~is_nan(x) & ~is_nan(y)),
    "pow": _function(p.power, _pow_domain, overflows=True),
    "hypot": _function(_hypot),
    "atan": _function(p.arctan),
    "atan2": _function(p.arctan2),
    "asinh": _function(p.arcsinh),
    **{name: _function(getattr(p, name), _is_infinite) for name in ("sin", "cos", "tan")},
    **{name: _function(getattr(p, name), overflows=True) for name in ("exp", "exp2", "expm1", "sinh", "cosh")},
    **{name: _function(getattr(p, name)) for name in ("tanh", "cbrt", "erf", "erfc", "copysign")},
    **{
        name: _function(ufuncs.rule_for(getattr(np, name), F64))
        for name in ("fabs", "isnan", "isinf", "isfinite", "degrees", "radians")
    },
}
INTRINSICS.update({getattr(math, name): stage for name, stage in _MATH.items()})
