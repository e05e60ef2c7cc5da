"""What generated code must know of CPython's and NumPy's objects.

No C headers are at hand, so the offsets of fields are found by looking at live objects, once.
"""

import ctypes
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from types import CellType
from typing import Any

import numpy as np

WORD = 8
IS_FREE_THREADED = sys.version_info >= (3, 13) and bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
"""Whether this build of Python can run without the GIL."""

_NUMPY_API = {
    "PyArray_Scalar": 60,
    "PyArray_FromAny": 69,
    "PyArray_NewFromDescr": 94,
    "PyArray_SetBaseObject": 282,
    "_PyDataType_GetArrFuncs": 365,
}
"""Positions in NumPy's table of C functions, which its ABI fixes."""

_METH_FASTCALL_KEYWORDS = 0x80 | 0x2


def _api(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


_capsule_name = _api("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)
_capsule_pointer = _api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
_new_builtin = _api("PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
keep_forever: Callable[[object], None] = _api("Py_IncRef", None, ctypes.py_object)


def capsule_pointer(capsule: object) -> int:
    return _capsule_pointer(capsule, _capsule_name(capsule))


def numpy_function(name: str) -> int:
    table = capsule_pointer(np._core._multiarray_umath._ARRAY_API)  # type: ignore[attr-defined]
    return _word(table + WORD * _NUMPY_API[name])


def _word(address: int) -> int:
    return ctypes.c_uint64.from_address(address).value


def _offset(holder: object, expected: int, what: str, width: Any = ctypes.c_uint64) -> int:
    step = ctypes.sizeof(width)
    for offset in range(WORD, max(type(holder).__basicsize__, 8 * WORD), step):
        if width.from_address(id(holder) + offset).value == expected:
            return offset
    raise RuntimeError(f"this build of Python or NumPy is not supported: cannot find {what} in memory")


@dataclass(frozen=True)
class ObjectLayout:
    """Offsets in bytes."""

    type: int
    length: int
    tuple_items: int
    scalar_value: int
    cell_contents: int
    function_fields: dict[str, int]
    array_data: int
    array_rank: int
    array_shape: int
    array_dtype: int
    array_flags: int
    dtype_kind: int
    """Followed by the type's character and its byte order."""
    dtype_size: int


@cache
def layout() -> ObjectLayout:
    marker = object()

    def probe(a: object = marker, *, b: object = marker) -> object:
        return marker

    array, dtype = np.empty((3, 5, 7, 1, 1, 1, 1, 1, 1), np.float32), np.dtype("<U77")
    fields = ("__code__", "__globals__", "__closure__", "__defaults__", "__kwdefaults__")
    kind = _offset(dtype, ord("U") * 0x101 + (ord(dtype.byteorder) << 16), "a dtype's kind", ctypes.c_uint32)
    data = _offset(array, array.ctypes.data, "an array's data")
    found = ObjectLayout(
        type=_offset(1.5, id(float), "an object's type"),
        length=_offset([marker] * 777, 777, "a list's length"),
        tuple_items=_offset((marker,) * 8, id(marker), "a tuple's items"),
        scalar_value=_offset(np.int64(777), 777, "a scalar's value"),
        cell_contents=_offset(CellType(marker), id(marker), "a cell's contents"),
        function_fields={name: _offset(probe, id(getattr(probe, name)), name) for name in fields},
        array_data=data,
        array_rank=_offset(array, array.ndim, "an array's rank", ctypes.c_int32),
        array_shape=data + 2 * WORD,
        array_dtype=_offset(array, id(array.dtype), "an array's dtype"),
        array_flags=_offset(array, array.flags.num, "an array's flags", ctypes.c_int32),
        dtype_kind=kind,
        dtype_size=_offset(dtype, dtype.itemsize, "a dtype's size"),
    )
    shape = _word(id(array) + found.array_shape)
    numbers = {_offset(number, 0x3FF8 << 48, "a number") for number in (1.5, 1.5 + 0j, np.complex128(1.5))}
    if (_word(shape), _word(shape + WORD)) != array.shape[:2] or numbers != {found.scalar_value}:
        raise RuntimeError("this build of Python or NumPy is not supported: its objects have an unknown layout")
    return found


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


@cache
def _definition(address: int) -> _MethodDef:
    """It is never freed, since CPython reads it after dropping what a callable was bound to. But addresses recur."""
    keep_forever(definition := _MethodDef(b"compiled", address, _METH_FASTCALL_KEYWORDS, None))
    return definition


class Builtin:
    """A native `METH_FASTCALL` function, from which Python callables can be made."""

    def __init__(self, address: int) -> None:
        self._definition = _definition(address)

    def bound_to(self, state: object) -> Callable[..., Any]:
        return _new_builtin(ctypes.addressof(self._definition), state, None)
