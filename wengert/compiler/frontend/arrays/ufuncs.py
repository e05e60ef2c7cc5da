"""NumPy's ufuncs. NumPy itself picks the dtypes, and a primitive of the same name does the work."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wengert.compiler.frontend.arrays.operands import (
    broadcast_together,
    converted,
    deliver,
    only,
    operand,
    promoted,
    result_layout,
)
from wengert.compiler.frontend.registry import intrinsic
from wengert.compiler.frontend.session import call, ensure
from wengert.compiler.frontend.values import Array, checked_dtype, dtype_of, is_weak, value_of, wrap
from wengert.dialects import primitives as p
from wengert.dialects.contraction import reduce
from wengert.dialects.elementwise import PRIMITIVES
from wengert.dialects.ir import Value
from wengert.dialects.primitives import cast, is_nan
from wengert.dialects.shapes import full, sizes
from wengert.dialects.types import BOOL, I64, U64, DType
from wengert.errors import CompileError

Rule = Callable[..., Value]


def _same(x: Value) -> Value:
    return x


def _never(x: Value) -> Value:
    return full(sizes(x), False, BOOL)


def _logical(combine: Rule) -> Rule:
    return lambda *operands: combine(*(cast(x, BOOL) for x in operands))


def _ignoring_nan(choose: Rule) -> Rule:
    return lambda a, b: p.where(is_nan(a), b, p.where(is_nan(b), a, choose(a, b)))


def _integer_power(base: Value, exponent: Value) -> Value:
    message = "Integers to negative integer powers are not allowed."
    ensure(reduce(exponent >= 0, combiner="bitwise_and"), ValueError, message)
    return base**exponent


_RULES: dict[str, Rule] = {
    "greater": lambda a, b: b < a,
    "greater_equal": lambda a, b: b <= a,
    "logical_and": _logical(p.bitwise_and),
    "logical_or": _logical(p.bitwise_or),
    "logical_xor": _logical(p.bitwise_xor),
    "logical_not": _logical(p.invert),
    "positive": _same,
    "conjugate": _same,
    "fabs": p.absolute,
    "float_power": p.power,
    "fmax": _ignoring_nan(p.maximum),
    "fmin": _ignoring_nan(p.minimum),
    "reciprocal": lambda x: cast(1 / cast(x, x.dtype if x.dtype.kind == "f" else np.dtype(float)), x.dtype),
    "isnan": is_nan,
    "isinf": lambda x: p.equal(abs(x), math.inf),
    "isfinite": lambda x: abs(x) < math.inf,
    "signbit": lambda x: p.copysign(1, x) < 0,
    "heaviside": lambda x, half: p.where(p.equal(x, 0), half, p.where(is_nan(x), x, cast(x > 0, x.dtype))),
    "logaddexp2": lambda a, b: p.logaddexp(a * math.log(2), b * math.log(2)) / math.log(2),
    **dict.fromkeys(("deg2rad", "radians"), lambda x: x * (math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: x * (180 / math.pi)),
}
_EXACT_RULES: dict[str, Rule] = {
    **dict.fromkeys(("floor", "ceil", "trunc"), _same),
    **dict.fromkeys(("isnan", "isinf"), _never),
    "isfinite": lambda x: ~_never(x),
    "power": _integer_power,
}
"""For integers and booleans."""
_BOOLEAN_RULES: dict[str, Rule] = {
    **dict.fromkeys(("add", "maximum", "fmax"), p.bitwise_or),
    **dict.fromkeys(("multiply", "minimum", "fmin"), p.bitwise_and),
    "absolute": _same,
}
_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)


def rule_for(ufunc: np.ufunc, dtype: DType) -> Rule:
    tables = [_BOOLEAN_RULES] * (dtype.kind == "b") + [_EXACT_RULES] * (dtype.kind != "f") + [_RULES, PRIMITIVES]
    rule = next((table[ufunc.__name__] for table in tables if ufunc.__name__ in table), None)
    if rule is None:
        raise CompileError(f"the function {ufunc.__name__} is not supported", "write it with supported NumPy functions")
    return rule


def is_supported(ufunc: np.ufunc) -> bool:
    """Whether it is one of NumPy's own, or SciPy's erf or erfc, and has a rule. Others may share their names."""
    name = ufunc.__name__
    ours = getattr(np, name, None) is ufunc or (name in ("erf", "erfc") and ufunc.nin == 1)
    return ours and (name in _RULES or name in PRIMITIVES)


def loop_dtypes(ufunc: np.ufunc, operands: Sequence[Any], dtype: Any = None) -> list[DType]:
    kinds: list[Any] = [
        {"i": int, "f": float}.get(dtype_of(x).kind, BOOL) if is_weak(x) else dtype_of(x) for x in operands
    ]
    if (
        ufunc in _COMPARISONS
        and any(kind is int for kind in kinds)
        and all(np.dtype(kind).kind in "iu" for kind in kinds)
    ):
        kinds = [
            U64 if kind is not int and kind == U64 else I64 for kind in kinds
        ]  # a Python int of any size compares exactly
    signature = (None,) * len(operands) + (None if dtype is None else np.dtype(dtype),)
    return [checked_dtype(found) for found in ufunc.resolve_dtypes((*kinds, None), signature=signature)[:-1]]


def apply(
    ufunc: np.ufunc,
    *arguments: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: str = "same_kind",
) -> Any:
    if not ufunc.nin <= len(arguments) <= ufunc.nin + 1:
        raise TypeError(f"{ufunc.__name__}() takes {ufunc.nin} positional arguments but {len(arguments)} were given")
    operands, out = [operand(x) for x in arguments[: ufunc.nin]], [*arguments[ufunc.nin :], out][0]
    dtypes = loop_dtypes(ufunc, operands, dtype)
    values = broadcast_together(list(map(converted, operands, dtypes)))
    if ufunc in _COMPARISONS and dtypes[0] != dtypes[1]:
        values = _comparable(*values)
    result = rule_for(ufunc, dtypes[0])(*values)
    if out is None:
        only("where", where, True)
        return wrap(result, layout=result_layout(operands))
    if where is not True:
        before = cast(value_of(out[0] if isinstance(out, tuple) else out), result.dtype)
        result = p.where(*broadcast_together([converted(operand(where), BOOL), result, before]))
    return deliver(result, out, casting)


def _comparable(a: Value, b: Value) -> list[Value]:
    """An int64 and a uint64 as two uint64s in the same order."""
    negative = (a if a.dtype == I64 else b) < 0
    return [p.where(negative, int(x.dtype == U64), cast(x, U64)) for x in (a, b)]


@intrinsic(np.where)
def _where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return call(np.nonzero, condition)
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    operands = [operand(x) for x in (condition, *choices)]
    dtype = promoted(operands[1:])
    values = broadcast_together(list(map(converted, operands, (BOOL, dtype, dtype))))
    return Array.of(p.where(*values), result_layout(operands))


@intrinsic(np.divmod)
def _divmod(a: Any, b: Any) -> Any:
    return apply(np.floor_divide, a, b), apply(np.remainder, a, b)
