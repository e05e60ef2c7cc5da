"""Python's operators, on staged values, on objects of the user's classes, and on compile-time values."""

import operator
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from types import NoneType
from typing import Any

import numpy as np

from wengert.compiler import signature as sig
from wengert.compiler import trees
from wengert.compiler.frontend.arrays import products, promotion, ufuncs
from wengert.compiler.frontend.arrays.operands import converts_itself, ensure_shapes, same
from wengert.compiler.frontend.arrays.scalars import python_operator, with_run_time_bits
from wengert.compiler.frontend.control.regions import branch, for_each_option
from wengert.compiler.frontend.core import floating_point
from wengert.compiler.frontend.core.choices import Choice
from wengert.compiler.frontend.core.deferred import Deferred, SparseMatrix, has_staged, text
from wengert.compiler.frontend.core.folding import adopt
from wengert.compiler.frontend.core.groups import is_of_long_list, row_of
from wengert.compiler.frontend.core.inputs import Foreign, is_own_constant
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.sequences import Indexed, StagedGenerator, indexed, rows_of
from wengert.compiler.frontend.core.session import call, session
from wengert.compiler.frontend.core.values import (
    Array,
    Flag,
    Maybe,
    NotConstantError,
    Numeric,
    Operand,
    Scalar,
    as_flag,
    dtype_of,
    is_array_instance,
    is_number,
    is_numeric,
    is_weak,
    unwrapped,
)
from wengert.compiler.frontend.datamodel import array_protocols, objects
from wengert.compiler.frontend.datamodel.containers import changing, hashable, items_of
from wengert.dialects.builder import index
from wengert.dialects.ir import Value
from wengert.dialects.primitives import cast
from wengert.dialects.shapes import product, reshape
from wengert.dialects.types import BOOL, F64
from wengert.errors import CompileError
from wengert.library.support.stand_ins import StandIn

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

_PYTHONS = frozenset((bool, int, float))
_PLAIN = _PYTHONS | {Scalar, Array}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def _native(name: str) -> Callable[..., object]:
    return getattr(operator, f"__{name}__")


def operate(name: str, *operands: Any) -> Any:
    """Most operands are plain numbers and arrays, which none of Python's other protocols concern."""
    classes = set(map(type, operands))
    if classes <= _PLAIN and not classes <= _PYTHONS:
        return _numeric(name, operands)
    return _native(name)(*operands) if classes <= _PYTHONS and name != "pow" else _operate(name, *operands)


@for_each_option
def _operate(name: str, *operands: Any) -> Any:
    if name in ("eq", "ne") and any(isinstance(x, Maybe) for x in operands):
        return _compare_optional(name, *(operands if isinstance(operands[0], Maybe) else operands[::-1]))
    operands = tuple(map(unwrapped, operands))
    if any(isinstance(x, SparseMatrix) for x in operands):
        raise CompileError(*SparseMatrix.refusal)
    if (overloaded := _overloaded(name, operands)) is not NotImplemented:
        return overloaded
    is_numpys = isinstance(operands[0], Numeric | np.generic) and not is_weak(operands[0])
    if is_numpys and (overridden := array_protocols.dispatch(UFUNCS[name], operands, {})) is not NotImplemented:
        return overridden
    if _is_arithmetic(name, operands):
        return _numeric(name, operands)
    if (refused := next(filter(_lacks_operators, operands), None)) is not None and all(x is not None for x in operands):
        raise CompileError(f"`{name}` of this {call(type, refused).__name__} is not supported", "work on its contents")
    if name in ("eq", "ne") and not all(map(is_number, operands)):
        arrays = [x for x in operands if isinstance(x, Array)]
        if arrays and any(isinstance(x, NoneType | str) for x in operands):  # no element equals such a thing
            return call(np.full, arrays[0].shape, name == "ne") if arrays[0].ndim else np.bool_(name == "ne")
        equal = adopt(_equal(*operands))  # NumPy's own, from one of its scalars that is known
        return equal if name == "eq" else negate(equal) if is_weak(equal) else call(np.logical_not, equal)
    if name in _MIRRORED and _are_alike_sequences(*operands) and has_staged(operands):
        _refuse_rows(operands)
        return _ordered(name, *operands)
    if _makes_text(name, operands):
        return text(_native(name), *operands)
    if name == "add" and rows_of(operands[0]) and isinstance(operands[1], list):
        return operate_in_place(name, call(operands[0].copy), operands[1])
    _refuse_rows(operands)
    _refuse_objects(operands)
    if any(isinstance(x, Deferred) for x in operands):
        raise CompileError(*Deferred.refusal)
    if any(isinstance(x, Numeric) for x in operands) and not _is_repetition(name, operands):
        raise _mismatch(name, operands)
    with floating_point.errstate(any(isinstance(x, np.generic) for x in operands)):
        result = _native(name)(*operands)
    return with_run_time_bits(result, lambda *x: _numeric(name, x), operands) if name == "pow" else adopt(result)


