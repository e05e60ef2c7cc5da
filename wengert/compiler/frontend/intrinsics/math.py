"""`math`. It has NumPy's values, but gives Python's numbers, and raises where NumPy gives infinity or NaN."""

import math
from collections.abc import Callable

import numpy as np

from wengert.compiler.frontend.arrays import ufuncs
from wengert.compiler.frontend.arrays.scalars import (
    c_pow,
    is_finite,
    is_infinite,
    overflowed,
    power_is_complex,
    power_is_pole,
    python_float,
    to_int,
)
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.session import call, ensure
from wengert.compiler.frontend.core.values import Operand, wrap
from wengert.compiler.frontend.intrinsics.conversions import mathematical
from wengert.dialects import primitives as p
from wengert.dialects.ir import Value
from wengert.dialects.primitives import is_nan
from wengert.dialects.types import F64


def _function(
    rule: Callable[..., Value], domain: Callable[..., Value] | None = None, overflows: bool = False
) -> Callable[..., Operand]:
    """`domain` is where Python raises `ValueError`."""

    def apply(*operands: object) -> Operand:
        values = list(map(python_float, operands))
        if domain is not None:
            ensure(~domain(*values), ValueError, "math domain error")
        result = rule(*values)
        if overflows:
            ensure(~overflowed(result, *values), OverflowError, "math range error")
        return wrap(result, weak=True)

    return apply


def _hypot(*values: Value) -> Value:
    if len(values) == 2:
        return p.hypot(*values)
    return python_float(call(math.dist, [wrap(x, weak=True) for x in values], [0.0] * len(values)))


def _log(x: Value, base: Value | None = None) -> Value:
    if base is None:
        return p.log(x)
    ensure(~(base <= 0), ValueError, "math domain error")
    ensure(p.not_equal(base, 1), ZeroDivisionError, "division by zero")
    return p.log(x) / p.log(base)


MATH: dict[str, Callable[..., object]] = {
    "floor": to_int(p.floor),
    "ceil": to_int(p.ceil),
    "trunc": to_int(p.trunc),
    "sqrt": _function(p.sqrt, lambda x: x < 0),
    "log": _function(_log, lambda x, *base: x <= 0),
    "log2": _function(p.log2, lambda x: x <= 0),
    "log10": _function(p.log10, lambda x: x <= 0),
    "log1p": _function(p.log1p, lambda x: x <= -1),
    "asin": _function(p.arcsin, lambda x: abs(x) > 1),
    "acos": _function(p.arccos, lambda x: abs(x) > 1),
    "acosh": _function(p.arccosh, lambda x: x < 1),
    "atanh": _function(p.arctanh, lambda x: abs(x) >= 1),
    "fmod": _function(p.fmod, lambda x, y: (is_infinite(x) | p.equal(y, 0)) & ~is_nan(x) & ~is_nan(y)),
    "pow": _function(c_pow, lambda x, y: power_is_pole(x, y) | power_is_complex(x, y), overflows=True),
    "hypot": _function(_hypot),
    "gamma": _function(p.gamma, lambda x: (x <= 0) & p.equal(x, p.floor(x)), overflows=True),
    "lgamma": _function(p.gammaln, lambda x: (x <= 0) & p.equal(x, p.floor(x)) & is_finite(x), overflows=True),
    "atan": _function(p.arctan),
    "atan2": _function(p.arctan2),
    "asinh": _function(p.arcsinh),
    **{name: _function(getattr(p, name), is_infinite) for name in ("sin", "cos", "tan")},
    **{name: _function(getattr(p, name), overflows=True) for name in ("exp", "exp2", "expm1", "sinh", "cosh")},
    **{name: _function(getattr(p, name)) for name in ("tanh", "cbrt", "erf", "erfc", "copysign")},
    **{
        name: _function(ufuncs.rule_for(getattr(np, name), F64))
        for name in ("fabs", "isnan", "isinf", "isfinite", "degrees", "radians")
    },
}
for _name, _stage in MATH.items():
    intrinsic(getattr(math, _name))(mathematical(getattr(math, _name), _stage))
