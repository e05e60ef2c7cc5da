"""NumPy's ufuncs. NumPy itself picks the dtypes, and a primitive of the same name, or a composite, does the work."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeGuard

import numpy as np

from wengert.compiler.frontend.arrays import promotion
from wengert.compiler.frontend.arrays.operands import (
    broadcast_to,
    broadcast_together,
    converted,
    ensure_shapes,
    forced,
    mask_argument,
    only,
    operand,
    out_argument,
    promoted,
    result_layout,
)
from wengert.compiler.frontend.arrays.scipy_ufuncs import is_scipys, scipy_results
from wengert.compiler.frontend.core import floating_point
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.session import call, ensure
from wengert.compiler.frontend.core.values import (
    Array,
    Operand,
    Scalar,
    checked_dtype,
    dtype_of,
    is_weak,
    value_of,
    wrap,
)
from wengert.dialects import primitives as p
from wengert.dialects.builder import constant
from wengert.dialects.contraction import reduce
from wengert.dialects.elementwise import PRIMITIVES, Primitive
from wengert.dialects.ir import Value
from wengert.dialects.primitives import cast, is_nan
from wengert.dialects.shapes import full, sizes
from wengert.dialects.types import BOOL, F64, I64, U64, DType
from wengert.errors import CompileError
from wengert.library.registry import REGISTRY
from wengert.library.support import formulas

Rule = Callable[..., Value]


def _same(x: Value) -> Value:
    return x


def _never(x: Value) -> Value:
    return full(sizes(x), False, BOOL)


def _logical(combine: Rule) -> Rule:
    return lambda *operands: combine(*(cast(x, BOOL) for x in operands))


def _ignoring_nan(choose: Rule) -> Rule:
    return lambda a, b: p.where(is_nan(a), b, p.where(is_nan(b), a, choose(a, b)))


def _logaddexp2(a: Value, b: Value) -> Value:
    """Chosen by `where`, since the derivatives of `maximum` and `abs` would be wrong to second order at a tie."""
    is_first = p.stop_gradient(a) > p.stop_gradient(b)
    larger, smaller = p.where(is_first, a, b), p.where(is_first, b, a)
    return larger + p.log1p(p.exp2(p.gap(smaller, larger))) / math.log(2)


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
    "conjugate": p.conjugate,
    "fabs": p.absolute,
    "float_power": p.power,
    "fmax": _ignoring_nan(p.maximum),
    "fmin": _ignoring_nan(p.minimum),
    "reciprocal": lambda x: 1 / x,
    "isnan": is_nan,
    "isinf": lambda x: p.equal(abs(x), math.inf),
    "isfinite": lambda x: abs(x) < math.inf,
    "signbit": lambda x: p.copysign(1, x) < 0,
    "heaviside": lambda x, half: p.where(p.equal(x, 0), half, p.where(is_nan(x), x, cast(x > 0, x.dtype))),
    "logaddexp2": _logaddexp2,
    **dict.fromkeys(("deg2rad", "radians"), lambda x: x * (math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: x * (180 / math.pi)),
}
_EXACT_RULES: dict[str, Rule] = {
    **dict.fromkeys(("floor", "ceil", "trunc"), _same),
    **dict.fromkeys(("isnan", "isinf"), _never),
    "isfinite": lambda x: ~_never(x),
    "power": _integer_power,
    "reciprocal": lambda x: cast(1 / cast(x, F64), x.dtype),
}
"""For integers and booleans."""
_BOOLEAN_RULES: dict[str, Rule] = {
    "add": p.bitwise_or,
    "maximum": p.bitwise_or,
    "fmax": p.bitwise_or,
    "multiply": p.bitwise_and,
    "minimum": p.bitwise_and,
    "fmin": p.bitwise_and,
    "absolute": _same,
}
_COMPLEX_RULES: dict[str, Rule] = {
    "isinf": lambda z: _RULES["isinf"](p.real(z)) | _RULES["isinf"](p.imag(z)),
    "isfinite": lambda z: _RULES["isfinite"](p.real(z)) & _RULES["isfinite"](p.imag(z)),
    "reciprocal": lambda z: constant(complex(1, -0.0), z.dtype) / z,  # with NumPy's signs of zero
}
_SPECIAL_RULES: dict[str, dict[str, Rule]] = {
    "b": _EXACT_RULES | _BOOLEAN_RULES,
    "i": _EXACT_RULES,
    "u": _EXACT_RULES,
    "f": {},
    "c": _COMPLEX_RULES,
}
_PYTHON_TYPES: dict[str, DType | type] = {"b": BOOL, "i": int, "f": float, "c": complex}
"""How `resolve_dtypes` is told of a Python number of each kind."""

COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)


def rule_for(ufunc: np.ufunc, dtype: DType) -> Rule:
    name = ufunc.__name__
    if is_supported(ufunc):
        rule = _SPECIAL_RULES[dtype.kind].get(name) or _RULES.get(name) or PRIMITIVES[name]
    elif is_scipys(ufunc) and (dtype.kind == "c" or not is_composite(ufunc)):
        return lambda *operands: scipy_results(ufunc, *operands)[0]
    elif is_composite(ufunc) and (composite := REGISTRY.composite(ufunc)) is not None:
        rule = partial(_inner_loop, composite)
    else:
        raise CompileError(f"the function {name} is not supported", "write it with supported NumPy functions")
    if dtype.kind == "c" and (is_composite(ufunc) or (isinstance(rule, Primitive) and "c" not in rule.kinds)):
        raise CompileError(f"the function {name} is not supported for complex numbers", "give it real numbers")
    return rule


def is_supported(ufunc: np.ufunc) -> bool:
    """Whether it is one of NumPy's own, and has a rule here. Others may share their names."""
    name = ufunc.__name__
    return getattr(np, name, None) is ufunc and (name in _RULES or name in PRIMITIVES)