def _lacks_operators(thing: object) -> bool:
    """Whether the real object may have operators that cannot be staged."""
    return isinstance(thing, StandIn) or (isinstance(thing, Counter) and has_staged(thing))


def _mismatch(name: str, operands: Sequence[object]) -> Exception:
    """For a number or an array with something else. NumPy would try to make an array of an object."""
    kinds = " and ".join(repr(call(type, x).__name__) for x in operands)
    if all(isinstance(x, Numeric | NoneType | str | list | tuple | dict) for x in operands):
        return TypeError(f"unsupported operand type(s) for `{name}`: {kinds}")
    remedy = "convert both to arrays, or define the operator, with `__array_ufunc__ = None` if an array is on its left"
    return CompileError(f"`{name}` of {kinds} is not supported", remedy)


def _refuse_rows(operands: Sequence[object]) -> None:
    if any(map(rows_of, operands)):
        raise NotConstantError(
            "a list that grew at run time does not support this operator", "convert it with np.array"
        )


def _refuse_objects(operands: Sequence[object]) -> None:
    for operand in operands:
        if isinstance(operand, Foreign):
            raise operand.error


def _compare_optional(name: str, optional: Maybe, other: object) -> Flag:
    present, absent = (partial(operate, name, value, other) for value in (optional.payload, None))
    return branch(as_flag(optional.present), present, absent)


def _overloaded(name: str, operands: Sequence[object]) -> object:
    attempts = [(f"__{name}__", operands)]
    if len(operands) == 2 and _defers(*operands):
        left, right = map(type, operands)
        reflected = f"__{_MIRRORED.get(name, 'r' + name)}__"
        overrides = issubclass(right, left) and getattr(right, reflected, None) is not getattr(left, reflected, None)
        if left is not right or name in _MIRRORED:
            attempts.insert(0 if overrides else 1, (reflected, operands[::-1]))
    for method, ordered in attempts:
        function = objects.special(ordered[0], method)
        if function is not None and (result := call(function, *ordered)) is not NotImplemented:
            return result
    asked = (ordered[0] for _, ordered in attempts)
    if name == "ne" and any(objects.special(x, "__eq__") and trees.inherits(x, "__ne__") for x in asked):
        return negate(truth(operate("eq", *operands)))
    return NotImplemented


def _defers(left: object, right: object) -> bool:
    """Whether `right` gets to try its reflected method. Unless it opts out, an array takes it for an operand."""
    is_numpys = isinstance(left, Array) or (is_number(left) and not is_weak(left) and _is_array_like(right))
    if not is_numpys or not objects.is_user_class(type(right)) or is_array_instance(right):
        return True
    if objects.has_member(type(right), "__array_ufunc__"):
        return objects.get_attribute(type(right), "__array_ufunc__") is None
    return objects.has_member(type(right), "__array_priority__") or isinstance(right, StandIn)


def _is_arithmetic(name: str, operands: Sequence[object]) -> bool:
    """Whether this is for numbers or NumPy to work out, and needs staging. Only NumPy takes a list for an array."""
    if not any(map(is_numeric, operands)) or not has_staged(operands) or _is_repetition(name, operands):
        return False
    is_numpys = any(isinstance(x, Numeric | np.generic) and not is_weak(x) for x in operands)
    return all(is_numeric(x) or (is_numpys and _is_array_like(x)) for x in operands)


def _is_array_like(thing: object) -> bool:
    return isinstance(thing, list | tuple | range) or converts_itself(thing)


def _makes_text(name: str, operands: Sequence[object]) -> bool:
    is_text = [isinstance(x, str | Deferred) for x in operands]
    return (name == "mod" and is_text[0]) or (name == "add" and all(is_text))


def _is_repetition(name: str, operands: Sequence[object]) -> bool:
    scalars = [x for x in operands if is_number(x) and dtype_of(x).kind not in "fc"]
    return name == "mul" and bool(scalars) and any(isinstance(x, list | tuple | str) for x in operands)


def _numeric(name: str, operands: Sequence[Any], out: Array | None = None) -> Operand:
    ufunc = UFUNCS[name]
    if all(is_weak(x) or isinstance(x, int) or is_own_constant(x) for x in operands):
        operands = [x.real if is_own_constant(x) else x for x in operands]  # only NumPy tells an `IntEnum` from an int
    if ufunc is np.matmul:
        if all(map(is_number, operands)):
            raise TypeError("unsupported operand type(s) for `@`: two scalars")
        result = products.matmul(operands[0], operands[1], out)
        floating_point.check_function(np.dot, operands, result)
        return result
    if all(map(is_weak, operands)) or _is_pythons_complex(*operands):
        return promotion.follow(ufunc, operands, python_operator(ufunc, *operands))
    if ufunc is np.power and (shortcut := _power_shortcut(*operands)) is not None:
        return ufuncs.apply(shortcut, operands[0], out=out)
    promotion.check_divisor(ufunc, operands)
    return promotion.follow(ufunc, operands, ufuncs.apply(ufunc, *operands, out=out))


