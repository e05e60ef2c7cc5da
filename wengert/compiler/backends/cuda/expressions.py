"""Types, constants and the elementwise primitives that `lower-math` leaves, in C++."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wengert.dialects import ranges
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.types import DType, Type

_OPERATORS = {
    "add": "+",
    "accumulate": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "less": "<",
    "less_equal": "<=",
    "equal": "==",
    "not_equal": "!=",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "bitwise_xor": "^",
}
_WRAPPING = {"add": "add", "accumulate": "add", "subtract": "subtract", "multiply": "multiply"}


def element_type(dtype: DType) -> str:
    return "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"


def type_of(ty: Type) -> str:
    return element_type(ty.dtype) + "*" * ty.is_buffer


def literal(value: Any, dtype: DType) -> str:
    if dtype.kind == "b":
        return "true" if value else "false"
    if dtype.kind != "f":
        if dtype.itemsize == 8 and abs(int(value)) < 2**63:
            return f"({value}ll)" if value < 0 else f"{value}{'ull' if dtype.kind == 'u' else 'll'}"
        return f"({element_type(dtype)}){int(value) % 2**64:#x}ull"
    if not np.isfinite(value):
        bits = np.array(value, dtype).view(f"u{dtype.itemsize}")
        return f"wg::bitcast<{element_type(dtype)}>({int(bits):#x}{'ull' if dtype.itemsize == 8 else 'u'})"
    text = repr(float(value)) + "f" * (dtype.itemsize == 4)
    return f"({text})" if text[0] == "-" else text


def elementwise(op: Elementwise, operands: Sequence[str]) -> str:
    name, dtype, result = op.primitive.name, op.inputs[-1].dtype, op.result
    match name:
        case "where":
            return "{} ? {} : {}".format(*operands)
        case "bitcast":
            return f"wg::bitcast<{type_of(result.ty)}>({operands[0]})"
        case "convert":
            return _converted(operands[0], dtype, result.dtype)
        case "floor_divide" | "remainder" if all(ranges.interval(v)[0] >= k for k, v in enumerate(op.inputs)):
            return f"{operands[0]} {'/' if name == 'floor_divide' else '%'} {operands[1]}"
    return arithmetic(name, dtype, operands, may_wrap=result.bounds is None)


def arithmetic(name: str, dtype: DType, operands: Sequence[str], may_wrap: bool = True) -> str:
    is_float = dtype.kind == "f"
    if name in _OPERATORS and (is_float or name not in _WRAPPING or not may_wrap):
        return f"{operands[0]} {_OPERATORS[name]} {operands[1]}"
    if name == "invert" or (name == "negative" and is_float):
        return ("-" if is_float else "!" if dtype.kind == "b" else "~") + operands[0]
    if is_float and name not in ("maximum", "minimum"):
        return f"{'fabs' if name == 'absolute' else name}{'f' * (dtype.itemsize == 4)}({', '.join(operands)})"
    return f"wg::{_WRAPPING.get(name, name)}<{element_type(dtype)}>({', '.join(operands)})"


def combiner(name: str, dtype: DType) -> str:
    """As a function object."""
    ty = element_type(dtype)
    return f"[]({ty} a, {ty} b) -> {ty} {{ return {arithmetic(name, dtype, ['a', 'b'])}; }}"


def _converted(operand: str, source: DType, target: DType) -> str:
    if source.kind == "f" and target.kind in "iu":  # out of range NumPy promises nothing. Narrow types wrap
        operand = f"wg::to_{'u64' if element_type(target) == 'u64' else 'i64'}({operand})"
    return f"({element_type(target)}){operand}"
