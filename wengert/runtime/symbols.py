"""Other people's C functions, by name. Code refers to them only so, which lets it be cached from process to process."""

import ctypes
import re
from functools import cache
from importlib import import_module

import numpy as np

from wengert.runtime.cpython import numpy_function

SAMPLER_PREFIX = "random_"

_addresses: dict[str, int] = {}


def name_of(hint: str, address: int) -> str:
    """A symbol for this address. A program that asks in the same order gets the same symbols each time that it runs."""
    stem, number = "c." + re.sub(r"\W", "_", hint, flags=re.ASCII), 0
    while _addresses.setdefault(f"{stem}.{number}", address) != address:
        number += 1
    return f"{stem}.{number}"


def address(symbol: str) -> int | None:
    """Of a symbol from `name_of`, of NumPy's sort or FFT for a dtype, or of a sampler in its `distributions.h`."""
    match symbol.split("."):
        case ["numpy", "sort", dtype]:
            return _sort(np.dtype(dtype))
        case ["numpy", "fft", name, dtype, *data]:
            ufunc = getattr(import_module("numpy.fft._pocketfft_umath"), name)
            types = next(each for each in ufunc.types if np.dtype(each[1]) == dtype)
            return (found := inner_loop(ufunc, types)) and _addresses[found[len(data)]]
    if not symbol.startswith(SAMPLER_PREFIX):
        return _addresses.get(symbol)
    return ctypes.cast(getattr(_samplers(), symbol, None), ctypes.c_void_p).value  # type: ignore[arg-type]


@cache
def _samplers() -> ctypes.CDLL:
    """NumPy's manual loads them from here, in its example for CFFI."""
    return ctypes.CDLL(import_module("numpy.random._generator").__file__)


def _sort(dtype: np.dtype) -> int:
    """The default sort, from the dtype's `PyArray_ArrFuncs`. There it follows 21 casts and 12 other functions."""
    functions_of = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object)
    return int(functions_of(numpy_function("_PyDataType_GetArrFuncs"))(dtype)[21 + 12])


class _Ufunc(ctypes.Structure):
    """What follows the header in the `PyUFuncObject` of NumPy's C API."""

    _fields_ = (
        *((name, ctypes.c_int) for name in ("nin", "nout", "nargs", "identity")),
        *((name, ctypes.POINTER(ctypes.c_void_p)) for name in ("functions", "data")),
        ("ntypes", ctypes.c_int),
    )


def inner_loop(ufunc: np.ufunc, types: str) -> tuple[str, str] | None:
    """The symbols of the loop for an item of `ufunc.types`, and of its last argument, which is `""` if it is null."""
    fields = _Ufunc.from_address(id(ufunc) + object.__basicsize__)
    if types not in ufunc.types or (fields.nin, fields.nout, fields.ntypes) != (ufunc.nin, ufunc.nout, ufunc.ntypes):
        return None
    position, hint = ufunc.types.index(types), f"{ufunc.__name__}_{types.partition('-')[0]}"
    function, data = fields.functions and fields.functions[position], fields.data and fields.data[position]
    return (name_of(hint, function), name_of(f"{hint}_data", data) if data else "") if function else None