def _power_shortcut(base: object, exponent: object) -> np.ufunc | None:
    """NumPy takes these for arrays. A reciprocal's zeros have other signs, and a square of booleans another dtype."""
    if not isinstance(base, Array) or type(exponent) is not int:
        return None
    return {("c", -1): np.reciprocal, ("b", 2): np.square}.get((base.dtype.kind, exponent))


def _is_pythons_complex(left: object, right: object = None) -> bool:
    """A NumPy float64 is a Python float, so a Python complex on its left never defers to NumPy."""
    return is_weak(left) and dtype_of(left).kind == "c" and is_number(right) and dtype_of(right) == F64


def _equal(a: Any, b: Any) -> Flag:
    """`==`, between things that are not both numeric, and whose classes do not define it."""
    _refuse_objects((a, b))
    if isinstance(a, Numeric) or isinstance(b, Numeric):
        if isinstance(a, Array | np.dtype) or isinstance(b, Array | np.dtype):
            raise CompileError("an array cannot be compared with this object", "convert the object to an array")
        return False
    if _are_alike_sequences(a, b):
        if rows_of(a) or rows_of(b):
            if a and b:
                _refuse_rows((a, b))
            return negate(truth(a or b))
        return len(a) == len(b) and _equal_items(a, b)
    if isinstance(a, dict) and isinstance(b, dict) and has_staged((a, b)):
        return a.keys() == b.keys() and _equal_items(list(a.values()), [b[key] for key in a])
    if type(a) is type(b) and (names := objects.compared_fields(type(a))) is not None:
        return _equal_items(*([objects.get_attribute(x, name) for name in names] for x in (a, b)))
    if all(trees.inherits(x, "__eq__") for x in (a, b)):
        return identical(a, b)
    return a == b


def _are_alike_sequences(a: object, b: object) -> bool:
    return any(isinstance(a, cls) and isinstance(b, cls) for cls in (list, tuple))


def _ordered(name: str, a: Sequence[object], b: Sequence[object]) -> object:
    """`<` and its kin, which go by the first items that differ."""
    if not a or not b:
        return _native(name)(len(a), len(b))
    are_equal = a[0] is b[0] or truth(operate("eq", a[0], b[0]))
    return branch(are_equal, partial(_ordered, name, a[1:], b[1:]), partial(operate, name, a[0], b[0]))


def _equal_items(a: Sequence[object], b: Sequence[object]) -> Flag:
    for k, (x, y) in enumerate(zip(a, b, strict=True)):
        if (equal := x is y or truth(operate("eq", x, y))) is not True:
            return branch(equal, partial(_equal_items, a[k + 1 :], b[k + 1 :]), lambda: False)
    return True


def operate_in_place(name: str, target: object, other: object) -> object:
    if isinstance(target := unwrapped(target), Choice):
        return for_each_option(operate_in_place)(name, target, other)
    if isinstance(target, Array):
        overridden = array_protocols.dispatch(UFUNCS[name], [target, other], {"out": target})
        return _numeric(name, [target, other], out=target) if overridden is NotImplemented else overridden
    function = objects.special(target, f"__i{name}__")
    if function is not None and (result := call(function, target, other)) is not NotImplemented:
        return result
    if isinstance(target, list) and name == "add":
        call(target.extend, other)
        return target
    if isinstance(target, list | dict | set) and not any(map(_lacks_operators, (target, other))):
        _refuse_rows([target])
        changing(target)
        return _native(f"i{name}")(target, other)
    return operate(name, target, other)


@intrinsic(bool, operator.truth)
@for_each_option
def truth(thing: object = False) -> Flag:
    if session().world.tail(thing) is not None:
        return truth(call(len, thing))
    if isinstance(thing, Maybe):
        return branch(as_flag(thing.present), lambda: truth(thing.payload), lambda: False)
    if isinstance(thing, Numeric):
        message = "the truth value of an array of shape {} is ambiguous: use a.any() or a.all()"
        ensure_shapes(same(product(thing.lengths), 1), message, thing.lengths)
        return _decided(cast(reshape(thing.value, ()), BOOL))
    if (rows_of(thing) or (isinstance(thing, Indexed) and not thing.once)) and (sequence := indexed(thing)) is not None:
        return _decided(index(sequence.count) > 0)
    if (function := objects.special(thing, "__bool__")) is not None:
        if not (is_weak(flag := call(function, thing)) and dtype_of(flag) == BOOL):
            raise TypeError(f"__bool__ should return bool, returned {call(type, flag).__name__}")
        return truth(flag)
    if objects.special(thing, "__len__") and not objects.has_member(type(thing), "__bool__"):
        return truth(call(len, thing))
    return bool(thing)


