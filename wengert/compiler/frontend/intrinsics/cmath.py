"""`cmath`. It has NumPy's values, but gives Python's numbers, and raises where NumPy gives infinity or NaN."""

import cmath
from collections.abc import Callable

import numpy as np

from wengert.compiler.frontend.arrays.scalars import overflowed, python_number
from wengert.compiler.frontend.arrays.ufuncs import rule_for
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.session import ensure
from wengert.compiler.frontend.core.values import Operand, wrap
from wengert.compiler.frontend.intrinsics.conversions import mathematical
from wengert.dialects import primitives as p
from wengert.dialects.builder import constant
from wengert.dialects.ir import Value
from wengert.dialects.types import C128, F64


def _checked(result: Value, z: Value) -> Value:
    """Python calls it a domain error if a number gives NaN, and a range error if a finite one gives infinity."""
    ensure(~p.is_nan(result) | p.is_nan(z) | overflowed(result, z), ValueError, "math domain error")
    ensure(~overflowed(result, z), OverflowError, "math range error")
    return result


def _function(rule: Callable[[Value], Value], *poles: complex) -> Callable[[object], Operand]:
    def apply(z: object, /) -> Operand:
        value = python_number(z, C128)
        for pole in poles:
            ensure(p.not_equal(value, constant(pole, C128)), ValueError, "math domain error")
        return wrap(_checked(rule(value), value), weak=True)

    return apply


def _test(ufunc: np.ufunc) -> Callable[[object], Operand]:
    return lambda z, /: wrap(rule_for(ufunc, C128)(python_number(z, C128)), weak=True)


def _log(z: object, base: object = None, /) -> Operand:
    logarithm = _function(p.log, 0)
    if base is None:
        return logarithm(z)
    top, bottom = (python_number(logarithm(x), C128) for x in (z, base))
    ensure(p.not_equal(bottom, 0), ValueError, "math domain error")
    return wrap(top / bottom, weak=True)


def _phase(z: object, /) -> Operand:
    value = python_number(z, C128)
    return wrap(p.arctan2(p.imag(value), p.real(value)), weak=True)


def _rect(r: object, phi: object, /) -> Operand:
    radius, angle = python_number(r, F64), python_number(phi, F64)
    ensure(~(p.equal(abs(angle), cmath.inf) & (abs(radius) > 0)), ValueError, "math domain error")
    imag = p.where(p.equal(abs(radius), cmath.inf) & p.equal(angle, 0), p.copysign(1, radius), radius) * p.sin(angle)
    return wrap(p.from_parts(radius * p.cos(angle), imag), weak=True)


CMATH: dict[str, Callable[..., object]] = {
    **{name: _function(getattr(p, name)) for name in ("sqrt", "exp", "sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"a{name}": _function(getattr(p, f"arc{name}")) for name in ("sin", "cos", "sinh", "cosh")},
    **{name: _test(getattr(np, name)) for name in ("isnan", "isinf", "isfinite")},
    "atan": _function(p.arctan, 1j, -1j),
    "atanh": _function(p.arctanh, 1, -1),
    "log": _log,
    "log10": _function(p.log10, 0),
    "phase": _phase,
    "polar": lambda z, /: (_function(p.absolute)(z), _phase(z)),
    "rect": _rect,
}
for _name, _stage in CMATH.items():
    intrinsic(getattr(cmath, _name))(mathematical(getattr(cmath, _name), _stage))
