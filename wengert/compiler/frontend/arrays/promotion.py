"""Numbers that were promoted where paths join, as `total = 0` is when a loop adds NumPy's floats to it.

Such a number has one dtype, and run-time flags that say what it would be in Python on the path that ran. The flags
are dead code unless the program asks for its type, or divides by zero, which only Python's numbers refuse to do.
Eigenvalues are promoted too, to complex, but have no such flags.
"""

import itertools
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypeGuard

import numpy as np

from wengert.compiler import trees
from wengert.compiler.frontend.arrays.operands import operand
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.session import call, ensure, fail_unless, session
from wengert.compiler.frontend.core.values import (
    Array,
    Flag,
    Number,
    Operand,
    Scalar,
    as_flag,
    dtype_of,
    is_number,
    is_weak,
    python_type,
    value_of,
)
from wengert.dialects.builder import constant
from wengert.dialects.ir import Value
from wengert.dialects.parameters import Host
from wengert.dialects.primitives import bitwise_and, bitwise_or, cast, equal, not_equal
from wengert.dialects.types import BOOL, F64, I64, DType
from wengert.errors import CompileError
from wengert.library.support import formulas

TRAITS: dict[str, Callable[[DType, bool], bool]] = {
    "python": lambda dtype, weak: weak,
    "real": lambda dtype, weak: dtype.kind != "c",
    "integer": lambda dtype, weak: dtype.kind in "biu",
    "boolean": lambda dtype, weak: dtype.kind == "b",
    "array": lambda dtype, weak: False,
}
"""What a promotion may take from a number, as tests of its dtype and of whether it is Python's own."""

_KINDS = {"boolean": BOOL, "integer": I64, "real": F64}
_DIVISIONS = (np.divide, np.floor_divide, np.remainder)
_KEEPS_INTEGERS = (np.add, np.subtract, np.multiply, np.negative, np.positive, np.absolute, *_DIVISIONS[1:], np.power)
_TOO_NARROW = Host(
    "CompileError",
    lambda: CompileError(
        "on the path that ran this is a Python int, but on another it is a NumPy integer that wraps around sooner",
        "convert the NumPy integer with int(), or give both the same type",
    ),
)


def has(number: Operand, trait: str) -> Value:
    """Whether Python's value would have the trait, on the path that ran."""
    if isinstance(number, Scalar) and trait in number.traits:
        return number.traits[trait]
    is_array = trait == "array" and isinstance(number, Array)
    return constant(is_array or TRAITS[trait](dtype_of(number), is_weak(number)), BOOL)


def with_traits(number: Operand, traits: dict[str, Value]) -> Operand:
    """Only the flags that may hold are kept."""
    traits = {trait: flag for trait, flag in traits.items() if flag.constant is None or flag.constant}
    return Scalar(value_of(number), is_weak(number), traits) if traits else number


def _all_have(operands: Sequence[Operand], trait: str) -> Value:
    return reduce(bitwise_and, (has(x, trait) for x in operands))


def _are_promoted(operands: Sequence[object]) -> TypeGuard[Sequence[Number]]:
    return any(type(x) is Scalar and x.traits for x in operands) and all(map(is_number, operands))


def follow(ufunc: np.ufunc, operands: Sequence[object], result: Operand) -> Operand:
    """The result of an operator, with the traits that it has when all of its operands do."""
    if not _are_promoted(operands) or dtype_of(result) == BOOL:
        return result
    kept = ["python", "real", *["integer"] * (ufunc in _KEEPS_INTEGERS)]
    return with_traits(result, {trait: _all_have(operands, trait) for trait in kept if not has(result, trait).constant})


def check_divisor(ufunc: np.ufunc, operands: Sequence[object]) -> None:
    if ufunc in _DIVISIONS and _are_promoted(operands) and not session().in_library:
        holds = ~_all_have(operands, "python") | not_equal(value_of(operands[1]), 0)
        ensure(holds, ZeroDivisionError, "division by zero")


def _wraps_early(dtype: DType) -> bool:
    return dtype.kind in "iu" and dtype != I64


def check_wrapping(operands: Sequence[object], result: Value, in_64_bits: Callable[[], Value]) -> None:
    """Python's ints do not wrap around where the narrow ones that they were promoted to do."""
    if _wraps_early(result.dtype) and _are_promoted(operands) and not session().in_library:
        wide = in_64_bits()
        agrees = equal(cast(result, I64), wide) & equal(result < 0, wide < 0)
        fail_unless(~_all_have(operands, "python") | agrees, _TOO_NARROW, ())


def made_of(contents: object, array: Array) -> Array:
    """An array that has taken its dtype from some numbers."""
    leaves = trees.flatten(contents)[0]
    if _are_promoted(leaves) and (flag := _all_have(leaves, "integer")).constant is None:
        array.cell.holds_integers = flag
    if _are_promoted(leaves) and _wraps_early(array.dtype) and not session().in_library:
        fail_unless(~reduce(bitwise_or, (has(leaf, "python") for leaf in leaves)), _TOO_NARROW, ())
    return array


def require_known_dtype(thing: object) -> None:
    """Before the user's code is told the dtype of a number or an array."""
    state = session()
    if state.may_be_real and not state.in_library and dtype_of(thing).kind == "c" and not state.inputs.origin(thing):
        raise CompileError(
            "the results of eig, eigvals, roots and poly are always complex in compiled code, where NumPy's dtype "
            "depends on their values, and this may be one of them",
            "test `np.any(x.imag != 0)`, and write `complex` for the dtype",
        )


@intrinsic(formulas.numpy_may_give_reals)
def _numpy_may_give_reals() -> None:
    session().may_be_real = True


@intrinsic(np.isrealobj)
def _isrealobj(x: object) -> Flag:
    if x is None or isinstance(x, str):
        return True
    require_known_dtype(x := operand(x))
    return dtype_of(x).kind != "c" if session().in_library else as_flag(has(x, "real"))


@intrinsic(np.iscomplexobj)
def _iscomplexobj(x: object) -> Flag:
    return call(operator.not_, _isrealobj(x))


def test_type(number: Scalar, test: Callable[[type], bool]) -> Value:
    """`test(type(number))`, on the path that ran."""
    require_known_dtype(number)
    cases: dict[bool, list[Value]] = {False: [], True: []}
    for held in itertools.product((False, True), repeat=len(number.traits)):
        given = dict(zip(number.traits, held, strict=True))
        dtype = next((dtype for trait, dtype in _KINDS.items() if given.get(trait)), number.dtype)
        flags = (flag if given[trait] else ~flag for trait, flag in number.traits.items())
        cls = python_type(dtype) if given.get("python", number.weak) else dtype.type
        cases[test(np.ndarray if given.get("array") else cls)].append(reduce(bitwise_and, flags, constant(True, BOOL)))
    return reduce(bitwise_or, cases[True], constant(not cases[False], BOOL))


@intrinsic(formulas.has_another_dtype)
def _has_another_dtype(thing: object) -> Flag:
    if not isinstance(thing, Scalar):
        return False
    is_pythons_own = thing.dtype == np.dtype(python_type(thing.dtype))
    flags = [
        flag for trait, flag in thing.traits.items() if trait in _KINDS or (trait == "python" and not is_pythons_own)
    ]
    return as_flag(reduce(bitwise_or, flags, constant(False, BOOL)))
