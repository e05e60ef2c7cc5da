"""Python's own numbers, which differ from NumPy's: they raise where NumPy gives infinity or NaN."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wengert.compiler.frontend.arrays import ufuncs
from wengert.compiler.frontend.arrays.operands import converted, ensure_shapes, same
from wengert.compiler.frontend.core.session import ensure, kind_of, session, within_limits
from wengert.compiler.frontend.core.values import (
    Array,
    Operand,
    Staged,
    dtype_of,
    is_number,
    is_numeric,
    unwrapped,
    value_of,
    wrap,
)
from wengert.dialects import primitives as p
from wengert.dialects import ranges
from wengert.dialects.builder import index
from wengert.dialects.ir import Value
from wengert.dialects.primitives import cast, is_nan
from wengert.dialects.shapes import product, reshape
from wengert.dialects.types import BOOL, C128, F64, I64, U64, DType

_KEEPS_BOOL = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)
_DIVISIONS = (np.divide, np.floor_divide, np.remainder)
_SHIFTS = (np.left_shift, np.right_shift)
_TOO_BIG = "this integer does not fit in 64 bits, as compiled code needs"


def python_operator(ufunc: np.ufunc, *operands: Operand) -> Operand:
    """An operator on Python numbers, some of them staged."""
    if any(dtype_of(x).kind == "c" for x in operands):
        return wrap(_complex_operator(ufunc, operands), weak=True)
    if ufunc in ufuncs.COMPARISONS and _rounding_matters(*operands):
        return wrap(_compare_exactly(ufunc, *operands), weak=True)
    dtype = _operator_dtype(ufunc, operands)
    ufuncs.loop_dtypes(ufunc, [dtype.type(0)] * len(operands))  # raises TypeError for a shift of floats
    values = [converted(x, dtype) for x in operands]
    if ufunc in _DIVISIONS:
        ensure(p.not_equal(values[1], 0), ZeroDivisionError, "division by zero")
    if ufunc in _SHIFTS:
        ensure(values[1] >= 0, ValueError, "negative shift count")
    if ufunc is np.power:
        result = _float_power(*values) if dtype == F64 else _int_power(*values)
    else:
        result = ufuncs.rule_for(ufunc, dtype)(*values)
    if result.dtype == I64 and result.bounds is None and ufunc in _FITS and session().checks_indices:
        within_limits(_FITS[ufunc](*values, result), OverflowError, _TOO_BIG)
    return wrap(result, weak=True)


def with_run_time_bits(result: object, stage: Callable[..., object], operands: Sequence[object]) -> object:
    """A float that Python has computed from constants, as compiled code would compute it from the same numbers."""
    fit = all(is_number(x) and (not isinstance(x, int) or abs(x) < 2**1023) for x in operands)
    return stage(*operands) if isinstance(result, float | np.float32) and operands and fit else result


def _complex_operator(ufunc: np.ufunc, operands: Sequence[Operand]) -> Value:
    if ufunc in ufuncs.COMPARISONS and ufunc not in (np.equal, np.not_equal):
        raise TypeError("Python's complex numbers have no order: compare their `.real` or their abs()")
    ufuncs.loop_dtypes(ufunc, [C128.type(0)] * len(operands))  # raises TypeError for `//` and the like
    values = [converted(x, C128) for x in operands]
    if ufunc is np.divide:
        ensure(p.not_equal(values[1], 0), ZeroDivisionError, "complex division by zero")
    if ufunc is np.power:
        power_is_pole = p.equal(values[0], 0) & ((p.real(values[1]) < 0) | p.not_equal(p.imag(values[1]), 0))
        ensure(~power_is_pole, ZeroDivisionError, "0.0 to a negative or complex power")
    result = ufuncs.rule_for(ufunc, C128)(*values)
    if ufunc in (np.power, np.absolute):
        ensure(~overflowed(result, *values), OverflowError, "Numerical result out of range")
    return result


def _operator_dtype(ufunc: np.ufunc, operands: Sequence[Operand]) -> DType:
    kinds = {dtype_of(x).kind for x in operands}
    negative_power = ufunc is np.power and type(operands[1]) is int and operands[1] < 0
    if "f" in kinds or ufunc is np.divide or negative_power:
        return F64
    return BOOL if kinds == {"b"} and ufunc in _KEEPS_BOOL else I64


def _magnitude(number: Operand) -> float:
    """A bound on the size of a Python number."""
    if isinstance(number, int | float):
        return abs(number)
    return math.inf if dtype_of(number) == F64 else max(map(abs, ranges.interval(value_of(number))))


def _rounding_matters(a: Operand, b: Operand) -> bool:
    """Whether neither int64 nor float64 is sure to order two Python numbers as Python does."""
    if any(type(x) is int and not -(2**63) <= x < 2**63 for x in (a, b)):
        return True
    return {dtype_of(a), dtype_of(b)} == {I64, F64} and _magnitude(a) >= 2**53 and _magnitude(b) >= 2**53


def _compare_exactly(ufunc: np.ufunc, a: Operand, b: Operand) -> Value:
    """Rounding keeps the order of numbers, but may make two of them equal. Then the rounding errors decide."""
    if F64 not in (dtype_of(a), dtype_of(b)):
        # One is a constant beyond 64 bits, and so on the same side of every value that the other can have.
        return value_of(ufunc(*(float(x) if type(x) is int else 0.0 for x in (a, b))))
    compare, x, y = ufuncs.rule_for(ufunc, F64), converted(a, F64), converted(b, F64)
    return p.where(p.equal(x, y), compare(_dropped(a, x), _dropped(b, y)), compare(x, y))


def _dropped(number: Operand, rounded: Value) -> Value:
    """The sign of `number - rounded`."""
    if type(number) is int:
        return index((number > float(number)) - (number < float(number)))
    if dtype_of(number) != I64:
        return index(0)
    return p.where(rounded < 2.0**63, p.sign(value_of(number) - cast(rounded, I64)), -1)


def c_pow(base: Value, exponent: Value) -> Value:
    """C's `pow`. The primitive follows NumPy in making a power of 0.5 a root, which differs at -0 and -inf."""
    if exponent.constant == 0.5:
        base = p.where(is_infinite(base), math.inf, base + 0.0)
    return base**exponent


