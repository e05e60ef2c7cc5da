"""How MLIR spells types, numbers and the elementwise ops."""

import numpy as np
from numpy.typing import ArrayLike

from wengert.dialects.types import DType, Type

_NAMED_AS_IN_C = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "erf"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)
MATH = {"pow": "math.powf", "fmod": "arith.remf"} | {name: f"math.{name}" for name in _NAMED_AS_IN_C}
"""The op for each function of the C library that has one."""

_OPCODES: dict[str, tuple[str, ...]] = {
    # For floats, signed integers, and unsigned ones or booleans. The last entry serves for those that are left out.
    "add": ("arith.addf", "arith.addi"),
    "accumulate": ("arith.addf", "arith.addi"),
    "subtract": ("arith.subf", "arith.subi"),
    "multiply": ("arith.mulf", "arith.muli"),
    "divide": ("arith.divf",),
    "negative": ("arith.negf",),
    "floor_divide": ("", "arith.floordivsi", "arith.divui"),
    "fmod": ("", "arith.remsi", "arith.remui"),
    "maximum": ("arith.maximumf", "arith.maxsi", "arith.maxui"),
    "minimum": ("arith.minimumf", "arith.minsi", "arith.minui"),
    "absolute": ("math.absf", "math.absi"),
    "less": ("arith.cmpf olt,", "arith.cmpi slt,", "arith.cmpi ult,"),
    "less_equal": ("arith.cmpf ole,", "arith.cmpi sle,", "arith.cmpi ule,"),
    "equal": ("arith.cmpf oeq,", "arith.cmpi eq,"),
    "not_equal": ("arith.cmpf une,", "arith.cmpi ne,"),
    "bitwise_and": ("arith.andi",),
    "bitwise_or": ("arith.ori",),
    "bitwise_xor": ("arith.xori",),
    "left_shift": ("arith.shli",),
    "right_shift": ("", "arith.shrsi", "arith.shrui"),
    "rint": ("math.roundeven",),
    **{name: (f"math.{name}",) for name in ("sqrt", "floor", "ceil", "trunc", "copysign", "fma")},
}


def opcode(primitive: str, dtype: DType) -> str:
    return _OPCODES[primitive][: {"f": 1, "i": 2}.get(dtype.kind, 3)][-1]


def conversion(source: DType, target: DType) -> str | None:
    """`None` between integers that differ only in their sign."""
    grows = source.kind == "b" or target.itemsize > source.itemsize
    if source.kind == "f" and target.kind == "f":
        return "arith.extf" if grows else "arith.truncf"
    if source.kind == "f":
        return "arith.fptosi" if target.kind == "i" else "arith.fptoui"
    if target.kind == "f":
        return "arith.sitofp" if source.kind == "i" else "arith.uitofp"
    if grows:
        return "arith.extsi" if source.kind == "i" else "arith.extui"
    return "arith.trunci" if target.itemsize < source.itemsize else None


def stored_type(dtype: DType) -> str:
    """That of an element in memory, where a boolean is a byte."""
    return f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"


def type_of(ty: Type) -> str:
    if ty.is_buffer:
        return f"memref<?x{stored_type(ty.dtype)}>"
    element = "i1" if ty.dtype.kind == "b" else stored_type(ty.dtype)
    return f"vector<{ty.lanes}x{element}>" if ty.lanes else element


def literal(value: ArrayLike, dtype: DType) -> str:
    number = np.asarray(value).astype(dtype)
    if dtype.kind != "f":
        return str(int(number.view(f"i{dtype.itemsize}")))
    if np.isfinite(number):
        return np.format_float_scientific(float(number), trim="0")
    return f"0x{int(number.view(f'u{dtype.itemsize}')):X}"