def _decided(condition: Value) -> Flag:
    """A test of open lengths takes one side, as it would if they were fixed."""
    found = session().inputs.symbols.decide(condition)
    return as_flag(condition) if found is None else found


def negate(flag: Flag) -> Flag:
    return not flag if isinstance(flag, bool) else as_flag(~flag.value)


@intrinsic(operator.is_)
@for_each_option
def identical(a: object, b: object) -> Flag:
    if isinstance(b, Maybe):
        a, b = b, a
    if isinstance(a, Maybe) and b is None:
        return as_flag(~a.present)
    if isinstance(a, Maybe):
        return branch(as_flag(a.present), partial(identical, a.payload, b), partial(identical, None, b))
    if isinstance(b, Scalar):
        a, b = b, a
    if isinstance(a, Scalar):
        if not is_number(b):
            return False
        if isinstance(b, bool):
            return a.weak and a.dtype == BOOL and truth(operate("eq", a, b))
        raise CompileError("`is` between these numbers is known only at run time", "compare them with `==`")
    if a is b:
        return True
    first, second = (session().inputs.origin(x) for x in (a, b))
    if session().inputs.long_lists and type(a) is type(b) and (same := _identical_items(a, b)) is not None:
        return same
    if first and second and type(first[1]) is not type(second[1]) and (row_of(first[0]) or row_of(second[0])):
        return False
    if first and second:
        session().inputs.guard(
            sig.Holds(operator.is_ if first[1] is second[1] else operator.is_not, (first[0], second[0]))
        )
        return first[1] is second[1]
    may_share = isinstance(a, Array) and isinstance(b, Array) and (a.cell in b.cell.aliases or _is_same_view(a, b))
    if may_share or any(alias is b for alias in session().journal.aliases(a)):
        raise NotConstantError(
            "whether these are the same object is known only at run time", "keep a flag or an index instead"
        )
    return False


def _identical_items(a: object, b: object) -> Flag | None:
    """`is`, where one may be a part of an item of a long list. Their addresses are then a column too."""
    inputs = session().inputs
    origins = [origin for origin in map(inputs.origin, (a, b)) if origin is not None]
    rows = [row for source, _ in origins if (row := row_of(source)) is not None]
    if rows and len(origins) == 2 and not any(row.long.is_derivative for row in rows):
        return truth(operate("eq", *(inputs.load(sig.Computed(source, id), id(real)) for source, real in origins)))
    is_copy = isinstance(a, tuple) and len(origins) < 2 and any(long.has_rows for long in inputs.long_lists)
    if is_copy or is_of_long_list(a) or is_of_long_list(b):
        raise NotConstantError("whether these are one object is not known for the items of a long list", "use an index")
    return None


def _is_same_view(a: Array, b: Array) -> bool:
    """A NumPy function with nothing to do gives either its argument or a view of all of it, so `is` cannot be told."""
    return a.cell is b.cell and a.steps == b.steps


@for_each_option
def contains(container: object, item: object) -> Flag:
    container = unwrapped(container)
    if (function := objects.special(container, "__contains__")) is not None:
        return truth(call(function, container, item))
    if isinstance(container, str):
        return hashable(item) in container
    if isinstance(container, dict | set | frozenset) and not has_staged(item):
        return hashable(item) in container
    if isinstance(container, range) and isinstance(item, Numeric) and item.dtype.kind not in "fc":
        return _in_range(container, item)
    if isinstance(container, range) and not has_staged(item):
        return item in container
    if isinstance(container, Array):
        return truth(call(np.any, operate("eq", container, item)))
    if isinstance(container, Indexed | StagedGenerator | range) or rows_of(container):
        return call(any, call(map, partial(operate, "eq", item), container))
    found: Flag = False
    for other in tuple.__iter__(container) if isinstance(container, tuple) else items_of(container):
        found = operate("or", found, other is item or truth(operate("eq", other, item)))
        if found is True:
            break
    return found


def _in_range(numbers: range, item: Numeric) -> Flag:
    if not numbers:
        return False
    low, high = sorted((numbers[0], numbers[-1]))
    inside = truth(operate("and", operate("ge", item, low), operate("le", item, high)))
    return branch(inside, lambda: negate(truth(operate("mod", operate("sub", item, low), numbers.step))), lambda: False)


for _name in UFUNCS:
    intrinsic(_native(_name))(partial(operate, _name))
intrinsic(abs)(partial(operate, "abs"))
