"""Python's operators, on staged values, on objects of the user's classes, and on compile-time values."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from wengert.compiler import signature as sig
from wengert.compiler.frontend import objects
from wengert.compiler.frontend.arrays import products, ufuncs
from wengert.compiler.frontend.arrays.operands import ensure_shapes, same
from wengert.compiler.frontend.control import Flag, branch
from wengert.compiler.frontend.deferred import Deferred, has_staged, text
from wengert.compiler.frontend.host import adopt
from wengert.compiler.frontend.registry import INTRINSICS, intrinsic
from wengert.compiler.frontend.scalars import python_operator
from wengert.compiler.frontend.sequences import Indexed, indexed, rows_of
from wengert.compiler.frontend.session import call, session
from wengert.compiler.frontend.values import Array, Maybe, Numeric, Scalar, is_numeric, is_weak, unwrapped, wrap
from wengert.dialects.builder import index
from wengert.dialects.primitives import cast
from wengert.dialects.shapes import product, reshape
from wengert.dialects.types import BOOL
from wengert.errors import CompileError

UFUNCS: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "matmul": np.matmul,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "neg": np.negative,
    "pos": np.positive,
    "invert": np.invert,
    "abs": np.absolute,
}
"""By the name of the operator's special method."""

_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def _native(name: str) -> Callable[..., Any]:
    return getattr(operator, f"__{name}__")


def operate(name: str, *operands: Any) -> Any:
    operands = tuple(map(unwrapped, operands))
    if (overloaded := _overloaded(name, operands)) is not NotImplemented:
        return overloaded
    if any(isinstance(x, Numeric) for x in operands) and not _is_repetition(name, operands):
        if all(is_numeric(x) or isinstance(x, list | tuple | range | complex) for x in operands):
            return _numeric(name, operands)
        if name in ("eq", "ne"):
            shape = next((x.shape for x in operands if isinstance(x, Array)), ())
            return call(np.full, shape, name == "ne") if shape else name == "ne"
    if (name == "mod" and isinstance(operands[0], str)) or (
        name == "add" and any(isinstance(x, Deferred) for x in operands)
    ):
        return text(_native(name), *operands)
    if name in ("eq", "ne") and has_staged(operands) and all(isinstance(x, list | tuple) for x in operands):
        equal = _equal_items(*operands)
        return equal if name == "eq" else negate(equal)
    if any(rows_of(x) for x in operands):
        raise CompileError("a list that grew at run time does not support this operator", "convert it with np.array")
    return adopt(_native(name)(*operands))


def _overloaded(name: str, operands: Sequence[Any]) -> Any:
    attempts = [(f"__{name}__", operands)]
    if len(operands) == 2:
        attempts.append((f"__{_MIRRORED.get(name, 'r' + name)}__", operands[::-1]))
    for method, ordered in attempts:
        function = objects.special(ordered[0], method)
        if function is not None and (result := call(function, *ordered)) is not NotImplemented:
            return result
    if name == "ne" and objects.special(operands[0], "__eq__"):
        return negate(truth(operate("eq", *operands)))
    return NotImplemented


def _is_repetition(name: str, operands: Sequence[Any]) -> bool:
    scalars = [x for x in operands if isinstance(x, Scalar) and x.dtype.kind != "f"]
    return name == "mul" and bool(scalars) and any(isinstance(x, list | tuple | str) for x in operands)


def _numeric(name: str, operands: Sequence[Any], out: Array | None = None) -> Any:
    ufunc = UFUNCS[name]
    if ufunc is np.matmul:
        return products.matmul(operands[0], operands[1], out)
    if all(map(is_weak, operands)):
        return python_operator(ufunc, *operands)
    return ufuncs.apply(ufunc, *operands, out=out)


def _equal_items(a: Sequence[Any], b: Sequence[Any]) -> Flag:
    if isinstance(a, list) != isinstance(b, list) or len(a) != len(b):
        return False
    return not a or branch(
        a[0] is b[0] or truth(operate("eq", a[0], b[0])), lambda: _equal_items(a[1:], b[1:]), lambda: False
    )


def operate_in_place(name: str, target: Any, other: Any) -> Any:
    target = unwrapped(target)
    if isinstance(target, Array):
        return _numeric(name, [target, other], out=target)
    if (function := objects.special(target, f"__i{name}__")) is not None:
        return call(function, target, other)
    if isinstance(target, list) and name == "add":
        call(target.extend, other)
        return target
    if isinstance(target, list | dict | set):
        journal = session().journal
        journal.touch(journal.slot_of(target))
        return _native(f"i{name}")(target, other)
    return operate(name, target, other)


@intrinsic(bool, operator.truth)
def truth(thing: Any = False) -> Flag:
    if isinstance(thing, Maybe):
        return branch(wrap(thing.present, weak=True), lambda: truth(thing.payload), lambda: False)
    if isinstance(thing, Numeric):
        message = "the truth value of an array of shape {} is ambiguous: use a.any() or a.all()"
        ensure_shapes(same(product(thing.lengths), 1), message, thing.lengths)
        return wrap(cast(reshape(thing.value, ()), BOOL), weak=True)
    if (rows_of(thing) or (isinstance(thing, Indexed) and not thing.once)) and (sequence := indexed(thing)) is not None:
        return wrap(index(sequence.count) > 0, weak=True)
    if (function := objects.special(thing, "__bool__") or objects.special(thing, "__len__")) is not None:
        return truth(call(function, thing))
    return bool(thing)


def negate(flag: Flag) -> Flag:
    return not flag if isinstance(flag, bool) else wrap(~flag.value, weak=True)


@intrinsic(operator.is_)
def identical(a: Any, b: Any) -> Flag:
    if isinstance(b, Maybe):
        a, b = b, a
    if isinstance(a, Maybe) and b is None:
        return wrap(~a.present, weak=True)
    if isinstance(a, Scalar | Maybe) or isinstance(b, Scalar):
        flag, other = (a, b) if isinstance(a, Scalar | Maybe) else (b, a)
        if isinstance(flag, Scalar) and not isinstance(other, Scalar | float | int | np.generic):
            return False
        if isinstance(flag, Scalar) and isinstance(other, bool):
            return flag.weak and flag.dtype == BOOL and truth(operate("eq", flag, other))
        raise CompileError("`is` between these values is known only at run time", "compare them with `==`")
    if a is b:
        return True
    first, second = (session().inputs.origin(x) for x in (a, b))
    if first and second:
        session().inputs.guard(
            sig.Holds(operator.is_ if first[1] is second[1] else operator.is_not, (first[0], second[0]))
        )
        return first[1] is second[1]
    if isinstance(a, Array) and isinstance(b, Array) and a.cell in b.cell.aliases:
        raise CompileError("whether these arrays are the same object is known only at run time", "keep a flag instead")
    return False


def contains(container: Any, item: Any) -> Flag:
    if (function := objects.special(container, "__contains__")) is not None:
        return truth(call(function, container, item))
    if isinstance(container, Array | Indexed) or rows_of(container):
        return truth(call(np.any, call(np.equal, container, item)))
    if isinstance(container, str) or not has_staged((item, container if isinstance(container, list | tuple) else ())):
        return item in container
    found: Flag = False
    for other in container:
        found = operate("or", found, other is item or truth(operate("eq", other, item)))
    return found


INTRINSICS.update({_native(name): partial(operate, name) for name in UFUNCS})
INTRINSICS[abs] = partial(operate, "abs")