def power_is_pole(base: Value, exponent: Value) -> Value:
    return p.equal(base, 0) & (exponent < 0) & is_finite(exponent)


def power_is_complex(base: Value, exponent: Value) -> Value:
    return (base < 0) & is_finite(base) & (p.floor(exponent) < exponent)


def _float_power(base: Value, exponent: Value) -> Value:
    ensure(~power_is_pole(base, exponent), ZeroDivisionError, "0.0 cannot be raised to a negative power")
    message = "a negative number to a fractional power is complex, and compiled code needs one type: use complex()"
    within_limits(~power_is_complex(base, exponent), ValueError, message)
    result = c_pow(base, exponent)
    ensure(~overflowed(result, base, exponent), OverflowError, "Numerical result out of range")
    return result


def _int_power(base: Value, exponent: Value) -> Value:
    message = "an int to a negative power is a float, and compiled code needs one type: make the base a float"
    within_limits(exponent >= 0, ValueError, message)
    return base**exponent


def _near(estimate: Value, result: Value) -> Value:
    """A result that wrapped around is off by at least 2**64, far more than an estimate in floats is."""
    return abs(estimate - cast(result, F64)) < 2.0**62


_FITS: dict[np.ufunc, Callable[..., Value]] = {
    np.add: lambda a, b, y: ((a ^ y) & (b ^ y)) >= 0,
    np.subtract: lambda a, b, y: ((a ^ y) & (a ^ b)) >= 0,
    np.multiply: lambda a, b, y: _near(cast(a, F64) * cast(b, F64), y),
    np.power: lambda a, b, y: _near(cast(a, F64) ** cast(b, F64), y),
    np.floor_divide: lambda a, b, y: p.not_equal(a, -(2**63)) | p.not_equal(b, -1),
    np.left_shift: lambda a, b, y: p.equal(y >> b, a) & (p.equal(a, 0) | (b < 64)),
    np.negative: lambda a, y: p.not_equal(a, -(2**63)),
    np.absolute: lambda a, y: p.not_equal(a, -(2**63)),
}
"""From the operands and the result, whether it is right. Python's ints have no limit, so they never wrap around."""


def is_finite(x: Value) -> Value:
    return ufuncs.rule_for(np.isfinite, x.dtype)(x)


def is_infinite(x: Value) -> Value:
    return ufuncs.rule_for(np.isinf, x.dtype)(x)


def overflowed(result: Value, *operands: Value) -> Value:
    flag = is_infinite(result)
    for x in operands:
        flag = flag & is_finite(x)
    return flag


def single(thing: object) -> Operand:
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
        raise TypeError(f"must be a real number, not {kind_of(thing)}")
    return thing


def python_number(thing: object, dtype: DType) -> Value:
    """What Python's `float` or `complex` makes of an argument."""
    if isinstance(thing, Array) and thing.ndim:
        raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
    return converted(single(thing), dtype)


def python_float(thing: object) -> Value:
    return python_number(thing, F64)


def item(thing: object) -> Operand:
    """The Python number that a scalar or a one-element array holds."""
    value = value_of(single(thing))
    if value.dtype == U64:
        within_limits(value < 2**63, OverflowError, _TOO_BIG)
    return wrap(cast(value, {"f": F64, "c": C128, "b": BOOL}.get(value.dtype.kind, I64)), weak=True)


def to_int(rounding: Callable[[Value], Value]) -> Callable[[object], Operand]:
    def convert(x: object) -> Operand:
        value = python_float(x)
        if dtype_of(unwrapped(x)).kind not in "fc":
            return wrap(cast(value_of(item(x)), I64), weak=True)
        ensure(~is_nan(value), ValueError, "cannot convert float NaN to integer")
        if session().catches(OverflowError):
            ensure(is_finite(value), OverflowError, "cannot convert float infinity to integer")
        within_limits(
            (value >= -(2.0**63)) & (value < 2.0**63), OverflowError, "cannot convert {} to a 64-bit integer", value
        )
        return wrap(cast(rounding(value), I64), weak=True)

    return convert


nearest_int = to_int(p.rint)


def convert_to_int(x: Any = 0, *base: Any) -> Operand:
    return to_int(p.trunc)(x) if isinstance(x, Staged) else int(x, *base)


def convert_to_float(x: Any = 0.0) -> Operand:
    return wrap(python_float(x), weak=True) if isinstance(x, Staged) else float(x)


def convert_to_complex(real: object = 0, imag: object = None) -> Operand:
    """A complex argument adds its parts. A real one is a part as it is, whatever its sign or size."""
    if isinstance(real, str):
        return complex(real) if imag is None else complex(real, imag)  # type: ignore[call-overload]
    a = python_number(real, C128)
    if imag is None:
        return wrap(a, weak=True)
    b, (a_is_complex, b_is_complex) = python_number(imag, C128), (dtype_of(single(x)).kind == "c" for x in (real, imag))
    re = p.real(a) - p.imag(b) if b_is_complex else p.real(a)
    return wrap(p.from_parts(re, p.real(b) + p.imag(a) if a_is_complex else p.real(b)), weak=True)