def is_composite(function: object) -> TypeGuard[np.ufunc]:
    """Whether it is an elementwise ufunc of one result, whose inner loop is in the library."""
    is_elementwise = isinstance(function, np.ufunc) and function.nout == 1 and function.signature is None
    return is_elementwise and REGISTRY.composite(function) is not None


def _inner_loop(composite: Callable[..., object], *operands: Value) -> Value:
    return value_of(call(composite, *map(wrap, operands)))


@intrinsic(formulas.primitive)
def _primitive(name: str, *operands: Operand) -> Operand:
    return wrap(PRIMITIVES[name](*broadcast_together(list(map(value_of, operands)))))


def loop_dtypes(
    ufunc: np.ufunc,
    operands: Sequence[Operand],
    dtype: Any = None,
    out: Array | None = None,
    casting: Any = "same_kind",
) -> list[DType]:
    """The dtypes that NumPy would convert the operands to. Where it has no such loop, this raises its error."""
    given = [_PYTHON_TYPES[dtype_of(x).kind] if is_weak(x) else dtype_of(x) for x in operands]
    signature = (*[None] * len(operands), *[None if dtype is None else np.dtype(dtype)] * ufunc.nout)
    results = [None if out is None else out.dtype] * ufunc.nout
    found = ufunc.resolve_dtypes((*given, *results), signature=signature, casting=casting)
    return [checked_dtype(each) for each in found[: len(operands)]]


def _widened(number: Operand) -> Operand:
    """A Python int as a NumPy scalar that compares with every integer as it does, since it need not fit theirs."""
    if type(number) is not int:
        return wrap(number.value) if isinstance(number, Scalar) else number
    if -(2**63) <= number < 2**64:
        return np.int64(number) if number < 2**63 else np.uint64(number)
    return np.float64(math.inf if number > 0 else -math.inf)


def apply(
    ufunc: np.ufunc,
    *arguments: object,
    out: object = None,
    where: object = True,
    dtype: object = None,
    casting: object = "same_kind",
    subok: object = True,
) -> Operand:
    if not ufunc.nin <= len(arguments) <= ufunc.nin + 1:
        raise TypeError(f"{ufunc.__name__}() takes {ufunc.nin} positional arguments but {len(arguments)} were given")
    operands = [operand(x) for x in arguments[: ufunc.nin]]
    target = out_argument(arguments[-1] if len(arguments) > ufunc.nin else out)
    if ufunc in COMPARISONS and all(dtype_of(x).kind in "iu" for x in operands):
        operands = [_widened(x) for x in operands]
    dtypes = loop_dtypes(ufunc, operands, dtype, target, casting)
    values = broadcast_together(list(map(converted, operands, dtypes)))
    if ufunc in COMPARISONS and dtypes[0] != dtypes[1]:
        values = _comparable(*values)
    rule = floating_point.checking(
        ufunc, rule_for(ufunc, next((each for each in dtypes if each.kind == "c"), dtypes[0]))
    )
    if target is None:
        only("where", where, True)
        result = rule(*values)
        promotion.check_wrapping(operands, result, lambda: rule(*(cast(x, I64) for x in values)))
        return wrap(result, layout=result_layout(operands))
    if where is True:
        target.assign(_filling(target, forced(rule(*values), target.dtype)))
        return target
    mask = _filling(target, mask_argument(where))
    # What the mask leaves out must not raise, as a negative power of an integer would.
    result = rule(*(p.where(mask, _filling(target, value), constant(1, value.dtype)) for value in values))
    target.assign(p.where(mask, forced(result, target.dtype), target.value))
    return target


def apply_for_several(ufunc: np.ufunc, *arguments: object) -> tuple[Operand, ...]:
    """One of SciPy's that has several results."""
    if len(arguments) != ufunc.nin:
        raise CompileError(
            f"{ufunc.__name__} takes {ufunc.nin} arguments in compiled code", "use its results, not `out`"
        )
    operands = list(map(operand, arguments))
    values = broadcast_together(list(map(converted, operands, loop_dtypes(ufunc, operands))))
    return tuple(wrap(y, layout=result_layout(operands)) for y in scipy_results(ufunc, *values))


def _filling(target: Array, value: Value) -> Value:
    message = "non-broadcastable output: a result of shape {} does not fit an operand of shape {}"
    ensure_shapes(value.ndim <= target.ndim, message, sizes(value), target.lengths)
    return broadcast_to(value, target.lengths, message)


def _comparable(a: Value, b: Value) -> list[Value]:
    """An int64 and a uint64 as two uint64s in the same order."""
    negative = (a if a.dtype == I64 else b) < 0
    return [p.where(negative, int(x.dtype == U64), cast(x, U64)) for x in (a, b)]


@intrinsic(np.where)
def _where(condition: object, *choices: object) -> object:
    if not choices:
        return call(np.nonzero, condition)
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    operands = [operand(x) for x in (condition, *choices)]
    dtype = promoted(operands[1:])
    values = broadcast_together(list(map(converted, operands, (BOOL, dtype, dtype))))
    return Array.of(p.where(*values), result_layout(operands))


@intrinsic(np.divmod)
def _divmod(a: object, b: object) -> tuple[Operand, Operand]:
    return apply(np.floor_divide, a, b), apply(np.remainder, a, b)


for _ufunc in vars(np).values():
    if isinstance(_ufunc, np.ufunc) and is_supported(_ufunc):
        intrinsic(_ufunc)(partial(apply, _ufunc))
