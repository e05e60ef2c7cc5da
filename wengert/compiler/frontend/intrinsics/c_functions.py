"""Staging the call of a ctypes function pointer. It must be a pure function from numbers to a number."""

import ctypes
from functools import partial
from typing import Any

import numpy as np

from wengert.compiler import signature as sig
from wengert.compiler.frontend.arrays.operands import forced
from wengert.compiler.frontend.core.session import call, session
from wengert.compiler.frontend.core.values import Arguments, Keywords, Operand, dtype_of, is_numeric, value_of, wrap
from wengert.dialects.builder import emit_one
from wengert.dialects.effects import HostCall
from wengert.dialects.parameters import Host
from wengert.dialects.types import DTYPES, DType, scalar
from wengert.errors import CompileError
from wengert.runtime import symbols

FUNCTION_POINTER: type = ctypes._CFuncPtr  # type: ignore[attr-defined]
_HOLDS_THE_GIL: int = ctypes._FUNCFLAG_PYTHONAPI  # type: ignore[attr-defined]


def _dtype(c_type: Any) -> DType | None:
    """ctypes converts only its own types of numbers to and from Python's, and not their subclasses."""
    is_number = getattr(c_type, "__base__", None) is ctypes._SimpleCData and c_type._type_ in "?bBhHiIlLqQfd"
    return np.dtype(np.dtype(c_type).name) if is_number and np.dtype(c_type) in DTYPES else None


def _in_python(function: Any, dtype: DType, *operands: Any) -> tuple[object]:
    return (dtype.type(function(*(x.item() for x in operands))),)


def call_c_function(source: sig.Source, function: Any, args: Arguments, kwargs: Keywords) -> Operand:
    inputs, name = session().inputs, getattr(function, "__name__", "pointer")
    inputs.guard(sig.Same(source, sig.Object(function)))
    for declared in ("argtypes", "restype", "errcheck"):
        inputs.guard(sig.Same(sig.Attribute(source, declared), sig.Object(getattr(function, declared))))
    gives, *takes = found = [_dtype(each) for each in (function.restype, *(function.argtypes or ()))]
    if not takes or any(each is None for each in found) or function.errcheck or len(args) > len(takes):
        raise CompileError(
            f"compiled code can call the C function `{name}` only if it is declared to take numbers and give one",
            "set its `argtypes` and `restype`, or put it in a pure Python function for wg.callback",
        )
    if kwargs or len(args) < len(takes):
        raise TypeError(f"this function takes {len(takes)} positional arguments ({len(args)} given)")
    operands = []
    for position, (x, dtype) in enumerate(zip(args, takes, strict=True), 1):
        assert dtype is not None
        if not is_numeric(x) or value_of(x).shape or dtype_of(x).kind not in ("biu" if dtype.kind in "iu" else "biuf"):
            raise ctypes.ArgumentError(f"argument {position}: a {call(type, x).__name__} cannot be a C {dtype}")
        operands.append(forced(value_of(x), dtype))
    assert gives is not None
    if not (address := ctypes.cast(function, ctypes.c_void_p).value):
        raise ValueError("this C function pointer is null")
    host = Host(f"the C function `{name}`", partial(_in_python, function, gives))
    native = () if function._flags_ & _HOLDS_THE_GIL else ("function", symbols.name_of(name, address))
    result = emit_one(HostCall, operands, scalar(gives), function=host, pure=True, native=native)
    return wrap(
        forced(result, np.dtype(type(gives.type(0).item()))) if gives != np.uint64 else result, gives != np.uint64
    )
